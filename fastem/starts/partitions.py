"""Labellings of a sample, from which a family makes starts."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.utils.extmath import randomized_svd

from ..families.family import Array
from ..kernels.kmeans import kmeans
from ..sources.source import Rows

RACE_LLOYD_STEPS, MOST_LLOYD_STEPS = 8, 100
MOST_VALUES, PRINCIPAL = 2**22, 64


def greedy_trials(k: int) -> int:
    return 2 + int(math.log(k))


def views_of(x: Array, weights: Array, local_scales: Array | None) -> Array:
    """The data (sets, rows, d) in four metrics (sets, 4, rows, d): standardised, raw, whitened, and scaled locally."""
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    centred = x - shares @ x
    spread = np.sqrt(shares @ (centred * centred))
    spread = np.where(spread > 0, spread, 1)
    standard, local = centred / spread, spread if local_scales is None else local_scales[:, None]
    if x[0].size > MOST_VALUES and x.shape[2] > PRINCIPAL:  # keep only the widest directions of each view
        directions = [
            randomized_svd(centred[0] / unit, PRINCIPAL, n_iter=2, random_state=0) for unit in (spread[0], 1, local[0])
        ]
        scaled, raw, locally = (left * lengths for left, lengths, _ in directions)
        return np.stack([scaled, raw, directions[0][0], locally])[None]
    whitened = standard
    if x.shape[2] <= min(x.shape[1] // 2, 1024):  # else whitening makes all rows alike, at great cost
        variances, axes = np.linalg.eigh((standard.swapaxes(1, 2) * shares) @ standard)
        whitened = standard @ (axes / np.sqrt(np.maximum(variances, 1e-6))[:, None])
    return np.stack([x / spread, x, whitened, x / local], axis=1)


def cluster(
    views: Array, weights: Array, view: Array, sizes: Array, trials: Array | int, steps: Array | int,
    rng: np.random.Generator, n_jobs: int | None,
) -> tuple[Array, Array]:  # fmt: skip
    """k-means for each entry of `view`, which counts through the views of each set in turn."""
    jobs = np.empty((len(view), 4), np.int64)
    jobs[:, 0], jobs[:, 1], jobs[:, 2], jobs[:, 3] = view, sizes, trials, steps
    draws = rng.random((len(view), jobs[:, 1].max(), jobs[:, 2].max()))
    return kmeans(views.reshape(-1, *views.shape[2:]), weights.repeat(views.shape[1], axis=0), jobs, draws, n_jobs)


def unlike_partitions(
    views: Array, rows: Rows, sets: Array, sizes: Array, count: int, rng: np.random.Generator
) -> Array:
    """`count` labellings for each problem: careful k-means in each view, then ever more casual ones.

    The fifth is concentric shells, for components that differ in spread, which k-means cannot see.
    """
    turn = np.tile(np.arange(count), len(sets))
    trials = np.where(turn < 8, greedy_trials(sizes.max()), 1)
    steps = np.where(turn // 4 % 2, 0, RACE_LLOYD_STEPS)
    view = sets.repeat(count) * 4 + turn % 4
    labels = cluster(views, rows.row_weights(), view, sizes.repeat(count), trials, steps, rng, rows.n_jobs)[0]
    whitened = views[:, 2] - rows.row_weights()[:, None] @ views[:, 2] / rows.summary.counted[:, None, None]
    ranks = np.einsum("snd,snd->sn", whitened, whitened).argsort().argsort()[sets]
    labels[4::count] = ranks * sizes[:, None] // ranks.shape[1]
    return labels


def named_partition(name: str, x: Array, rows: Rows, k: int, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """One labelling of each set by a method of scikit-learn's, and the rows that should be the means, if any."""
    (sets, n, _), weights = x.shape, rows.row_weights()
    if name == "random":
        return rng.permuted(np.tile(np.arange(n) % k, (sets, 1)), axis=1), None
    if name == "random_from_data":
        seeds = np.argsort(rng.exponential(size=(sets, n)) / weights, axis=1)[:, :k]
        return nearest(x, np.take_along_axis(x, seeds[..., None], axis=1)), seeds
    steps = MOST_LLOYD_STEPS if name == "kmeans" else 0
    labels, seeds = cluster(
        x[:, None], weights, np.arange(sets), np.array(k), greedy_trials(k), steps, rng, rows.n_jobs
    )
    return labels, None if steps else seeds


def nearest(x: Array, centres: Array) -> Array:
    """The index of the closest of centres (sets, k, d), for each row of x (sets, rows, d)."""
    labels, closest = np.zeros(x.shape[:2], np.int64), np.full(x.shape[:2], np.inf)
    for k in range(centres.shape[1]):
        deviations = x - centres[:, k, None]
        distances = np.einsum("snd,snd->sn", deviations, deviations)
        labels[distances < closest], closest = k, np.minimum(distances, closest)
    return labels


def agreeing_with(known: Array | None, labels: Array, k: int) -> Array:
    """The labellings, renumbered to fit the known labels (1, rows) best, and then overruled by them."""
    if known is None:
        return labels
    seen, result = known[0] >= 0, np.empty_like(labels)
    for i, row in enumerate(labels):
        table = np.bincount(row[seen] * k + known[0, seen], minlength=k * k).reshape(k, k)
        result[i] = np.where(seen, known[0], linear_sum_assignment(table, maximize=True)[1][row])
    return result

"""Labellings of a sample, from which starts are made."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..components.base import Components
from ..components.batches import FIRST_SET, Array
from ..components.principal import PRINCIPAL, principal_coordinates
from ..kernels.kmeans import Partitions, kmeans
from ..sources.source import Rows

CAREFUL_LLOYD_STEPS = 12  # enough to rank the restarts, and EM does the rest
MOST_LLOYD_STEPS = 100  # for init_params="kmeans", which nearly always settles sooner
MOST_RESTARTS = 5  # more find little that the moves do not
RESTART_WORK = 2**22  # multiply-adds in one Lloyd step of a view's restarts together: a few milliseconds in all
FLAT_WORK = 2**28  # in one Lloyd step, beyond which a run takes a tenth of a second
GROUP_CLUSTERS = 64  # in each group: few of them then lie on its border
MOST_VALUES = 2**22  # in a sample, beyond which k-means sees only its widest directions
MOST_WHITENED = 1024  # columns: beyond this, their eigenvectors cost more than a fit
WHITENING_WORK = 2**27  # multiply-adds, which take some milliseconds
COLLINEAR = 1e-6  # a direction with less variance, in standard units, holds only rounding error


def _shares(weights: Array) -> Array:
    return (weights / weights.sum(axis=1, keepdims=True))[:, None]


def _spreads(deviations: Array, weights: Array) -> Array:
    spreads = np.sqrt(_shares(weights) @ (deviations * deviations))
    return np.where(spreads > 0, spreads, 1)


def standardised(deviations: Array, weights: Array) -> Array:
    """Deviations (sets, rows, d) in units of each column's root mean square."""
    return deviations / _spreads(deviations, weights)


def _can_whiten(x: Array) -> bool:
    """With few rows for the columns, whitening makes all rows alike. With a few more, it is not worth a long wait."""
    n, d = x.shape[1:]
    return d <= min(n // (2 if n * d * d < WHITENING_WORK else 8), MOST_WHITENED)


def whitening(deviations: Array, weights: Array) -> Callable[[Array], Array]:
    """The linear map that standardises them and, if it can, removes their correlations."""
    spreads = _spreads(deviations, weights)
    if not _can_whiten(deviations):
        return lambda x: x / spreads
    standard = deviations / spreads
    variances, axes = np.linalg.eigh((standard.swapaxes(1, 2) * _shares(weights)) @ standard)
    matrix = axes / np.sqrt(np.maximum(variances, COLLINEAR))[:, None] / spreads.swapaxes(1, 2)
    return lambda x: x @ matrix


def views_of(x: Array, weights: Array) -> Array:
    """The data (sets, rows, d) in up to three metrics (views, sets, rows, any): raw, standardised and whitened."""
    if x.shape[2] == 1:
        return x[None]
    centred = x - _shares(weights) @ x
    if x[0].size > MOST_VALUES and x.shape[2] > PRINCIPAL:
        standard = principal_coordinates(standardised(centred, weights)[0])
        whitened_view = standardised(standard[None], weights)[0]
        return np.stack([principal_coordinates(centred[0]), standard, whitened_view])[:, None]
    whitened = [whitening(centred, weights)(centred)] if _can_whiten(x) else []
    return np.stack([x, standardised(centred, weights), *whitened])


def _step_work(x: Array, k: int) -> int:
    """The multiply-adds of one of Lloyd's steps, counting the search for the nearest centre."""
    n, d = x.shape[-2:]
    return n * k * (d + 8)


def _needs_groups(x: Array, k: int) -> bool:
    return k >= 2 * GROUP_CLUSTERS and _step_work(x, k) >= FLAT_WORK


def partition(x: Array, rows: Rows, k: int, steps: int, rng: np.random.Generator) -> Array:
    """k-means labels for one view (rows, d) of one data set.

    Its cost grows with k squared, since the sample grows too. So many clusters are found within a few large groups,
    each of which gets its share of them.
    """
    if not _needs_groups(x, k):
        return run_kmeans(x[None], rows, FIRST_SET, k, steps, rng).labels[0]
    groups = run_kmeans(x[None], rows, FIRST_SET, k // GROUP_CLUSTERS, steps, rng).labels[0]
    weights = rows.row_weights()[0]
    members = [picks for group in range(groups.max() + 1) if len(picks := np.flatnonzero(groups == group))]
    masses = np.cumsum([0, *(weights[picks].sum() for picks in members)])
    bounds = np.rint(masses / masses[-1] * (k - len(members))).astype(int) + np.arange(len(masses))  # none gets 0
    labels = np.empty(len(x), np.int64)
    for picks, first, last in zip(members, bounds, bounds[1:], strict=False):
        within = run_kmeans(x[None, picks], rows.take(picks), FIRST_SET, last - first, steps, rng).labels[0]
        labels[picks] = first + within
    return labels


def run_kmeans(
    x: Array, rows: Rows, which: Array, sizes: Array | int, steps: int, rng: np.random.Generator
) -> Partitions:
    """k-means on x[which], where x holds some views of each data set in turn."""
    trials = 2 + int(math.log(np.max(sizes)))  # candidates for each seed, as Arthur and Vassilvitskii suggest
    jobs = np.empty((len(which), 4), np.int64)
    jobs[:, 0] = which
    jobs[:, 1] = sizes
    jobs[:, 2] = trials
    jobs[:, 3] = steps
    weights = np.tile(rows.row_weights(), (len(x) // rows.summary.n_sets, 1))
    return kmeans(x, weights, jobs, rng.random((len(which), np.max(sizes), trials)), rows.n_jobs)


def careful_partitions(
    components: Components, rows: Rows, set_index: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    """The tightest of several k-means runs in each view: (views, problems, rows)."""
    x = components.coordinates(rows)
    if len(sizes) == 1 and _needs_groups(x, sizes[0]):  # one run is all that the race can afford
        weights = rows.row_weights()
        free_of_units = standardised(x - _shares(weights) @ x, weights)
        return partition(free_of_units[0], rows, sizes[0], CAREFUL_LLOYD_STEPS, rng)[None, None]
    views = views_of(x, rows.row_weights())
    count = len(views)
    n, d = views.shape[2:]
    affordable = max(RESTART_WORK, n * components.work() / 4)  # or a little beside a pass of EM
    restarts = int(np.clip(affordable // _step_work(views, sizes.max()), 1, MOST_RESTARTS))
    which = (np.arange(count)[:, None] * views.shape[1] + set_index).ravel()
    found = run_kmeans(
        views.reshape(-1, n, d), rows, which.repeat(restarts), np.tile(sizes, count).repeat(restarts),
        CAREFUL_LLOYD_STEPS, rng,
    )  # fmt: skip
    inertias = found.inertias.reshape(-1, restarts)
    as_tight = inertias <= inertias.min(axis=1, keepdims=True) * (1 + 1e-9)  # so that rounding never decides
    tightest = restarts * np.arange(len(which)) + as_tight.argmax(axis=1)
    return found.labels[tightest].reshape(count, len(set_index), n)


def casual_partitions(x: Array, rows: Rows, sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """The rows nearest to each of k-means++'s seeds, which vary far more than its results: (count, sizes, rows)."""
    x = standardised(x, rows.row_weights())
    labels = run_kmeans(x, rows, np.zeros(count * len(sizes), np.int64), np.tile(sizes, count), 0, rng).labels
    return labels.reshape(count, len(sizes), -1)


def handfuls(rows: Rows, k: int, size: int, count: int, rng: np.random.Generator) -> Array:
    """Labels (count, sets, rows) that give each component up to `size` random rows, and the others -1."""
    weights = rows.row_weights()
    ranks = (rng.exponential(size=(count, *weights.shape)) / weights).argsort().argsort()
    return np.where(ranks < k * size, ranks % k, -1)


def named_partition(name: str, x: Array, rows: Rows, k: int, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """One labelling of each set by a method of scikit-learn's, and the rows that should be the means, if any."""
    n_sets, n, _ = x.shape
    weights = rows.row_weights()
    if name == "random":
        return rng.permuted(np.tile(np.arange(n) % k, (n_sets, 1)), axis=1), None
    if name == "random_from_data":
        seeds = np.argsort(rng.exponential(size=(n_sets, n)) / weights, axis=1)[:, :k]
        return nearest(x, np.take_along_axis(x, seeds[..., None], axis=1)), seeds
    steps = MOST_LLOYD_STEPS if name == "kmeans" else 0
    labels, seeds, _ = run_kmeans(x, rows, np.arange(n_sets), k, steps, rng)
    return labels, None if steps else seeds


def nearest(x: Array, centres: Array) -> Array:
    """The index of the closest of centres (sets, k, d), for each row of x (sets, rows, d)."""
    labels = np.zeros(x.shape[:2], np.int64)
    closest = np.full(x.shape[:2], np.inf)
    for k in range(centres.shape[1]):
        deviations = x - centres[:, k, None]
        distances = np.einsum("snd,snd->sn", deviations, deviations)
        labels[distances < closest] = k
        closest = np.minimum(distances, closest)
    return labels


def best_match(labels: Array, others: Array, k: int) -> Array:
    """The new number of each label that makes the most rows agree with another labelling."""
    table = np.bincount(labels * k + others, minlength=k * k).reshape(k, k)
    return linear_sum_assignment(table, maximize=True)[1]


def agreeing_with(known: Array | None, labels: Array, k: int) -> Array:
    """The labellings, renumbered to fit the known labels (1, rows) best, and then overruled by them."""
    if known is None:
        return labels
    seen = known[0] >= 0
    renumbered = []
    for row in labels:
        both = seen & (row >= 0)
        renumbered.append(np.where(row >= 0, best_match(row[both], known[0, both], k)[row], row))
    return np.where(seen, known[0], renumbered)

"""Moves out of a local optimum: dissolve one component, and carve it anew out of another."""

import numpy as np

from ..families.family import Array
from ..kernels import sweep
from ..kernels.launch import Job
from ..sources.source import Rows


def _two_best(job: Job, rows: Rows) -> list[Array]:
    """Each row's best component and its log joint, then the same for its second best: (problems, rows) each."""
    parts = []
    for _, piece in rows.pieces(job.components.terms[:, 0].size):
        log_joint, found = piece.evaluate(job, sweep.LOG_JOINT), []
        for _ in range(2):
            index = log_joint.argmax(axis=2, keepdims=True)
            found += [index[..., 0], np.take_along_axis(log_joint, index, axis=2)[..., 0]]
            np.put_along_axis(log_joint, index, -np.inf, axis=2)
        parts.append(found)
    return [np.concatenate(values, axis=1) for values in zip(*parts, strict=True)]


def relocations(
    job: Job, rows: Rows, x: Array, sizes: Array, spikes: Array, count: int, rng: np.random.Generator
) -> Array:
    """`count` labellings (problems, count, rows) near each mixture of the job. `x` holds the embedded rows.

    The first gives the least useful component to the worst explained row, which finds small, distant clusters.
    The others split a cluster in two, or cut a patch out of it.
    """
    (problems, n, d), k, weights = x.shape, spikes.shape[1], rows.row_weights()[job.sets]
    problem, turn, least = np.arange(problems)[:, None], np.arange(count), 2 * d + 2
    best, top, second, runner_up = _two_best(job, rows)
    margins = np.minimum(top - runner_up, 1e30) * weights

    # What each component's rows would lose without it.
    usefulness = np.bincount((best + k * problem).ravel(), margins.ravel(), problems * k).reshape(problems, k)
    usefulness = np.where(np.arange(k) < sizes[:, None], np.where(spikes, -1, usefulness), np.inf)
    rank = (rng.random((problems, count)) ** 2 * sizes[:, None] * (turn > 1)).astype(int)
    victims = np.take_along_axis(usefulness.argsort(axis=1), rank, axis=1)[..., None]
    labels = np.where(best[:, None] == victims, second[:, None], best[:, None])

    quantile = rng.random((problems, count)) ** np.where(turn % 4 == 0, 6, 1) * (turn > 0)
    by_fit = np.where(weights > 0, top, np.inf).argsort(axis=1)
    seeds = by_fit[problem, (quantile * np.count_nonzero(weights, axis=1)[:, None]).astype(int)]
    hosts = (labels == labels[problem, turn, seeds][..., None]) & (weights[:, None] > 0)
    members = hosts * weights[:, None]
    centres, seed_rows = members @ x / members.sum(axis=2, keepdims=True), x[problem, seeds]

    outward = seed_rows - centres
    reach = outward @ x.swapaxes(1, 2) - (outward * centres).sum(axis=2, keepdims=True)
    beyond = reach > np.where(turn % 4 == 0, 0.5, 0)[:, None] * (outward * outward).sum(axis=2, keepdims=True)
    distances = np.where(hosts, (x * x).sum(axis=2)[:, None] - 2 * seed_rows @ x.swapaxes(1, 2), np.inf)
    patch = least * (np.maximum(hosts.sum(axis=2) / (2 * least), 1)) ** rng.random((problems, count))
    radius = np.sort(distances)[problem, turn, np.minimum(patch.astype(int), n - 1)]
    carved = np.where((turn % 4 < 2)[:, None], beyond, distances < radius[..., None])
    return np.where(hosts & carved, victims, labels)

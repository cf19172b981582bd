"""Moves out of a local optimum: dissolve one component, and carve it anew out of another."""

import numpy as np

from ..families.family import Array


def relocations(
    log_joint: Array,
    x: Array,
    weights: Array,
    sizes: Array,
    spikes: Array,
    count: int,
    least: int,
    rng: np.random.Generator,
) -> Array:
    """`count` labellings (problems, count, rows) near each problem's fit, given its log_joint (problems, rows, k).

    The first gives the least useful component to the worst explained row, which finds small, distant clusters.
    The others split a cluster in two, or cut a patch of at least `least` rows out of it.
    """
    problems, n, k = log_joint.shape
    problem, turn = np.arange(problems)[:, None], np.arange(count)
    best = log_joint.argmax(axis=2)
    top, log_joint[problem, np.arange(n), best] = log_joint[problem, np.arange(n), best], -np.inf
    second = log_joint.argmax(axis=2)
    margins = np.minimum(top - log_joint[problem, np.arange(n), second], 1e30) * weights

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

"""Moves that the order of the rows suggests: components to another state, and states to another place in line."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ..components.batches import Array
from ..kernels import sweep
from ..kernels.chains.stretches import CONTINUES
from ..models.markov import Markov
from ..models.mixture import MixtureModel
from ..sources.source import Rows
from .moves import Moves
from .partitions import standardised


def count_pairs(rows: Rows, labels: Array, k: int) -> Array:
    """How often each label is followed by each, for labellings (any, rows): (any, k, k)."""
    pairs = (k * np.arange(len(labels))[:, None] + labels[:, :-1]) * k + labels[:, 1:]
    weights = rows.row_weights()[0, 1:] * (rows.arrays["entries"][0, 1:] == CONTINUES)
    return np.bincount(pairs.ravel(), np.tile(weights, len(labels)), len(labels) * k * k).reshape(-1, k, k)


def regrouped(rows: Rows, labels: Array, markov: Markov) -> Array:
    """One labelling of components, renumbered so that each state's are those with the same neighbours in time."""
    k = markov.states * markov.each
    pairs = count_pairs(rows, labels[None], k)[0]
    profiles = np.hstack([np.sqrt(side / np.maximum(side.sum(axis=1, keepdims=True), 1)) for side in (pairs, pairs.T)])
    distances = cdist(profiles, profiles) - np.eye(k)  # so that each comes first among its own nearest
    left = np.arange(k)
    groups = []
    while len(left):
        among = distances[np.ix_(left, left)]
        nearest = among.argsort(axis=1, kind="stable")[:, : markov.each]
        tightest = nearest[np.take_along_axis(among, nearest, axis=1).sum(axis=1).argmin()]
        groups.append(sorted(left[tightest].tolist()))
        left = np.delete(left, tightest)
    return np.argsort(np.ravel(sorted(groups)))[labels]


def propose_regrouping(model: MixtureModel, rows: Rows, parameters: Array, set_index: Array, spikes: Array) -> Moves:
    """Each row's component is taken without the chain, whose grouping is in doubt."""
    assert isinstance(model.mixing, Markov)
    old = rows.evaluate(model.job(parameters, set_index, rows.summary).along(None), sweep.LABELS)
    labels = np.array([regrouped(rows, each, model.mixing) for each in old])
    return Moves(labels, (labels != old).any(axis=1).astype(int), np.ones(spikes.shape, bool))


def propose_shift(model: MixtureModel, rows: Rows, parameters: Array, set_index: Array, spikes: Array) -> Moves:
    """For states that come in a fixed order: merge the two neighbours most alike, and halve another's visits."""
    assert isinstance(model.mixing, Markov)
    each = model.mixing.each
    old = rows.evaluate(model.job(parameters, set_index, rows.summary), sweep.LABELS)
    x = standardised(model.components.coordinates(rows), rows.row_weights())[0]
    states = np.array([_shifted(rows, x, labels // each, model.mixing.states) for labels in old])
    labels = states * each + old % each
    return Moves(labels, (labels != old).any(axis=1).astype(int), np.ones(spikes.shape, bool))


def _shifted(rows: Rows, x: Array, states: Array, k: int) -> Array:
    """The same states, unless the split would gain more than the merger loses."""
    n = len(states)
    firsts = np.flatnonzero((np.diff(states, prepend=-1) != 0) | (rows.arrays["entries"][0] != CONTINUES))
    lengths = np.diff(firsts, append=n)
    halves = 2 * states + (np.arange(n) >= (firsts + lengths / 2).repeat(lengths))
    members = sparse.csc_array((rows.row_weights()[0], halves, np.arange(n + 1)), (2 * k, n))
    half_counts = members.sum(axis=1)
    half_sums = members @ x
    counts = half_counts[::2] + half_counts[1::2]
    sums = half_sums[::2] + half_sums[1::2]

    gains = _separations(half_counts, half_sums)[::2]
    losses = _separations(counts, sums)
    promises = gains[:, None] - losses
    host, merged = np.indices(promises.shape)
    promises[(host == merged) | (host == merged + 1)] = 0
    if promises.max(initial=0) <= 0:
        return states
    host, merged = np.unravel_index(promises.argmax(), promises.shape)
    return states - (states > merged) + (halves > 2 * host)


def _separations(counts: Array, sums: Array) -> Array:
    """The sum of squares between each group of rows and the next."""
    means = sums / np.maximum(counts, 1e-300)[:, None]
    pairs = counts[:-1] * counts[1:] / np.maximum(counts[:-1] + counts[1:], 1e-300)
    return pairs * (np.diff(means, axis=0) ** 2).sum(axis=1)

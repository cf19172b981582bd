"""Which components belong to one state. EM cannot move one to another, but the order of the rows shows it."""

import numpy as np
from scipy.spatial.distance import cdist

from ..components.batches import Array
from ..kernels import sweep
from ..kernels.chains.stretches import CONTINUES
from ..models.markov import Markov
from ..models.mixture import MixtureModel
from ..sources.source import Rows
from .moves import Moves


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

"""Moves that need no geometry: the component that would be missed least starts again, on some other rows."""

from collections.abc import Callable

import numpy as np

from ..components.batches import Array
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..sources.source import Rows
from .moves import Moves

Chooser = Callable[[Array, Array, Array, int], Array]  # from (scores, labels, weights, k) to a mask of rows


def propose_replacement(
    choose: Chooser, model: MixtureModel, rows: Rows, parameters: Array, set_index: Array, spikes: Array
) -> Moves:
    """One move for each mixture. The rows that the component had go to their next best."""
    job = model.job(parameters, set_index, rows.summary)
    weights = rows.row_weights()[set_index]
    losses = np.zeros(spikes.shape)
    ranked = np.empty((*weights.shape, 2), np.int64)
    for span, piece in rows.pieces(4 * spikes.size):
        shares = piece.evaluate(job, sweep.PROBABILITIES)
        losses -= (weights[:, None, span] @ np.log(np.maximum(1 - shares, 1e-15)))[:, 0]
        ranked[:, span] = np.argpartition(-shares, 1, axis=2)[..., :2]
    spare = np.where(spikes, -np.inf, losses).argmin(axis=1)[:, None]

    old = ranked[..., 0]
    labels = np.where(old == spare, ranked[..., 1], old)
    scores = rows.unlabelled().evaluate(job, sweep.SCORES)
    labels = np.where(choose(scores, old, weights, model.k), spare, labels)
    touched = np.zeros(spikes.shape, bool)
    np.put_along_axis(touched, spare, True, axis=1)
    return Moves(labels, np.ones(len(labels), int), touched)


def worst_rows(scores: Array, labels: Array, weights: Array, k: int) -> Array:
    """Those that the fit explains worst, up to a quarter of an average component. A missed class is among them."""
    order = scores.argsort(axis=1)
    so_far = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    return np.take_along_axis(so_far <= so_far[:, -1:] / (4 * k), order.argsort(axis=1), axis=1)


def worse_half(scores: Array, labels: Array, weights: Array, k: int) -> Array:
    """The rows below the mean of the component whose rows score worst in all, as they do if it has two classes."""
    shortfalls = weights * (np.average(scores, axis=1, weights=weights, keepdims=True) - scores)
    totals = np.array([np.bincount(own, each, k) for own, each in zip(labels, shortfalls, strict=True)])
    inside = labels == totals.argmax(axis=1)[:, None]
    return inside & (scores < scores.sum(axis=1, where=inside, keepdims=True) / inside.sum(axis=1, keepdims=True))

"""Starts for a mixture with noise. k-means would spend its centres on outliers, so it also runs without them."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from ..components.batches import Array
from ..models.mixture import MixtureModel
from ..models.noise import Noise
from ..sources.source import Rows
from .partitions import careful_partitions, standardised

NEIGHBOURS = 8  # enough for a steady distance, and fewer than any cluster worth a component has
MOST_PAIRS = 2**24  # of rows: a larger sample seeks its neighbours among only some of them


def starting_partitions(
    model: MixtureModel, rows: Rows, set_index: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    """The `careful_partitions`. With noise, the same again follow for the crowded rows, with -1 for the others."""
    labels = careful_partitions(model.components, rows, set_index, sizes, rng)
    if not isinstance(model.mixing, Noise):
        return labels
    weights = rows.row_weights()
    x = standardised(model.components.coordinates(rows), weights)
    crowded = weights > 0
    for values, present in zip(np.broadcast_to(x, (len(weights), *x.shape[1:])), crowded, strict=True):
        present[present] = _is_crowded(values[present], fewest=2 * sizes.max())
    trimmed = careful_partitions(model.components, rows.reweighted(weights * crowded), set_index, sizes, rng)
    return np.concatenate([labels, np.where(crowded[set_index], trimmed, -1)])


def _is_crowded(x: Array, fewest: int) -> Array:
    """The rows whose neighbours are near (after Byers and Raftery, 1998), or all, if those are under `fewest`."""
    others = x[:: 1 + len(x) ** 2 // MOST_PAIRS]
    place = min(NEIGHBOURS, len(others) - 1)
    pieces = pairwise_distances_chunked(
        x, others, reduce_func=lambda piece, start: np.partition(piece, place)[:, place].copy(), working_memory=8
    )
    distances = np.concatenate(list(pieces))
    least = distances.min(initial=np.inf, where=distances > 0)  # for repeated rows
    is_near = distances <= _best_cut(np.maximum(distances, least))
    return is_near | (np.count_nonzero(is_near) < fewest)


def _best_cut(distances: Array) -> float:
    """The one that parts their logarithms into the two tightest groups."""
    ordered = np.sort(distances)
    logarithms = np.log(ordered)
    below = np.arange(1, len(ordered))
    separations = (logarithms - logarithms.mean()).cumsum()[:-1] ** 2 / (below * below[::-1])
    return ordered[separations.argmax()]

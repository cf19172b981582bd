"""What covariances are shrunk towards, and which of them have too few rows to stand alone."""

import numpy as np

from .family import Array, diagonals, from_diagonals, per_component, pooled
from .floor import Floor
from .normals import Moments, factorise, precisions_of
from .prior import support_for
from .structure import Structure


def covariance_support(structure: Structure, rows: Array) -> Array:
    """The pseudo-rows that components of so many rows need. Any d + 1 rows fit some covariance perfectly."""
    if structure.shared:
        used = np.count_nonzero(rows, axis=1, keepdims=True)
        free_rows = rows.sum(axis=1, keepdims=True) - used + 1  # each further mean takes one
        return (rows > 0) * support_for(free_rows, 1 if structure.diagonal else structure.d + 1) / used
    return support_for(rows, structure.d + 1 if structure.code[2] == "V" else 2)


def covariance_targets(
    structure: Structure, floor: Floor, moments: Moments, set_index: Array, sample_size: Array, small: Array
) -> Array:
    """The pooled covariance, at each component's own volume, so that a tight cluster stays tight.

    A `small` component cannot tell its volume, and a sphere has nothing else to shrink. They take the pooled one.
    """
    counts = moments.counts
    scatter = moments.scatter
    d = structure.d
    whole = pooled(scatter, counts) if scatter.shape[1] == structure.k else scatter
    variances = np.maximum(diagonals(whole), floor.bound[set_index] ** 2)
    if structure.spherical:
        variances[:] = variances.mean(axis=2, keepdims=True)
    target = from_diagonals(variances, structure.diagonal)
    if not (structure.shared or structure.diagonal):  # one matrix has only its own columns to pool
        trust = per_component((sample_size / (sample_size + d))[:, None], whole)  # as if d rows had no correlation
        target += trust * (whole - target)

    volumes = np.ones(scatter.shape[:2])
    if structure.code[0] == "V" and not (structure.spherical or structure.shared):
        precision = precisions_of(factorise(floor.with_ridge(target, set_index))[0]).reshape(len(set_index), -1, 1)
        traces = (scatter.reshape(*counts.shape, -1) @ precision)[..., 0]
        varying = (target.reshape(len(set_index), 1, -1) @ precision)[..., 0]  # d, less the constant columns
        rows = counts * sample_size[:, None]
        volumes = np.where(small | (counts == 0) | (varying == 0), 1, traces / varying * rows / (rows - 1))
    return floor.with_ridge(per_component(np.maximum(volumes, 0), target) * target, set_index)

"""The volume of a data set: that of the smaller of two boxes, along its columns or along its principal axes."""

from functools import partial

import numpy as np

from ..sources.source import Rows, Source
from .batches import Array
from .columns import Columns
from .floor import Floor
from .structure import Structure
from .variational import data_moments

MOST_ROTATED = 1024  # columns: beyond this, their eigenvectors cost more than a fit


def log_volumes(source: Source, columns: Columns) -> Array:
    """(sets,). Along a constant column, the side is as long as makes a Gaussian on the floor just as dense."""
    d = source.summary.n_features
    full = Structure.named("full", 1, d)
    floor = Floor(full, full.form, columns, None)
    least = 2 * np.pi * (floor.ridge + floor.bound**2)
    upright, flat_sides = _box(source, None, least)
    if not 1 < d <= MOST_ROTATED:
        return upright
    axes = np.linalg.eigh(data_moments(source, full, columns)[1][:, 0])[1]
    turned, more_flat_sides = _box(source, axes, least @ axes**2)
    # With collinear columns or few rows, the turned box is a sliver, in which noise would outscore any cluster.
    is_solid = (more_flat_sides <= flat_sides) & (source.summary.counted > 2 * d)
    return np.where(is_solid, np.minimum(upright, turned), upright)


def _box(source: Source, axes: Array | None, least_squares: Array) -> tuple[Array, Array]:
    """Its log volume, and how many of its sides have only their least length."""
    reaches = source.reduce(partial(_reaches, axes), np.maximum)  # type: ignore[misc]
    squares = reaches.sum(axis=0) ** 2
    least = least_squares[:, 0]
    return np.log(np.maximum(squares, least)).sum(axis=1) / 2, np.count_nonzero(squares <= least, axis=1)


def _reaches(axes: Array | None, rows: Rows) -> Array:
    """How far the rows go along each axis, and against it: (2, sets, d)."""
    summary = rows.summary
    reaches = np.full((2, summary.n_sets, summary.n_features), -np.inf)
    for _, piece in rows.pieces(summary.n_sets * summary.n_features):
        along = np.ascontiguousarray((piece.x if axes is None else piece.x @ axes).swapaxes(1, 2), float)
        if piece.weights is not None:
            along = np.where(piece.weights[:, None] > 0, along, np.nan)
        reaches = np.fmax(reaches, [np.fmax.reduce(along, axis=2), -np.fmin.reduce(along, axis=2)])
    return reaches

"""The default floor under the variances, which follows each column's scale within its clusters."""

from typing import NamedTuple

import numpy as np

from ..sources.sampling import draw, stratified
from ..sources.source import Rows, Source
from .family import Array

SHARE = 1e-7  # of the squared local scale
SAMPLE_ROWS = 4096
WINDOW = 16


class Columns(NamedTuple):
    """A robust centre and a within-cluster scale for each column: (sets, d)."""

    centres: Array
    scales: Array


def _extremes(rows: Rows) -> Array:
    x = rows.x if rows.weights is None else np.where(rows.weights[..., None] > 0, rows.x, np.nan)
    return np.concatenate([np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)])


def measure_columns(source: Source, k: int) -> Columns:
    """The local scale is the width that a column's distinct values would fill at their greatest density.

    It needs no clustering, so every start shares one floor. Offsets, outliers, ties and the distances
    between clusters leave it alone.
    """
    summary = source.summary
    sampled = len(summary.totals) == 1 and max(summary.totals[0], summary.counted[0]) > SAMPLE_ROWS
    if sampled or not isinstance(source, Rows) or (len(summary.totals) == 1 and summary.n_rows > SAMPLE_ROWS):
        rows: Source = (stratified if sampled else draw)(source, SAMPLE_ROWS, 0).as_rows(source)
    else:
        rows = source
    assert isinstance(rows, Rows)
    values = np.array(rows.x.swapaxes(1, 2), float, order="C")
    if rows.weights is not None:
        np.copyto(values, np.nan, where=rows.weights[:, None] == 0)
    centres, scales = _densest(values, k)
    if sampled and not (scales > 0).all():  # the sample may have missed a column's rare values
        extremes = np.concatenate(list(source.map(_extremes)))
        low, high = np.fmin.reduce(extremes), np.fmax.reduce(extremes)
        centres, scales = np.where(scales > 0, centres, low), np.where(scales > 0, scales, high - low)
    if not (varies := scales > 0).all():  # a constant column borrows the others' scale
        typical = np.exp(np.log(np.where(varies, scales, 1)).sum(axis=1) / np.maximum(varies.sum(axis=1), 1))
        scales = np.where(varies, scales, np.fmax(typical[:, None], 1e-3 * abs(centres)))
    return Columns(centres, scales)


def _densest(values: Array, k: int) -> tuple[Array, Array]:
    """For each row of values, which this sorts: the median distinct value and the local scale. NaN is no value."""
    values.sort()
    repeats = values[..., 1:] == values[..., :-1]
    if repeats.any():
        values[..., 1:][repeats] = np.nan
        values.sort()
    gaps = np.maximum(np.count_nonzero(values == values, axis=2) - 1, 0)
    windows, widths = np.clip(gaps // (2 * k), 1, WINDOW), np.zeros(gaps.shape)
    for window in np.unique(windows):
        chosen = values[windows == window]
        widths[windows == window] = np.fmin.reduce(chosen[:, window:] - chosen[:, :-window], axis=1, initial=np.nan)
    return np.take_along_axis(values, gaps[..., None] // 2, axis=2)[..., 0], widths * gaps / windows

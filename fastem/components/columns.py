"""What each column's values show before any clustering: its centre, its scale within clusters, and its resolution.

Every start then shares one floor under its variances, so that their likelihoods can be compared.
"""

from typing import NamedTuple

import numpy as np

from ..sources.sampling import draw, stratified
from ..sources.source import Rows, Source
from .batches import Array

SAMPLE_ROWS = 4096  # enough for a scale and a step, and quick to sort
WINDOW = 16  # neighbouring values: enough that a chance coincidence does not look like a dense stretch
FEWEST_ROWS = 20  # in fewer, as in a textbook's toy example, ties are no evidence of rounding
SMALLEST = 1e-140  # scale: the ridge on a smaller one would underflow
COMMON = 0.01  # of the rows, or a tenth of an average component if that is less
JITTER = 1e-10  # of a column's range: a gap this small is taken for rounding error
CANCELLATION = 1e-4  # the same, where a subtraction has left a few variants of each value
MOST_VARIANTS = 16  # of one value: a tight cluster has more


class Columns(NamedTuple):
    """(sets, d) each."""

    centres: Array  # the median distinct value
    scales: Array  # the width that the distinct values would fill at their greatest density
    resolutions: Array  # the step between tied values, or 0 for a continuous column


def measure_columns(source: Source, k: int, fewest_components: int | None = None, held_up: bool = False) -> Columns:
    """Offsets, outliers, ties and the distances between `k` clusters leave the scales alone.

    A column too small to square is refused, unless its variances will be `held_up` by a given ridge.
    """
    summary = source.summary
    one_set = summary.n_sets == 1
    if isinstance(source, Rows) and not one_set and len(source.x) == 1:  # resamples of the same rows share one answer
        together = source.reweighted(source.given_weights().mean(axis=0, keepdims=True))
        columns = measure_columns(together, k, fewest_components, held_up)
        return Columns(*(part.repeat(summary.n_sets, axis=0) for part in columns))
    sampled = one_set and summary.sample_size[0] > SAMPLE_ROWS
    if sampled:
        rows = stratified(source, SAMPLE_ROWS, seed=0).as_rows(source)
    elif isinstance(source, Rows) and (summary.n_rows <= SAMPLE_ROWS or not one_set):
        rows = source
    else:  # few rows have weight, or they are in blocks
        rows = draw(source, SAMPLE_ROWS, seed=0).as_rows(source)
    values = np.array(rows.x.swapaxes(1, 2), float, order="C")
    if rows.weights is not None:
        np.copyto(values, np.nan, where=rows.weights[:, None] == 0)

    ordered = np.sort(values)
    ties = _ties(ordered)
    resolutions = np.zeros(values.shape[:2])
    if ties.any():
        copies = _copies(rows, values, fewest_components or k)
        common = min(COMMON, 0.1 / k)
        tied = _may_be_tempting(ties, copies, common)
        if tied.any():
            copies = np.take_along_axis(copies[tied.nonzero()[0]], values[tied].argsort(), axis=1)
            resolutions[tied] = _resolutions(ordered[tied], ties[tied], copies, common)
        ordered = _without(ordered, ties)
    centres, scales = _densest(ordered, k)
    if not held_up and (scales < SMALLEST).any():
        _require_squares(ordered)

    if sampled and not (scales > 0).all():  # the sample may have missed a column's rare values
        extremes = np.concatenate(list(source.map(_extremes)))
        low = np.fmin.reduce(extremes)
        high = np.fmax.reduce(extremes)
        centres = np.where(scales > 0, centres, low)
        resolutions = np.where(scales > 0, resolutions, high - low)
        scales = np.where(scales > 0, scales, high - low)
    if not (varies := scales > 0).all():  # a constant column borrows the others' scale
        typical = np.exp(np.log(np.where(varies, scales, 1)).sum(axis=1) / np.maximum(varies.sum(axis=1), 1))
        scales = np.where(varies, scales, np.fmax(typical[:, None], 1e-3 * abs(centres)))
    return Columns(centres, np.maximum(scales, SMALLEST), resolutions)


def _require_squares(ordered: Array) -> None:
    spans = _at(ordered, np.maximum(_count(ordered) - 1, 0)) - ordered[..., 0]
    for index, column in np.argwhere((spans > 0) & (spans < 1e10 * SMALLEST)):
        raise ValueError(
            f"Column {column} spans only {spans[index, column]:.3g}, too small to square. Rescale the data."
        )


def _extremes(rows: Rows) -> Array:
    x = rows.x if rows.weights is None else np.where(rows.weights[..., None] > 0, rows.x, np.nan)
    return np.concatenate([np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)])


def _count(ordered: Array) -> Array:
    """How many values each sorted column has. NaN is no value."""
    return np.count_nonzero(ordered == ordered, axis=-1)


def _at(ordered: Array, positions: Array) -> Array:
    return np.take_along_axis(ordered, positions[..., None], axis=-1)[..., 0]


def _without(ordered: Array, ties: Array) -> Array:
    """The sorted values, less those that tie with the one before."""
    kept = ordered.copy()
    kept[..., 1:][ties] = np.nan
    kept.sort()
    return kept


def _ties(ordered: Array) -> Array:
    """Which of the sorted values equal the one before, but for rounding error."""
    gaps = np.diff(ordered)
    exact = gaps == 0
    rows = _count(ordered)
    whole_range = (_at(ordered, np.maximum(rows - 1, 0)) - ordered[..., 0])[..., None]
    # Close values may also be a tight cluster. They are ties only in a column that then has few values.
    close = gaps <= CANCELLATION * whole_range
    doubtful = 4 * (rows - np.count_nonzero(close, axis=-1)) <= rows
    if not doubtful.any():
        return exact
    ordered = ordered[doubtful]
    gaps = gaps[doubtful]
    rows = rows[doubtful]
    close = close[doubtful]
    ties = gaps == 0
    distinct = _without(ordered, ties)
    count = _count(distinct)
    outliers = (count + 5) // 10
    inner_range = _at(distinct, count - 1 - outliers) - _at(distinct, outliers)
    jitter = gaps <= JITTER * inner_range[:, None]
    # Cancellation leaves errors that are small multiples of a small power of 2.
    binary = (np.frexp(gaps)[0] * 64 % 1 == 0) & (gaps < 2.0**-8)
    cancellation = ties | (close & binary)
    groups = rows - np.count_nonzero(cancellation, axis=1)
    cancellation &= (count <= np.minimum(rows / 4, MOST_VARIANTS * groups))[:, None]
    for error in jitter, cancellation:
        ties |= error & (4 * (rows - np.count_nonzero(error, axis=1)) <= rows)[:, None]
    exact[doubtful] = ties
    return exact


def _copies(rows: Rows, values: Array, k: int) -> Array:
    """How much each row counts towards ties: (sets, rows).

    A whole row that repeats is a point mass and not a sign of rounding, so it counts once. One column cannot tell
    them apart, and is taken as rounded. Data with a component for each distinct row are all point masses.
    """
    present = rows.row_weights() > 0
    multipliers = np.random.default_rng(0).integers(2**63, size=(values.shape[1], 1), dtype=np.uint64) | 1
    bits = (values + 0.0).view(np.uint64)  # adding 0 makes -0 the same as 0
    hashes = ((bits ^ (bits >> 32)) * multipliers).sum(axis=1)
    order = hashes.argsort()
    first = np.ones(present.shape, bool)
    np.put_along_axis(first, order[:, 1:], np.diff(np.take_along_axis(hashes, order, axis=1)) != 0, axis=1)
    first &= present

    summary = rows.summary
    copies = first if values.shape[1] > 1 else np.where(summary.repeats[:, None], rows.given_weights(), present)
    return copies * ((first.sum(axis=1) > k) & (summary.sample_size >= FEWEST_ROWS))[:, None]


def _may_be_tempting(ties: Array, copies: Array, common: float) -> Array:
    """The columns with a run of ties that is long enough to hold the share `common` of the rows: (sets, d)."""
    run = max(1, int(np.ceil(common * (copies.sum(axis=1) / copies.max(axis=1, initial=1)).min())) - 1)
    so_far = np.zeros((*ties.shape[:2], ties.shape[2] + 1), np.int32)
    np.cumsum(ties, axis=2, out=so_far[..., 1:])
    return np.count_nonzero(so_far[..., run:] - so_far[..., :-run] == run, axis=2) > 0


def _resolutions(ordered: Array, ties: Array, copies: Array, common: float) -> Array:
    """For each sorted column, the median gap between neighbouring values, weighted by how tied both are.

    It is 0 where no value has the share `common` of the rows, which is too few to tempt a component.
    """
    present = ordered == ordered
    starts = present.copy()
    starts[:, 1:] &= ~ties
    columns = starts.nonzero()[0]
    counts = np.bincount(starts[present].cumsum() - 1, copies[present])

    inside = np.diff(columns) == 0
    gaps = np.where(inside, np.diff(ordered[starts]), 0)
    votes = inside * np.maximum(counts[:-1] - 1, 0) * np.maximum(counts[1:] - 1, 0)
    beside = np.maximum(np.append(gaps[1:], 0), np.append(0, gaps[:-1]))
    two_valued = inside & (beside == 0)
    votes[two_valued] = copies.sum(axis=1)[columns[1:][two_valued]] > 0  # a flag, however rare
    gaps = np.where(two_valued, gaps, np.minimum(gaps, 2 * beside))  # a far wider gap lies between clusters

    tempting = np.bincount(columns, counts >= common * copies.sum(axis=1)[columns]) > 0
    voted = (votes > 0) & tempting[columns[1:]]
    columns = columns[1:][voted]
    gaps = gaps[voted]
    votes = votes[voted]
    order = np.lexsort((gaps, columns))
    totals = np.bincount(columns, votes, len(ordered))
    rounded = np.flatnonzero(totals)
    medians = np.searchsorted((votes / totals[columns])[order].cumsum(), np.arange(len(rounded)) + 0.5 - 1e-9)
    resolutions = np.zeros(len(ordered))
    resolutions[rounded] = gaps[order][medians]
    return resolutions


def _densest(distinct: Array, k: int) -> tuple[Array, Array]:
    """The median and the local scale of each column's sorted, distinct values."""
    gaps = np.maximum(_count(distinct) - 1, 0)
    windows = np.clip(gaps // (2 * k), 1, WINDOW)
    widths = np.zeros(gaps.shape)
    for window in np.unique(windows):
        chosen = distinct[windows == window]
        widths[windows == window] = np.fmin.reduce(chosen[:, window:] - chosen[:, :-window], axis=1, initial=np.nan)
    return _at(distinct, gaps // 2), widths * gaps / windows

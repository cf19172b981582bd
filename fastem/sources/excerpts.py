"""Samples of sequences. They are runs of consecutive rows, so that they still show how states follow each other."""

from functools import partial

import numpy as np

from ..kernels.chains.stretches import CONTINUES, RESUMES
from .sampling import BLOCK_BITS, Sample, joined, picked
from .source import Array, Rows, Source

WINDOW = 64  # rows: enough to tell close states apart, and few enough that a sample reaches all parts of the data
LONGEST_WHOLE = 256  # rows of a sequence that is never cut, since its states may come in a fixed order


def _sequences_around(rows: Rows, picks: Array) -> tuple[Array, Array]:
    """The start and the length of each row's."""
    starts, lengths, _, _ = rows.sequences.whole
    owners = np.searchsorted(starts, picks, side="right") - 1
    return starts[owners], lengths[owners]


def progress(rows: Rows, picks: Array) -> Array:
    """How far through its sequence each of these rows lies, from 0 up to 1. An excerpt remembers that."""
    if "progress" in rows.arrays:
        return rows.arrays["progress"][0, picks]
    starts, lengths = _sequences_around(rows, picks)
    return (picks - starts) / lengths


def _resuming(entries: Array, breaks: Array) -> Array:
    return np.where(breaks & (entries == CONTINUES), RESUMES, entries)


def _anchors(rows: Rows, picks: Array) -> Array:
    """The row whose window brings each of these: itself, or the first of a sequence that comes whole."""
    starts, lengths = _sequences_around(rows, picks)
    return np.where(lengths <= LONGEST_WHOLE, starts, picks)


def _excerpts(share: float, seed: int, unusual: Array, rows: Rows) -> Sample:
    n = rows.summary.n_rows
    count = -(-n // WINDOW)
    strata = int(np.ceil(count * share))
    drawn = ((np.arange(strata) + np.random.default_rng([seed, rows.index]).random(strata)) / share).astype(np.int64)
    certain = _anchors(rows, unusual[unusual >> BLOCK_BITS == rows.index] % 2**BLOCK_BITS) // WINDOW
    windows = np.union1d(drawn[drawn < count], certain)

    reach = (windows[:, None] * WINDOW + np.arange(WINDOW + LONGEST_WHOLE)).ravel()
    brought_by = windows.repeat(WINDOW + LONGEST_WHOLE)[reach < n]
    reach = reach[reach < n]
    is_brought = _anchors(rows, reach) // WINDOW == brought_by
    picks = reach[is_brought]
    sample = picked(rows, picks)
    factors = np.where(np.isin(brought_by[is_brought], certain), share, 1)
    breaks = (np.diff(picks, prepend=-2) != 1) | (np.diff(factors, prepend=0) != 0)
    arrays = {
        "weights": sample.weights * factors,
        "entries": _resuming(sample.arrays["entries"], breaks),
        "progress": progress(rows, picks),
    }
    return sample._replace(arrays=arrays)


def excerpts(source: Source, size: int, seed: int, unusual: Sample | None = None) -> Sample:
    """About `size` rows, or all if there are no more. Those around `unusual` ones come too, at a fair weight."""
    share = min(size / source.summary.n_rows, 1)
    keys = np.empty(0, np.int64) if unusual is None else unusual.keys
    sample = joined(source.map(partial(_excerpts, share, seed, keys)))
    if not len(sample.keys):  # no window held the start of a sequence
        return excerpts(source, 2 * size, seed, unusual)
    return _sorted(sample) if share == 1 else sample


def _sorted(sample: Sample) -> Sample:
    """With its sequences in order of their contents, so that the order in which they came decides nothing."""
    owners = np.cumsum(sample.arrays["entries"] != CONTINUES) - 1
    checksums = np.bincount(owners, np.nansum(sample.x, axis=1) * (1 + sample.arrays["progress"]))
    ranks = checksums.argsort(kind="stable").argsort()
    return sample.take(ranks[owners].argsort(kind="stable"))


def broken(rows: Rows, length: int) -> Rows:
    """The same rows, which forget their past after every so many."""
    breaks = np.arange(rows.summary.n_rows) % length == 0
    arrays = rows.arrays | {"entries": _resuming(rows.arrays["entries"], breaks)}
    return Rows(rows.x, rows.summary, arrays, rows.n_jobs, rows.index)

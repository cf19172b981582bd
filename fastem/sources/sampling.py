"""Samples that stand for a whole source, however it is sorted, weighted or stored."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..kernels.fields import Named
from .source import Array, Rows, Source

FINGERPRINT_ROWS = 256  # of each block
BLOCK_BITS = 40  # of a key, which hold the row's place in its block


class Sample(NamedTuple):
    """Rows taken from one data set. Their "weights" are what each stands for."""

    x: Any
    arrays: Named  # (rows, ...) each
    keys: Array  # which row of which block

    @property
    def weights(self) -> Array:
        return self.arrays["weights"]

    def take(self, picks: Array) -> "Sample":
        return Sample(self.x[picks], {name: values[picks] for name, values in self.arrays.items()}, self.keys[picks])

    def scaled(self, factor: float) -> "Sample":
        return self._replace(arrays=self.arrays | {"weights": self.weights * factor})

    def as_rows(self, source: Source) -> Rows:
        summary = source.summary
        x = self.x if summary.sparse else self.x[None]
        arrays = {name: values[None] for name, values in self.arrays.items()}
        rows = Rows.summarised(x, arrays, summary.magnitude, summary.has_missing, source.n_jobs)
        return rows.unlabelled() if rows.labels is not None and rows.labels.max() < 0 else rows


def stacked(matrices: Sequence[Any]) -> Any:
    return sparse.vstack(matrices, format="csr") if any(map(sparse.issparse, matrices)) else np.concatenate(matrices)


def joined(samples: Iterable[Sample]) -> Sample:
    matrices, arrays, keys = zip(*samples, strict=True)
    if len(matrices) == 1:
        return Sample(matrices[0], arrays[0], keys[0])
    together = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
    return Sample(stacked(matrices), together, np.concatenate(keys))


def picked(rows: Rows, picks: Array, weights: Array | None = None) -> Sample:
    """These rows of a block, by default at their own weights."""
    taken = rows.take(picks)
    arrays = {name: values[0] for name, values in taken.arrays.items()}
    arrays["weights"] = taken.given_weights()[0] if weights is None else weights
    return Sample(taken.matrix(), arrays, picks + (rows.index << BLOCK_BITS))


def _everything(rows: Rows) -> Sample:
    return picked(rows, np.flatnonzero(rows.row_weights()[0]))


def _one_in_each(spacing: float, seed: int, weights: Array | None, total: float, rows: Rows) -> tuple[Array, Array]:
    """One row from each stretch of `spacing` weight, and how often each was drawn: just as its copies would be."""
    strata = int(np.ceil(total / spacing))
    places = (np.arange(strata) + np.random.default_rng([seed, rows.index]).random(strata)) * (spacing / total)
    places = places[places < 1]
    if weights is None:
        picks = (places * rows.summary.n_rows).astype(np.int64)
    else:
        cumulative = np.cumsum(weights[0])
        picks = np.searchsorted(cumulative, places * cumulative[-1], side="right")
    firsts = np.flatnonzero(np.diff(picks, prepend=-1))  # they are in order already
    return picks[firsts], np.diff(firsts, append=len(picks))


def _stratified(spacing: float, seed: int, rows: Rows) -> Sample:
    picks, times = _one_in_each(spacing, seed, rows.weights, rows.summary.totals[0], rows)
    return picked(rows, picks, times.astype(float))


def stratified(source: Source, size: int, seed: int) -> Sample:
    """About `size` rows from all parts of one data set, drawn by weight. Each draw gives a weight of 1."""
    return joined(source.map(partial(_stratified, source.summary.totals[0] / size, seed)))


def draw(source: Source, size: int, seed: int) -> Sample:
    """A `stratified` sample, or every row of positive weight if there are no more than `size`."""
    return joined(source.map(_everything)) if source.summary.counted[0] <= size else stratified(source, size, seed)


def _thinned(spacing: float, rows: Rows) -> Sample:
    positive = None if rows.weights is None else rows.weights > 0
    return picked(rows, _one_in_each(spacing, 0, positive, rows.summary.counted[0], rows)[0])


def subset(source: Source, size: int) -> Sample:
    """About `size` of a data set's observations, or all of them, at the weights that they have in it."""
    summary = source.summary
    if summary.repeats[0] and summary.totals[0] > size:
        return stratified(source, size, 0)
    if summary.counted[0] > size:
        return joined(source.map(partial(_thinned, summary.counted[0] / size)))
    return joined(source.map(_everything))


def _fingerprint(rows: Rows) -> Array:
    some = slice(None, None, rows.summary.n_rows // FINGERPRINT_ROWS + 1)
    sums = rows.x[some].sum(axis=1)[None] if rows.summary.sparse else np.nansum(rows.x[:, some], axis=2, dtype=float)
    weights = np.ones(rows.summary.totals.shape)[:, None] if rows.weights is None else rows.weights[:, some]
    return (sums * weights * np.sqrt(np.arange(2, 2 + sums.shape[1]))).sum(axis=1)


def fingerprints(source: Source) -> Array:
    """A number for each data set, which almost any other data would change."""
    return source.average(_fingerprint) * source.summary.sample_size


def of_each_label(rows: Rows, size: int) -> Sample:
    """Up to `size` rows of each known component, evenly spaced, at their own weights."""
    labels = rows.arrays["labels"][0]
    labelled = np.flatnonzero((labels >= 0) & (rows.row_weights()[0] > 0))
    by_label = labelled[labels[labelled].argsort(kind="stable")]
    classes = np.split(by_label, np.bincount(labels[labelled]).cumsum()[:-1])
    return picked(rows, np.concatenate([members[:: len(members) // size + 1] for members in classes]))


def _lowest(score: Callable[[Rows], Array], size: int, rows: Rows) -> tuple[Array, Sample]:
    scores = np.empty(0)
    picks = np.empty(0, np.int64)
    for span, piece in rows.pieces(4):
        new = score(piece)
        low = new <= (scores.max() if len(scores) == size else np.inf)
        candidates = np.flatnonzero(low if piece.weights is None else low & (piece.weights[0] > 0))
        scores = np.r_[scores, new[candidates]]
        picks = np.r_[picks, span.start + candidates]
        if len(scores) > size:
            kept = np.argpartition(scores, size)[:size]
            scores = scores[kept]
            picks = picks[kept]
    return scores, picked(rows, picks)


def _lowest_of_both(size: int, first: tuple[Array, Sample], second: tuple[Array, Sample]) -> tuple[Array, Sample]:
    scores = np.concatenate([first[0], second[0]])
    kept = np.argsort(scores, kind="stable")[:size]
    return scores[kept], joined([first[1], second[1]]).take(kept)


def lowest_scoring(source: Source, score: Callable[[Rows], Array], size: int) -> Sample:
    """The `size` rows with the lowest scores, at their own weights."""
    scores, sample = source.reduce(partial(_lowest, score, size), partial(_lowest_of_both, size))
    return sample.take(np.argsort(scores, kind="stable"))


def union(sample: Sample, other: Sample) -> Sample:
    """The rows of both, each once."""
    return joined([sample, other.take(np.flatnonzero(~np.isin(other.keys, sample.keys)))])


def with_stratum(sample: Sample, stratum: Sample, total: float) -> Sample:
    """A stratum of a source in full, and a sample that stands for the rest of the source's `total` weight."""
    size = sample.weights.sum()
    rest = sample.take(np.flatnonzero(~np.isin(sample.keys, stratum.keys)))
    if len(rest.keys):
        rest = rest.scaled(max(1 - stratum.weights.sum() / total, 0) * size / rest.weights.sum())
    return joined([rest, stratum.scaled(size / total)])

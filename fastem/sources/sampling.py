"""Samples that stand for a whole source, however it is sorted, weighted or stored."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .source import Array, Rows, Source


class Sample(NamedTuple):
    """Rows taken from a source, each with the weight that it stands for."""

    x: Any
    weights: Array
    known: Array
    keys: Array  # which row of which block

    def take(self, picks: Any) -> "Sample":
        return Sample(*(field[picks] for field in self))

    def as_rows(self, source: Source) -> Rows:
        x, known = self.x if source.summary.sparse else self.x[None], self.known[None]
        known = known if known.max() >= 0 else None  # type: ignore[assignment]
        return Rows.weighted(x, self.weights[None], source.summary, known=known, n_jobs=source.n_jobs)


def joined(samples: Iterable[Sample]) -> Sample:
    x, *rest = zip(*samples, strict=True)
    stacked = sparse.vstack(x, format="csr") if sparse.issparse(x[0]) else np.concatenate(x)
    return Sample(stacked, *map(np.concatenate, rest))


def _picked(rows: Rows, picks: Array, weights: Array | None = None) -> Sample:
    if weights is None:
        unit = rows.summary.totals[0] / rows.summary.counted[0]
        weights = np.full(len(picks), unit) if rows.weights is None else rows.weights[0, picks] * unit
    known = np.full(len(picks), -1) if rows.known is None else rows.known[0, picks]
    return Sample(rows.matrix(picks), weights, known, picks + (rows.index << 40))


def _everything(rows: Rows) -> Sample:
    return _picked(rows, np.flatnonzero(rows.row_weights()[0]))


def _stratified(spacing: float, seed: int, rows: Rows) -> Sample:
    """One row from each stretch of `spacing` weight. A row of weight w is drawn just as w copies would be."""
    total, counted = rows.summary.totals[0], rows.summary.counted[0]
    strata = int(np.ceil(total / spacing))
    places = (np.arange(strata) + np.random.default_rng([seed, rows.index]).random(strata)) * (spacing / total)
    places = places[places < 1]
    if rows.weights is None:
        picks = (places * counted).astype(np.int64)
    else:
        cumulative = np.cumsum(rows.weights[0])
        picks = np.searchsorted(cumulative, places * cumulative[-1], side="right")
    picks, repeats = np.unique(picks, return_counts=True)
    return _picked(rows, picks, repeats * spacing)


def draw(source: Source, size: int, seed: int) -> Sample:
    """About `size` rows from all parts of one data set, or every row of positive weight if it has no more."""
    return joined(source.map(_everything)) if source.summary.counted[0] <= size else stratified(source, size, seed)


def stratified(source: Source, size: int, seed: int) -> Sample:
    return joined(source.map(partial(_stratified, source.summary.totals[0] / size, seed)))


def _lowest(score: Callable[[Rows], Array], size: int, rows: Rows) -> tuple[Array, Sample]:
    scores, picks = np.empty(0), np.empty(0, np.int64)
    for span, piece in rows.pieces(4):
        new = score(piece)
        if rows.known is not None:
            new[rows.known[0, span] >= 0] = -np.inf  # known rows may be rare, and tell the most
        low = new <= (scores.max() if len(scores) == size else np.inf)
        candidates = np.flatnonzero(low if piece.weights is None else low & (piece.weights[0] > 0))
        scores, picks = np.r_[scores, new[candidates]], np.r_[picks, span.start + candidates]
        if len(scores) > size:
            kept = np.argpartition(scores, size)[:size]
            scores, picks = scores[kept], picks[kept]
    return scores, _picked(rows, picks)


def lowest_scoring(source: Source, score: Callable[[Rows], Array], size: int) -> Sample:
    """The `size` rows with the lowest scores, at their own weights."""
    best: tuple[Array, Sample] | None = None
    for scores, sample in source.map(partial(_lowest, score, size)):
        if best is not None:
            scores, sample = np.r_[best[0], scores], joined([best[1], sample])
        kept = np.argsort(scores, kind="stable")[:size]
        best = scores[kept], sample.take(kept)
    assert best is not None
    return best[1]


def with_stratum(sample: Sample, stratum: Sample, total: float) -> Sample:
    """The stratum in full, with the sample standing for the rest of the total weight."""
    rest = sample.take(np.flatnonzero(~np.isin(sample.keys, stratum.keys)))
    if len(rest.keys):
        rest = rest._replace(weights=rest.weights * (max(total - stratum.weights.sum(), 0) / rest.weights.sum()))
    return joined([rest, stratum])

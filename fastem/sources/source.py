"""The interface of a source, and the simplest one: rows in memory."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..kernels import launch, sweep
from ..kernels.launch import Job

Array = np.ndarray
T = TypeVar("T")
ROUNDING = 1e-12  # of a weight that arithmetic has left almost whole
LARGEST_COUNT = 2.0**53  # every float beyond this is whole, whatever it was meant to be


class DataSummary(NamedTuple):
    """What one look at every row tells."""

    n_rows: int
    n_features: int
    dtype: np.dtype
    totals: Array  # (sets,): the sum of the weights
    counted: Array  # (sets,): the rows of positive weight
    effective: Array  # (sets,): the unweighted rows that would tell as much (Kish, 1965)
    repeats: Array  # (sets,): whether the weights are whole numbers, which stand for repeated rows
    magnitude: float  # no value is further from 0
    has_missing: bool = False
    sparse: bool = False

    @property
    def sample_size(self) -> Array:
        """(sets,): how many observations the data hold."""
        return np.where(self.repeats, self.totals, self.effective)

    @property
    def is_weighted(self) -> Array:
        """(sets,): whether the weights make any difference."""
        return ~np.isclose(self.sample_size, self.n_rows, rtol=1e-9) | ~np.isclose(
            self.effective, self.n_rows, rtol=1e-9
        )


class Sweepable(Protocol):
    """All that an E-step asks of its data."""

    summary: DataSummary

    def sweep(self, job: Job) -> Array: ...


class Source(ABC):
    """One data set in any number of blocks, or many small sets in one block."""

    summary: DataSummary
    n_jobs: int | None = None

    @abstractmethod
    def map(self, function: Callable[["Rows"], T]) -> Iterable[T]:
        """The function's result for each block that has any weight, in order."""

    @abstractmethod
    def transformed(self, function: Callable[[Any], Any]) -> "Source":
        """A source of function(rows), for a function that treats each row alone."""

    @property
    def is_labelled(self) -> bool:
        return False

    def unlabelled(self) -> "Source":
        return self

    def reduce(self, function: Callable[["Rows"], T], combine: Callable[[T, T], T]) -> T:
        """The blocks' results, combined in an order that never changes."""
        return functools.reduce(combine, self.map(function))

    def average(self, function: Callable[["Rows"], Array]) -> Array:
        """The mean over all rows, given the mean over a block's."""
        return self.reduce(partial(_share, function, self.summary.totals[0]), operator.add)

    def mean(self, per_row: Callable[["Rows"], Array], values_per_row: int) -> Array:
        """The weighted mean of results (..., rows), which take so many numbers for each row to compute."""
        return self.average(partial(_block_mean, per_row, values_per_row))

    def sweep(self, job: Job) -> Array:
        """The sweep's sums for each mixture, divided by the total weight."""
        return self.average(partial(Rows.sweep, job=job))


def _block_mean(per_row: Callable[["Rows"], Array], values_per_row: int, rows: "Rows") -> Array:
    total: Any = 0.0
    with np.errstate(all="ignore"):
        for _, piece in rows.pieces(values_per_row):
            values = per_row(piece)
            if piece.weights is None:
                total += values.mean(axis=-1).astype(float) * (piece.summary.n_rows / rows.summary.counted[0])
            else:
                total += (values * piece.weights[0]).sum(axis=-1) / rows.summary.counted[0]
    return total


def _share(function: Callable[["Rows"], Array], total: float, rows: "Rows") -> Array:
    return function(rows) * (rows.summary.totals[0] / total)


class Rows(Source):
    """Checked data in memory: an array (sets, rows, features), or one CSR matrix.

    Sets that differ only in their weights may share one x.
    `weights` (sets, rows) are scaled to average 1 where positive, so float32 can hold them.
    `known` is (1, rows), or (mixtures, rows) for one batch: each row's component, or -1.
    """

    def __init__(
        self,
        x: Any,
        summary: DataSummary,
        weights: Array | None = None,
        known: Array | None = None,
        n_jobs: int | None = None,
        index: int = 0,
    ) -> None:
        self.x = x
        self.summary = summary
        self.weights = weights
        self.known = known
        self.n_jobs = n_jobs
        self.index = index  # among its source's blocks

    @classmethod
    def weighted(cls, x: Any, weights: Array | None, magnitude: float, has_missing: bool, **options: Any) -> "Rows":
        """Rows with weights on any scale, whose values have been checked."""
        n_sets = len(x) if x.ndim == 3 else 1
        n, d = x.shape[-2:]
        if weights is None:
            totals = counted = effective = np.full(n_sets, float(n))
            repeats = np.ones(n_sets, bool)
        else:
            totals = weights.sum(axis=1)
            counted = np.count_nonzero(weights, axis=1).astype(float)
            repeats = (abs(weights - np.rint(weights)) <= ROUNDING * weights).all(axis=1) & (totals < LARGEST_COUNT)
            weights = weights / np.where(counted, totals / np.maximum(counted, 1), 1)[:, None]
            effective = counted**2 / np.maximum(np.einsum("sn,sn->s", weights, weights), 1)
        summary = DataSummary(n, d, x.dtype, totals, counted, effective, repeats, magnitude, has_missing, x.ndim == 2)
        return cls(x, summary, weights, **options)

    def map(self, function: Callable[["Rows"], T]) -> Iterable[T]:
        return [function(self)]

    def average(self, function: Callable[["Rows"], Array]) -> Array:
        return function(self)

    def transformed(self, function: Callable[[Any], Any]) -> "Rows":
        x = function(self.x.reshape(-1, self.x.shape[-1]))
        summary = self.summary._replace(n_features=x.shape[1], dtype=x.dtype, magnitude=float(abs(x).max()))
        return Rows(
            x.reshape(*self.x.shape[:-1], x.shape[1]), summary, self.weights, self.known, self.n_jobs, self.index
        )

    def reweighted(self, weights: Array) -> "Rows":
        """The same rows, as one data set for each row of `weights`."""
        summary = self.summary
        return Rows.weighted(
            self.x, weights, summary.magnitude, summary.has_missing, known=self.known, n_jobs=self.n_jobs
        )

    def labelled(self, known: Array | None) -> "Rows":
        return Rows(self.x, self.summary, self.weights, known, self.n_jobs, self.index)

    @property
    def is_labelled(self) -> bool:
        return self.known is not None

    def unlabelled(self) -> "Rows":
        return self.labelled(None)

    def matrix(self, rows: Any = slice(None)) -> Any:
        """These rows of the first set."""
        return self.x[rows] if self.summary.sparse else self.x[0, rows]

    def row_weights(self) -> Array:
        """(sets, rows), averaging 1 where positive."""
        return np.ones((len(self.summary.totals), self.summary.n_rows)) if self.weights is None else self.weights

    def given_weights(self) -> Array:
        """(sets, rows), on the user's scale."""
        summary = self.summary
        weights = self.row_weights() * (summary.totals / summary.counted)[:, None]
        return np.rint(weights, out=weights, where=summary.repeats[:, None])

    def _known_for(self, job: Job) -> Array | None:
        if self.known is None or len(self.known) == len(job.set_index):
            return self.known
        return np.broadcast_to(self.known, (len(job.set_index), self.known.shape[1]))

    def sweep(self, job: Job) -> Array:
        x = self.x
        n_sets = len(self.summary.totals)
        if n_sets > 1 and x.ndim == 3:
            x = np.broadcast_to(x, (n_sets, *x.shape[1:]))
        sums = launch.run(job, sweep.STATISTICS, x, self.weights, self._known_for(job), self.n_jobs)
        sums /= self.summary.counted.take(job.set_index)[:, None]
        return sums

    def evaluate(self, job: Job, want: int) -> Array:
        """A result for each mixture and row: a label, a score, or one number for each component.

        A row whose component is known has no probability under any other.
        """
        batch, _, k = job.components.terms.shape
        n = self.summary.n_rows
        if want == sweep.LABELS:
            out = np.empty(batch * n, np.int64)
        else:
            out = np.empty((batch * n, 1 if want == sweep.SCORES else k), job.components.terms.dtype)
            if want != sweep.SCORES and -np.inf in job.components.terms[:, 0, -1].tolist():
                out.fill(0 if want == sweep.PROBABILITIES else -np.inf)  # the sweep skips empty components at the end
        launch.run(job, want, self.x, known=self._known_for(job), n_jobs=self.n_jobs, out=out)
        return out.reshape((batch, n) if want in (sweep.LABELS, sweep.SCORES) else (batch, n, k))

    def pieces(self, values_per_row: int) -> Iterable[tuple[slice, "Rows"]]:
        """The rows in slices, so that a few numbers for each row and component take bounded memory."""
        step = max(64, 2**19 // values_per_row)
        if step >= self.summary.n_rows:
            yield slice(0, step), self.unlabelled()
            return
        for start in range(0, self.summary.n_rows, step):
            span = slice(start, start + step)
            x = self.x[span] if self.summary.sparse else self.x[:, span]
            weights = None if self.weights is None else self.weights[:, span]
            yield span, Rows(x, self.summary._replace(n_rows=x.shape[-2]), weights, n_jobs=self.n_jobs)

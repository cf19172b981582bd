"""The interface of a source, and the simplest one: rows in memory."""

import copy
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..kernels import launch, sweep
from ..kernels.chains import passes
from ..kernels.chains.plan import Sequences
from ..kernels.chains.stretches import sequences_of
from ..kernels.fields import Named
from ..kernels.job import FLOAT32, FLOAT64, Job
from ..kernels.sweep import STATISTICS

Array = np.ndarray
T = TypeVar("T")
ROUNDING = 1e-12  # of a weight that arithmetic has left almost whole
PIECE_VALUES = 2**19  # 4 MB, which stays in the cache
OWN_ARRAYS = "weights", "labels"  # which the sweep reads. A model joins any others to the columns
LARGEST_COUNT = 2.0**53  # every float beyond this is whole, whatever it was meant to be


class DataSummary(NamedTuple):
    """What one look at every row tells."""

    n_rows: int
    n_features: int
    dtype: np.dtype  # in which they are to be swept
    totals: Array  # (sets,): the sum of the weights
    counted: Array  # (sets,): the rows of positive weight
    effective: Array  # (sets,): the unweighted rows that would tell as much (Kish, 1965)
    repeats: Array  # (sets,): whether the weights are whole numbers, which stand for repeated rows
    magnitude: float  # no value is further from 0
    has_missing: bool = False
    sparse: bool = False
    arrays: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the name of each but `OWN_ARRAYS`, and a row's shape in it

    @property
    def sample_size(self) -> Array:
        """(sets,): how many observations the data hold."""
        return np.where(self.repeats, self.totals, self.effective)

    @property
    def is_weighted(self) -> Array:
        """(sets,): whether the weights make any difference."""
        differences = np.maximum(abs(self.sample_size - self.n_rows), abs(self.effective - self.n_rows))
        return differences > 1e-9 * self.n_rows

    @property
    def is_sequential(self) -> bool:
        return ("entries", ()) in self.arrays

    @property
    def n_sets(self) -> int:
        return len(self.totals)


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
    def mapped(self, function: Callable[["Rows"], "Rows"]) -> Self:
        """A source of function(block), for a function that treats each row alone."""

    def transformed(self, function: Callable[[Any], Any]) -> Self:
        """The same for a function of a matrix."""
        return self.mapped(partial(_transformed, function))

    def narrowed(self, columns: slice) -> Self:
        return self.mapped(partial(_narrowed, columns))

    @property
    def is_labelled(self) -> bool:
        return False

    def unlabelled(self) -> "Source":
        return self

    def in_float32(self) -> Self:
        """The same data, for passes that may compute in float32 wherever that keeps enough digits."""
        if self.summary.dtype == FLOAT32 or self.summary.sparse or self.summary.is_sequential:
            return self
        source = copy.copy(self)
        source.summary = self.summary._replace(dtype=FLOAT32)
        return source

    def reduce(self, function: Callable[["Rows"], T], combine: Callable[[T, T], T]) -> T:
        """The blocks' results, combined in an order that never changes."""
        return functools.reduce(combine, self.map(function))

    def average(self, function: Callable[["Rows"], Array]) -> Array:
        """The mean over all rows, given the mean over a block's."""
        return self.reduce(partial(_share, function, self.summary.totals[0]), operator.add)

    def mean(self, per_row: Callable[["Rows"], Array], values_per_row: int) -> Array:
        """The weighted mean of results (..., rows), which take so many numbers for each row to compute."""
        return self.average(partial(_block_mean, per_row, values_per_row))

    def sweep(self, job: Job, want: int = STATISTICS) -> Array:
        """The sweep's sums for each mixture, divided by the total weight."""
        return self.average(partial(Rows.sweep, job=job, want=want))


def _transformed(function: Callable[[Any], Any], rows: "Rows") -> "Rows":
    x = function(rows.x.reshape(-1, rows.x.shape[-1]))
    summary = rows.summary._replace(n_features=x.shape[1], dtype=x.dtype, magnitude=float(abs(x).max()))
    return Rows(x.reshape(*rows.x.shape[:-1], x.shape[1]), summary, rows.arrays, rows.n_jobs, rows.index)


def _narrowed(columns: slice, rows: "Rows") -> "Rows":
    x = rows.x[..., columns]
    return Rows(x, rows.summary._replace(n_features=x.shape[2]), rows.arrays, rows.n_jobs, rows.index)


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

    `arrays` holds all else that belongs to the rows, by name, each (sets, rows, ...). Whatever samples, reorders or
    slices the rows does so with `take`, which carries every one of them along. Sets may share one x, or one array.

    "weights"
        Scaled to average 1 where positive, so that float32 can hold them.
    "labels"
        Each row's component, or -1. For one pass, each mixture of the batch may have its own.
    "entries"
        Only in sequences, which are one set: whether each row continues one, or how it enters. See `chains.stretches`.
    """

    def __init__(self, x: Any, summary: DataSummary, arrays: Named, n_jobs: int | None = None, index: int = 0) -> None:
        self.x = x
        self.summary = summary
        self.arrays = arrays
        self.n_jobs = n_jobs
        self.index = index  # among its source's blocks

    @classmethod
    def summarised(
        cls, x: Any, arrays: Named, magnitude: float, has_missing: bool, n_jobs: int | None = None, index: int = 0
    ) -> "Rows":
        """Rows whose values have been checked, with weights on any scale."""
        n, d = x.shape[-2:]
        weights = arrays.get("weights")
        if weights is None:
            n_sets = len(x) if x.ndim == 3 else 1
            totals = counted = effective = np.full(n_sets, float(n))
            repeats = np.ones(n_sets, bool)
        else:
            totals = weights.sum(axis=1)
            counted = np.count_nonzero(weights, axis=1).astype(float)
            repeats = (abs(weights - np.rint(weights)) <= ROUNDING * weights).all(axis=1) & (totals < LARGEST_COUNT)
            weights = weights / np.where(counted, totals / np.maximum(counted, 1), 1)[:, None]
            effective = counted**2 / np.maximum(np.einsum("sn,sn->s", weights, weights), 1)
            arrays = arrays | {"weights": weights}
        others = tuple(sorted((name, values.shape[2:]) for name, values in arrays.items() if name not in OWN_ARRAYS))
        dtype = FLOAT64 if "entries" in arrays else x.dtype  # a chain's rounding errors would add up
        summary = DataSummary(
            n, d, dtype, totals, counted, effective, repeats, magnitude, has_missing, x.ndim == 2, others
        )
        return cls(x, summary, arrays, n_jobs, index)

    @property
    def weights(self) -> Array | None:
        return self.arrays.get("weights")

    @property
    def labels(self) -> Array | None:
        return self.arrays.get("labels")

    @property
    def is_labelled(self) -> bool:
        return "labels" in self.arrays

    def labelled(self, labels: Array) -> "Rows":
        return Rows(self.x, self.summary, self.arrays | {"labels": labels}, self.n_jobs, self.index)

    def unlabelled(self) -> "Rows":
        arrays = {name: values for name, values in self.arrays.items() if name != "labels"}
        return Rows(self.x, self.summary, arrays, self.n_jobs, self.index)

    def reweighted(self, weights: Array) -> "Rows":
        """The same rows, as one data set for each row of `weights`."""
        arrays = self.arrays | {"weights": weights}
        return Rows.summarised(self.x, arrays, self.summary.magnitude, self.summary.has_missing, self.n_jobs)

    def take(self, picks: slice | Array) -> "Rows":
        """Some rows of every set, or with picks (sets, any) each set's own. The totals remain those of the whole."""
        if self.summary.sparse:
            x = self.x[picks if isinstance(picks, slice) else picks.ravel()]
        else:
            x = _taken(self.x, picks)
        arrays = {name: _taken(values, picks) for name, values in self.arrays.items()}
        return Rows(x, self.summary._replace(n_rows=x.shape[-2]), arrays, self.n_jobs, self.index)

    def pieces(self, values_per_row: int) -> Iterable[tuple[slice, "Rows"]]:
        """The rows in slices, without labels, so that a few numbers for each row and component take bounded memory."""
        rows = self.unlabelled()
        n = self.summary.n_rows
        step = max(64, PIECE_VALUES // values_per_row)
        for start in range(0, n, step):
            span = slice(start, start + step)
            yield span, rows if step >= n else rows.take(span)

    def map(self, function: Callable[["Rows"], T]) -> Iterable[T]:
        return [function(self)]

    def average(self, function: Callable[["Rows"], Array]) -> Array:
        return function(self)

    def mapped(self, function: Callable[["Rows"], Any]) -> Self:
        return function(self)

    def followed_by(self, columns: list[Array]) -> "Rows":
        """In float64, with more columns (sets, rows) or (sets, rows, any) in place of all but its `OWN_ARRAYS`."""
        parts = [np.atleast_3d(part) for part in (self.x, *columns)]
        sets, n, _ = self.x.shape
        x = np.empty((sets, sum(part.shape[2] for part in parts), n)).swapaxes(1, 2)  # by columns, as a tile is
        np.concatenate(parts, axis=2, out=x)
        summary = self.summary._replace(n_features=x.shape[2], dtype=x.dtype, arrays=())
        arrays = {name: values for name, values in self.arrays.items() if name in OWN_ARRAYS}
        return Rows(x, summary, arrays, self.n_jobs, self.index)

    def matrix(self) -> Any:
        """The first set."""
        return self.x if self.summary.sparse else self.x[0]

    def row_weights(self) -> Array:
        """(sets, rows), averaging 1 where positive."""
        return np.ones((self.summary.n_sets, self.summary.n_rows)) if self.weights is None else self.weights

    def given_weights(self) -> Array:
        """(sets, rows), on the user's scale."""
        summary = self.summary
        weights = self.row_weights() * (summary.totals / summary.counted)[:, None]
        return np.rint(weights, out=weights, where=summary.repeats[:, None])

    def sweep(self, job: Job, want: int = STATISTICS) -> Array:
        x = self.x
        n_sets = self.summary.n_sets
        if n_sets > 1 and x.ndim == 3:
            x = np.broadcast_to(x, (n_sets, *x.shape[1:]))
        if job.chain is None:
            sums = launch.run(job, want, x, self.arrays, self.n_jobs)
        else:
            sums = passes.run(job, want, x[0], self.sequences, self.n_jobs)
        sums /= self.summary.counted.take(job.set_index)[:, None]
        return sums

    def evaluate(self, job: Job, want: int) -> Array:
        """A result for each mixture and row: a label, a score, or one number for each component and any noise.

        Weights play no part. A row whose component is known has no probability under any other.
        """
        if job.chain is not None:
            return self.follow(job, want)[1]
        batch = len(job.constant)
        k = job.k + (job.noise is not None)
        n = self.summary.n_rows
        if want == sweep.LABELS:
            out = np.empty(batch * n, np.int64)
        elif want == sweep.SCORES:
            out = np.empty((batch * n, 1), job.precision)
        else:
            out = np.empty((batch * n, k), job.precision)
            if -np.inf in job.constant[:, -1].tolist():  # the sweep skips empty components at the end
                out.fill(0 if want == sweep.PROBABILITIES else -np.inf)
        arrays = {name: values for name, values in self.arrays.items() if name != "weights"}
        launch.run(job, want, self.x, arrays, self.n_jobs, out)
        return out.reshape((batch, n) if want in (sweep.LABELS, sweep.SCORES) else (batch, n, k))

    @functools.cached_property
    def sequences(self) -> Sequences:
        return Sequences(sequences_of(self.arrays["entries"][0], None if self.weights is None else self.weights[0]))

    @functools.cached_property
    def _unweighted_sequences(self) -> Sequences:
        return self.sequences if self.weights is None else Sequences(sequences_of(self.arrays["entries"][0], None))

    def follow(self, job: Job, want: int) -> tuple[Array, Array]:
        """`evaluate` along a chain, with each chain's total log probability first. Probabilities are its states'."""
        assert job.chain is not None
        is_whole = want in (sweep.LABELS, sweep.PATH)
        is_one_number = is_whole or want == sweep.SCORES
        width = 1 if is_one_number else job.chain.transitions.shape[1]
        out = np.empty((len(job.constant), self.summary.n_rows, width), np.int64 if is_whole else float)
        totals = passes.run(job, want, self.x[0], self._unweighted_sequences, self.n_jobs, out)[:, 0]
        return totals, out[..., 0] if is_one_number else out


def _taken(values: Array, picks: slice | Array) -> Array:
    if isinstance(picks, slice) or picks.ndim == 1:
        return values[:, picks]
    return values[np.arange(len(picks))[:, None] % len(values), picks]

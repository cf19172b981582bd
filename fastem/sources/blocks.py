"""Data that do not fit in memory, read a block at a time on every pass."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from .source import Array, Rows, Source, Summary, T
from .validation import Rules, as_matrix, as_rows, grouped_by_pattern

BLOCK_VALUES = 2**22


def read_block(block: Any, index: int, rules: Rules, n_features: int | None) -> Rows | None:
    """Check a block, X or (X, sample_weight). Returns None if it has no weight."""
    try:
        X, weights = block if isinstance(block, tuple) and len(block) == 2 and np.ndim(block[0]) == 2 else (block, None)
        x = as_matrix(X, rules, allow_empty=True)
        if n_features not in (None, x.shape[1]):
            raise ValueError(f"it has {x.shape[1]} columns, but earlier blocks have {n_features}.")
        rows = as_rows(x, rules, weights, index=index)
    except ValueError as error:
        raise ValueError(f"Block {index}: {error}") from error
    if not rows.summary.counted[0]:
        return None
    return grouped_by_pattern(rows)[0] if rows.summary.has_gaps else rows


def _summary(rows: Rows) -> Summary:
    return rows.summary


class BlockSource(Source):
    """One data set, whose blocks are fetched anew for each pass."""

    rules: Rules
    transform: Callable[[Any], Any] | None = None

    @abstractmethod
    def visit(self, function: Callable[[Rows], T]) -> Iterable[T]:
        """Like `map`, for the blocks as they are stored."""

    def summarise(self) -> None:
        parts = list(self.visit(partial(_transformed, _summary, self.transform, None)))
        if not parts:
            raise ValueError("The source has no rows of positive weight.")
        if len({part.sparse for part in parts}) > 1:
            raise ValueError("The source mixes sparse and dense blocks.")
        totals = np.sum([part.totals for part in parts], axis=0)
        self.summary = Summary(
            n_rows=sum(part.n_rows for part in parts),
            n_features=parts[0].n_features,
            dtype=np.result_type(*{part.dtype for part in parts}),
            totals=totals,
            counted=np.sum([part.counted for part in parts], axis=0),
            effective=1 / np.sum([(part.totals / totals) ** 2 / part.effective for part in parts], axis=0),
            repeats=np.all([part.repeats for part in parts], axis=0),
            magnitude=max(part.magnitude for part in parts),
            has_gaps=any(part.has_gaps for part in parts),
            sparse=parts[0].sparse,
        )

    def map(self, function: Callable[[Rows], T]) -> Iterable[T]:
        return self.visit(partial(_transformed, function, self.transform, self.summary))

    def transformed(self, function: Callable[[Any], Any]) -> Self:
        source = copy.copy(self)
        source.transform = function
        source.summarise()
        return source


def _transformed(function: Callable[[Rows], T], transform: Any, whole: Summary | None, rows: Rows) -> T:
    if whole is not None and rows.summary.has_gaps and not whole.has_gaps:
        raise ValueError(f"Block {rows.index} contains NaN that it did not on the first pass.")
    return function(rows.transformed(transform) if transform else rows)


class Blocks(BlockSource):
    """Any re-iterable of blocks."""

    def __init__(self, blocks: Iterable[Any], rules: Rules) -> None:
        if isinstance(blocks, Iterator):
            raise ValueError(
                "The source is a one-shot iterator, but EM reads the data many times. Pass a list, or an "
                "object whose __iter__ starts again; or call partial_fit on each block."
            )
        self.blocks, self.rules, self.n_jobs = blocks, rules, rules.n_jobs
        self.rows_seen: int | None = None
        self.first: Any = None  # the first block, whose column names the others must share
        self.summarise()

    def visit(self, function: Callable[[Rows], T]) -> Iterator[T]:
        width, seen = None, 0
        for index, block in enumerate(self.blocks):
            rows = read_block(block, index, self.rules, width)
            if rows is not None:
                self._check_columns(block[0] if isinstance(block, tuple) else block, index, first=width is None)
                width, seen = rows.summary.n_features, seen + rows.summary.n_rows
                yield function(rows)
        if self.rows_seen not in (None, seen):
            raise ValueError(f"The source gave {self.rows_seen} rows on its first pass, and {seen} on a later one.")
        self.rows_seen = seen

    def _check_columns(self, block: Any, index: int, first: bool) -> None:
        if first:
            self.first = block[:1] if _names(block) else None
        elif _names(block) and _names(self.first) and _names(block) != _names(self.first):
            raise ValueError(f"Block {index}: its columns are {_names(block)}, but the first has {_names(self.first)}.")


def _names(block: Any) -> list[Any]:
    return list(getattr(block, "column_names", getattr(block, "columns", ())))


def is_on_disk(X: Any) -> bool:
    """Whether X is a sliceable array that should not be converted whole. The sweep reads mapped floats in place."""
    if isinstance(X, np.ndarray):
        return isinstance(X, np.memmap) and X.ndim == 2 and X.dtype not in (np.float64, np.float32)
    return (
        not hasattr(X, "columns")
        and hasattr(X, "chunks")
        and hasattr(X, "__getitem__")
        and len(getattr(X, "shape", ())) == 2
    )


class Slices:
    """The blocks of a sliceable array, cut between its own chunks."""

    def __init__(self, array: Any, weights: Array | None = None) -> None:
        self.array, self.weights = array, weights

    def __iter__(self) -> Iterator[tuple[Array, Array | None]]:
        (n, d), chunks = self.array.shape, getattr(self.array, "chunks", None)
        unit = chunks[0] if chunks and isinstance(chunks[0], int) else 1
        step = max(1, BLOCK_VALUES // (max(d, 1) * unit)) * unit
        for start in range(0, n, step):
            span = slice(start, start + step)
            yield np.asarray(self.array[span]), None if self.weights is None else self.weights[span]

"""Data that do not fit in memory, read a block at a time on every pass."""

import copy
import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from .source import DataSummary, Rows, Source, T
from .validation import Given, InputRules, as_matrix, as_rows, checked_arrays, grouped_by_pattern

BLOCK_VALUES = 2**22  # 32 MB of floats: far more work than a read costs to start
PATHS = str, bytes, os.PathLike
OPEN_IT = (
    "Pass a list of arrays, or an object whose __iter__ reads them. Or open the file, and pass the array to fit: "
    "numpy.load(path, mmap_mode='r'), an h5py dataset or a Zarr array."
)


class Block(NamedTuple):
    """Rows that are not checked yet."""

    X: Any
    arrays: Given


def _as_block(block: Any) -> Block:
    """A user's block is X, (X, sample_weight), or a dict of the arguments of `fit`."""
    if isinstance(block, Block):
        return block
    if isinstance(block, Mapping):
        if "X" not in block or "weights" in block:
            raise ValueError(f"A block that is a dict must hold X and other arguments of fit, but has {list(block)}.")
        arrays = dict(block)
        return Block(arrays.pop("X"), {"weights": arrays.pop("sample_weight", None), **arrays})
    if isinstance(block, tuple) and len(block) == 2 and np.ndim(block[0]) == 2:
        return Block(block[0], {"weights": block[1]})
    return Block(block, {})


def is_block_source(X: Any) -> bool:
    """Whether X holds blocks of rows, and not rows."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.ndim(_as_block(X[0]).X) == 2
    return isinstance(X, Iterable) and not isinstance(X, (*PATHS, Mapping)) and not hasattr(X, "shape")


def read_block(block: Block, index: int, rules: InputRules, n_features: int | None) -> Rows | None:
    """Check a block. Returns None if it has no weight."""
    try:
        if isinstance(block.X, PATHS):
            raise ValueError(f"it is a path. {OPEN_IT}")
        x = as_matrix(block.X, rules, allow_empty=True)
        if n_features not in (None, x.shape[1]):
            raise ValueError(f"it has {x.shape[1]} columns, but earlier blocks have {n_features}.")
        rows = as_rows(x, rules, block.arrays, index)
    except ValueError as error:
        raise ValueError(f"Block {index}: {error}") from error
    if not rows.summary.counted[0]:
        return None
    return grouped_by_pattern(rows)[0] if rows.summary.has_missing and rules.any_order else rows


def _summary(rows: Rows) -> DataSummary:
    return rows.summary


class BlockSource(Source):
    """One data set, whose blocks are fetched anew for each pass."""

    rules: InputRules
    first_frames: dict[str, Any]  # for X and each array beside it, a frame with its column names, or None
    transforms: tuple[Callable[[Rows], Rows], ...] = ()

    @abstractmethod
    def visit(self, function: Callable[[Rows], T]) -> Iterable[T]:
        """Like `map`, for the blocks as they are stored."""

    def summarise(self) -> None:
        parts = list(self.visit(partial(_transformed, _summary, self.transforms)))
        if not parts:
            raise ValueError("The source has no rows of positive weight.")
        if len({part.n_features for part in parts}) > 1:
            raise ValueError("The family's statistics have more columns in some blocks than in others.")
        if len({part.sparse for part in parts}) > 1:
            raise ValueError("The source mixes sparse and dense blocks.")
        if len({part.arrays for part in parts}) > 1:
            raise ValueError("The blocks differ in which arrays they have beside X, or in the columns of those.")
        totals = np.sum([part.totals for part in parts], axis=0)
        self.summary = DataSummary(
            n_rows=sum(part.n_rows for part in parts),
            n_features=parts[0].n_features,
            dtype=np.result_type(*{part.dtype for part in parts}),
            totals=totals,
            counted=np.sum([part.counted for part in parts], axis=0),
            effective=1 / np.sum([(part.totals / totals) ** 2 / part.effective for part in parts], axis=0),
            repeats=np.all([part.repeats for part in parts], axis=0),
            magnitude=max(part.magnitude for part in parts),
            has_missing=any(part.has_missing for part in parts),
            sparse=parts[0].sparse,
            arrays=parts[0].arrays,
        )

    def map(self, function: Callable[[Rows], T]) -> Iterator[T]:
        rows = 0
        weight = 0.0
        for tally in self.visit(self.tallied(function)):
            rows += tally.rows
            weight += tally.weight
            yield tally.result
        self.require_same(rows, weight)

    def tallied(self, function: Callable[[Rows], T]) -> Callable[[Rows], "Tally"]:
        """The function on a block that is transformed, and held to what the first pass saw."""
        return partial(_transformed, partial(_tallied, function, self.summary), self.transforms)

    def require_same(self, rows: int, weight: float) -> None:
        if rows != self.summary.n_rows:
            raise ValueError(
                f"The source gave {self.summary.n_rows} rows on its first pass, and {rows} on a later one."
            )
        if not np.isclose(weight, self.summary.totals[0], rtol=1e-9, atol=0):
            raise ValueError("The source's weights changed after its first pass.")

    def mapped(self, function: Callable[[Rows], Rows]) -> Self:
        source = copy.copy(self)
        source.transforms = (*self.transforms, function)
        source.summarise()
        return source


class Tally(NamedTuple):
    """The result for some blocks, and how much data they held."""

    result: Any
    rows: int
    weight: float


def _transformed(function: Callable[[Rows], T], transforms: Iterable[Callable[[Rows], Rows]], rows: Rows) -> T:
    for transform in transforms:
        rows = transform(rows)
    return function(rows)


def _tallied(function: Callable[[Rows], Any], whole: DataSummary, rows: Rows) -> Tally:
    block = rows.summary
    if block.n_features != whole.n_features:
        raise ValueError(
            f"Block {rows.index} has {block.n_features} columns, but the first pass had {whole.n_features}."
        )
    if block.sparse != whole.sparse:
        raise ValueError(f"Block {rows.index} changed between sparse and dense after the first pass.")
    if block.has_missing and not whole.has_missing:
        raise ValueError(f"Block {rows.index} contains NaN that it did not on the first pass.")
    return Tally(function(rows), block.n_rows, float(block.totals[0]))


def require_repeatable(blocks: Iterable[Any]) -> None:
    if isinstance(blocks, PATHS):
        raise ValueError(f"fit_blocks takes blocks of rows, and not a path. {OPEN_IT}")
    if isinstance(blocks, Iterator):
        raise ValueError(
            "The source is a one-shot iterator, but EM reads the data many times. Pass a list, or an "
            "object whose __iter__ starts again; or call partial_fit on each block."
        )


def unchecked_tables(blocks: Iterable[Any]) -> Iterator[Any]:
    """The X of each block, as the user holds it."""
    require_repeatable(blocks)
    for block in blocks:
        yield _as_block(block).X


class Blocks(BlockSource):
    """Any re-iterable of blocks."""

    def __init__(self, blocks: Iterable[Any], rules: InputRules) -> None:
        require_repeatable(blocks)
        self.blocks = blocks
        self.rules = rules
        self.n_jobs = rules.n_jobs
        self.width: int | None = None
        self.first_frames = {}
        self.summarise()

    def visit(self, function: Callable[[Rows], T]) -> Iterator[T]:
        for index, block in enumerate(map(_as_block, self.blocks)):
            self.rules.require_known(block.arrays)
            rows = read_block(block, index, self.rules, self.width)
            if rows is not None:
                self.width = rows.summary.n_features
                for name, values in {"X": block.X, **block.arrays}.items():
                    self._check_names(name, values, index)
                yield function(rows)

    def _check_names(self, name: str, values: Any, index: int) -> None:
        if not _names(values):
            return
        if name not in self.first_frames:
            self.first_frames[name] = values[:1]
        first = _names(self.first_frames[name])
        if _names(values) != first:
            raise ValueError(
                f"Block {index}: the columns of its {name} are {_names(values)}, but the first has {first}."
            )


def _names(block: Any) -> list[Any]:
    return list(getattr(block, "column_names", getattr(block, "columns", ())))


def is_on_disk(X: Any) -> bool:
    """Whether X is a sliceable array that should not be converted whole. The sweep reads mapped floats in place."""
    if isinstance(X, np.ndarray):
        return isinstance(X, np.memmap) and X.ndim == 2 and X.dtype not in (np.float64, np.float32)
    return (
        not hasattr(X, "columns")
        and not getattr(X, "_in_memory", False)  # xarray's word for it
        and hasattr(X, "chunks")
        and hasattr(X, "__getitem__")
        and len(getattr(X, "shape", ())) == 2
    )


class Slices:
    """The blocks of a sliceable array, cut between its own chunks unless those are too large."""

    def __init__(self, array: Any, arrays: Given) -> None:
        self.array = array
        self.arrays = checked_arrays(arrays, array.shape[0])

    def __iter__(self) -> Iterator[Block]:
        n, d = self.array.shape
        chunks = getattr(self.array, "chunks", None)
        step = max(1, BLOCK_VALUES // max(d, 1))
        if chunks and isinstance(chunks[0], int) and chunks[0] <= step:
            step -= step % chunks[0]
        for start in range(0, n, step):
            span = slice(start, start + step)
            yield Block(np.asanyarray(self.array[span]), {name: values[span] for name, values in self.arrays.items()})

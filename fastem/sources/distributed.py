"""Dask arrays and frames. Each pass runs where the blocks live, so only parameters and statistics move."""

import functools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from .blocks import Block, BlockSource, Tally, read_block
from .source import Rows, T
from .validation import Given, InputRules, require_numbers

FAN_IN = 8  # results that one task combines: few enough to hold, and enough to keep the tree shallow


def by_rows(X: Any, rules: InputRules) -> tuple[Any, Any]:
    """A Dask collection as an array with whole rows in each block, and an empty frame of its columns, if it has any."""
    import dask.array

    columns = None
    if hasattr(X, "to_dask_array"):
        if X.ndim == 2 and rules.families is not None:
            columns = X._meta
        elif X.ndim == 2:
            require_numbers(columns := X._meta)
            X = X if (X.dtypes == np.float32).all() else X.astype(float)
        X = X.to_dask_array()
    X = dask.array.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, but has {X.ndim}.")
    return (X if X.numblocks[1] == 1 else X.rechunk({1: -1})), columns


def _sized(array: Any) -> Any:
    """With the lengths of its blocks known, which may take a pass."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def cut_like(X: Any, name: str, values: Any) -> list[Any]:
    """An array that belongs to the rows, in the blocks of X. One number serves for every block."""
    import dask.array

    if not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        return [values] * X.numblocks[0]
    X = _sized(X)
    array = _sized(dask.array.asarray(values.to_dask_array() if hasattr(values, "to_dask_array") else values))
    if len(array) != len(X):
        argument = "sample_weight" if name == "weights" else name
        raise ValueError(f"{argument} has shape {array.shape}, but X has {len(X)} rows.")
    return list(array.rechunk((X.chunks[0], *array.shape[1:])).to_delayed(optimize_graph=False).ravel())


def delayed_blocks(X: Any, rules: InputRules) -> list[Any]:
    """A frame's stay frames if their columns may hold anything but numbers."""
    if hasattr(X, "to_dask_array") and X.ndim == 2 and rules.families is not None:
        return X.to_delayed(optimize_graph=False)
    return list(by_rows(X, rules)[0].to_delayed(optimize_graph=False)[:, 0])


def of_each_block(function: Callable[[Any], T], X: Any, rules: InputRules) -> tuple[T, ...]:
    import dask

    return dask.compute(*map(dask.delayed(function), delayed_blocks(X, rules)))


def _visit(function: Callable[[Rows], T], rules: InputRules, width: int, index: int, x: Any, arrays: Given) -> list[T]:
    rows = read_block(Block(x, arrays), index, rules, width)
    return [] if rows is None else [function(rows)]


def _combined(combine: Callable[[T, T], T], *parts: list[Tally]) -> list[Tally]:
    tallies = [tally for part in parts for tally in part]
    if not tallies:
        return []
    results, rows, weights = zip(*tallies, strict=True)
    return [Tally(functools.reduce(combine, results), sum(rows), sum(weights))]


class DaskBlocks(BlockSource):
    def __init__(self, X: Any, arrays: Given, rules: InputRules) -> None:
        self.blocks = delayed_blocks(X, rules)
        X, columns = by_rows(X, rules)
        self.first_frames = {"X": columns}
        self.width = X.shape[1]
        self.arrays = {name: cut_like(X, name, values) for name, values in arrays.items() if values is not None}
        self.rules = rules._replace(n_jobs=1)  # Dask gives each task one core
        self.n_jobs = rules.n_jobs
        self.summarise()

    def _tasks(self, function: Callable[[Rows], Any]) -> list[Any]:
        import dask

        task = dask.delayed(partial(_visit, function, self.rules, self.width), pure=False)
        return [
            task(index, block, {name: parts[index] for name, parts in self.arrays.items()})
            for index, block in enumerate(self.blocks)
        ]

    def visit(self, function: Callable[[Rows], T]) -> Iterable[T]:
        import dask

        return [result for results in dask.compute(*self._tasks(function)) for result in results]

    def reduce(self, function: Callable[[Rows], T], combine: Callable[[T, T], T]) -> T:
        """As a tree on the workers, so that the client gets one result however many blocks there are."""
        import dask

        tasks = self._tasks(self.tallied(function))
        task = dask.delayed(partial(_combined, combine), pure=False)
        while len(tasks) > 1:
            tasks = [task(*tasks[start : start + FAN_IN]) for start in range(0, len(tasks), FAN_IN)]
        (tally,) = tasks[0].compute() or [Tally(None, 0, 0.0)]
        self.require_same(tally.rows, tally.weight)
        return tally.result

"""Dask arrays and frames. Each pass runs where the blocks live, so only parameters and statistics move."""

import functools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from .blocks import BlockSource, Tally, read_block
from .source import Rows, T
from .validation import InputRules, require_numbers

FAN_IN = 8  # results that one task combines: few enough to hold, and enough to keep the tree shallow


def by_rows(X: Any) -> tuple[Any, Any]:
    """A Dask collection as an array with whole rows in each block, and an empty frame of its columns, if it has any."""
    import dask.array

    columns = None
    if hasattr(X, "to_dask_array"):
        if X.ndim == 2:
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


def _weights_of_blocks(X: Any, sample_weight: Any) -> list[Any]:
    import dask.array

    if sample_weight is None or (not hasattr(sample_weight, "__len__") or getattr(sample_weight, "ndim", 1) == 0):
        return [sample_weight] * X.numblocks[0]
    weights = sample_weight.to_dask_array() if hasattr(sample_weight, "to_dask_array") else sample_weight
    X = _sized(X)
    weights = _sized(dask.array.asarray(weights))
    if weights.shape != X.shape[:1]:
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {X.shape[0]} rows.")
    return list(weights.rechunk(X.chunks[:1]).to_delayed(optimize_graph=False))


def _visit(function: Callable[[Rows], T], rules: InputRules, width: int, index: int, x: Any, weights: Any) -> list[T]:
    rows = read_block((x, weights), index, rules, width)
    return [] if rows is None else [function(rows)]


def _combined(combine: Callable[[T, T], T], *parts: list[Tally]) -> list[Tally]:
    tallies = [tally for part in parts for tally in part]
    if not tallies:
        return []
    results, rows, weights = zip(*tallies, strict=True)
    return [Tally(functools.reduce(combine, results), sum(rows), sum(weights))]


class DaskBlocks(BlockSource):
    def __init__(self, X: Any, sample_weight: Any, rules: InputRules) -> None:
        X, self.first = by_rows(X)
        self.blocks = X.to_delayed(optimize_graph=False)[:, 0]
        self.width = X.shape[1]
        self.weights = _weights_of_blocks(X, sample_weight)
        self.rules, self.n_jobs = rules._replace(n_jobs=1), rules.n_jobs  # Dask gives each task one core
        self.summarise()

    def _tasks(self, function: Callable[[Rows], Any]) -> list[Any]:
        import dask

        task = dask.delayed(partial(_visit, function, self.rules, self.width), pure=False)
        return [task(index, *block) for index, block in enumerate(zip(self.blocks, self.weights, strict=True))]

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

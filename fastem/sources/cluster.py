"""Dask arrays. Each pass runs where the blocks live, so only parameters and statistics move."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .blocks import BlockSource, read_block
from .source import Rows, T
from .validation import Rules


def is_dask_array(X: Any) -> bool:
    module = sys.modules.get("dask.array")
    return module is not None and isinstance(X, module.Array)


def by_rows(X: Any) -> Any:
    """X with whole rows in each block."""
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, but has {X.ndim}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _visit(function: Callable[[Rows], T], rules: Rules, width: int, index: int, x: Any, weights: Any) -> list[T]:
    rows = read_block((x, weights), index, rules, width)
    return [] if rows is None else [function(rows)]


class DaskBlocks(BlockSource):
    def __init__(self, X: Any, sample_weight: Any, rules: Rules) -> None:
        import dask.array

        X = by_rows(X)
        self.blocks, self.width = X.to_delayed(optimize_graph=False)[:, 0], X.shape[1]
        self.weights = [None] * len(self.blocks)
        if sample_weight is not None:
            weights = dask.array.asarray(sample_weight)
            if weights.shape != X.shape[:1]:
                raise ValueError(f"sample_weight has shape {weights.shape}, but X has {X.shape[0]} rows.")
            self.weights = weights.rechunk(X.chunks[:1]).to_delayed(optimize_graph=False)
        self.rules, self.n_jobs = rules._replace(n_jobs=1), rules.n_jobs  # Dask gives each task one core
        self.summarise()

    def visit(self, function: Callable[[Rows], T]) -> Iterable[T]:
        import dask

        task = dask.delayed(partial(_visit, function, self.rules, self.width), pure=False)
        tasks = [task(index, *block) for index, block in enumerate(zip(self.blocks, self.weights, strict=True))]
        return [result for results in dask.compute(*tasks) for result in results]

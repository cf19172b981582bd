"""Prediction for Dask collections, which stays lazy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..components.batches import Array
from ..sources.distributed import cut_like
from ..sources.source import Rows
from ..sources.validation import Given, InputRules, as_matrix, as_rows


def evaluate_lazily(function: Callable[[Rows], Array], X: Any, arrays: Given, rules: InputRules, empty: Array) -> Any:
    """X is a Dask array with whole rows in each block. `empty` is the result for no rows."""
    import dask
    import dask.array

    rules = rules._replace(n_jobs=1)  # Dask gives each task one core
    task = dask.delayed(partial(_evaluate_block, function, rules, empty), pure=False)
    parts = {name: cut_like(X, name, values) for name, values in arrays.items() if values is not None}
    results = []
    for index, (x, n) in enumerate(zip(X.to_delayed(optimize_graph=False)[:, 0], X.chunks[0], strict=True)):
        result = task(x, {name: blocks[index] for name, blocks in parts.items()})
        results.append(dask.array.from_delayed(result, (n, *empty.shape[1:]), meta=empty))
    return dask.array.concatenate(results)


def _evaluate_block(
    function: Callable[[Rows], Array], rules: InputRules, empty: Array, x: Array, arrays: Given
) -> Array:
    if not len(x):
        return empty
    with np.errstate(all="ignore"):
        return function(as_rows(as_matrix(x, rules), rules, arrays)).astype(empty.dtype, copy=False)

"""Prediction for Dask collections, which stays lazy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..components.batches import Array
from ..sources.source import Rows
from ..sources.validation import InputRules, as_matrix, as_rows


def evaluate_lazily(function: Callable[[Rows], Array], X: Any, rules: InputRules, empty: Array) -> Any:
    """X is a Dask array with whole rows in each block. `empty` is the result for no rows."""
    rules = rules._replace(n_jobs=1)  # Dask gives each task one core
    layout: dict[str, Any] = {"chunks": (X.chunks[0], empty.shape[1:])} if empty.ndim == 2 else {"drop_axis": 1}
    return X.map_blocks(_evaluate_block, function, rules, empty, meta=empty, **layout)


def _evaluate_block(x: Array, function: Callable[[Rows], Array], rules: InputRules, empty: Array) -> Array:
    if not len(x):
        return empty
    with np.errstate(all="ignore"):
        return function(as_rows(as_matrix(x, rules), rules)).astype(empty.dtype, copy=False)

"""Prediction for Dask collections, which stays lazy."""

from typing import Any

import numpy as np

from ..components.batches import Array
from ..fitted.base import Fitted
from ..kernels import sweep
from ..sources.validation import as_matrix, as_rows


def evaluate_lazily(fitted: Fitted, X: Any, want: int) -> Any:
    """X is a Dask array with whole rows in each block."""
    if want == sweep.PROBABILITIES:
        empty = np.empty((0, fitted.k), np.float32 if X.dtype == np.float32 and fitted.is_float32 else float)
        return X.map_blocks(_evaluate_block, fitted, want, empty, meta=empty, chunks=(X.chunks[0], (fitted.k,)))
    nothing = np.empty(0, np.int64 if want == sweep.LABELS else float)
    return X.map_blocks(_evaluate_block, fitted, want, nothing, meta=nothing, drop_axis=1)


def _evaluate_block(x: Array, fitted: Fitted, want: int, empty: Array) -> Array:
    if not len(x):
        return empty
    rules = fitted.rules._replace(n_jobs=1)  # Dask gives each task one core
    with np.errstate(all="ignore"):
        return fitted.evaluate(as_rows(as_matrix(x, rules), rules), want).astype(empty.dtype, copy=False)

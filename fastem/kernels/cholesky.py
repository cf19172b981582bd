"""Whitening factors for a batch of covariance matrices, of which some may be singular.

LAPACK would take a call to factorise each and another to invert it, and is slower up to a thousand columns.
"""

import functools

import numpy as np
from numba import types

from .jit import Function, entry, inner, keep_small, readonly
from .job import FLOAT64
from .lanes import width
from .launch import aligned, whole_vectors
from .memory import along, load, store
from .tiles import TALL, WIDE, Array

VECTORS_FROM = 32  # columns: a shorter row would not fill a wide vector


def _whiten_small(covariances: Array, factors: Array) -> None:
    keep_small()
    d = covariances.shape[1]
    for m in range(len(covariances)):
        w = factors[m]
        for i in range(d):
            # Column i, above the diagonal, briefly holds row i of the Cholesky factor.
            pivot = covariances[m, i, i]
            for j in range(i):
                projection = 0.0
                for a in range(j + 1):
                    projection += w[j, a] * covariances[m, i, a]
                w[j, i] = projection
                pivot -= projection * projection
            w[i, i] = 1.0 / np.sqrt(pivot) if pivot > 0 else np.nan
            for a in range(i):
                value = 0.0
                for j in range(a, i):
                    value -= w[j, i] * w[j, a]
                w[i, a] = value * w[i, i]
                w[a, i] = 0.0


@inner
def _eliminate(upper: Array, matrix: Array, i: int, first: int, last: int, is_lower: bool) -> None:
    """From columns first to last of rows i to i + TALL, take each earlier row j times upper[j, i:]."""
    keep_small()
    for t in range(first, last, width(matrix, WIDE)):
        rows = load(matrix, i, t, WIDE, TALL)
        for j in range(t if is_lower else 0, i):
            rows = rows - along(upper, j, i, TALL) * load(matrix, j, t, WIDE)
        store(matrix, i, t, rows)


@inner
def _combine(matrix: Array, target: int, kept: float, source: int, taken: float, first: int, last: int) -> None:
    keep_small()
    for t in range(first, last, width(matrix, WIDE)):
        store(matrix, target, t, kept * load(matrix, target, t, WIDE) - taken * load(matrix, source, t, WIDE))


def _whiten_large(covariances: Array, factors: Array, upper: Array, lower: Array) -> None:
    """The row operations that turn a covariance into its `upper` Cholesky factor turn the identity into the `lower` W.

    Both are padded with the identity, to whole blocks of rows and whole vectors.
    """
    d = covariances.shape[1]
    for m in range(len(covariances)):
        for i in range(len(upper)):
            for j in range(upper.shape[1]):
                upper[i, j] = 0.0
                lower[i, j] = 0.0
            upper[i, i] = 1.0
            lower[i, i] = 1.0
            for j in range(d if i < d else 0):
                upper[i, j] = covariances[m, i, j]
        for i in range(0, len(upper), TALL):
            start = i - i % width(upper, WIDE)
            end = i + TALL
            left = np.int64(0)
            _eliminate(upper, upper, i, start, len(upper), np.bool_(False))
            _eliminate(upper, lower, i, left, end, np.bool_(True))
            for a in range(i, end):
                scale = 1.0 / np.sqrt(upper[a, a]) if upper[a, a] > 0 else np.nan
                for b in range(a, end):  # the row itself is scaled, and then taken from those below
                    kept = scale if b == a else 1.0
                    taken = 0.0 if b == a else upper[a, b]
                    _combine(upper, b, kept, a, taken, start, len(upper))
                    _combine(lower, b, kept, a, taken, left, end)
        for i in range(d):
            for j in range(d):
                factors[m, i, j] = lower[i, j]


@functools.cache
def compiled_small() -> Function:
    return entry(_whiten_small, types.none(readonly(types.float64, 3), types.float64[:, :, ::1]))


@functools.cache
def compiled_large() -> Function:
    real = types.float64
    matrices = types.Array(real, 3, "C", readonly=True)
    return entry(_whiten_large, types.none(matrices, real[:, :, ::1], real[:, ::1], real[:, ::1]))


def is_definite(covariances: Array) -> Array:
    """Which of the matrices are positive definite."""
    return np.isfinite(whitening_factors(covariances)[..., -1, -1])


def whitening_factors(covariances: Array) -> Array:
    """The lower triangular W with W C W' = I, for each C. One that is not positive definite ends in NaN."""
    d = covariances.shape[-1]
    matrices = covariances.reshape(-1, d, d)
    factors = np.empty(matrices.shape)
    if d < VECTORS_FROM:
        compiled_small()(matrices, factors)
    else:
        rows = -(-d // TALL) * TALL
        # One more cache line in each row spreads a column over the cache's sets.
        upper, lower = aligned((2, rows, whole_vectors(rows, FLOAT64) + 8), FLOAT64)
        compiled_large()(np.ascontiguousarray(matrices), factors, upper, lower)
    return factors.reshape(covariances.shape)

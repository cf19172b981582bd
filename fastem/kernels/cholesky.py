"""Whitening factors for a batch of covariance matrices, of which some may be singular."""

import functools

import numpy as np
from numba import types
from scipy.linalg import lapack

from .jit import Function, entry, keep_small, readonly
from .tiles import Array

LAPACK_FROM = 32  # below this size, a call for each matrix costs more than its arithmetic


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


@functools.cache
def compiled() -> Function:
    return entry(_whiten_small, types.none(readonly(types.float64, 3), types.float64[:, :, ::1]))


def is_definite(covariances: Array) -> Array:
    """Which of the matrices are positive definite."""
    d = covariances.shape[-1]
    if d < LAPACK_FROM:
        return np.isfinite(whitening_factors(covariances)[..., -1, -1])
    failures = [lapack.dpotrf(matrix.T, clean=False)[1] for matrix in covariances.reshape(-1, d, d)]
    return np.reshape(failures, covariances.shape[:-2]) == 0


def whitening_factors(covariances: Array) -> Array:
    """The lower triangular W with W C W' = I, for each C. One that is not positive definite gets NaN."""
    d = covariances.shape[-1]
    matrices = covariances.reshape(-1, d, d)
    factors = np.empty(matrices.shape)
    if d < LAPACK_FROM:
        compiled()(matrices, factors)
        return factors.reshape(covariances.shape)
    for matrix, factor in zip(matrices, factors, strict=True):
        upper, failed = lapack.dpotrf(matrix.T)
        factor[:] = np.nan if failed else lapack.dtrtri(upper, overwrite_c=True)[0].T
    return factors.reshape(covariances.shape)

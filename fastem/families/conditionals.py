"""Gaussian components, given the values of some columns."""

from typing import NamedTuple

import numpy as np

from ..kernels.cholesky import whitening_factors
from .family import Array


class Regression(NamedTuple):
    """The conditional mean (n, m) and covariance (n, m, m) for each row."""

    mean: Array
    covariance: Array


def regressions(covariances: Array, given: Array, others: Array) -> tuple[Array, Array]:
    """Each component's slopes (k, given, others), and the covariance that they leave unexplained."""
    factors = whitening_factors(covariances[:, given[:, None], given])
    explained = factors @ covariances[:, given[:, None], others]
    return factors.swapaxes(1, 2) @ explained, covariances[:, others[:, None], others] - explained.swapaxes(
        1, 2
    ) @ explained


def conditional_means(means: Array, slopes: Array, given: Array, others: Array, x: Array) -> Array:
    """(k, rows, others)."""
    return means[:, None, others] + (x - means[:, None, given]) @ slopes


def collapse(shares: Array, means: Array, covariances: Array) -> Regression:
    """The mean and covariance of each row's mixture, which has weights `shares` (rows, k)."""
    mean = np.einsum("nk,knm->nm", shares, means)
    deviations = (means - mean).swapaxes(0, 1)
    between = (deviations * shares[..., None]).swapaxes(1, 2) @ deviations
    return Regression(mean, between + np.tensordot(shares, covariances, 1))


def fill_gaps(x: Array, shares: Array, means: Array, precisions: Array, rng: np.random.Generator | None) -> Array:
    """Rows that each miss as many cells, in any columns, completed by conditional means, or by draws if given `rng`."""
    gaps, row = np.isnan(x), np.arange(len(x))[:, None]
    columns = np.nonzero(gaps)[1].reshape(len(x), -1)
    pulls = (np.where(gaps, 0, x - means[:, None]) @ precisions)[:, row, columns]
    # The conditional covariances are the squares of these.
    factors = whitening_factors(precisions[:, columns[..., None], columns[:, None]])
    whitened = -np.einsum("knij,knj->kni", factors, pulls)
    if rng is not None:
        whitened += rng.standard_normal(columns.shape)
        chosen = (shares / rng.exponential(size=shares.shape)).argmax(axis=1)
        shares = chosen[:, None] == np.arange(len(means))
    filled = x.copy()
    filled[row, columns] = np.einsum(
        "nk,knj->nj", shares, means[:, columns] + np.einsum("knij,kni->knj", factors, whitened)
    )
    return filled

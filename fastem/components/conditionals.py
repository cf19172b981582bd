"""Gaussian components, given the values of some columns."""

from typing import NamedTuple

import numpy as np

from ..kernels.cholesky import whitening_factors
from .batches import Array


class Regression(NamedTuple):
    """The conditional mean (n, m) and covariance (n, m, m) for each row."""

    mean: Array
    covariance: Array


def regressions(inputs: Array, between: Array, outputs: Array) -> tuple[Array, Array]:
    """From the blocks of covariance matrices: the slopes (k, given, others), and the covariance left unexplained."""
    factors = whitening_factors(inputs)
    explained = factors @ between
    return factors.swapaxes(1, 2) @ explained, outputs - explained.swapaxes(1, 2) @ explained


class Conditionals(NamedTuple):
    """How the other columns depend on the given ones, in each component. Tied ones share slopes and a covariance."""

    given_means: Array
    other_means: Array
    slopes: Array | None  # None if the columns are independent
    covariances: Array

    def means(self, x: Array) -> Array:
        """(k, rows, others)."""
        if self.slopes is None:
            return self.other_means[:, None].repeat(len(x), axis=1)
        return self.other_means[:, None] + (x - self.given_means[:, None]) @ self.slopes

    def collapsed(self, x: Array, shares: Array) -> Regression:
        """The mean and covariance of each row's mixture, which has weights `shares` (rows, k)."""
        means = self.means(x)
        mean = np.einsum("nk,knm->nm", shares, means)
        deviations = (means - mean).swapaxes(0, 1)
        between = (deviations * shares[..., None]).swapaxes(1, 2) @ deviations
        within = self.covariances if len(self.covariances) == 1 else np.tensordot(shares, self.covariances, 1)
        return Regression(mean, between + within)


def fill_missing(x: Array, shares: Array, means: Array, precisions: Array, rng: np.random.Generator | None) -> Array:
    """Rows that each miss as many cells, in any columns, completed by conditional means, or by draws if given `rng`."""
    missing = np.isnan(x)
    row = np.arange(len(x))[:, None]
    columns = np.nonzero(missing)[1].reshape(len(x), -1)
    pulls = (np.where(missing, 0, x - means[:, None]) @ precisions)[:, row, columns]
    # The conditional covariances are the squares of these.
    factors = whitening_factors(precisions[:, columns[..., None], columns[:, None]])
    whitened = -(factors @ pulls[..., None])[..., 0]
    if rng is not None:
        whitened += rng.standard_normal(columns.shape)
        chosen = (shares / rng.exponential(size=shares.shape)).argmax(axis=1)
        shares = chosen[:, None] == np.arange(len(means))
    filled = x.copy()
    filled[row, columns] = np.einsum(
        "nk,knj->nj", shares, means[:, columns] + (whitened[..., None, :] @ factors)[..., 0, :]
    )
    return filled

"""The two forms in which covariances are held, and the same algebra for each.

A whitening factor W of a covariance C has W C W' = I, so the precision is W' W.
"""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from ..kernels.cholesky import whitening_factors
from .batches import Array


class Form(ABC):
    @abstractmethod
    def diagonals(self, covariances: Array) -> Array:
        """(mixtures, k, d), of covariances or factors."""

    @abstractmethod
    def from_diagonals(self, variances: Array) -> Array:
        """Covariances with no correlation."""

    @abstractmethod
    def squares(self, deviations: Array) -> Array:
        """The covariances of single rows (mixtures, k, d) about 0."""

    @abstractmethod
    def factors(self, covariances: Array) -> Array:
        """Whitening factors. A covariance that is not positive definite gets NaN or infinity."""

    @abstractmethod
    def precisions(self, factors: Array) -> Array: ...

    @abstractmethod
    def precision_diagonals(self, factors: Array) -> Array: ...

    @abstractmethod
    def whitened(self, factors: Array, deviations: Array) -> Array: ...

    @abstractmethod
    def marginal_scales(self, factors: Array, column: int) -> Array:
        """One column's standard deviations, (mixtures, k, 1)."""

    def factorise(self, covariances: Array) -> tuple[Array, Array]:
        """Whitening factors, and each mixture's inflation, which is NaN if it has no factors.

        The inflation is the most times that a column's variance exceeds what the others leave unexplained.
        """
        factors = self.factors(covariances)
        scales = self.diagonals(factors)
        return factors, np.maximum.reduce(self.diagonals(covariances) * scales * scales, (1, 2))

    def inverted(self, covariances: Array) -> Array:
        return self.precisions(self.factors(covariances))

    def log_determinants(self, factors: Array) -> Array:
        """Of the factors, which is minus half that of the covariances: (mixtures, k)."""
        return np.add.reduce(np.log(self.diagonals(factors), dtype=float), 2)

    def mean_distances(self, covariances: Array, factors: Array) -> Array:
        """The mean squared distance, under these factors, of rows with these covariances."""
        products = self.precisions(factors) * covariances
        return products.reshape(*products.shape[:2], -1).sum(axis=2)

    def cross_entropies(self, covariances: Array, factors: Array) -> Array:
        """Minus the mean log density, less its constant, of rows with these covariances under these factors."""
        return self.mean_distances(covariances, factors) / 2 - self.log_determinants(factors)


class Variances(Form):
    """(mixtures, k, d), for columns that are independent."""

    def diagonals(self, covariances: Array) -> Array:
        return covariances

    def from_diagonals(self, variances: Array) -> Array:
        return variances

    def squares(self, deviations: Array) -> Array:
        return deviations * deviations

    def factors(self, covariances: Array) -> Array:
        return covariances**-0.5

    def precisions(self, factors: Array) -> Array:
        return factors * factors

    def precision_diagonals(self, factors: Array) -> Array:
        return factors * factors

    def whitened(self, factors: Array, deviations: Array) -> Array:
        return factors * deviations

    def marginal_scales(self, factors: Array, column: int) -> Array:
        return 1 / factors[..., column, None]


class Matrices(Form):
    """(mixtures, k, d, d), or (mixtures, 1, d, d) if the components are tied. Factors are lower triangular."""

    def diagonals(self, covariances: Array) -> Array:
        return covariances.diagonal(0, 2, 3)

    def from_diagonals(self, variances: Array) -> Array:
        return variances[..., None] * np.eye(variances.shape[2])

    def squares(self, deviations: Array) -> Array:
        return deviations[..., :, None] * deviations[..., None, :]

    def pooled_squares(self, deviations: Array, weights: Array) -> Array:
        """The weighted sum of `squares` over components, with no matrix made for each."""
        return ((deviations * weights[..., None]).swapaxes(1, 2) @ deviations)[:, None]

    def factors(self, covariances: Array) -> Array:
        return whitening_factors(covariances)

    def precisions(self, factors: Array) -> Array:
        return factors.swapaxes(2, 3) @ factors

    def precision_diagonals(self, factors: Array) -> Array:
        return np.einsum("bkij,bkij->bkj", factors, factors)

    def whitened(self, factors: Array, deviations: Array) -> Array:
        return (factors @ deviations[..., None])[..., 0]

    def marginal_scales(self, factors: Array, column: int) -> Array:
        return np.linalg.norm(np.linalg.inv(factors)[:, :, column], axis=2, keepdims=True)


class LargeMatrices(Matrices):
    """For one fit, whose checks and results ask for the factors of its latest covariances again and again."""

    def __init__(self) -> None:
        self.latest: deque[tuple[Array, Array]] = deque(maxlen=2)  # the M-step's, and an extrapolation's

    def factors(self, covariances: Array) -> Array:
        for known, factors in self.latest:
            may_match = np.array_equal(self.diagonals(known), self.diagonals(covariances))  # which is quick to test
            if may_match and np.array_equal(known, covariances):
                return factors
        factors = super().factors(covariances)
        self.latest.append((covariances.copy(), factors))
        return factors


VARIANCES = Variances()
MATRICES = Matrices()

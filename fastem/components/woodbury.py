"""Covariances A'A + diag(noise), with a few rows of loadings A. Nothing here builds a d x d matrix."""

from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.cholesky import whitening_factors
from ..kernels.kernel import Kernel
from ..kernels.low_rank import LowRank
from .batches import Array, Named
from .forms import MATRICES
from .normals import Normals
from .structure import Structure

FLOAT32_INFLATION = 300  # a distance loses digits in step with this, and float32 then keeps about five


def column_squares(matrices: Array) -> Array:
    return np.einsum("bkqd,bkqd->bkd", matrices, matrices)


class Woodbury:
    """A batch of them, with `loadings` (mixtures, k, q, d) and `noise` (mixtures, k, d).

    Given a row, its factors have the precision I + A A' / noise, whose inverse is `root`' `root`. The precision of
    the rows is then diag(1 / noise) - `projections`' `projections`.
    """

    def __init__(self, loadings: Array, noise: Array) -> None:
        self.loadings = loadings
        self.noise = noise
        scaled = loadings / noise[:, :, None]
        self.root = whitening_factors(scaled @ loadings.swapaxes(2, 3) + np.eye(loadings.shape[2]))
        self.projections = self.root @ scaled

    @cached_property
    def variances(self) -> Array:
        return self.noise + column_squares(self.loadings)

    @cached_property
    def precision_diagonals(self) -> Array:
        return np.maximum(1 / self.noise - column_squares(self.projections), 0)

    def inflation(self) -> Array:
        """For each mixture, the most times that a variance exceeds its noise. It is NaN if there is no density."""
        ratios = np.where(self.noise > 0, self.variances / self.noise, np.nan)
        return ratios.max(axis=(1, 2)) + 0 * self.root[..., -1, -1].sum(axis=1)

    def cross_entropies(self, variances: Array) -> Array:
        """Minus the mean log density, less its constant, of uncorrelated rows with these variances."""
        terms = self.precision_diagonals * variances + np.log(self.noise)
        return terms.sum(axis=2) / 2 - MATRICES.log_determinants(self.root)

    def projected(self, deviations: Array) -> Array:
        """(mixtures, k, q, 1), for one row of each component."""
        return self.projections @ deviations[..., None]

    def distances(self, mixtures: Array, deviations: Array) -> Array:
        """The squared Mahalanobis lengths of one row for each component of some mixtures."""
        explained = self.projections[mixtures] @ deviations[..., None]
        return (deviations**2 / self.noise[mixtures]).sum(axis=2) - (explained**2).sum(axis=(2, 3))

    def regressions(self) -> Array:
        """What turns a row's deviation into the mean of its factors."""
        return self.root.swapaxes(2, 3) @ self.projections

    def refitted(self, variances: Array, cross: Array) -> tuple[Array, Array]:
        """The loadings and noise after a step of EM, for rows with this diagonal and this `projections` @ covariance.

        The factors get a covariance of their own, which the loadings then absorb. That converges many times sooner
        than holding it at I (Liu, Rubin and Wu, 1998).
        """
        root = self.root
        second_moments = cross @ self.projections.swapaxes(2, 3) + np.eye(root.shape[2])
        factor_covariances = root.swapaxes(2, 3) @ second_moments @ root
        loadings = (whitening_factors(factor_covariances) @ root.swapaxes(2, 3)) @ cross
        return loadings, variances - column_squares(loadings)

    def principal_loadings(self) -> Array:
        """The loadings, rotated so that a row's factors are uncorrelated, strongest first, and mostly positive."""
        standard = self.loadings / np.sqrt(self.noise)[:, :, None]
        rotations = np.linalg.eigh(np.nan_to_num(standard @ standard.swapaxes(2, 3)))[1][..., ::-1].swapaxes(2, 3)
        signs = np.where(rotations @ standard.sum(axis=3, keepdims=True) < 0, -1, 1)
        return (signs * rotations) @ self.loadings


class FactorNormals(Normals):
    """Its `structure` and whitening `factors` are those of the noise alone."""

    may_share_a_centre = False

    def __init__(
        self, structure: Structure, weights: Array, log_weights: Array, means: Array, covariances: Woodbury
    ) -> None:
        super().__init__(structure, weights, log_weights, means, covariances.noise**-0.5, covariances.inflation())
        self.covariances = covariances

    def of_column(self, column: int) -> Any:
        factors = self.covariances.variances**-0.5
        return Normals(self.structure, self.weights, self.log_weights, self.means, factors).of_column(column)

    def suit_float32(self, magnitude: float) -> bool:
        return super().suit_float32(magnitude) and not np.any(self.inflation > FLOAT32_INFLATION)

    def _with_tails(self, kernel: Kernel, inputs: Named, constant: Array) -> tuple[Kernel, Named, Array]:
        projections = self.covariances.projections
        constant = constant + MATRICES.log_determinants(self.covariances.root)
        return super()._with_tails(LowRank(projections.shape[2]), inputs | {"projections": projections}, constant)

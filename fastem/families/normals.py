"""A batch of Gaussian mixtures on their way through the sweep: choosing the kernel and precision, reading the sums."""

import copy
import functools
import math
from typing import NamedTuple, Self

import numpy as np

from ..kernels.cholesky import whitening_factors
from ..kernels.gaussian import DIAGONAL, FULL, SPHERICAL, TIED
from ..kernels.kernel import Components, Kernel, terms
from ..kernels.launch import Job
from ..kernels.missing import MISSING
from ..sources.source import DataSummary, Sweepable
from .family import EMPTY, Array, diagonals, from_diagonals, per_component, pooled, squares
from .structure import Structure

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
# How many times a variance the squares that cancel to give it may be, about a component's centre or a shared one.
OWN_CENTRE = {FLOAT32: 1e2, FLOAT64: 1e3}
SHARED_CENTRE = {FLOAT32: 1e3, FLOAT64: 1e5}
FLOAT32_INFLATION = 3e4
SINGULAR = 1e14  # an inflation beyond this leaves float64 under two digits


class Moments(NamedTuple):
    """Sufficient statistics, as each component's share of the weight, mean, and covariance about that mean."""

    counts: Array
    means: Array
    scatter: Array
    extras: Array  # any further sums of the kernel


def factorise(covariances: Array) -> tuple[Array, Array]:
    """Whitening factors, and each mixture's inflation, which is NaN if it has none.

    The inflation is the most times that a column's variance exceeds what the others leave unexplained.
    """
    factors = covariances**-0.5 if covariances.ndim == 3 else whitening_factors(covariances)
    scales = diagonals(factors)
    return factors, np.maximum.reduce(diagonals(covariances) * scales * scales, (1, 2))


def precisions_of(factors: Array) -> Array:
    return factors * factors if factors.ndim == 3 else factors.swapaxes(2, 3) @ factors


def mean_distances(covariances: Array, factors: Array) -> Array:
    """The mean squared distance, under these factors, of rows with these covariances."""
    products = precisions_of(factors) * covariances
    return products.reshape(*products.shape[:2], -1).sum(axis=2)


def cross_entropies(covariances: Array, factors: Array) -> Array:
    """Minus the mean log density, less its constant, of Gaussians with these factors on rows with these covariances."""
    return mean_distances(covariances, factors) / 2 - np.log(diagonals(factors)).sum(axis=2)


class Normals:
    """Components with density exp(log_weights) N(x | means, inv(factors' factors)), in a structure's inner shape."""

    shortcuts = True  # whether the tied and spherical kernels may be used
    spherical = False  # whether one variance for each component is all that is wanted

    def __init__(
        self, weights: Array, means: Array, factors: Array, inflation: Array | float, log_weights: Array | None = None
    ) -> None:
        self.weights = weights
        self.means = means
        self.factors = factors
        self.inflation = inflation
        self.log_weights = np.log(weights) if log_weights is None else log_weights

    def within(self, structure: Structure) -> Self:
        self.spherical = structure.spherical and structure.d > 3
        return self

    def of_column(self, j: int) -> Self:
        """The same components on one column alone."""
        alone = copy.copy(self)
        roots = 1 / self.factors[..., None] if self.factors.ndim == 3 else np.linalg.inv(self.factors)
        scales = np.linalg.norm(roots[:, :, j], axis=2, keepdims=True)
        alone.means = self.means[..., j, None]
        alone.factors = np.broadcast_to(1 / scales, alone.means.shape)
        return alone

    def suit_float32(self, magnitude: float) -> bool:
        """Whether float32 has the range and the digits for these parameters, on data up to this size."""
        scales = diagonals(self.factors)
        return not (
            magnitude > 1e12
            or (scales > 1e14 / max(magnitude, 100)).any()
            or (abs(self.means) * scales > 1e4).any()
            or np.any(self.inflation > FLOAT32_INFLATION)
        )

    def job(
        self, set_index: Array, summary: DataSummary, precision: np.dtype | None = None, centres: Array | None = None
    ) -> Job:
        """The cheapest job that is accurate. Moments are taken about `centres`, or else the means."""
        if precision is None:
            precision = FLOAT32 if summary.dtype == FLOAT32 and self.suit_float32(summary.magnitude) else FLOAT64
        means = np.ascontiguousarray(self.means, precision)
        factors = np.ascontiguousarray(self.factors, precision)
        # From the rounded factors, so that the densities still integrate to 1.
        constant = self.log_weights + np.add.reduce(np.log(diagonals(factors), dtype=float), 2)
        kernel, means, factors, centres, extras = self._arrange(summary, means, factors, centres)
        kernel, constant, extras = self._finish(kernel, constant, extras)
        components = Components(means, factors, terms(constant, self.weights, precision, *extras), centres)
        return Job(kernel, components, set_index, constant if precision == FLOAT32 else None)

    def _finish(
        self, kernel: Kernel, constant: Array, extras: tuple[Array, ...]
    ) -> tuple[Kernel, Array, tuple[Array, ...]]:
        return kernel, constant - 0.5 * self.means.shape[2] * math.log(2 * math.pi), extras

    def _arrange(
        self, summary: DataSummary, means: Array, factors: Array, centres: Array | None
    ) -> tuple[Kernel, Array, Array, Array, tuple[Array, ...]]:
        _, k, _ = means.shape
        precision = means.dtype
        tied = factors.shape[1] < means.shape[1]
        if self.shortcuts and centres is None and (tied or self.spherical) and not summary.has_missing:
            origin = pooled(self.means, self.weights).astype(precision)
            moved = self.means - origin
            origins = np.concatenate([origin, 0 * origin], axis=1)
            whitened = moved @ factors[:, 0].swapaxes(1, 2) if tied else moved * factors
            spread = pooled(whitened**2, self.weights) if tied else (whitened**2).mean(axis=2, keepdims=True)
            if not np.any(spread.max(axis=(1, 2)) * self.inflation > SHARED_CENTRE[precision] / 2):
                if tied:
                    return TIED, whitened.astype(precision), factors, origins, (np.ones(k),)
                return SPHERICAL, moved.astype(precision), factors[:, None], origins, (factors[..., 0] ** 2,)
        centres = means if centres is None else np.ascontiguousarray(centres, precision)
        if factors.ndim == 3 and not summary.has_missing:
            return DIAGONAL, means, factors[:, None], centres, ()
        if factors.ndim == 3:
            factors = from_diagonals(factors, False).astype(precision)
        if summary.has_missing:
            factors = np.concatenate([factors, factors.swapaxes(2, 3) @ factors], axis=2)
        if tied:
            factors = factors.repeat(k, axis=1)
        return MISSING if summary.has_missing else FULL, means, factors, centres, ()

    def expect(self, source: Sweepable, set_index: Array, ridge: Array) -> tuple[Array, Moments | None]:
        """The mean log-likelihood and the moments. The pass is repeated if rounding may have spoilt them."""
        valid = np.less(self.inflation, SINGULAR)
        if not np.count_nonzero(valid):
            return np.full(len(set_index), np.nan), None
        precision = None
        centres = None
        for _ in range(12):  # each repeat gains 16 digits, and data have at most 150
            job = self.job(set_index, source.summary, precision, centres)
            precision = job.components.terms.dtype
            sums = job.named(source.sweep(job), self.means.shape[2])
            moments, cancelled = self._moments(job, sums)
            limit = (SHARED_CENTRE if _share_a_centre(sums) else OWN_CENTRE)[precision]
            drift = cancelled > limit * (diagonals(moments.scatter) + ridge)
            if drifted := np.count_nonzero(drift) and (drift & (moments.counts > EMPTY)[..., None])[valid].any():
                centres = np.where(valid[:, None, None], moments.means, 0)
            if precision == FLOAT32 and not self._survived_float32(moments, ridge, valid):
                precision = FLOAT64
            elif not drifted:
                break
        return np.where(valid, sums["log_likelihood"], np.nan), moments

    @staticmethod
    def _survived_float32(moments: Moments, ridge: Array, valid: Array) -> bool:
        covariances = moments.scatter + from_diagonals(ridge, moments.scatter.ndim == 3)
        if covariances.shape[1] == moments.counts.shape[1]:
            covariances = covariances[(moments.counts > 0) & valid[:, None]][None]
        else:
            covariances = covariances[valid]
        return bool((factorise(covariances)[1] < FLOAT32_INFLATION).all() and (diagonals(covariances) > 1e-24).all())

    def _moments(self, job: Job, sums: dict[str, Array]) -> tuple[Moments, Array]:
        """The moments, and the squares that were subtracted to get their variances."""
        counts = sums["counts"]
        _, k, d = self.means.shape
        masses = np.maximum(sums.get("masses", counts), 1e-300)  # the total weight of each component's moments
        shifts = sums["first"] / masses[..., None]
        means = (job.components.centres[:, :1] if _share_a_centre(sums) else job.components.centres) + shifts
        extras = np.stack([sums["masses"], sums["logarithms"]], axis=1) if "masses" in sums else counts[:, :0]
        if "lengths" in sums:
            moved = (shifts * shifts).mean(axis=2, keepdims=True)
            scatter = np.broadcast_to((sums["lengths"] / (d * masses))[..., None] - moved, shifts.shape)
            return Moments(counts, means, scatter, extras), moved
        if "pooled_products" in sums:
            moved = ((shifts * counts[..., None]).swapaxes(1, 2) @ shifts)[:, None]
            return Moments(counts, means, _mirrored(sums["pooled_products"]) - moved, extras), diagonals(moved)
        second = sums["squares"] if "squares" in sums else _mirrored(sums["products"])
        second = diagonals(second) if self.factors.ndim == 3 else second
        moved = squares(shifts, second)
        scatter = second / per_component(masses, second) - moved
        cancelled = diagonals(moved)
        if self.factors.shape[1] < k:
            scatter = pooled(scatter, masses)
            cancelled = pooled(cancelled, masses)
        return Moments(counts, means, scatter, extras), cancelled


def _share_a_centre(sums: dict[str, Array]) -> bool:
    return "lengths" in sums or "pooled_products" in sums


def _mirrored(lower: Array) -> Array:
    """Symmetric matrices (mixtures, any, d, d), from their lower triangles."""
    mixtures, count, d, _ = lower.shape
    return lower.reshape(mixtures, count, d * d).take(_mirror(d), axis=2)


@functools.lru_cache(maxsize=16)
def _mirror(d: int) -> Array:
    """Where each entry of a symmetric matrix lies in its flattened lower triangle."""
    i, j = np.indices((d, d))
    return np.maximum(i, j) * d + np.minimum(i, j)

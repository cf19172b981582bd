"""Gaussian components on their way through the sweep: the choice of kernel and precision, and a check on the result."""

import copy
import math
from typing import Any, Self

import numpy as np
from scipy import stats

from ..kernels.diagonal import Diagonal
from ..kernels.distances import SHARED_CENTRE
from ..kernels.full import Full
from ..kernels.job import FLOAT32, FLOAT64, Job
from ..kernels.kernel import Kernel
from ..kernels.missing import DiagonalMissing, Missing
from ..kernels.spherical import Spherical
from ..kernels.tied import Tied
from ..sources.source import DataSummary, Sweepable
from .batches import EMPTY, Array, Named, pooled
from .structure import Structure

FLOAT32_INFLATION = 3e4  # beyond this, float32 keeps under three digits of the smallest variance
SINGULAR = 1e14  # an inflation beyond this leaves float64 under two digits
MOST_REPEATS = 12  # of a pass: each gains 16 digits, and data have at most 150
FEWEST_SPHERICAL = 4  # columns: with fewer, the diagonal kernel is as quick


class Normals:
    """A batch of factorised components, with densities exp(log_weights) N(x | means, inv(factors' factors))."""

    may_share_a_centre = True

    def __init__(
        self, structure: Structure, weights: Array, log_weights: Array, means: Array, factors: Array,
        inflation: Array | float = 1.0,
    ) -> None:  # fmt: skip
        self.structure = structure
        self.form = structure.form
        self.weights = weights
        self.log_weights = log_weights
        self.means = means
        self.factors = factors
        self.inflation = inflation

    def of_column(self, column: int) -> Self:
        """The same components on one column alone."""
        alone = copy.copy(self)
        alone.structure = Structure.named("diag", self.structure.k, 1)
        alone.form = alone.structure.form
        alone.means = self.means[..., column, None]
        alone.factors = np.broadcast_to(1 / self.form.marginal_scales(self.factors, column), alone.means.shape)
        return alone

    def distributions(self) -> Any:
        """SciPy's, for the first column of the first mixture."""
        return stats.norm(self.means[0, :, 0], 1 / self.factors[0, :, 0])

    def suit_float32(self, magnitude: float) -> bool:
        """Whether float32 has the range and the digits for these parameters, on data up to this size."""
        scales = self.form.diagonals(self.factors)
        overflows = magnitude > 1e12 or (scales > 1e14 / max(magnitude, 100)).any()
        return not (overflows or (abs(self.means) * scales > 1e4).any() or np.any(self.inflation > FLOAT32_INFLATION))

    def job(
        self, set_index: Array, summary: DataSummary, precision: np.dtype | None = None, centres: Array | None = None
    ) -> Job:
        """The cheapest job that is accurate. Moments are taken about `centres`, if any are given."""
        if precision is None:
            precision = FLOAT32 if summary.dtype == FLOAT32 and self.suit_float32(summary.magnitude) else FLOAT64
        factors = self.factors.astype(precision, copy=False)
        kernel, centres = self._kernel(summary, precision, centres)
        inputs = {"means": self.means, "factors": factors, "centres": centres}
        if isinstance(kernel, DiagonalMissing):
            return Job.of(kernel, self.structure.d, inputs, self.log_weights, self.weights, set_index, precision)
        # From the rounded factors, so that the densities still integrate to 1.
        constant = self.log_weights + self.form.log_determinants(factors)
        kernel, inputs, constant = self._with_tails(kernel, inputs, constant)
        return Job.of(kernel, self.structure.d, inputs, constant, self.weights, set_index, precision)

    def _with_tails(self, kernel: Kernel, inputs: Named, constant: Array) -> tuple[Kernel, Named, Array]:
        """What turns distances into densities."""
        return kernel, inputs, constant - 0.5 * self.structure.d * math.log(2 * math.pi)

    def _kernel(self, summary: DataSummary, precision: np.dtype, centres: Array | None) -> tuple[Kernel, Array]:
        """The kernel, and where it takes moments about."""
        structure = self.structure
        is_sphere = structure.spherical and structure.d >= FEWEST_SPHERICAL
        if (structure.tied or is_sphere) and self.may_share_a_centre and centres is None and not summary.has_missing:
            centre = pooled(self.means, self.weights).astype(precision)
            if self._lie_near(centre):
                return Tied() if structure.tied else Spherical(), centre
        centres = self.means if centres is None else centres
        if summary.has_missing:
            return DiagonalMissing() if structure.diagonal else Missing(structure.tied), centres
        return Diagonal() if structure.diagonal else Full(structure.tied), centres

    def _lie_near(self, centre: Array) -> bool:
        """Whether moments about one centre would keep their digits."""
        squares = self.form.whitened(self.factors, self.means - centre) ** 2
        cancelling = pooled(squares, self.weights) if self.structure.tied else squares.mean(axis=2, keepdims=True)
        return not np.any(cancelling.max(axis=(1, 2)) * self.inflation > SHARED_CENTRE[centre.dtype] / 2)

    def expect(self, source: Sweepable, set_index: Array, added: Array) -> tuple[Array, Named | None]:
        """The mean log-likelihood, and the "counts", "means" and "scatter".

        If rounding may have spoilt a variance, even with what will be `added` to it, the pass is repeated about the
        new means, or in float64.
        """
        valid = np.less(self.inflation, SINGULAR)
        if not np.count_nonzero(valid):
            return np.full(len(set_index), np.nan), None
        precision = None
        centres = None
        for _ in range(MOST_REPEATS):
            job = self.job(set_index, source.summary, precision, centres)
            precision = job.precision
            likelihood, moments = job.read(source.sweep(job))
            doubtful = moments.pop("least_variances") > self.form.diagonals(moments["scatter"]) + added
            is_spoilt = np.count_nonzero(doubtful) and (doubtful & (moments["counts"] > EMPTY)[..., None])[valid].any()
            if is_spoilt:
                centres = np.where(valid[:, None, None], moments["means"], 0)
            if precision == FLOAT32 and not self._survived_float32(moments, added, valid):
                precision = FLOAT64
            elif not is_spoilt:
                break
        return np.where(valid, likelihood, np.nan), moments

    def _survived_float32(self, moments: Named, added: Array, valid: Array) -> bool:
        covariances = moments["scatter"] + self.form.from_diagonals(added)
        if self.structure.tied:
            covariances = covariances[valid]
        else:
            covariances = covariances[(moments["counts"] > 0) & valid[:, None]][None]
        inflation = self.form.factorise(covariances)[1]
        return bool((inflation < FLOAT32_INFLATION).all() and (self.form.diagonals(covariances) > 1e-24).all())

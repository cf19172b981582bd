"""The variational Gaussian mixture (Bishop 2006, section 10.2; Blei and Jordan 2006), in scikit-learn's conventions."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, gammaln

from ..sources.source import Rows, Source, Sweepable
from .columns import Columns
from .family import Array, diagonals, per_component, squares
from .gaussian import Gaussian
from .normals import Moments, Normals, factorise, mean_distances
from .prior import Prior
from .structure import Structure
from .student import StudentNormals


class Hyperparameters(NamedTuple):
    process: bool  # a Dirichlet process, or else a Dirichlet distribution
    concentration: float
    mean_precision: float
    dof: float
    mean: Array  # (sets, 1, d)
    covariance: Array  # (sets, 1, d) or (sets, 1, d, d)


class Posterior(NamedTuple):
    """The variational parameters that are not means or covariances: (mixtures, k) each."""

    concentration: tuple[Array, ...]  # a Dirichlet's, or the two of each stick's beta distribution
    mean_precision: Array
    dof: Array

    def weights(self) -> Array:
        if len(self.concentration) == 1:
            weights = self.concentration[0]
        else:
            taken, left = self.concentration
            rest = left / (taken + left)
            weights = taken / (taken + left)
            weights[:, 1:] *= rest[:, :-1].cumprod(axis=1)
        return weights / weights.sum(axis=1, keepdims=True)

    def expected_log_weights(self) -> Array:
        if len(self.concentration) == 1:
            return digamma(self.concentration[0]) - digamma(self.concentration[0].sum(axis=1, keepdims=True))
        taken, left = self.concentration
        whole = digamma(taken + left)
        result = digamma(taken) - whole
        result[:, 1:] += (digamma(left) - whole)[:, :-1].cumsum(axis=1)
        return result

    def normals(self, shares: Array, means: Array, factors: Array, inflation: Array | float) -> Normals:
        """Components whose log density is the expected log joint, which gives the responsibilities."""
        d = means.shape[2]
        log_determinant = digamma((self.dof[..., None] - np.arange(d)) / 2).sum(axis=2) - d * np.log(self.dof / 2)
        log_weights = self.expected_log_weights() + 0.5 * (log_determinant - d / self.mean_precision)
        return Normals(shares, means, factors, inflation, log_weights)

    def predictive(self, structure: Structure, means: Array, factors: Array, inflation: Array | float) -> Normals:
        """The posterior predictive density: Student-t components, whose form follows the precision's."""
        d = structure.d
        independent = structure.code == "VVI"
        dof = self.dof * (1 if independent else d) if structure.diagonal else self.dof + 1 - d
        shrink = self.mean_precision / (1 + self.mean_precision) * (1 if structure.diagonal else dof / self.dof)
        factors = factors * per_component(np.sqrt(shrink), factors)
        return StudentNormals(self.weights(), means, factors, inflation, dof, independent)

    def log_normalisers(self, factors: Array) -> Array:
        """The part of the bound that the parameters give, just after an M-step."""
        d = factors.shape[2]
        log_root = np.log(diagonals(factors)).sum(axis=2) - 0.5 * d * np.log(self.dof / 2)
        wishart = self.dof * log_root + gammaln((self.dof[..., None] - np.arange(d)) / 2).sum(axis=2)
        if len(self.concentration) == 1:
            weights = gammaln(self.concentration[0]).sum(axis=1) - gammaln(self.concentration[0].sum(axis=1))
        else:
            weights = betaln(*self.concentration).sum(axis=1)
        return weights + (wishart - 0.5 * d * np.log(self.mean_precision)).sum(axis=1)


class Bayesian(Gaussian):
    """The parameters are each component's share of the rows, which fixes the `Posterior`, then means and covariances.

    The objective is the bound after the M-step, so the E-step takes that step, and returns it as its statistics.
    """

    def __init__(
        self, structure: Structure, columns: Columns, reg_covar: float | None, prior: Hyperparameters, totals: Array
    ) -> None:
        super().__init__(structure, columns, reg_covar)
        self.hyperparameters = prior
        self.totals = totals[:, None]
        self.shrinkable = False  # it has a prior of its own
        self.prunes = True
        # Even an empty component has the floor, in case the default prior is singular.
        everything = np.arange(len(totals))
        self.prior_scatter = (
            prior.covariance if reg_covar is not None else self.floor.with_ridge(prior.covariance, everything)
        )

    def posterior(self, shares: Array, set_index: Array) -> Posterior:
        prior = self.hyperparameters
        counts = shares * self.totals[set_index]
        concentration: tuple[Array, ...] = (prior.concentration + counts,)
        if prior.process:
            later = np.full(counts.shape, prior.concentration)
            later[:, :-1] += counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
            concentration = 1 + counts, later
        return Posterior(concentration, prior.mean_precision + counts, prior.dof + self._shared(counts))

    def _shared(self, values: Array) -> Array:
        """Tied components each see the average of all their data."""
        if self.structure.name != "tied":
            return values
        return np.broadcast_to(values.mean(axis=1, keepdims=True), values.shape)

    def normals(self, parameters: Array, set_index: Array) -> Normals:
        shares, means, covariances = self.unpack(parameters)
        return self.posterior(shares, set_index).normals(shares, means, *factorise(covariances)).within(self.structure)

    def e_step(  # type: ignore[override]
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Array | None]:
        old = self.normals(parameters, set_index)
        totals = self.totals[set_index]
        least = self.floor.ridge[set_index] + diagonals(self.prior_scatter[set_index]) / totals[..., None]
        likelihood, moments = old.expect(source, set_index, least)
        if moments is None:
            return likelihood, None
        updated, posterior = self._update(moments, set_index)
        covariances = self.unpack(updated)[2]
        bounded = self.floor.bounded(covariances, set_index)
        factors = factorise(bounded)[0]
        bound = posterior.log_normalisers(factors)
        if bounded is not covariances:  # the terms that cancel at the free maximum
            bound += (posterior.dof / 2 * mean_distances(bounded - covariances, factors)).sum(axis=1)
            covariances[:] = bounded
        return likelihood - _expected_log_joint(old, moments) + bound / totals[:, 0], updated

    def m_step(self, statistics: Array, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:  # type: ignore[override]
        return statistics

    def _update(self, moments: Moments, set_index: Array) -> tuple[Array, Posterior]:
        shares = moments.counts / moments.counts.sum(axis=1, keepdims=True)
        posterior = self.posterior(shares, set_index)
        counts = shares * self.totals[set_index]
        shift = moments.means - self.hyperparameters.mean[set_index]
        trust = self.hyperparameters.mean_precision / posterior.mean_precision
        between = squares(shift, moments.scatter)
        scatter = self.floor.with_ridge(moments.scatter + per_component(trust, between) * between, set_index)
        scatter = self._shared(per_component(counts, scatter) * scatter)[:, : self.structure.shape[0]]
        if self.structure.name == "spherical":
            scatter = self.structure.nearest(scatter, shares, scatter)
        covariances = (self.prior_scatter[set_index] + scatter) / per_component(
            posterior.dof[:, : scatter.shape[1]], scatter
        )
        return self.pack(shares, moments.means - trust[..., None] * shift, covariances), posterior

    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        return self._update(self.labelled_moments(rows.labelled(labels), set_index), set_index)[0]

    def for_starts(self) -> Gaussian:
        return Gaussian(self.structure, self.columns, None)

    def from_start(self, parameters: Array) -> Array:
        """Stick-breaking favours the early components, so the heaviest go first."""
        return self.reordered(parameters, np.argsort(-parameters[:, : self.k], axis=1, kind="stable"))

    def spikes(self, parameters: Array, set_index: Array, prior: Prior | None) -> Array:
        return np.zeros((len(parameters), self.k), bool)  # its prior bounds the likelihood


def _expected_log_joint(normals: Normals, moments: Moments) -> Array:
    """The average over rows and responsibilities of the log joint that gave them, from the moments alone."""
    factors = normals.factors
    shift = moments.means - normals.means
    if factors.ndim == 3:
        distances = ((moments.scatter + shift * shift) * factors * factors).sum(axis=2)
    else:
        distances = ((factors @ moments.scatter) * factors).sum(axis=(2, 3))
        distances = distances + ((factors @ shift[..., None]) ** 2).sum(axis=(2, 3))
    constant = (
        normals.log_weights + np.log(diagonals(factors)).sum(axis=2) - 0.5 * shift.shape[2] * math.log(2 * math.pi)
    )
    return (moments.counts * (constant - 0.5 * distances)).sum(axis=1)


def data_moments(source: Source, structure: Structure, columns: Columns) -> tuple[Array, Array]:
    """The mean and unbiased covariance of each data set, in the shapes of a one-component structure."""
    moments = Gaussian(structure, columns, None).labelled_moments(
        source.unlabelled(), np.arange(len(source.summary.totals))
    )
    n = source.summary.sample_size[:, None]
    scatter = structure.nearest(moments.scatter, moments.counts, moments.scatter)
    return moments.means.astype(float), scatter * per_component(n / np.maximum(n - 1, 1), scatter)

"""Gaussians with a normal-Wishart posterior (Bishop 2006, section 10.2), in scikit-learn's conventions."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from ..sources.source import Source, Sweepable
from .batches import Array, Named, per_component, shares_of
from .columns import Columns
from .gaussian import Gaussian
from .normals import Normals
from .prior import Prior, Shrinkage
from .structure import Structure
from .student import StudentNormals


class NormalWishart(NamedTuple):
    """The prior of every component."""

    mean: Array  # (sets, 1, d)
    mean_precision: float
    covariance: Array  # (sets, 1, d) or (sets, 1, d, d)
    dof: float


class Confidence(NamedTuple):
    """How many rows each posterior mean and covariance is worth: (mixtures, k) each."""

    mean_precision: Array
    dof: Array

    def log_density_offsets(self, d: int) -> Array:
        """A component's expected log density, less the log density at its expected mean and precision."""
        log_determinant = digamma((self.dof[..., None] - np.arange(d)) / 2).sum(axis=2) - d * np.log(self.dof / 2)
        return 0.5 * (log_determinant - d / self.mean_precision)

    def predictive(self, normals: Normals, structure: Structure) -> Normals:
        """The posterior predictive density: Student-t components, whose form follows the precision's."""
        independent = structure.code == "VVI"
        narrowing = self.mean_precision / (1 + self.mean_precision)
        if structure.diagonal:
            dof = self.dof if independent else self.dof * structure.d
        else:
            dof = self.dof + 1 - structure.d
            narrowing = narrowing * dof / self.dof
        factors = normals.factors * per_component(np.sqrt(narrowing), normals.factors)
        each_its_own = Structure.named("diag" if structure.diagonal else "full", structure.k, structure.d)
        wider = Normals(each_its_own, normals.weights, normals.log_weights, normals.means, factors)
        return StudentNormals(wider, dof, independent)


class Variational(Gaussian):
    """The parameters are the posterior's means, and the inverses of its expected precisions.

    The rest of the posterior follows from the mixing's "weights", which are each component's share of the rows.
    """

    def __init__(
        self, structure: Structure, columns: Columns, reg_covar: float | None, prior: NormalWishart, sample_size: Array
    ) -> None:
        super().__init__(structure, columns, reg_covar)
        self.shrinkage = Shrinkage()  # it has a prior of its own
        self.normal_wishart = prior
        self.sample_size = sample_size[:, None]
        self.prior_scatter = prior.covariance
        if self.floor.automatic:  # even an empty component has the floor, in case the default prior is singular
            self.prior_scatter = self.floor.with_ridge(prior.covariance, np.arange(len(sample_size)))

    def confidence(self, shares: Array, set_index: Array) -> Confidence:
        rows = shares * self.sample_size[set_index]
        prior = self.normal_wishart
        return Confidence(prior.mean_precision + rows, prior.dof + self._averaged_if_tied(rows))

    def _averaged_if_tied(self, values: Array) -> Array:
        if self.structure.name != "tied":
            return values
        return np.broadcast_to(values.mean(axis=1, keepdims=True), values.shape)

    def normals(self, parameters: Named, log_weights: Array, set_index: Array) -> Normals:
        """Their log density is the expected one, which gives the responsibilities."""
        offsets = self.confidence(parameters["weights"], set_index).log_density_offsets(self.d)
        return super().normals(parameters, log_weights + offsets, set_index)

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        """The objective integrates the parameters out, given the responsibilities: it is the bound after the M-step."""
        normals = self.normals(parameters, log_weights, set_index)
        sample_size = self.sample_size[set_index]
        prior_variances = self.form.diagonals(self.prior_scatter)[set_index] / sample_size[..., None]
        least = self.floor.ridge[set_index] + prior_variances
        likelihood, moments = normals.expect(source, set_index, least)
        if moments is None:
            return likelihood, None
        log_densities = self._mean_log_densities(normals, moments) + (normals.log_weights - log_weights)
        likelihood -= np.add.reduce(moments["counts"] * log_densities, 1)
        statistics = self._with_prior(moments, set_index)
        return likelihood + self._log_evidence(statistics, set_index) / sample_size[:, 0], statistics

    def _mean_log_densities(self, normals: Normals, moments: Named) -> Array:
        """Of each component, on its own rows."""
        about_means = moments["scatter"] + self.form.squares(moments["means"] - normals.means)
        return -0.5 * self.d * math.log(2 * math.pi) - self.form.cross_entropies(about_means, normals.factors)

    def _with_prior(self, moments: Named, set_index: Array) -> Named:
        """The statistics: totals over each component's rows and the prior's pseudo-rows together."""
        prior = self.normal_wishart
        shares = shares_of(moments["counts"])
        rows = shares * self.sample_size[set_index]
        mean_precision, dof = self.confidence(shares, set_index)
        shift = moments["means"] - prior.mean[set_index]
        between = self.form.squares(shift)
        between *= per_component(prior.mean_precision / mean_precision, between)
        scatter = self.floor.with_ridge(moments["scatter"] + between, set_index) * per_component(rows, between)
        scatter = self._averaged_if_tied(scatter)[:, : self.structure.shape[0]]
        if self.structure.name == "spherical":
            scatter = self.structure.nearest(scatter, shares, scatter)
        return {
            "counts": moments["counts"],
            "mean_precision": mean_precision,
            "dof": dof,
            "centres": moments["means"],
            "deviations": -prior.mean_precision * shift,  # from those, which only the pseudo-rows have
            "scatter": self.prior_scatter[set_index] + scatter,
        }

    def _free_covariances(self, statistics: Named) -> Array:
        scatter = statistics["scatter"]
        return scatter / per_component(statistics["dof"][:, : self.structure.shape[0]], scatter)

    def _log_evidence(self, statistics: Named, set_index: Array) -> Array:
        """The log normaliser of the posterior that the statistics give, less its constant."""
        dof = statistics["dof"]
        covariances = self._free_covariances(statistics)
        bounded = self.floor.bounded(covariances, set_index)
        factors = self.form.factors(bounded)
        d = self.d
        terms = dof * (self.form.log_determinants(factors) - 0.5 * d * np.log(dof / 2))
        terms += np.add.reduce(gammaln((dof[..., None] - np.arange(d)) / 2), 2)
        terms -= 0.5 * d * np.log(statistics["mean_precision"])
        if bounded is not covariances:  # these cancel only at the free maximum
            terms += dof / 2 * self.form.mean_distances(bounded - covariances, factors)
        return np.add.reduce(terms, 1)

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        return {
            "means": statistics["centres"] + statistics["deviations"] / statistics["mean_precision"][..., None],
            "covariances": self.floor.bounded(self._free_covariances(statistics), set_index),
        }

    def _first_step(self, moments: Named, previous: Named, set_index: Array) -> Named:
        return self.maximise(self._with_prior(moments, set_index), previous, set_index, None)

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        return np.zeros(parameters["weights"].shape, bool)  # its prior bounds the likelihood


def data_moments(source: Source, structure: Structure, columns: Columns) -> tuple[Array, Array]:
    """The mean and unbiased covariance of each data set, in the shapes of a one-component structure."""
    every_set = np.arange(source.summary.n_sets)
    moments = Gaussian(structure, columns, None).labelled_statistics(source.unlabelled(), every_set)
    scatter = structure.nearest(moments["scatter"], moments["counts"], moments["scatter"])
    n = source.summary.sample_size[:, None]
    return moments["means"].astype(float), scatter * per_component(n / np.maximum(n - 1, 1), scatter)

"""`BayesianGaussianMixture`."""

from typing import Any, ClassVar

import numpy as np
from sklearn import mixture

from ..families.bayesian import Bayesian, Hyperparameters, Posterior, data_moments
from ..families.columns import Columns
from ..families.family import Array, Family
from ..families.normals import Normals
from ..families.structure import Structure
from ..kernels import sweep
from ..sources.source import Source
from .elliptical import Elliptical
from .parameters import NONE, POSITIVE, Allowed, as_definite, as_parameter, one_of


class BayesianGaussianMixture(Elliptical, mixture.BayesianGaussianMixture):
    """A Gaussian mixture fitted by variational Bayes: a drop-in for scikit-learn's.

    `score_samples` is the posterior predictive density, a mixture of Student-t densities. A number for
    `tol` bounds the change in the total bound. Parameters not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    covariance_type : "full", "tied", "diag" or "spherical"
    weight_concentration_prior_type : "dirichlet_process" or "dirichlet_distribution"
    weight_concentration_prior : float, optional
        Lower values favour fewer components. By default, 1 / n_components.
    mean_precision_prior : float, optional
        How many rows `mean_prior` is worth. By default, 1.
    mean_prior : array-like of shape (d,), optional
        By default, the mean of X.
    degrees_of_freedom_prior : float, optional
        Of the Wishart prior; more than d - 1. By default, d.
    covariance_prior : array-like or float, optional
        (d, d), or (d,) if "diag", or a number if "spherical". By default, that of X.

    Attributes
    ----------
    weight_concentration_ : ndarray of shape (k,), or a pair of them for the Dirichlet process
    mean_precision_ : ndarray of shape (k,)
    degrees_of_freedom_ : ndarray of shape (k,), or a float if "tied"
    weight_concentration_prior_, mean_precision_prior_, mean_prior_, degrees_of_freedom_prior_, covariance_prior_
        The priors that were used.
    lower_bound_ : float
        The variational bound, as a total and without its constant.
    """

    _density_attributes = (
        *Elliptical._density_attributes,
        "weight_concentration_",
        "mean_precision_",
        "degrees_of_freedom_",
    )
    _allowed: ClassVar[dict[str, Allowed]] = Elliptical._allowed | {
        "weight_concentration_prior_type": one_of("dirichlet_process", "dirichlet_distribution"),
        "weight_concentration_prior": NONE | POSITIVE,
        "mean_precision_prior": NONE | POSITIVE,
        "degrees_of_freedom_prior": NONE | POSITIVE,
    }

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        structure, columns, reg_covar = self._settings(source, continuing)
        return Bayesian(
            structure, columns, reg_covar, self._prior(source, structure, columns), source.summary.sample_size
        ), source

    def _prior(self, source: Source, structure: Structure, columns: Columns) -> Hyperparameters:
        d = structure.d
        one = structure._replace(k=1)
        dof = self.degrees_of_freedom_prior or d
        if dof <= d - 1:
            raise ValueError(
                f"degrees_of_freedom_prior must be above {d - 1}, one less than the columns, but is {dof}."
            )
        mean, covariance = data_moments(source, one, columns)
        if self.mean_prior is not None:
            mean[:] = as_parameter(self.mean_prior, "mean_prior", (d,))
        if self.covariance_prior is not None:
            shape = one.public_shape if one.name == "tied" else one.public_shape[1:]
            given = as_parameter(self.covariance_prior, "covariance_prior", shape)
            covariance[:] = as_definite(given.reshape(one.public_shape), "covariance_prior", one)
        process = self.weight_concentration_prior_type == "dirichlet_process"
        concentration = self.weight_concentration_prior or 1 / structure.k
        return Hyperparameters(process, concentration, self.mean_precision_prior or 1.0, dof, mean, covariance)

    def _objective_unit(self, source: Source) -> Array:
        return source.summary.sample_size

    def _attributes(self, family: Bayesian, parameters: Array, set_index: Array, source: Source) -> dict[str, Any]:
        found = super()._attributes(family, parameters, set_index, source)
        prior = family.hyperparameters
        tied = self.covariance_type == "tied"
        posterior = family.posterior(family.unpack(parameters)[0], set_index)
        covariance = family.structure._replace(k=1).to_public(prior.covariance[set_index])
        return found | {
            "weights_": posterior.weights().astype(found["weights_"].dtype),
            "weight_concentration_": posterior.concentration if prior.process else posterior.concentration[0],
            "mean_precision_": posterior.mean_precision,
            "degrees_of_freedom_": posterior.dof[:, 0] if tied else posterior.dof,
            "weight_concentration_prior_": np.full(len(set_index), prior.concentration),
            "mean_precision_prior_": np.full(len(set_index), prior.mean_precision),
            "degrees_of_freedom_prior_": np.full(len(set_index), prior.dof),
            "mean_prior_": prior.mean[set_index, 0],
            "covariance_prior_": covariance if tied else covariance[:, 0],
        }

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        kind = self.weight_concentration_prior_type
        return super()._record(attributes, source) | {"weight_concentration_prior_type": kind}

    def _as_batch(self, family: Any) -> Array:
        prior = getattr(self, "mean_precision_prior_", family.hyperparameters.mean_precision)
        counts = np.maximum(self._attribute("mean_precision_", (family.k,)) - prior, 0)[None]
        return family.pack(counts / counts.sum(), *self._parameters()[1:])

    def _normals(self, want: int) -> Normals:
        plain = super()._normals(want)
        k = len(self.weights_)
        concentration = tuple(self._attribute("weight_concentration_", (k,), (2, k)).reshape(-1, 1, k))
        dof = np.full((1, k), self._attribute("degrees_of_freedom_", (k,), ()))
        posterior = Posterior(concentration, self._attribute("mean_precision_", (k,))[None], dof)
        if want == sweep.SCORES:
            return posterior.predictive(self._structure(), plain.means, plain.factors, plain.inflation)
        return posterior.normals(plain.weights, plain.means, plain.factors, plain.inflation)

    def to_sklearn(self) -> mixture.BayesianGaussianMixture:
        """A plain scikit-learn model with the same posterior, for tools that dispatch on the exact type."""
        return self._as_plain(mixture.BayesianGaussianMixture)

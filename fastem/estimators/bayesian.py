"""`BayesianGaussianMixture`."""

from typing import Any, ClassVar

import numpy as np
from sklearn import mixture

from ..checks import NONE, POSITIVE, Allowed, as_definite, as_parameter, one_of
from ..components.batches import Array
from ..components.columns import Columns
from ..components.structure import Structure
from ..components.variational import NormalWishart, Variational, data_moments
from ..fitted.base import Fitted
from ..fitted.elliptical import FittedPosterior
from ..models.mixing import Dirichlet, StickBreaking, VariationalMixing
from ..models.mixture import MixtureModel
from ..sources.source import Source
from ..starts.seeding import VariationalSeeding
from . import elliptical
from .base import BaseMixture, Setup
from .fits import Attributes

_MIXINGS = {"dirichlet_process": StickBreaking, "dirichlet_distribution": Dirichlet}


class BayesianGaussianMixture(BaseMixture, mixture.BayesianGaussianMixture):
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

    _Fitted = FittedPosterior
    _allowed: ClassVar[dict[str, Allowed]] = {
        **BaseMixture._allowed,
        **elliptical.ALLOWED,
        "weight_concentration_prior_type": one_of(*_MIXINGS),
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

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        structure, columns, reg_covar = elliptical.arguments(self, source, previous if continuing else None)
        sample_size = source.summary.sample_size
        components = Variational(structure, columns, reg_covar, self._prior(source, structure, columns), sample_size)
        concentration = self.weight_concentration_prior or 1 / structure.k
        model = MixtureModel(components, _MIXINGS[self.weight_concentration_prior_type](concentration, sample_size))
        return Setup(model, VariationalSeeding(model), source)

    def _prior(self, source: Source, structure: Structure, columns: Columns) -> NormalWishart:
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
        return NormalWishart(mean, self.mean_precision_prior or 1.0, covariance, dof)

    def _objective_unit(self, source: Source) -> Array:
        return source.summary.sample_size

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        components = model.components
        mixing = model.mixing
        assert isinstance(components, Variational) and isinstance(mixing, VariationalMixing)
        every_set = np.arange(len(parameters))
        posterior = mixing.posterior(model.weights(parameters), every_set)
        confidence = components.confidence(model.weights(parameters), every_set)
        prior = components.normal_wishart
        prior_covariance = components.structure._replace(k=1).to_public(prior.covariance)
        tied = self.covariance_type == "tied"

        attributes = elliptical.attributes(model, parameters, source)
        attributes["fitted_settings_"]["weight_concentration_prior_type"] = self.weight_concentration_prior_type
        return attributes | {
            "weights_": mixing.expected_weights(posterior).astype(attributes["weights_"].dtype),
            "weight_concentration_": posterior[0] if isinstance(mixing, Dirichlet) else posterior,
            "mean_precision_": confidence.mean_precision,
            "degrees_of_freedom_": confidence.dof[:, 0] if tied else confidence.dof,
            "weight_concentration_prior_": mixing.concentration,
            "mean_precision_prior_": prior.mean_precision,
            "degrees_of_freedom_prior_": prior.dof,
            "mean_prior_": prior.mean[:, 0],
            "covariance_prior_": prior_covariance if tied else prior_covariance[:, 0],
        }

    def to_sklearn(self) -> mixture.BayesianGaussianMixture:
        """A plain scikit-learn model with the same posterior, for tools that dispatch on the exact type."""
        return elliptical.as_plain(self._fitted(), mixture.BayesianGaussianMixture)

"""`Mixture`, for any exponential family, and the three mixtures of counts."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..checks import Allowed
from ..components.batches import Array, Named
from ..components.distributions import Bernoulli, ExponentialFamily, Multinomial, Poisson
from ..components.exponential import Exponential, UsedColumns
from ..components.prior import Prior
from ..fitted.base import Fitted
from ..fitted.exponential import (
    FittedExponential,
    FittedMultinomial,
    as_statistics,
    input_rules,
    mean_log_bases,
    used_columns,
)
from ..limits import require_room
from ..models.mixture import MixtureModel
from ..sources.source import Rows, Source
from ..sources.validation import InputRules
from ..starts.seeding import Seeding
from .base import Setup
from .fits import Attributes
from .inputs import initial_weights_and_means
from .updating import UpdatingMixture


def _stored_columns(rows: Rows) -> Array:
    return np.unique(rows.x.indices)


def _columns(positions: Array, x: Any) -> Any:
    return x[:, positions]


class ExponentialMixture(UpdatingMixture):
    """A mixture on the linear kernel."""

    family: ExponentialFamily
    weights_init: Any
    means_init: Any

    _Fitted: ClassVar[type[FittedExponential]] = FittedExponential
    _failure = "A component left the family: `natural` gave NaN or infinity for its mean statistics."

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        weights_init: Any = None,
        means_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        shrinkage: float | str = "auto",
    ) -> None:
        self._store(locals())

    def _input_rules(self) -> InputRules:
        return input_rules(self.family, self.n_jobs)

    def _fitted(self) -> FittedExponential:
        """Its rows are read by the family of the fit, even if the setting has changed."""
        self._require_supported()
        family = vars(self).get("fitted_settings_", {}).get("family", self.family)
        return self._Fitted(type(self).__name__, {"family": family} | vars(self), input_rules(family, self.n_jobs))

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        log_bases = mean_log_bases(self.family, source)
        source = as_statistics(self.family, source)
        k = int(self.n_components)
        m = source.summary.n_features
        require_room(k, m, k * m)
        given = self._initial_values(k, m)
        if isinstance(previous, FittedExponential):
            previous.require_statistics(m)
        used = self._used_columns(source, given.get("means") if previous is None else previous.means)
        if used.positions is not None:
            source = source.transformed(partial(_columns, used.positions))
        if "means" in given:
            given["means"] = used.narrowed(given["means"])
        model = MixtureModel(Exponential(self.family, k, used, log_bases))
        return Setup(model, Seeding(model, given), source)

    def _used_columns(self, source: Source, first_means: Array | None) -> UsedColumns:
        """Only those of sparse counts that a fit needs, if they are few."""
        width = source.summary.n_features
        if not (source.summary.sparse and isinstance(self.family, Poisson | Bernoulli)):
            return UsedColumns(width)
        positions = source.reduce(_stored_columns, np.union1d)
        if first_means is not None:
            positions = np.union1d(positions, np.flatnonzero(first_means.any(axis=0)))
        return UsedColumns(width, positions if 0 < 2 * len(positions) < width else None)

    def _initial_values(self, k: int, m: int) -> Named:
        given = initial_weights_and_means(self, k, m)
        low, high = self.family.bounds
        if "means" in given and (given["means"].min() < low or given["means"].max() > high):
            raise ValueError(f"means_init must lie between {low} and {high}.")
        return given

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        named = model.unpack(parameters)
        means = used_columns(model).widened(named["means"])
        return {"weights_": named["weights"], "means_": means, "fitted_settings_": {}}

    def _prior_attributes(self, model: MixtureModel, prior: Prior | None, log_prior: Array) -> Attributes:
        wide = prior and prior._replace(targets=used_columns(model).widened(prior.targets))
        return super()._prior_attributes(model, wide, log_prior)

    def _n_parameters(self) -> int:
        fitted = self._fitted()
        return fitted.k - 1 + fitted.k * fitted.family.n_parameters(fitted.d)


class Mixture(ExponentialMixture):
    """A mixture of your own exponential family, on the fused kernel.

    Parameters and attributes not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    family : ExponentialFamily
    means_init : array-like of shape (k, n_statistics), optional

    Attributes
    ----------
    means_ : ndarray of shape (k, n_statistics)
        The mean of the family's sufficient statistics in each component.
    """

    _allowed: ClassVar[dict[str, Allowed]] = ExponentialMixture._allowed | {
        "family": Allowed("an instance of ExponentialFamily", lambda value: isinstance(value, ExponentialFamily))
    }

    def __init__(
        self,
        family: ExponentialFamily,
        n_components: int = 1,
        *,
        tol: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        weights_init: Any = None,
        means_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        shrinkage: float | str = "auto",
    ) -> None:
        self._store(locals())

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        return super()._attributes(model, parameters, source) | {"fitted_settings_": {"family": self.family}}


class PoissonMixture(ExponentialMixture):
    """A mixture of independent Poisson counts, dense or sparse. `means_` (k, d) holds the rates.

    Its parameters are `GaussianMixture`'s, less those about covariances.
    """

    family = Poisson()


class BernoulliMixture(ExponentialMixture):
    """A mixture of independent values of 0 or 1, dense or sparse. `means_` (k, d) holds the probabilities of 1.

    Its parameters are `GaussianMixture`'s, less those about covariances.
    """

    family = Bernoulli()


class MultinomialMixture(ExponentialMixture):
    """A mixture of multinomial counts, dense or sparse. Rows may have different totals.

    `means_` (k, d) holds the probabilities of the categories, and `n_trials_` (k,) each component's mean
    total, which `sample` rounds. Its parameters are `GaussianMixture`'s, less those about covariances.
    """

    family = Multinomial()
    _Fitted = FittedMultinomial

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        counts = model.unpack(parameters)["means"]
        probabilities = used_columns(model).widened(Multinomial.probabilities(counts))
        attributes = super()._attributes(model, parameters, source)
        return attributes | {"means_": probabilities, "n_trials_": counts.sum(axis=2)}

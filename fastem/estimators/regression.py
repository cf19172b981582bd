"""`RegressionMixture`."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from ..checks import FLAG, Allowed, one_of
from ..components.batches import Array
from ..components.design import Design
from ..components.regressions import Baseline, Regressions
from ..components.responses import RESPONSES
from ..fitted.base import Fitted
from ..fitted.regression import FittedRegression, with_response
from ..limits import require_room
from ..models.mixture import MixtureModel
from ..sources.source import Source
from ..sources.validation import InputRules
from ..starts.seeding import TableSeeding
from . import covariates
from .base import Setup
from .fits import Attributes
from .likelihood import LikelihoodMixture

SPARE_ROWS = 3  # in a random start's handful, beyond one for each slope


class RegressionMixture(LikelihoodMixture):
    """A mixture of linear, Poisson or logistic regressions of y on X.

    `fit` takes the keywords `offset`, which is added to every component's linear predictor; `trials`, for a binomial
    y, which is by default 0 or 1; and `covariates`, of which the weights are then a multinomial logit. Every method
    on rows takes the same. Parameters and attributes not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    family : "gaussian", "poisson" or "binomial"
        With the identity, log or logit link.
    fit_intercept : bool

    Attributes
    ----------
    coef_ : ndarray of shape (k, d)
    intercept_ : ndarray of shape (k,)
    scale_ : ndarray of shape (k,)
        Only if Gaussian: the standard deviation of each component's residuals.
    covariate_intercept_, covariate_coef_, covariate_names_in_
        As for `LatentClassMixture`.
    """

    family: str
    fit_intercept: bool

    _Fitted = FittedRegression
    _optional = ("scale_", *covariates.ATTRIBUTES)
    _failure = "A component's predictions overflowed. Check the offset, or leave shrinkage at 'auto'."
    _allowed: ClassVar[dict[str, Allowed]] = LikelihoodMixture._allowed | {
        "family": one_of(*RESPONSES),
        "fit_intercept": FLAG,
    }

    def __init__(
        self,
        n_components: int = 1,
        family: str = "gaussian",
        fit_intercept: bool = True,
        *,
        tol: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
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
        return InputRules(n_jobs=self.n_jobs, arrays=("y", "offset", "trials", "covariates"))

    def _fitted(self) -> FittedRegression:
        fitted = super()._fitted()
        assert isinstance(fitted, FittedRegression)
        return fitted

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        k = int(self.n_components)
        d = source.summary.n_features
        require_room(k, d, k * (d + 1) ** 2)
        if isinstance(previous, FittedRegression):
            previous.require_arrays(source.summary)
        is_shrunk = self._shrinkage() != 0
        response = RESPONSES[self.family]
        source = source.mapped(partial(with_response, response))
        design = Design.measured(source, slice(d), self.fit_intercept)
        components = Regressions(k, response, design, Baseline.measured(response, source, d, k, is_shrunk))
        model = MixtureModel(components, covariates.mixing_for(source, components.d, is_shrunk))
        return Setup(model, TableSeeding(model, d + SPARE_ROWS), source)

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        components = model.components
        assert isinstance(components, Regressions)
        named = model.unpack(parameters)
        inputs = components.design.inputs(named["coefficients"], np.arange(len(parameters)))
        attributes = covariates.mixing_attributes(model, parameters) | {
            "coef_": inputs["natural"],
            "intercept_": inputs["intercepts"],
            "fitted_settings_": {"family": self.family, "fit_intercept": self.fit_intercept},
        }
        return attributes | ({"scale_": np.sqrt(named["variances"])} if components.response.has_scale else {})

    def _n_parameters(self) -> int:
        fitted = self._fitted()
        own = fitted.d + bool(fitted.setting("fit_intercept")) + fitted.response.has_scale
        return fitted.n_mixing_parameters() + fitted.k * own

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None, **arrays: Any) -> Self:
        """As for `GaussianMixture`, with the response y (n_samples,), and any `offset`, `trials` and `covariates`."""
        return self._fit(X, sample_weight, labels, arrays | {"y": y})

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None, **arrays: Any
    ) -> Array:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, sample_weight, labels=labels, **arrays).predict(X, **arrays)

    def predict(self, X: Any, **arrays: Any) -> Array:
        """The mean of each row's y, over all the components: shape (n_samples,)."""
        fitted = self._fitted()
        return self._for_rows(X, arrays, fitted, fitted.expected, ())

    def predict_proba(self, X: Any, y: Any = None, **arrays: Any) -> Array:
        """The probability of each component for each row, given its y: shape (n_samples, n_components)."""
        return super().predict_proba(X, y=y, **arrays)

    def predict_joint_log_proba(self, X: Any, y: Any = None, **arrays: Any) -> Array:
        """Log weight plus the log density of y, for each row and component."""
        return super().predict_joint_log_proba(X, y=y, **arrays)

    def score_samples(self, X: Any, y: Any = None, **arrays: Any) -> Array:
        """The log density of each row's y: shape (n_samples,)."""
        return super().score_samples(X, y=y, **arrays)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **arrays: Any) -> float:
        """The mean log density of y. It is not the R squared of other regressors."""
        return self._score(X, sample_weight, arrays | {"y": y})

    def bic(self, X: Any, y: Any = None, sample_weight: Any = None, **arrays: Any) -> float:  # type: ignore[override]
        """The Bayesian information criterion. Lower is better."""
        return super().bic(X, sample_weight, y=y, **arrays)

    def aic(self, X: Any, y: Any = None, sample_weight: Any = None, **arrays: Any) -> float:  # type: ignore[override]
        """Akaike's information criterion. Lower is better."""
        return super().aic(X, sample_weight, y=y, **arrays)

    def icl(self, X: Any, y: Any = None, sample_weight: Any = None, **arrays: Any) -> float:  # type: ignore[override]
        """The integrated completed likelihood. Lower is better."""
        return super().icl(X, sample_weight, y=y, **arrays)

    def sample_response(self, X: Any, random_state: Any = None, **arrays: Any) -> tuple[Array, Array]:
        """Draw a y for each row, and its component: shape (n_samples,) each."""
        fitted = self._fitted()
        rows = self._reader(fitted).rows("sample_response", X, **arrays)
        return fitted.draw(rows, self._generator(random_state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

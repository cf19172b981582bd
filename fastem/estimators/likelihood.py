"""What a mixture has if it maximises a likelihood: shrinkage, criteria and the bound."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from .. import criteria
from ..checks import NOT_NEGATIVE, Allowed, as_distribution, one_of
from ..components.batches import Array
from ..components.prior import Prior
from ..fitted.base import Fitted
from ..fitted.bound import Bound, evidence_bound
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..runner import Solution
from ..sources.source import Rows, Source
from .base import BaseMixture
from .fits import Attributes, Fits


def _log_densities(fitted: Fitted, rows: Rows) -> Array:
    """In float64, since a criterion multiplies their mean by the rows."""
    return fitted.evaluate(rows, sweep.SCORES).astype(float, copy=False)


def _classification_scores(fitted: Fitted, rows: Rows) -> Array:
    return fitted.evaluate(rows, sweep.LOG_JOINT).max(axis=1).astype(float, copy=False)


class LikelihoodMixture(BaseMixture):
    shrinkage: float | str
    log_prior_: float

    _allowed: ClassVar[dict[str, Allowed]] = BaseMixture._allowed | {"shrinkage": one_of("auto") | NOT_NEGATIVE}

    @abstractmethod
    def _n_parameters(self) -> int:
        """How many parameters were free. scikit-learn has this name too, and its users' subclasses override it."""

    def _free_parameters(self) -> int:
        return self.n_parameters_

    @property
    def n_parameters_(self) -> int:
        """How many parameters were free, as the criteria count them."""
        return int(self._n_parameters())

    def _shrinkage(self) -> float | None:
        if not isinstance(self.shrinkage, str):
            return float(self.shrinkage)
        has_own_ridge = not isinstance(getattr(self, "reg_covar", "auto"), str)
        return 0.0 if has_own_ridge else None

    def _fits(self, model: MixtureModel, source: Source, solution: Solution, fingerprint: Array) -> Fits:
        fits = super()._fits(model, source, solution, fingerprint)
        fits.attributes.update(self._prior_attributes(model, solution.prior, solution.log_prior))
        fits.attributes["log_likelihood_"] = solution.log_likelihood * source.summary.sample_size
        fits.attributes["fitted_settings_"]["asked_shrinkage"] = self._shrinkage()
        return fits

    def _prior_attributes(self, model: MixtureModel, prior: Prior | None, log_prior: Array) -> Attributes:
        count = len(log_prior)
        return {
            "shrinkage_": np.zeros(count) if prior is None else prior.shrinkage,
            "pseudo_rows_": np.zeros((count, model.k)) if prior is None else prior.pseudo_rows(),
            "shrinkage_targets_": np.empty((count, 0)) if prior is None else prior.targets,
            "log_prior_": log_prior,
        }

    def _doubts(self, spikes: Array) -> Iterator[str]:
        yield from super()._doubts(spikes)
        if not self.weights_.all():
            yield (
                f"Components {np.flatnonzero(self.weights_ == 0).tolist()} are empty. X may have fewer distinct "
                "rows than components, or their start was far from every row."
            )

    def bic(self, X: Any, sample_weight: Any = None, **arrays: Any) -> float:
        """The Bayesian information criterion. Lower is better. Its n is the sample size: see `fit`."""
        mean, n = self._mean(X, sample_weight, arrays, _log_densities)
        return float(criteria.bic(mean, self._n_parameters(), n))

    def aic(self, X: Any, sample_weight: Any = None, **arrays: Any) -> float:
        """Akaike's information criterion. Lower is better."""
        mean, n = self._mean(X, sample_weight, arrays, _log_densities)
        return float(criteria.aic(mean, self._n_parameters(), n))

    def icl(self, X: Any, sample_weight: Any = None, **arrays: Any) -> float:
        """The integrated completed likelihood: BIC, with each row given to its best component. Lower is better."""
        mean, n = self._mean(X, sample_weight, arrays, _classification_scores)
        return float(criteria.bic(mean, self._n_parameters(), n))

    def elbo(self, X: Any, responsibilities: Any = None, sample_weight: Any = None, **arrays: Any) -> Bound:
        """The evidence lower bound and its parts, for a distribution q over each row's component.

        `responsibilities` (n_samples, n_components) is q, which by default is the posterior.
        Returns `log_likelihood`, `elbo`, `expected_log_joint`, `entropy` and `kl`, as totals.
        """
        fitted = self._fitted()
        rows = self._reader(fitted).rows("elbo", X, weights=sample_weight, **arrays)
        if responsibilities is not None:
            shape = rows.summary.n_rows, fitted.n_outcomes
            responsibilities = as_distribution(responsibilities, "responsibilities", shape)
        with np.errstate(all="ignore"):
            return evidence_bound(fitted, rows, responsibilities)

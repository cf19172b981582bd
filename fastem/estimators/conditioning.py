"""A Gaussian mixture as a distribution: marginals, conditionals, regression and imputation."""

from typing import Any, Self

import numpy as np

from ..families import conditionals
from ..families.conditionals import Regression
from ..families.family import Array
from ..families.structure import Structure
from ..kernels import sweep
from ..sources.source import Rows
from ..sources.validation import Rules, as_rows
from .elliptical import Elliptical
from .inference import generator
from .parameters import as_definite, as_distribution, as_parameter, as_positions, inverted


class Conditioning(Elliptical):
    @classmethod
    def from_parameters(
        cls, weights: Any, means: Any, covariances: Any, covariance_type: str = "full", **settings: Any
    ) -> Self:
        """The mixture with these weights (k,), means (k, d) and covariances, shaped as `covariances_` would be."""
        if np.ndim(means) != 2:
            raise ValueError(f"means must have shape (k, d), but has {np.shape(means)}.")
        k, d = np.shape(means)
        model = cls(k, covariance_type=covariance_type, **settings)
        with model._all_or_nothing():
            structure = Structure.named(covariance_type, k, d)
            weights, means = as_distribution(weights, "weights", (k,)), as_parameter(means, "means", (k, d))
            covariances = as_definite(covariances, "covariances", structure)
            found = model._public(structure, weights[None], means[None], covariances)
        model.__dict__.update({name: values[0].copy() for name, values in found.items()}, n_features_in_=d)
        return model

    def _indices(self, columns: Any) -> Array:
        """Column positions, from positions or names."""
        self._require_fitted()
        return as_positions(columns, list(getattr(self, "feature_names_in_", range(self._width()))))

    def _others(self, given: Array) -> Array:
        if len(given) == self._width():
            raise ValueError("columns must leave at least one column to predict.")
        return np.setdiff1d(np.arange(self._width()), given)

    def _over(self, columns: Array, weights: Array, means: Array, covariances: Array) -> Self:
        """A mixture over some of the columns, with this one's names and settings."""
        settings = {name: getattr(self, name) for name in ("random_state", "n_jobs", "missing")}
        model = self.from_parameters(weights, means, covariances, **settings)
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_[columns]
        return model

    def marginal(self, columns: Any) -> Self:
        """The mixture of these columns alone, which are positions or names."""
        kept = self._indices(columns)
        return self._over(
            kept, self.weights_, np.asarray(self.means_)[:, kept], self._matrices()[:, kept[:, None], kept]
        )

    def _given(self, columns: Any, X: Any) -> tuple[Array, Array, Self, Rows]:
        """The given and the other columns, the marginal of the given ones, and X's rows."""
        given, marginal = self._indices(columns), self.marginal(columns)
        if not hasattr(X, "columns"):
            marginal.__dict__.pop("feature_names_in_", None)
        rules = Rules(gaps_advice="Use impute for rows with missing values.", n_jobs=self.n_jobs)
        return given, self._others(given), marginal, marginal._rows(X, None, rules, "regress")

    def condition(self, columns: Any, values: Any) -> Self:
        """The mixture of the other columns, in their order, given one value for each of these."""
        given, others, marginal, rows = self._given(columns, np.reshape(values, (1, -1)))
        slopes, covariances = conditionals.regressions(self._matrices(), given, others)
        means = conditionals.conditional_means(self._parameters()[1][0], slopes, given, others, rows.matrix())
        with np.errstate(all="ignore"):
            return self._over(others, marginal._evaluate(rows, sweep.PROBABILITIES)[0], means[:, 0], covariances)

    def regress(self, columns: Any, X: Any) -> Regression:
        """The mean (n, m) and covariance (n, m, m) of the other m columns, given rows X of these columns."""
        given, others, marginal, rows = self._given(columns, X)
        (slopes, covariances), means = (
            conditionals.regressions(self._matrices(), given, others),
            self._parameters()[1][0],
        )
        n, m = rows.summary.n_rows, len(others)
        result = Regression(np.empty((n, m)), np.empty((n, m, m)))
        with np.errstate(all="ignore"):
            for span, piece in rows.pieces(4 * means.size):
                parts = conditionals.conditional_means(means, slopes, given, others, piece.matrix())
                result.mean[span], result.covariance[span] = conditionals.collapse(
                    marginal._evaluate(piece, sweep.PROBABILITIES), parts, covariances
                )
        return result

    def impute(self, X: Any, draw: bool = False, random_state: Any = None) -> Array:
        """A copy of X with each NaN replaced by its conditional mean, or by a draw from its conditional distribution.

        `random_state` seeds the draws, and by default is the model's.
        """
        self._require_fitted()
        rows = self._rows(X, None, self._rules()._replace(gaps=True), "impute")
        rng = generator(self.random_state if random_state is None else random_state) if draw else None
        filled, means, precisions = rows.matrix().copy(), self._parameters()[1][0], inverted(self._matrices()[None])[0]
        gaps = np.isnan(filled).sum(axis=1)
        with np.errstate(all="ignore"):
            for m in np.unique(gaps[gaps > 0]):
                alike = np.flatnonzero(gaps == m)
                for span, piece in as_rows(filled[alike], Rules(gaps=True, n_jobs=self.n_jobs)).pieces(
                    means.size + len(means) * m * m
                ):
                    shares = self._evaluate(piece, sweep.PROBABILITIES)
                    filled[alike[span]] = conditionals.fill_gaps(piece.matrix(), shares, means, precisions, rng)
        return filled

"""A Gaussian mixture as a distribution: marginals, conditionals, regression and imputation."""

from typing import Any, Self

import numpy as np

from ..families import conditionals
from ..families.conditionals import Conditionals, Regression
from ..families.family import Array
from ..families.structure import Structure
from ..kernels import sweep
from ..sources.source import Rows
from ..sources.validation import InputRules, as_rows
from .elliptical import Elliptical
from .fitting import attributes_of
from .inference import generator
from .limits import require_room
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
            weights = as_distribution(weights, "weights", (k,))
            means = as_parameter(means, "means", (k, d))
            covariances = as_definite(covariances, "covariances", structure)
            found = model._public(structure, weights[None], means[None], covariances)
        found["fitted_settings_"] = model._covariance_record(found)
        model.__dict__.update(attributes_of(found, 0), n_features_in_=d)
        return model

    def _indices(self, columns: Any) -> Array:
        """Column positions, from positions or names."""
        self._require_fitted()
        return as_positions(columns, list(getattr(self, "feature_names_in_", range(self._width()))))

    def _others(self, given: Array) -> Array:
        if len(given) == self._width():
            raise ValueError("columns must leave at least one column to predict.")
        return np.setdiff1d(np.arange(self._width()), given)

    def _over(self, columns: Array, weights: Array, means: Array, covariances: Array, kind: str = "full") -> Self:
        """A mixture over some of the columns, with this one's names and settings."""
        settings = {name: getattr(self, name) for name in ("random_state", "n_jobs", "missing")}
        if kind == "full":
            covariances = np.broadcast_to(covariances, (len(weights), *covariances.shape[1:]))
        model = self.from_parameters(weights, means, covariances, kind, **settings)
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_[columns]
        return model

    def _block(self, columns: Array) -> Array:
        """These columns' covariance matrices, for a result that has one for each component."""
        k = len(self.weights_)
        require_room(k, len(columns), k * len(columns) ** 2)
        return self._covariances_between(columns, columns)

    def marginal(self, columns: Any) -> Self:
        """The mixture of these columns alone, which are positions or names."""
        kept = self._indices(columns)
        return self._over(kept, self.weights_, np.asarray(self.means_)[:, kept], self._block(kept))

    def _given(self, columns: Any, X: Any) -> tuple[Array, Self, Rows, Conditionals]:
        """The other columns; the marginal of the given ones, and X's rows; and how the others depend on them."""
        given = self._indices(columns)
        means = self._parameters()[1][0]
        others = self._others(given)
        covariances = self._block(others)
        if self._structure().diagonal:
            marginal = self._over(given, self.weights_, means[:, given], self._variances()[:, given], "diag")
            slopes = None
        else:
            inputs = self._covariances_between(given, given)
            kind, public = ("tied", inputs[0]) if len(inputs) == 1 else ("full", inputs)
            marginal = self._over(given, self.weights_, means[:, given], public, kind)
            slopes, covariances = conditionals.regressions(
                inputs, self._covariances_between(given, others), covariances
            )
        if not hasattr(X, "columns"):
            marginal.__dict__.pop("feature_names_in_", None)
        rules = InputRules(missing_advice="Use impute for rows with missing values.", n_jobs=self.n_jobs)
        dependence = Conditionals(means[:, given], means[:, others], slopes, covariances)
        return others, marginal, marginal._rows(X, None, rules, "regress"), dependence

    def _one_row(self, columns: Any, values: Any) -> Any:
        """The values as one row. Those of a Series or a dict are matched to the columns by name."""
        if hasattr(values, "columns"):
            return values
        labels = list(values.keys()) if hasattr(values, "keys") else []
        if not any(isinstance(label, str) for label in labels):
            return [np.ma.ravel(list(values.values()) if isinstance(values, dict) else values)]
        if not hasattr(self, "feature_names_in_"):
            return [[values[label] for label in labels]]
        names = self.feature_names_in_[self._indices(columns)].tolist()
        if set(labels) != set(names):
            raise ValueError(f"values are named {labels}, but the columns are {names}.")
        return [[values[name] for name in names]]

    def condition(self, columns: Any, values: Any) -> Self:
        """The mixture of the other columns, in their order, given one value for each of these."""
        others, marginal, rows, dependence = self._given(columns, self._one_row(columns, values))
        if rows.summary.n_rows != 1:
            raise ValueError(f"condition takes one row of values, but not {rows.summary.n_rows}. Use regress for more.")
        with np.errstate(all="ignore"):
            weights = marginal._evaluate(rows, sweep.PROBABILITIES)[0]
        return self._over(others, weights, dependence.means(rows.matrix())[:, 0], dependence.covariances)

    def regress(self, columns: Any, X: Any) -> Regression:
        """The mean (n, m) and covariance (n, m, m) of the other m columns, given rows X of these columns."""
        others, marginal, rows, dependence = self._given(columns, X)
        n = rows.summary.n_rows
        m = len(others)
        result = Regression(np.empty((n, m)), np.empty((n, m, m)))
        with np.errstate(all="ignore"):
            for span, piece in rows.pieces(4 * np.size(self.means_)):
                shares = marginal._evaluate(piece, sweep.PROBABILITIES)
                result.mean[span], result.covariance[span] = dependence.collapsed(piece.matrix(), shares)
        return result

    def impute(self, X: Any, draw: bool = False, random_state: Any = None) -> Array:
        """A copy of X with each NaN replaced by its conditional mean, or by a draw from its conditional distribution.

        `random_state` seeds the draws, and by default is the model's.
        """
        self._require_fitted()
        rows = self._rows(X, None, self._input_rules()._replace(missing=True), "impute")
        rng = generator(self.random_state if random_state is None else random_state) if draw else None
        filled = rows.matrix().copy()
        means = self._parameters()[1][0]
        precisions = inverted(self._block(np.arange(means.shape[1]))[None])[0]
        missing = np.isnan(filled).sum(axis=1)
        with np.errstate(all="ignore"):
            for m in np.unique(missing[missing > 0]):
                alike = np.flatnonzero(missing == m)
                for span, piece in as_rows(filled[alike], InputRules(missing=True, n_jobs=self.n_jobs)).pieces(
                    means.size + len(means) * m * m
                ):
                    shares = self._evaluate(piece, sweep.PROBABILITIES)
                    filled[alike[span]] = conditionals.fill_missing(piece.matrix(), shares, means, precisions, rng)
        return filled

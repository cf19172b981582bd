"""A fitted Gaussian mixture as a distribution: marginals, conditionals, regression and imputation."""

from typing import Any

import numpy as np

from ..checks import as_positions
from ..components import conditionals
from ..components.batches import Array
from ..components.conditionals import Conditionals, Regression
from ..components.forms import MATRICES
from ..fitted.covariates import draw_choices
from ..fitted.elliptical import FittedGaussian
from ..kernels import sweep
from ..limits import require_room
from ..sources.source import Rows
from ..sources.validation import InputRules
from .inputs import Reader


class Distribution:
    """The mixtures that it returns are estimators like the one that it is given."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.fitted: FittedGaussian = estimator._fitted()
        self.fitted.require_no_noise("A marginal or conditional distribution")
        self.names = self.fitted.attributes.get("feature_names_in_")

    def marginal(self, columns: Any) -> Any:
        kept = self._positions(columns)
        return self._mixture(kept, self.fitted.weights, self.fitted.means[:, kept], self._matrices(kept))

    def condition(self, columns: Any, values: Any) -> Any:
        given, others = self._split(columns)
        marginal, rows = self._marginal_and_rows(given, self._one_row(given, values))
        if rows.summary.n_rows != 1:
            raise ValueError(f"condition takes one row of values, but not {rows.summary.n_rows}. Use regress for more.")
        dependence = self._dependence(given, others)
        with np.errstate(all="ignore"):
            weights = marginal.evaluate(rows, sweep.PROBABILITIES)[0]
        return self._mixture(others, weights, dependence.means(rows.matrix())[:, 0], dependence.covariances)

    def regress(self, columns: Any, X: Any) -> Regression:
        given, others = self._split(columns)
        dependence = self._dependence(given, others)
        marginal, rows = self._marginal_and_rows(given, X)
        n = rows.summary.n_rows
        m = len(others)
        result = Regression(np.empty((n, m)), np.empty((n, m, m)))
        with np.errstate(all="ignore"):
            for span, piece in rows.pieces(4 * self.fitted.means.size):
                shares = marginal.evaluate(piece, sweep.PROBABILITIES)
                result.mean[span], result.covariance[span] = dependence.collapsed(piece.matrix(), shares)
        return result

    def impute(self, X: Any, rng: np.random.Generator | None) -> Array:
        fitted = self.fitted
        rows = Reader(self.estimator, fitted.rules._replace(missing=True), fitted.d).rows("impute", X)
        filled = rows.matrix().copy()
        with np.errstate(all="ignore"):
            (self._fill_independent if fitted.structure.diagonal else self._fill_correlated)(rows, filled, rng)
        return filled

    def _fill_independent(self, rows: Rows, filled: Array, rng: np.random.Generator | None) -> None:
        fitted = self.fitted
        for span, piece in rows.pieces(fitted.k + 2 * fitted.d):
            shares = fitted.evaluate(piece, sweep.PROBABILITIES)
            if rng is None:
                guesses = shares @ fitted.means
            else:
                chosen = draw_choices(shares, len(shares), rng)
                guesses = rng.normal(fitted.means[chosen], np.sqrt(fitted.variances())[chosen])
            np.copyto(filled[span], guesses, where=np.isnan(filled[span]))

    def _fill_correlated(self, rows: Rows, filled: Array, rng: np.random.Generator | None) -> None:
        fitted = self.fitted
        precisions = MATRICES.inverted(self._matrices(np.arange(fitted.d))[None])[0]
        missing = np.isnan(filled).sum(axis=1)
        for count in np.unique(missing[missing > 0]):
            alike = np.flatnonzero(missing == count)
            for span, piece in rows.take(alike).pieces(fitted.k * (fitted.d + count**2)):
                shares = fitted.evaluate(piece, sweep.PROBABILITIES)
                filled[alike[span]] = conditionals.fill_missing(piece.matrix(), shares, fitted.means, precisions, rng)

    def _positions(self, columns: Any) -> Array:
        return as_positions(columns, list(range(self.fitted.d) if self.names is None else self.names))

    def _split(self, columns: Any) -> tuple[Array, Array]:
        """The positions of these columns, and of the others."""
        given = self._positions(columns)
        if len(given) == self.fitted.d:
            raise ValueError("columns must leave at least one column to predict.")
        return given, np.setdiff1d(np.arange(self.fitted.d), given)

    def _matrices(self, columns: Array) -> Array:
        """These columns' covariance matrices, for a result that has one for each component."""
        k = self.fitted.k
        require_room(k, len(columns), k * len(columns) ** 2)
        return self.fitted.covariances_between(columns, columns)

    def _mixture(self, columns: Array, weights: Array, means: Array, covariances: Array, kind: str = "full") -> Any:
        """A mixture over some of the columns, with this one's names and settings."""
        settings = {name: getattr(self.estimator, name) for name in ("random_state", "n_jobs", "missing")}
        if kind == "full":
            covariances = np.broadcast_to(covariances, (len(weights), *covariances.shape[1:]))
        mixture = self.estimator.from_parameters(weights, means, covariances, kind, **settings)
        if self.names is not None:
            mixture.feature_names_in_ = self.names[columns]
        return mixture

    def _marginal_and_rows(self, given: Array, X: Any) -> tuple[FittedGaussian, Rows]:
        """The mixture of the given columns, in its cheapest form, and X as rows of them."""
        fitted = self.fitted
        if fitted.structure.diagonal:
            kind = "diag"
            covariances = fitted.variances()[:, given]
        else:
            kind = "tied" if fitted.structure.tied else "full"
            covariances = fitted.covariances_between(given, given)
            covariances = covariances[0] if fitted.structure.tied else covariances
        marginal = self._mixture(given, fitted.weights, fitted.means[:, given], covariances, kind)
        if self.names is not None and not hasattr(X, "columns"):
            del marginal.feature_names_in_
        rules = InputRules(missing_advice="Use impute for rows with missing values.", n_jobs=fitted.rules.n_jobs)
        return marginal._fitted(), Reader(marginal, rules, len(given)).rows("regress", X)

    def _dependence(self, given: Array, others: Array) -> Conditionals:
        fitted = self.fitted
        slopes = None
        covariances = self._matrices(others)
        if not fitted.structure.diagonal:
            inputs = fitted.covariances_between(given, given)
            between = fitted.covariances_between(given, others)
            slopes, covariances = conditionals.regressions(inputs, between, covariances)
        return Conditionals(fitted.means[:, given], fitted.means[:, others], slopes, covariances)

    def _one_row(self, given: Array, values: Any) -> Any:
        """The values as one row. Those of a Series or a dict are matched to the columns by name."""
        if hasattr(values, "columns"):
            return values
        keys = list(values.keys()) if hasattr(values, "keys") else []
        if not any(isinstance(key, str) for key in keys):
            return [np.ma.ravel(list(values.values()) if isinstance(values, dict) else values)]
        if self.names is None:
            return [[values[key] for key in keys]]
        names = self.names[given].tolist()
        if set(keys) != set(names):
            raise ValueError(f"values are named {keys}, but the columns are {names}.")
        return [[values[name] for name in names]]

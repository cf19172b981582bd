"""`GaussianMixture`."""

from collections.abc import Collection
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import mixture

from ..families import conditionals
from ..families.conditionals import Regression
from ..families.family import Array, Family
from ..families.gaussian import Gaussian
from ..families.structure import CODES, NAMES, ONE_COLUMN_CODES, Structure
from ..kernels import sweep
from ..sources.source import Rows, Source
from ..sources.validation import Rules, as_rows, grouped_by_pattern
from .elliptical import Elliptical
from .inference import generator
from .likelihood import MaximumLikelihood
from .parameters import Allowed, as_definite, as_distribution, as_parameter, inverted, one_of

_INITIAL = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


class GaussianMixture(Elliptical, MaximumLikelihood, mixture.GaussianMixture):
    """A Gaussian mixture fitted by EM: a drop-in for scikit-learn's.

    Parameters
    ----------
    n_components : int
        The number of components, k.
    covariance_type : str
        "full", "tied", "diag" or "spherical"; or one of mclust's codes, for which covariances are (k, d, d).
    tol : float or "auto"
        Stop when a plain step changes the mean log-likelihood by less than this. "auto" stops when the
        gain still to come is negligible.
    reg_covar : float or "auto"
        Added to every variance. "auto" follows each column's scale within its clusters.
    max_iter : int
        The most iterations, after the start is chosen.
    n_init : int
        How many starts to fit. Fits without spikes come first, then the most likely.
    init_params : str
        "race" races unlike starts. "kmeans", "k-means++", "random" and "random_from_data" make one each.
    weights_init, means_init, precisions_init : array-like, optional
        Initial values, shaped like the fitted attributes.
    random_state : int, RandomState or Generator, optional
        Seeds the starts and `sample`.
    warm_start : bool
        Continue from the last fit.
    verbose : int
        1 shows a progress bar; 2 also prints a line every `verbose_interval` iterations.
    verbose_interval : int
        The iterations between reports.
    accelerate : bool
        Extrapolate EM's steps, keeping only those that do not lower the likelihood.
    n_jobs : int, optional
        The threads to use. By default, all that Numba is allowed.
    missing : "raise" or "marginalize"
        Whether NaN cells are an error or latent variables.
    fixed : collection of str
        Which of "weights", "means" and "covariances" stay at their initial values.

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
    means_ : ndarray of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        (k, d, d); or (d, d) if "tied", (k, d) if "diag", and (k,) if "spherical".
    reg_covar_ : ndarray of shape (d,)
        What was added to each column's variances.
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last M-step.
    lower_bounds_ : list of float
        The same after each iteration.
    n_samples_seen_ : float
        The total weight of the rows fitted.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        The column names, if X had any.
    """

    missing: str
    fixed: Collection[str]

    _allowed: ClassVar[dict[str, Allowed]] = Elliptical._allowed | {
        "covariance_type": one_of(*NAMES, *CODES, *ONE_COLUMN_CODES),
        "missing": one_of("raise", "marginalize"),
        "fixed": Allowed(
            f"a tuple of some of {tuple(_INITIAL)}",
            lambda value: isinstance(value, tuple | list | set | frozenset) and all(name in _INITIAL for name in value),
        ),
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        missing: str = "raise",
        fixed: Collection[str] = (),
    ) -> None:
        self._store(locals())

    def _rules(self) -> Rules:
        advice = "To treat NaN cells as unobserved, set missing='marginalize'."
        return Rules(gaps=self.missing == "marginalize", gaps_advice=advice, n_jobs=self.n_jobs)

    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        family = Gaussian(*self._settings(source, continuing), self.fixed)
        if continuing or self._is_warm():
            return family, source
        family.given = self._initial_values(family.structure)
        for name in set(self.fixed) - family.given.keys():
            raise ValueError(f"fixed includes {name!r}, so {_INITIAL[name]} must be given.")
        return family, source

    def _point(self, family: Family) -> Array:
        return family.pack(*self._parameters())

    def _n_parameters(self) -> int:
        structure = self._structure()
        counts = {
            "weights": structure.k - 1,
            "means": structure.k * structure.d,
            "covariances": structure.n_parameters(),
        }
        return sum(count for name, count in counts.items() if name not in self.fixed)

    def _evaluate(self, rows: Rows, want: int) -> Array:
        if not rows.summary.has_gaps:
            return super()._evaluate(rows, want)
        rows, order = grouped_by_pattern(rows)
        grouped = super()._evaluate(rows, want)
        results = np.empty_like(grouped)
        results[order] = grouped
        return results

    def to_sklearn(self) -> mixture.GaussianMixture:
        """A plain scikit-learn model with the same density, for tools that dispatch on the exact type."""
        return self._as_plain(mixture.GaussianMixture)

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
        vars(model).update({name: values[0].copy() for name, values in found.items()}, n_features_in_=d)
        return model

    def _indices(self, columns: Any) -> Array:
        """Column positions, from positions or names."""
        self._require_fitted()
        d, names = self._width(), list(getattr(self, "feature_names_in_", ()))
        indices = []
        for column in [columns] if np.ndim(columns) == 0 else columns:
            if isinstance(column, str) and column in names:
                indices.append(names.index(column))
            elif isinstance(column, int | np.integer) and not isinstance(column, bool) and -d <= column < d:
                indices.append(column % d)
            else:
                raise ValueError(f"{column!r} is neither the position nor the name of one of the {d} columns.")
        if not indices or len(set(indices)) < len(indices):
            raise ValueError("columns must name at least one column, and none twice.")
        return np.array(indices)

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
            vars(marginal).pop("feature_names_in_", None)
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

"""`GaussianMixtureIC`."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from ..checks import NONE, Allowed, check_settings, one_of, whole
from ..components.batches import Array
from ..fitted.summary import Summary
from ..kernels.blas import serial_blas
from ..limits import ready_to_fit
from ..search import Search
from ..sources.sampling import fingerprints
from .gaussian import GaussianMixture
from .inputs import generator
from .progress import bar


def _one_or_more(rule: Allowed) -> Allowed:
    return Allowed(
        f"{rule.words}, or a list of such",
        lambda value: rule.holds(value) or (np.ndim(value) == 1 and len(value) > 0 and all(map(rule.holds, value))),
    )


def _from_winner(name: str) -> Callable[..., Any]:
    def method(self: "GaussianMixtureIC", X: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self._winner(), name)(X, *arguments, **options)

    method.__name__ = name
    method.__doc__ = f"`best_estimator_.{name}`."
    return method


class GaussianMixtureIC(DensityMixin, BaseEstimator):
    """Choose the number of components and the covariance structure by an information criterion.

    Parameters
    ----------
    n_components : int or list of int
    covariance_types : str or list of str, optional
        By default, all 14 structures, or "E" and "V" for one column.
    criterion : "bic", "aic" or "icl"
        Lower is better.
    shrinkage : float or "auto"
        As for `GaussianMixture`, but "auto" shrinks only a cell that overfits by more than a criterion allows for.
    random_state, n_jobs, verbose, missing, noise
        As for `GaussianMixture`.

    Attributes
    ----------
    best_estimator_ : GaussianMixture
    best_index_ : int
        Its row in `results_`.
    results_ : dict of ndarray
        The columns covariance_type, n_components, log_likelihood, n_parameters, bic, aic, icl, degenerate and skipped.
        A degenerate cell has a collapsed or empty component, or too few rows. A skipped one, on wide data, could not
        win and was not fitted. The figures of both are NaN.
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_components": _one_or_more(whole(1)),
        "covariance_types": NONE | _one_or_more(GaussianMixture._allowed["covariance_type"]),
        "criterion": one_of("bic", "aic", "icl"),
    } | {name: GaussianMixture._allowed[name] for name in ("n_jobs", "verbose", "missing", "shrinkage", "noise")}

    def __init__(
        self,
        n_components: int | Sequence[int] = (1, 2, 3, 4, 5, 6, 7, 8, 9),
        *,
        covariance_types: str | Sequence[str] | None = None,
        criterion: str = "bic",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        missing: str = "raise",
        shrinkage: float | str = "auto",
        noise: bool | float = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.criterion = criterion
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.missing = missing
        self.shrinkage = shrinkage
        self.noise = noise

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the cells of the grid, and then the leaders to `GaussianMixture`'s own tolerance."""
        check_settings(vars(self), self._allowed)
        shared = {name: getattr(self, name) for name in ("random_state", "n_jobs", "missing", "shrinkage", "noise")}
        winner = GaussianMixture(**shared)
        sizes = np.unique(np.atleast_1d(self.n_components))
        with np.errstate(all="ignore"), serial_blas():
            source = ready_to_fit(winner._fit_reader(None).source(X, weights=sample_weight), sizes[0])
            rng = generator(self.random_state)
            search = Search(source, self.covariance_types, sizes, winner._shrinkage(), self.noise, rng)
            with bar(len(search.structures), type(self).__name__, "cell", self.verbose) as shown:
                best = search.run(self.criterion, shown.update)
            winner.set_params(n_components=best.model.k, covariance_type=best.name)
            winner._publish(winner._fits(best.model, source, best.solution, fingerprints(source)).of(0))

        self.results_ = search.table()
        self.best_index_ = best.cell
        self.best_estimator_ = winner
        self.n_features_in_ = winner.n_features_in_
        if hasattr(winner, "feature_names_in_"):
            self.feature_names_in_ = winner.feature_names_in_
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _winner(self) -> GaussianMixture:
        check_is_fitted(self)
        return self.best_estimator_

    predict, predict_proba, score_samples = map(_from_winner, ("predict", "predict_proba", "score_samples"))
    predict_joint_log_proba, statistics, adapt = map(_from_winner, ("predict_joint_log_proba", "statistics", "adapt"))
    bic, aic, icl = map(_from_winner, ("bic", "aic", "icl"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """`best_estimator_.score`."""
        return self._winner().score(X, y, sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """`best_estimator_.sample`."""
        return self._winner().sample(n_samples, random_state)

    def cdf(self, x: Any) -> Array:
        """`best_estimator_.cdf`."""
        return self._winner().cdf(x)

    def ppf(self, q: Any) -> Array:
        """`best_estimator_.ppf`."""
        return self._winner().ppf(q)

    @property
    def n_parameters_(self) -> int:
        return self._winner().n_parameters_

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, sample_weight).predict(X)

    def summary(self) -> Summary:
        """The three best cells, and the winner's own summary."""
        winner = self._winner()
        results = self.results_
        values = results[self.criterion]
        leaders = [
            f"{results['covariance_type'][i]}, {results['n_components'][i]}: {values[i]:.2f}"
            for i in values.argsort()[:3]
        ]
        title = f"Lowest {self.criterion.upper()} of {len(values)} cells: {'; '.join(leaders)}"
        return Summary(f"{title}\n\n{winner.summary()}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "marginalize"
        return tags

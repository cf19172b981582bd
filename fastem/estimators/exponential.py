"""`Mixture`, for any exponential family, and the three mixtures of counts."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..families.distributions import Bernoulli, ExponentialFamily, Multinomial, Poisson
from ..families.exponential import Exponential
from ..families.family import FIRST_SET, Array, Family
from ..kernels import sweep
from ..sources.source import Rows, Source
from ..sources.validation import Rules
from .likelihood import MaximumLikelihood
from .parameters import Allowed, as_distribution, as_parameter


def _statistics(distribution: ExponentialFamily, x: Array) -> Array:
    statistics = np.asarray(distribution.statistics(x), float)
    if statistics.ndim != 2 or len(statistics) != len(x):
        raise ValueError(f"statistics must return one row for each of the {len(x)} rows, but gave {statistics.shape}.")
    if not np.isfinite(statistics).all():
        raise ValueError(f"X is outside the support of {type(distribution).__name__}: its statistics are not finite.")
    return statistics


def _log_bases(distribution: ExponentialFamily, rows: Rows) -> Array:
    """(sets, rows)."""
    sets, d = 1 if rows.summary.sparse else len(rows.x), rows.summary.n_features
    pieces = (
        piece.x if piece.x.ndim == 2 else piece.x.reshape(-1, d)
        for _, piece in rows.pieces(1 if rows.summary.sparse else 8 * d * sets)
    )
    return np.concatenate([np.reshape(distribution.log_base(x), (sets, -1)) for x in pieces], axis=1)


def _mean_log_base(distribution: ExponentialFamily, rows: Rows) -> Array:
    return (_log_bases(distribution, rows) * rows.row_weights()).sum(axis=1) / rows.summary.counted


class ExponentialMixture(MaximumLikelihood):
    """A mixture on the linear kernel."""

    family: ExponentialFamily
    weights_init: Any
    means_init: Any
    n_features_in_: int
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

    def _transforms(self) -> bool:
        return getattr(type(self.family), "statistics", None) is not ExponentialFamily.statistics

    def _rules(self) -> Rules:
        advice = "Only GaussianMixture(missing='marginalize') takes missing values."
        check = getattr(self.family, "check", None)
        return Rules(sparse=not self._transforms(), gaps_advice=advice, check_support=check, n_jobs=self.n_jobs)

    def _width(self) -> int:
        return self.n_features_in_ if self._transforms() else super()._width()

    def _swept(self, source: Any) -> Any:
        return source.transformed(partial(_statistics, self.family)) if self._transforms() else source

    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        bases, source = source.average(partial(_mean_log_base, self.family)), self._swept(source)
        family = Exponential(self.family, int(self.n_components), source.summary.n_features, bases)
        if self.weights_init is not None:
            family.given["weights"] = as_distribution(self.weights_init, "weights_init", (family.k,))
        if self.means_init is not None:
            means, (low, high) = as_parameter(self.means_init, "means_init", (family.k, family.d)), self.family.bounds
            if means.min() < low or means.max() > high:
                raise ValueError(f"means_init must lie between {low} and {high}.")
            family.given["means"] = means
        return family, source

    def _mean_statistics(self) -> Array:
        return np.asarray(self.means_, float)

    def _point(self, family: Family) -> Array:
        return family.pack(np.asarray(self.weights_)[None], self._mean_statistics()[None])

    def _attributes(self, family: Any, points: Array, sets: Array, source: Source) -> dict[str, Any]:
        return dict(zip(("weights_", "means_"), family.unpack(points), strict=True))

    def _n_parameters(self) -> int:
        k, m = np.shape(self.means_)
        return k - 1 + k * self.family.n_parameters(m)

    def _evaluate(self, rows: Rows, want: int) -> Array:
        family, swept = Exponential(self.family, len(self.means_), len(self.means_[0]), np.zeros(1)), self._swept(rows)
        results = swept.evaluate(family.job(self._point(family), FIRST_SET, swept.summary), want)[0]
        if want in (sweep.SCORES, sweep.LOG_JOINT):
            results.T[:] += _log_bases(self.family, rows)[0]
        return results

    def _sampler(self) -> Callable[[int, int, np.random.Generator], Array]:
        means = self._mean_statistics()
        return lambda k, count, rng: self.family.sample(means[k], count, rng)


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

    def _mean_statistics(self) -> Array:
        return super()._mean_statistics() * np.reshape(getattr(self, "n_trials_", 1.0), (-1, 1))

    def _attributes(self, family: Any, points: Array, sets: Array, source: Source) -> dict[str, Any]:
        weights, means = family.unpack(points)
        return {"weights_": weights, "means_": Multinomial.probabilities(means), "n_trials_": means.sum(axis=2)}

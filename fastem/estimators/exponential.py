"""`Mixture`, for any exponential family, and the three mixtures of counts."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ..families.distributions import Bernoulli, ExponentialFamily, Multinomial, Poisson
from ..families.exponential import Exponential
from ..families.family import FIRST_SET, Array, Family
from ..families.prior import Prior
from ..kernels import sweep
from ..sources.source import Rows, Source
from ..sources.validation import InputRules
from .likelihood import MaximumLikelihood
from .limits import require_room
from .parameters import Allowed, as_distribution, as_parameter


def _statistics(distribution: ExponentialFamily, x: Array) -> Array:
    statistics = np.asarray(distribution.statistics(x.astype(float, copy=False)), float)
    if statistics.ndim != 2 or len(statistics) != len(x):
        raise ValueError(f"statistics must return one row for each of the {len(x)} rows, but gave {statistics.shape}.")
    if not np.isfinite(statistics).all():
        raise ValueError(f"X is outside the support of {type(distribution).__name__}: its statistics are not finite.")
    return statistics


def _stored_columns(rows: Rows) -> Array:
    return np.unique(rows.x.indices)


def _columns(used: Array, x: Any) -> Any:
    return x[:, used]


def _log_bases(distribution: ExponentialFamily, rows: Rows) -> Array:
    """(sets, rows)."""
    n_sets = 1 if rows.summary.sparse else len(rows.x)
    d = rows.summary.n_features
    pieces = (
        piece.x if piece.x.ndim == 2 else piece.x.reshape(-1, d)
        for _, piece in rows.pieces(1 if rows.summary.sparse else 8 * d * n_sets)
    )
    return np.concatenate([np.reshape(distribution.log_base(x), (n_sets, -1)) for x in pieces], axis=1)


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

    def _distribution(self) -> ExponentialFamily:
        return self._as_fitted("family")

    def _transforms(self) -> bool:
        return getattr(type(self._distribution()), "statistics", None) is not ExponentialFamily.statistics

    def _input_rules(self) -> InputRules:
        check = getattr(self._distribution(), "check", None)
        return InputRules(sparse=not self._transforms(), check_support=check, n_jobs=self.n_jobs)

    def _width(self) -> int:
        return int(self._attribute("n_features_in_", ())) if self._transforms() else super()._width()

    def _swept(self, source: Any) -> Any:
        return source.transformed(partial(_statistics, self._distribution())) if self._transforms() else source

    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        bases = source.average(partial(_mean_log_base, self._distribution()))
        source = self._swept(source)
        k = int(self.n_components)
        m = source.summary.n_features
        require_room(k, m, k * m)
        given = self._initial_values(k, m)
        if continuing or self._is_warm():
            self._require_statistics(m)
        used = self._used_columns(source, self.means_ if continuing or self._is_warm() else given.get("means"))
        if used is not None:
            source = source.transformed(partial(_columns, used))
            given = {name: values[:, used] if name == "means" else values for name, values in given.items()}
        family = Exponential(self._distribution(), k, source.summary.n_features, bases)
        family.given = given
        family.used = used
        family.width = m
        return family, source

    def _used_columns(self, source: Source, means: Any) -> Array | None:
        """The columns of sparse counts that a fit needs, if those are few. The means of the others are all 0."""
        if not (source.summary.sparse and isinstance(self._distribution(), Poisson | Bernoulli)):
            return None
        used = source.reduce(_stored_columns, np.union1d)
        if means is not None:
            used = np.union1d(used, np.flatnonzero(np.any(means, axis=0)))
        return used if 0 < 2 * len(used) < source.summary.n_features else None

    def _require_statistics(self, m: int) -> None:
        if np.shape(self.means_)[1] != m:
            raise ValueError(f"The family gives {m} statistics for a row, but means_ has {np.shape(self.means_)[1]}.")

    def _initial_values(self, k: int, m: int) -> dict[str, Array]:
        given = {}
        if self.weights_init is not None:
            given["weights"] = as_distribution(self.weights_init, "weights_init", (k,))
        if self.means_init is not None:
            means = as_parameter(self.means_init, "means_init", (k, m))
            low, high = self._distribution().bounds
            if means.min() < low or means.max() > high:
                raise ValueError(f"means_init must lie between {low} and {high}.")
            given["means"] = means
        return given

    def _mean_statistics(self) -> Array:
        return np.asarray(self.means_, float)

    def _as_batch(self, family: Any) -> Array:
        return family.pack(np.asarray(self.weights_)[None], family.narrowed(self._mean_statistics()[None]))

    def _fitted_prior(self, family: Any, sample_size: Array) -> Prior | None:
        prior = super()._fitted_prior(family, sample_size)
        return prior and prior._replace(targets=family.narrowed(prior.targets))

    def _prior_attributes(self, problem: Any, parameters: Array) -> dict[str, Any]:
        found = super()._prior_attributes(problem, parameters)
        if problem.prior is not None:
            found["shrinkage_targets_"] = problem.family.widened(problem.prior.targets)
        return found

    def _attributes(self, family: Any, parameters: Array, set_index: Array, source: Source) -> dict[str, Any]:
        weights, means = family.unpack(parameters)
        return {"weights_": weights, "means_": family.widened(means)}

    def _n_parameters(self) -> int:
        k, m = np.shape(self.means_)
        return k - 1 + k * self._distribution().n_parameters(m)

    def _evaluate(self, rows: Rows, want: int) -> Array:
        family = Exponential(self._distribution(), len(self.means_), len(self.means_[0]), np.zeros(1))
        swept = self._swept(rows)
        self._require_statistics(swept.summary.n_features)
        results = swept.evaluate(family.job(self._as_batch(family), FIRST_SET, swept.summary), want)[0]
        if want in (sweep.SCORES, sweep.LOG_JOINT):
            results.T[:] += _log_bases(self._distribution(), rows)[0]
        return results

    def _sampler(self) -> Callable[[int, int, np.random.Generator], Array]:
        means = self._mean_statistics()
        return lambda k, count, rng: self._distribution().sample(means[k], count, rng)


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

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        return super()._record(attributes, source) | {"family": self.family}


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
        return super()._mean_statistics() * self._trials()[:, None]

    def _trials(self) -> Array:
        return self._attribute("n_trials_", (len(self.means_),)) if hasattr(self, "n_trials_") else np.ones(1)

    def _attributes(self, family: Any, parameters: Array, set_index: Array, source: Source) -> dict[str, Any]:
        weights, means = family.unpack(parameters)
        return {
            "weights_": weights,
            "means_": family.widened(Multinomial.probabilities(means)),
            "n_trials_": means.sum(axis=2),
        }

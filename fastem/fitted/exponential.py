"""Fitted mixtures of an exponential family, and how such a family reads rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from ..components.batches import FIRST_SET, Array, Named
from ..components.distributions import Bernoulli, ExponentialFamily, Poisson
from ..components.exponential import Exponential, UsedColumns
from ..components.prior import Prior
from ..kernels import sweep
from ..kernels.job import Job
from ..models.mixture import MixtureModel
from ..sources.source import DataSummary, Rows, Source
from ..sources.validation import Given, InputRules
from .base import Fitted, Statistics
from .univariate import Univariate


def _transforms(family: ExponentialFamily) -> bool:
    """Whether its statistics are not just the rows."""
    return getattr(type(family), "statistics", None) is not ExponentialFamily.statistics


def input_rules(family: ExponentialFamily, n_jobs: int | None) -> InputRules:
    return InputRules(sparse=not _transforms(family), check_support=getattr(family, "check", None), n_jobs=n_jobs)


def _statistics(family: ExponentialFamily, x: Array) -> Array:
    statistics = np.asarray(family.statistics(x.astype(float, copy=False)), float)
    if statistics.ndim != 2 or len(statistics) != len(x):
        raise ValueError(f"statistics must return one row for each of the {len(x)} rows, but gave {statistics.shape}.")
    if not np.isfinite(statistics).all():
        raise ValueError(f"X is outside the support of {type(family).__name__}: its statistics are not finite.")
    return statistics


def as_statistics(family: ExponentialFamily, source: Any) -> Any:
    """The source that the sweep reads."""
    return source.transformed(partial(_statistics, family)) if _transforms(family) else source


def log_bases(family: ExponentialFamily, rows: Rows) -> Array:
    """(sets, rows)."""
    d = rows.summary.n_features
    if rows.summary.sparse:
        return np.concatenate([family.log_base(piece.x) for _, piece in rows.pieces(1)])[None]
    n_sets = len(rows.x)
    parts = [family.log_base(piece.x.reshape(-1, d)) for _, piece in rows.pieces(8 * d * n_sets)]
    return np.concatenate([np.reshape(part, (n_sets, -1)) for part in parts], axis=1)


def _mean_log_base(family: ExponentialFamily, rows: Rows) -> Array:
    if type(family).log_base is ExponentialFamily.log_base:
        return np.zeros(rows.summary.n_sets)
    bases = log_bases(family, rows)
    return (bases if rows.weights is None else bases * rows.weights).sum(axis=1) / rows.summary.counted


def mean_log_bases(family: ExponentialFamily, source: Source) -> Array:
    """For each data set."""
    return source.average(partial(_mean_log_base, family))


class FittedExponential(Fitted):
    @property
    def family(self) -> ExponentialFamily:
        return self.setting("family")

    @property
    def width(self) -> int:
        return int(self.array("n_features_in_", ())) if _transforms(self.family) else self.d

    def mean_statistics(self) -> Array:
        return self.means

    def require_statistics(self, count: int) -> None:
        if count != self.d:
            raise ValueError(f"The family gives {count} statistics for a row, but means_ has {self.d}.")

    def evaluate(self, rows: Rows, want: int) -> Array:
        statistics = as_statistics(self.family, rows)
        results = statistics.evaluate(self._job(statistics.summary), want)[0]
        if want in (sweep.SCORES, sweep.LOG_JOINT):
            results.T[:] += log_bases(self.family, rows)[0]
        return results

    def _job(self, summary: DataSummary) -> Job:
        self.require_statistics(summary.n_features)
        components = Exponential(self.family, self.k, UsedColumns(self.d), np.zeros(1))
        parameters = {"weights": self.weights[None], "means": self.mean_statistics()[None]}
        return components.job(parameters, np.log(parameters["weights"]), FIRST_SET, summary)

    def statistics(self, source: Source | None) -> Statistics:
        if source is None:
            return Statistics(np.zeros(self.k), np.zeros(self.means.shape), None)
        swept = as_statistics(self.family, source)
        job = self._job(swept.summary)
        sums = job.read(swept.sweep(job) * swept.summary.totals[0])[1]
        return Statistics(sums["counts"][0], sums["totals"][0], None)

    def univariate(self) -> Univariate:
        distribution = {Poisson: stats.poisson, Bernoulli: stats.bernoulli}.get(type(self.family))
        if distribution is None:
            raise ValueError(f"cdf and ppf are not known for the family {type(self.family).__name__}.")
        return Univariate(self.weights, distribution(self.means[:, 0]), is_discrete=True)

    def sample(self, n_samples: int, rng: np.random.Generator, arrays: Given) -> tuple[Array, Array]:
        means = self.mean_statistics()
        return self._grouped_sample(lambda k, count, rng: self.family.sample(means[k], count, rng), n_samples, rng)

    def parameters(self, model: MixtureModel) -> Named:
        return {"weights": self.weights[None], "means": used_columns(model).narrowed(self.mean_statistics()[None])}

    def prior(self, model: MixtureModel, sample_size: Array) -> Prior | None:
        prior = super().prior(model, sample_size)
        return prior and prior._replace(targets=used_columns(model).narrowed(prior.targets))


class FittedMultinomial(FittedExponential):
    def mean_statistics(self) -> Array:
        """The attributes hold probabilities, and the model expected counts."""
        if "n_trials_" not in self.attributes:
            return self.means
        return self.means * self.array("n_trials_", (self.k,))[:, None]


def used_columns(model: MixtureModel) -> UsedColumns:
    assert isinstance(model.components, Exponential)
    return model.components.used

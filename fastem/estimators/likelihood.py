"""What every maximum-likelihood mixture has: criteria, the bound, and online steps."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import entr, logsumexp

from ..em import Run
from ..families.family import FIRST_SET, Array, Family, Problem
from ..families.prior import Prior
from ..kernels import sweep
from ..sources.source import Rows, Source
from ..sources.validation import as_rows
from ..starts.partitions import best_match
from ..starts.samples import first_size
from . import criteria
from .fitting import Fitting, attributes_of
from .parameters import NOT_NEGATIVE, Allowed, as_distribution, one_of
from .streams import FirstRows, is_due, step_size, with_batch


class Bound(NamedTuple):
    """Totals over the rows: log_likelihood = elbo + kl, and elbo = expected_log_joint + entropy."""

    log_likelihood: float
    elbo: float
    expected_log_joint: float
    entropy: float
    kl: float


class MaximumLikelihood(Fitting):
    shrinkage: float | str
    shrinkage_: float
    pseudo_rows_: Array
    shrinkage_targets_: Array
    log_prior_: float
    log_likelihood_: float
    first_rows_: FirstRows

    _allowed: ClassVar[dict[str, Allowed]] = Fitting._allowed | {"shrinkage": one_of("auto") | NOT_NEGATIVE}

    def _doubts(self, spikes: Array) -> Iterator[str]:
        yield from super()._doubts(spikes)
        if not self.weights_.all():
            yield (
                f"Components {np.flatnonzero(self.weights_ == 0).tolist()} are empty. X may have fewer distinct "
                "rows than components, or their start was far from every row."
            )

    def _shrinkage(self) -> float | None:
        if not isinstance(self.shrinkage, str):
            return float(self.shrinkage)
        return None if isinstance(getattr(self, "reg_covar", "auto"), str) else 0.0

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        return super()._record(attributes, source) | {"asked_shrinkage": self._shrinkage()}

    def _is_same_problem(self, fingerprint: Array) -> bool:
        return super()._is_same_problem(fingerprint) and self._as_fitted("asked_shrinkage") == self._shrinkage()

    def _fitted_prior(self, family: Family, sample_size: Array) -> Prior | None:
        if not np.any(getattr(self, "pseudo_rows_", 0)):
            return None
        self._attribute("pseudo_rows_", (family.k,))
        prior = Prior(np.array([self.shrinkage_]), self.pseudo_rows_[None], self.shrinkage_targets_[None], np.ones(1))
        return prior.take(np.zeros(len(sample_size), int))._replace(sample_size=sample_size)

    def _prior_attributes(self, problem: Problem, parameters: Array) -> dict[str, Any]:
        prior = problem.prior
        count = len(parameters)
        return {
            "shrinkage_": np.zeros(count) if prior is None else prior.shrinkage,
            "pseudo_rows_": np.zeros((count, problem.family.k)) if prior is None else prior.pseudo_rows(),
            "shrinkage_targets_": np.empty((count, 0)) if prior is None else prior.targets,
            "log_prior_": problem.log_prior(parameters),
        }

    def _likelihood_attributes(self, problem: Problem, result: Run) -> dict[str, Any]:
        """The objective is one M-step old, and counts any prior and labels. Where that shows, take one more pass.

        A fit that is cut short may be one step of many, and is spared it.
        """
        family = problem.family
        source = problem.source
        sample_size = problem.source.summary.sample_size
        unsettled = ~(abs(result.last_gains()) * sample_size < 1e-3)  # nats: the criteria are shown to 0.01
        differs = source.is_labelled or problem.prior is not None or unsettled[result.converged].any()
        likelihood = result.objective
        if result.converged.any() and (differs or family.is_penalised(result.parameters, problem.set_index)):
            likelihood = family.log_likelihood(source.unlabelled(), result.parameters, problem.set_index)
        return {"log_likelihood_": np.where(result.converged, likelihood * sample_size, np.nan)}

    @abstractmethod
    def _n_parameters(self) -> int:
        """How many parameters were free."""

    def _scores(self, rows: Rows) -> Array:
        return self._evaluate(rows, sweep.SCORES).astype(float, copy=False)

    def _classification_scores(self, rows: Rows) -> Array:
        return self._evaluate(rows, sweep.LOG_JOINT).max(axis=1).astype(float, copy=False)

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better. Its n is the sample size: see `fit`."""
        mean, n = self._mean(X, sample_weight, self._scores)
        return float(criteria.bic(mean, self._n_parameters(), n))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        mean, n = self._mean(X, sample_weight, self._scores)
        return float(criteria.aic(mean, self._n_parameters(), n))

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """The integrated completed likelihood: BIC, with each row given to its best component. Lower is better."""
        mean, n = self._mean(X, sample_weight, self._classification_scores)
        return float(criteria.bic(mean, self._n_parameters(), n))

    def elbo(self, X: Any, responsibilities: Any = None, sample_weight: Any = None) -> Bound:
        """The evidence lower bound and its parts, for a distribution q over each row's component.

        `responsibilities` (n_samples, n_components) is q, which by default is the posterior.
        Returns `log_likelihood`, `elbo`, `expected_log_joint`, `entropy` and `kl`, as totals.
        """
        self._require_fitted()
        rows = self._rows(X, sample_weight, self._input_rules(), "elbo")
        k = len(self.weights_)
        if responsibilities is not None:
            responsibilities = as_distribution(responsibilities, "responsibilities", (rows.summary.n_rows, k))
        totals = np.zeros(3)
        with np.errstate(all="ignore"):
            for span, piece in rows.pieces(4 * k):
                joint = self._evaluate(piece, sweep.LOG_JOINT).astype(float, copy=False)
                scores = logsumexp(joint, axis=1)
                q = np.exp(joint - scores[:, None]) if responsibilities is None else responsibilities[span]
                parts = np.stack([scores, (q * joint).sum(axis=1, where=q > 0), entr(q).sum(axis=1)])
                weights = piece.row_weights()[0]
                totals += (parts * weights).sum(axis=1, where=weights > 0)
        likelihood, expected, entropy = (totals * (rows.summary.sample_size[0] / rows.summary.counted[0])).tolist()
        return Bound(likelihood, expected + entropy, expected, entropy, max(likelihood - expected - entropy, 0.0))

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of a stream, by online EM (Cappé and Moulines, 2009).

        The first call is an ordinary `fit`. A few rows cannot show every cluster, so the first 2,048, or more for
        a large model, are kept in `first_rows_`, and fitted anew each time that their number doubles. Any other
        call moves the statistics towards its batch's. Batches should be random samples of the stream.
        """
        with self._all_or_nothing():
            fitted = "means_" in vars(self)
            if fitted:
                self._require_continuable()
            source = self._source(X, sample_weight, self._fit_input_rules(), reset=not fitted)
            if fitted and "n_samples_seen_" not in vars(self):  # parameters that were set by hand serve as the start
                self._fit_source(source, continuing=True)
                return self
            if not fitted:
                self._fit_source(source)
            family, swept = self._family(source, continuing=True)
            earlier = self.__dict__.pop("first_rows_", None)
            kept = with_batch(earlier, source, first_size(family)) if earlier or not fitted else None
            if earlier and kept and is_due(earlier, kept, first_size(family)):
                self._start_again(kept, source)
            elif fitted:
                self._step(family, swept)
            if kept and len(kept[1]) < first_size(family):
                self.first_rows_ = kept
        return self

    def _step(self, family: Family, source: Source) -> None:
        parameters = self._as_batch(family)
        weight = float(source.summary.totals[0])
        rows = source.summary.sample_size
        before = np.array([self.sample_size_])
        prior = self._fitted_prior(family, before + rows)
        likelihood, statistics = family.e_step(source, parameters, FIRST_SET)
        if statistics is not None:
            old = family.implied(parameters, FIRST_SET, self._fitted_prior(family, before))
            step = step_size(weight / (self.n_samples_seen_ + weight), rows, first_size(family))[:, None]
            parameters = family.m_step(family.blend(old, statistics, step, parameters), parameters, FIRST_SET, prior)
        if not (np.isfinite(likelihood) & family.valid(parameters))[0]:
            raise ValueError(self._failure)
        self._publish_parameters(Problem(family, source, FIRST_SET, prior), parameters)
        self._count(source, self.n_samples_seen_, self.sample_size_)
        self.lower_bound_ = float(likelihood[0]) + self.log_prior_
        self.n_iter_ = 1
        self.converged_ = False
        self.lower_bounds_ = [self.lower_bound_]

    def _start_again(self, kept: FirstRows, batch: Source) -> None:
        """Fit the rows so far from scratch. Each component keeps the number of the old one that is most like it."""
        rows = as_rows(kept[0], self._fit_input_rules(), kept[1])
        seen = (self.n_samples_seen_, self.sample_size_)
        old_labels = self._evaluate(rows, sweep.LABELS)
        del self.means_  # so that even `warm_start` begins anew
        self._fit_source(rows)
        family, source = self._family(rows, continuing=True)
        order = best_match(self._evaluate(rows, sweep.LABELS), old_labels, family.k).argsort()
        prior = self._fitted_prior(family, source.summary.sample_size)
        problem = Problem(family, source, FIRST_SET, prior and prior.reordered(order))
        self._publish_parameters(problem, family.reordered(self._as_batch(family), order[None]))
        self._count(batch, *seen)

    def _count(self, batch: Source, weight: float, sample_size: float) -> None:
        """Add a batch to what was seen before. No likelihood or fingerprint is known for them together."""
        self.n_samples_seen_ = weight + float(batch.summary.totals[0])
        self.sample_size_ = sample_size + float(batch.summary.sample_size[0])
        self.log_likelihood_ = self.data_fingerprint_ = math.nan

    def _publish_parameters(self, problem: Problem, parameters: Array) -> None:
        found = self._attributes(problem.family, parameters, FIRST_SET, problem.source)
        found |= self._prior_attributes(problem, parameters) | {"fitted_settings_": self._record(found, problem.source)}
        self.__dict__.update(attributes_of(found, 0))

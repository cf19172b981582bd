"""What a mixture has if it maximises a likelihood: shrinkage, criteria, the bound, and streams."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np

from .. import criteria
from ..adaptation import adapted
from ..checks import FLAG, NONE, NOT_NEGATIVE, POSITIVE, Allowed, as_distribution, check_settings, one_of
from ..components.batches import FIRST_SET, Array
from ..components.prior import Prior
from ..fitted.base import Fitted
from ..fitted.bound import Bound, evidence_bound
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..models.problem import Problem
from ..online import fading_step_size, online_step, step_size
from ..runner import Solution
from ..sources.source import Rows, Source
from ..sources.validation import as_rows
from ..starts.partitions import best_match
from .base import BaseMixture, Setup
from .fits import Attributes, Fits, attributes_of
from .streams import FirstRows, is_due, with_batch


def _log_densities(fitted: Fitted, rows: Rows) -> Array:
    """In float64, since a criterion multiplies their mean by the rows."""
    return fitted.evaluate(rows, sweep.SCORES).astype(float, copy=False)


def _classification_scores(fitted: Fitted, rows: Rows) -> Array:
    return fitted.evaluate(rows, sweep.LOG_JOINT).max(axis=1).astype(float, copy=False)


class LikelihoodMixture(BaseMixture):
    shrinkage: float | str
    log_prior_: float
    first_rows_: FirstRows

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

    def _fit_source(self, source: Source, previous: Fitted | None, continuing: bool = False) -> None:
        self._forget("first_rows_")  # of an earlier stream
        super()._fit_source(source, previous, continuing)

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

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better. Its n is the sample size: see `fit`."""
        mean, n = self._mean(X, sample_weight, _log_densities)
        return float(criteria.bic(mean, self._n_parameters(), n))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        mean, n = self._mean(X, sample_weight, _log_densities)
        return float(criteria.aic(mean, self._n_parameters(), n))

    def icl(self, X: Any, sample_weight: Any = None) -> float:
        """The integrated completed likelihood: BIC, with each row given to its best component. Lower is better."""
        mean, n = self._mean(X, sample_weight, _classification_scores)
        return float(criteria.bic(mean, self._n_parameters(), n))

    def elbo(self, X: Any, responsibilities: Any = None, sample_weight: Any = None) -> Bound:
        """The evidence lower bound and its parts, for a distribution q over each row's component.

        `responsibilities` (n_samples, n_components) is q, which by default is the posterior.
        Returns `log_likelihood`, `elbo`, `expected_log_joint`, `entropy` and `kl`, as totals.
        """
        fitted = self._fitted()
        rows = self._reader(fitted).rows("elbo", X, weights=sample_weight)
        if responsibilities is not None:
            shape = rows.summary.n_rows, fitted.n_outcomes
            responsibilities = as_distribution(responsibilities, "responsibilities", shape)
        with np.errstate(all="ignore"):
            return evidence_bound(fitted, rows, responsibilities)

    def adapt(
        self,
        X: Any,
        relevance: float = 16,
        *,
        weights: bool = False,
        covariances: bool = False,
        sample_weight: Any = None,
    ) -> Self:
        """A new model, moved towards X by maximum a posteriori adaptation (Reynolds and others, 2000).

        A component that takes n rows moves its mean n / (n + relevance) of the way to theirs. On request, so do the
        `weights` and the `covariances`. Any number of rows will do, or a source of blocks.
        """
        check_settings(locals(), {"relevance": NOT_NEGATIVE, "weights": FLAG, "covariances": FLAG})
        fitted = self._fitted()
        moved = copy.deepcopy(self)
        moved._publish(fitted.settings())
        with moved._all_or_nothing():
            source = moved._fit_reader(fitted).source_or_blocks(X, sample_weight)
            model, _, source = moved._setup(source, fitted, continuing=True)
            spreads = model.components.shapes.keys() - {"means", "dof"}
            if covariances and not spreads:
                raise ValueError(f"{fitted.name} has no covariances to adapt.")
            moving = {"means", *(["weights"] if weights else []), *(spreads if covariances else [])}
            parameters = adapted(model, source, model.pack(fitted.parameters(model)), relevance, moving)
            if not model.valid(parameters)[0]:
                raise ValueError("An adapted component has no density. Raise relevance.")
            attributes = attributes_of(moved._attributes(model, parameters, source), 0)
        attributes["fitted_settings_"] = fitted.recorded | attributes["fitted_settings_"]
        moved._forget("first_rows_")
        moved._publish(attributes | {"log_likelihood_": math.nan, "data_fingerprint_": math.nan})
        return moved

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, half_life: float | None = None) -> Self:
        """Learn from one more batch of a stream, by online EM (Cappé and Moulines, 2009).

        The first call is an ordinary `fit`. A few rows cannot show every cluster, so the first 2,048, or more for
        a large model, are kept in `first_rows_`, and fitted anew each time that their number doubles. Any other
        call moves the statistics towards its batch's. Batches should be random samples of the stream.

        To follow a stream that drifts, give a `half_life`: a row's weight then halves with each so many later rows.
        """
        check_settings(locals(), {"half_life": NONE | POSITIVE})
        with self._all_or_nothing():
            previous = self._previous(even_if_cold=True)
            batch = self._fit_reader(previous).source(X, weights=sample_weight)
            if previous is None:
                self._begin_stream(batch)
            elif previous.was_fitted:
                self._continue_stream(batch, previous, half_life)
            else:  # parameters that were set by hand serve as the start
                self._fit_source(batch, previous, continuing=True)
        return self

    def _begin_stream(self, batch: Source) -> None:
        self._fit_source(batch, None)
        enough = self._setup(batch, self._fitted(), continuing=True).seeding.first_rows
        self._keep(with_batch(None, batch, enough), enough)

    def _continue_stream(self, batch: Source, previous: Fitted, half_life: float | None) -> None:
        setup = self._setup(batch, previous, continuing=True)
        enough = setup.seeding.first_rows
        rows = float(batch.summary.sample_size[0])
        seen = previous.attributes["n_samples_seen_"] + float(batch.summary.totals[0])
        share = batch.summary.totals[0] / seen
        earlier = previous.attributes.get("first_rows_")
        if half_life is None:
            step = step_size(share, rows, enough)
            sample_size = previous.attributes["sample_size_"] + rows
        else:
            step = fading_step_size(share, rows, half_life)
            sample_size = rows / step
            earlier = earlier and (earlier[0], earlier[1] * 0.5 ** (rows / half_life))

        self._forget("first_rows_")
        kept = with_batch(earlier, batch, enough) if earlier else None
        if earlier and kept and is_due(earlier, kept, enough):
            self._start_again(kept, previous)
        else:
            self._step(setup, previous, step, sample_size - rows)
        if kept:
            self._keep(kept, enough)
        self.n_samples_seen_ = seen
        self.sample_size_ = sample_size
        self.log_likelihood_ = math.nan  # neither is known for the batches together
        self.data_fingerprint_ = math.nan

    def _keep(self, rows: FirstRows, enough: int) -> None:
        if len(rows[1]) < enough:
            self.first_rows_ = rows

    def _step(self, setup: Setup, previous: Fitted, step: float, earlier_rows: float) -> None:
        model, _, batch = setup
        prior = previous.prior(model, np.array([max(earlier_rows, 1.0)]))
        parameters, prior, likelihood = online_step(model, batch, model.pack(previous.parameters(model)), step, prior)
        if not math.isfinite(likelihood):
            raise ValueError(self._failure)
        self._publish_parameters(setup, parameters, prior)
        self.lower_bound_ = likelihood + self.log_prior_
        self.lower_bounds_ = [self.lower_bound_]
        self.n_iter_ = 1
        self.converged_ = False

    def _start_again(self, kept: FirstRows, previous: Fitted) -> None:
        """Fit the rows so far from scratch. Each component keeps the number of the old one that is most like it."""
        rows = as_rows(kept[0], self._fit_reader(previous).rules, {"weights": kept[1]})
        self._fit_source(rows, None)
        fitted = self._fitted()
        setup = self._setup(rows, fitted, continuing=True)
        model = setup.model
        assert isinstance(setup.source, Rows)
        new, old = (model.pack(each.parameters(model)) for each in (fitted, previous))
        labels, old_labels = (model.partition(setup.source, each, FIRST_SET)[0] for each in (new, old))
        order = best_match(labels, old_labels, fitted.k).argsort()
        parameters = model.reordered(new, order[None])
        prior = fitted.prior(model, rows.summary.sample_size)
        self._publish_parameters(setup, parameters, prior and prior.reordered(order))

    def _publish_parameters(self, setup: Setup, parameters: Array, prior: Prior | None) -> None:
        model, _, source = setup
        log_prior = Problem(model, source, FIRST_SET, prior).log_prior(parameters)
        attributes = self._attributes(model, parameters, source) | self._prior_attributes(model, prior, log_prior)
        given = {"labels": False, "sample_weight": source.summary.is_weighted, "asked_shrinkage": self._shrinkage()}
        attributes["fitted_settings_"] |= given
        self._publish(attributes_of(attributes, 0))

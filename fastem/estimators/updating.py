"""Mixtures that can learn from more rows without the earlier ones: by adaptation, or from a stream."""

import copy
import math
from typing import Any, Self

import numpy as np

from ..adaptation import adapted
from ..checks import FLAG, NONE, NOT_NEGATIVE, POSITIVE, check_settings
from ..components.batches import FIRST_SET, Array
from ..components.prior import Prior
from ..fitted.base import Fitted
from ..models.problem import Problem
from ..online import fading_step_size, online_step, step_size
from ..sources.source import Rows, Source
from ..sources.validation import as_rows
from ..starts.partitions import best_match
from .base import Setup
from .fits import attributes_of
from .likelihood import LikelihoodMixture
from .streams import FirstRows, is_due, with_batch


class UpdatingMixture(LikelihoodMixture):
    first_rows_: FirstRows

    def _fit_source(self, source: Source, previous: Fitted | None, continuing: bool = False) -> None:
        self._forget("first_rows_")  # of an earlier stream
        super()._fit_source(source, previous, continuing)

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
        `weights` and the `covariances`. One row will do, and X may also be a source of blocks.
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

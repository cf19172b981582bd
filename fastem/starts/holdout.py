"""Cross-validation of a fit: how well it predicts rows that it has not seen, and at what shrinkage it does so best.

A fold's statistics are taken out of the whole's, and one M-step gives the fit without it. No fold is fitted anew,
so this costs a few passes, and works for any model.
"""

from collections.abc import Iterator

import numpy as np

from ..components import prior as priors
from ..components.batches import Array, take_mixtures
from ..components.prior import Prior
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..models.problem import suited_prior
from ..sources.folds import Folds
from ..sources.source import Source
from .judge import best_choices, verdict

LADDER = np.append(0, 4.0 ** np.arange(-4, 4))  # the shrinkages on offer, in the components' own unit
# However sure a gain is, it is a reason to leave maximum likelihood only if it matters. In nats a row:
WORTHWHILE = 0.02  # to the density
WORTHWHILE_IN_OVERLAP = 0.001  # to the labels: errors feed back through them, by more than one M-step shows
OVERLAP = 0.01  # minus the mean log probability of a row's best component: about one row in a hundred is in doubt
MOST_HELD_OUT = 8192  # rows: enough to see any gain from shrinkage that matters
MOST_VALUES = 2**21  # the parameters of all the fits that are scored at once
M_STEP_ROWS = 64  # an M-step costs about as much as scoring so many rows
RUNGS = 4  # of the ladder, that a walk usually tries
FREE_WORK = 2**27  # multiply-adds in a pass that still takes only milliseconds
CALL_WORK = 2**24  # multiply-adds that take about as long as the Python around one batch


class Validation:
    """The folds of one source, for one model."""

    def __init__(self, model: MixtureModel, source: Source, most_rows: int = MOST_HELD_OUT) -> None:
        self.model = model
        # Where an M-step costs as much as a pass, only some of the folds are left out in turn.
        affordable = max(model.components.work() * source.summary.n_rows, FREE_WORK) / model.components.m_step_work()
        self.folds = Folds(
            source, most_rows, most_folds=max(1, min(MOST_VALUES // model.size, int(affordable / RUNGS)))
        )

    def assess(self, parameters: Array, set_index: Array, last: Prior, tune: bool) -> tuple[Prior, Array]:
        """A new prior for each fit, and the scores (fits, held-out rows) under it. `tune` seeks the best shrinkage."""
        found = [fits.best() if tune else fits.as_they_are() for _, fits in self._refits(parameters, set_index, last)]
        return priors.joined([prior for prior, _ in found]), np.concatenate([scores for _, scores in found])

    def plainest_prior(self, parameters: Array, set_index: Array, last: Prior | None, margin: Array | float) -> Prior:
        """A new prior for each fit, with no shrinkage unless some predicts significantly better, and by `margin`."""
        margins = np.broadcast_to(margin, set_index.shape)
        found = []
        for span, fits in self._refits(parameters, set_index, last):
            prior = fits.best()[0]
            shrinks = fits.beat_none(prior.shrinkage, np.maximum(margins[span], WORTHWHILE_IN_OVERLAP))
            if shrinks.any():
                shrinks &= fits.overlap() | fits.beat_none(prior.shrinkage, np.maximum(margins[span], WORTHWHILE))
            found.append(prior._replace(shrinkage=prior.shrinkage * shrinks))
        return priors.joined(found)

    def _refits(self, parameters: Array, set_index: Array, last: Prior | None) -> Iterator[tuple[slice, "_Refits"]]:
        step = max(1, MOST_VALUES // (len(self.folds) * self.model.size))
        for start in range(0, len(parameters), step):
            span = slice(start, start + step)
            yield span, _Refits(self, parameters[span], set_index[span], last and last.take(span))


class _Refits:
    """A batch of fits, each without each fold."""

    def __init__(self, validation: Validation, parameters: Array, set_index: Array, last: Prior | None) -> None:
        self.model = model = validation.model
        self.folds = folds = validation.folds
        self.parameters = parameters
        self.set_index = set_index
        self.ladder = LADDER * model.shrinkage.unit
        self.shrinkage = np.full(len(set_index), model.shrinkage.unit) if last is None else last.shrinkage
        self.prior, whole = suited_prior(model, folds.source, parameters, set_index, last)

        each = np.tile(np.arange(len(parameters)), len(folds))  # the fit of each refit
        repeated = parameters[each]
        whole = take_mixtures(whole, each)
        held_out = model.e_step(folds, repeated, set_index[each])[1] or whole
        shares = folds.shares[:, set_index].ravel()
        self.statistics = model.blend(whole, held_out, (shares / (shares - 1))[:, None], repeated)
        sizes = self.prior.sample_size[each] * (1 - shares)
        self.fold_priors = model.prior(self.statistics, repeated, set_index[each], sizes, last and last.take(each))
        self.tried: dict[int, Array] = {}  # the scores on each rung

    def _scores(self, shrinkages: Array) -> Array:
        """For shrinkages (choices, fits), the log densities (choices, fits, held-out rows)."""
        choices, count = shrinkages.shape
        fold, choice, fit = np.indices((len(self.folds), choices, count)).reshape(3, -1)
        refit = fold * count + fit
        set_index = self.set_index[fit]
        prior = self.fold_priors.take(refit)._replace(shrinkage=shrinkages[choice, fit])
        parameters = self.model.m_step(take_mixtures(self.statistics, refit), self.parameters[fit], set_index, prior)
        scores = self.folds.scores(self.model.job(parameters, set_index, self.folds.summary))
        return np.where(np.isfinite(scores), scores, -np.inf).astype(float).reshape(choices, count, -1)

    def _try(self, rungs: list[int]) -> None:
        shrinkages = self.ladder[rungs, None].repeat(len(self.parameters), axis=1)
        self.tried.update(zip(rungs, self._scores(shrinkages), strict=True))

    def as_they_are(self) -> tuple[Prior, Array]:
        return self.prior._replace(shrinkage=self.shrinkage), self._scores(self.shrinkage[None])[0]

    def best(self) -> tuple[Prior, Array]:
        """Cheap fits try the whole ladder at once. Dear ones walk up or down it from where they stand."""
        rungs = set(range(len(LADDER)))
        rows = self.folds.weights.shape[1] + M_STEP_ROWS * len(self.folds)
        if len(LADDER) * len(self.parameters) * rows * self.model.components.work() < CALL_WORK:
            self._try(sorted(rungs))
        wanted = set(np.searchsorted(self.ladder[:-1], self.shrinkage).tolist())
        while True:
            for rung in wanted - self.tried.keys():
                self._try([rung])
            tried = np.array(sorted(self.tried))
            scores = np.stack([self.tried[rung] for rung in tried], axis=1)
            best = best_choices(scores, self.folds, self.set_index)
            wanted = {*(tried[best] - 1).tolist(), *(tried[best] + 1).tolist()} & rungs
            if wanted <= self.tried.keys():
                return self.prior._replace(shrinkage=self.ladder[tried[best]]), scores[np.arange(len(best)), best]

    def overlap(self) -> Array:
        """Whether the components of each fit overlap. One fold's rows are enough to tell."""
        rows = self.folds.parts[0].unlabelled()
        job = self.model.job(self.parameters, self.set_index, rows.summary).along(None)
        at_best = rows.labelled(rows.evaluate(job, sweep.LABELS))
        doubts = rows.evaluate(job, sweep.SCORES) - at_best.evaluate(job, sweep.SCORES)
        return np.average(doubts, axis=1, weights=rows.row_weights()[self.set_index]) > OVERLAP

    def beat_none(self, shrinkage: Array, margins: Array) -> Array:
        """Whether each fit's best shrinkage beats 0, or the rung below does: that gains less, but more surely."""
        if 0 not in self.tried:
            self._try([0])
        best = np.searchsorted(self.ladder, shrinkage)
        better = np.zeros(len(self.set_index), bool)
        for rungs in best, np.maximum(best - 1, 0):
            scores = np.array([self.tried[rung][fit] for fit, rung in enumerate(rungs.tolist())])
            pairs = np.stack([self.tried[0], scores], axis=1)
            better |= verdict(pairs, self.folds, self.set_index, margins[:, None])[0] > 0
        return better

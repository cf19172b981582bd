"""From starts to fits: settle the prior, run EM to the end, and pick the best of several tries."""

from typing import NamedTuple

import numpy as np

from .approximate import run_accelerated
from .components.batches import Array
from .components.prior import LEAST_SUPPORT, Prior
from .em import Callback, Run, iterate
from .models.mixture import MixtureModel
from .models.problem import Problem, for_rough_passes, safeguard, suited_prior
from .sources.source import Source
from .starts.effort import Effort
from .starts.holdout import WORTHWHILE_IN_OVERLAP, Validation
from .starts.seeding import Starts
from .stopping import Stopping

SETTLED_NATS = 1e-3  # a last gain below this does not show in the criteria, which are given to 0.01
MOST_MENDS = 3  # a supported component may let go of its rows, and leave another short of them


class Runs(NamedTuple):
    """Every try of every problem."""

    run: Run
    prior: Prior | None


class Solution(NamedTuple):
    """The best fit of each problem."""

    run: Run
    prior: Prior | None
    log_prior: Array  # for each row
    log_likelihood: Array  # for each row, with no prior or labels. NaN where it is not known
    failed: Array
    spikes: Array  # (problems, k)
    start_passes: Array


class Runner(NamedTuple):
    """EM on a batch: all the tries of one problem, then all those of the next."""

    model: MixtureModel
    source: Source
    set_index: Array
    tries: int
    stopping: Stopping  # with a tolerance for each of the batch
    accelerate: bool
    effort: Effort
    callback: Callback = None

    def under(self, prior: Prior | None, parameters: Array, previous: float = -np.inf) -> Runs:
        """Run EM under a prior that is settled."""
        return Runs(self._run(np.arange(len(parameters)), parameters, prior, previous), prior)

    def settled(self, shrinkage: float | None, starts: Starts, margin: Array | float = 0) -> Runs:
        """Run EM under the prior that suits each fit. None lets unseen rows choose the shrinkage, by `margin`."""
        if shrinkage == 0 or not self.stopping.max_iter:
            return self.under(None, starts.parameters)
        if starts.prior is not None:
            return self.supported(self.prior_for(shrinkage, starts.parameters, starts.prior, margin), starts.parameters)
        # A prior must come from a fit, and these starts are only guesses.
        first_prior = safeguard(self.model, self.source, starts.parameters, self.set_index)
        pilot = self.under(first_prior, starts.parameters).run
        prior = self.prior_for(shrinkage, pilot.parameters, first_prior, margin)
        changed = (prior.shrinkage > 0) | (prior.support >= LEAST_SUPPORT).any(axis=1)
        if first_prior is not None:
            prior = first_prior.replaced(changed, prior.take(changed))
        return self._mended(self._again(Runs(pilot, prior), changed, starts.parameters), starts.parameters)

    def supported(self, prior: Prior, parameters: Array) -> Runs:
        """Run EM under a prior, which is raised for any component that runs short of rows."""
        return self._mended(self.under(prior, parameters), parameters)

    def _mended(self, runs: Runs, starts: Array) -> Runs:
        for _ in range(MOST_MENDS):
            parameters = runs.run.parameters
            prior = runs.prior
            assert prior is not None
            lacking = self.model.lacks_support(parameters, self.set_index, prior)
            if not lacking.any():
                break
            last = prior.take(lacking)
            new = suited_prior(self.model, self.source, parameters[lacking], self.set_index[lacking], last)[0]
            support = np.maximum(new.support, last.support * (last.support >= LEAST_SUPPORT))
            new = new._replace(shrinkage=last.shrinkage, support=support)
            runs = self._again(runs._replace(prior=prior.replaced(lacking, new)), lacking, starts)
        return runs

    def _run(self, fits: Array, parameters: Array, prior: Prior | None, previous: float = -np.inf) -> Run:
        problem = Problem(self.model, self.source, self.set_index[fits], prior)
        stopping = self.stopping._replace(tol=np.take(self.stopping.tol, fits))
        start = self.model.feasible(parameters, problem.set_index)
        if self.accelerate:
            return run_accelerated(problem, start, stopping, self.callback, previous)
        return iterate(problem, start, stopping, False, self.callback, previous)

    def _again(self, runs: Runs, changed: Array, starts: Array) -> Runs:
        """Rerun the fits whose prior has changed. One that was cut short starts anew, so that `max_iter` holds."""
        result = runs.run
        fits = np.flatnonzero(changed)
        if not len(fits):
            return runs
        assert runs.prior is not None
        self.effort.add("finding the prior", self.source, self.set_index[fits], result.n_passes[fits])
        model = self.model
        set_index = self.set_index[fits]
        prior = runs.prior.take(fits)
        parameters = np.where(result.converged[fits, None], result.parameters[fits], starts[fits])
        singular = ~model.valid(parameters)
        if singular.any():  # pseudo-rows may mend such a start
            statistics = model.implied(parameters, set_index, None)
            parameters[singular] = model.m_step(statistics, parameters, set_index, prior)[singular]
        return runs._replace(run=result.replaced(fits, self._run(fits, parameters, prior)))

    def prior_for(
        self, shrinkage: float | None, parameters: Array, last: Prior | None, margin: Array | float = 0
    ) -> Prior:
        """A problem's first try chooses the shrinkage for all, so that their objectives can be compared."""
        source = for_rough_passes(self.model, self.source)
        strengths: Array | float | None = shrinkage
        if strengths is None and self.model.size < WORTHWHILE_IN_OVERLAP * self.source.summary.sample_size.min():
            strengths = 0.0  # it could at most undo the overfitting, which is about a nat for each parameter
        if strengths is None:
            first = slice(None, None, self.tries)
            validation = Validation(self.model, source)
            first_last = last and last.take(first)
            prior = validation.plainest_prior(parameters[first], self.set_index[first], first_last, margin)
            if self.tries == 1:
                return prior
            strengths = prior.shrinkage.repeat(self.tries)
        prior = suited_prior(self.model, source, parameters, self.set_index, last)[0]
        return prior._replace(shrinkage=prior.shrinkage + strengths)

    def best(self, runs: Runs) -> Solution:
        spikes = self.model.spikes(runs.run.parameters, self.set_index, runs.prior)
        best = self.winners(runs, spikes, self.model.k)
        run = runs.run.take(best)
        problem = Problem(self.model, self.source, self.set_index[best], runs.prior and runs.prior.take(best))
        return Solution(
            run=run,
            prior=problem.prior,
            log_prior=problem.log_prior(run.parameters),
            log_likelihood=_log_likelihood(problem, run),
            failed=self.failed(runs)[best],
            spikes=spikes[best],
            start_passes=self.effort.passes,
        )

    def winners(self, runs: Runs, spikes: Array, sizes: Array | int) -> Array:
        """The best try of each problem: valid, with the fewest flaws, and then the highest objective.

        Among objectives within the tolerance the earliest try wins, so that rounding never decides.
        """
        result = runs.run
        shape = (-1, self.tries)
        objective = np.where(self.failed(runs), -np.inf, result.objective if self.stopping.max_iter else 0)
        faults = self.model.flaws(result.parameters, spikes, sizes)
        faults = np.where(objective > -np.inf, faults, np.inf).reshape(shape)
        objective = np.where(faults == faults.min(axis=1, keepdims=True), objective.reshape(shape), -np.inf)
        margin = np.clip(self.stopping.tol, 1e-12, 1e-5).reshape(shape)
        best = objective >= objective.max(axis=1, keepdims=True) - margin
        return self.tries * np.arange(len(best)) + best.argmax(axis=1)

    def failed(self, runs: Runs) -> Array:
        ran = np.isfinite(runs.run.objective) | (self.stopping.max_iter == 0)
        return ~(ran & self.model.valid(runs.run.parameters))


def _log_likelihood(problem: Problem, run: Run) -> Array:
    """The objective is one M-step old, and counts any prior and labels. Where that shows, take one more pass.

    A fit that is cut short may be one step of many, and is spared it.
    """
    model = problem.model
    source = problem.source
    if model.mixing.is_variational or not run.converged.any():
        return np.full(len(run.objective), np.nan)
    is_settled = abs(run.last_gains()) * source.summary.sample_size < SETTLED_NATS
    differs = source.is_labelled or problem.prior is not None or model.mixing.is_penalised
    differs = differs or not is_settled[run.converged].all()
    likelihood = run.objective
    if differs or model.components.is_penalised(model.unpack(run.parameters), problem.set_index):
        likelihood = model.log_likelihood(source.unlabelled(), run.parameters, problem.set_index)
    return np.where(run.converged, likelihood, np.nan)

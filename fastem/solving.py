"""From starts to fits: settle the prior, run EM to the end, and pick the best of several tries."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .em import Run, iterate
from .families.family import Array, Family, Problem
from .families.prior import LEAST_SUPPORT, Prior
from .sources.source import Source
from .starts.choose import Starts
from .starts.effort import Effort
from .starts.holdout import Validation, suited_prior
from .starts.judge import flaws
from .stopping import Stopping

MOST_MENDS = 3  # a supported component may let go of its rows, and leave another short of them


class Solution(NamedTuple):
    """A batch of finished fits."""

    run: Run
    prior: Prior | None


class Solver(NamedTuple):
    """EM on a batch: all the tries of one problem, then all those of the next."""

    family: Family
    source: Source
    set_index: Array
    tries: int
    stopping: Stopping  # with a tolerance for each of the batch
    accelerate: bool
    effort: Effort
    callback: Callable[[int, Array, Array], object] | None = None

    def under(self, prior: Prior | None, parameters: Array, previous: float = -np.inf) -> Solution:
        """Run EM under a prior that is settled."""
        return Solution(self._run(np.arange(len(parameters)), parameters, prior, previous), prior)

    def solve(self, shrinkage: float | None, starts: Starts, margin: Array | float = 0) -> Solution:
        """Run EM under the prior that suits each fit. None lets unseen rows choose the shrinkage, by `margin`."""
        if shrinkage == 0 or not self.stopping.max_iter:
            return self.under(None, starts.parameters)
        if starts.prior is not None:
            return self.supported(self.prior_for(shrinkage, starts.parameters, starts.prior, margin), starts.parameters)
        # A prior must come from a fit, and these starts are only guesses.
        safeguard = self.family.safeguard(self.source, starts.parameters, self.set_index)
        pilot = self.under(safeguard, starts.parameters).run
        prior = self.prior_for(shrinkage, pilot.parameters, safeguard, margin)
        changed = (prior.shrinkage > 0) | (prior.support >= LEAST_SUPPORT).any(axis=1)
        if safeguard is not None:
            prior = safeguard.replaced(changed, prior.take(changed))
        return self._mended(self._again(Solution(pilot, prior), changed, starts.parameters), starts.parameters)

    def supported(self, prior: Prior, parameters: Array) -> Solution:
        """Run EM under a prior, which is raised for any component that runs short of rows."""
        return self._mended(self.under(prior, parameters), parameters)

    def _mended(self, solution: Solution, starts: Array) -> Solution:
        for _ in range(MOST_MENDS):
            parameters = solution.run.parameters
            prior = solution.prior
            assert prior is not None
            lacking = self.family.lacks_support(parameters, self.set_index, prior)
            if not lacking.any():
                break
            last = prior.take(lacking)
            new = suited_prior(self.family, self.source, parameters[lacking], self.set_index[lacking], last)[0]
            support = np.maximum(new.support, last.support * (last.support >= LEAST_SUPPORT))
            new = new._replace(shrinkage=last.shrinkage, support=support)
            solution = self._again(solution._replace(prior=prior.replaced(lacking, new)), lacking, starts)
        return solution

    def _run(self, fits: Array, parameters: Array, prior: Prior | None, previous: float = -np.inf) -> Run:
        problem = Problem(self.family, self.source, self.set_index[fits], prior)
        stopping = self.stopping._replace(tol=np.take(self.stopping.tol, fits))
        start = self.family.feasible(parameters, problem.set_index)
        return iterate(problem, start, stopping, self.accelerate, self.callback, previous)

    def _again(self, solution: Solution, changed: Array, starts: Array) -> Solution:
        """Rerun the fits whose prior has changed. One that was cut short starts anew, so that `max_iter` holds."""
        result = solution.run
        fits = np.flatnonzero(changed)
        if not len(fits):
            return solution
        assert solution.prior is not None
        self.effort.add("finding the prior", self.source, self.set_index[fits], result.n_passes[fits])
        family = self.family
        set_index = self.set_index[fits]
        prior = solution.prior.take(fits)
        parameters = np.where(result.converged[fits, None], result.parameters[fits], starts[fits])
        singular = ~family.valid(parameters)
        if singular.any():  # pseudo-rows may mend such a start
            statistics = family.implied(parameters, set_index, None)
            parameters[singular] = family.m_step(statistics, parameters, set_index, prior)[singular]
        return solution._replace(run=result.replaced(fits, self._run(fits, parameters, prior)))

    def prior_for(
        self, shrinkage: float | None, parameters: Array, last: Prior | None, margin: Array | float = 0
    ) -> Prior:
        """A problem's first try chooses the shrinkage for all, so that their objectives can be compared."""
        strengths: Array | float | None = shrinkage
        if strengths is None:
            first = slice(None, None, self.tries)
            validation = Validation(self.family, self.source)
            prior = validation.plainest_prior(
                parameters[first], self.set_index[first], last and last.take(first), margin
            )
            if self.tries == 1:
                return prior
            strengths = prior.shrinkage.repeat(self.tries)
        prior = suited_prior(self.family, self.source, parameters, self.set_index, last)[0]
        return prior._replace(shrinkage=prior.shrinkage + strengths)

    def winners(self, solution: Solution, spikes: Array, sizes: Array | int) -> Array:
        """The best try of each problem: valid, with the fewest flaws, and then the highest objective.

        Among objectives within the tolerance the earliest try wins, so that rounding never decides.
        """
        result = solution.run
        shape = (-1, self.tries)
        objective = np.where(self.failed(solution), -np.inf, result.objective if self.stopping.max_iter else 0)
        faults = flaws(self.family, result.parameters, spikes, sizes)
        faults = np.where(objective > -np.inf, faults, np.inf).reshape(shape)
        objective = np.where(faults == faults.min(axis=1, keepdims=True), objective.reshape(shape), -np.inf)
        margin = np.clip(self.stopping.tol, 1e-12, 1e-5).reshape(shape)
        best = objective >= objective.max(axis=1, keepdims=True) - margin
        return self.tries * np.arange(len(best)) + best.argmax(axis=1)

    def failed(self, solution: Solution) -> Array:
        ran = np.isfinite(solution.run.objective) | (self.stopping.max_iter == 0)
        return ~(ran & self.family.valid(solution.run.parameters))

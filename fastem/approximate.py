"""Accelerated EM on large problems: passes that are cheaper than exact ones, and then an exact one.

A cheap pass computes in float32 if the tolerance allows, and is truncated if there are many components.
"""

import numpy as np

from .em import Array, Callback, Run, iterate
from .models.problem import Problem
from .sources.source import Rows
from .stopping import Stopping

FEWEST_PASSES = 4  # to repay the exact one, and building any shortlists
FEWEST_COMPONENTS = 256  # to truncate: with fewer, a shortlist would hold much of them
TRUNCATED_WORK = 2**27  # multiply-adds in a dense pass, likewise: below this, the Python around it takes as long
# Nats a row. Smaller gains are lost in rounding, or among the changes of the shortlists.
TIGHTEST_IN_FLOAT32 = 2e-6
TIGHTEST_TRUNCATED = 1e-4


def run_roughly(problem: Problem, start: Array, stopping: Stopping, callback: Callback = None) -> Run:
    """Accelerated EM with no exact pass."""
    truncates = _truncates(problem, start, stopping)
    if not (truncates or problem.model.is_bulky):
        return iterate(problem, start, stopping, True, callback)
    runs = []
    for i, tol in enumerate(np.broadcast_to(stopping.tol, len(start)).tolist()):
        alone = problem.only(i).truncated() if truncates else problem.only(i)
        reachable = stopping._replace(tol=max(tol, TIGHTEST_TRUNCATED) if truncates and tol else tol)
        runs.append(iterate(alone, start[i, None], reachable, True, callback))
    return Run.side_by_side(runs)


def run_accelerated(problem: Problem, start: Array, stopping: Stopping, callback: Callback, previous: float) -> Run:
    """The last pass is exact, and is one of the `max_iter`."""
    tightest = np.min(stopping.tol)
    cheap = problem.in_float32() if tightest >= TIGHTEST_IN_FLOAT32 else problem
    truncates = _truncates(problem, start, stopping)
    is_continued = previous > -np.inf  # its gain is measured from an exact objective
    if stopping.max_iter < FEWEST_PASSES or (not truncates and (cheap is problem or is_continued)):
        return iterate(problem, start, stopping, True, callback, previous)

    rough = run_roughly(cheap, start, stopping._replace(max_iter=stopping.max_iter - 1), callback)
    if truncates and 0 < tightest < TIGHTEST_TRUNCATED:  # only exact passes can tell when such a run has converged
        left = stopping.max_iter - len(rough.history)
        return rough.followed_by(iterate(problem, rough.parameters, stopping._replace(max_iter=left), True, callback))
    exact = iterate(problem, rough.parameters, stopping._replace(max_iter=1), False, callback)
    return rough.followed_by(exact._replace(converged=rough.converged))


def _truncates(problem: Problem, start: Array, stopping: Stopping) -> bool:
    source = problem.source
    if problem.model.k < FEWEST_COMPONENTS or problem.work < TRUNCATED_WORK or stopping.max_iter < FEWEST_PASSES - 1:
        return False
    if not isinstance(source, Rows) or source.summary.n_sets > 1 or source.is_labelled:
        return False
    job = problem.model.job(start[:1], problem.set_index[:1], source.summary)
    return job.kernel.truncates and job.noise is None and job.chain is None

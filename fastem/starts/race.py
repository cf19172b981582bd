"""The default start: race unlike starts on a sample, try moves from the leader, and let the sample grow."""

from typing import NamedTuple

import numpy as np

from ..em import Stopping, climb
from ..families.family import Array, Family, Problem
from ..sources.source import Rows, Source, Summary
from .moves import relocations
from .partitions import agreeing_with, unlike_partitions, views_of
from .samples import Samples

HEAT, GLANCE = Stopping(tol=1e-4, max_iter=12), Stopping(tol=0, max_iter=1)
TRIAL = Stopping(tol=2e-6, max_iter=100)
FEWEST_STARTS, MOST_STARTS, FINALISTS, MOST_ROUNDS = 5, 24, 3, 3
# The heats may cost this many passes over all the data, plus a few milliseconds' worth of multiply-adds.
BUDGET_PASSES, BUDGET_WORK = 8, 5e7
BUDGET_VALUES = 2**21  # of all the starts together


class Field(NamedTuple):
    """The runners (problems, runners, ...) of each problem."""

    points: Array
    objective: Array
    spikes: Array  # (problems, runners, k)

    def ranking(self, margin: Array | float) -> Array:
        """The one ranking of fits: valid ones, then those with the fewest spikes, then the highest objective.

        Within `margin` of the best, the earliest runner leads, so that rounding never decides.
        """
        flaws = np.where(np.isfinite(self.objective), self.spikes.sum(axis=2), np.inf)
        best = np.where(flaws == flaws.min(axis=1, keepdims=True), self.objective, -np.inf).max(axis=1, keepdims=True)
        return np.lexsort((np.floor((best - self.objective) / margin), flaws))

    def best(self, count: int) -> "Field":
        """The leaders, where runners that have reached one optimum count once."""
        order, problem = self.ranking(HEAT.tol / 10), np.arange(len(self.points))[:, None]
        if count > 1:
            repeated = abs(np.diff(self.objective[problem, order], prepend=np.inf)) < HEAT.tol
            order = order[problem, repeated.argsort(kind="stable")]
        return Field(*(values[problem, order[:, :count]] for values in self))


def judged(family: Family, points: Array, objective: Array, sets: Array, summary: Summary) -> Field:
    """Runners in a flat batch, problem by problem, as a field. `sets` has one entry for each problem."""
    shape = len(sets), len(points) // len(sets)
    objective = np.where(family.valid(points), objective, np.nan)
    spikes = family.spikes(points, sets.repeat(shape[1]), summary)
    return Field(points.reshape(*shape, -1), objective.reshape(shape), spikes.reshape(*shape, -1))


def run(family: Family, source: Source, points: Array, sets: Array, stopping: Stopping, summary: Summary) -> Field:
    points = points.reshape(-1, points.shape[-1])
    result = climb(Problem(family, source, sets.repeat(len(points) // len(sets))), points, stopping, accelerate=True)
    return judged(family, result.points, result.objective, sets, summary)


def starts_from(family: Family, rows: Rows, labels: Array, sets: Array) -> Array:
    labels = agreeing_with(rows.known, labels.reshape(-1, labels.shape[-1]), family.k)
    return family.with_given(family.from_labels(rows, labels, sets.repeat(len(labels) // len(sets))))


def race(
    family: Family, source: Source, samples: Samples, sets: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    """A start for each problem: a data set, and a number of components."""
    rows, summary = samples.first(), source.summary
    views = views_of(family.embed(rows), rows.row_weights(), family.local_scales())
    heat_cost = HEAT.max_iter * rows.summary.n_rows
    affordable = int((BUDGET_PASSES * summary.counted.max() + BUDGET_WORK / family.work(summary)) / heat_cost)
    count = int(np.clip(min(affordable // 2, BUDGET_VALUES // family.size), FEWEST_STARTS, MOST_STARTS))
    rounds = int(np.clip((affordable - count) // count, 1, MOST_ROUNDS))

    def heat(points: Array) -> Field:
        return run(family, rows, points, sets, HEAT, summary)

    first = heat(starts_from(family, rows, unlike_partitions(views, rows, sets, sizes, count, rng), sets))
    field = first.best(FINALISTS)
    for _ in range(rounds):
        job, moves = family.job(field.points[:, 0], sets, rows.summary), int(np.clip(affordable - count, 2, count))
        labels = relocations(job, rows, views[sets, 0], sizes, field.spikes[:, 0], moves, rng)
        movers = starts_from(family, rows, labels, sets).reshape(len(sets), moves, -1)
        leader = field.objective[:, 0]
        field = heat(np.concatenate([field.points[:, :FINALISTS], movers], axis=1)).best(FINALISTS + moves)
        if not (abs(field.objective[:, 0] - leader) > HEAT.tol).any():
            break
    # A sample flatters a fit that has split a cluster by chance, so each stage first judges the field on new rows.
    latest: Source = rows
    for latest in samples.larger():
        field = run(family, latest, field.points, sets, GLANCE, summary).best(2)
        field = run(family, latest, field.points, sets, HEAT, summary)
    if latest is not rows and latest is not source:
        field = run(family, source, field.points, sets, GLANCE, summary)
    leaders = field.best(1).points[:, 0]
    if latest is rows or latest is source:
        reserves = np.concatenate([field.points, first.points], axis=1)
        leaders = _without_late_spikes(family, latest, leaders, reserves, sets, summary)
    return family.with_given(leaders)


def _without_late_spikes(
    family: Family, source: Source, leaders: Array, reserves: Array, sets: Array, summary: Summary
) -> Array:
    """A small component can take many steps to collapse. Where a leader's does, the best sound reserve replaces it."""
    rows = leaders[:, : family.k].min(axis=1) * summary.counted[sets]
    doubted = np.flatnonzero(rows < family.rows_at_risk())
    if len(doubted):
        doubted = doubted[run(family, source, leaders[doubted], sets[doubted], TRIAL, summary).spikes.any(axis=(1, 2))]
    if len(doubted):
        leaders[doubted] = run(family, source, reserves[doubted], sets[doubted], TRIAL, summary).best(1).points[:, 0]
    return leaders

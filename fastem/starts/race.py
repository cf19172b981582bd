"""The default start: race unlike starts on a sample, try moves from the leader, and let the sample grow."""

import numpy as np

from ..em import Stopping, climb
from ..families.family import Array, Family, Problem
from ..sources.source import Rows, Source, Summary
from .moves import relocations
from .partitions import agreeing_with, unlike_partitions, views_of
from .ranking import Field, judged
from .samples import Samples

HEAT, GLANCE = Stopping(tol=1e-4, max_iter=12), Stopping(tol=0, max_iter=1)
TRIAL = Stopping(tol=2e-6, max_iter=100)
FEWEST_STARTS, MOST_STARTS, FINALISTS, MOST_ROUNDS = 5, 24, 3, 3
MOST_REPAIRS = 5  # further rounds of moves, while the leader has a spike
# The heats may cost this many passes over all the data, plus a few milliseconds' worth of multiply-adds.
BUDGET_PASSES, BUDGET_WORK = 8, 5e7
BUDGET_VALUES = 2**21  # of all the starts together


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

    def moved(field: Field, rows: Rows, x: Array, moves: int, stopping: Stopping) -> Field:
        """The finalists, run beside moves from the leader."""
        job = family.job(field.points[:, 0], sets, rows.summary)
        labels = relocations(job, rows, x, sizes, field.spikes[:, 0], moves, rng)
        movers = starts_from(family, rows, labels, sets).reshape(len(sets), moves, -1)
        runners = np.concatenate([field.points[:, :FINALISTS], movers], axis=1)
        return run(family, rows, runners, sets, stopping, summary).best(FINALISTS + moves)

    labels = unlike_partitions(views, rows, sets, sizes, count, rng)
    first = run(family, rows, starts_from(family, rows, labels, sets), sets, HEAT, summary)
    field = first.best(FINALISTS)
    for turn in range(1, rounds + MOST_REPAIRS + 1):
        leader = field.objective[:, 0]
        field = moved(field, rows, views[sets, 0], int(np.clip(affordable - count, 2, count)), HEAT)
        improved = (abs(field.objective[:, 0] - leader) > HEAT.tol).any()
        if not (field.spikes[:, 0].any() or (improved and turn < rounds)):
            break
    # A sample flatters a fit that has split a cluster by chance, so each stage first judges the field on new rows.
    # A component that fitted only its own few rows then loses the rest, and is moved.
    latest: Source = rows
    for latest in samples.larger():
        field = run(family, latest, field.points, sets, GLANCE, summary).best(2)
        if isinstance(latest, Rows) and field.spikes[:, 0].any():
            x = views_of(family.embed(latest), latest.row_weights(), family.local_scales())[:, 0]
            for _ in range(min(field.spikes[:, 0].sum() + 1, family.k)):
                field = moved(field.best(1), latest, x, 3, GLANCE).best(2) if field.spikes[:, 0].any() else field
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

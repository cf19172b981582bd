"""The one ranking of fits, which serves the race, `n_init` and model selection."""

from typing import NamedTuple

import numpy as np

from ..families.family import Array, Family
from ..sources.source import Summary

SAME_OPTIMUM = 1e-4  # objectives closer than this


class Field(NamedTuple):
    """The runners (problems, runners, ...) of each problem."""

    points: Array
    objective: Array
    spikes: Array  # (problems, runners, k)

    def ranking(self, margin: Array | float) -> Array:
        """Valid fits first, then those with the fewest spikes, then the highest objective.

        Within `margin` of the best, the earliest runner leads, so that rounding never decides.
        """
        flaws = np.where(np.isfinite(self.objective), self.spikes.sum(axis=2), np.inf)
        best = np.where(flaws == flaws.min(axis=1, keepdims=True), self.objective, -np.inf).max(axis=1, keepdims=True)
        return np.lexsort((np.floor((best - self.objective) / margin), flaws))

    def best(self, count: int) -> "Field":
        """The leaders, where runners that have reached one optimum count once."""
        order, problem = self.ranking(SAME_OPTIMUM / 10), np.arange(len(self.points))[:, None]
        if count > 1:
            repeated = abs(np.diff(self.objective[problem, order], prepend=np.inf)) < SAME_OPTIMUM
            order = order[problem, repeated.argsort(kind="stable")]
        return Field(*(values[problem, order[:, :count]] for values in self))


def judged(family: Family, points: Array, objective: Array, sets: Array, summary: Summary) -> Field:
    """Runners in a flat batch, problem by problem, as a field. `sets` has one entry for each problem."""
    shape = len(sets), len(points) // len(sets)
    objective = np.where(family.valid(points), objective, np.nan)
    spikes = family.spikes(points, sets.repeat(shape[1]), summary)
    return Field(points.reshape(*shape, -1), objective.reshape(shape), spikes.reshape(*shape, -1))

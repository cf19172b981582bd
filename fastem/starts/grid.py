"""Fitting one structure for many numbers of components at once, as a batch padded with empty components."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..em import Stopping
from ..families.family import Array, pooled, squares
from ..families.gaussian import Gaussian
from ..families.normals import factorise
from ..families.spikes import floored_directions
from ..kernels import sweep
from ..kernels.launch import Job
from ..sources.source import Rows, Source, Summary
from .partitions import unlike_partitions, views_of
from .race import FEWEST_STARTS, HEAT, run, starts_from
from .ranking import Field
from .samples import Samples

FINISH = Stopping(tol=1e-4, max_iter=200)


class Cautious(Gaussian):
    """A likelihood that rests on the floor cannot be compared, so here even an isolated point mass is a spike."""

    def spikes(self, points: Array, sets: Array, summary: Summary) -> Array:
        (weights, means, covariances), ridge = self.unpack(points), self.ridge[sets]
        whole = pooled(covariances + squares(means - pooled(means, weights), covariances), weights)
        excess = floored_directions(factorise(covariances)[0], ridge) - floored_directions(factorise(whole)[0], ridge)
        return super().spikes(points, sets, summary) | ((excess > 0.8) & (weights > 0))


class Cells(NamedTuple):
    """The fit for each number of components."""

    points: Array
    log_likelihood: Array  # for each unit of weight
    classification: Array  # the same, with each row given to its best component
    degenerate: Array


def _likelihoods(job: Job, rows: Rows) -> Array:
    (batch, _, k), total = job.components.terms.shape, np.zeros((2, len(job.sets)))
    for _, piece in rows.pieces(batch * k):
        scores = piece.evaluate(job, sweep.SCORES), piece.evaluate(job, sweep.LOG_JOINT).max(axis=2)
        total += np.stack(scores) @ piece.row_weights()[0]
    return total / rows.summary.counted[0]


class Grid:
    """The samples and partitions that all structures share. Each also starts from the fits of the one before."""

    def __init__(self, family: Gaussian, source: Source, sizes: Array, rng: np.random.Generator) -> None:
        samples = Samples(family, source, rng)
        self.source, self.sizes, self.sets = source, sizes, np.zeros(len(sizes), np.int64)
        self.rows, self.larger = samples.first(), [stage for stage in samples.larger() if stage is not source]
        views = views_of(family.embed(self.rows), self.rows.row_weights(), family.local_scales())
        labels = unlike_partitions(views, self.rows, self.sets, sizes, FEWEST_STARTS + 1, rng)
        self.labels = labels.reshape(len(sizes), FEWEST_STARTS + 1, -1)
        self.found: list[Array] = []  # each structure's partition for each size

    def fit(self, family: Cautious) -> Cells:
        rows, sets, summary = self.rows, self.sets, self.source.summary
        field = run(family, rows, starts_from(family, rows, self.labels, sets), sets, HEAT, summary).best(1)
        for stage in [*self.larger, self.source]:
            field = run(family, stage, field.points, sets, FINISH, summary)
        cells = self.assess(family, field, self.sizes)
        inherited = rows.evaluate(family.job(cells.points, sets, rows.summary), sweep.LABELS)
        self.labels[~cells.degenerate, -1] = inherited[~cells.degenerate]
        self.found.append(inherited)
        return cells

    def retry(self, family: Cautious, point: Array, index: int) -> Array:
        """The better of a cell's point and the best start from every other structure's fit of that size."""
        if len(self.found) < 3:
            return point
        labels, sets, summary = np.array([found[index] for found in self.found]), self.sets[:1], self.source.summary
        rival = run(family, self.rows, starts_from(family, self.rows, labels, sets), sets, HEAT, summary).best(1)
        return run(family, self.source, np.r_[point, rival.points[0]], sets, FINISH, summary).best(1).points[0]

    def assess(self, family: Cautious, field: Field, sizes: Array) -> Cells:
        points, sets = field.points[:, 0], self.sets[: len(sizes)]
        likelihoods = self.source.average(partial(_likelihoods, family.job(points, sets, self.source.summary)))
        whole = np.count_nonzero(family.unpack(points)[0], axis=1) == sizes
        sound = whole & np.isfinite(field.objective[:, 0]) & ~field.spikes[:, 0].any(axis=1)
        return Cells(points, likelihoods[0], likelihoods[1], ~sound)

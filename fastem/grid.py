"""Fitting one structure for many numbers of components at once, as a batch padded with empty components."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .families.family import Array, pooled, squares
from .families.gaussian import Gaussian
from .families.normals import factorise
from .families.prior import Prior
from .families.spikes import ONE_DIRECTION, flat_directions
from .kernels import sweep
from .kernels.launch import Job
from .solving import Solution, Solver
from .sources.source import Rows, Source
from .starts.choose import Starts
from .starts.effort import Effort
from .starts.judge import flaws
from .starts.moves import propose_moves
from .starts.partitions import careful_partitions, casual_partitions, starts_from
from .starts.race import MOST_ROUNDS, SHORT_RUN
from .starts.samples import Samples
from .stopping import Stopping

LONG_RUN = Stopping(tol=1e-4, max_iter=200)  # enough to rank the cells: the leaders are then finished
CASUAL_STARTS = 2  # beside the careful ones, which tend to agree with each other


class Cautious(Gaussian):
    """A likelihood that rests on the ridge cannot be compared, so here even an isolated point mass is a spike."""

    def spikes(self, parameters: Array, set_index: Array, prior: Prior | None) -> Array:
        weights, means, covariances = self.unpack(parameters)
        ridge = self.floor.ridge[set_index]
        whole = pooled(covariances + squares(means - pooled(means, weights), covariances), weights)
        excess = flat_directions(factorise(covariances)[0], ridge) - flat_directions(factorise(whole)[0], ridge)
        return (excess > ONE_DIRECTION) & (weights > 0)


class Cells(NamedTuple):
    """The fit for each number of components."""

    parameters: Array
    log_likelihood: Array  # for each unit of weight
    classification: Array  # the same, with each row given to its best component
    degenerate: Array


def _likelihoods(job: Job, rows: Rows) -> Array:
    """Each row's log density, and its log joint with its best component: (2, mixtures, rows)."""
    return np.stack([rows.evaluate(job, sweep.SCORES), rows.evaluate(job, sweep.LOG_JOINT).max(axis=2)], dtype=float)


class Grid:
    """The samples and partitions that all structures share. Each also starts from the fits of the one before.

    A criterion compares maxima of the likelihood, so a cell keeps its start with the highest objective, as `n_init`
    does. It also charges for the overfitting that is usual, so `shrinkage=None` shrinks only a cell that has more.
    """

    def __init__(
        self, family: Gaussian, source: Source, sizes: Array, shrinkage: float | None, rng: np.random.Generator
    ) -> None:
        self.source = source
        self.sizes = sizes
        self.shrinkage = shrinkage
        self.rng = rng
        self.set_index = np.zeros(len(sizes), np.int64)
        self.effort = Effort(source)
        self.samples = Samples(family, source, rng)
        self.rows = rows = self.samples.first()
        careful = careful_partitions(family, rows, self.set_index, sizes, rng)
        self.labels = np.concatenate([careful, casual_partitions(family, rows, sizes, CASUAL_STARTS, rng)])
        self.found: list[Array] = []  # each structure's partition for each size

    def fit(self, family: Cautious) -> Cells:
        rows = self.rows
        sizes = self.sizes
        labels = np.concatenate([self.labels, self.found[-1][None]]) if self.found else self.labels
        parameters = self._moved(
            family, rows, self._best_of(family, rows, self._starts(family, rows, labels), sizes)[0]
        )
        if self.samples.is_large:
            larger = self.samples.around(family, parameters[-1:])
            parameters = self._moved(
                family, larger, self._best_of(family, larger, parameters[:, None], sizes, LONG_RUN)[0]
            )
        cells = self.finish(family, parameters, sizes, LONG_RUN)[2]
        self.found.append(rows.evaluate(family.job(cells.parameters, self.set_index, rows.summary), sweep.LABELS))
        return cells

    def retry(self, family: Cautious, parameters: Array, index: int) -> Array:
        """The better of a cell's fit and the best start from every other structure's fit of that size."""
        labels = np.array([found[index, None] for found in self.found])
        size = self.sizes[index, None]
        rival = self._best_of(family, self.rows, self._starts(family, self.rows, labels), size)[0]
        return self._best_of(family, self.source, np.stack([parameters, rival], axis=1), size, LONG_RUN)[0]

    def finish(
        self, family: Cautious, parameters: Array, sizes: Array, stopping: Stopping
    ) -> tuple[Solver, Solution, Cells]:
        """Fit one start for each size to the whole source."""
        solver = self._solver(family, self.source, len(sizes), 1, stopping)
        summary = self.source.summary
        free = np.array([family.structure._replace(k=k).n_parameters() for k in sizes.tolist()])
        solution = solver.solve(self.shrinkage, Starts(parameters), margin=free / (2 * summary.sample_size))
        parameters = solution.run.parameters
        likelihoods = self.source.mean(
            partial(_likelihoods, family.job(parameters, solver.set_index, summary)), parameters[:, : family.k].size
        )
        spikes = family.spikes(parameters, solver.set_index, solution.prior)
        degenerate = solver.failed(solution) | (flaws(family, parameters, spikes, sizes) > 0)
        return solver, solution, Cells(parameters, likelihoods[0], likelihoods[1], degenerate)

    def _solver(self, family: Cautious, source: Source, cells: int, tries: int, stopping: Stopping) -> Solver:
        stopping = stopping._replace(tol=np.full(cells * tries, stopping.tol))
        return Solver(family, source, np.zeros(cells * tries, np.int64), tries, stopping, True, self.effort)

    @staticmethod
    def _starts(family: Cautious, rows: Rows, labels: Array) -> Array:
        """From partitions (tries, cells, rows) to starts (cells, tries, any)."""
        tries, cells, n = labels.shape
        parameters = starts_from(family, rows, labels.swapaxes(0, 1).reshape(-1, n), np.zeros(cells * tries, np.int64))
        return parameters.reshape(cells, tries, -1)

    def _best_of(
        self, family: Cautious, source: Source, starts: Array, sizes: Array, stopping: Stopping = SHORT_RUN
    ) -> tuple[Array, Array]:
        """The best fit of each cell, and which of its starts that came from."""
        cells, tries, _ = starts.shape
        solver = self._solver(family, source, cells, tries, stopping)
        parameters = starts.reshape(cells * tries, -1)
        if self.shrinkage == 0:
            solution = solver.under(None, parameters)
        else:
            solution = solver.supported(solver.prior_for(self.shrinkage or 0.0, parameters, None), parameters)
        self.effort.add("search", source, solver.set_index, solution.run.n_passes)
        spikes = family.spikes(solution.run.parameters, solver.set_index, solution.prior)
        winners = solver.winners(solution, spikes, sizes.repeat(tries))
        return solution.run.parameters[winners], winners % tries

    def _moved(self, family: Cautious, rows: Rows, parameters: Array) -> Array:
        """The fits after all the moves that raise their objectives."""
        moving = np.flatnonzero((self.sizes > 1) & family.valid(parameters))
        for _ in range(MOST_ROUNDS):
            if not len(moving):
                break
            set_index = self.set_index[moving]
            sizes = self.sizes[moving]
            old = parameters[moving]
            moves = propose_moves(
                family, rows, old, set_index, sizes, family.spikes(old, set_index, None), sizes, self.rng
            )
            moving = moving[moves.counts > 0]
            labels = moves.labels[moves.counts > 0]
            if len(moving):
                starts = np.concatenate([parameters[moving, None], self._starts(family, rows, labels[None])], axis=1)
                parameters[moving], winners = self._best_of(family, rows, starts, self.sizes[moving])
                moving = moving[winners > 0]
        return parameters

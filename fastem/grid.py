"""Fitting one structure for many numbers of components at once, as a batch padded with empty components."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .components.batches import Array, Named, pooled
from .components.gaussian import Gaussian
from .components.prior import Prior
from .components.spikes import ONE_DIRECTION, flat_directions
from .kernels import sweep
from .kernels.job import Job
from .models.mixture import MixtureModel
from .runner import Runner, Runs
from .sources.source import Rows, Source
from .starts.choose import choose_starts
from .starts.clutter import starting_partitions
from .starts.effort import Effort
from .starts.moves import propose_moves
from .starts.partitions import casual_partitions
from .starts.race import MOST_ROUNDS, SHORT_RUN, TRIAL_RUN
from .starts.samples import Samples
from .starts.seeding import GaussianSeeding, Starts
from .stopping import Stopping

LONG_RUN = Stopping(tol=1e-4, max_iter=200)  # enough to rank the cells: the leaders are then finished
CASUAL_STARTS = 2  # beside the careful ones, which tend to agree with each other


class Cautious(Gaussian):
    """A likelihood that rests on the ridge cannot be compared, so here even an isolated point mass is a spike."""

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        form = self.form
        weights = parameters["weights"]
        means = parameters["means"]
        covariances = parameters["covariances"]
        whole = pooled(covariances + form.squares(means - pooled(means, weights)), weights)
        ridge = self.floor.ridge[set_index]
        own, shared = (flat_directions(form, form.factors(each), ridge) for each in (covariances, whole))
        return (own - shared > ONE_DIRECTION) & (weights > 0)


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
        self, model: MixtureModel, source: Source, sizes: Array, shrinkage: float | None, rng: np.random.Generator
    ) -> None:
        self.source = source
        self.sizes = sizes
        self.shrinkage = shrinkage
        self.rng = rng
        self.set_index = np.zeros(len(sizes), np.int64)
        self.effort = Effort(source)
        self.samples = Samples(GaussianSeeding(model), source, rng)
        self.rows = rows = self.samples.first()
        careful = starting_partitions(model, rows, self.set_index, sizes, rng)
        casual = casual_partitions(model.components.coordinates(rows), rows, sizes, CASUAL_STARTS, rng)
        self.labels = np.concatenate([careful, casual])
        self.found: list[Array] = []  # each structure's partition for each size
        self.tied_starts: dict[int, Starts] = {}

    def fit(self, model: MixtureModel) -> Cells:
        rows = self.rows
        sizes = self.sizes
        labels = np.concatenate([self.labels, self.found[-1][None]]) if self.found else self.labels
        parameters = self._best_of(model, rows, self._starts(model, rows, labels), sizes)[0]
        parameters = self._moved(model, rows, parameters)
        if self.samples.is_large:
            larger = self.samples.around(model, parameters[-1:])
            parameters = self._best_of(model, larger, parameters[:, None], sizes, LONG_RUN)[0]
            parameters = self._moved(model, larger, parameters)
        cells = self.finish(model, Starts(parameters), sizes, LONG_RUN)[2]
        self.found.append(rows.evaluate(model.job(cells.parameters, self.set_index, rows.summary), sweep.LABELS))
        return cells

    def sketch(self, model: MixtureModel) -> tuple[Starts, Cells]:
        """One cell alone, roughly and with no chosen shrinkage: a start for `finish`, and its figures."""
        starts = self._raced(GaussianSeeding(model))
        runner = self._runner(model, self.source, 1, 1, TRIAL_RUN)._replace(accelerate=False)
        runs = self._supported(runner, starts.parameters)
        self.effort.add("search", self.source, runner.set_index, runs.run.n_passes)
        return starts._replace(parameters=runs.run.parameters), self._cells(runner, runs, np.array([model.k]))

    def _raced(self, seeding: GaussianSeeding) -> Starts:
        """`GaussianMixture`'s start. Cells for which one tied matrix races share its result."""
        racer = seeding.for_race(self.source.summary)
        assert isinstance(racer, GaussianSeeding)
        structure = racer.components.structure
        leaders = self.tied_starts.get(structure.k) if structure.tied else None
        leaders = leaders or choose_starts(racer, self.source, "race", 1, self.rng, self.effort)
        if structure.tied:
            self.tied_starts[structure.k] = leaders
        return seeding.from_race(racer.model, leaders)

    def retry(self, model: MixtureModel, parameters: Array, index: int) -> Array:
        """The better of a cell's fit and the best start from every other structure's fit of that size."""
        labels = np.array([found[index, None] for found in self.found])
        size = self.sizes[index, None]
        rival = self._best_of(model, self.rows, self._starts(model, self.rows, labels), size)[0]
        return self._best_of(model, self.source, np.stack([parameters, rival], axis=1), size, LONG_RUN)[0]

    def finish(
        self, model: MixtureModel, starts: Starts, sizes: Array, stopping: Stopping
    ) -> tuple[Runner, Runs, Cells]:
        """Fit one start for each size to the whole source."""
        runner = self._runner(model, self.source, len(sizes), 1, stopping)
        assert isinstance(model.components, Gaussian)
        free = np.array([model.components.structure._replace(k=k).n_parameters() for k in sizes.tolist()])
        runs = runner.settled(self.shrinkage, starts, margin=free / (2 * self.source.summary.sample_size))
        return runner, runs, self._cells(runner, runs, sizes)

    def _cells(self, runner: Runner, runs: Runs, sizes: Array) -> Cells:
        model = runner.model
        parameters = runs.run.parameters
        job = model.job(parameters, runner.set_index, self.source.summary)
        likelihoods = self.source.mean(partial(_likelihoods, job), len(sizes) * model.k)
        spikes = model.spikes(parameters, runner.set_index, runs.prior)
        degenerate = runner.failed(runs) | (model.flaws(parameters, spikes, sizes) > 0)
        return Cells(parameters, likelihoods[0], likelihoods[1], degenerate)

    def _supported(self, runner: Runner, parameters: Array) -> Runs:
        """EM with only the pseudo-rows that the user asked for, or that a component cannot do without."""
        if self.shrinkage == 0:
            return runner.under(None, parameters)
        return runner.supported(runner.prior_for(self.shrinkage or 0.0, parameters, None), parameters)

    def _runner(self, model: MixtureModel, source: Source, cells: int, tries: int, stopping: Stopping) -> Runner:
        stopping = stopping._replace(tol=np.full(cells * tries, stopping.tol))
        return Runner(model, source, np.zeros(cells * tries, np.int64), tries, stopping, True, self.effort)

    @staticmethod
    def _starts(model: MixtureModel, rows: Rows, labels: Array) -> Array:
        """From partitions (tries, cells, rows) to starts (cells, tries, any)."""
        tries, cells, n = labels.shape
        by_cell = labels.swapaxes(0, 1).reshape(-1, n)
        parameters = model.from_labels(rows, by_cell, np.zeros(cells * tries, np.int64))
        return parameters.reshape(cells, tries, -1)

    def _best_of(
        self, model: MixtureModel, source: Source, starts: Array, sizes: Array, stopping: Stopping = SHORT_RUN
    ) -> tuple[Array, Array]:
        """The best fit of each cell, and which of its starts that came from."""
        cells, tries, _ = starts.shape
        runner = self._runner(model, source, cells, tries, stopping)
        runs = self._supported(runner, starts.reshape(cells * tries, -1))
        self.effort.add("search", source, runner.set_index, runs.run.n_passes)
        spikes = model.spikes(runs.run.parameters, runner.set_index, runs.prior)
        winners = runner.winners(runs, spikes, sizes.repeat(tries))
        return runs.run.parameters[winners], winners % tries

    def _moved(self, model: MixtureModel, rows: Rows, parameters: Array) -> Array:
        """The fits after all the moves that raise their objectives."""
        moving = np.flatnonzero((self.sizes > 1) & model.valid(parameters))
        for _ in range(MOST_ROUNDS):
            if not len(moving):
                break
            set_index = self.set_index[moving]
            sizes = self.sizes[moving]
            old = parameters[moving]
            spikes = model.spikes(old, set_index, None)
            moves = propose_moves(model, rows, old, set_index, sizes, spikes, sizes, self.rng)
            moving = moving[moves.counts > 0]
            labels = moves.labels[moves.counts > 0]
            if len(moving):
                starts = np.concatenate([parameters[moving, None], self._starts(model, rows, labels[None])], axis=1)
                parameters[moving], winners = self._best_of(model, rows, starts, self.sizes[moving])
                moving = moving[winners > 0]
        return parameters

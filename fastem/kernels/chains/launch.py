"""Running the sweep on a schedule of stretches, with the messages at their ends in logarithms."""

import math
import threading
from typing import NamedTuple

import numpy as np

from .. import launch
from ..host import thread_count
from ..job import FIRST_COUNT, FLOAT64, Job
from ..sweep import COUNTS, FILTERED, LABELS, PATH, SCORES, STATISTICS
from ..threads import run_in_pool
from ..tiles import Array
from . import sweep
from .forward_backward import as_logarithms, as_predictions
from .plan import Shape, shape_of
from .stretches import Schedule
from .traffic import LENGTH
from .trellis import LANES, transition_fields

_NO_RESULTS = np.empty((1, 0, 0))
_NO_LABELS = np.empty((1, 0, 0), np.int64)


class Messages(NamedTuple):
    """For each chain and cut stretch: (chains, stretches, states) each."""

    entering: Array  # the log prediction for its first row
    following: Array  # the posterior of the row after its last, or 0 if there is none


class Outcome(NamedTuple):
    sums: Array
    leaving: Array  # as in `Messages`: the log prediction for the row after the last
    first: Array  # and the posterior of the first row
    likelihoods: Array  # (chains, stretches)


class _Scratch(threading.local):
    """The calling thread's buffers, which the next pass finds already paged in."""

    shape: Shape | None = None
    workers = 0
    trellis = np.empty(0)

    def buffers(self, shape: Shape, workers: int, tiles: int, states: int) -> tuple[Array, ...]:
        cut = shape.tiles
        stride = shape.buffer_shape[1]
        if shape is not self.shape or workers != self.workers:
            self.arrays = (
                launch.aligned((workers, 2 + cut.columns, stride), FLOAT64),
                launch.aligned((workers, 3 + 3 * states, LANES), FLOAT64),
                launch.aligned((workers, *cut.strip_shape), FLOAT64),
                np.empty((workers, stride + cut.columns + launch.CACHE_LINE), np.int64),
                np.empty((workers, cut.spare_numbers + launch.CACHE_LINE)),
            )
            self.shape = shape
            self.workers = workers
        size = workers * tiles * math.prod(shape.buffer_shape)
        if size > len(self.trellis):
            self.trellis = launch.aligned((size,), FLOAT64)
        return self.trellis[:size].reshape(workers, tiles, *shape.buffer_shape), *self.arrays


_scratch = _Scratch()


class Launcher:
    """One job on one block of rows (rows, columns). `want` is what the whole pass is for."""

    def __init__(self, job: Job, want: int, x: Array, n_jobs: int | None) -> None:
        assert job.chain is not None and job.precision == FLOAT64
        self.job = job
        self.x = x
        self.n_jobs = n_jobs
        self.is_viterbi = want == PATH
        self.goes_back = want not in (COUNTS, SCORES, FILTERED)
        self.batch, _, self.states = job.chain.entries.shape
        self.shape = shape_of(job.kernel, job.d, job.k, self.states)
        self.log_entries = np.log(job.chain.entries)
        self.transitions = self.shape.transition_layout.pack(transition_fields(job.chain.transitions))

    def run(
        self, schedule: Schedule, messages: Messages, goes_back: bool, want: int = COUNTS, out: Array | None = None
    ) -> Outcome:
        shape = self.shape
        entering = np.concatenate([self.log_entries, messages.entering], axis=1)
        leaving, first = np.zeros((2, *messages.following.shape))
        likelihoods = np.zeros(leaving.shape[:2])
        chunks = len(schedule.bounds) - 1
        is_small = self.batch * schedule.steps * shape.step_work < launch.THREAD_WORK
        workers = 1 if is_small else min(self.batch * chunks, thread_count(self.n_jobs))
        tiles = -(-int(schedule.table[0, LENGTH]) // shape.tile_steps) if goes_back else 1
        inputs = (
            shape.fields, self.x, *schedule[:3], self.job.parameters, self.transitions,
            entering if self.is_viterbi else as_predictions(entering), messages.following,
            *_scratch.buffers(shape, workers, tiles, self.states),
        )  # fmt: skip
        results = (_NO_RESULTS, out) if want in (LABELS, PATH) else (_NO_RESULTS if out is None else out, _NO_LABELS)
        outputs = leaving, first, likelihoods, *results
        function = sweep.compiled(self.job.kernel, self.x.dtype.char)
        kernel_sums = shape.tiles.sums if want == STATISTICS else FIRST_COUNT + self.job.k

        def run_tasks(first_task: int, sums: Array) -> Array:
            settings = 0, want, first_task, self.is_viterbi, goes_back, shape.tile_steps, shape.tiles.gather_below
            plan = np.array([*settings, self.job.d, kernel_sums], np.int64)  # in the order that `sweep` names
            run_in_pool(function, workers, (plan, *inputs, sums, *outputs), sweep.variant(self.x.dtype.char))
            return sums

        sums = launch.sum_chunks(run_tasks, self.batch, chunks, kernel_sums + shape.tally_layout.size, workers)
        return Outcome(sums, leaving if self.is_viterbi else as_logarithms(leaving), first, likelihoods)

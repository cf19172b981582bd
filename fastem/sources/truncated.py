"""Rows in tiles of like rows, each of which meets only a shortlist of the components (after Salwig and others, 2025).

The log-likelihood of a truncated pass is a lower bound on the true one, and EM raises it just the same. Shortlists
follow the components by trying their neighbours. A few tiles meet every component, to show when that is not enough.
"""

import numpy as np

from ..kernels import launch, sweep
from ..kernels.job import Job
from ..kernels.launch import Shortlists
from ..kernels.shortlists import revise, shorten
from .source import Array, Rows

FEWEST_TILE_ROWS = 32  # fewer would not repay fetching a component's parameters
MOST_TILE_ROWS = 128  # more would need longer shortlists, and gain no speed
TYPICAL_LENGTH = 48  # of a shortlist
MOST_PLACES = 256  # on a shortlist
LONGEST_SHARE = 1 / 4  # of the components: each costs more in a truncated pass, so a longer list saves too little
MOST_LEFT_OUT = 0.05  # of the mass, by new shortlists. What the fit loses is of the order of its square
STALE = 1e-5  # nats a row that shortlists may miss, summed over passes, for each component that a new ranking tries
PROBES = 12  # the tiles that meet every component take as long as so many more places on each shortlist
RANKED_AT_ONCE = 2**21  # masses of every component in some tiles: 16 MB


class Truncated:
    """One data set, for one mixture. A pass is dense while the components overlap too much for shortlists."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.summary = rows.summary
        self.rng = np.random.default_rng(0)
        self.shortlists: Shortlists | None = None
        self.least_lag = 0.0  # new shortlists would miss this much too
        self.missed = 0.0  # beyond that, since they were built
        self.dense_passes = 0  # to take before shortlists are tried again
        self.patience = 1

    def sweep(self, job: Job) -> Array:
        if self.dense_passes:
            self.dense_passes -= 1
        elif self.shortlists is None or self._are_stale(job, self.shortlists):
            self.shortlists = self._built(job)
        if self.shortlists is None:
            return self.rows.sweep(job)
        sums = self._run(job, sweep.STATISTICS, self.shortlists)
        if np.isfinite(sums[0, 0]):
            revise(self.shortlists, job.k, self.rng)
        sums /= self.summary.counted[0]
        return sums

    def _run(self, job: Job, want: int, shortlists: Shortlists, out: Array | None = None) -> Array:
        arrays = {name: values[:, shortlists.order] for name, values in self.rows.arrays.items()}
        return launch.run(job, want, self.rows.x, arrays, self.rows.n_jobs, out, shortlists)

    def _are_stale(self, job: Job, shortlists: Shortlists) -> bool:
        lag = max(0.0, self._lag(job, shortlists))
        self.least_lag = min(self.least_lag, lag)
        self.missed += lag - self.least_lag
        return self.missed > STALE * job.k

    def _lag(self, job: Job, shortlists: Shortlists) -> float:
        """The nats a row that the shortlists miss, in some tiles from all parts of the order."""
        whole_tiles = len(shortlists.order) // shortlists.tile_rows
        step = min(max(1, job.k // PROBES), whole_tiles)
        some = shortlists.of_tiles(np.arange(self.rng.integers(step), whole_tiles, step))
        listed, exact = (self._run(job, sweep.COUNTS, lists)[0, 0] for lists in (some, some.of_everything(job.k)))
        return (exact - listed) / some.masses.sum()

    def _built(self, job: Job) -> Shortlists | None:
        """New shortlists, unless they would be too long."""
        order = self._order(job)
        step = launch.whole_vectors(FEWEST_TILE_ROWS, job.precision)
        tile_rows = step * int(np.clip(len(order) // (2 * job.k * step), 1, max(1, MOST_TILE_ROWS // step)))
        shape = -(-len(order) // tile_rows), min(job.k, MOST_PLACES)
        shortlists = Shortlists(order, np.empty(shape, np.int32), np.empty(shape), tile_rows)
        self._rank(job, shortlists)
        lengths, mass = revise(shortlists, job.k, self.rng)
        self.least_lag = 1 - mass / self.summary.counted[0]
        self.missed = 0.0
        if self.least_lag < MOST_LEFT_OUT and lengths < LONGEST_SHARE * job.k:
            return shortlists
        self.dense_passes = self.patience  # components narrow as EM goes on
        self.patience *= 3
        return None

    def _order(self, job: Job) -> Array:
        """The rows of positive weight, by their best component. Even stale shortlists tell that well enough."""
        if self.shortlists is None:
            present = np.flatnonzero(self.rows.row_weights()[0])
            labels = self.rows.evaluate(job, sweep.LABELS)[0, present]
        else:
            present = self.shortlists.order
            labels = np.empty(len(present), np.int64)
            self._run(job, sweep.LABELS, self.shortlists, labels)
        return present[labels.argsort(kind="stable")]

    def _rank(self, job: Job, shortlists: Shortlists) -> None:
        """Fill each shortlist with the components that take most of its tile."""
        count = len(shortlists.components)
        for tiles in np.array_split(np.arange(count), 1 + count * job.k // RANKED_AT_ONCE):
            piece = shortlists.of_tiles(tiles).of_everything(job.k)
            self._run(job, sweep.COUNTS, piece)
            shorten(piece, shortlists, tiles[0])

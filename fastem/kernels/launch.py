"""One pass over a block of rows: cut it into tasks, run the sweep on them, and add up what they return."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import sweep
from .fields import Named
from .host import thread_count
from .jit import REGISTER_BITS
from .job import FIRST_COUNT, FLOAT32, FLOAT64, Job, layouts
from .kernel import Kernel
from .partial_sums import add_parts
from .threads import run_in_pool
from .tiles import SQUARE, WIDE, Array

CACHE_LINE = 64
TILE_BYTES = 2**20  # long rows repay their sums over lanes, until a tile and its responsibilities outgrow the caches
SHORTEST_ROW_BYTES = 768  # of a tile: in a shorter row, summing the lanes costs more than filling them
LONGEST_ROW_BYTES = 2688  # a dozen such rows stay in the level-1 cache
LONGEST_NARROW_ROW_BYTES = 4096  # an M-step on one block of columns reads half as many rows at once
EXP_WORK = 24  # the multiply-adds that turn a log joint into a responsibility
ROW_WORK = 32  # and those for a row's logarithm and division
CHUNK_WORK = 2**19  # the multiply-adds in a chunk, at the least
THREAD_WORK = 2**21  # and in a pass that repays waking the threads
SHORTCUT_WORK = 32  # for a row and component: below this, testing for a shortcut costs more than it saves
MOST_CHUNKS = 128  # four for each of 32 cores
FEW_SUMS = 2**18  # partial ones, which NumPy adds in a tenth of a millisecond
WAVE_BYTES = 2**25  # partial sums held at once, unless there are more threads to keep busy

_NO_WEIGHTS = np.empty((1, 0, 1))
_NO_LABELS = np.empty((1, 0), np.int64)
_NO_RESULTS = {precision: np.empty((0, 0), precision) for precision in (FLOAT32, FLOAT64)}


class Shortlists(NamedTuple):
    """What truncates a pass of one mixture: see `steps`."""

    order: Array  # (rows,)
    components: Array  # (tiles, places), as int32
    masses: Array  # (tiles, places)
    tile_rows: int

    def of_tiles(self, tiles: Array) -> "Shortlists":
        """A copy for some tiles, which are in order."""
        places = (tiles[:, None] * self.tile_rows + np.arange(self.tile_rows)).ravel()
        order = self.order[places[places < len(self.order)]]
        return Shortlists(order, self.components[tiles], np.zeros((len(tiles), self.masses.shape[1])), self.tile_rows)

    def of_everything(self, k: int) -> "Shortlists":
        """The same tiles, with every component listed."""
        shape = len(self.components), k
        return self._replace(components=np.broadcast_to(np.arange(k, dtype=np.int32), shape), masses=np.empty(shape))


class Plan(NamedTuple):
    """How a pass is cut up. It follows from the problem's size alone, so results repeat on any number of threads."""

    chunks: int
    chunk_rows: int
    tile_rows: int
    gather_below: int  # the percentage of responsibilities that count, below which gathering their rows pays
    gives_up: bool  # whether hopeless distances may be given up
    columns: int  # in the tile: none for sparse data
    work: float  # multiply-adds for one mixture
    sums: int
    fields: Array  # where the parameters, and then the sums, lie in their rows
    buffer_shape: tuple[int, int]
    strip_shape: tuple[int, int]
    spare_numbers: int


@functools.lru_cache(maxsize=256)
def plan(
    kernel: Kernel, n: int, d: int, k: int, precision: np.dtype, stored: int | None, places: int, listed_rows: int
) -> Plan:
    """`stored` is the mean number of entries in a row, if the data are sparse. The last two are 0 unless truncated."""
    columns = d if stored is None else 0
    entries = d if stored is None else stored
    parameters, sums = layouts(kernel, k, d, precision)
    itemsize = precision.itemsize

    register = REGISTER_BITS // (8 * itemsize)
    vector = WIDE * register
    longest = LONGEST_NARROW_ROW_BYTES if d <= SQUARE else LONGEST_ROW_BYTES
    row_bytes = min(max(TILE_BYTES // (columns + k + 1), SHORTEST_ROW_BYTES), longest)
    tile_rows = listed_rows or min(max(1, row_bytes // itemsize // vector), -(-n // vector)) * vector
    # An odd number of cache lines between rows spreads a column over the cache's sets. One register may overhang.
    padded_rows = whole_vectors(tile_rows, precision)
    stride = (-(-(padded_rows + register) * itemsize // CACHE_LINE) | 1) * CACHE_LINE // itemsize

    work = n * ((places or k) * (2 * kernel.work(entries) + EXP_WORK) + 4 * entries + ROW_WORK)
    # Each chunk's sums must be cleared and added, which only threads can repay.
    affordable = max(work // (1024 * sums.size), min(8, work // (32 * sums.size)))
    chunks = int(max(1, min(work // CHUNK_WORK, MOST_CHUNKS, affordable)))
    chunk_rows = -(-n // (tile_rows * chunks)) * tile_rows

    is_dear = kernel.work(d) >= SHORTCUT_WORK
    gathering = 5 * d + 64  # the multiply-adds that take as long as gathering one row
    share = kernel.work(d) / (kernel.work(d) + gathering)
    return Plan(
        chunks=-(-n // chunk_rows),
        chunk_rows=chunk_rows,
        tile_rows=tile_rows,
        gather_below=int(90 * share) if kernel.gathers and is_dear else 0,
        gives_up=kernel.gives_up and is_dear,
        columns=columns,
        work=work,
        sums=sums.size,
        fields=np.concatenate([parameters.table(), sums.table()]),
        buffer_shape=(sweep.ROW_BUFFERS + 2 * columns + 1 + k + kernel.spare_rows(k, d) + places, stride),
        strip_shape=(columns + 8, vector),
        spare_numbers=kernel.spare_numbers(k, d),
    )


def whole_vectors(rows: int, precision: np.dtype) -> int:
    """The fewest rows from this many up that leave no lane empty."""
    vector = WIDE * REGISTER_BITS // (8 * precision.itemsize)
    return -(-rows // vector) * vector


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """An empty array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


class _Scratch(threading.local):
    """The calling thread's buffers. The next pass usually needs the same ones, already paged in."""

    cut: Plan | None = None
    workers = 0
    sums = np.empty(0)

    def buffers(self, cut: Plan, workers: int, precision: np.dtype) -> tuple[Array, ...]:
        if cut is not self.cut or workers != self.workers:
            self.arrays = (
                aligned((workers, *cut.buffer_shape), precision),
                aligned((workers, *cut.strip_shape), precision),
                np.empty((workers, cut.buffer_shape[1] + cut.columns + CACHE_LINE), np.int64),
                np.empty((workers, cut.spare_numbers + CACHE_LINE)),
            )
            self.cut = cut
            self.workers = workers
        return self.arrays

    def partial_sums(self, tasks: int, size: int) -> Array:
        if tasks * size > WAVE_BYTES // 8:  # too much to hold on to
            return np.empty((tasks, size))
        if tasks * size > len(self.sums):
            self.sums = np.empty(tasks * size)
        return self.sums[: tasks * size].reshape(tasks, size)


_scratch = _Scratch()


def _check(job: Job, n: int, d: int, weights: Array | None, labels: Array | None) -> None:
    """Kernels test no bounds. This is the one place where all that they will index is known."""
    if job.d != d or len(job.parameters) != len(job.set_index):
        raise ValueError(f"The parameters do not suit {job.k} components on {d} columns.")
    if (weights is not None and weights.shape[1] != n) or (labels is not None and labels.shape[1] != n):
        raise ValueError(f"The weights or labels do not match the {n} rows.")
    if labels is not None and labels.max(initial=0) >= job.k:
        raise ValueError(f"A label is {labels.max()}, but there are only {job.k} components.")


def run(
    job: Job, want: int, x: Any, row_arrays: Named, n_jobs: int | None = None, out: Array | None = None,
    shortlists: Shortlists | None = None,
) -> Array:  # fmt: skip
    """Sweep `x`, and return the sums for each mixture of the job. Results for each row go to `out`.

    `x` is an array (sets, rows, columns) or one CSR matrix. Of the `row_arrays`, "weights" are (sets, rows).
    "labels" are (mixtures or 1, rows), and hold each row's component or -1. With `shortlists`, they are in its order.
    """
    precision = job.precision
    batch, k = job.constant.shape
    n, d = x.shape[-2:]
    truncation = 0, 0
    if shortlists is not None:
        n = len(shortlists.order)
        truncation = shortlists.components.shape[1], shortlists.tile_rows
    weights = row_arrays.get("weights")
    labels = row_arrays.get("labels")
    _check(job, n, d, weights, labels)
    if x.ndim == 3:
        storage = x.dtype.char
        cut = plan(job.kernel, n, d, k, precision, None, *truncation)
    else:
        storage = f"csr_{x.indptr.dtype.char}"
        cut = plan(job.kernel, n, d, k, precision, x.nnz // n + 1, *truncation)
        x = x.indptr, x.indices, x.data

    function = sweep.compiled(job.kernel, storage, precision, shortlists is not None)
    variant = sweep.variant(storage, precision, shortlists is not None)
    workers = 1 if batch * cut.work < THREAD_WORK else min(batch * cut.chunks, thread_count(n_jobs))
    inputs = (
        cut.fields,
        x,
        _NO_WEIGHTS if weights is None else weights[..., None],
        _NO_LABELS if labels is None else np.broadcast_to(labels, (batch, n)),
        job.set_index,
        job.parameters,
        None if shortlists is None else shortlists[:3],
        *_scratch.buffers(cut, workers, precision),
    )
    outputs = (
        _NO_RESULTS[precision] if out is None or want == sweep.LABELS else out,
        out if want == sweep.LABELS else _NO_LABELS[0],
    )

    def launch(first_task: int, sums: Array) -> Array:
        settings = np.array([0, want, first_task, n, *cut[:6]], np.int64)  # in the order that `sweep` names
        run_in_pool(function, workers, (settings, *inputs, sums, *outputs), variant)
        return sums

    size = cut.sums if want == sweep.STATISTICS else FIRST_COUNT + k
    total = sum_chunks(launch, batch, cut.chunks, size, workers)
    if precision == FLOAT32 and want in (sweep.STATISTICS, sweep.COUNTS):
        # The rounding of the constants would not average out over the rows.
        constant = job.constant if job.noise is None else np.hstack([job.noise, job.constant])
        counts = total[:, FIRST_COUNT + k - constant.shape[1] : FIRST_COUNT + k]
        total[:, 0] += (counts * (constant - constant.astype(FLOAT32))).sum(axis=1, where=counts > 0)
    return total


def sum_chunks(launch: Callable[[int, Array], Array], batch: int, chunks: int, size: int, workers: int) -> Array:
    """Run every task, in waves if their sums would be large, and add each mixture's chunks in order."""
    if chunks == 1:
        return launch(0, np.empty((batch, size)))
    tasks = batch * chunks
    if tasks * size <= FEW_SUMS:
        return np.add.reduce(launch(0, np.empty((tasks, size))).reshape(batch, chunks, size), 1)
    wave = min(tasks, max(workers, WAVE_BYTES // (8 * size)))
    parts = _scratch.partial_sums(wave, size)
    owners = np.arange(tasks) // chunks
    totals = np.zeros((batch, size))
    for first in range(0, tasks, wave):
        add_parts(launch(first, parts[: tasks - first]), owners[first:], totals, workers)
    return totals

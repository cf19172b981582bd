"""One pass over a block of rows: cut it into tasks, run the sweep on them, and add up what they return."""

import functools
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from . import sweep
from .host import thread_count
from .jit import REGISTER_BITS
from .kernel import CONSTANT, Components, Kernel, layout
from .threads import run_in_pool
from .tiles import WIDE, Array

CACHE_LINE = 64
TILE_BYTES = 2**21  # long rows repay their sums over lanes, until a tile and its responsibilities outgrow the caches
CHUNK_WORK = 2**19  # the multiply-adds in a chunk, at the least
THREAD_WORK = 2**21  # and in a pass that repays waking the threads
SHORTCUT_WORK = 32  # for a row and component: below this, testing for a shortcut costs more than it saves
MOST_CHUNKS = 256  # four for each of 64 cores
WAVE_BYTES = 2**25  # partial sums held at once, unless there are more threads to keep busy

_NO_WEIGHTS = np.empty((1, 0, 1))
_NO_LABELS = np.empty((1, 0), np.int64)


class Job(NamedTuple):
    """A batch of mixtures, ready for a pass."""

    kernel: Kernel
    components: Components
    set_index: Array  # the data set of each mixture
    constant: Array | None = None  # terms[CONSTANT] before it was rounded to float32

    def named(self, sums: Array, d: int) -> dict[str, Array]:
        """A sweep's flat sums on d columns, by the kernel's names. Each has a leading axis of mixtures."""
        fields = layout(self.kernel, self.components.terms.shape[2], d)
        return {name: sums[:, span].reshape(shape) for name, (span, shape) in fields.items()}

    def part(self, mixtures: slice) -> "Job":
        components = Components(*(values[mixtures] for values in self.components))
        constant = None if self.constant is None else self.constant[mixtures]
        return Job(self.kernel, components, self.set_index[mixtures], constant)


class Plan(NamedTuple):
    """How a pass is cut up. It follows from the problem's size alone, so results repeat on any number of threads."""

    chunks: int
    chunk_rows: int
    tile_rows: int
    gather_below: int  # the percentage of responsibilities that count, below which gathering their rows pays
    gives_up: bool  # whether hopeless distances may be given up
    features: int  # in the tile: none for sparse data
    work: float  # multiply-adds for one mixture
    sums: int
    buffer_shape: tuple[int, int]
    strip_shape: tuple[int, int]


@functools.lru_cache(maxsize=256)
def plan(kernel: Kernel, n: int, d: int, k: int, itemsize: int, stored: int | None = None) -> Plan:
    """`stored` is the mean number of entries in a row, if the data are sparse."""
    features, entries = (d, d) if stored is None else (0, stored)
    register = REGISTER_BITS // (8 * itemsize)
    vector = WIDE * register
    row_bytes = min(max(TILE_BYTES // (features + k + 1), 768), 2688)
    tile_rows = min(max(1, row_bytes // itemsize // vector), -(-n // vector)) * vector
    work = n * (k * (2 * kernel.work(entries) + 24) + 4 * entries + 32)
    sums = max(span.stop for span, _ in layout(kernel, k, d).values())
    # Each chunk's sums must be cleared and added, which only threads can repay.
    affordable = max(work // (1024 * sums), min(8, work // (32 * sums)))
    chunks = int(max(1, min(work // CHUNK_WORK, MOST_CHUNKS, affordable)))
    chunk_rows = -(-n // (tile_rows * chunks)) * tile_rows
    # Gathering a row costs about as much as 5 multiply-adds for each feature.
    share = kernel.work(d) / (kernel.work(d) + 5 * d + 64)
    is_dear = kernel.work(d) >= SHORTCUT_WORK
    gather_below = int(90 * share) if kernel.gathers and is_dear else 0
    gives_up = kernel.gives_up and is_dear
    # An odd number of cache lines between rows spreads a column over the cache's sets. One register may overhang.
    stride = (-(-(tile_rows + register) * itemsize // CACHE_LINE) | 1) * CACHE_LINE // itemsize
    buffer = sweep.ROW_BUFFERS + 2 * features + k + kernel.spare_rows(k, d), stride
    strip = features + 8, vector
    return Plan(-(-n // chunk_rows), chunk_rows, tile_rows, gather_below, gives_up, features, work, sums, buffer, strip)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """An empty array that starts on a cache line."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


class _Scratch(threading.local):
    """The calling thread's buffers. The next pass usually needs the same ones, already paged in."""

    key: Any = None

    def buffers(self, cut: Plan, workers: int, precision: np.dtype, numbers: int) -> tuple[Array, ...]:
        if self.key != (key := (cut, workers, precision.char, numbers)):
            self.arrays = (
                aligned((workers, *cut.buffer_shape), precision),
                aligned((workers, *cut.strip_shape), precision),
                np.empty((workers, cut.tile_rows + cut.features + CACHE_LINE), np.int64),
                np.empty((workers, numbers + CACHE_LINE)),
            )
            self.key = key
        return self.arrays


_scratch = _Scratch()


def _check(job: Job, x: Any, weights: Array | None, known: Array | None) -> None:
    """Kernels test no bounds. This is the one place where all that they will index is known."""
    means, factors, terms, centres = job.components
    n, d = x.shape[-2:]
    batch = len(job.set_index)
    k = terms.shape[2]
    found = means.shape[1:], factors.shape[1:], centres.shape[1:]
    if found != job.kernel.shapes(k, d) or not batch == len(means) == len(factors) == len(terms) == len(centres):
        raise ValueError(f"The parameters have shapes {found}, which do not suit {k} components on {d} columns.")
    if (weights is not None and weights.shape[1] != n) or (known is not None and known.shape != (batch, n)):
        raise ValueError(f"The weights or labels do not match the {n} rows.")
    if known is not None and known.max(initial=0) >= k:
        raise ValueError(f"A label is {known.max()}, but there are only {k} components.")


def run(
    job: Job,
    want: int,
    x: Any,
    weights: Array | None = None,
    known: Array | None = None,
    n_jobs: int | None = None,
    out: Array | None = None,
) -> Array:
    """Sweep `x`, and return the sums for each mixture of the job.

    `x` is an array (sets, rows, features) or one CSR matrix, and `weights` is (sets, rows). `known` is
    (mixtures, rows), and holds each row's component or -1. Results for each row go to `out`.
    """
    kernel, components, set_index, constant = job
    precision = components.terms.dtype
    batch, _, k = components.terms.shape
    n, d = x.shape[-2:]
    _check(job, x, weights, known)
    if x.ndim == 3:
        storage = x.dtype.char
        cut = plan(kernel, n, d, k, precision.itemsize)
    else:
        storage = f"csr_{x.indptr.dtype.char}"
        cut = plan(kernel, n, d, k, precision.itemsize, x.nnz // n + 1)
        x = x.indptr, x.indices, x.data
    size = cut.sums if want == sweep.STATISTICS else 1 + k
    tasks = batch * cut.chunks
    workers = 1 if batch * cut.work < THREAD_WORK else min(tasks, thread_count(n_jobs))
    data = x, _NO_WEIGHTS if weights is None else weights[..., None], _NO_LABELS if known is None else known, set_index
    scratch = _scratch.buffers(cut, workers, precision, kernel.spare_numbers(k, d))
    outputs = (
        np.empty((0, 0), precision) if out is None or want == sweep.LABELS else out,
        out if want == sweep.LABELS else _NO_LABELS[0],
    )
    function = sweep.compiled(kernel.name, storage, precision)

    def launch(first: int, sums: Array) -> Array:
        settings = np.array([0, want, first, n, *cut[:6]], np.int64)
        arguments = settings, *data, *components, *scratch, sums, *outputs
        run_in_pool(function, workers, arguments, storage + precision.char)
        return sums

    wave = max(2 * workers, WAVE_BYTES // (8 * size))
    if cut.chunks == 1:
        total = launch(0, np.empty((batch, size)))
    elif tasks <= wave:
        total = launch(0, np.empty((tasks, size))).reshape(batch, cut.chunks, size).sum(axis=1)
    else:
        total = np.zeros((batch, size))
        partial = np.empty((wave, size))
        for first in range(0, tasks, wave):
            for task, sums in enumerate(launch(first, partial[: tasks - first]), first):
                total[task // cut.chunks] += sums
    if constant is not None and want == sweep.STATISTICS:  # this rounding would not average out over the rows
        counts = total[:, 1 : 1 + k]
        total[:, 0] += (counts * (constant - components.terms[:, CONSTANT])).sum(axis=1, where=counts > 0)
    return total

"""The one sweep: log densities, responsibilities and sufficient statistics, a tile of rows at a time."""

import functools
from typing import Any

import numpy as np
from numba import from_dtype, types

from .fields import record_class, view
from .jit import Function, entry, hook, keep_small, pasted, readonly
from .job import parameter_shapes, sum_shapes
from .kernel import Kernel, Tile, is_ours, no_shared_sums
from .lanes import width
from .memory import claim
from .steps import steps
from .tiles import WIDE, Array, add_rows, argmax, exponentiate, fill, normalise, set_row, weigh

# What a sweep is asked for: the sums; a result for each row; or only the log-likelihood and the counts.
STATISTICS, LOG_JOINT, PROBABILITIES, SCORES, LABELS, COUNTS = range(6)
FILTERED, PATH = 6, 7  # along a chain, also the probabilities from the past alone, or the likeliest path
# The entries of `plan`. The first is the counter from which workers claim tasks.
NEXT_TASK, WANT, FIRST_TASK, ROWS, CHUNKS, CHUNK_ROWS, TILE_ROWS, GATHER_BELOW, GIVES_UP, COLUMNS = range(10)
LOG_RUN = 7  # masses whose product float32 can hold, for up to 2**18 components
ROW_BUFFERS = 3  # weights, scales and scores

# `compiled` fills these for each kernel.
Parameters = Sums = listing_of = log_joint = component_at = add_sums = accumulate_shared = hook
IS_TRUNCATED = HAS_SHARED_SUMS = False


@pasted
def _least_log_ratio(buffer: Array, want: int) -> float:
    """Below this, a density over its row's largest is 0. Statistics can ignore far more than prediction can."""
    if want in (STATISTICS, COUNTS):
        return -72.0 if buffer.itemsize == 8 else -40.0  # below rounding, and well before products turn denormal
    return -708.0 if buffer.itemsize == 8 else -87.0  # the smallest normal number


@pasted
def _keep_to_labels(joint: Array, first: int, labels: Array, count: int) -> None:
    """A row whose component is known has no density under any other. Component 0 is in row `first`."""
    for t in range(count):
        label = labels[t]
        if label >= 0:
            kept = joint[first + label, t]
            for k in range(len(joint)):
                joint[k, t] = -np.inf
            joint[first + label, t] = kept


def sweep(
    worker: int, plan: Array, fields: Array, x: Array, weights: Array, labels: Array, set_index: Array,
    parameters: Array, truncation: Any, buffers: Array, strips: Array, integers: Array, numbers: Array,
    sums: Array, out: Array, out_labels: Array,
) -> int:  # fmt: skip
    """Claim tasks until none is left, and return how many. A task is one chunk of rows for one mixture of the batch.

    `truncation` is None, or the arrays of `Shortlists`.
    """
    keep_small()
    want = plan[WANT]
    n = plan[ROWS]
    d = plan[COLUMNS]
    is_weighted = weights.shape[1] > 0
    is_labelled = labels.shape[1] > 0

    buffer = buffers[worker]
    strip = strips[worker]
    picks = integers[worker]
    pad = numbers[worker]
    weight = buffer[:1]
    scale = buffer[1:2]
    score = buffer[2:3]
    rows = buffer[ROW_BUFFERS : ROW_BUFFERS + d]
    gathered = buffer[ROW_BUFFERS + d : ROW_BUFFERS + 2 * d]
    rest = buffer[ROW_BUFFERS + 2 * d :]
    floor = _least_log_ratio(buffer, want)
    hopeless = floor if plan[GIVES_UP] and want != LOG_JOINT and not is_labelled else -np.inf

    done = 0
    while True:
        task = claim(plan)
        if task >= len(sums):
            return done
        done += 1
        mixture = (plan[FIRST_TASK] + task) // plan[CHUNKS]
        chunk = (plan[FIRST_TASK] + task) % plan[CHUNKS]
        p = view(Parameters, parameters[mixture], fields)
        live = len(p.constant)  # less any padding at the end, in a batch of unlike sizes
        while live > 1 and p.constant[live - 1] == -np.inf and not IS_TRUNCATED:
            live -= 1
        joint = rest[1 : 1 + live]  # the row before is for noise, which is component -1 and needs no kernel
        noise_rows = int(p.noise[0] != -np.inf)
        spare = rest[1 + len(p.constant) :]
        total = sums[task]  # it begins with the log-likelihood, the noise and the counts, whatever is wanted
        for i in range(len(total)):
            total[i] = 0.0

        stop = min(n, (chunk + 1) * plan[CHUNK_ROWS])
        for start in range(chunk * plan[CHUNK_ROWS], stop, plan[TILE_ROWS]):
            count = min(plan[TILE_ROWS], stop - start)
            size = count + -count % width(rows, WIDE)
            tile = Tile(rows, p.constant, joint, spare, strip, score, hopeless, picks, pad, size, x, start, count)
            listing = listing_of(truncation, start // plan[TILE_ROWS], start, buffer)

            set_row(score, size, -np.inf)
            densities, counts = log_joint(p, tile, set_index[mixture], listing, total[2:])
            responsibilities = densities  # once they are weighed
            if noise_rows:
                set_row(rest, size, p.noise[0])
                densities = rest[: 1 + live]
                counts = total[1:]
            if is_labelled:
                _keep_to_labels(densities, noise_rows, labels[mixture, start:], count)
            if want == LABELS:
                argmax(densities, size, scale, score)
                for t in range(count):
                    out_labels[mixture * n + start + t] = component_at(listing, int(scale[0, t])) - noise_rows
                continue

            if is_weighted:
                fill(weight, weights[set_index[mixture]], start, count, size)
            else:
                set_row(weight, size, 1.0)
            for t in range(count, size):
                weight[0, t] = 0.0
            if want != LOG_JOINT:
                exponentiate(densities, size, floor, scale, score)
                shares_logarithms = want != SCORES and count == size and not is_weighted
                total[0] += normalise(size, weight, scale, score, LOG_RUN if shares_logarithms else 1)
                if want != SCORES:
                    weigh(densities, size, scale, counts)
            if want == COUNTS:
                continue
            if want != STATISTICS:
                result = score if want == SCORES else densities
                for t in range(count):
                    for k in range(len(result)):
                        out[mixture * n + start + t, k - noise_rows] = result[k, t]  # so noise comes last
                continue

            named = view(Sums, total, fields[len(p) :])
            if HAS_SHARED_SUMS:
                if noise_rows:
                    add_rows(joint, size, weight)
                accumulate_shared(p, tile, weight, named)
            add_sums(p, tile, listing, responsibilities, plan[GATHER_BELOW], gathered, named)


def _signature(data: str, precision: np.dtype, is_truncated: bool) -> types.Type:
    """Every kernel takes the same arguments, and so shares the parallel driver."""
    real = from_dtype(precision)
    whole = types.int64
    double = types.float64
    if data.startswith("csr"):
        index = readonly(from_dtype(np.dtype(data.removeprefix("csr_"))), 1)
        x = types.Tuple((index, index, readonly(double, 1)))
    else:
        x = readonly(from_dtype(np.dtype(data)), 3)
    plan = whole[::1], whole[:, ::1]
    rows = x, readonly(double, 3), readonly(whole, 2)
    job = readonly(whole, 1), types.Array(real, 2, "C", readonly=True)
    truncation = types.Tuple((whole[::1], readonly(types.int32, 2), double[:, ::1])) if is_truncated else types.none
    scratch = real[:, :, ::1], real[:, :, ::1], whole[:, ::1], double[:, ::1]
    outputs = double[:, ::1], real[:, ::1], whole[::1]
    return types.intp(types.intp, *plan, *rows, *job, truncation, *scratch, *outputs)


_compiled: dict[str, Function] = {}


def variant(data: str, precision: np.dtype, is_truncated: bool) -> str:
    """Sweeps of one variant take the same types."""
    return f"{data}_{precision.char}{'_truncated' * is_truncated}"


@functools.lru_cache(maxsize=256)
def compiled(kernel: Kernel, data: str, precision: np.dtype, is_truncated: bool) -> Function:
    """The sweep for one kernel. It reads `data`, a dtype's code, and computes in `precision`."""
    label = f"{kernel.name}_{variant(data, precision, is_truncated)}"
    if label not in _compiled:
        hooks = kernel.hooks()
        _compiled[label] = entry(
            sweep,
            _signature(data, precision, is_truncated),
            label,
            cache=is_ours(kernel),
            Parameters=record_class(parameter_shapes(kernel, 1, 1)),
            Sums=record_class(sum_shapes(kernel, 1, 1)),
            IS_TRUNCATED=is_truncated,
            HAS_SHARED_SUMS=hooks.accumulate_shared is not no_shared_sums,  # or the compiler need not see that step
            accumulate_shared=hooks.accumulate_shared,
            **steps(hooks, label, is_truncated),
        )
    return _compiled[label]

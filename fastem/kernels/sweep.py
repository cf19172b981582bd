"""The one sweep: log densities, responsibilities and sufficient statistics, a tile of rows at a time."""

import functools

import numpy as np
from numba import from_dtype, types

from .fields import record_class, view
from .jit import Function, entry, hook, keep_small, pasted, readonly
from .job import parameter_shapes, sum_shapes
from .kernel import Kernel, Tile
from .lanes import width, zeros
from .memory import claim, store
from .tiles import WIDE, Array, argmax, compact, count_above, exponentiate, fill, normalise, weigh

# What a sweep is asked for: the sums, or a result for each row.
STATISTICS, LOG_JOINT, PROBABILITIES, SCORES, LABELS = range(5)
# The entries of `plan`. The first is the counter from which workers claim tasks.
NEXT_TASK, WANT, FIRST_TASK, ROWS, CHUNKS, CHUNK_ROWS, TILE_ROWS, GATHER_BELOW, GIVES_UP, COLUMNS = range(10)
LOG_RUN = 7  # masses whose product float32 can hold, for up to 2**18 components
ROW_BUFFERS = 3  # weights, scales and scores

Parameters = Sums = fill_tile = log_density = accumulate = accumulate_shared = hook


@pasted
def _least_log_ratio(buffer: Array, want: int) -> float:
    """Below this, a density over its row's largest is 0. Statistics can ignore far more than prediction can."""
    if want == STATISTICS:
        return -72.0 if buffer.itemsize == 8 else -40.0  # below rounding, and well before products turn denormal
    return -708.0 if buffer.itemsize == 8 else -87.0  # the smallest normal number


@pasted
def _keep_to_labels(joint: Array, labels: Array, count: int) -> None:
    """A row whose component is known has no density under any other."""
    for t in range(count):
        label = labels[t]
        if label >= 0:
            kept = joint[label, t]
            for k in range(len(joint)):
                joint[k, t] = -np.inf
            joint[label, t] = kept


def sweep(
    worker: int, plan: Array, fields: Array, x: Array, weights: Array, labels: Array, set_index: Array,
    parameters: Array, buffers: Array, strips: Array, integers: Array, numbers: Array,
    sums: Array, out: Array, out_labels: Array,
) -> None:  # fmt: skip
    """Claim tasks until none is left. A task is one chunk of rows for one mixture of the batch."""
    keep_small()
    want = plan[WANT]
    n = plan[ROWS]
    d = plan[COLUMNS]
    gather_below = plan[GATHER_BELOW]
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

    while True:
        task = claim(plan)
        if task >= len(sums):
            break
        mixture = (plan[FIRST_TASK] + task) // plan[CHUNKS]
        chunk = (plan[FIRST_TASK] + task) % plan[CHUNKS]
        p = view(Parameters, parameters[mixture], fields)
        live = len(p.constant)
        while live > 1 and p.constant[live - 1] == -np.inf:  # padding, in a batch of unlike sizes
            live -= 1
        joint = rest[:live]
        spare = rest[len(p.constant) :]
        total = sums[task]  # it begins with the log-likelihood and the counts, whatever is wanted
        for i in range(len(total)):
            total[i] = 0.0

        stop = min(n, (chunk + 1) * plan[CHUNK_ROWS])
        for start in range(chunk * plan[CHUNK_ROWS], stop, plan[TILE_ROWS]):
            count = min(plan[TILE_ROWS], stop - start)
            size = count + -count % width(rows, WIDE)
            tile = Tile(rows, p.constant, joint, spare, strip, score, hopeless, picks, pad, size, x, start, count)
            fill_tile(tile, set_index[mixture])
            log_density(p, tile)
            if is_labelled:
                _keep_to_labels(joint, labels[mixture, start:], count)
            if want == LABELS:
                argmax(joint, size, scale, score)
                for t in range(count):
                    out_labels[mixture * n + start + t] = scale[0, t]
                continue

            if is_weighted:
                fill(weight, weights[set_index[mixture]], start, count, size)
            else:
                for t in range(0, size, width(rows, WIDE)):
                    store(weight, 0, t, zeros(rows, WIDE) + 1.0)
            for t in range(count, size):
                weight[0, t] = 0.0
            if want != LOG_JOINT:
                exponentiate(joint, size, floor, scale, score)
                shares_logarithms = want != SCORES and count == size and not is_weighted
                total[0] += normalise(size, weight, scale, score, LOG_RUN if shares_logarithms else 1)
                if want != SCORES:
                    weigh(joint, size, scale, total[1:])
            if want != STATISTICS:
                result = score if want == SCORES else joint
                for t in range(count):
                    for k in range(len(result)):
                        out[mixture * n + start + t, k] = result[k, t]
                continue

            named = view(Sums, total, fields[len(p) :])
            accumulate_shared(p, tile, weight, named)
            if gather_below and 100 * count_above(joint, size, p.cutoff) < gather_below * size * live:
                for k in range(live):
                    few = compact(rows, joint, k, size, p.cutoff[k], picks, gathered)
                    if few:
                        part = Tile(
                            gathered, p.constant, joint, spare, strip, score, hopeless, picks, pad, few, x, start, few
                        )
                        accumulate(p, part, k, k + 1, named)
            else:
                accumulate(p, tile, np.int64(0), live, named)  # a literal 0 would compile a second copy


def _signature(data: str, precision: np.dtype) -> types.Type:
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
    scratch = real[:, :, ::1], real[:, :, ::1], whole[:, ::1], double[:, ::1]
    outputs = double[:, ::1], real[:, ::1], whole[::1]
    return types.none(types.intp, *plan, *rows, *job, *scratch, *outputs)


_compiled: dict[str, Function] = {}


@functools.lru_cache(maxsize=256)
def compiled(kernel: Kernel, data: str, precision: np.dtype) -> Function:
    """The sweep for one kernel. It reads `data`, a dtype's code, and computes in `precision`."""
    label = f"{kernel.name}_{data}_{precision.char}"
    if label not in _compiled:
        _compiled[label] = entry(
            sweep,
            _signature(data, precision),
            label,
            cache=type(kernel).__module__.startswith(__package__),  # the cache cannot tell if other code changes
            Parameters=record_class(parameter_shapes(kernel, 1, 1)),
            Sums=record_class(sum_shapes(kernel, 1, 1)),
            **kernel.hooks()._asdict(),
        )
    return _compiled[label]

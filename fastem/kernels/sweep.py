"""The one sweep: log densities, responsibilities and sufficient statistics, a tile of rows at a time."""

import functools

import numpy as np
from numba import from_dtype, types

from .jit import Function, entry, hook, keep_small, readonly
from .kernel import CONSTANT, CUTOFF, KERNELS, Components, Tile
from .lanes import width, zeros
from .memory import claim, store
from .tiles import WIDE, Array, argmax, compact, count_above, exponentiate, fill, normalise, weigh

# What a sweep is asked for. The statistics are the log-likelihood, k counts, then the kernel's moments.
STATISTICS, LOG_JOINT, PROBABILITIES, SCORES, LABELS = range(5)
LOG_RUN = 7  # masses whose product float32 can hold, for up to 2**18 components
ROW_BUFFERS = 3  # weights, scales and scores

read = log_joint = accumulate = accumulate_shared = hook


def sweep(
    worker: int, plan: Array, x: Array, weights: Array, known: Array, set_index: Array,
    means: Array, factors: Array, terms: Array, centres: Array,
    buffers: Array, strips: Array, integers: Array, numbers: Array, sums: Array, out: Array, labels: Array,
) -> None:  # fmt: skip
    """Claim tasks until none is left. A task is one chunk of rows for one mixture of the batch."""
    keep_small()
    want = plan[1]
    first_task = plan[2]
    n = plan[3]
    chunks = plan[4]
    chunk_rows = plan[5]
    tile_rows = plan[6]
    gather_below = plan[7]
    gives_up = plan[8]
    d = plan[9]
    components = terms.shape[2]
    buffer = buffers[worker]
    strip = strips[worker]
    picks = integers[worker]
    pad = numbers[worker]
    weight = buffer[:1]
    scale = buffer[1:2]
    score = buffer[2:3]
    rows = buffer[3 : 3 + d]
    gathered = buffer[3 + d : 3 + 2 * d]
    spare = buffer[3 + 2 * d + components :]
    # Statistics can ignore far smaller responsibilities than prediction can, well before they turn denormal.
    double = buffer.itemsize == 8
    floor = (-72.0 if double else -40.0) if want == STATISTICS else (-708.0 if double else -87.0)
    hopeless = floor if gives_up and want != LOG_JOINT and not known.shape[1] else -np.inf

    while True:
        task = claim(plan)
        if task >= len(sums):
            break
        b = (first_task + task) // chunks
        chunk = (first_task + task) % chunks
        p = Components(means[b], factors[b], terms[b], centres[b])
        total = sums[task]
        live = components
        while live > 1 and terms[b, CONSTANT, live - 1] == -np.inf:  # padding, in a batch of unlike sizes
            live -= 1
        joint = buffer[3 + 2 * d : 3 + 2 * d + live]
        counts = total[1:]
        moments = total[1 + components :]
        for i in range(len(total)):
            total[i] = 0.0

        stop = min(n, (chunk + 1) * chunk_rows)
        for start in range(chunk * chunk_rows, stop, tile_rows):
            count = min(tile_rows, stop - start)
            size = count + -count % width(rows, WIDE)
            tile = Tile(rows, joint, spare, strip, score, hopeless, picks, pad, size, x, start, count)
            read(tile, set_index[b])
            log_joint(p, tile)

            if known.shape[1]:
                for t in range(count):
                    label = known[b, start + t]
                    if label >= 0:
                        kept = joint[label, t]
                        for k in range(live):
                            joint[k, t] = -np.inf
                        joint[label, t] = kept
            if want == LABELS:
                argmax(joint, size, scale, score)
                for t in range(count):
                    labels[b * n + start + t] = scale[0, t]
                continue

            if weights.shape[1]:
                fill(weight, weights[set_index[b]], start, count, size)
            else:
                for t in range(0, size, width(rows, WIDE)):
                    store(weight, 0, t, zeros(rows, WIDE) + 1.0)
            for t in range(count, size):
                weight[0, t] = 0.0
            if want != LOG_JOINT:
                exponentiate(joint, size, floor, scale, score)
                alike = want != SCORES and count == size and not weights.shape[1]
                total[0] += normalise(size, weight, scale, score, LOG_RUN if alike else 1)
                if want != SCORES:
                    weigh(joint, size, scale, counts)

            if want == STATISTICS:
                accumulate_shared(p, tile, weight, moments)
                cutoffs = p.terms[CUTOFF]
                if gather_below and 100 * count_above(joint, size, cutoffs) < gather_below * size * live:
                    for k in range(live):
                        few = compact(rows, joint, k, size, cutoffs[k], picks, gathered)
                        if few:
                            part = Tile(gathered, joint, spare, strip, score, hopeless, picks, pad, few, x, start, few)
                            accumulate(p, part, k, k + 1, moments)
                else:
                    accumulate(p, tile, live - live, live, moments)  # a literal 0 would compile a second copy
            else:
                result = score if want == SCORES else joint
                for t in range(count):
                    for k in range(len(result)):
                        out[b * n + start + t, k] = result[k, t]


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
    inputs = x, readonly(double, 3), readonly(whole, 2), readonly(whole, 1)
    components = [types.Array(real, dimensions, "C", readonly=True) for dimensions in (3, 4, 3, 3)]
    scratch = real[:, :, ::1], real[:, :, ::1], whole[:, ::1], double[:, ::1]
    outputs = double[:, ::1], real[:, ::1], whole[::1]
    return types.none(types.intp, whole[::1], *inputs, *components, *scratch, *outputs)


@functools.cache
def compiled(name: str, data: str, precision: np.dtype) -> Function:
    """The sweep for one kernel. It reads `data`, a dtype's code, and computes in `precision`."""
    hooks = {hook: getattr(KERNELS[name], hook) for hook in ("read", "log_joint", "accumulate", "accumulate_shared")}
    return entry(sweep, _signature(data, precision), f"{name}_{data}_{precision.char}", **hooks)

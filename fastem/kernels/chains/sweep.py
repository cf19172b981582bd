"""The sweep along sequences. A kernel sees ordinary tiles, which wait in memory until the smoother comes back."""

import functools

import numpy as np
from numba import from_dtype, types

from ..dots import add_dots
from ..elementary import log
from ..fields import record_class, view
from ..jit import Function, entry, hook, inner, keep_small, pasted, readonly
from ..job import FIRST_COUNT, parameter_shapes, sum_shapes
from ..kernel import Kernel, Tile, is_ours, no_shared_sums
from ..lanes import maximum, width
from ..linear import leave_in_place
from ..memory import claim, load, store
from ..steps import steps
from ..sweep import FILTERED, LABELS, PATH, PROBABILITIES, SCORES, STATISTICS
from ..tiles import WIDE, Array, add_rows, argmax, exponentiate, set_row, weigh
from .forward_backward import LOG_NEGLIGIBLE, backward, forward
from .traffic import LENGTH, Ends, clear, enter, fill_lanes, note_backward, note_forward, write_rows
from .trellis import LANES, Front, Trellis, tally_shapes, transition_shapes
from .viterbi import extend_paths, trace_back

# The entries of `plan`. The first is the counter from which workers claim tasks.
NEXT_TASK, WANT, FIRST_TASK, IS_VITERBI, GOES_BACK, TILE_STEPS, GATHER_BELOW, COLUMNS, KERNEL_SUMS = range(9)

Transitions = record_class(transition_shapes(1))
Tallies = record_class(tally_shapes(1))
KERNEL_FIELDS = len(Transitions._fields) + len(Tallies._fields)  # where they begin in the table, after those two
# `compiled` fills these for each kernel.
Parameters = Sums = log_joint = add_sums = accumulate_shared = hook
HAS_SHARED_SUMS = False


def buffer_rows(kernel: Kernel, d: int, k: int, states: int) -> int:
    """Of one tile. A state that is a mixture also needs its own log density, and its components' mass."""
    return 2 * states + d + k + 2 * states * (k > states) + kernel.spare_rows(k, d)


@pasted
def _parts(buffer: Array, d: int, k: int, states: int) -> tuple[Array, Array, Array, Array, Array]:
    """The columns, the joint, the states' emissions, their masses, and the kernel's spare rows."""
    x = buffer[2 * states :]
    joint = x[d:]
    pooled = states if k > states else 0
    emissions = joint[k : k + states] if pooled else joint[:k]
    return x[:d], joint[:k], emissions, joint[k + pooled : k + 2 * pooled], joint[k + 2 * pooled :]


@inner
def _pool(joint: Array, size: int, masses: Array, emissions: Array) -> None:
    """Each state's log density, from those of its components. They are left as densities that sum to its mass."""
    keep_small()
    each = len(joint) // len(emissions)
    for i in range(len(emissions)):
        exponentiate(joint[i * each : (i + 1) * each], size, LOG_NEGLIGIBLE, masses[i:], emissions[i:])
        for t in range(0, size, width(joint, WIDE)):
            mass = maximum(load(masses, i, t, WIDE), 1.0)
            store(masses, i, t, mass)
            store(emissions, i, t, load(emissions, i, t, WIDE) + log(mass))


@inner
def _share_out(joint: Array, size: int, masses: Array, posteriors: Array, counts: Array) -> None:
    """The reverse: the components' responsibilities, from the states' posteriors."""
    keep_small()
    each = len(joint) // len(posteriors)
    for i in range(len(posteriors)):
        for t in range(0, size, width(joint, WIDE)):
            store(masses, i, t, load(posteriors, i, t, WIDE) / load(masses, i, t, WIDE))
        weigh(joint[i * each : (i + 1) * each], size, masses[i:], counts[i * each :])


def sweep(
    worker: int, plan: Array, fields: Array, x: Array, stretches: Array, weights: Array, bounds: Array,
    parameters: Array, transitions: Array, entering: Array, following: Array,
    buffers: Array, shared: Array, fronts: Array, strips: Array, integers: Array, numbers: Array,
    sums: Array, leaving: Array, first: Array, likelihoods: Array, out: Array, out_labels: Array,
) -> int:  # fmt: skip
    """Claim tasks until none is left, and return how many. A task is the stretches between two bounds, for one chain.

    The stretches go into the lanes in groups, in each of which the first is the longest.
    """
    keep_small()
    want = plan[WANT]
    d = plan[COLUMNS]
    states = entering.shape[2]
    row = shared[worker, :1]
    scores = shared[worker, 1:2]
    gathered = shared[worker, 2:]
    picks = integers[worker]
    lanes = fronts[worker]
    front = Front(
        lanes[3 : 3 + states], lanes[3 + states : 3 + 2 * states], lanes[3 + 2 * states :], lanes[:1], lanes[1:2],
        lanes[2:3], picks,
    )  # fmt: skip

    done = 0
    while True:
        task = claim(plan)
        if task >= len(sums):
            return done
        done += 1
        mixture, chunk = divmod(plan[FIRST_TASK] + task, len(bounds) - 1)
        total = sums[task]
        for i in range(len(total)):
            total[i] = 0.0
        p = view(Parameters, parameters[mixture], fields[KERNEL_FIELDS:])
        chain = view(Transitions, transitions[mixture], fields)
        tallies = view(Tallies, total[plan[KERNEL_SUMS] :], fields[len(chain) :])
        entries = entering.shape[1] - following.shape[1]
        ends = Ends(
            entering[mixture], following[mixture], leaving[mixture], first[mixture], likelihoods[mixture], entries
        )

        for start in range(bounds[chunk], bounds[chunk + 1], LANES):
            group = stretches[start : start + LANES]
            group_weights = weights[start : start + LANES]
            enter(front, group, group_weights, ends)
            tiles = -(-group[0, LENGTH] // plan[TILE_STEPS])
            for visit in range(2 * tiles if plan[GOES_BACK] else tiles):
                index = min(visit, 2 * tiles - 1 - visit)
                step = index * plan[TILE_STEPS]
                size = min(plan[TILE_STEPS], group[0, LENGTH] - step) * LANES
                size += -size % width(row, WIDE)
                buffer = buffers[worker, index if plan[GOES_BACK] else 0]
                columns, joint, emissions, masses, spare = _parts(buffer, d, len(p.constant), states)
                tile = Tile(
                    columns, p.constant, joint, spare, strips[worker], row, -np.inf, picks, numbers[worker],
                    size, x, 0, size,
                )  # fmt: skip
                filtered = buffer[:states]
                predicted = buffer[states : 2 * states]
                trellis = Trellis(emissions, filtered, predicted, scores, row, size, step)

                if visit < tiles:
                    fill_lanes(columns, x, group, step, size)
                    set_row(row, size, -np.inf)
                    log_joint(p, tile, 0, None, total)
                    if len(masses):
                        _pool(joint, size, masses, emissions)
                    if plan[IS_VITERBI]:
                        extend_paths(chain, trellis, front)
                    else:
                        forward(chain, trellis, front)
                    note_forward(trellis, front, group, ends)
                    if want in (SCORES, FILTERED):
                        write_rows(filtered if want == FILTERED else scores, group, step, size, out[mixture])
                    continue

                if visit == tiles:
                    clear(front.message)
                if plan[IS_VITERBI]:
                    trace_back(chain, trellis, front)
                else:
                    backward(chain, trellis, front, tallies)
                if want in (STATISTICS, LABELS) and len(masses):
                    _share_out(joint, size, masses, emissions, total[FIRST_COUNT:])
                elif want == STATISTICS:
                    set_row(row, size, 1.0)
                    weigh(joint, size, row, total[FIRST_COUNT:])
                if want == STATISTICS:
                    named = view(Sums, total, fields[KERNEL_FIELDS + len(p) :])
                    add_dots(filtered, np.int64(0), states, predicted, size, tallies.pairs)
                    if HAS_SHARED_SUMS:
                        add_rows(joint, size, row)
                        accumulate_shared(p, tile, row, named)
                    add_sums(p, tile, None, joint, plan[GATHER_BELOW], gathered, named)
                if want == LABELS:
                    argmax(joint, size, scores, row)
                if want in (LABELS, PATH):
                    write_rows(scores, group, step, size, out_labels[mixture])
                if want == PROBABILITIES:
                    write_rows(emissions, group, step, size, out[mixture])

            for lane in range(len(group)):
                total[0] += group_weights[lane] * front.likelihoods[0, lane]
            if plan[GOES_BACK]:
                note_backward(front, group, group_weights, ends, tallies.starts)


def _signature(data: str) -> types.Type:
    def real(axes: int) -> types.Type:
        return types.Array(types.float64, axes, "C")

    whole = types.int64
    plan = whole[::1], whole[:, ::1]
    rows = readonly(from_dtype(np.dtype(data)), 2), whole[:, ::1], real(1), whole[::1]
    job = types.Array(types.float64, 2, "C", readonly=True), real(2), real(3), real(3)
    scratch = real(4), real(3), real(3), real(3), whole[:, ::1], real(2)
    outputs = real(2), real(3), real(3), real(2), real(3), whole[:, :, ::1]
    return types.intp(types.intp, *plan, *rows, *job, *scratch, *outputs)


def variant(data: str) -> str:
    """Sweeps of one variant take the same types."""
    return f"chain_{data}"


_compiled: dict[str, Function] = {}


@functools.lru_cache(maxsize=256)
def compiled(kernel: Kernel, data: str) -> Function:
    """The sweep for one kernel. It reads `data`, a dtype's code, and computes in float64."""
    label = f"{kernel.name}_{variant(data)}"
    if label not in _compiled:
        hooks = kernel.hooks()._replace(fill_tile=leave_in_place)
        dense = steps(hooks, label, is_truncated=False)
        _compiled[label] = entry(
            sweep,
            _signature(data),
            label,
            cache=is_ours(kernel),
            Parameters=record_class(parameter_shapes(kernel, 1, 1)),
            Sums=record_class(sum_shapes(kernel, 1, 1)),
            HAS_SHARED_SUMS=hooks.accumulate_shared is not no_shared_sums,
            accumulate_shared=hooks.accumulate_shared,
            log_joint=dense["log_joint"],
            add_sums=dense["add_sums"],
        )
    return _compiled[label]

"""The likeliest path. Here the trellis holds logarithms, less the best one at each step."""

import numpy as np

from ..jit import inlined, inner, keep_small
from ..kernel import Record
from ..lanes import maximum, where, width, zeros
from ..memory import along, gather, load, store
from ..tiles import TALL
from .trellis import LANES, STEP, Front, Trellis, possible


@inlined
def _predict(chain: Record, trellis: Trellis, front: Front, t: int, j: int, rows: int) -> None:
    best = zeros(trellis.filtered, STEP, rows) - np.inf
    for i in range(len(trellis.filtered)):
        best = maximum(along(chain.log_out_of, i, j, rows) + load(trellis.filtered, i, t, STEP), best)
    store(trellis.predicted, j, t, best)
    store(front.message, j, 0, best)


@inner
def extend_paths(chain: Record, trellis: Trellis, front: Front) -> None:
    """The scores add up to the log probability of the best path."""
    keep_small()
    filtered = trellis.filtered
    k = len(filtered)
    for t in range(0, trellis.size, LANES):
        top = zeros(filtered, STEP) - np.inf
        for j in range(k):
            joint = possible(load(trellis.emissions, j, t, STEP)) + load(front.message, j, 0, STEP)
            store(filtered, j, t, joint)
            top = maximum(joint, top)
        store(trellis.scores, 0, t, top)
        for j in range(k):
            store(filtered, j, t, possible(load(filtered, j, t, STEP) - top))
        for j in range(k % TALL):
            _predict(chain, trellis, front, t, j, 1)
        for j in range(k % TALL, k, TALL):
            _predict(chain, trellis, front, t, j, TALL)


@inner
def trace_back(chain: Record, trellis: Trellis, front: Front) -> None:
    """Write the path's states to `scores`. Its "posterior" in a message has all the probability in one state."""
    keep_small()
    filtered = trellis.filtered
    k = len(filtered)
    for lane in range(LANES):
        steps = int(front.lengths[0, lane]) - trellis.first_step
        ends_here = steps * LANES <= trellis.size
        posterior = front.following if ends_here else front.message
        state = k  # none, which every state leads to
        for j in range(k):
            state = j if posterior[j, lane] > 0 else state
        front.states[lane] = state
    for t in range(trellis.size - LANES, -1, -LANES):
        for lane in range(0, LANES, width(filtered, 1)):
            top = zeros(filtered, 1) - np.inf
            best = zeros(filtered, 1)
            for i in range(k):
                value = load(filtered, i, t + lane, 1) + gather(chain.log_out_of, i, front.states, lane)
                best = where(value > top, i, best)
                top = maximum(value, top)
            store(trellis.scores, 0, t + lane, best)
        for lane in range(LANES):
            is_live = trellis.first_step + t // LANES < front.lengths[0, lane]
            front.states[lane] = int(trellis.scores[0, np.uintp(t + lane)]) if is_live else front.states[lane]
    for j in range(k):
        for lane in range(LANES):
            front.message[j, lane] = front.states[lane] == j

"""Moving a group of stretches in and out of the lanes: their rows, their results, and the messages at their ends.

A stretch is a row of three numbers. Its slot says which prediction it begins with. The slots below `entries` are
the chain's own, and each of the others belongs to one stretch of a sequence that has been cut.
"""

from typing import NamedTuple

import numpy as np

from ..jit import inner, keep_small
from ..lanes import where, zeros
from ..memory import load, store
from ..tiles import Array
from .trellis import LANES, STEP, Front, Trellis

START, LENGTH, SLOT = range(3)


class Ends(NamedTuple):
    """The messages of one chain. The first two are read, and the others are written."""

    entering: Array  # (entries + cut stretches, states): the prediction for the first row
    following: Array  # (cut stretches, states): the posterior of the row after the last, or 0
    leaving: Array  # the same shape: the prediction for that row
    first: Array  # the same shape: the posterior of the first row
    likelihoods: Array  # (cut stretches,)
    entries: int


@inner
def enter(front: Front, stretches: Array, weights: Array, ends: Ends) -> None:
    """Spare lanes repeat the last stretch, with no length."""
    keep_small()
    for lane in range(LANES):
        stretch = min(lane, len(stretches) - 1)
        slot = stretches[stretch, SLOT]
        front.lengths[0, lane] = stretches[stretch, LENGTH] if lane == stretch else 0
        front.likelihoods[0, lane] = 0.0
        front.endings[0, lane] = weights[stretch]
        for j in range(len(front.message)):
            following = ends.following[slot - ends.entries, j] if slot >= ends.entries else 0.0
            front.message[j, lane] = ends.entering[slot, j]
            front.following[j, lane] = following * weights[stretch]
            front.rare[j, lane] = 0.0
            if following > 0:
                front.endings[0, lane] = 0.0


@inner
def fill_lanes(tile: Array, data: Array, stretches: Array, first_step: int, size: int) -> None:
    """A stretch that has ended repeats its last row."""
    keep_small()
    for lane in range(LANES):
        stretch = stretches[min(lane, len(stretches) - 1)]
        last = stretch[START] + stretch[LENGTH] - 1
        rows = data[min(stretch[START] + first_step, last) : last + 1]
        steps = min(len(rows), size // LANES)
        for a in range(len(tile)):
            column = tile[a, lane:]
            for step in range(steps):
                column[np.uintp(step * LANES)] = rows[step, a]
            for step in range(steps, size // LANES):
                column[np.uintp(step * LANES)] = data[last, a]


@inner
def write_rows(results: Array, stretches: Array, first_step: int, size: int, out: Array) -> None:
    """The reverse, from (any, columns) to (rows, any)."""
    keep_small()
    for lane in range(len(stretches)):
        first = stretches[lane, START] + first_step
        steps = min(size // LANES, stretches[lane, LENGTH] - first_step)
        for j in range(len(results)):
            for step in range(steps):
                out[np.uintp(first + step), j] = results[j, np.uintp(step * LANES + lane)]


@inner
def note_forward(trellis: Trellis, front: Front, stretches: Array, ends: Ends) -> None:
    """Add up the scores, and pass on the predictions of the cut stretches that end in this tile."""
    keep_small()
    steps = trellis.size // LANES
    left = load(front.lengths, 0, 0, STEP) - trellis.first_step
    scores = zeros(trellis.scores, STEP)
    for step in range(steps):
        scores += where(left > step, load(trellis.scores, 0, step * LANES, STEP), 0.0)
    store(front.likelihoods, 0, 0, load(front.likelihoods, 0, 0, STEP) + scores)
    for lane in range(len(stretches)):
        cut = stretches[lane, SLOT] - ends.entries
        step = stretches[lane, LENGTH] - 1 - trellis.first_step
        if cut >= 0 and 0 <= step < steps:
            ends.likelihoods[cut] = front.likelihoods[0, lane]
            for j in range(len(front.message)):
                ends.leaving[cut, j] = trellis.predicted[j, step * LANES + lane]


@inner
def note_backward(front: Front, stretches: Array, weights: Array, ends: Ends, starts: Array) -> None:
    """Pass on the posteriors of the first rows, and count those that start a sequence."""
    keep_small()
    for lane in range(len(stretches)):
        slot = stretches[lane, SLOT]
        for j in range(len(front.message)):
            if slot >= ends.entries:
                ends.first[slot - ends.entries, j] = front.message[j, lane] / weights[lane]
            elif slot == 0:
                starts[j] += front.message[j, lane]


@inner
def clear(block: Array) -> None:
    for j in range(len(block)):
        store(block, j, 0, zeros(block, STEP))

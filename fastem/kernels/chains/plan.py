"""How a pass along sequences is cut up: into tiles, stretches and tasks."""

import functools
from typing import NamedTuple

import numpy as np

from .. import launch
from ..fields import Layout
from ..job import FLOAT64
from ..kernel import Kernel
from ..tiles import Array
from .stretches import Cuts, Schedule, Stretches
from .sweep import buffer_rows
from .trellis import LANES, tally_shapes, transition_shapes

TRELLIS_BYTES = 2**24  # that a worker's tiles may take while they wait for the smoother
STATE_WORK = 64  # the multiply-adds that the recursions spend on one state of one row, beside its transitions
CUT_WORK = 2**23  # in a group of stretches: a shorter one would not repay the Python around joining them
SHORTEST_CUT = 256  # rows: a stretch must be a few times as long as its margins
LONGEST_CUT = 1024  # the margins then cost little, and the tiles stay in a near cache
MARGIN = 96  # rows, in which most chains forget where they began
MARGIN_SHARE = 5  # or a fifth of a longer stretch, since with more cuts the slowest of them decides
FEWEST_GROUPS = 16  # to share among threads


class Shape(NamedTuple):
    """What follows from a job's size alone."""

    tiles: launch.Plan
    transition_layout: Layout
    tally_layout: Layout
    fields: Array
    buffer_shape: tuple[int, int]
    tile_steps: int
    most_steps: int  # in a stretch that the smoother comes back over
    step_work: float  # multiply-adds, for all the lanes

    def schedule(self, stretches: Stretches) -> Schedule:
        sums = self.tiles.sums + self.tally_layout.size
        task_work = max(launch.CHUNK_WORK, 128 * sums)  # each task's sums must be cleared and added
        return Schedule.of(stretches, task_work / self.step_work, launch.MOST_CHUNKS)


@functools.lru_cache(maxsize=256)
def shape_of(kernel: Kernel, d: int, k: int, states: int) -> Shape:
    n = LANES * LONGEST_CUT
    tiles = launch.plan(kernel, n, d, k, FLOAT64, None, 0, 0)
    transitions = Layout(transition_shapes(states))
    tallies = Layout(tally_shapes(states))
    rows = buffer_rows(kernel, d, k, states)
    return Shape(
        tiles=tiles,
        transition_layout=transitions,
        tally_layout=tallies,
        fields=np.concatenate([transitions.table(), tallies.table(), tiles.fields]),
        buffer_shape=(rows, tiles.buffer_shape[1]),
        tile_steps=tiles.tile_rows // LANES,
        most_steps=max(TRELLIS_BYTES // (8 * rows * LANES), MARGIN),
        step_work=LANES * (tiles.work / n + states * (3 * states + STATE_WORK)),
    )


class Plan(NamedTuple):
    everything: Schedule
    cuts: Cuts | None = None
    heads: Schedule | None = None
    tails: Schedule | None = None


def plan_for(sequences: Stretches, shape: Shape, entries: int, prefers_whole: bool) -> Plan:
    """Sequences stay whole while they fill the lanes. `entries` is how many slots the chain has of its own."""
    rows_in_a_lane = int(sequences.lengths.sum()) // LANES
    longest = max(rows_in_a_lane // 4, CUT_WORK / shape.step_work, SHORTEST_CUT)
    is_long = sequences.lengths > (shape.most_steps if prefers_whole else min(longest, shape.most_steps))
    if not is_long.any():
        return Plan(shape.schedule(sequences))
    length = min(max(rows_in_a_lane // FEWEST_GROUPS, SHORTEST_CUT), LONGEST_CUT, shape.most_steps)
    cuts = Cuts.of(sequences.take(is_long), length, entries)
    everything = cuts.stretches.followed_by(sequences.take(~is_long))
    return Plan(
        shape.schedule(everything), cuts, *map(shape.schedule, cuts.margins(max(MARGIN, length // MARGIN_SHARE)))
    )


class Sequences:
    """Those of one block of rows, with the plans that have been made for them."""

    def __init__(self, sequences: Stretches) -> None:
        self.count = len(sequences.starts)
        self.last_slot = int(sequences.slots.max())
        self.whole = sequences
        self.plans: dict[tuple[float, ...], Plan] = {}

    def plan(self, shape: Shape, entries: int, prefers_whole: bool) -> Plan:
        key = shape.step_work, shape.most_steps, shape.tiles.sums, entries, prefers_whole
        if key not in self.plans:
            self.plans[key] = plan_for(self.whole, shape, entries, prefers_whole)
        return self.plans[key]

"""How sequences are dealt to the lanes. It follows from their lengths alone, so results repeat on any threads."""

from typing import NamedTuple

import numpy as np

from ..tiles import Array
from .traffic import LENGTH
from .trellis import LANES

# What `Rows.arrays["entries"]` says of each row. Any other number n means that it begins by the chain's entry n - 1.
CONTINUES = 0  # it follows the row before
BEGINS = 1  # it is the first of a sequence
RESUMES = 2  # it is the first of an excerpt, whose past is not known


class Stretches(NamedTuple):
    """Runs of consecutive rows: (stretches,) each."""

    starts: Array
    lengths: Array
    slots: Array
    weights: Array

    def take(self, picks: Array) -> "Stretches":
        return Stretches(*(values[picks] for values in self))

    def followed_by(self, others: "Stretches") -> "Stretches":
        return Stretches(*map(np.concatenate, zip(self, others, strict=True)))


def sequences_of(entries: Array, weights: Array | None) -> Stretches:
    """Those of any weight. The rows of one sequence all have the same."""
    bounds = np.concatenate([[0], 1 + (entries[1:] != CONTINUES).nonzero()[0], [len(entries)]])
    starts = bounds[:-1]
    slots = entries[starts].astype(np.int64) - 1
    if entries[0] == CONTINUES:
        slots[0] = RESUMES - 1
    lengths = bounds[1:] - starts
    sequences = Stretches(starts, lengths, slots, np.ones(len(starts)) if weights is None else weights[starts])
    return sequences if weights is None else sequences.take(sequences.weights > 0)


class Schedule(NamedTuple):
    """Stretches from the longest down, so that a group's lanes end together, and the bounds of each task's."""

    table: Array
    weights: Array
    bounds: Array
    steps: int  # that all the groups take

    @classmethod
    def of(cls, stretches: Stretches, task_steps: float, most_tasks: int) -> "Schedule":
        order = (-stretches.lengths).argsort(kind="stable")
        table = np.array(stretches[:3]).T.take(order, axis=0)
        steps = table[::LANES, LENGTH].cumsum()
        total = int(steps[-1])
        tasks = max(1, min(int(total / task_steps), most_tasks, len(steps)))
        last_groups = set(steps.searchsorted([total * (task + 1) // tasks for task in range(tasks)]).tolist())
        bounds = np.array([0, *(LANES * (group + 1) for group in sorted(last_groups))])
        return cls(table, stretches.weights[order], bounds, total)


class Cuts(NamedTuple):
    """The stretches of the sequences that are cut, in order. Each has a slot of its own."""

    stretches: Stretches
    is_first: Array
    is_last: Array
    entry_slots: Array  # of the first ones

    @classmethod
    def of(cls, sequences: Stretches, length: int, first_slot: int) -> "Cuts":
        """Each sequence in equal stretches of at most this length."""
        counts = -(-sequences.lengths // length)
        owners = np.arange(len(counts)).repeat(counts)
        places = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        whole = sequences.take(owners)
        starts, stops = (whole.starts + whole.lengths * (places + end) // counts[owners] for end in (0, 1))
        stretches = Stretches(starts, stops - starts, first_slot + np.arange(len(owners)), whole.weights)
        return cls(stretches, places == 0, places == counts[owners] - 1, sequences.slots)

    def margins(self, length: int) -> tuple[Stretches, Stretches]:
        """So many rows from the head of each stretch, and from its tail."""
        whole = self.stretches
        heads = whole._replace(lengths=np.minimum(whole.lengths, length))
        return heads, heads._replace(starts=whole.starts + whole.lengths - heads.lengths)

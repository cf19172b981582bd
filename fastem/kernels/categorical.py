"""Categorical columns, in float64. Each cell is a row number in one table of all the columns' categories.

The number one past the last is a missing cell. The components lie along the lanes, so a cell costs one load for a
whole register of them, however many categories there are. It writes "log_probabilities", and reads "tallies".
"""

from dataclasses import dataclass

import numpy as np

from .fields import Named, Shapes
from .jit import REGISTER_BITS, inner, keep_small
from .kernel import Hooks, Kernel, Record, Tile, add_log_density
from .lanes import width, zeros
from .memory import load, store
from .tiles import WIDE


@inner
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    keep_small()
    x = tile.x
    lanes = width(x, 1)
    for k in range(first, last):
        for t in range(0, tile.size, width(x, WIDE)):
            add_log_density(tile, k, t, zeros(x, WIDE))
    if len(x) == 1:  # there is nothing to add up, so the registers would only be a detour
        for k in range(first, last):
            for t in range(tile.size):
                tile.joint[np.uintp(k), t] += p.table[np.uintp(np.intp(x[0, t])), np.uintp(k)]
        return
    for start in range(first, last if len(x) else first, lanes):
        for t in range(tile.size):
            terms = zeros(x, 1)
            for a in range(len(x)):
                terms += load(p.table, int(x[a, t]), start, 1)
            store(tile.strip, 0, 0, terms)
            for lane in range(min(lanes, last - start)):
                tile.joint[np.uintp(start + lane), t] += tile.strip[0, lane]


@inner
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    keep_small()
    x = tile.x
    lanes = width(x, 1)
    for start in range(first, last if len(x) else first, lanes):
        store(tile.strip, 0, 0, zeros(x, 1))
        for t in range(tile.size):
            for lane in range(min(lanes, last - start)):
                tile.strip[0, lane] = tile.joint[np.uintp(start + lane), t]
            responsibilities = load(tile.strip, 0, 0, 1)
            for a in range(len(x)):
                category = int(x[a, t])
                store(sums.tallies, category, start, load(sums.tallies, category, start, 1) + responsibilities)


@dataclass(frozen=True)
class Categorical(Kernel):
    n_categories: int = 0

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate)

    def _shape(self, k: int) -> tuple[int, int]:
        lanes = REGISTER_BITS // 64
        return self.n_categories + 1, -(-k // lanes) * lanes

    def parameters(self, k: int, d: int) -> Shapes:
        return {"table": self._shape(k)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"tallies": self._shape(k)}

    def write(self, inputs: Named) -> Named:
        mixtures, k, _ = inputs["log_probabilities"].shape
        table = np.zeros((mixtures, *self._shape(k)))
        table[:, :-1, :k] = inputs["log_probabilities"].swapaxes(1, 2)
        return {"table": table}

    def read(self, sums: Named, parameters: Named) -> Named:
        counts = sums["counts"]
        return {"counts": counts, "tallies": sums["tallies"][:, :-1, : counts.shape[1]].swapaxes(1, 2)}

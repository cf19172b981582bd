"""Exponential families, whose log density is linear in the row. They write "natural" parameters, and read "totals"."""

from .dots import add_dots
from .fields import Named, Shapes
from .jit import inlined, inner, pasted
from .kernel import Hooks, Kernel, Record, Tile
from .lanes import width, zeros
from .memory import down, load, load_broadcast, store
from .tiles import TALL, WIDE


@inlined
def _add_block(p: Record, tile: Tile, t: int, k: int, rows: int) -> None:
    product = zeros(tile.x, WIDE, rows)
    for a in range(len(tile.x)):
        product += down(p.natural, k, a, rows) * load(tile.x, a, t, WIDE)
    store(tile.joint, k, t, load_broadcast(tile.before, k, t, WIDE, rows) + product)


@inner
def dense_log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    blocked = first + (last - first) % TALL
    for t in range(0, tile.size, width(tile.x, WIDE)):
        for k in range(first, blocked):
            _add_block(p, tile, t, k, 1)
        for k in range(blocked, last, TALL):
            _add_block(p, tile, t, k, TALL)


@pasted
def dense_accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    add_dots(tile.joint, first, last, tile.x, tile.size, sums.totals)


class Linear(Kernel):
    gathers = True
    truncates = True

    def hooks(self) -> Hooks:
        return Hooks(dense_log_density, dense_accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"natural": (k, d)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"totals": (k, d)}


@pasted
def leave_in_place(tile: Tile, index: int) -> None:
    return


@inner
def sparse_log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    pointers, columns, values = tile.data
    row = tile.numbers
    for t in range(tile.size):
        for k in range(last):
            row[k] = tile.before[k]
        if t < tile.filled:
            for entry in range(pointers[tile.start + t], pointers[tile.start + t + 1]):
                natural = p.natural[columns[entry]]
                value = values[entry]
                for k in range(last):
                    row[k] += value * natural[k]
        for k in range(last):
            tile.joint[k, t] = row[k]


@inner
def sparse_accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    pointers, columns, values = tile.data
    row = tile.numbers
    for t in range(tile.filled):
        for k in range(last):
            row[k] = tile.joint[k, t]
        for entry in range(pointers[tile.start + t], pointers[tile.start + t + 1]):
            totals = sums.totals[columns[entry]]
            value = values[entry]
            for k in range(last):
                totals[k] += value * row[k]


class SparseLinear(Kernel):
    """One stored entry meets every component, so the components lie along the last axis.

    The rows never enter the tile, so this kernel cannot gather them, nor be part of a `Product`.
    """

    def hooks(self) -> Hooks:
        return Hooks(sparse_log_density, sparse_accumulate, fill_tile=leave_in_place)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"natural": (d, k)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"totals": (d, k)}

    def write(self, inputs: Named) -> Named:
        return {"natural": inputs["natural"].swapaxes(1, 2)}

    def read(self, sums: Named, parameters: Named) -> Named:
        return sums | {"totals": sums["totals"].swapaxes(1, 2)}

    def spare_numbers(self, k: int, d: int) -> int:
        return k

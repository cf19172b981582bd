"""Dot products over a tile's rows, blocked for the registers."""

from .jit import inlined, inner
from .lanes import across, width, zeros
from .memory import load
from .reductions import add_totals
from .tiles import SQUARE, WIDE, Array


@inlined
def _block(u: Array, i: int, rows: int, v: Array, j: int, columns: int, registers: int, size: int, sums: Array) -> None:
    products = zeros(u, registers, rows, columns)
    for t in range(0, size, width(u, registers)):
        products += load(u, i, t, registers, rows) * across(load(v, j, t, registers, columns))
    add_totals(sums, i, j, products)


@inner
def add_dots(u: Array, first: int, last: int, v: Array, size: int, sums: Array) -> None:
    """sums[i, j] += u[i] . v[j], for first <= i < last."""
    blocked_rows = last - (last - first) % SQUARE
    blocked_columns = len(v) - len(v) % SQUARE
    for i in range(first, blocked_rows, SQUARE):
        for j in range(0, blocked_columns, SQUARE):
            _block(u, i, SQUARE, v, j, SQUARE, 1, size, sums)
        for j in range(blocked_columns, len(v)):
            _block(u, i, SQUARE, v, j, 1, WIDE, size, sums)
    for i in range(blocked_rows, last):
        for j in range(0, blocked_columns, SQUARE):
            _block(u, i, 1, v, j, SQUARE, WIDE, size, sums)
        for j in range(blocked_columns, len(v)):
            _block(u, i, 1, v, j, 1, WIDE, size, sums)

"""What a family hands to the sweep: its kernel code, and the numbers for one pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .jit import Function, pasted
from .tiles import Array, fill

CONSTANT, CUTOFF, EXTRA = range(3)  # the rows of `terms`


class Components(NamedTuple):
    """One mixture's numbers. Outside the sweep each array has a leading batch axis."""

    means: Array  # (k, d)
    factors: Array  # (k, rows, d): whatever whitens a deviation from the mean
    terms: Array  # (rows, k): the log weight and normaliser; the responsibility that rounding loses; any extras
    centres: Array  # (k, d): where to take moments about


class Tile(NamedTuple):
    """A worker's buffers, and the rows that they hold."""

    x: Array  # (d, rows)
    joint: Array  # (k, rows): log joint densities, and later weighted responsibilities
    spare: Array  # (Kernel.spare_rows, rows)
    strip: Array  # (d, one wide vector): small enough to stay in the nearest cache
    top: Array  # (1, rows): free for the E-step to keep each row's highest log joint so far
    hopeless: float  # a log joint this far below the top may be left as minus infinity
    integers: Array
    numbers: Array  # (Kernel.spare_numbers,)
    size: int  # the rows held, padded to whole vectors
    data: Any  # the whole input, for kernels whose rows are too sparse for `x`
    start: int
    filled: int


@pasted
def read_dense(tile: Tile, index: int) -> None:
    fill(tile.x, tile.data[index], tile.start, tile.filled, tile.size)


@pasted
def nothing(components: Components, tile: Tile, weight: Array, sums: Array) -> None:
    return


class Kernel(NamedTuple):
    """A family's hooks into the sweep, and their sizes as functions of (k, d)."""

    name: str
    log_joint: Function  # (components, tile): fills tile.joint
    accumulate: Function  # (components, tile, first, last, sums): the moments of components first to last
    shapes: Callable[[int, int], tuple[tuple[int, ...], ...]]  # of the means, factors and centres that they read
    moments: Callable[[int, int], int]  # how many sums `accumulate` keeps
    spare_rows: Callable[[int, int], int]
    work: Callable[[int], float]  # the multiply-adds of either step, for one row and component
    gathers: bool = True  # whether rows that a component cannot count may be skipped
    accumulate_shared: Function = nothing  # (components, tile, weight, sums): moments that belong to no component
    spare_numbers: Callable[[int, int], int] = lambda k, d: 0
    read: Function = read_dense  # (tile, data set): fills tile.x

    def __reduce__(self) -> tuple[Function, tuple[str]]:
        return _registered, (self.name,)


KERNELS: dict[str, Kernel] = {}


def register(kernel: Kernel) -> Kernel:
    """List a kernel by name, which is how it travels to another process."""
    return KERNELS.setdefault(kernel.name, kernel)


def _registered(name: str) -> Kernel:
    return KERNELS[name]


def terms(constant: Array, weights: Array, dtype: np.dtype, *extras: Array) -> Array:
    """The `terms` of a batch. All that falls below a component's cutoff adds up to one rounding of its count."""
    table = np.empty((len(constant), EXTRA + len(extras), constant.shape[1]), dtype)
    for row, values in enumerate((constant, weights * (2.0**-53 if table.itemsize == 8 else 2.0**-24), *extras)):
        table[:, row] = values
    return table

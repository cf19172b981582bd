"""What a family hands to the sweep: its kernel code, and the numbers for one pass."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .jit import Function, pasted
from .tiles import Array, fill

Shape = tuple[int, ...]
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
    """A family's hooks into the sweep, and their sizes as functions of (k, d).

    `log_joint` fills `tile.joint` with each component's log weight plus log density. The sweep turns those into
    weighted responsibilities, and `accumulate` adds the statistics of some components to the `sums`, in the order
    and shapes that the kernel declares.

    A kernel gets no shortcut that it does not ask for:

    `gathers`
        `accumulate` may be given a tile of only the rows that count for one component. It must read nothing about
        a row but `tile.x` and that component's row of `tile.joint`: `tile.spare` and `tile.data` are not gathered.
    `gives_up`
        `tile.hopeless` may be finite, and `log_joint` may then leave a value as low as it likes once it is that far
        below the row's best. This is valid only if the value is the whole log joint, and can only fall further.
    """

    name: str
    log_joint: Function  # (components, tile)
    accumulate: Function  # (components, tile, first, last, sums): for components first to last
    shapes: Callable[[int, int], tuple[Shape, ...]]  # of the means, factors and centres that they read
    sums: Callable[[int, int], dict[str, Shape]]
    spare_rows: Callable[[int, int], int]
    work: Callable[[int], float]  # the multiply-adds of either step, for one row and component
    gathers: bool = False
    gives_up: bool = False
    accumulate_shared: Function = nothing  # (components, tile, weight, sums): statistics that belong to no component
    spare_numbers: Callable[[int, int], int] = lambda k, d: 0
    read: Function = read_dense  # (tile, data set): fills tile.x

    def __reduce__(self) -> tuple[Function, tuple[str]]:
        return _registered, (self.name,)


@functools.lru_cache(maxsize=256)
def layout(kernel: Kernel, k: int, d: int) -> dict[str, tuple[slice, Shape]]:
    """Where each of a sweep's sums lies in its flat result, and a batch's shape. The sweep's own come first."""
    fields = {}
    start = 0
    for name, shape in {"log_likelihood": (), "counts": (k,), **kernel.sums(k, d)}.items():
        fields[name] = slice(start, start + math.prod(shape)), (-1, *shape)
        start += math.prod(shape)
    return fields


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

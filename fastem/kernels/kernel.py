"""The contract between the sweep and a kind of component."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from .fields import Named, Shapes
from .jit import Function, inlined, pasted
from .lanes import Block
from .memory import load_broadcast, store
from .tiles import WIDE, Array, fill

Record = Any  # a kernel's parameters or sums for one mixture, by name


class Tile(NamedTuple):
    """A worker's buffers, and the rows that they hold."""

    x: Array  # (d, rows): the kernel's own columns
    before: Array  # the log joint so far: a constant (k,) for each component, or `joint` itself
    joint: Array  # (k, rows): log joint densities, and later weighted responsibilities
    spare: Array  # (Kernel.spare_rows, rows): the kernel's own, from its E-step until its M-step
    strip: Array  # (d, one wide vector): small enough to stay in the nearest cache
    top: Array  # (1, rows): for the E-step to keep each row's highest log joint so far. It begins at minus infinity
    hopeless: float  # a log joint this far below the top may be left as minus infinity
    integers: Array
    numbers: Array  # (Kernel.spare_numbers,)
    size: int  # the rows held, padded to whole vectors
    data: Any  # the whole input, for kernels whose rows are too sparse for `x`
    start: int  # where the tile's rows begin in `data`
    filled: int  # the rows held, without the padding


@inlined
def retiled(tile: Tile, x: Array, before: Array, joint: Array, spare: Array) -> Tile:
    """The same rows in other buffers, for a kernel that hands work to another."""
    return Tile(
        x, before, joint, spare, tile.strip, tile.top, tile.hopeless, tile.integers, tile.numbers, tile.size,
        tile.data, tile.start, tile.filled,
    )  # fmt: skip


@inlined
def resized(tile: Tile, x: Array, size: int) -> Tile:
    """Other rows, with the same buffers."""
    return Tile(
        x, tile.before, tile.joint, tile.spare, tile.strip, tile.top, tile.hopeless, tile.integers, tile.numbers, size,
        tile.data, tile.start, tile.filled,
    )  # fmt: skip


@inlined
def add_log_density(tile: Tile, k: int, t: int, density: Block) -> None:
    """Add to the log joint of component k, for one wide vector of rows from t."""
    store(tile.joint, k, t, load_broadcast(tile.before, k, t, WIDE) + density)


@pasted
def _fill_dense(tile: Tile, index: int) -> None:
    fill(tile.x, tile.data[index], tile.start, tile.filled, tile.size)


@pasted
def _no_preparation(p: Record, tile: Tile) -> None:
    return


@pasted
def no_shared_sums(p: Record, tile: Tile, weight: Array, sums: Record) -> None:
    return


class Hooks(NamedTuple):
    """The compiled code that the sweep calls for each tile."""

    log_density: Function  # (parameters, tile, first, last): for components first to last
    accumulate: Function  # (parameters, tile, first, last, sums): likewise
    prepare: Function = _no_preparation  # (parameters, tile): work that all components share, before any density
    accumulate_shared: Function = no_shared_sums  # (parameters, tile, weight, sums): those of no one component
    fill_tile: Function = _fill_dense  # (tile, data set)


@dataclass(frozen=True)
class Kernel(ABC):
    """How one kind of component goes through the sweep: its code, and the layout of its numbers in and out.

    Each log joint begins as a constant, the component's log weight plus its log normaliser. `log_density` adds the
    part that depends on the row: it writes `tile.before` plus its own terms to `tile.joint`. The sweep turns those
    into weighted responsibilities, which `accumulate` reads, and must not change, as it adds to the sums.

    A kernel gets no shortcut that it does not ask for:

    `gathers`
        `accumulate` may be given a tile of only the rows that count for one component. It must read nothing about
        a row but `tile.x` and that component's row of `tile.joint`: `tile.spare` and `tile.data` are not gathered.
        A call for several components always has the whole tile.
    `gives_up`
        `tile.hopeless` may be finite, and `log_density` may then leave a value as low as it likes once it is that
        far below the row's best. This is valid only if the value is the whole log joint, and can only fall further.
    `truncates`
        A tile may hold rows from anywhere in the data, and meet only some components, a few at a time.
    """

    gathers = False
    gives_up = False
    truncates = False

    @property
    def name(self) -> str:
        """Kernels of one name share their compiled code."""
        return type(self).__name__

    @abstractmethod
    def hooks(self) -> Hooks: ...

    @abstractmethod
    def parameters(self, k: int, d: int) -> Shapes:
        """The fields that the hooks read."""

    @abstractmethod
    def sums(self, k: int, d: int) -> Shapes:
        """The fields that the hooks add to."""

    def write(self, inputs: Named) -> Named:
        """The `parameters`, from the terms in which the components hold them."""
        return inputs

    def read(self, sums: Named, parameters: Named) -> Named:
        """The statistics, from the `sums` and the sweep's "counts"."""
        return sums

    def work(self, d: int) -> float:
        """The multiply-adds of either step, for one row and component."""
        return d

    def spare_rows(self, k: int, d: int) -> int:
        return 0

    def spare_numbers(self, k: int, d: int) -> int:
        return 0


def is_ours(kernel: Kernel) -> bool:
    """Only such a kernel is cached on disk, since the cache cannot tell if other code changes."""
    return type(kernel).__module__.startswith(__package__)

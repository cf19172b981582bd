"""Moving blocks between arrays and registers. Nothing here checks a bound."""

import threading
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import Function, lowers
from .lanes import I32, Block, Lanes, assemble, multiply_add, pack, spread, unpack, width

ONE = types.literal(1)


def addresses(context: Any, builder: Any, kinds: tuple[Any, ...], values: tuple[Any, ...]) -> Function:
    """For an array and its indices, a function from constant offsets to a pointer."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    start = [context.cast(builder, *pair, types.intp) for pair in zip(values[1:], kinds[1:], strict=False)]

    def address(*offsets: int, to: Any = None) -> Any:
        indices = [builder.add(index, index.type(offset)) for index, offset in zip(start, offsets, strict=True)]
        pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, indices)
        return builder.bitcast(pointer, to.as_pointer()) if to else pointer

    return address


def load(array: np.ndarray, row: int, column: int, registers: int, rows: int = 1) -> Block:
    """So many registers from each of `rows` rows."""
    return array[row : row + rows, None, column : column + width(array, registers)].copy()


@lowers(load)
def _lower_load(array: Any, row: Any, column: Any, registers: Any, rows: Any = ONE) -> Any:
    out = Lanes(array.dtype, (rows.literal_value, 1, registers.literal_value))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        at = addresses(context, builder, (array, row, column), values)
        vector = context.get_value_type(out).element
        pointers = [at(i, register * out.count, to=vector) for i, _, register in np.ndindex(out.shape)]
        return pack(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return out, emit


def load_broadcast(array: np.ndarray, row: int, column: int, registers: int, rows: int = 1) -> Block:
    """The same, except that an array of one axis gives each row one value for all its lanes."""
    return array[row : row + rows, None, None] if array.ndim == 1 else load(array, row, column, registers, rows)


@lowers(load_broadcast)
def _(array: Any, row: Any, column: Any, registers: Any, rows: Any = ONE) -> Any:
    if array.ndim == 2:
        return _lower_load(array, row, column, registers, rows)
    out = Lanes(array.dtype, (rows.literal_value, 1, 1))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        at = addresses(context, builder, (array, row), values)
        return pack(builder, [spread(builder, builder.load(at(i)), out.count) for i in range(rows.literal_value)])

    return out, emit


def store(array: np.ndarray, row: int, column: int, block: Block) -> None:
    array[row : row + len(block), column : column + block.shape[2]] = block[:, 0]


@lowers(store)
def _(array: Any, row: Any, column: Any, block: Lanes) -> Any:
    def emit(context: Any, builder: Any, *values: Any) -> None:
        at = addresses(context, builder, (array, row, column), values)
        for (i, _, register), vector in np.ndenumerate(unpack(builder, values[3], block)):
            builder.store(vector, at(i, register * block.count, to=vector.type), align=4)

    return types.none, emit


def down(array: np.ndarray, row: int, column: int, count: int) -> Block:
    """`count` scalars going down a column, one for each row of a block."""
    return array[row : row + count, column, None, None]


def along(array: np.ndarray, row: int, column: int, count: int) -> Block:
    """`count` scalars going along a row, one for each row of a block."""
    return array[row, column : column + count, None, None]


def _scalars(row_step: int, column_step: int) -> Function:
    def define(array: Any, row: Any, column: Any, count: Any) -> Any:
        out = Lanes(array.dtype, (count.literal_value, 1, 1))

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            at = addresses(context, builder, (array, row, column), values)
            scalars = [builder.load(at(i * row_step, i * column_step)) for i in range(count.literal_value)]
            return pack(builder, [spread(builder, scalar, out.count) for scalar in scalars])

        return out, emit

    return define


lowers(down)(_scalars(1, 0))
lowers(along)(_scalars(0, 1))


def triangle_times(matrix: np.ndarray, corner: int, block: Block) -> Block:
    """The lower triangle that starts at matrix[corner, corner], times the rows of `block`."""
    span = slice(corner, corner + len(block))
    return np.tensordot(np.tril(matrix[span, span]), block, 1)


@lowers(triangle_times)
def _(matrix: Any, corner: Any, block: Lanes) -> Any:
    def emit(context: Any, builder: Any, array: Any, start: Any, value: Any) -> Any:
        at = addresses(context, builder, (matrix, corner, corner), (array, start, start))
        rows = unpack(builder, value, block)[:, 0]
        for i in reversed(range(len(rows))):  # from the bottom, each result can take its input's registers
            entries = [spread(builder, builder.load(at(i, j)), block.count) for j in range(i + 1)]
            rows[i] = [builder.fmul(vector, entries[i]) for vector in rows[i]]
            for j in range(i):
                rows[i] = [multiply_add(builder, x, entries[j], y) for x, y in zip(rows[j], rows[i], strict=True)]
        return pack(builder, rows)

    return block, emit


def read_column(data: np.ndarray, row: int, column: int, like: np.ndarray, adjacent: bool) -> Block:
    """One register from a column of the user's data, in the dtype of `like`. `adjacent` promises a unit stride."""
    return data[None, None, row : row + width(like, 1), column].astype(like.dtype)


@lowers(read_column)
def _(data: Any, row: Any, column: Any, like: Any, adjacent: Any) -> Any:
    out = Lanes(like.dtype)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        at = addresses(context, builder, (data, row, column), values)
        if adjacent.literal_value:
            vector = builder.load(at(0, 0, to=ir.VectorType(context.get_value_type(data.dtype), out.count)), align=1)
        else:
            vector = assemble(builder, [builder.load(at(lane, 0), align=1) for lane in range(out.count)])
        resize = builder.fpext if data.dtype.bitwidth < like.dtype.bitwidth else builder.fptrunc
        return pack(builder, resize(vector, context.get_value_type(out).element))

    return out, emit


def gather(array: np.ndarray, row: int, picks: np.ndarray, start: int) -> Block:
    """One register of array[row], at the columns picks[start:]."""
    return array[row, picks[start : start + width(array, 1)]][None, None]


@lowers(gather)
def _(array: Any, row: Any, picks: Any, start: Any) -> Any:
    out = Lanes(array.dtype)

    def emit(context: Any, builder: Any, source: Any, line: Any, *values: Any) -> Any:
        pick = addresses(context, builder, (picks, start), values)
        base = addresses(context, builder, (array, row, types.int32), (source, line, I32(0)))(0, 0)
        scalars = [builder.load(builder.gep(base, [builder.load(pick(lane))])) for lane in range(out.count)]
        return pack(builder, assemble(builder, scalars))

    return out, emit


_CLAIMING = threading.Lock()


def claim(counter: np.ndarray) -> int:
    """Add 1 to counter[0], atomically, and return what it held."""
    with _CLAIMING:
        counter[0] += 1
        return counter[0] - 1


@lowers(claim)
def _(counter: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        pointer = context.make_array(counter)(context, builder, value).data
        return builder.atomic_rmw("add", pointer, context.get_constant(counter.dtype, 1), "monotonic")

    return counter.dtype, emit

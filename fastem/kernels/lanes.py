"""Explicit SIMD for Numba: a block of vector registers whose arithmetic broadcasts like NumPy's.

A block has the shape (rows, columns, lanes), with one sample in each lane. It becomes plain LLVM vector
IR, so one source serves AVX-512, AVX2 and NEON. With the JIT off, a block is a NumPy array of that shape.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from .jit import REGISTER_BITS, Function, lowers

Block = Any
I32 = ir.IntType(32)


class Lanes(types.Type):
    """The Numba type of a block: (rows, columns, registers) vectors of `count` lanes.

    Each vector is one register. LLVM would split a wider one, but into scalars where it crosses a loop.
    """

    def __init__(self, dtype: Any, shape: tuple[int, ...] = (1, 1, 1), count: int | None = None) -> None:
        self.dtype = dtype
        self.shape = shape
        self.count = count or REGISTER_BITS // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {shape}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        super().__init__(manager, lanes, ir.ArrayType(vector, math.prod(lanes.shape)))


def shuffle(builder: Any, first: Any, picks: Any, second: Any = None) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second or first, ir.VectorType(I32, len(picks))(picks))


def assemble(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, I32(lane))
    return vector


def spread(builder: Any, scalar: Any, count: int) -> Any:
    return shuffle(builder, assemble(builder, [scalar]), [0] * count)


def unpack(builder: Any, block: Any, lanes: Lanes) -> np.ndarray:
    """The block's vectors, as an array of IR values."""
    return np.array(cgutils.unpack_tuple(builder, block), object).reshape(lanes.shape)


def pack(builder: Any, vectors: Any) -> Any:
    return cgutils.pack_array(builder, list(np.ravel(vectors)))


def multiply_add(builder: Any, x: Any, y: Any, z: Any) -> Any:
    return builder.fadd(builder.fmul(x, y, flags=("contract",)), z, flags=("contract",))


def elementwise(emit: Function, dtype: Any = None) -> Function:
    """A definition for `lowers` that applies `emit(builder, *vectors)` over broadcast blocks and numbers."""

    def define(*operands: Any) -> Any:
        blocks = [operand for operand in operands if isinstance(operand, Lanes)]
        if not blocks:
            return None
        last = blocks[-1]

        def lower(context: Any, builder: Any, *values: Any) -> Any:
            grids = [
                unpack(builder, value, kind)
                if isinstance(kind, Lanes)
                else np.array([spread(builder, context.cast(builder, value, kind, last.dtype), last.count)], object)
                for value, kind in zip(values, operands, strict=True)
            ]
            return pack(builder, np.frompyfunc(lambda *vectors: emit(builder, *vectors), len(grids), 1)(*grids))

        return Lanes(dtype or last.dtype, np.broadcast_shapes(*(block.shape for block in blocks)), last.count), lower

    return define


def _register_operators() -> None:
    patterns = (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)
    arithmetic = {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "imul": "fmul", "truediv": "fdiv"}
    for name, code in arithmetic.items():
        define = elementwise(lambda builder, x, y, code=code: getattr(builder, code)(x, y, flags=("contract",)))
        lowers(getattr(operator, name), *patterns)(define)
    for name, sign in {"gt": ">", "lt": "<", "eq": "=="}.items():
        define = elementwise(lambda builder, x, y, sign=sign: builder.fcmp_ordered(sign, x, y), types.boolean)
        lowers(getattr(operator, name), *patterns)(define)


def where(mask: Block, chosen: Block, otherwise: Block) -> Block:
    return np.where(mask, chosen, otherwise)


def maximum(x: Block, y: Block) -> Block:
    """The larger, or `y` where `x` is NaN."""
    return np.fmax(x, y)


def minimum(x: Block, y: Block) -> Block:
    """The smaller, or `y` where `x` is NaN."""
    return np.fmin(x, y)


_register_operators()
lowers(where)(elementwise(lambda builder, mask, x, y: builder.select(mask, x, y)))
lowers(maximum)(elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)))
lowers(minimum)(elementwise(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y)))


def width(like: np.ndarray, registers: int) -> int:
    """How many elements of `like` fill so many registers."""
    return registers * REGISTER_BITS // (8 * like.itemsize)


@lowers(width)
def _(like: Any, registers: Any) -> Any:
    count = registers.literal_value * Lanes(like.dtype).count
    return types.intp, lambda context, *_: context.get_constant(types.intp, count)


def zeros(like: np.ndarray, registers: int, rows: int = 1, columns: int = 1) -> Block:
    return np.zeros((rows, columns, width(like, registers)), like.dtype)


@lowers(zeros)
def _(like: Any, registers: Any, *shape: Any) -> Any:
    rows, columns = [*(size.literal_value for size in shape), 1, 1][:2]
    out = Lanes(like.dtype, (rows, columns, registers.literal_value))
    return out, lambda context, *_: context.get_value_type(out)(None)


def across(block: Block) -> Block:
    """A column of registers, turned into a row."""
    return block.swapaxes(0, 1)


@lowers(across)
def _(block: Lanes) -> Any:
    rows, _, registers = block.shape
    return Lanes(block.dtype, (1, rows, registers)), lambda context, builder, value: value


def lower_half(block: Block) -> Block:
    """The block with zeros above its diagonal. LLVM then drops the work that only they needed."""
    return block * np.tri(len(block), dtype=block.dtype)[..., None]


@lowers(lower_half)
def _(block: Lanes) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        vectors = unpack(builder, value, block)
        vectors[np.triu_indices(len(vectors), 1)] = vectors.flat[0].type(None)
        return pack(builder, vectors)

    return block, emit


def add_squares(sums: Block, block: Block) -> Block:
    """`sums`, plus the square of every row of `block`."""
    return sums + (block * block).sum(axis=0)


@lowers(add_squares)
def _(sums: Lanes, block: Lanes) -> Any:
    def emit(context: Any, builder: Any, start: Any, value: Any) -> Any:
        result = unpack(builder, start, sums).ravel()
        for (_, _, register), vector in np.ndenumerate(unpack(builder, value, block)):
            result[register] = multiply_add(builder, vector, vector, result[register])
        return pack(builder, result)

    return sums, emit

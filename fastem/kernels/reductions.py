"""Sums over the lanes of a block."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .jit import lowers
from .lanes import I32, Block, Lanes, assemble, shuffle, unpack
from .memory import addresses


def _lane_sums(builder: Any, value: Any, block: Lanes) -> np.ndarray:
    """The sum of each vector's lanes. Merging vectors in pairs costs one addition each, not one a halving."""
    vectors = [reduce(builder.fadd, wide) for wide in unpack(builder, value, block).reshape(-1, block.shape[2])]
    count = len(vectors)
    size = block.count
    step = 1
    while step < size:
        kept = [lane + size * bool(lane & step) for lane in range(size)]
        swapped = [pick ^ step for pick in kept]
        vectors = [
            builder.fadd(shuffle(builder, x, kept, y), shuffle(builder, x, swapped, y))
            for x, y in zip(vectors[::2], vectors[1::2] + vectors[-1:], strict=False)
        ]
        step *= 2
    sums = [builder.extract_element(vectors[i // size], I32(i % size)) for i in range(count)]
    return np.array(sums, object).reshape(block.shape[:2])


def total(block: Block) -> float:
    """The sum of one vector, as a float64."""
    return float(block.sum())


@lowers(total)
def _(block: Lanes) -> Any:
    return types.float64, lambda _, builder, value: builder.fpext(
        _lane_sums(builder, value, block)[0, 0], ir.DoubleType()
    )


def add_totals(sums: np.ndarray, row: int, column: int, block: Block) -> None:
    """sums[row + i, column + j] += the total of block[i, j], in float64."""
    rows, columns, _ = block.shape
    sums[row : row + rows, column : column + columns] += block.sum(axis=2)


@lowers(add_totals)
def _(sums: Any, row: Any, column: Any, block: Lanes) -> Any:
    def emit(context: Any, builder: Any, *values: Any) -> None:
        at = addresses(context, builder, (sums, row, column), values)
        doubles = ir.VectorType(ir.DoubleType(), block.shape[1])
        for i, totals in enumerate(_lane_sums(builder, values[3], block)):
            target = at(i, 0, to=doubles)
            addend = builder.fpext(assemble(builder, list(totals)), doubles)
            builder.store(builder.fadd(builder.load(target, align=8), addend), target, align=8)

    return types.none, emit


def lane_bits(mask: Block) -> int:
    """A mask of one register as an integer, lane 0 in the lowest bit. Of a larger mask, nonzero if any lane is set."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


@lowers(lane_bits)
def _(mask: Lanes) -> Any:
    return types.int64, lambda _, builder, value: builder.zext(
        builder.bitcast(reduce(builder.or_, unpack(builder, value, mask).flat), ir.IntType(mask.count)), ir.IntType(64)
    )

"""Vector `exp` and `log`. Numba's own are scalar library calls."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

from .jit import HAS_AVX512, lowers
from .lanes import Block, elementwise, multiply_add

_LN2 = math.log(2)


def _economised(series: list[float], degree: int, domain: tuple[float, float]) -> list[float]:
    """The near-minimax polynomial of a lower degree: drop the series' last Chebyshev terms."""
    result = Polynomial(series)
    while result.degree() > degree:
        term = Chebyshev.basis(result.degree(), domain).convert(kind=Polynomial)
        result = (result - term * (result.coef[-1] / term.coef[-1])).cutdeg(result.degree() - 1)
    return list(map(float, result.coef))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    def horner(argument: Any, terms: list[float]) -> Any:
        result = x.type(terms[-1])
        for term in reversed(terms[:-1]):
            result = multiply_add(builder, result, argument, x.type(term))
        return result

    if len(coefficients) < 8:
        return horner(x, coefficients)
    square = builder.fmul(x, x)  # two short chains wait less than one long one
    return multiply_add(builder, horner(square, coefficients[1::2]), x, horner(square, coefficients[::2]))


def _format(vector: Any) -> tuple[bool, int, Any]:
    """Whether the lanes are doubles, their mantissa bits, and the integer vector type of their size."""
    double = vector.type.element == ir.DoubleType()
    return double, 52 if double else 23, ir.VectorType(ir.IntType(64 if double else 32), vector.type.count)


def exp(x: Block, floor: float) -> Block:
    """exp(x) for x that does not overflow, and exactly 0 below `floor`, which keeps slow denormals out of the sums."""
    return np.where(x > floor, np.exp(x), 0)


def _emit_exp(builder: Any, x: Any, floor: Any) -> Any:
    """With x = (whole + rest) log(2) / steps, the result is 2 ** (whole / steps) times a polynomial in `rest`.

    AVX-512 can look up sixteenths of an octave in two registers, which halves the polynomial's degree.
    """
    real = x.type
    double, mantissa, whole = _format(x)
    has_table = HAS_AVX512 and double and real.count == 8
    step_bits, degree = (4, 6) if has_table else (0, 10 if double else 5)
    step = _LN2 / 2**step_bits
    rounder = real(1.5 * 2**mantissa)  # adding it leaves the nearest integer in the low bits
    rounded = multiply_add(builder, x, real(1 / step), rounder)
    rest = multiply_add(builder, x, real(1 / step), builder.fsub(rounder, rounded))
    slope = _economised([step**j / math.factorial(j) for j in range(1, 13)], degree - 1, (-0.5, 0.5))
    fraction = _polynomial(builder, rest, [1.0, *slope])
    steps = builder.bitcast(rounded, whole)
    if has_table:
        fraction = builder.fmul(fraction, _look_up(builder, [2 ** (j / 16) for j in range(16)], steps))
        steps = builder.lshr(steps, whole(step_bits))
    result = builder.add(builder.bitcast(fraction, whole), builder.shl(steps, whole(mantissa)))
    return builder.select(builder.fcmp_ordered(">", x, floor), builder.bitcast(result, real), real(0.0))


def _look_up(builder: Any, table: list[float], indices: Any) -> Any:
    """Sixteen doubles, by the low four bits of each index."""
    real = ir.VectorType(ir.DoubleType(), 8)
    kind = ir.FunctionType(real, [real, indices.type, real])
    permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.pd.512")
    return builder.call(permute, [real(table[:8]), indices, real(table[8:])])


def log(x: Block) -> Block:
    """log(x) for positive, normal x."""
    return np.log(x)


def _emit_log(builder: Any, x: Any) -> Any:
    real = x.type
    double, mantissa, whole = _format(x)
    size, bias = (8, 1023) if double else (4, 127)
    one, root_half = map(int, np.array([1, math.sqrt(0.5)], f"f{size}").view(f"i{size}"))
    raw = builder.bitcast(x, whole)
    exponent = builder.lshr(builder.add(raw, whole(one - root_half)), whole(mantissa))
    reduced = builder.bitcast(builder.sub(builder.add(raw, whole(one)), builder.shl(exponent, whole(mantissa))), real)
    # AVX2 cannot convert 64-bit integers, so write the exponent into the low bits of a large float.
    large = builder.bitcast(real(2.0**mantissa), whole)
    power = builder.fsub(builder.bitcast(builder.or_(exponent, large), real), real(2.0**mantissa + bias))
    z = builder.fdiv(builder.fsub(reduced, real(1.0)), builder.fadd(reduced, real(1.0)))
    series = _economised([2 / (2 * j + 1) for j in range(11)], 7 if double else 3, (0, 0.0295))
    return multiply_add(builder, power, real(_LN2), builder.fmul(_polynomial(builder, builder.fmul(z, z), series), z))


lowers(exp)(elementwise(_emit_exp))
lowers(log)(elementwise(_emit_log))

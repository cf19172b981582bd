"""Gaussian kernels for rows with NaN cells (Ghahramani and Jordan, 1994).

Each component completes the tile with its conditional means, and the full kernels run on the result.
With P the precision and m the missing columns, the conditional covariance is C = inv(P[m, m]). It corrects
the normaliser and adds to the scatter. Neighbouring rows with the same pattern share it, and share vectors.
"""

import math
from dataclasses import dataclass

import numpy as np

from .cells import NormalCells
from .diagonal import Diagonal
from .fields import Named, Shapes
from .full import Full, add_component, add_scatter
from .jit import inner, pasted
from .kernel import Hooks, Record, Tile
from .lanes import where, width, zeros
from .memory import load, store
from .reductions import total
from .tiles import SQUARE, WIDE, Array

_LOG_2PI = math.log(2 * math.pi)


@inner
def _has_missing(x: Array, size: int) -> bool:
    any_missing = zeros(x, WIDE)
    for a in range(len(x)):
        for t in range(0, size, width(x, WIDE)):
            value = load(x, a, t, WIDE)
            any_missing = where(value == value, any_missing, 1.0)
    return total(any_missing) > 0


@inner
def _pattern(x: Array, start: int, size: int, columns: Array) -> tuple[int, int]:
    """List row `start`'s missing columns, then its others. Returns their number, and where the pattern ends."""
    missing = 0
    last = len(x)
    for a in range(len(x)):
        if math.isnan(x[a, start]):
            columns[missing] = a
            missing += 1
        else:
            last -= 1
            columns[last] = a
    for t in range(start + 1, size):
        for a in range(len(x)):
            if math.isnan(x[a, t]) != math.isnan(x[a, start]):
                return missing, t
    return missing, size


@inner
def _conditional_covariance(precision: Array, columns: Array, m: int, c: Array) -> float:
    """Fill c, (m, m), by Gauss-Jordan elimination. Returns its log determinant."""
    for i in range(m):
        for j in range(m):
            c[i * m + j] = precision[columns[i], columns[j]]
    log_determinant = 0.0
    product = 1.0
    for p in range(m):
        row = c[p * m :]
        inverse = 1.0 / row[p]
        if not (1e-100 < product < 1e100 and 1e-100 < inverse < 1e100):
            log_determinant += math.log(product)
            product = 1.0
        product *= inverse
        row[p] = 1.0
        for j in range(m):
            row[j] *= inverse
        for i in range(m):
            if i != p:
                other = c[i * m :]
                factor = other[p]
                other[p] = 0.0
                for j in range(m):
                    other[j] -= factor * row[j]
    return log_determinant + math.log(product)


@pasted
def _completed(tile: Tile, k: int) -> Array:
    """Component k's copy of the tile, with one more row for the correction to its log density."""
    d = len(tile.x)
    return tile.spare[SQUARE + k * (d + 1) :][: d + 1]


@inner
def _complete(p: Record, tile: Tile, first: int, last: int) -> None:
    """Write each component's conditional means, and its correction, to its copy of the tile."""
    x = tile.x
    columns = tile.integers
    c = tile.numbers
    d = len(tile.x)
    start = np.int64(0)
    while start < tile.size:
        m, stop = _pattern(x, start, tile.size, columns)
        for k in range(first, last):
            precision = p.precisions[k]
            mean = p.means[k]
            out = _completed(tile, k)
            correction = 0.5 * (m * _LOG_2PI + _conditional_covariance(precision, columns, m, c)) if m else 0.0
            for t in range(start, stop, width(x, 1)):  # later patterns overwrite what spills into their rows
                store(out, d, t, zeros(x, 1) + correction)
                for i in range(m):
                    pull = zeros(x, 1)
                    for a in columns[m:d]:
                        pull += (load(x, a, t, 1) - mean[a]) * precision[columns[i], a]
                    store(tile.strip, i, 0, pull)
                for i in range(m):
                    value = zeros(x, 1)
                    for j in range(m):
                        value += load(tile.strip, j, 0, 1) * c[i * m + j]
                    store(out, columns[i], t, mean[columns[i]] - value)
        start = stop


@inner
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    x = tile.x
    joint = tile.joint
    d = len(tile.x)
    any_missing = _has_missing(tile.x, tile.size)
    if any_missing:
        _complete(p, tile, first, last)
    for k in range(first, last):
        out = _completed(tile, k)
        for a in range(d if any_missing else 0):
            for t in range(0, tile.size, width(x, WIDE)):
                value = load(x, a, t, WIDE)
                store(out, a, t, where(value == value, value, load(out, a, t, WIDE)))
        add_component(p.means, p.factors[k], k, out[:d] if any_missing else x, tile)
        for t in range(0, tile.size if any_missing else 0, width(x, WIDE)):
            store(joint, k, t, load(joint, k, t, WIDE) + load(out, d, t, WIDE))


@inner
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    d = len(tile.x)
    columns = tile.integers
    c = tile.numbers
    any_missing = _has_missing(tile.x, tile.size)
    for k in range(first, last):
        x = _completed(tile, k)[:d] if any_missing else tile.x
        add_scatter(x, tile.size, tile.joint, k, p.centres, tile.spare, sums.first, sums.products[k])
    start = np.int64(0)
    while any_missing and start < tile.size:
        m, stop = _pattern(tile.x, start, tile.size, columns)
        for k in range(first, last if m else first):
            share = 0.0
            for t in range(start, stop):
                share += tile.joint[k, t]
            if share > 0:
                _conditional_covariance(p.precisions[k], columns, m, c)
                for i in range(m):
                    for j in range(i + 1):
                        sums.products[k, columns[i], columns[j]] += share * c[i * m + j]
        start = stop


@dataclass(frozen=True)
class Missing(Full):
    gathers = False  # the completed rows are in `spare`
    gives_up = False  # the correction is added after the distance
    truncates = False  # it needs rows of one pattern side by side

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return super().parameters(k, d) | {"precisions": (k, d, d)}

    def write(self, inputs: Named) -> Named:
        factors = inputs["factors"]
        return inputs | {"factors": factors, "precisions": factors.swapaxes(2, 3) @ factors}

    def spare_rows(self, k: int, d: int) -> int:
        return SQUARE + k * (d + 1)

    def spare_numbers(self, k: int, d: int) -> int:
        return d * d


class DiagonalMissing(NormalCells):
    """Where the columns are independent, a missing cell only adds its component's own moments.

    Each cell that is seen adds its normaliser, so the job's constant must not.
    """

    def write(self, inputs: Named) -> Named:
        return inputs | {"normalisers": np.log(inputs["factors"], dtype=float) - _LOG_2PI / 2}

    def read(self, sums: Named, parameters: Named) -> Named:
        unseen = np.maximum(sums["counts"][..., None] - sums["seen"], 0)
        shifts = np.subtract(parameters["means"], parameters["centres"], dtype=float)
        first = sums["deviations"] + unseen * shifts
        squares = sums["squares"] + unseen * (shifts * shifts + parameters["factors"].astype(float) ** -2)
        return Diagonal().read({"counts": sums["counts"], "first": first, "squares": squares}, parameters)

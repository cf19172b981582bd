"""Gaussians with a covariance matrix each. Moments are taken about each one's centre, so no offset cancels them."""

from dataclasses import dataclass

import numpy as np

from .distances import FAR, LONG, OWN_CENTRE, is_hopeless, masses_and_shifts, mirrored
from .fields import Named, Shapes
from .jit import inlined, inner, keep_small, pasted
from .kernel import Hooks, Kernel, Record, Tile
from .lanes import Block, across, add_squares, lower_half, maximum, minimum, width, zeros
from .memory import along, down, load, load_broadcast, store, triangle_times
from .reductions import add_totals
from .tiles import HALF_WIDE, SQUARE, TALL, WIDE, Array


@inlined
def whiten(x: Array, t: int, means: Array, k: int, factor: Array, a: int, rows: int, strip: Array, keep: bool) -> Block:
    """Rows a to a + rows of factor @ (x - mean). `strip` may `keep` the deviations for the rows below."""
    z = load(x, a, t, WIDE, rows) - along(means, k, a, rows)
    if keep:
        store(strip, a, 0, z)
    y = triangle_times(factor, a, z)
    for b in range(a):
        y += down(factor, a, b, rows) * load(strip, b, 0, WIDE)
    return y


@inner
def add_component(means: Array, factor: Array, k: int, x: Array, tile: Tile) -> None:
    """Add minus half the squared Mahalanobis distances of x to the log joint of component k."""
    d = len(x)
    strip = tile.strip
    for t in range(0, tile.size, width(x, WIDE)):
        distance = zeros(x, WIDE)
        if d % TALL == 1:
            distance = add_squares(distance, whiten(x, t, means, k, factor, np.int64(0), 1, strip, d > TALL))
        elif d % TALL == 2:
            distance = add_squares(distance, whiten(x, t, means, k, factor, np.int64(0), 2, strip, d > TALL))
        elif d % TALL == 3:
            distance = add_squares(distance, whiten(x, t, means, k, factor, np.int64(0), 3, strip, d > TALL))
        for a in range(d % TALL, d, TALL):
            if a >= LONG and is_hopeless(tile, t, load_broadcast(tile.before, k, t, WIDE), distance):
                distance += FAR
                break
            distance = add_squares(distance, whiten(x, t, means, k, factor, a, TALL, strip, a + TALL < d))
        log_joint = load_broadcast(tile.before, k, t, WIDE) - 0.5 * minimum(distance, FAR)
        store(tile.joint, k, t, log_joint)
        if d > LONG:
            store(tile.top, 0, t, maximum(log_joint, load(tile.top, 0, t, WIDE)))


@pasted
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    for k in range(first, last):
        add_component(p.means, p.factors[k], k, tile.x, tile)


@inlined
def _own_moments(
    x: Array, size: int, r: Array, k: int, centres: Array, a: int, rows: int, registers: int,
    rz: Array, first: Array, products: Array,
) -> None:  # fmt: skip
    """Add the moments of rows a to a + rows among themselves. If there are rows above, keep r * (x - centre) in rz."""
    centre = along(centres, k, a, rows)
    deviations = zeros(x, registers, rows)
    second = zeros(x, registers, rows, rows)
    for t in range(0, size, width(x, registers)):
        z = load(x, a, t, registers, rows) - centre
        weighted = load(r, k, t, registers) * z
        if a:
            store(rz, 0, t, weighted)
        deviations += weighted
        second += weighted * across(z)
    add_totals(first, k, a, across(deviations))
    add_totals(products, a, a, lower_half(second))


@inlined
def add_cross_moments(
    x: Array, size: int, rz: Array, a: int, rows: int, k: int, centres: Array, b: int, columns: int, registers: int,
    products: Array,
) -> None:  # fmt: skip
    """Subtracting the centre anew costs less than storing the result, which would crowd the cache."""
    centre = along(centres, k, b, columns)
    second = zeros(x, registers, rows, columns)
    for t in range(0, size, width(x, registers)):
        second += load(rz, 0, t, registers, rows) * across(load(x, b, t, registers, columns) - centre)
    add_totals(products, a, b, second)


@inner
def add_scatter(
    x: Array, size: int, r: Array, k: int, centres: Array, rz: Array, first: Array, products: Array
) -> None:
    """Add the moments of x about centres[k], weighted by r[k], to first[k] and the lower triangle of `products`."""
    keep_small()
    d = len(x)
    odd = d % SQUARE
    if odd == 1:
        _own_moments(x, size, r, k, centres, np.int64(0), 1, WIDE, rz, first, products)
    elif odd == 2:
        _own_moments(x, size, r, k, centres, np.int64(0), 2, HALF_WIDE, rz, first, products)
    elif odd == 3:
        _own_moments(x, size, r, k, centres, np.int64(0), 3, 1, rz, first, products)
    for a in range(odd, d, SQUARE):
        _own_moments(x, size, r, k, centres, a, SQUARE, 1, rz, first, products)
        for b in range(odd):
            add_cross_moments(x, size, rz, a, SQUARE, k, centres, b, 1, WIDE, products)
        for b in range(odd, a, SQUARE):
            add_cross_moments(x, size, rz, a, SQUARE, k, centres, b, SQUARE, 1, products)


@pasted
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    for k in range(first, last):
        add_scatter(tile.x, tile.size, tile.joint, k, p.centres, tile.spare, sums.first, sums.products[k])


@dataclass(frozen=True)
class Full(Kernel):
    tied: bool = False  # whether the components share one factor, and want one pooled scatter

    gathers = True
    gives_up = True
    truncates = True

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"means": (k, d), "centres": (k, d), "factors": (k, d, d)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"first": (k, d), "products": (k, d, d)}

    def read(self, sums: Named, parameters: Named) -> Named:
        masses, shifts = masses_and_shifts(sums)
        scatter = mirrored(sums["products"])
        scatter /= masses[..., None]
        scatter -= shifts[..., :, None] * shifts[..., None, :]
        cancelled = shifts * shifts
        if self.tied:
            scatter = (scatter * masses[..., None]).sum(axis=1, keepdims=True)
            cancelled = (cancelled * masses).sum(axis=1, keepdims=True)
        centres = parameters["centres"]
        return {
            "counts": sums["counts"],
            "means": centres + shifts,
            "scatter": scatter,
            "least_variances": cancelled / OWN_CENTRE[centres.dtype],
        }

    def work(self, d: int) -> float:
        return d * (d + 3) / 2

    def spare_rows(self, k: int, d: int) -> int:
        return SQUARE

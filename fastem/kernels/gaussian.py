"""Gaussian log densities and moments.

Only the lower triangle of a matrix of second moments is filled.
Full and diagonal moments are taken about each component's centre, so no offset cancels anything. Tied and
spherical ones share centres[0], which is cheaper, but suits only components that are not too far apart.
"""

import numpy as np

from .jit import inlined, inner, keep_small, pasted
from .kernel import CONSTANT, EXTRA, Components, Kernel, Tile, register
from .lanes import Block, across, add_squares, lower_half, maximum, minimum, width, zeros
from .memory import along, down, load, store, triangle_times
from .products import add_products
from .reductions import add_totals, lane_bits
from .tiles import SQUARE, TALL, WIDE, Array

FAR = 1e300  # squared distances stop here, so that any query has a finite density
LONG = 20  # features, after which a distance is worth testing for whether it can be given up
GROUP = 16  # components whose responsibilities stay in the level-2 cache while the features go by


@inlined
def _whiten(x: Array, t: int, means: Array, k: int, factor: Array, a: int, rows: int, strip: Array) -> Block:
    """Rows a to a + rows of factor @ (x - mean). `strip` keeps the deviations for the rows below."""
    z = load(x, a, t, WIDE, rows) - along(means, k, a, rows)
    store(strip, a, 0, z)
    y = triangle_times(factor, a, z)
    for b in range(a):
        y += down(factor, a, b, rows) * load(strip, b, 0, WIDE)
    return y


@inlined
def _is_hopeless(tile: Tile, t: int, constant: Block, distance: Block) -> bool:
    """Whether part of a distance already puts every lane so far below its row's best that `exp` would give 0."""
    return not lane_bits(constant - 0.5 * distance > load(tile.top, 0, t, WIDE) + tile.hopeless)


@inlined
def forget_top(tile: Tile) -> None:
    for t in range(0, tile.size, width(tile.top, WIDE)):
        store(tile.top, 0, t, zeros(tile.top, WIDE) - np.inf)


@inner
def full_component(p: Components, k: int, x: Array, tile: Tile) -> None:
    means = p.means
    factor = p.factors[k]
    constant = p.terms[CONSTANT, k]
    d = len(x)
    strip = tile.strip
    for t in range(0, tile.size, width(x, WIDE)):
        distance = zeros(x, WIDE)
        for a in range(d % TALL):
            distance = add_squares(distance, _whiten(x, t, means, k, factor, a, 1, strip))
        for a in range(d % TALL, d, TALL):
            if a >= LONG and _is_hopeless(tile, t, constant, distance):
                distance += FAR
                break
            distance = add_squares(distance, _whiten(x, t, means, k, factor, a, TALL, strip))
        log_joint = constant - 0.5 * minimum(distance, FAR)
        store(tile.joint, k, t, log_joint)
        if d > LONG:
            store(tile.top, 0, t, maximum(log_joint, load(tile.top, 0, t, WIDE)))


@pasted
def full_log_joint(p: Components, tile: Tile) -> None:
    forget_top(tile)
    for k in range(len(tile.joint)):
        full_component(p, k, tile.x, tile)


@inlined
def _weighted_rows(
    x: Array, size: int, r: Array, k: int, centres: Array, a: int, rows: int, registers: int,
    rz: Array, sums: Array, first_at: int, second_at: int,
) -> None:  # fmt: skip
    """Fill rz with rows a to a + rows of r * (x - centre), and add those rows' moments among themselves."""
    centre = along(centres, k, a, rows)
    second = zeros(x, registers, rows, rows)
    for t in range(0, size, width(x, registers)):
        z = load(x, a, t, registers, rows) - centre
        weighted = load(r, k, t, registers) * z
        store(rz, 0, t, weighted)
        second += weighted * across(z)
    add_totals(sums, second_at + a * len(x) + a, len(x), lower_half(second))
    first = zeros(x, WIDE, rows)  # the loop above has no registers left for these
    for t in range(0, size, width(x, WIDE)):
        first += load(rz, 0, t, WIDE, rows)
    add_totals(sums, first_at + a, 0, across(first))


@inlined
def _cross_moments(
    x: Array, size: int, rz: Array, rows: int, k: int, centres: Array, b: int, columns: int, registers: int,
    sums: Array, at: int,
) -> None:  # fmt: skip
    """Subtracting the centre anew costs less than storing the result, which would crowd the cache."""
    centre = along(centres, k, b, columns)
    second = zeros(x, registers, rows, columns)
    for t in range(0, size, width(x, registers)):
        second += load(rz, 0, t, registers, rows) * across(load(x, b, t, registers, columns) - centre)
    add_totals(sums, at + b, len(x), second)


@inner
def add_scatter(
    x: Array, size: int, r: Array, k: int, centres: Array, rz: Array, sums: Array, first_at: int, second_at: int
) -> None:
    """Add the first and second moments of x about centres[k], weighted by r[k]."""
    keep_small()
    d = len(x)
    odd = len(x) % SQUARE
    for a in range(odd):
        _weighted_rows(x, size, r, k, centres, a, 1, WIDE, rz, sums, first_at, second_at)
        for b in range(a):
            _cross_moments(x, size, rz, 1, k, centres, b, 1, WIDE, sums, second_at + a * d)
    for a in range(odd, d, SQUARE):
        _weighted_rows(x, size, r, k, centres, a, SQUARE, 1, rz, sums, first_at, second_at)
        for b in range(odd):
            _cross_moments(x, size, rz, SQUARE, k, centres, b, 1, WIDE, sums, second_at + a * d)
        for b in range(odd, a, SQUARE):
            _cross_moments(x, size, rz, SQUARE, k, centres, b, SQUARE, 1, sums, second_at + a * d)


@pasted
def full_accumulate(p: Components, tile: Tile, first: int, last: int, sums: Array) -> None:
    count, d = p.means.shape
    for k in range(first, last):
        add_scatter(tile.x, tile.size, tile.joint, k, p.centres, tile.spare, sums, k * d, (count + k * d) * d)


@inlined
def _diagonal_block(p: Components, scales: Array, tile: Tile, t: int, k: int, rows: int) -> None:
    x = tile.x
    d = len(tile.x)
    distance = zeros(tile.x, WIDE, rows)
    start = 0
    stop = -(-d // 8) if d >= 2 * LONG else d
    while start < d:
        if start and _is_hopeless(tile, t, along(p.terms, CONSTANT, k, rows), distance):
            distance += FAR
            break
        for a in range(start, stop):
            y = (load(x, a, t, WIDE) - down(p.means, k, a, rows)) * down(scales, k, a, rows)
            distance += y * y
        start = stop
        stop = min(2 * stop, d)
    store(tile.joint, k, t, along(p.terms, CONSTANT, k, rows) - 0.5 * minimum(distance, FAR))
    for j in range(k, k + rows if d >= 2 * LONG else k):
        store(tile.top, 0, t, maximum(load(tile.joint, j, t, WIDE), load(tile.top, 0, t, WIDE)))


@inner
def diagonal_log_joint(p: Components, tile: Tile) -> None:
    count = len(tile.joint)
    scales = p.factors[0]
    forget_top(tile)
    for t in range(0, tile.size, width(tile.x, WIDE)):
        for k in range(0, count - 1, 2):
            _diagonal_block(p, scales, tile, t, k, 2)
        if count % 2:
            _diagonal_block(p, scales, tile, t, count - 1, 1)


@inlined
def _diagonal_moments(centres: Array, tile: Tile, k: int, a: int, rows: int, registers: int, sums: Array) -> None:
    centre = along(centres, k, a, rows)
    first = zeros(tile.x, registers, rows)
    second = zeros(tile.x, registers, rows)
    for t in range(0, tile.size, width(tile.x, registers)):
        deviation = load(tile.x, a, t, registers, rows) - centre
        weighted = load(tile.joint, k, t, registers) * deviation
        first += weighted
        second += weighted * deviation
    count, d = centres.shape
    add_totals(sums, k * d + a, 0, across(first))
    add_totals(sums, (count + k) * d + a, 0, across(second))


@inner
def diagonal_accumulate(p: Components, tile: Tile, first: int, last: int, sums: Array) -> None:
    d = len(tile.x)
    for start in range(first, last, GROUP):
        group = range(start, min(start + GROUP, last))
        for a in range(d % TALL):
            for k in group:
                _diagonal_moments(p.centres, tile, k, a, 1, WIDE, sums)
        for a in range(d % TALL, d, TALL):
            for k in group:
                _diagonal_moments(p.centres, tile, k, a, TALL, 1, sums)


@inlined
def _spherical_block(means: Array, terms: Array, x: Array, t: int, k: int, rows: int, joint: Array) -> None:
    distance = zeros(x, WIDE, rows)
    for a in range(len(x)):
        z = load(x, a, t, WIDE) - down(means, k, a, rows)
        distance += z * z
    precision = along(terms, EXTRA, k, rows)
    store(joint, k, t, along(terms, CONSTANT, k, rows) - 0.5 * minimum(precision * distance, FAR))


@inner
def spherical_components(means: Array, terms: Array, x: Array, size: int, joint: Array) -> None:
    keep_small()
    blocked = len(joint) - len(joint) % SQUARE
    for t in range(0, size, width(x, WIDE)):
        for k in range(0, blocked, SQUARE):
            _spherical_block(means, terms, x, t, k, SQUARE, joint)
        for k in range(blocked, len(joint)):
            _spherical_block(means, terms, x, t, k, 1, joint)


@inner
def spherical_log_joint(p: Components, tile: Tile) -> None:
    """Move the rows to the one centre, as the means have been."""
    for a in range(len(tile.x)):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            store(tile.x, a, t, load(tile.x, a, t, WIDE) - p.centres[0, a])
    spherical_components(p.means, p.terms, tile.x, tile.size, tile.joint)


@inner
def spherical_accumulate(p: Components, tile: Tile, first: int, last: int, sums: Array) -> None:
    count, d = p.means.shape
    lengths = tile.spare[:1]
    for t in range(0, tile.size, width(tile.x, WIDE)):
        squares = zeros(tile.x, WIDE)
        for a in range(d):
            squares = add_squares(squares, load(tile.x, a, t, WIDE))
        store(lengths, 0, t, squares)
    add_products(tile.joint, first, last, tile.x, tile.size, sums)
    add_products(tile.joint, first, last, lengths, tile.size, sums[count * d :])


@inner
def tied_log_joint(p: Components, tile: Tile) -> None:
    """Whiten each row once, about the one centre. Against whitened means, the rest is spherical."""
    x = tile.x
    y = tile.spare
    factor = p.factors[0]
    d = len(tile.x)
    for t in range(0, tile.size, width(x, WIDE)):
        for a in range(d % TALL):
            store(y, a, t, _whiten(x, t, p.centres, 0, factor, a, 1, tile.strip))
        for a in range(d % TALL, d, TALL):
            store(y, a, t, _whiten(x, t, p.centres, 0, factor, a, TALL, tile.strip))
        for a in range(d):
            store(x, a, t, load(tile.strip, a, 0, WIDE))
    spherical_components(p.means, p.terms, y[:d], tile.size, tile.joint)


@pasted
def add_first_moments(p: Components, tile: Tile, first: int, last: int, sums: Array) -> None:
    add_products(tile.joint, first, last, tile.x, tile.size, sums)


@pasted
def tied_scatter(p: Components, tile: Tile, weight: Array, sums: Array) -> None:
    """The scatter of all rows, which the E-step has centred. Their first moments go, unused, to the end."""
    count, d = p.means.shape
    add_scatter(tile.x, tile.size, weight, d - d, p.centres[1:], tile.spare, sums, (count + d) * d, count * d)


FULL = register(
    Kernel(
        "full",
        full_log_joint,
        full_accumulate,
        shapes=lambda k, d: ((k, d), (k, d, d), (k, d)),
        sums=lambda k, d: {"first": (k, d), "products": (k, d, d)},
        gathers=True,
        gives_up=True,
        spare_rows=lambda k, d: SQUARE,
        work=lambda d: d * (d + 3) / 2,
    )
)
DIAGONAL = register(
    Kernel(
        "diagonal",
        diagonal_log_joint,
        diagonal_accumulate,
        shapes=lambda k, d: ((k, d), (1, k, d), (k, d)),
        sums=lambda k, d: {"first": (k, d), "squares": (k, d)},
        gathers=True,
        gives_up=True,
        spare_rows=lambda k, d: 0,
        work=lambda d: 2 * d,
    )
)
SPHERICAL = register(
    Kernel(
        "spherical",
        spherical_log_joint,
        spherical_accumulate,
        shapes=lambda k, d: ((k, d), (1, k, d), (2, d)),
        sums=lambda k, d: {"first": (k, d), "lengths": (k,)},
        gathers=True,
        spare_rows=lambda k, d: 1,
        work=lambda d: d,
    )
)
TIED = register(
    Kernel(
        "tied",
        tied_log_joint,
        add_first_moments,
        shapes=lambda k, d: ((k, d), (1, d, d), (2, d)),
        sums=lambda k, d: {"first": (k, d), "pooled_products": (1, d, d), "unused": (d,)},
        gathers=True,
        spare_rows=lambda k, d: max(d, SQUARE),
        work=lambda d: d,
        accumulate_shared=tied_scatter,
    )
)

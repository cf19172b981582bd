"""What every kernel does to a tile: a (columns, rows) buffer, whose rows lie along the lanes."""

import numpy as np

from .elementary import exp, log
from .jit import REGISTER_COUNT, inlined, inner, keep_small
from .lanes import maximum, where, width, zeros
from .memory import gather, load, read_column, store
from .reductions import lane_bits, total

Array = np.ndarray

# Register blocking: an E-step holds TALL x WIDE sums and an M-step SQUARE x SQUARE, beside their operands.
TALL, WIDE, SQUARE = (4, 3, 3) if REGISTER_COUNT == 16 else (4, 4, 4)
HALF_WIDE = 1 if WIDE % 2 else WIDE // 2  # a step along the rows must divide WIDE, for a tile is padded only to that


@inner
def fill(tile: Array, data: Array, start: int, count: int, size: int) -> None:
    """Transpose `count` rows of data into the tile. Repeats of the last row pad it to `size`."""
    keep_small()
    step = width(tile, 1)
    whole = count - count % step
    if data.strides[0] == data.itemsize:
        for a in range(data.shape[1]):
            for t in range(0, whole, step):
                store(tile, a, t, read_column(data, start + t, a, tile, True))
    else:
        for t in range(0, whole, step):
            for a in range(data.shape[1]):
                store(tile, a, t, read_column(data, start + t, a, tile, False))
    for t in range(whole, size):
        row = start + min(t, count - 1)
        for a in range(data.shape[1]):
            tile[a, t] = data[row, a]


@inner
def fill_picked(tile: Array, data: Array, picks: Array, count: int, size: int) -> None:
    """The same for the rows data[picks]."""
    keep_small()
    for t in range(size):
        row = data[picks[min(t, count - 1)]]
        for a in range(len(row)):
            tile[a, t] = row[a]


@inner
def set_row(tile: Array, size: int, value: float) -> None:
    keep_small()
    for t in range(0, size, width(tile, WIDE)):
        store(tile, 0, t, zeros(tile, WIDE) + value)


@inlined
def copy_row(source: Array, row: int, target: Array, place: int, size: int) -> None:
    for t in range(0, size, width(source, WIDE)):
        store(target, place, t, load(source, row, t, WIDE))


@inner
def exponentiate(joint: Array, size: int, floor: float, mass: Array, top: Array) -> None:
    """Turn log joint densities into densities, over each row's largest. Keeps its log, and their sum."""
    keep_small()
    for t in range(0, size, width(joint, WIDE)):
        largest = load(joint, 0, t, WIDE)
        for k in range(1, len(joint)):
            largest = maximum(largest, load(joint, k, t, WIDE))
        store(top, 0, t, largest)
        densities = zeros(joint, WIDE)
        for k in range(len(joint)):
            relative = load(joint, k, t, WIDE) - largest
            if lane_bits(relative > floor):
                density = exp(relative, floor)
                store(joint, k, t, density)
                densities += density
            else:
                store(joint, k, t, zeros(joint, WIDE))
        store(mass, 0, t, densities)


@inner
def normalise(size: int, weight: Array, mass: Array, top: Array, run: int) -> float:
    """Turn `mass` into weight / mass, and return the weighted log-likelihood.

    One logarithm serves a run of vectors, whose weights must be equal. With runs of 1, `top` gets each row's own.
    """
    keep_small()
    likelihood = zeros(mass, WIDE)
    step = width(mass, WIDE)
    for start in range(0, size, run * step):
        w = load(weight, 0, start, WIDE)
        product = zeros(mass, WIDE) + 1.0
        tops = zeros(mass, WIDE)
        for t in range(start, min(start + run * step, size), step):
            product *= load(mass, 0, t, WIDE)
            tops += load(top, 0, t, WIDE)
            store(mass, 0, t, w / load(mass, 0, t, WIDE))
        scores = tops + log(product)
        store(top, 0, start, scores)
        likelihood += w * scores
    return total(likelihood)


@inner
def weigh(joint: Array, size: int, scale: Array, counts: Array) -> None:
    """Finish the responsibilities, and add each component's to its count."""
    keep_small()
    for k in range(len(joint)):
        count = zeros(joint, WIDE)
        for t in range(0, size, width(joint, WIDE)):
            responsibility = load(joint, k, t, WIDE) * load(scale, 0, t, WIDE)
            store(joint, k, t, responsibility)
            count += responsibility
        counts[k] += total(count)


@inner
def add_rows(joint: Array, size: int, out: Array) -> None:
    """The sum of each column."""
    keep_small()
    for t in range(0, size, width(joint, WIDE)):
        sums = zeros(joint, WIDE)
        for k in range(len(joint)):
            sums += load(joint, k, t, WIDE)
        store(out, 0, t, sums)


@inner
def argmax(joint: Array, size: int, best: Array, top: Array) -> None:
    """The first largest entry of each column: its index, as a float, and its value."""
    keep_small()
    for t in range(0, size, width(joint, WIDE)):
        largest = load(joint, 0, t, WIDE)
        index = zeros(joint, WIDE)
        for k in range(1, len(joint)):
            value = load(joint, k, t, WIDE)
            index = where(value > largest, k, index)
            largest = maximum(value, largest)
        store(best, 0, t, index)
        store(top, 0, t, largest)


@inner
def count_above(responsibility: Array, size: int, cutoffs: Array) -> float:
    """How many responsibilities are above their component's cutoff."""
    keep_small()
    count = zeros(responsibility, WIDE)
    for k in range(len(responsibility)):
        cutoff = cutoffs[k]
        for t in range(0, size, width(responsibility, WIDE)):
            count = where(load(responsibility, k, t, WIDE) > cutoff, count + 1.0, count)
    return total(count)


@inner
def compact(tile: Array, responsibility: Array, k: int, size: int, cutoff: float, picks: Array, out: Array) -> int:
    """Copy the rows above component k's cutoff to `out`, closing up its responsibilities. Returns the new size."""
    keep_small()
    step = width(tile, 1)
    kept = 0
    for t in range(0, size, step):
        bits = lane_bits(load(responsibility, k, t, 1) > cutoff)
        for lane in range(step if bits else 0):
            picks[kept] = t + lane
            kept += (bits >> lane) & 1
    size = kept + -kept % width(tile, WIDE)
    for t in range(kept, size):
        picks[t] = picks[0]
    for t in range(0, size, step):
        store(responsibility, k, t, gather(responsibility, k, picks, t))
    for t in range(kept, size):
        responsibility[k, t] = 0
    for a in range(len(tile)):
        for t in range(0, size, step):
            store(out, a, t, gather(tile, a, picks, t))
    return size

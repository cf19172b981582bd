"""Gaussians with one variance each. They share one centre, which is cheap, but suits only those that lie near it."""

import numpy as np

from .distances import FAR, SHARED_CENTRE, masses_and_shifts
from .dots import add_dots
from .fields import Named, Shapes
from .jit import inlined, inner, keep_small, pasted
from .kernel import Hooks, Kernel, Record, Tile
from .lanes import add_squares, minimum, width, zeros
from .memory import down, load, load_broadcast, store
from .tiles import SQUARE, WIDE, Array


@inlined
def _add_block(
    means: Array, precisions: Array, x: Array, t: int, k: int, rows: int, before: Array, joint: Array
) -> None:
    distance = zeros(x, WIDE, rows)
    for a in range(len(x)):
        z = load(x, a, t, WIDE) - down(means, k, a, rows)
        distance += z * z
    distance *= load_broadcast(precisions, k, t, WIDE, rows)
    store(joint, k, t, load_broadcast(before, k, t, WIDE, rows) - 0.5 * minimum(distance, FAR))


@inner
def add_spheres(means: Array, precisions: Array, x: Array, size: int, before: Array, joint: Array) -> None:
    """joint = before - precisions * squared distances / 2."""
    keep_small()
    blocked = len(joint) - len(joint) % SQUARE
    for t in range(0, size, width(x, WIDE)):
        for k in range(0, blocked, SQUARE):
            _add_block(means, precisions, x, t, k, SQUARE, before, joint)
        for k in range(blocked, len(joint)):
            _add_block(means, precisions, x, t, k, 1, before, joint)


@inner
def prepare(p: Record, tile: Tile) -> None:
    """Move the rows to the centre, as the means have been."""
    for a in range(len(tile.x)):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            store(tile.x, a, t, load(tile.x, a, t, WIDE) - p.centres[0, a])


@pasted
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    span = slice(first, last)
    add_spheres(p.means[span], p.precisions[span], tile.x, tile.size, tile.before[span], tile.joint[span])


@inner
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    lengths = tile.spare[:1]
    for t in range(0, tile.size, width(tile.x, WIDE)):
        squares = zeros(tile.x, WIDE)
        for a in range(len(tile.x)):
            squares = add_squares(squares, load(tile.x, a, t, WIDE))
        store(lengths, 0, t, squares)
    add_dots(tile.joint, first, last, tile.x, tile.size, sums.first)
    add_dots(tile.joint, first, last, lengths, tile.size, sums.lengths)


class Spherical(Kernel):
    gathers = True
    truncates = True

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate, prepare)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"means": (k, d), "centres": (1, d), "precisions": (k,)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"first": (k, d), "lengths": (k, 1)}

    def write(self, inputs: Named) -> Named:
        return {
            "means": inputs["means"] - inputs["centres"],
            "centres": inputs["centres"],
            "precisions": inputs["factors"][..., 0] ** 2,
        }

    def read(self, sums: Named, parameters: Named) -> Named:
        masses, shifts = masses_and_shifts(sums)
        d = shifts.shape[2]
        cancelled = (shifts * shifts).mean(axis=2, keepdims=True)
        centres = parameters["centres"]
        return {
            "counts": sums["counts"],
            "means": centres + shifts,
            "scatter": np.broadcast_to(sums["lengths"] / (d * masses) - cancelled, shifts.shape),
            "least_variances": cancelled / SHARED_CENTRE[centres.dtype],
        }

    def spare_rows(self, k: int, d: int) -> int:
        return 1

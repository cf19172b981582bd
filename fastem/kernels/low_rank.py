"""Gaussians whose covariances are diagonal plus low rank.

A squared distance is the diagonal one, less the squares of a few "projections" of the row's deviation (Woodbury's
identity). The statistics gain "cross": the covariances of those projections with the columns.
"""

from dataclasses import dataclass

import numpy as np

from . import diagonal
from .distances import FAR, masses_and_shifts
from .fields import Named, Shapes
from .full import add_cross_moments
from .jit import inlined, inner, keep_small
from .kernel import Hooks, Record, Tile
from .lanes import Block, add_squares, minimum, width, zeros
from .memory import down, load, store
from .tiles import SQUARE, TALL, WIDE, Array


@inlined
def _project_block(p: Record, x: Array, t: int, k: int, j: int, rows: int, out: Array, squares: Block) -> Block:
    projections = p.projections[k]
    z = zeros(x, WIDE, rows)
    for a in range(len(x)):
        z += down(projections, j, a, rows) * (load(x, a, t, WIDE) - p.means[k, a])
    store(out, j, t, z)
    return add_squares(squares, z)


@inner
def _project(p: Record, tile: Tile, k: int, t: int) -> Block:
    """Keep one wide vector's projections among the spare rows, and return the sum of their squares."""
    x = tile.x
    q = p.projections.shape[1]
    out = tile.spare[k * q :]
    squares = zeros(x, WIDE)
    if q % TALL == 1:
        squares = _project_block(p, x, t, k, np.int64(0), 1, out, squares)
    elif q % TALL == 2:
        squares = _project_block(p, x, t, k, np.int64(0), 2, out, squares)
    elif q % TALL == 3:
        squares = _project_block(p, x, t, k, np.int64(0), 3, out, squares)
    for j in range(q % TALL, q, TALL):
        squares = _project_block(p, x, t, k, j, TALL, out, squares)
    return squares


@inner
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    diagonal.log_density(p, tile, first, last)
    for t in range(0, tile.size, width(tile.x, WIDE)):
        for k in range(first, last):
            explained = minimum(_project(p, tile, k, t), FAR / 2)  # so that a distance which stopped at FAR stays far
            store(tile.joint, k, t, load(tile.joint, k, t, WIDE) + 0.5 * explained)


@inlined
def _add_cross_rows(p: Record, tile: Tile, k: int, rz: Array, j: int, rows: int, cross: Array) -> None:
    d = len(tile.x)
    for b in range(d % SQUARE):
        add_cross_moments(tile.x, tile.size, rz[j:], j, rows, k, p.centres, b, 1, WIDE, cross)
    for b in range(d % SQUARE, d, SQUARE):
        add_cross_moments(tile.x, tile.size, rz[j:], j, rows, k, p.centres, b, SQUARE, 1, cross)


@inner
def _add_cross(p: Record, tile: Tile, k: int, rz: Array, cross: Array) -> None:
    keep_small()
    q = len(cross)
    if q % SQUARE == 1:
        _add_cross_rows(p, tile, k, rz, np.int64(0), 1, cross)
    elif q % SQUARE == 2:
        _add_cross_rows(p, tile, k, rz, np.int64(0), 2, cross)
    elif q % SQUARE == 3:
        _add_cross_rows(p, tile, k, rz, np.int64(0), 3, cross)
    for j in range(q % SQUARE, q, SQUARE):
        _add_cross_rows(p, tile, k, rz, j, SQUARE, cross)


@inner
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    diagonal.accumulate(p, tile, first, last, sums)
    q = p.projections.shape[1]
    for k in range(first, last):
        z = tile.spare[k * q :]
        for t in range(0, tile.size, width(tile.x, WIDE)):
            if last - first == 1:  # the rows may have been gathered, and their projections were not
                _project(p, tile, k, t)
            for j in range(q):
                store(z, j, t, load(z, j, t, WIDE) * load(tile.joint, k, t, WIDE))
        _add_cross(p, tile, k, z, sums.cross[k])


@dataclass(frozen=True)
class LowRank(diagonal.Diagonal):
    rank: int = 1
    gives_up = False  # the projections take back part of a distance

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return super().parameters(k, d) | {"projections": (k, self.rank, d)}

    def sums(self, k: int, d: int) -> Shapes:
        return super().sums(k, d) | {"cross": (k, self.rank, d)}

    def read(self, sums: Named, parameters: Named) -> Named:
        moments = super().read(sums, parameters)
        masses, shifts = masses_and_shifts(sums)
        mean_projections = parameters["projections"] @ (moments["means"] - parameters["means"])[..., None]
        cross = sums["cross"] / masses[..., None]
        cross -= mean_projections * shifts[:, :, None]
        return moments | {"cross": cross}

    def work(self, d: int) -> float:
        return d * (self.rank + 2)

    def spare_rows(self, k: int, d: int) -> int:
        return k * self.rank

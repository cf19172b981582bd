"""Gaussians that share one covariance matrix and one centre. Each row is whitened once, and the rest is spherical."""

import numpy as np

from .distances import SHARED_CENTRE, masses_and_shifts, mirrored
from .dots import add_dots
from .fields import Named, Shapes
from .full import add_scatter, whiten
from .jit import inner, pasted
from .kernel import Hooks, Kernel, Record, Tile
from .lanes import width
from .memory import load, store
from .spherical import add_spheres
from .tiles import SQUARE, TALL, WIDE, Array


@inner
def prepare(p: Record, tile: Tile) -> None:
    """Move the rows to the centre, and whiten a copy of them."""
    x = tile.x
    d = len(x)
    whitened = tile.spare[:d]
    for t in range(0, tile.size, width(x, WIDE)):
        for a in range(d % TALL):
            store(whitened, a, t, whiten(x, t, p.centres, 0, p.factor, a, 1, tile.strip, True))
        for a in range(d % TALL, d, TALL):
            store(whitened, a, t, whiten(x, t, p.centres, 0, p.factor, a, TALL, tile.strip, True))
        for a in range(d):
            store(x, a, t, load(tile.strip, a, 0, WIDE))


@pasted
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    span = slice(first, last)
    whitened = tile.spare[: len(tile.x)]
    add_spheres(p.whitened_means[span], p.ones, whitened, tile.size, tile.before[span], tile.joint[span])


@pasted
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    add_dots(tile.joint, first, last, tile.x, tile.size, sums.first)


@pasted
def accumulate_shared(p: Record, tile: Tile, weight: Array, sums: Record) -> None:
    """The moments of all the rows together."""
    add_scatter(tile.x, tile.size, weight, np.int64(0), p.zeros, tile.spare, sums.pooled_first, sums.pooled_products)


class Tied(Kernel):
    gathers = True
    truncates = True

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate, prepare, accumulate_shared)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"whitened_means": (k, d), "centres": (1, d), "factor": (d, d), "ones": (k,), "zeros": (1, d)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"first": (k, d), "pooled_first": (1, d), "pooled_products": (d, d)}

    def write(self, inputs: Named) -> Named:
        means = inputs["means"]
        centres = inputs["centres"]
        factor = inputs["factors"][:, 0]
        return {
            "whitened_means": (means - centres) @ factor.swapaxes(1, 2),
            "centres": centres,
            "factor": factor,
            "ones": np.ones(1),
            "zeros": np.zeros(1),
        }

    def read(self, sums: Named, parameters: Named) -> Named:
        counts = sums["counts"]
        shifts = masses_and_shifts(sums)[1]
        between = ((shifts * counts[..., None]).swapaxes(1, 2) @ shifts)[:, None]
        centres = parameters["centres"]
        return {
            "counts": counts,
            "means": centres + shifts,
            "scatter": mirrored(sums["pooled_products"][:, None]) - between,
            "least_variances": between.diagonal(0, 2, 3) / SHARED_CENTRE[centres.dtype],
        }

    def spare_rows(self, k: int, d: int) -> int:
        return max(d, SQUARE)

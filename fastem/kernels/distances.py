"""What the Gaussian kernels share: giving up a distance early, and reading moments that were taken about a centre.

They all `write` "means", whitening "factors" and "centres". They all `read` "counts", "means" and "scatter", and
"least_variances": a variance below that may be mostly rounding error, because its centre was far from its mean.
"""

import functools

import numpy as np

from .fields import Named
from .jit import inlined
from .job import FLOAT32, FLOAT64
from .kernel import Tile
from .lanes import Block
from .memory import load
from .reductions import lane_bits
from .tiles import WIDE, Array

FAR = 1e300  # squared distances stop here, so that any query has a finite density
LONG = 20  # columns, after which a distance is worth testing for whether it can be given up
# How many times a variance the squares that cancel to give it may be, about a component's centre or a shared one.
OWN_CENTRE = {FLOAT32: 1e2, FLOAT64: 1e3}
SHARED_CENTRE = {FLOAT32: 1e3, FLOAT64: 1e5}


@inlined
def is_hopeless(tile: Tile, t: int, before: Block, distance: Block) -> bool:
    """Whether part of a distance already puts every lane so far below its row's best that `exp` would give 0."""
    return not lane_bits(before - 0.5 * distance > load(tile.top, 0, t, WIDE) + tile.hopeless)


def masses_and_shifts(sums: Named) -> tuple[Array, Array]:
    """The weight of each component's moments, (mixtures, k, 1), and the way from its centre to its rows' mean."""
    masses = np.maximum(sums["counts"], 1e-300)[..., None]
    return masses, sums["first"] / masses


def mirrored(lower: Array) -> Array:
    """Symmetric matrices (mixtures, any, d, d), from their lower triangles."""
    mixtures, count, d, _ = lower.shape
    return lower.reshape(mixtures, count, d * d).take(_mirror(d), axis=2)


@functools.lru_cache(maxsize=16)
def _mirror(d: int) -> Array:
    """Where each entry of a symmetric matrix lies in its flattened lower triangle."""
    i, j = np.indices((d, d))
    return np.maximum(i, j) * d + np.minimum(i, j)

"""Plane rotations that bring some matrices nearer to diagonal on one set of axes (Flury and Gautschi, 1986)."""

import functools
import math

import numpy as np
from numba import types

from .jit import Function, entry, inner, keep_small
from .job import FLOAT64
from .lanes import width, zeros
from .launch import aligned, whole_vectors
from .memory import load, store
from .reductions import total
from .tiles import WIDE, Array


@inner
def _dot(rows: Array, k: int, axis: Array, j: int) -> float:
    keep_small()
    products = zeros(rows, WIDE)
    for t in range(0, rows.shape[1], width(rows, WIDE)):
        products += load(rows, k, t, WIDE) * load(axis, j, t, WIDE)
    return total(products)


@inner
def _turn(first: Array, second: Array, cos: float, sin: float) -> None:
    keep_small()
    for k in range(len(first)):
        for t in range(0, first.shape[1], width(first, WIDE)):
            x = load(first, k, t, WIDE)
            y = load(second, k, t, WIDE)
            store(first, k, t, cos * x + sin * y)
            store(second, k, t, cos * y - sin * x)


def _rotate(images: Array, variances: Array, precisions: Array, between: Array) -> None:
    """images[m, i] holds each matrix times axis i, and then the axis itself. So a rotation only ever turns rows."""
    keep_small()
    mixtures, d, count = variances.shape
    for m in range(mixtures):
        s = variances[m]
        p = precisions[m]
        for i in range(d):
            for j in range(i):
                across = along = 0.0
                for k in range(count):
                    between[k] = _dot(images[m, i], k, images[m, j], count)
                    across += 2 * (p[j, k] - p[i, k]) * between[k]
                    along += (p[j, k] - p[i, k]) * (s[i, k] - s[j, k])
                angle = math.atan2(across, along) / 2
                cos = math.cos(angle)
                sin = math.sin(angle)
                _turn(images[m, i], images[m, j], cos, sin)
                for k in range(count):
                    moved = sin * (2 * cos * between[k] - sin * (s[i, k] - s[j, k]))
                    s[i, k] += moved
                    s[j, k] -= moved
                    if s[i, k] > 0 and s[j, k] > 0:  # the best two precisions that keep the component's volume
                        middle = math.sqrt(p[i, k]) * math.sqrt(p[j, k])
                        ratio = math.sqrt(s[j, k] / s[i, k])
                        p[i, k] = middle * ratio
                        p[j, k] = middle / ratio


@functools.cache
def compiled() -> Function:
    real = types.float64
    return entry(_rotate, types.none(real[:, :, :, ::1], real[:, :, ::1], real[:, :, ::1], real[::1]))


def rotated(axes: Array, images: Array, variances: Array, precisions: Array) -> tuple[Array, Array]:
    """The axes and the variances, after each pair of axes has turned once to lower sum(precisions * variances).

    The columns of `axes` (mixtures, 1, d, d) are the axes, and `images` (mixtures, k, d, d) are the matrices times
    them. `variances` (mixtures, k, d) are the matrices' along the axes.
    """
    mixtures, k, d = variances.shape
    rows = aligned((mixtures, d, k + 1, whole_vectors(d, FLOAT64)), FLOAT64)
    rows[..., d:] = 0
    rows[:, :, :k, :d] = images.transpose(0, 3, 1, 2)
    rows[:, :, k:, :d] = axes.transpose(0, 3, 1, 2)
    by_axis = variances.swapaxes(1, 2).copy()
    compiled()(rows, by_axis, precisions.swapaxes(1, 2).copy(), np.empty(k))
    return rows[:, :, k:, :d].transpose(0, 2, 3, 1), by_axis.swapaxes(1, 2)

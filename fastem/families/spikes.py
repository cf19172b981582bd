"""Telling a spike, whose likelihood is an artefact, from a tight component that is a real finding."""

import numpy as np
from scipy.special import chdtri

from .family import Array

THIN = 200  # how many times less than its host a spike varies, in some direction
THINNER = 1e4  # the same, for one with a score of rows, such as a tied value and its nearest neighbours
INSIDE = 1e-9  # a component is isolated if the others put less than this of their mass as far out


def floored_directions(factors: Array, ridge: Array) -> Array:
    """About how many directions of each component have no variance but the floor. Collinear columns add to all."""
    shares = (factors * ridge[:, None]) @ factors.swapaxes(2, 3) if factors.ndim == 4 else factors**2 * ridge
    return (shares**2).reshape(*factors.shape[:2], -1).sum(axis=2)


def find_spikes(weights: Array, means: Array, covariances: Array, factors: Array, ridge: Array, rows: Array) -> Array:
    """Components that rest on a few rows or on the floor, inside a far wider one. `rows` counts each mixture's data."""
    spikes, d, matrices = np.zeros(weights.shape, bool), means.shape[2], factors.ndim == 4
    if factors.shape[1] < weights.shape[1]:
        return spikes
    floored = floored_directions(factors, ridge)
    # The rows beyond those that it takes to have a variance.
    surplus = weights * rows[:, None] - 2 * (d + 1 if matrices else 2)
    few, on_floor = surplus < 3, floored > floored.min(axis=1, keepdims=True) + 0.8
    thin = np.where(few | on_floor, THIN, THINNER) + d
    suspects = (weights > 0) & ((surplus < 20) | on_floor)
    for k in np.flatnonzero(suspects.any(axis=0)):
        b = np.flatnonzero(suspects[:, k])
        deviations, own = means[b, k, None] - means[b], factors[b, k, None]
        if matrices:
            whitened = (factors[b] @ deviations[..., None])[..., 0]
            ratios = np.einsum("bkij,bij->bk", covariances[b], (own.swapaxes(2, 3) @ own)[:, 0])
        else:
            whitened, ratios = factors[b] * deviations, (covariances[b] * own**2).sum(axis=2)
        reach = chdtri(d, INSIDE) * (1 + few[b, k, None])  # a host that gives up its furthest rows shrinks from them
        hosts = (weights[b] > 0) & (ratios > thin[b, k, None]) & ((whitened**2).sum(axis=2) < reach)
        spikes[b, k] = hosts.any(axis=1)
    return spikes

"""Telling a spike, whose likelihood is an artefact, from a point mass or an outlier that is a real finding."""

import numpy as np
from scipy.special import chdtri

from .family import Array

INSIDE = 1e-9  # a component is isolated if another puts less than this of its mass as far out
ONE_DIRECTION = 0.5  # halfway between a direction that has its own variance and one that has only the ridge


def flat_directions(factors: Array, ridge: Array) -> Array:
    """About how many directions of each component have no variance but the ridge. Collinear columns add to all."""
    squares = np.einsum("bkij,bkij->bkj", factors, factors) if factors.ndim == 4 else factors * factors
    return (squares * ridge).sum(axis=2)


def find_spikes(weights: Array, means: Array, factors: Array, ridge: Array) -> Array:
    """Components that are flat in some direction, and lie inside another that is not."""
    spikes = np.zeros(weights.shape, bool)
    flat = flat_directions(factors, ridge)
    flat = np.where(weights > 0, flat, np.nan)
    suspects = flat > np.fmin.reduce(flat, axis=1, keepdims=True) + ONE_DIRECTION
    for k in np.flatnonzero(suspects.any(axis=0)):
        b = np.flatnonzero(suspects[:, k])
        deviations = means[b, k, None] - means[b]
        whitened = (factors[b] @ deviations[..., None])[..., 0] if factors.ndim == 4 else factors[b] * deviations
        inside = (whitened**2).sum(axis=2) < chdtri(means.shape[2], INSIDE)
        spikes[b, k] = (inside & (flat[b] < flat[b, k, None] - ONE_DIRECTION)).any(axis=1)
    return spikes

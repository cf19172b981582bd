"""Telling a spike, whose likelihood is an artefact, from a point mass or an outlier that is a real finding."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from .batches import Array, Named
from .forms import Form

INSIDE = 1e-9  # a component is isolated if another puts less than this of its mass as far out
ONE_DIRECTION = 0.5  # halfway between a direction that has its own variance and one that has only the ridge


def flat_directions(form: Form, factors: Array, ridge: Array) -> Array:
    """About how many directions of each component have no variance but the ridge. Collinear columns add to all."""
    return (form.precision_diagonals(factors) * ridge).sum(axis=2)


def find_spikes(parameters: Named, flat: Array, distances: Callable[[Array, Array], Array]) -> Array:
    """Components that have `flat` directions, and lie inside another that has fewer.

    `distances(mixtures, deviations)` gives the squared length of one row for each component of those mixtures.
    """
    means = parameters["means"]
    flat = np.where(parameters["weights"] > 0, flat, np.nan)
    suspects = flat > np.fmin.reduce(flat, axis=1, keepdims=True) + ONE_DIRECTION
    spikes = np.zeros(flat.shape, bool)
    for k in np.flatnonzero(suspects.any(axis=0)):
        mixtures = np.flatnonzero(suspects[:, k])
        is_inside = distances(mixtures, means[mixtures, k, None] - means[mixtures]) < chdtri(means.shape[2], INSIDE)
        is_flatter = flat[mixtures, k, None] > flat[mixtures] + ONE_DIRECTION
        spikes[mixtures, k] = (is_inside & is_flatter).any(axis=1)
    return spikes

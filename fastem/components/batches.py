"""Arithmetic on batches, whose arrays have an axis of mixtures and then one of components."""

import numpy as np

Array = np.ndarray
Named = dict[str, Array]
FIRST_SET = np.zeros(1, np.int64)  # the `set_index` of one mixture on one data set
EMPTY = 1e-15  # a component with less than this share of the weight has none
CANCELLED = 1e-4  # nor has one that keeps less than this of its count, since float32 sums leave a smaller remainder


def per_component(values: Array, like: Array) -> Array:
    """(mixtures, k) values, shaped to broadcast against `like`."""
    return values.reshape(values.shape + (1,) * (like.ndim - 2))


def pooled(values: Array, weights: Array) -> Array:
    """The weighted sum over components, which keeps their axis."""
    return (values * per_component(weights, values)).sum(axis=1, keepdims=True)


def shares_of(counts: Array) -> Array:
    """Counts that sum to 1, and are exactly 0 for an empty component."""
    counts = counts * (counts >= EMPTY)
    return counts / np.add.reduce(counts, 1, keepdims=True)


def blended_counts(old: Array, new: Array, step: Array) -> tuple[Array, Array]:
    """The counts after `Components.blend`, and the new statistics' share of each."""
    counts = (1 - step) * old + step * new
    remains = counts > CANCELLED * old
    return np.where(remains, counts, 0), np.where(remains, step * new / counts, 0)


def take_mixtures(fields: Named, mixtures: Array) -> Named:
    return {name: values[mixtures] for name, values in fields.items()}

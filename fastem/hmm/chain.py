"""What follows from a chain's probabilities alone."""

from bisect import bisect
from itertools import accumulate

import numpy as np

from ..components.batches import Array


def stationary_distribution(transitions: Array) -> Array:
    """Where there are several, a mixture of them all."""
    k = len(transitions)
    flows = transitions * (1 - np.eye(k))
    flows -= np.diag(flows.sum(axis=1))  # which keeps its digits, however sticky the states are
    equations = np.vstack([flows.T / (abs(flows).max() or 1), np.ones(k)])
    shares = np.maximum(np.linalg.lstsq(equations, np.arange(k + 1) == k)[0], 0)
    return shares / shares.sum()


def _cumulative(probabilities: Array) -> Array:
    totals = probabilities.cumsum(axis=-1)
    return totals / totals[..., -1:]  # so that rounding cannot reach past the last possible outcome


def walk(first: int, transitions: Array, steps: int, rng: np.random.Generator) -> Array:
    """The first state, and so many that follow it."""
    rows = _cumulative(transitions).tolist()
    states = accumulate(rng.random(steps).tolist(), lambda state, draw: bisect(rows[state], draw), initial=first)
    return np.fromiter(states, np.int64, steps + 1)


def components_of(states: Array, mixes: Array, rng: np.random.Generator) -> Array:
    """One of each state's own, numbered among them all."""
    each = mixes.shape[1]
    components = states * each
    draws = rng.random(len(states))
    for bounds in _cumulative(mixes).T[:-1]:
        components += draws >= bounds[states]
    return components

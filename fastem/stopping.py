"""When a run of EM has converged."""

from typing import NamedTuple

import numpy as np

Array = np.ndarray

SHORTEST_WINDOW = 4  # iterations: momentum makes any one gain a poor guide
WINDOW_SHARE = 8  # the window is also an eighth of the run, since a long run is a slow one
# A gain that falls this far below the tolerance, and below the gain before, shows that convergence is superlinear.
SUDDEN_SHARE = 1e-3
SUDDEN_DROP = 1e-2
FIRST_STEPS = 3  # in which gains fall that fast even towards a saddle
ROUNDING_SHARE = 1e-7  # of the tolerance: a smaller gain is rounding error, and shows no trend


class Stopping(NamedTuple):
    """`tol` bounds one plain step's gain, or, if `projected`, all the gain still to come."""

    tol: float | Array
    max_iter: int
    projected: bool = False


def has_arrived(history: list[Array], problems: Array, gain: Array, last_gain: Array, tol: Array) -> Array:
    """Whether less than `tol` is still to come, for problems whose last two gains are given."""
    slowed = _is_level(history, problems, tol) & _is_fading(gain, last_gain, tol)
    at_rest = abs(gain) < ROUNDING_SHARE * tol
    return slowed | _has_dropped(gain, last_gain, tol, len(history)) | at_rest


def _is_level(history: list[Array], problems: Array, tol: Array) -> Array:
    """The last stretch of the run gained less than `tol`."""
    window = min(SHORTEST_WINDOW + len(history) // WINDOW_SHARE, len(history) - 1)
    return abs(history[-1] - history[-1 - window])[problems] < tol


def _is_fading(gain: Array, last_gain: Array, tol: Array) -> Array:
    """Aitken's projection of the rest is less than `tol`. A run that is speeding up has none."""
    return (gain * last_gain < tol * (last_gain - gain)) | (gain <= 0)


def _has_dropped(gain: Array, last_gain: Array, tol: Array, iterations: int) -> Array:
    """The gain has all but vanished at once, so there is no need to wait for a level stretch."""
    return (abs(gain) < SUDDEN_SHARE * tol) & (abs(gain) < SUDDEN_DROP * last_gain) & (iterations > FIRST_STEPS)

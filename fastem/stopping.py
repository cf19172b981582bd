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

# The default tolerance.
FEWEST_NATS = 3e-3  # in total: BIC is then right to 0.01
TOTAL_NATS = 1e-5  # for each parameter, times k cubed: a tenth of the least that let simulated plateaus pass for maxima
NATS_A_PARAMETER = 3e-7  # for each row: far below the sampling noise of small data
LOOSEST = (3e-5, 1e-2)  # the range of that, for each row
CROWDED = 10  # parameters a row, beyond which late gains are all overfitting, so the top of that range grows in step
TIGHTEST = 1e-8  # for each row: about the rounding error of a pass in float32


class Stopping(NamedTuple):
    """`tol` bounds one plain step's gain, or, if `projected`, all the gain still to come."""

    tol: float | Array
    max_iter: int
    projected: bool = False


def default_tolerance(k: int, n_parameters: int, sample_size: Array) -> Array:
    """The bound on the gain still to come, for each row of a mixture's data.

    Where clusters overlap, EM crosses plateaus on which it gains almost nothing for dozens of steps. Only a
    bound on the total gain tells those from a maximum, however many rows there are. It grows steeply with the
    components, because many of them have many maxima, which differ by more than what is left of any one run.
    """
    nats = max(FEWEST_NATS, TOTAL_NATS * n_parameters * k**3)
    overfitting = np.maximum(n_parameters / (CROWDED * sample_size), 1)
    loosest = np.clip(NATS_A_PARAMETER * n_parameters, LOOSEST[0], LOOSEST[1] * overfitting)
    return np.clip(nats / sample_size, TIGHTEST, loosest)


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

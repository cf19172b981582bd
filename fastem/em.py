"""The one EM loop. It climbs a batch of problems, each until it stops, and knows no family and no data."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .acceleration import Accelerator

Array = np.ndarray
_any = np.count_nonzero  # several times quicker than `any` on the short masks of small fits


class Model(Protocol):
    """Problems whose parameters are points: the rows of an array. `active` says which problem each one is."""

    def e_step(self, points: Array, active: Array) -> tuple[Array, Any]:
        """The objective at each point, NaN where it is invalid, and the statistics."""

    def m_step(self, statistics: Any, points: Array, active: Array) -> Array:
        """The next points. It is called only if some of the E-step's points were kept."""

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        """Extrapolated points, moved back among the legal ones."""

    def scales(self, points: Array, active: Array) -> Array:
        """What multiplies a change in each coordinate to make it free of units."""


class Stopping(NamedTuple):
    """When to stop. `tol` bounds one plain step's gain, or, if `projected`, all the gain still to come."""

    tol: float | Array
    max_iter: int
    projected: bool = False


class Climb(NamedTuple):
    """Where each problem ended: one M-step beyond its last objective, which is NaN if a plain step failed."""

    points: Array
    objective: Array
    converged: Array
    n_passes: Array
    trail: Array  # (passes, problems): the objective of the last point kept, after each pass

    def history(self, problem: int) -> Array:
        return self.trail[: self.n_passes[problem], problem]

    def take(self, problems: Array) -> "Climb":
        points, objective, converged, n_passes = (values[problems] for values in self[:4])
        return Climb(points, objective, converged, n_passes, self.trail[:, problems])

    def last_gains(self) -> Array:
        """What each problem's last pass gained. It is NaN if there were fewer than two."""
        padded = np.concatenate([np.full((2, len(self.points)), np.nan), self.trail])
        problems = np.arange(len(self.points))
        return padded[self.n_passes + 1, problems] - padded[self.n_passes, problems]

    def replaced(self, problems: Array, other: "Climb") -> "Climb":
        """With the results of another climb in place of these problems'."""
        trail = np.full((max(len(self.trail), len(other.trail)), len(self.points)), np.nan)
        trail[: len(self.trail)] = self.trail
        trail[: len(other.trail), problems] = other.trail
        points, objective, converged, n_passes = (values.copy() for values in self[:4])
        for ours, theirs in zip((points, objective, converged, n_passes), other[:4], strict=True):
            ours[problems] = theirs
        return Climb(points, objective, converged, n_passes, trail)


def climb(
    model: Model,
    start: Array,
    stopping: Stopping,
    accelerate: bool,
    callback: Callable[[int, Array, Array], object] | None = None,
    previous: float = -np.inf,
) -> Climb:
    """Run EM from each row of `start`. `previous` is the last objective of a climb that this one continues."""
    count = len(start)
    points, final, trail = start.copy(), np.full(count, previous), []
    converged, n_passes = np.zeros(count, bool), np.zeros(count, int)
    active, plain, trial = np.arange(count), start, start
    best, gain, leaped = final.copy(), np.full(count, np.inf), np.zeros(count, bool)
    tol = np.full(count, stopping.tol)
    accelerator = Accelerator(start, stopping.max_iter) if accelerate else None

    for passes in range(1, stopping.max_iter + 1):
        objective, statistics = model.e_step(trial, active)
        finite = np.isfinite(objective)
        rejected = leaped & ~(finite & (objective >= best))
        kept = finite & ~rejected
        if _any(kept):
            plain = _choose(kept, model.m_step(statistics, trial, active), plain)
        last_gain, gain = gain, objective - best
        if _any(rejected):
            gain, objective = np.where(rejected, last_gain, gain), np.where(rejected, best, objective)
        best = objective
        final[active] = best
        trail.append(final.copy())

        done = slow = kept & (abs(gain) < tol)
        if _any(slow) and stopping.projected:
            done = slow = slow & _has_arrived(trail, active, gain, last_gain, tol)
        elif _any(slow):  # a leap can land level by chance, so a plain step must confirm it
            done = slow & ~leaped
        leaving = done | ~(finite | leaped)
        if (callback and callback(passes, best, plain)) or passes == stopping.max_iter:
            leaving[:] = True
        if _any(leaving):
            gone, staying = active[leaving], ~leaving
            points[gone], converged[gone], n_passes[gone] = plain[leaving], done[leaving], passes
            if not _any(staying):
                break
            state = active, plain, trial, best, gain, tol, kept, slow, leaped
            active, plain, trial, best, gain, tol, kept, slow, leaped = (values[staying] for values in state)
            if accelerator:
                accelerator.keep(staying)

        if accelerator:
            trial, leaped = accelerator.propose(trial, plain, kept, slow, lambda: model.scales(plain, active))  # noqa: B023
            if _any(leaped):
                trial = _choose(leaped, model.constrain(trial, plain, active), plain)
        else:
            trial = plain
    return Climb(points, final, converged, n_passes, np.array(trail).reshape(-1, count))


def _choose(mask: Array, chosen: Array, otherwise: Array) -> Array:
    return chosen if _any(mask) == len(mask) else np.where(mask[:, None], chosen, otherwise)


def _has_arrived(trail: list[Array], active: Array, gain: Array, last_gain: Array, tol: Array) -> Array:
    """Whether the last eighth of the climb gained less than `tol`, and Aitken's projection of the rest does too."""
    window = min(4 + len(trail) // 8, len(trail) - 1)
    level = abs(trail[-1] - trail[-1 - window])[active] < tol
    fading = gain * last_gain < tol * (last_gain - gain)
    abrupt = (abs(gain) < 1e-3 * tol) & (abs(gain) < 1e-2 * last_gain) & (len(trail) > 3)
    return (level & (fading | (gain <= 0))) | abrupt | (abs(gain) < 1e-7 * tol)

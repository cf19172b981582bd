"""The one EM loop. It runs a batch of problems, each until it stops, and knows no model and no data.

A batch of parameters is an array with one flat row for each problem.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .acceleration import Accelerator
from .stopping import Stopping, has_arrived

Array = np.ndarray
Callback = Callable[[int, Array, Array], object] | None  # (passes, objectives, parameters): a true result stops the run
ROUNDING = 1e-10  # of the objective's size: a smaller fall is no fall
_any = np.count_nonzero  # several times quicker than `any` on the short masks of small fits


class Model(Protocol):
    """A batch of problems. `active` says which problem each row of the parameters belongs to."""

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of one problem's E-step."""

    @property
    def may_overshoot(self) -> bool:
        """Whether its M-step may lower the objective, as a Newton step can. The loop then halves the step."""

    def e_step(self, parameters: Array, active: Array) -> tuple[Array, Any]:
        """The objective of each problem, NaN where its parameters are invalid, and the statistics."""

    def m_step(self, statistics: Any, parameters: Array, active: Array) -> Array:
        """The next parameters. It is called only if some of the E-step's were accepted."""

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        """Extrapolated parameters, moved back among the legal ones."""

    def scales(self, parameters: Array, active: Array) -> Array:
        """What multiplies a change in each coordinate to make it free of units."""


class Run(NamedTuple):
    """Where each problem ended: one M-step beyond its last objective, which is NaN if a plain step failed."""

    parameters: Array
    objective: Array
    converged: Array
    n_passes: Array
    history: Array  # (passes, problems): the objective of the last accepted parameters, after each pass

    @classmethod
    def not_begun(cls, start: Array) -> "Run":
        count = len(start)
        return cls(start, np.full(count, -np.inf), np.zeros(count, bool), np.zeros(count, int), np.empty((0, count)))

    @classmethod
    def side_by_side(cls, runs: list["Run"]) -> "Run":
        """Runs of one problem each, as one batch."""
        whole = cls.not_begun(np.concatenate([run.parameters for run in runs]))
        for problem, run in enumerate(runs):
            whole = whole.replaced(np.array([problem]), run)
        return whole

    def followed_by(self, later: "Run") -> "Run":
        """Each problem's later passes come straight after its own last one."""
        history = np.concatenate([self.history, later.history])
        for problem, passes in enumerate(self.n_passes.tolist()):
            history[passes : passes + len(later.history), problem] = later.history[:, problem]
        return later._replace(n_passes=self.n_passes + later.n_passes, history=history)

    def history_of(self, problem: int) -> Array:
        return self.history[: self.n_passes[problem], problem]

    def take(self, problems: Array) -> "Run":
        parameters, objective, converged, n_passes = (values[problems] for values in self[:4])
        return Run(parameters, objective, converged, n_passes, self.history[:, problems])

    def last_gains(self) -> Array:
        """What each problem's last pass gained. It is NaN if there were fewer than two."""
        padded = np.concatenate([np.full((2, len(self.parameters)), np.nan), self.history])
        problems = np.arange(len(self.parameters))
        return padded[self.n_passes + 1, problems] - padded[self.n_passes, problems]

    def replaced(self, problems: Array, other: "Run") -> "Run":
        """With the results of another run in place of these problems'."""
        history = np.full((max(len(self.history), len(other.history)), len(self.parameters)), np.nan)
        history[: len(self.history)] = self.history
        history[: len(other.history), problems] = other.history
        parameters, objective, converged, n_passes = (values.copy() for values in self[:4])
        for ours, theirs in zip((parameters, objective, converged, n_passes), other[:4], strict=True):
            ours[problems] = theirs
        return Run(parameters, objective, converged, n_passes, history)


@dataclass
class _State:
    """The problems that are still running. Every field has a row for each."""

    active: Array  # which problems they are
    tol: Array
    trial: Array  # the parameters for the next E-step
    extrapolated: Array  # whether those are not just `plain`
    last_accepted: Array  # of the trials, but kept up only for a model that may overshoot
    plain: Array  # the M-step's result, from the last trial that was accepted
    objective: Array  # of that trial
    gain: Array  # how much it raised the objective
    last_gain: Array
    accepted: Array  # whether it was the latest trial
    slow: Array  # whether the next step must be a plain one, to show if the run has converged

    @classmethod
    def starting(cls, start: Array, tol: float | Array, objective: float) -> "_State":
        count = len(start)
        none = np.zeros(count, bool)
        unknown = np.full(count, np.inf)
        return cls(
            active=np.arange(count),
            tol=np.full(count, tol),
            trial=start,
            extrapolated=none,
            last_accepted=start,
            plain=start,
            objective=np.full(count, objective),
            gain=unknown,
            last_gain=unknown,
            accepted=none,
            slow=none,
        )

    def only(self, problems: Array) -> "_State":
        return _State(**{name: values[problems] for name, values in vars(self).items()})


def iterate(
    model: Model,
    start: Array,
    stopping: Stopping,
    accelerate: bool,
    callback: Callback = None,
    previous: float = -np.inf,
) -> Run:
    """Run EM from each row of `start`. `previous` is the last objective of a run that this one continues."""
    count = len(start)
    parameters = start.copy()
    objective = np.full(count, previous)
    converged = np.zeros(count, bool)
    n_passes = np.zeros(count, int)
    history = []
    state = _State.starting(start, stopping.tol, previous)
    accelerator = Accelerator(start, stopping.max_iter, model.work) if accelerate else None

    for passes in range(1, stopping.max_iter + 1):
        failed = _step(model, state)
        objective[state.active] = state.objective
        history.append(objective.copy())

        done = _converged(state, stopping, history)
        leaving = done | failed
        if (callback and callback(passes, state.objective, state.plain)) or passes == stopping.max_iter:
            leaving[:] = True
        if _any(leaving):
            gone = state.active[leaving]
            parameters[gone] = state.plain[leaving]
            converged[gone] = done[leaving]
            n_passes[gone] = passes
            if len(gone) == len(leaving):
                break
            state = state.only(~leaving)
            if accelerator:
                accelerator.keep(~leaving)

        if accelerator:
            _extrapolate(model, state, accelerator)
        else:
            state.trial = state.plain
    return Run(parameters, objective, converged, n_passes, np.array(history).reshape(-1, count))


def _step(model: Model, state: _State) -> Array:
    """An E-step at the trial, and an M-step if it is accepted. Returns the problems whose plain step failed."""
    objective, statistics = model.e_step(state.trial, state.active)
    finite = np.isfinite(objective)
    last_objective = state.objective
    state.objective = objective
    state.last_gain = state.gain
    state.gain = objective - last_objective
    state.accepted = finite
    if model.may_overshoot or _any(state.extrapolated):
        rejected = state.extrapolated & ~(finite & (objective >= last_objective))
        if model.may_overshoot:
            rejected |= _shorten(state, last_objective, rejected)
        if _any(rejected):
            state.objective = np.where(rejected, last_objective, objective)
            state.gain = np.where(rejected, state.last_gain, state.gain)
            state.accepted = finite & ~rejected
            finite = finite | rejected
    if _any(state.accepted):
        state.plain = _choose(state.accepted, model.m_step(statistics, state.trial, state.active), state.plain)
    return ~finite


def _shorten(state: _State, last_objective: Array, rejected: Array) -> Array:
    """Halve the plain steps that lowered the objective, and return which they are."""
    has_held = state.objective >= last_objective - ROUNDING * (1 + abs(last_objective))
    overshot = ~state.extrapolated & ~has_held & (state.plain != state.last_accepted).any(axis=1)
    overshot &= np.isfinite(state.plain).all(axis=1)
    state.plain = _choose(~overshot, state.plain, (state.plain + state.last_accepted) / 2)
    state.last_accepted = _choose(~(overshot | rejected), state.trial, state.last_accepted)
    return overshot


def _converged(state: _State, stopping: Stopping, history: list[Array]) -> Array:
    state.slow = state.accepted & (abs(state.gain) < state.tol)
    if not _any(state.slow):
        return state.slow
    if stopping.projected:
        state.slow &= has_arrived(history, state.active, state.gain, state.last_gain, state.tol)
        return state.slow
    return state.slow & ~state.extrapolated  # an extrapolation can land level by chance, so a plain step confirms it


def _extrapolate(model: Model, state: _State, accelerator: Accelerator) -> None:
    """Choose the next trial."""
    state.trial, state.extrapolated = accelerator.propose(
        state.trial, state.plain, state.accepted, state.slow, lambda: model.scales(state.plain, state.active)
    )
    if _any(state.extrapolated):
        legal = model.constrain(state.trial, state.plain, state.active)
        state.trial = _choose(state.extrapolated, legal, state.plain)


def _choose(mask: Array, chosen: Array, otherwise: Array) -> Array:
    return chosen if _any(mask) == len(mask) else np.where(mask[:, None], chosen, otherwise)

"""`run_em`: the estimators' loop, for your own latent-variable model."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from .checks import FLAG, NOT_NEGATIVE, check_settings, one_of, whole
from .em import ROUNDING, Array, iterate
from .stopping import Stopping


class EMResult(NamedTuple):
    """The result of `run_em`."""

    params: Any  # one M-step beyond the last objective
    history: Array  # the objective after each pass; a rejected extrapolation repeats the one before
    converged: bool
    n_passes: int  # calls of e_step
    statistics: Any  # those that gave `params`


class DecreaseWarning(UserWarning):
    """A plain EM step lowered the objective, which a correct E-step and M-step cannot do."""


def _is_container(params: Any) -> bool:
    """A list of numbers, or of such lists of one length, is an array. Any other list holds parameters."""
    if not isinstance(params, list):
        return isinstance(params, tuple | Mapping)
    if any(isinstance(part, np.ndarray) or _is_container(part) for part in params):
        return True
    return len({np.shape(part) for part in params}) > 1


def _leaves(params: Any, like: Any) -> list[Array]:
    """The arrays in parameters that have the structure of `like`, in its order."""
    if not _is_container(like):
        return [np.asarray(params, float)]
    keys = list(like) if isinstance(like, Mapping) else range(len(like))
    if isinstance(like, Mapping) and not (isinstance(params, Mapping) and params.keys() == like.keys()):
        raise ValueError(f"m_step must return a dict with the keys {keys}, as start has.")
    if not isinstance(params, Sized) or len(params) != len(like):
        raise ValueError(f"m_step must return {len(like)} parameters, as start has.")
    return [leaf for key in keys for leaf in _leaves(params[key], like[key])]  # type: ignore[index]


def _rebuilt(like: Any, leaves: list[Array]) -> Any:
    """Parameters with the structure of `like`, which use up `leaves`."""
    if isinstance(like, Mapping):
        return {name: _rebuilt(part, leaves) for name, part in like.items()}
    if _is_container(like):
        return getattr(like, "_make", type(like))([_rebuilt(part, leaves) for part in like])
    return leaves.pop(0).reshape(np.shape(like)).copy() if np.ndim(like) else leaves.pop(0).item()


class _UserModel:
    """The user's two steps, as a batch of one problem."""

    work = np.inf  # it is not known, so no way of saving a step is too dear
    may_overshoot = False  # a fall is a fault, to be reported

    def __init__(
        self, e_step: Callable[..., Any], m_step: Callable[..., Any], start: Any, valid: Any, carry: Any
    ) -> None:
        self.user_e_step = e_step
        self.user_m_step = m_step
        self.start = start
        self.valid = valid
        self.shapes = [leaf.shape for leaf in _leaves(start, start)]
        self.ends = np.cumsum([leaf.size for leaf in _leaves(start, start)])
        self.carries = carry is not None
        self.statistics = carry
        self.plain = self.flattened(start)
        self.best = -np.inf
        self.calls = 0
        self.warned = False
        self.errors = np.geterr()
        self.first: tuple[Array, Any] | None = None

    def flattened(self, params: Any) -> Array:
        leaves = _leaves(params, self.start)
        if [leaf.shape for leaf in leaves] != self.shapes:
            raise ValueError(f"m_step returned shapes {[leaf.shape for leaf in leaves]}, but start has {self.shapes}.")
        return np.concatenate([leaf.ravel() for leaf in leaves])[None]

    def params(self, flat: Array) -> Any:
        return _rebuilt(self.start, np.split(flat[0], self.ends[:-1]))

    def e_step(self, flat: Array, active: Any = None) -> tuple[Array, Any]:
        if self.first is not None:
            first = self.first
            self.first = None
            return first
        params = self.params(flat)
        extrapolated = not np.array_equal(flat, self.plain, equal_nan=True)
        if extrapolated and self.valid and not self.valid(params):
            return np.array([np.nan]), None
        # An extrapolation may be rejected, so it must not spoil the carried statistics, or warn of its own NaN.
        carried = (copy.deepcopy(self.statistics) if extrapolated else self.statistics,) if self.carries else ()
        with np.errstate(all="ignore") if extrapolated else np.errstate(**self.errors):
            objective, statistics = self.user_e_step(params, *carried)
        objective = float(objective)
        self.calls += 1
        if not extrapolated:
            self._check_plain(objective)
        return np.array([objective]), (objective, statistics)

    def _check_plain(self, objective: float) -> None:
        if not np.isfinite(objective):
            when = "after a plain EM step" if self.calls > 1 else "at the start"
            raise ValueError(f"e_step gave the objective {objective} {when}.")
        if objective < self.best - ROUNDING * (1 + abs(self.best)) and not self.warned:
            self.warned = True
            message = f"A plain EM step lowered the objective from {self.best:.12g} to {objective:.12g}."
            warnings.warn(f"{message} Check e_step and m_step.", DecreaseWarning, stacklevel=5)

    def m_step(self, statistics: Any, flat: Array, active: Array) -> Array:
        self.best, self.statistics = statistics
        with np.errstate(**self.errors):
            self.plain = self.flattened(self.user_m_step(self.statistics, self.params(flat)))
        return self.plain

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        return proposals

    def scales(self, flat: Array, active: Array) -> Array:
        parts = np.split(flat[0], self.ends[:-1])
        return np.concatenate([np.full(len(part), 1 / (abs(part).max(initial=0) or 1)) for part in parts])[None]


def run_em(
    e_step: Callable[..., tuple[float, Any]],
    m_step: Callable[[Any, Any], Any],
    start: Any,
    *,
    tol: float | str = "auto",
    max_iter: int = 10_000,
    accelerate: bool = True,
    callback: Callable[[int, float, Any], bool | None] | None = None,
    valid: Callable[[Any], bool] | None = None,
    carry: Any = None,
) -> EMResult:
    """Maximise a likelihood, or a bound on it, by EM.

    Parameters
    ----------
    e_step : callable
        `e_step(params)` returns `(objective, statistics)`.
    m_step : callable
        `m_step(statistics, params)` returns new parameters. It need only improve them.
    start : float or array, or a tuple, list or dict of them, to any depth
        A plain list of numbers is taken as an array.
    tol : float or "auto"
        Stop when a plain step changes the objective by less than this. "auto" stops when the gain
        still to come is 1e-12 of the objective's size.
    max_iter : int
    accelerate : bool
        Extrapolate the steps. One is dropped if its objective is lower or not finite.
    callback : callable, optional
        `callback(iteration, objective, params)` follows each pass, and stops the run by returning True.
    valid : callable, optional
        `valid(params)` says whether extrapolated parameters may be given to `e_step`.
    carry : object, optional
        For an E-step that only improves q. If given, the call is `e_step(params, statistics)`, with the
        statistics of the last accepted step, which are never extrapolated. This is their first value.

    Returns
    -------
    EMResult
        `params`, `history`, `converged`, `n_passes` and `statistics`.
    """
    check_settings(locals(), {"tol": one_of("auto") | NOT_NEGATIVE, "max_iter": whole(1), "accelerate": FLAG})
    model = _UserModel(e_step, m_step, start, valid, carry)
    model.first = first = model.e_step(model.plain)  # its objective sets the scale of the default tolerance
    if isinstance(tol, str):
        stopping = Stopping(1e-12 * (abs(first[0][0]) or 1), max_iter, projected=True)
    else:
        stopping = Stopping(tol, max_iter)

    def report(passes: int, objective: Array, flat: Array) -> bool:
        with np.errstate(**model.errors):
            return bool(callback and callback(passes, float(objective[0]), model.params(flat)))

    with np.errstate(all="ignore"):
        result = iterate(model, model.plain, stopping, accelerate, report if callback else None)
    return EMResult(
        model.params(result.parameters), result.history_of(0), bool(result.converged[0]), model.calls, model.statistics
    )

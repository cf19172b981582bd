"""The record of a fit's iterations."""

import math
import sys
from collections import deque
from typing import Any

from ..stopping import FEWEST_NATS


class ConvergenceMonitor:
    """A model's `monitor_`. To stop by your own rule, assign an instance of a subclass that overrides `converged`.

    Attributes
    ----------
    history : deque of float
        The total log-likelihood before each M-step, plus the log prior of any shrinkage of fastem's own.
    iter : int
        How many iterations there were.
    converged : bool
        Whether the fit has stopped, as it also does on reaching `n_iter`. The model's `converged_` tells those apart.
    """

    def __init__(self, tol: float | str, n_iter: int, verbose: bool) -> None:
        self.tol = tol
        self.n_iter = n_iter
        self.verbose = verbose
        self.history: deque[float] = deque()
        self.iter = 0
        self.has_arrived = False  # by the loop's own rule

    @property
    def tol(self) -> Any:
        """Always a number, for subclasses to compare with."""
        return FEWEST_NATS if isinstance(self.asked_tol, str) else self.asked_tol

    @tol.setter
    def tol(self, tol: float | str) -> None:
        self.asked_tol = tol

    @property
    def converged(self) -> bool:
        return self.has_arrived or self.iter == self.n_iter or has_slowed(self)

    def report(self, log_prob: float) -> None:
        """Note one iteration's objective."""
        gain = log_prob - self.history[-1] if self.history else math.nan
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(f"{self.iter:10d} {log_prob:16.8f} {gain:+16.8f}", file=sys.stderr)

    def __repr__(self) -> str:
        settings = f"tol={self.asked_tol!r}, n_iter={self.n_iter}, verbose={self.verbose}"
        return f"{type(self).__name__}({settings}, iter={self.iter}, history={list(self.history)})"


def has_slowed(monitor: Any) -> bool:
    """Whether its last gain was below its tolerance."""
    history = monitor.history
    return len(history) > 1 and history[-1] - history[-2] < monitor.tol


def restart(monitor: Any) -> None:
    """It may be ours or hmmlearn's."""
    monitor.history.clear()
    monitor.iter = 0
    monitor.has_arrived = False

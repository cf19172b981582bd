"""Fitting a hidden Markov model: what its settings and attributes mean for `solve`."""

import logging
import warnings
from abc import abstractmethod
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..checks import FLAG, JOBS, Allowed, as_parameter, one_of, whole
from ..components.base import Components
from ..components.batches import Array, Named
from ..estimators.fits import Attributes
from ..estimators.inputs import Reader, generator
from ..limits import require_rows, require_states
from ..models.markov import Markov
from ..models.mixture import MixtureModel
from ..runner import Solution
from ..solving import Progress, Settings, WarmStart, solve
from ..sources.source import Source
from ..sources.validation import LARGEST, require_observed
from ..starts.choose import METHODS
from ..starts.sequences import SequenceSeeding
from .base import ALGORITHMS, BaseHMM
from .monitor import ConvergenceMonitor, has_slowed, restart

CHAIN = {"s": ("startprob_", "start"), "t": ("transmat_", "transitions")}
_PRIORS = {"start": "startprob_prior", "transitions": "transmat_prior", "mixes": "weights_prior"}
_LETTERS = Allowed("a string of letters", lambda value: isinstance(value, Collection))


class Emissions(NamedTuple):
    """What a kind of model makes of some data."""

    source: Source  # as the components read it
    components: Components
    for_starts: Components  # always with fastem's floor and shrinkage. They hold only what is both given and fixed
    given: Named  # the initial values. With the means, all the components' parameters
    may_shrink: bool = True


class FittableHMM(BaseHMM):
    n_iter: int
    tol: float | str
    verbose: bool
    params: str
    init_params: str
    starts: str
    accelerate: bool
    monitor_: Any

    _letters: ClassVar[dict[str, tuple[str, str]]]  # each one's attribute, and the name of its parameter
    _failure: ClassVar[str] = "A sequence is impossible under the initial parameters."
    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_components": whole(1),
        "algorithm": ALGORITHMS,
        "n_iter": whole(0),
        "tol": one_of("auto") | Allowed("a number", lambda value: isinstance(value, Real) and value == value),
        "verbose": FLAG | whole(0),
        "params": _LETTERS,
        "init_params": _LETTERS,
        "implementation": one_of("log", "scaling"),
        "starts": one_of(*METHODS),
        "accelerate": FLAG,
        "n_jobs": JOBS,
        "missing": one_of("raise", "marginalize"),
    }

    @abstractmethod
    def _emissions(self, source: Source, given: set[str], fixed: set[str]) -> Emissions:
        """The sets hold names of parameters."""

    @abstractmethod
    def _emission_attributes(self, components: Components, parameters: Named) -> Attributes:
        """Of one model, by the names of the parameters."""

    def _store(self, arguments: dict[str, Any]) -> None:
        super()._store(arguments)
        self.monitor_ = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)

    def __setattr__(self, name: str, value: Any) -> None:
        """The monitor follows the settings that it shares."""
        super().__setattr__(name, value)
        if name in ("tol", "n_iter", "verbose") and isinstance(vars(self).get("monitor_"), ConvergenceMonitor):
            setattr(self.monitor_, name, value)

    @property
    def _is_textbook(self) -> bool:
        """Whether the fit takes hmmlearn's steps, with no floor, shrinkage or extrapolation."""
        priors = (value for name, value in vars(self).items() if name.endswith(("_prior", "_weight")))
        return not self.accelerate or any(value is not None for value in priors)

    def _prior(self, name: str, default: float, shape: tuple[int, ...]) -> Array:
        value = getattr(self, name)
        try:
            values = np.broadcast_to(default if value is None else value, shape)
        except ValueError:
            raise ValueError(f"{name} has shape {np.shape(value)}, which does not broadcast to {shape}.") from None
        return as_parameter(values, name, shape)

    def fit(self, X: Any, lengths: Any = None) -> Self:
        """Fit the model by Baum and Welch's EM. If the fit fails, the parameters stay as they were.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The sequences, end to end: an array, frame or list, or a memory-mapped array.
        lengths : array-like of shape (n_sequences,), optional
            The rows in each. By default there is one sequence.
        """
        with self._all_or_nothing():
            self._fit_source(self._fit_reader().rows("A hidden Markov model", X, lengths=lengths))
        return self

    def fit_blocks(self, source: Iterable[Any]) -> Self:
        """Exact EM on blocks of whole sequences, of which one is in memory at a time.

        `source` must give the same blocks each time that it is iterated. A block is a dict of the arguments of `fit`,
        or an X that is one sequence.
        """
        with self._all_or_nothing():
            self._fit_source(self._fit_reader().blocks(source))
        return self

    def _fit_reader(self) -> Reader:
        return Reader(self, self._input_rules()._replace(largest=LARGEST), None)

    def _given_and_fixed(self) -> tuple[set[str], set[str]]:
        """The parameters that start from their attributes, and those that EM leaves alone."""
        if self.init_params in METHODS:
            raise ValueError(f"init_params holds letters here. To choose the start, pass starts={self.init_params!r}.")
        for letter in set(self.params) - self._letters.keys():
            raise ValueError(f"params may hold the letters {''.join(self._letters)!r}, but has {letter!r}.")
        given = set()
        for letter, (attribute, name) in self._letters.items():
            if attribute in vars(self) and letter not in self.init_params:
                given.add(name)
            elif attribute in vars(self) and "n_iter_" not in vars(self):
                message = "%s was set, but will be overwritten, since init_params has %r."
                logging.getLogger(__package__).warning(message, attribute.lstrip("_"), letter)
        return given, {name for letter, (_, name) in self._letters.items() if letter not in self.params}

    def _fit_source(self, source: Source) -> None:
        require_states(self.n_components)
        if source.summary.has_missing:
            require_observed(source)
        given, fixed = self._given_and_fixed()
        emissions = self._emissions(source, given, fixed)
        source = emissions.source
        markov = self._markov(fixed)
        model = MixtureModel(emissions.components, markov)
        initial = emissions.given | {name: self._table(name) for name in markov.tables if name in given}

        starts: SequenceSeeding | WarmStart
        if "means" in initial:
            even = markov.first(np.full((1, model.k), 1 / model.k))
            starts = WarmStart(model.pack(even | initial, 1))
        else:
            require_rows(model.k, source.summary.n_rows)
            freer = Markov(self.n_components, self._each, fixed=fixed & given)
            starts = SequenceSeeding(MixtureModel(emissions.for_starts, freer), initial)
        solution = self._solve(model, source, starts, emissions.may_shrink and not self._is_textbook)
        if solution.failed[0]:
            raise ValueError(self._failure)

        named = {name: values[0].copy() for name, values in model.unpack(solution.run.parameters).items()}
        found = {"mixes": np.ones((self.n_components, 1))} | named | self._emission_attributes(model.components, named)
        for attribute, name in self._letters.values():
            setattr(self, attribute, np.asarray(vars(self)[attribute]) if name in given & fixed else found[name])
        self._record(model, source, solution)

    def _markov(self, fixed: set[str]) -> Markov:
        markov = Markov(self.n_components, self._each, fixed=fixed)
        if not self._is_textbook:
            return markov
        pseudo_counts = {name: self._prior(_PRIORS[name], 1, shape) - 1 for name, shape in markov.tables.items()}
        return Markov(self.n_components, self._each, pseudo_counts, fixed)

    def _solve(
        self, model: MixtureModel, source: Source, starts: SequenceSeeding | WarmStart, shrinks: bool
    ) -> Solution:
        """The monitor is told of every pass. It also stops plain EM, unless the tolerance is left to the loop."""
        monitor = self.monitor_
        n = source.summary.n_rows
        is_ours = type(monitor) is ConvergenceMonitor
        accelerate = is_ours and not self._is_textbook
        is_automatic = is_ours and isinstance(monitor.asked_tol, str)
        monitor_stops = not (accelerate or is_automatic)

        def report(passes: int, objective: Array, parameters: Array) -> bool:
            if passes == 1:  # the prior may have changed, and EM begun again
                restart(monitor)
            monitor.report(float(objective[0] * n))
            return monitor.converged if monitor_stops else monitor.iter == monitor.n_iter

        restart(monitor)
        tol = None if is_automatic else np.array([-np.inf if monitor_stops else monitor.tol / n])
        settings = Settings(tol, self.n_iter, 1, self.starts, accelerate, None if shrinks else 0)
        solution = solve(model, source, starts, settings, generator(self.random_state), Progress(iteration=report))
        if monitor_stops and monitor.iter and (monitor.iter < min(self.n_iter, monitor.n_iter) or has_slowed(monitor)):
            solution.run.converged[0] = True
        monitor.has_arrived = bool(solution.run.converged[0])
        return solution

    def _record(self, model: MixtureModel, source: Source, solution: Solution) -> None:
        run = solution.run
        n = source.summary.n_rows
        likelihood = solution.log_likelihood[0]
        if run.converged[0] and np.isnan(likelihood):
            likelihood = model.log_likelihood(source, run.parameters, np.zeros(1, np.int64))[0]
        prior = solution.prior
        self.converged_ = bool(run.converged[0])
        self.n_iter_ = int(run.n_passes[0])
        self.start_passes_ = float(solution.start_passes[0])
        self.sample_size_ = n
        self.log_likelihood_ = float(likelihood * n)
        self.shrinkage_ = 0.0 if prior is None else float(prior.shrinkage[0])
        self.pseudo_rows_ = np.zeros(model.k) if prior is None else prior.pseudo_rows()[0]
        if self.n_iter and not self.converged_ and isinstance(getattr(self.monitor_, "asked_tol", None), str):
            message = f"EM did not converge in {self.n_iter_} iterations. Raise n_iter, or pass a number for tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

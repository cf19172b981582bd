"""The fit that every estimator shares: choose starts, run EM, rank, and publish the winner."""

import contextlib
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..em import Run
from ..families.family import Array, Family, Problem
from ..families.prior import Prior, joined
from ..kernels.blas import serial_blas
from ..solving import Solution, Solver
from ..sources.sampling import fingerprints
from ..sources.source import Source
from ..sources.validation import LARGEST, InputRules, as_labels
from ..starts.choose import METHODS, Starts, choose_start
from ..starts.effort import Effort
from ..stopping import Stopping
from .inference import Inference, generator
from .limits import ready_to_fit, require_room
from .parameters import FLAG, JOBS, NOT_NEGATIVE, Allowed, check_settings, one_of, whole
from .progress import fit_reporter
from .summary import Summary, summarise

COLLAPSED = (
    "A component collapsed, or the columns are collinear, so a covariance is singular. "
    "Raise reg_covar, or leave it at 'auto', or use fewer components."
)


class Fits(NamedTuple):
    """The fitted attributes of one estimator on many data sets, each with a leading axis."""

    attributes: dict[str, Any]
    history: Array  # (passes, sets)
    failed: Array
    spikes: Array  # (sets, k)

    def of(self, index: int) -> dict[str, Any]:
        found = attributes_of(self.attributes, index)
        found["lower_bounds_"] = self.history[: found["n_iter_"], index].tolist()
        return found


def attributes_of(batch: dict[str, Any], index: int) -> dict[str, Any]:
    return {name: _item(values, index) for name, values in batch.items()}


def _item(values: Any, index: int) -> Any:
    if isinstance(values, dict):
        return attributes_of(values, index)
    if not isinstance(values, tuple | np.ndarray):  # the same for the whole batch
        return values
    if isinstance(values, tuple):
        return tuple(_item(part, index) for part in values)
    return values.item(index) if values.ndim == 1 else values[index].copy()


class Fitting(Inference):
    n_components: int
    tol: float | str
    max_iter: int
    n_init: int
    init_params: str
    warm_start: bool
    accelerate: bool
    verbose: int
    verbose_interval: int
    converged_: bool
    n_iter_: int
    lower_bound_: float
    n_samples_seen_: float
    sample_size_: float
    fitted_settings_: dict[str, Any]
    start_passes_: float
    data_fingerprint_: float

    _failure: ClassVar[str] = COLLAPSED
    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_components": whole(1),
        "tol": one_of("auto") | NOT_NEGATIVE,
        "max_iter": whole(0),
        "n_init": whole(1),
        "init_params": one_of(*METHODS),
        "warm_start": FLAG,
        "accelerate": FLAG,
        "n_jobs": JOBS,
        "verbose": whole(0) | FLAG,
        "verbose_interval": whole(1),
    }

    @abstractmethod
    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        """The family for these data, and the source that it sweeps. If `continuing`, keep the fitted floor."""

    @abstractmethod
    def _as_batch(self, family: Family) -> Array:
        """The fitted attributes as flat parameters, in a batch of one."""

    @abstractmethod
    def _attributes(self, family: Any, parameters: Array, set_index: Array, source: Source) -> dict[str, Any]:
        """The reverse, for a batch."""

    def _shrinkage(self) -> float | None:
        """The pseudo-rows that the settings ask for, or None to let the data choose."""
        return 0.0

    def _fitted_prior(self, family: Family, sample_size: Array) -> Prior | None:
        """The prior of the last fit, for data sets of these sizes."""
        return None

    def _prior_attributes(self, problem: Problem, parameters: Array) -> dict[str, Any]:
        """The reverse, for a batch."""
        return {}

    def _likelihood_attributes(self, problem: Problem, result: Run) -> dict[str, Any]:
        return {}

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        """For a batch: the settings that give its attributes their meaning, and what else `fit` was given."""
        return {
            "labels": source.is_labelled,
            "sample_weight": source.summary.is_weighted,
        }

    def _objective_unit(self, source: Source) -> Array:
        """What multiplies the loop's objective, which is for each unit of weight, to give `lower_bound_`."""
        return np.ones(len(source.summary.totals))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None) -> Self:
        """Fit the mixture by EM. If the fit fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, frame or list; a memory-mapped, HDF5 or Zarr array; or a Dask array.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Whole numbers are how many times each row was seen. Others are relative: their scale does not matter,
            and the sample size is sum(w) ** 2 / sum(w ** 2).
        labels : array-like of shape (n_samples,), optional
            The component of each row where it is known, and -1 elsewhere.
        """
        with self._all_or_nothing():
            rules = self._fit_input_rules()
            reset = not self._is_warm()
            if labels is None:
                source = self._source(X, sample_weight, rules, reset)
            else:
                rows = self._rows(X, sample_weight, rules, "A fit with labels", reset)
                source = rows.labelled(as_labels(labels, rows.summary.n_rows, self.n_components)[None])
            self._fit_source(source)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None) -> Array:
        """`fit`, then `predict` on the same rows. Known `labels` are returned as they are."""
        predicted = self.fit(X, y, sample_weight, labels=labels).predict(X)
        if labels is None:
            return predicted
        known = as_labels(labels, len(predicted), self.n_components)
        return np.where(known >= 0, known, predicted)

    def fit_blocks(self, source: Iterable[Any]) -> Self:
        """Exact EM on data that arrive in blocks, of which one is in memory at a time.

        `source` must give the same blocks each time that it is iterated. A block is X, or (X, sample_weight).
        """
        with self._all_or_nothing():
            self._fit_source(self._blocks(source, self._fit_input_rules(), reset=not self._is_warm()))
        return self

    def summary(self) -> Summary:
        """A readable table of the components, the criteria and the convergence."""
        self._require_fitted()
        return summarise(self, self._leading_columns())

    def _leading_columns(self) -> dict[str, Array]:
        return {"weight": self.weights_}

    def _fit_input_rules(self) -> InputRules:
        return self._input_rules()._replace(largest=LARGEST, any_order=True)

    def _is_warm(self) -> bool:
        warm = self.warm_start and "means_" in vars(self)
        if warm:
            self._require_continuable()
        return warm

    def _restore_settings(self) -> None:
        """Make the settings those of the attributes again."""
        self.n_components = len(self.weights_)
        recorded = vars(self).get("fitted_settings_", {})
        self.__dict__.update({name: value for name, value in recorded.items() if name in vars(self)})

    def _require_continuable(self) -> None:
        self._require_fitted()
        if len(self.weights_) != self.n_components:
            raise ValueError(
                f"warm_start and partial_fit cannot change n_components from {len(self.weights_)} to "
                f"{self.n_components}. Fit anew, without warm_start."
            )

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        self._require_supported()
        check_settings(vars(self), self._allowed)
        before = dict(vars(self))
        try:
            if "family" in before.get("fitted_settings_", ()):  # a new fit reads the data by the new family
                self.fitted_settings_ = self.fitted_settings_ | {"family": vars(self)["family"]}
            with np.errstate(all="ignore"):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit_source(self, source: Source, continuing: bool = False) -> None:
        fits = self._solve(
            ready_to_fit(source, self.n_components), generator(self.random_state), self.verbose, continuing
        )
        if fits.failed[0]:
            raise ValueError(self._failure)
        self.__dict__.pop("first_rows_", None)  # of an earlier stream
        self.__dict__.update(fits.of(0))
        for doubt in self._doubts(fits.spikes[0]):
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)

    def _doubts(self, spikes: Array) -> Iterator[str]:
        if not self.converged_ and self.max_iter:
            yield f"EM did not converge in {self.max_iter} iterations. Raise max_iter or tol."
        if spikes.any():
            yield (
                f"Components {np.flatnonzero(spikes).tolist()} collapsed onto a few rows or a tied value, inside "
                "another's mass, which inflates the likelihood. Use fewer components, or a larger reg_covar."
            )

    def _stopping(self, family: Family, source: Source, set_index: Array) -> Stopping:
        if isinstance(self.tol, str):
            return Stopping(family.tolerance(source.summary)[set_index], self.max_iter, projected=True)
        return Stopping(self.tol / self._objective_unit(source)[set_index], self.max_iter)

    def _solve(self, source: Source, rng: np.random.Generator, verbose: int = 0, continuing: bool = False) -> Fits:
        """Fit every data set of the source. The estimator is only read. If `continuing`, keep its floor and prior."""
        fingerprint = fingerprints(source)
        family, source = self._family(source, continuing)
        require_room(family.k, family.d, family.size * self.n_init)
        warm = continuing or self._is_warm()
        shrinkage = self._shrinkage() if family.shrinkable else 0
        tries = 1 if warm or family.k == 1 or family.given.keys() == family.fields.keys() else self.n_init
        set_index = np.arange(len(source.summary.totals)).repeat(tries)

        # Small matrices never wake BLAS's threads, and setting the limit takes time.
        blas = serial_blas() if family.size * source.summary.n_rows > 2**18 else contextlib.nullcontext()
        with blas, fit_reporter(type(self).__name__, verbose, self.verbose_interval) as reporter:
            effort = Effort(source, reporter.start)
            stopping = self._stopping(family, source, set_index)
            solver = Solver(family, source, set_index, tries, stopping, self.accelerate, effort, reporter.iteration)
            starts = self._warm_starts(family, len(set_index)) if warm else self._starts(solver, rng)
            if continuing and "n_samples_seen_" in vars(self):
                solution = solver.under(self._fitted_prior(family, source.summary.sample_size), starts.parameters)
            elif warm and self._is_same_problem(fingerprint):
                previous = self.lower_bound_ / self._objective_unit(source)[0]
                solution = solver.under(
                    self._fitted_prior(family, source.summary.sample_size), starts.parameters, previous
                )
            else:
                solution = solver.solve(shrinkage, starts)
            return self._published(solver, solution, fingerprint)

    def _starts(self, solver: Solver, rng: np.random.Generator) -> Starts:
        family = solver.family
        source = solver.source
        effort = solver.effort
        tries = [choose_start(family, source, self.init_params, rng, effort) for _ in range(solver.tries)]
        by_problem = np.arange(len(solver.set_index)).reshape(solver.tries, -1).T.ravel()
        parameters = np.concatenate([starts.parameters for starts in tries])[by_problem]
        priors = [starts.prior for starts in tries if starts.prior is not None]
        return Starts(parameters, joined(priors).take(by_problem) if priors else None)

    def _warm_starts(self, family: Family, count: int) -> Starts:
        return Starts(self._as_batch(family).repeat(count, axis=0))

    def _is_same_problem(self, fingerprint: Array) -> bool:
        """Whether a warm start goes on with the last fit's objective: the same data, and the same shrinkage."""
        return bool(np.allclose(fingerprint, getattr(self, "data_fingerprint_", np.nan), rtol=1e-12, atol=0))

    def _published(self, solver: Solver, solution: Solution, fingerprint: Array) -> Fits:
        family = solver.family
        source = solver.source
        result, prior = solution
        spikes = family.spikes(result.parameters, solver.set_index, prior)
        best = solver.winners(solution, spikes, family.k)
        parameters = result.parameters[best]
        set_index = solver.set_index[best]
        unit = self._objective_unit(source)
        problem = Problem(family, source, set_index, prior and prior.take(best))
        fitted = self._attributes(family, parameters, set_index, source)
        attributes = {
            **fitted,
            **self._prior_attributes(problem, parameters),
            **self._likelihood_attributes(problem, result.take(best)),
            "fitted_settings_": self._record(fitted, source),
            "sample_size_": source.summary.sample_size,
            "converged_": result.converged[best],
            "n_iter_": result.n_passes[best],
            "start_passes_": solver.effort.passes,
            "lower_bound_": result.objective[best] * unit,
            "n_samples_seen_": source.summary.totals,
            "data_fingerprint_": fingerprint,
        }
        return Fits(attributes, result.history[:, best] * unit, solver.failed(solution)[best], spikes[best])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        rules = self._input_rules()
        tags.array_api_support = False
        tags.input_tags.sparse = rules.sparse
        tags.input_tags.allow_nan = rules.missing
        return tags

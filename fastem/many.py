"""Many small fits in one call."""

import contextlib
import copy
import math
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, overload

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from .checks import check_settings
from .components.batches import Array
from .estimators.base import BaseMixture
from .estimators.fits import Attributes, Fits
from .estimators.inputs import COLUMN_ATTRIBUTES, generator
from .estimators.progress import bar
from .fitted.base import Fitted
from .kernels.blas import serial_blas
from .kernels.host import cancellation, thread_count
from .limits import ready_to_fit
from .sources.codebook import Codebook
from .sources.stacks import stacked_sets
from .sources.validation import Given, InputRules, as_matrix, as_rows, checked_arrays, is_lazy
from .starts.seeding import FIRST_ROWS

BATCH_VALUES = 2**19  # of data and parameters in one batch


class FittedModels(Sequence[Any]):
    """The fitted estimator for each data set, or None where the fit failed. Each is built when it is asked for.

    Attributes
    ----------
    errors : dict of int to Exception
        Which data sets failed, and why.
    """

    def __init__(self, template: BaseMixture, count: int) -> None:
        self._template = template
        self.errors = dict[int, Exception]()
        self._places: list[tuple[Fits, int, int] | None] = [None] * count
        self._columns: dict[int, Attributes] = {}

    def __len__(self) -> int:
        return len(self._places)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if (place := self._places[index]) is None:
            return None
        fits, position, width = place
        model = copy.copy(self._template)
        model._publish(fits.of(position) | {"n_features_in_": width} | self._columns.get(index % len(self), {}))
        return model

    def _total_objectives(self) -> Array:
        """For all the rows of each data set, or NaN if its fit failed or has a spike. It builds no estimator."""
        totals = np.full(len(self), np.nan)
        for index, place in enumerate(self._places):
            if place is not None and not place[0].solution.spikes[place[1]].any():
                fits, position, _ = place
                totals[index] = fits.attributes["lower_bound_"][position] * fits.attributes["sample_size_"][position]
        return totals

    def __repr__(self) -> str:
        return f"<{len(self)} fitted {type(self._template).__name__} models, of which {len(self.errors)} failed>"


class _Item(NamedTuple):
    """A data set as the user gave it, or converted."""

    place: int
    x: Any
    arrays: Given


class _Outcome(NamedTuple):
    places: list[int]
    width: int
    fits: Fits | Exception


class _Fitter(NamedTuple):
    """It only reads the estimator, so that threads may share it."""

    estimator: BaseMixture
    previous: Fitted | None
    rules: InputRules
    columns: dict[int, Attributes]  # it notes here what each set's columns are called, and any codebook

    def fit_batch(self, items: list[_Item], rng: np.random.Generator) -> list[_Outcome]:
        """Only now are its sets converted, so that no more than a batch of copies is held."""
        outcomes = []
        alike = defaultdict(list)
        for item in items:
            try:
                item = self._converted(item)
                shapes = tuple((name, values.shape[1:]) for name, values in item.arrays.items() if name != "weights")
                codebook = Codebook.of(self.columns.get(item.place, {}))
                alike[item.x.shape[1], item.x.dtype.char, shapes, codebook].append(item)
            except (ValueError, TypeError) as error:
                outcomes.append(_Outcome([item.place], 0, error.with_traceback(None)))
        return outcomes + [outcome for group in alike.values() for outcome in self._solve(group, rng)]

    def _converted(self, item: _Item) -> _Item:
        if type(item.x) is np.ndarray and self.previous is None and not self.rules.arrays:  # it has no names
            x = as_matrix(item.x, self.rules)
        else:
            named = copy.copy(self.estimator)
            reader = named._fit_reader(self.previous)
            reader.check_arrays(item.arrays)
            x = reader.matrix(item.x)
            self.columns[item.place] = {name: vars(named)[name] for name in COLUMN_ATTRIBUTES if name in vars(named)}
        return _Item(item.place, x, checked_arrays(item.arrays, x.shape[0]))

    def _solve(self, items: list[_Item], rng: np.random.Generator) -> list[_Outcome]:
        """A batch with a bad set is halved until that set stands alone."""
        estimator = copy.copy(self.estimator)
        estimator._publish(self.columns.get(items[0].place, {}))
        try:
            with np.errstate(all="ignore"):
                if len(items) == 1:
                    rows = as_rows(items[0].x, self.rules, items[0].arrays)
                else:
                    rows = stacked_sets([item.x for item in items], [item.arrays for item in items], self.rules)
                fits = estimator._solve(ready_to_fit(rows, estimator.n_components), rng, self.previous)
        except ValueError as error:
            if len(items) == 1:
                return [_Outcome([items[0].place], 0, error.with_traceback(None))]
            half = len(items) // 2
            return self._solve(items[:half], rng) + self._solve(items[half:], rng)
        # Padding is no weight of the user's.
        fits.attributes["fitted_settings_"]["sample_weight"] &= ["weights" in item.arrays for item in items]
        return [_Outcome([item.place for item in items], items[0].x.shape[1], fits)]


def _shape(X: Any) -> tuple[int, ...]:
    """Without converting it. It is empty for what has no rows and columns."""
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], Sized):
        return len(X), len(X[0])
    return getattr(X, "shape", ())


def _batches(model: BaseMixture, items: list[_Item]) -> Iterator[list[_Item]]:
    """Sets of one width and of like length go together. Large and sparse ones go alone."""
    alike = defaultdict(list)
    for item in items:
        if sparse.issparse(item.x) or is_lazy(item.x) or len(shape := _shape(item.x)) != 2 or shape[0] > FIRST_ROWS:
            yield [item]
        else:
            alike[max(shape[1], 1), shape[0].bit_length()].append(item)
    for (d, bits), group in alike.items():
        starts = model.n_init * (8 if model.init_params == "race" else 1)
        values = starts * d * (2**bits // 2 + 8 * model.n_components * d)  # for one set
        most = max(1, BATCH_VALUES // values)
        count = 2 * math.ceil(len(group) / (2 * most))  # an even number of equal batches
        size = math.ceil(len(group) / count)
        yield from (group[start : start + size] for start in range(0, len(group), size))


@contextlib.contextmanager
def _mapper(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` on so many threads. If the caller is interrupted, they end at their next pass."""
    if workers == 1:
        yield map
        return
    ended = threading.Event()
    with ThreadPoolExecutor(workers, initializer=cancellation.follow, initargs=(ended,)) as pool:
        try:
            yield pool.map
        finally:
            ended.set()
            pool.shutdown(cancel_futures=True)


def fit_many(estimator: Any, datasets: Any, sample_weight: Any = None, **arrays: Any) -> FittedModels:
    """Fit a copy of the estimator to each data set. The fits run in batches, in parallel, and each stops on its own.

    Parameters
    ----------
    estimator : mixture
        It is not changed. If it is fitted and has `warm_start`, every fit starts from it.
    datasets : array of shape (n_sets, n_samples, n_features), or list of array-like
    sample_weight : array of shape (n_sets, n_samples), or list of array-like or None, optional
    **arrays
        Others that the estimator's `fit` takes, such as `y`, likewise with an entry for each data set.

    Returns
    -------
    FittedModels
        A sequence of fitted estimators. A bad data set gives None, and its reason is in `errors`.
    """
    if not isinstance(estimator, BaseMixture):
        raise TypeError(f"fit_many takes one of fastem's mixtures, but not {type(estimator).__name__}.")
    estimator._require_supported()
    check_settings(vars(estimator), estimator._allowed)
    if getattr(datasets, "ndim", 3) != 3 or not hasattr(datasets, "__len__"):
        raise ValueError("datasets must be a 3-D array, or a list of 2-D ones.")
    estimator._input_rules().require_known(arrays)
    for name, values in {"sample_weight": sample_weight, **arrays}.items():
        if values is not None and len(values) != len(datasets):
            raise ValueError(f"{name} has {len(values)} entries, for {len(datasets)} data sets.")
    columns = {
        name: list(values) for name, values in {"weights": sample_weight, **arrays}.items() if values is not None
    }
    each = [(X, {name: values[place] for name, values in columns.items()}) for place, X in enumerate(datasets)]

    results, doubtful = fit_quietly(estimator, each, generator(copy.deepcopy(estimator.random_state)))
    if results.errors:
        place, reason = next(iter(results.errors.items()))
        message = f"{len(results.errors)} of {len(results)} fits failed: see `errors`. Set {place}: {reason}"
        warnings.warn(message, stacklevel=2)
    if doubtful and estimator.max_iter:
        message = f"{doubtful} of {len(results)} fits did not converge, or have a collapsed component."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return results


def fit_quietly(
    estimator: BaseMixture, datasets: list[tuple[Any, Given]], rng: np.random.Generator
) -> tuple[FittedModels, int]:
    """The fit to each X and its arrays, and how many of them are doubtful."""
    model = clone(estimator) if estimator._previous() is None else copy.deepcopy(estimator)
    previous = model._previous()
    model._forget("first_rows_")  # of the estimator's own stream
    results = FittedModels(model, len(datasets))
    items = [_Item(place, *dataset) for place, dataset in enumerate(datasets)]
    batches = list(_batches(model, items))
    threads = thread_count(model.n_jobs)
    workers = threads if len(batches) >= threads else 1  # few batches share the threads among their own rows
    rules = model._fit_reader(previous).rules._replace(n_jobs=1 if workers > 1 else model.n_jobs)
    fitter = _Fitter(model, previous, rules, results._columns)
    seeds = rng.spawn(len(batches))
    doubtful = 0
    with serial_blas(), _mapper(workers) as mapper, bar(len(items), "fit_many", "fit", model.verbose) as shown:
        for outcomes in mapper(fitter.fit_batch, batches, seeds):
            for outcome in outcomes:
                doubtful += _record(results, outcome)
                shown.update(len(outcome.places))
    results.errors = dict(sorted(results.errors.items()))
    return results, doubtful


def _record(results: FittedModels, outcome: _Outcome) -> int:
    """File a batch's outcome, and count its doubtful fits."""
    places, width, fits = outcome
    if isinstance(fits, Exception):
        results.errors[places[0]] = fits
        return 0
    solution = fits.solution
    for position, (place, failed) in enumerate(zip(places, solution.failed.tolist(), strict=True)):
        if failed:
            results.errors[place] = ValueError(results._template._failure)
        else:
            results._places[place] = fits, position, width
    return int(np.count_nonzero(~solution.failed & (~solution.run.converged | solution.spikes.any(axis=1))))

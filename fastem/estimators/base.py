"""The methods that every mixture has."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from ..checks import FLAG, JOBS, NOT_NEGATIVE, Allowed, as_points, check_settings, one_of, whole
from ..components.batches import Array
from ..fitted.base import Fitted, Statistics
from ..fitted.summary import Summary, summarise
from ..fitted.univariate import Univariate
from ..kernels import sweep
from ..limits import ready_to_fit
from ..models.mixture import MixtureModel
from ..runner import Solution
from ..solving import Settings, WarmStart, solve
from ..sources.distributed import by_rows
from ..sources.sampling import fingerprints
from ..sources.source import Rows, Source
from ..sources.validation import LARGEST, Given, InputRules, as_labels, is_lazy
from ..starts.choose import METHODS
from ..starts.seeding import Seeding
from .estimator import Estimator
from .fits import Attributes, Fits
from .inputs import Reader, generator
from .lazy import evaluate_lazily
from .progress import fit_progress


class Setup(NamedTuple):
    """What the settings mean for some data."""

    model: MixtureModel
    seeding: Seeding
    source: Source  # as the model reads it


class BaseMixture(DensityMixin, Estimator):
    """A kind of mixture says how its settings make a model, and how parameters and attributes become each other."""

    n_components: int
    tol: float | str
    max_iter: int
    n_init: int
    init_params: str
    warm_start: bool
    accelerate: bool
    verbose: int
    verbose_interval: int

    weights_: Array
    means_: Array
    converged_: bool

    _Fitted: ClassVar[type[Fitted]]
    _optional: ClassVar[tuple[str, ...]] = ()  # attributes that only some fits have
    _failure: ClassVar[str] = (
        "A component collapsed, or the columns are collinear, so a covariance is singular. "
        "Raise reg_covar, or leave it at 'auto', or use fewer components."
    )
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
    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        """The fit may start from a `previous` one. If it is `continuing` that, it keeps what the data had set."""

    @abstractmethod
    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        """Those of one mixture for each data set. "fitted_settings_" holds the settings that give them meaning."""

    def _input_rules(self) -> InputRules:
        return InputRules(n_jobs=self.n_jobs)

    def _fitted(self) -> Fitted:
        """The attributes, as they are now."""
        self._require_supported()
        return self._Fitted(type(self).__name__, vars(self), self._input_rules())

    # Fitting

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None, **arrays: Any) -> Self:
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
        **arrays
            Others that belong to the rows, for a model that has them, such as `covariates`. Every method on rows then
            takes the same.
        """
        return self._fit(X, sample_weight, labels, arrays)

    def _fit(self, X: Any, sample_weight: Any, labels: Any, arrays: Given) -> Self:
        with self._all_or_nothing():
            previous = self._previous()
            reader = self._fit_reader(previous)
            if labels is None:
                source = reader.source(X, weights=sample_weight, **arrays)
            else:
                rows = reader.rows("A fit with labels", X, weights=sample_weight, **arrays)
                source = rows.labelled(as_labels(labels, rows.summary.n_rows, self.n_components)[None])
            self._fit_source(source, previous)
        return self

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None, **arrays: Any
    ) -> Array:
        """`fit`, then `predict` on the same rows. Known `labels` are returned as they are."""
        predicted = self.fit(X, y, sample_weight, labels=labels, **arrays).predict(X, **arrays)
        if labels is None:
            return predicted
        known = as_labels(labels, len(predicted), self.n_components)
        return np.where(known >= 0, known, predicted)

    def fit_blocks(self, source: Iterable[Any]) -> Self:
        """Exact EM on data that arrive in blocks, of which one is in memory at a time.

        `source` must give the same blocks each time that it is iterated. A block is X, (X, sample_weight), or a
        dict of the arguments of `fit`.
        """
        with self._all_or_nothing():
            previous = self._previous()
            self._fit_source(self._fit_reader(previous).blocks(source), previous)
        return self

    def _fit_source(self, source: Source, previous: Fitted | None, continuing: bool = False) -> None:
        source = ready_to_fit(source, self.n_components)
        fits = self._solve(source, generator(self.random_state), previous, continuing, self.verbose)
        if fits.solution.failed[0]:
            raise ValueError(self._failure)
        self._publish(fits.of(0))
        for doubt in self._doubts(fits.solution.spikes[0]):
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)

    def _solve(
        self, source: Source, rng: np.random.Generator, previous: Fitted | None, continuing: bool = False,
        verbose: int = 0,
    ) -> Fits:  # fmt: skip
        """Fit every data set of the source. The estimator is only read."""
        given = {f"has_{name}": True for name, _ in source.summary.arrays}
        model, seeding, source = self._setup(source, previous, continuing)
        fingerprint = fingerprints(source)
        tol = None if isinstance(self.tol, str) else self.tol / self._objective_unit(source)
        settings = Settings(tol, self.max_iter, self.n_init, self.init_params, self.accelerate, self._shrinkage())
        starts = seeding if previous is None else self._warm_start(model, source, previous, continuing, fingerprint)
        with fit_progress(type(self).__name__, verbose, self.verbose_interval) as progress:
            solution = solve(model, source, starts, settings, rng, progress)
        fits = self._fits(model, source, solution, fingerprint)
        fits.attributes["fitted_settings_"] |= given
        return fits

    def _warm_start(
        self, model: MixtureModel, source: Source, previous: Fitted, continuing: bool, fingerprint: Array
    ) -> WarmStart:
        parameters = model.pack(previous.parameters(model), source.summary.n_sets)
        if continuing and previous.was_fitted:
            objective = -np.inf
        elif previous.is_same_problem(fingerprint, self._shrinkage()):
            objective = previous.attributes["lower_bound_"] / self._objective_unit(source)[0]
        else:
            return WarmStart(parameters)
        return WarmStart(parameters, True, previous.prior(model, source.summary.sample_size), objective)

    def _fits(self, model: MixtureModel, source: Source, solution: Solution, fingerprint: Array) -> Fits:
        summary = source.summary
        run = solution.run
        unit = self._objective_unit(source)
        attributes = self._attributes(model, run.parameters, source)
        attributes["fitted_settings_"] |= {"labels": source.is_labelled, "sample_weight": summary.is_weighted}
        attributes |= {
            "converged_": run.converged,
            "n_iter_": run.n_passes,
            "start_passes_": solution.start_passes,
            "lower_bound_": run.objective * unit,
            "lower_bounds_": (run.history * unit).T,
            "n_samples_seen_": summary.totals,
            "sample_size_": summary.sample_size,
            "data_fingerprint_": fingerprint,
        }
        return Fits(attributes, solution)

    def _shrinkage(self) -> float | None:
        """The pseudo-rows that the settings ask for, or None to let the data choose."""
        return 0.0

    def _objective_unit(self, source: Source) -> Array:
        """What multiplies the loop's objective, which is for each unit of weight, to give `lower_bound_`."""
        return np.ones(source.summary.n_sets)

    def _doubts(self, spikes: Array) -> Iterator[str]:
        if not self.converged_ and self.max_iter:
            yield f"EM did not converge in {self.max_iter} iterations. Raise max_iter or tol."
        if spikes.any():
            yield (
                f"Components {np.flatnonzero(spikes).tolist()} collapsed onto a few rows or a tied value, inside "
                "another's mass, which inflates the likelihood. Use fewer components, or a larger reg_covar."
            )

    def _previous(self, even_if_cold: bool = False) -> Fitted | None:
        """The fit that the next one starts from, if any."""
        if not ((self.warm_start or even_if_cold) and self._Fitted.main in vars(self)):
            return None
        fitted = self._fitted()
        fitted.require_continuable()
        return fitted

    def _fit_reader(self, previous: Fitted | None) -> Reader:
        rules = self._input_rules()._replace(largest=LARGEST, any_order=True)
        return Reader(self, rules, None if previous is None else previous.width)

    def _publish(self, attributes: Attributes) -> None:
        if "weights_" in attributes:  # a whole new fit
            self._forget(*self._optional)
        super()._publish(attributes)

    # Using a fit

    def predict(self, X: Any, **arrays: Any) -> Array:
        """The most probable component of each row: shape (n_samples,)."""
        return self._evaluated(X, arrays, sweep.LABELS)

    def predict_proba(self, X: Any, **arrays: Any) -> Array:
        """The probability of each component for each row: shape (n_samples, n_components)."""
        return self._evaluated(X, arrays, sweep.PROBABILITIES)

    def predict_joint_log_proba(self, X: Any, **arrays: Any) -> Array:
        """Log weight plus log density, for each row and component. Its softmax is `predict_proba`."""
        return self._evaluated(X, arrays, sweep.LOG_JOINT)

    def score_samples(self, X: Any, **arrays: Any) -> Array:
        """The log density of each row: shape (n_samples,)."""
        return self._evaluated(X, arrays, sweep.SCORES)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **arrays: Any) -> float:
        """The mean log density of the rows, weighted by `sample_weight`. `y` is ignored.

        Here and in the criteria, X may also be a source of blocks, as for `fit_blocks`.
        """
        return self._score(X, sample_weight, arrays)

    def _score(self, X: Any, sample_weight: Any, arrays: Given) -> float:
        return self._mean(X, sample_weight, arrays, _scores)[0]

    def statistics(self, X: Any, sample_weight: Any = None) -> Statistics:
        """Sums over any number of rows, each weighted by its responsibilities, from one pass.

        Returns `counts` (k,), `sums` (k, d), and `squares` about zero, shaped like `covariances_`. For "tied" they
        are summed over the components, and for "spherical" over the columns. A `FactorMixture` gives their diagonals
        (k, d), and an exponential family None. X may also be a source of blocks.
        """
        fitted = self._fitted()
        reader = self._reader(fitted)
        with np.errstate(all="ignore"):
            if getattr(X, "shape", ())[:1] == (0,):
                reader.check_columns(X, X.shape[-1])
                return fitted.statistics(None)
            return fitted.statistics(reader.source_or_blocks(X, sample_weight))

    def cdf(self, x: Any) -> Array:
        """The distribution function of a mixture of one column. x is a number, an array, or one column of rows."""
        with np.errstate(all="ignore"):
            return self._univariate("cdf").cdf(as_points(x, "x"))[()]

    def ppf(self, q: Any) -> Array:
        """The quantiles of a mixture of one column: the inverse of `cdf`."""
        probabilities = as_points(q, "q")
        if ((probabilities < 0) | (probabilities > 1)).any():
            raise ValueError("q must lie between 0 and 1.")
        with np.errstate(all="ignore"):
            return self._univariate("ppf").ppf(probabilities)[()]

    def _univariate(self, purpose: str) -> Univariate:
        fitted = self._fitted()
        fitted.require_no_noise(purpose)
        if fitted.width != 1:
            raise ValueError(f"{purpose} is for a mixture of one column, but this has {fitted.width}.")
        return fitted.univariate()

    def sample(self, n_samples: int = 1, random_state: Any = None, **arrays: Any) -> tuple[Any, Array]:
        """Draw rows (n_samples, n_features), and their components (n_samples,).

        The rows are grouped by component, except those of latent classes.
        `random_state` seeds the draws, and by default is the model's.
        """
        fitted = self._fitted()
        fitted.rules.require_known(arrays)
        check_settings({"n_samples": n_samples}, {"n_samples": whole(1)})
        rng = self._generator(random_state)
        return fitted.sample(n_samples, rng, arrays)

    def summary(self) -> Summary:
        """A readable table of the components, the criteria and the convergence."""
        return summarise(self._fitted(), self._free_parameters())

    def _free_parameters(self) -> int | None:
        """None if the fit maximises no likelihood."""
        return None

    def _reader(self, fitted: Fitted) -> Reader:
        return self._reader_for(fitted.rules, fitted.width)

    def _evaluated(self, X: Any, arrays: Given, want: int) -> Array:
        fitted = self._fitted()
        shape = () if want in (sweep.LABELS, sweep.SCORES) else (fitted.n_outcomes,)
        return self._for_rows(
            X, arrays, fitted, partial(fitted.evaluate, want=want), shape, is_whole=want == sweep.LABELS
        )

    def _for_rows(
        self,
        X: Any,
        arrays: Given,
        fitted: Fitted,
        function: Callable[[Rows], Array],
        shape: tuple[int, ...],
        is_whole: bool = False,
    ) -> Array:
        """Results of this `shape` for each row, which are lazy if X is."""
        reader = self._reader(fitted)
        if is_lazy(X):
            X, columns = by_rows(X, fitted.rules)
            fitted.rules.require_known(arrays)
            reader.check_columns(columns, X.shape[1])
            real = np.float32 if shape and X.dtype == np.float32 and fitted.is_float32 else np.float64
            return evaluate_lazily(
                function, X, arrays, fitted.rules, np.empty((0, *shape), np.int64 if is_whole else real)
            )
        with np.errstate(all="ignore"):
            results = list(reader.source(X, **arrays).map(function))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _mean(
        self, X: Any, sample_weight: Any, arrays: Given, per_row: Callable[[Fitted, Rows], Array]
    ) -> tuple[float, float]:
        """The weighted mean of a number for each row, and the sample size."""
        fitted = self._fitted()
        source = self._reader(fitted).source_or_blocks(X, sample_weight, **arrays)
        mean = source.mean(partial(per_row, fitted), values_per_row=max(1, fitted.k // 8))
        return float(mean), float(source.summary.sample_size[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        rules = self._input_rules()
        tags.array_api_support = False
        tags.input_tags.sparse = rules.sparse
        tags.input_tags.allow_nan = rules.missing
        return tags


def _scores(fitted: Fitted, rows: Rows) -> Array:
    return fitted.evaluate(rows, sweep.SCORES)

"""Everything that a fitted mixture says about rows. It trusts only the public attributes, which users may set."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ..families.family import Array
from ..kernels import sweep
from ..sources.blocks import Blocks, BlockSource, Slices, is_block_source, is_on_disk
from ..sources.distributed import DaskBlocks, by_rows
from ..sources.source import Rows, Source
from ..sources.validation import InputRules, as_matrix, as_rows, as_weights, is_lazy
from .parameters import JOBS, Allowed, check_settings, whole
from .subclasses import ignored_overrides


class Inference(DensityMixin, BaseEstimator):
    weights_: Array
    means_: Array
    n_jobs: int | None
    random_state: Any
    _allowed: ClassVar[dict[str, Allowed]]
    _ignored_overrides: ClassVar[str] = ""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._ignored_overrides = ignored_overrides(cls)

    @abstractmethod
    def _input_rules(self) -> InputRules:
        """The data that the model accepts."""

    @abstractmethod
    def _evaluate(self, rows: Rows, want: int) -> Array:
        """One of the sweep's results for each row."""

    @abstractmethod
    def _sampler(self) -> Callable[[int, int, np.random.Generator], Array]:
        """A function (component, n_samples, rng) that draws rows."""

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _width(self) -> int:
        return np.shape(self.means_)[1]

    def _as_fitted(self, name: str) -> Any:
        """A setting as it was for the fit, which `set_params` cannot reach."""
        recorded = vars(self).get("fitted_settings_", {})
        return recorded[name] if name in recorded else getattr(self, name)

    def _attribute(self, name: str, *shapes: tuple[int, ...]) -> Array:
        """A public attribute that has one of these shapes."""
        if name not in vars(self):
            raise ValueError(f"This {type(self).__name__} has means_ but no {name}. Set all its parameters, or none.")
        values = np.asarray(vars(self)[name], float)
        if values.shape not in shapes:
            raise ValueError(
                f"{name} has shape {values.shape}, but means_ of shape {np.shape(self.means_)} and the settings "
                f"need {shapes[0]}."
            )
        return values

    def _require_supported(self) -> None:
        if self._ignored_overrides:
            raise TypeError(self._ignored_overrides)

    def _require_fitted(self) -> None:
        self._require_supported()
        if "means_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} has no parameters yet: call fit first.")
        shape = np.shape(self.means_)
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"means_ must have a row for each component, but has shape {shape}.")
        if not self._attribute("weights_", shape[:1]).min() >= 0:
            raise ValueError("weights_ must not be negative or NaN.")

    def _check_columns(self, X: Any, width: int, reset: bool) -> None:
        X = np.empty((0, width)) if X is None else X
        # Plain arrays have no names, and skip the cost of looking.
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self.n_features_in_ = width
        elif width != self._width():
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {self._width()} features as input."
            )

    def _source(self, X: Any, sample_weight: Any, rules: InputRules, reset: bool) -> Source:
        source: BlockSource
        if is_lazy(X):
            source = DaskBlocks(X, sample_weight, rules)
        elif is_on_disk(X):
            source = Blocks(Slices(X, None if sample_weight is None else as_weights(sample_weight, X.shape[0])), rules)
        else:
            x = as_matrix(X, rules)
            self._check_columns(X, x.shape[1], reset)
            rows = as_rows(x, rules, sample_weight)
            if not rows.summary.counted[0]:
                raise ValueError("sample_weight is zero for every row.")
            return rows
        self._check_columns(source.first, source.summary.n_features, reset)
        return source

    def _blocks(self, blocks: Any, rules: InputRules, reset: bool) -> Blocks:
        source = Blocks(blocks, rules)
        self._check_columns(source.first, source.summary.n_features, reset)
        return source

    def _rows(self, X: Any, sample_weight: Any, rules: InputRules, purpose: str, reset: bool = False) -> Rows:
        if is_lazy(X) or (is_on_disk(X) and not isinstance(X, np.ndarray)):
            raise ValueError(f"{purpose} needs X in memory or memory-mapped, not in HDF5, Zarr or Dask.")
        rows = self._source(np.asarray(X) if isinstance(X, np.memmap) else X, sample_weight, rules, reset)
        assert isinstance(rows, Rows)
        return rows

    def _for_rows(self, X: Any, want: int) -> Array:
        self._require_fitted()
        if self.n_jobs is not None:
            check_settings(vars(self), {"n_jobs": JOBS})
        if is_lazy(X):
            return self._lazily(*by_rows(X), want)
        with np.errstate(all="ignore"):
            results = list(
                self._source(X, None, self._input_rules(), reset=False).map(partial(self._evaluate, want=want))
            )
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _lazily(self, X: Any, columns: Any, want: int) -> Any:
        self._check_columns(columns, X.shape[1], reset=False)
        model = self.__class__.__new__(self.__class__)  # a snapshot, for tasks that run later on one core each
        model.__dict__.update(vars(self), n_jobs=1)
        model.__dict__.pop("feature_names_in_", None)
        if want == sweep.PROBABILITIES:
            narrow = X.dtype == np.float32 == getattr(self.means_, "dtype", None)
            empty = np.empty((0, len(self.means_)), np.float32 if narrow else float)
            return X.map_blocks(_block_results, model, want, empty, meta=empty, chunks=(X.chunks[0], empty.shape[1:]))
        none = np.empty(0, np.int64 if want == sweep.LABELS else float)
        return X.map_blocks(_block_results, model, want, none, meta=none, drop_axis=1)

    def _mean(self, X: Any, sample_weight: Any, per_row: Callable[[Rows], Array]) -> tuple[float, float]:
        """The weighted mean of a number for each row, and the sample size."""
        self._require_fitted()
        source: Source
        if not is_block_source(X):
            source = self._source(X, sample_weight, self._input_rules(), reset=False)
        elif sample_weight is None:
            source = self._blocks(X, self._input_rules(), reset=False)
        else:
            raise ValueError("sample_weight cannot go with a source of blocks. Make each block (X, sample_weight).")
        mean = source.mean(per_row, values_per_row=max(1, len(self.weights_) // 8))
        return float(mean), float(source.summary.sample_size[0])

    def predict(self, X: Any) -> Array:
        """The most probable component of each row: shape (n_samples,)."""
        return self._for_rows(X, sweep.LABELS)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each component for each row: shape (n_samples, n_components)."""
        return self._for_rows(X, sweep.PROBABILITIES)

    def score_samples(self, X: Any) -> Array:
        """The log density of each row: shape (n_samples,)."""
        return self._for_rows(X, sweep.SCORES)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density of the rows, weighted by `sample_weight`. `y` is ignored.

        Here and in the criteria, X may also be a source of blocks, as for `fit_blocks`.
        """
        return self._mean(X, sample_weight, partial(self._evaluate, want=sweep.SCORES))[0]

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows (n_samples, n_features), grouped by component, and their components (n_samples,)."""
        self._require_fitted()
        check_settings({"n_samples": n_samples}, {"n_samples": whole(1)})
        rng = generator(self.random_state)
        weights = np.asarray(self.weights_, float)
        draw = self._sampler()
        counts = rng.multinomial(n_samples, weights / weights.sum())
        rows = np.concatenate([draw(k, count, rng) for k, count in enumerate(counts) if count])
        return rows, np.arange(len(counts)).repeat(counts)


def generator(random_state: Any) -> np.random.Generator:
    """A generator from any of scikit-learn's kinds of seed, or one of NumPy's generators."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=2))


def _block_results(x: Array, model: Inference, want: int, empty: Array) -> Array:
    return model._for_rows(x, want).astype(empty.dtype, copy=False) if len(x) else empty

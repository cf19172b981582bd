"""An estimator's data, in any container, as a source whose columns are those of its fit."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ..checks import as_distribution, as_parameter
from ..components.batches import Named
from ..sources.blocks import Blocks, BlockSource, Slices, is_block_source, is_on_disk
from ..sources.distributed import DaskBlocks
from ..sources.source import Rows, Source
from ..sources.validation import InputRules, as_matrix, as_rows, is_lazy


class Reader(NamedTuple):
    """Keywords of its methods name the arrays that belong to the rows, such as `weights`."""

    estimator: Any
    rules: InputRules
    width: int | None  # the columns of the fit, or None for a new fit, which records its own on the estimator

    def check_columns(self, X: Any, width: int) -> None:
        estimator = self.estimator
        X = np.empty((0, width)) if X is None else X
        # Plain arrays have no names, and skip the cost of looking.
        if type(X) is not np.ndarray or hasattr(estimator, "feature_names_in_"):
            validate_data(estimator, X, reset=self.width is None, skip_check_array=True)
        if self.width is None:
            estimator.n_features_in_ = width
        elif width != self.width:
            name = type(estimator).__name__
            raise ValueError(f"X has {width} features, but {name} is expecting {self.width} features as input.")

    def source(self, X: Any, **arrays: Any) -> Source:
        if is_lazy(X):
            return self._checked(DaskBlocks(X, arrays, self.rules))
        if is_on_disk(X):
            return self.blocks(Slices(X, arrays))
        return self._in_memory(X, arrays)

    def blocks(self, blocks: Any) -> Source:
        return self._checked(Blocks(blocks, self.rules))

    def source_or_blocks(self, X: Any, sample_weight: Any) -> Source:
        if not is_block_source(X):
            return self.source(X, weights=sample_weight)
        if sample_weight is not None:
            raise ValueError("sample_weight cannot go with a source of blocks. Make each block (X, sample_weight).")
        return self.blocks(X)

    def rows(self, purpose: str, X: Any, **arrays: Any) -> Rows:
        """For a `purpose` that needs them all at once."""
        if is_lazy(X) or (is_on_disk(X) and not isinstance(X, np.ndarray)):
            raise ValueError(f"{purpose} needs X in memory or memory-mapped, not in HDF5, Zarr or Dask.")
        return self._in_memory(np.asarray(X) if isinstance(X, np.memmap) else X, arrays)

    def _checked(self, source: BlockSource) -> Source:
        self.check_columns(source.first, source.summary.n_features)
        return source

    def _in_memory(self, X: Any, arrays: dict[str, Any]) -> Rows:
        x = as_matrix(X, self.rules)
        self.check_columns(X, x.shape[1])
        rows = as_rows(x, self.rules, arrays)
        if not rows.summary.counted[0]:
            raise ValueError("sample_weight is zero for every row.")
        return rows


def initial_weights_and_means(estimator: Any, k: int, d: int) -> Named:
    """Those that the user gave."""
    given = {}
    if estimator.weights_init is not None:
        given["weights"] = as_distribution(estimator.weights_init, "weights_init", (k,))
    if estimator.means_init is not None:
        given["means"] = as_parameter(estimator.means_init, "means_init", (k, d))
    return given


def generator(random_state: Any) -> np.random.Generator:
    """A generator from any of scikit-learn's kinds of seed, or one of NumPy's generators."""
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=2))

"""An estimator's data, in any container, as a source whose columns are those of its fit."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from ..checks import as_distribution, as_parameter
from ..components.batches import Named
from ..sources.blocks import Blocks, BlockSource, Slices, is_block_source, is_on_disk, unchecked_tables
from ..sources.codebook import Coded
from ..sources.distributed import DaskBlocks, of_each_block
from ..sources.source import Rows, Source
from ..sources.survey import Survey, codebook_from, survey
from ..sources.tables import read_table
from ..sources.validation import Given, InputRules, as_matrix, as_rows, is_lazy

# What a reader records of a new fit's columns, beside their number.
COLUMN_ATTRIBUTES = "feature_names_in_", "covariate_names_in_", "families_", "categories_", "frame_library_"


class Reader(NamedTuple):
    """Keywords of its methods name the arrays that belong to the rows, such as `weights`."""

    estimator: Any
    rules: InputRules
    width: int | None  # the columns of the fit, or None for a new fit, which records its own on the estimator

    def check_columns(self, X: Any, width: int) -> None:
        estimator = self.estimator
        X = np.empty((0, width)) if X is None else X
        names = getattr(estimator, "feature_names_in_", None)
        if names is None:
            is_known = type(X) is np.ndarray  # which has no names, and is spared the cost of looking
        else:
            is_known = (
                self.width is not None and nw.dependencies.is_pandas_dataframe(X) and X.columns.tolist() == list(names)
            )
        if not is_known:
            validate_data(estimator, X, reset=self.width is None, skip_check_array=True)
        if self.width is None:
            estimator.n_features_in_ = width
        elif width != self.width:
            name = type(estimator).__name__
            raise ValueError(f"X has {width} features, but {name} is expecting {self.width} features as input.")

    def source(self, X: Any, **arrays: Any) -> Source:
        self.check_arrays(arrays)
        if is_lazy(X):
            rules = self._rules_for(lambda look: of_each_block(look, X, self.rules))
            return self._checked(DaskBlocks(X, arrays, rules))
        if is_on_disk(X):
            return self._read_blocks(Slices(X, arrays))
        return self._in_memory(X, arrays)

    def blocks(self, blocks: Any) -> Source:
        source = self._read_blocks(blocks)
        self.check_arrays({name: frame for name, frame in source.first_frames.items() if name != "X"})
        return source

    def _read_blocks(self, blocks: Any) -> BlockSource:
        return self._checked(Blocks(blocks, self._rules_for(lambda look: map(look, unchecked_tables(blocks)))))

    def source_or_blocks(self, X: Any, sample_weight: Any, **arrays: Any) -> Source:
        if not is_block_source(X):
            return self.source(X, weights=sample_weight, **arrays)
        return self._blocks_alone(X, {"sample_weight": sample_weight, **arrays})

    def rows_or_blocks(self, purpose: str, X: Any, **arrays: Any) -> Source:
        """For a `purpose` whose rows may be parted only where the user has."""
        return self._blocks_alone(X, arrays) if is_block_source(X) else self.rows(purpose, X, **arrays)

    def _blocks_alone(self, blocks: Any, arrays: Given) -> Source:
        for name, values in arrays.items():
            if values is not None:
                raise ValueError(
                    f"{name} cannot go with a source of blocks. Make each block a dict, with X and {name}."
                )
        return self.blocks(blocks)

    def rows(self, purpose: str, X: Any, **arrays: Any) -> Rows:
        """For a `purpose` that needs them all at once."""
        self.check_arrays(arrays)
        if is_lazy(X) or (is_on_disk(X) and not isinstance(X, np.ndarray)):
            raise ValueError(f"{purpose} needs X in memory or memory-mapped, not in HDF5, Zarr or Dask.")
        return self._in_memory(np.asarray(X) if isinstance(X, np.memmap) else X, arrays)

    def matrix(self, X: Any) -> Any:
        """Its values are not checked yet."""
        if isinstance(X, Coded):
            self.estimator._publish(X.codebook.attributes() | {"n_features_in_": X.shape[1]})
            return X.values
        read = X if self.rules.families is None or is_lazy(X) else read_table(X)  # once, to survey and to encode
        x = as_matrix(read, self._rules_for(lambda look: [look(read)]))
        self.check_columns(X, x.shape[1])
        return x

    def _rules_for(self, look_at_blocks: Callable[[Callable[[Any], Survey]], Iterable[Survey]]) -> InputRules:
        """A new fit to a table first makes its codebook, and records that on the estimator."""
        families = self.rules.families
        if families is None or self.width is not None:
            return self.rules
        codebook = codebook_from(families, look_at_blocks(partial(survey, families)))
        self.estimator._publish(codebook.attributes())
        return self.rules._replace(codebook=codebook)

    def check_arrays(self, arrays: Given) -> None:
        self.rules.require_known(arrays)
        if "covariates" not in self.rules.arrays:
            return
        names = [str(name) for name in getattr(arrays.get("covariates"), "columns", ())]
        fitted_names = getattr(self.estimator, "covariate_names_in_", [])
        if self.width is None:
            self.estimator.covariate_names_in_ = names
        elif names and fitted_names and names != fitted_names:
            raise ValueError(f"The covariates are {names}, but those of the fit were {fitted_names}.")

    def _checked(self, source: BlockSource) -> BlockSource:
        self.check_columns(source.first_frames.get("X"), source.summary.n_features)
        return source

    def _in_memory(self, X: Any, arrays: Given) -> Rows:
        rows = as_rows(self.matrix(X), self.rules, arrays)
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

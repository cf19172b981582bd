"""Turning data as users hold it into `Rows`, or into an error that names the cause."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ..kernels.chains.stretches import BEGINS, CONTINUES
from ..kernels.fields import Named
from .codebook import Codebook
from .source import Array, Rows, Source

LARGEST = 1e150  # sums of squares overflow beyond this
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)

Given = dict[str, Any]  # arrays that belong to rows, by name and as the user holds them. None is no array


class InputRules(NamedTuple):
    """What an estimator accepts."""

    sparse: bool = False
    missing: bool = False
    missing_advice: str = "Only GaussianMixture(missing='marginalize') takes missing values."
    largest: float = np.inf
    check_support: Callable[[Any], None] | None = None
    n_jobs: int | None = None
    any_order: bool = False  # whether a block's rows may be reordered, as they may for a fit
    arrays: tuple[str, ...] = ()  # those beside the weights that may belong to the rows
    families: Any = None  # the setting from which a new fit makes a codebook, if X may hold more than numbers
    codebook: Codebook | None = None

    @property
    def is_sequential(self) -> bool:
        return "lengths" in self.arrays

    def require_known(self, arrays: Given) -> None:
        for name in arrays.keys() - {"weights", *self.arrays}:
            known = list(self.arrays) if self.is_sequential else ["sample_weight", *self.arrays]
            raise TypeError(f"{name!r} is not one of the arrays that this takes beside X: {known}.")


def is_lazy(X: Any) -> bool:
    """Whether X is a Dask collection, or wraps one."""
    return type(X) is not np.ndarray and hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


def require_numbers(X: Any) -> None:
    """Times and categories would convert, but a missing time becomes -9e18, and codes are no scale."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        for name, dtype in frame.schema.items():
            if dtype.is_temporal() or (dtype == nw.Object and _has_times(frame.get_column(name).to_numpy())):
                raise ValueError(f"Column {name!r} holds times: convert them to numbers, in a unit of your choice.")
            if dtype in (nw.Categorical, nw.Enum):
                raise ValueError(f"Column {name!r} holds categories: drop it, or convert it if they are quantities.")
    elif isinstance(X, np.ndarray) and (X.dtype.kind in "mM" or (X.dtype == object and _has_times(X))):
        raise ValueError("X holds times: convert them to numbers, in a unit of your choice.")


def _has_times(objects: Array) -> bool:
    return not {np.datetime64, np.timedelta64}.isdisjoint(map(type, objects.flat))


def _unmasked(values: Any, fill: float) -> Any:
    return np.where(values.mask, fill, values.data) if isinstance(values, np.ma.MaskedArray) else values


def _plain_floats(X: Any) -> Array | None:
    """An array or a pandas frame of NumPy's own numbers needs none of the checks, which outlast a small prediction."""
    if type(X) is np.ndarray:
        dtypes = {X.dtype}
    elif nw.dependencies.is_pandas_dataframe(X):
        dtypes = set(X.dtypes.tolist())
    else:
        return None
    if X.ndim != 2 or not X.size or not all(isinstance(each, np.dtype) and each.kind in "biuf" for each in dtypes):
        return None
    dtype = np.float32 if np.result_type(*dtypes) == np.float32 else np.float64
    return X.astype(dtype, copy=False) if type(X) is np.ndarray else X.to_numpy(dtype)


def as_matrix(X: Any, rules: InputRules, allow_empty: bool = False) -> Any:
    """A 2-D array of native floats, which is X itself if it can be, or a CSR matrix."""
    if rules.codebook is None and (floats := _plain_floats(X)) is not None:
        return floats
    if is_lazy(X):
        raise ValueError("This Dask collection would be gathered. Only fit, score and prediction take Dask data.")
    if rules.codebook is not None:
        return rules.codebook.encoded(X, allow_empty)
    if isinstance(X, list | tuple):
        X = np.asarray([_unmasked(row, np.nan) for row in X])
    elif hasattr(X, "__array__") and hasattr(X, "dtype") and not isinstance(X, np.ndarray):
        X = np.asarray(X)
    require_numbers(X)
    X = _unmasked(X, np.nan)
    if isinstance(X, np.ndarray):
        X = X.astype(object if X.dtype.kind in "SU" else X.dtype.newbyteorder("="), copy=False)
    X = check_array(
        X,
        accept_sparse="csr" if rules.sparse else False,
        dtype=np.float64 if sparse.issparse(X) else _FLOATS,
        ensure_all_finite=False,
        ensure_min_samples=0 if allow_empty else 1,
        input_name="X",
    )
    if not sparse.issparse(X):
        return np.asarray(X)
    X = sparse.csr_array(X)
    X.check_format()  # the kernel trusts the indices
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_weights(sample_weight: Any, n_rows: int) -> Array:
    weights = np.asarray(_unmasked(sample_weight, np.nan), dtype=float)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not np.isfinite(weights.sum()):
        raise ValueError("sample_weight contains NaN or infinity, or its sum overflows.")
    if weights.min(initial=0) < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}.")
    return weights


def as_labels(labels: Any, n_rows: int, n_components: int) -> Array:
    known = as_row_array("labels", _unmasked(labels, -1.0), n_rows)
    if known.ndim > 1 or known.dtype.kind not in "iuf" or not np.isin(known, np.arange(-1, n_components)).all():
        raise ValueError(f"labels must be whole numbers from 0 to {n_components - 1}, or -1 for unknown.")
    return known.astype(np.int64)


def as_entries(lengths: Any, n_rows: int) -> Array:
    """Which rows begin a sequence. With no `lengths` there is one."""
    counts = np.atleast_1d(_unmasked(n_rows if lengths is None else lengths, np.nan))
    if counts.ndim > 1 or counts.dtype.kind not in "iuf" or (counts != np.rint(counts)).any():
        raise ValueError(f"lengths must be a list of whole numbers, but is {reprlib.repr(lengths)}.")
    if n_rows and counts.min(initial=1) < 1:
        raise ValueError(f"lengths must all be at least 1, but lengths[{counts.argmin()}] is {counts.min()}.")
    if counts.sum(dtype=float) != n_rows:
        raise ValueError(f"lengths add up to {counts.sum(dtype=float):.0f}, but X has {n_rows} rows.")
    counts = counts[counts > 0].astype(np.int64)
    entries = np.full(n_rows, CONTINUES, np.int8)
    entries[counts.cumsum() - counts] = BEGINS
    return entries


def inspect_values(x: Any, rules: InputRules) -> tuple[float, bool]:
    """The largest magnitude, and whether any cell is NaN."""
    values = x.data if sparse.issparse(x) else x
    if not values.size:
        return 0.0, False
    magnitude = max(float(values.max()), -float(values.min()))
    missing = magnitude != magnitude
    if missing and not rules.missing:
        raise ValueError(f"X contains NaN. {rules.missing_advice}")
    if missing:
        magnitude = max(float(np.fmax.reduce(x, None, initial=0)), -float(np.fmin.reduce(x, None, initial=0)))
    if magnitude == np.inf:
        raise ValueError("X contains infinity.")
    if magnitude > rules.largest:
        raise ValueError(f"X holds a value of magnitude {magnitude:.3g}, too large to square. Rescale the data.")
    if rules.check_support:
        rules.check_support(x)
    return magnitude, missing


def as_row_array(name: str, values: Any, n_rows: int) -> Array:
    """Check one of the arrays that belong to rows."""
    if name == "weights":
        return as_weights(values, n_rows)
    array = np.asarray(values) if name == "labels" else _as_numbers(name, values, n_rows)
    if array.shape[:1] != (n_rows,):
        raise ValueError(f"{name} has shape {array.shape}, but X has {n_rows} rows.")
    return array


def _as_numbers(name: str, values: Any, n_rows: int) -> Array:
    """Covariates are a matrix, and anything else a vector. One number serves for every row."""
    if np.ndim(values) == 0:
        values = np.full(n_rows, values)
    if np.ndim(values) == 1:
        values = values.to_frame() if hasattr(values, "to_frame") else np.ma.asarray(values)[:, None]
    try:
        matrix = as_matrix(values, InputRules(), allow_empty=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers. {error}") from error
    if not (abs(matrix) <= LARGEST).all():
        raise ValueError(f"{name} contains NaN, infinity, or a value too large to square.")
    if name != "covariates" and matrix.shape[1] > 1:
        raise ValueError(f"{name} must have one number for each row, but has shape {matrix.shape}.")
    return (matrix if name == "covariates" else matrix[:, 0]).astype(float, copy=False)


def checked_arrays(arrays: Given, n_rows: int) -> Named:
    return {name: as_row_array(name, values, n_rows) for name, values in arrays.items() if values is not None}


def as_rows(x: Any, rules: InputRules, arrays: Given | None = None, index: int = 0) -> Rows:
    """Check the values of a matrix from `as_matrix`, and the arrays that go with its rows."""
    magnitude, has_missing = inspect_values(x, rules)
    arrays = arrays or {}
    if not rules.is_sequential:
        one_set = {name: values[None] for name, values in checked_arrays(arrays, x.shape[0]).items()}
    elif arrays.get("weights") is None:
        one_set = {"entries": as_entries(arrays.get("lengths"), x.shape[0])[None]}
    else:
        raise ValueError("sequences take no sample_weight. A block with lengths is a dict of X and lengths.")
    x = x[None] if isinstance(x, np.ndarray) else x
    return Rows.summarised(x, one_set, magnitude, has_missing, rules.n_jobs, index)


def _observed(rows: Rows) -> Array:
    return (~np.isnan(rows.x) & (rows.row_weights()[..., None] > 0)).any(axis=1)


def require_observed(source: Source) -> None:
    unseen = np.flatnonzero(~np.any(list(source.map(_observed)), axis=0).all(axis=0))
    if len(unseen):
        raise ValueError(f"Columns {unseen.tolist()} are NaN in every row, so nothing can be learnt about them.")


def grouped_by_pattern(rows: Rows) -> tuple[Rows, Array]:
    """A copy of one set, with rows that miss the same columns side by side, and the order that does it."""
    order = np.lexsort(np.packbits(np.isnan(rows.x[0]), axis=1).T[::-1])
    return rows.take(order), order

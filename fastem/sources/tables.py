"""The columns of a table as people hold it: a frame, an array or a list of rows, with values of any type."""

from collections.abc import Hashable
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .source import Array


class Column(NamedTuple):
    """Numbers, or codes for `levels`. A missing cell is NaN."""

    name: Hashable
    values: Array
    levels: list[Any] | None = None
    is_ordered: bool = False  # whether the levels are in an order that the user chose


class Table(NamedTuple):
    columns: list[Column]
    library: str | None  # whose frame it was, if any

    @property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(column.name for column in self.columns)


def as_frame(X: Any) -> nw.DataFrame | None:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def as_cells(X: Any) -> Array:
    """A matrix of numbers or objects, in which masked cells are missing."""
    if sparse.issparse(X):
        raise TypeError("X is sparse, but a table must be dense.")
    cells = np.array(X, object) if isinstance(X, list | tuple) else np.asanyarray(X)
    if cells.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has shape {cells.shape}. Reshape your data.")
    if cells.dtype.kind in "mM":
        raise ValueError("X holds times: convert them to numbers, or to categories.")
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if not cells.shape[1]:
        raise ValueError(f"X has 0 feature(s) (shape={cells.shape}) while a minimum of 1 is required.")
    if np.ma.is_masked(cells):
        return np.where(
            np.ma.getmaskarray(cells), np.nan, np.asarray(cells, None if cells.dtype.kind in "iuf" else object)
        )
    return np.asarray(cells)


def read_table(X: Any) -> Table:
    """The columns of an array are named by their positions."""
    if isinstance(X, Table):
        return X
    frame = as_frame(X)
    if frame is not None:
        return Table([_from_series(name, frame.get_column(name)) for name in frame.columns], str(frame.implementation))
    cells = as_cells(X)
    if cells.dtype.kind in "iuf":
        return Table([Column(j, values) for j, values in enumerate(np.ascontiguousarray(cells.T, float))], None)
    return Table([_from_objects(j, values.tolist()) for j, values in enumerate(cells.T)], None)


def _from_series(name: Hashable, series: nw.Series) -> Column:
    dtype = series.dtype
    if dtype.is_temporal():
        raise ValueError(f"Column {name!r} holds times: convert them to numbers, or to categories.")
    if dtype == nw.Boolean:
        return Column(name, series.cast(nw.Float64).to_numpy(), [False, True])
    if dtype.is_numeric():
        return Column(name, series.cast(nw.Float64).to_numpy())
    if dtype == nw.Enum or (dtype == nw.Categorical and nw.dependencies.is_pandas_like_series(series.to_native())):
        return _coded(name, series.to_list(), series.cat.get_categories().to_list())._replace(is_ordered=True)
    return _from_objects(name, series.to_list())


def _is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA, which does not know if it equals itself."""
    is_itself = value == value
    return value is None or not isinstance(is_itself, bool | np.bool_) or not is_itself


def _from_objects(name: Hashable, values: list[Any]) -> Column:
    try:
        distinct = [value for value in dict.fromkeys(values) if not _is_missing(value)]
    except TypeError as error:
        raise TypeError(f"Column {name!r} holds a value that is neither a string nor a number: {error}.") from error
    column = _coded(name, values, distinct)
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in distinct):
        return Column(name, numbers_of(column))
    return column


def _coded(name: Hashable, values: list[Any], distinct: list[Any]) -> Column:
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    return Column(name, np.array(list(map(codes.get, values)), float), list(map(_plain, distinct)))


def _plain(level: Any) -> Any:
    """A level that can be saved. An interval or a date becomes its text."""
    level = level.item() if isinstance(level, np.number | np.bool_ | np.str_) else level
    return level if isinstance(level, str | int | float) else str(level)


def looked_up(table: Any, codes: Array, missing: Any) -> Array:
    """table[codes], where a code may be NaN."""
    return np.append(table, missing)[np.where(codes == codes, codes, -1).astype(np.intp)]


def numbers_of(column: Column) -> Array:
    if column.levels is None:
        return column.values
    for level in column.levels:
        if not isinstance(level, Real):
            raise ValueError(f"Column {column.name!r} must hold numbers, but has {level!r}.")
    return looked_up(np.array(column.levels, float), column.values, np.nan)


def factorised(column: Column) -> tuple[list[Any], Array]:
    """The levels that occur in any column, and each cell's place among them, or -1."""
    values = column.values
    is_present = values == values
    present = values if is_present.all() else values[is_present]
    whole = present.astype(np.intp)
    if len(whole) and whole.min() >= 0 and whole.max() <= len(whole) and (whole == present).all():
        occurs = np.bincount(whole) > 0  # which is far quicker than sorting
        distinct = np.flatnonzero(occurs)
        places = (occurs.cumsum() - 1)[whole]
    else:
        distinct, places = np.unique(present, return_inverse=True)
    if present is not values:
        codes = np.full(len(values), -1)
        codes[is_present] = places
        places = codes
    if column.levels is not None:
        return [column.levels[int(code)] for code in distinct], places
    return [int(value) if float(value).is_integer() else value for value in distinct.tolist()], places


def as_table(columns: dict[Hashable, Array], library: str | None) -> Any:
    """A frame of this library, or else an array."""
    if library is not None:
        lists = {name: values.tolist() if values.dtype == object else values for name, values in columns.items()}
        return nw.from_dict(lists, backend=library).to_native()  # type: ignore[arg-type]
    return np.column_stack(list(columns.values()))


def with_cells(X: Any, fills: dict[int, tuple[Array, Array]]) -> Any:
    """A copy of X, in which some columns have new values in some rows."""
    frame = as_frame(X)
    if frame is None:
        cells = as_cells(X).copy()
        for j, (rows, values) in fills.items():
            cells[rows, j] = values
        return cells
    names = frame.columns
    filled = []
    for j, (rows, values) in fills.items():
        series = frame.get_column(names[j])
        if values.dtype == float and series.dtype != nw.Object and not series.dtype.is_float():
            series = series.cast(nw.Float64)
        elif values.dtype == object and series.is_null().all():  # its type then says nothing
            series = nw.new_series(series.name, values.tolist(), backend=frame.implementation)
            rows = rows[:0]
        filled.append(series.scatter(rows.tolist(), values.tolist()) if len(rows) else series)
    return (frame.with_columns(*filled) if filled else frame).clone().to_native()

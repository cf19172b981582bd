"""Named arrays that lie end to end in a flat row. Python packs and unpacks them, and kernels see them by name."""

import functools
import math
from collections import namedtuple
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import types
from numba.np.arrayobj import populate_array

from .jit import lowers
from .memory import addresses

Array = np.ndarray
Shapes = dict[str, tuple[int, ...]]
Named = dict[str, Array]  # each array has a leading axis, with an entry for each mixture of a batch
MOST_AXES = 3  # a matrix for each component


class Layout:
    """Where each field lies in a row of one dtype."""

    def __init__(self, shapes: Shapes, dtype: Any = float) -> None:
        self.shapes = shapes
        self.dtype = np.dtype(dtype)
        self.record = np.dtype([(name, dtype, shape) for name, shape in shapes.items()])
        self.size = self.record.itemsize // self.dtype.itemsize

    def records(self, rows: Array) -> Any:
        """Rows (mixtures, size) as a structured array, which gives a view of any field by name."""
        if rows.flags.c_contiguous:  # `view` checks the fields in Python, which takes three times as long
            return np.ndarray(len(rows), self.record, rows)
        return rows.view(self.record)[:, 0]

    def unpack(self, rows: Array) -> Named:
        records = self.records(rows)
        return {name: records[name] for name in self.shapes}

    def pack(self, fields: Mapping[str, Any], count: int | None = None) -> Array:
        """So many rows (count, size), by default as the first field has. The fields broadcast."""
        rows = np.empty((count or len(fields[next(iter(self.shapes))]), self.size), self.dtype)
        records = self.records(rows)
        for name in self.shapes:
            records[name] = fields[name]
        return rows

    def table(self) -> Array:
        """Each field's start and shape, for `view`."""
        table = np.zeros((len(self.shapes), 1 + MOST_AXES), np.int64)
        start = 0
        for entry, shape in zip(table, self.shapes.values(), strict=True):
            entry[: 1 + len(shape)] = start, *shape
            start += math.prod(shape)
        return table


def record_class(shapes: Shapes) -> Any:
    """The named tuple in which a kernel gets these fields. Only their names and numbers of axes matter."""
    return _record_class(tuple(shapes), tuple(map(len, shapes.values())))


@functools.cache
def _record_class(names: tuple[str, ...], axes: tuple[int, ...]) -> Any:
    # The class's name goes into the symbols of compiled code, so it must tell records apart.
    return type("_".join(names), (namedtuple("Fields", names),), {"axes": axes})


def view(record: Any, row: Array, table: Array) -> Any:
    """One mixture's fields, as a record of arrays that share the row's memory."""
    shapes = [entry[1 : 1 + axes] for entry, axes in zip(table, record.axes, strict=False)]
    starts = table[:, 0]
    return record(*(row[at : at + shape.prod()].reshape(shape) for at, shape in zip(starts, shapes, strict=False)))


@lowers(view)
def _(record: Any, row: Any, table: Any) -> Any:
    fields = [row.copy(ndim=axes, layout="C") for axes in record.instance_class.axes]
    result = types.BaseTuple.from_types(fields, record.instance_class)

    def emit(context: Any, builder: Any, _: Any, row_value: Any, table_value: Any) -> Any:
        zero = context.get_constant(types.intp, 0)
        entry = addresses(context, builder, (table, types.intp, types.intp), (table_value, zero, zero))
        flat = context.make_array(row)(context, builder, row_value)
        arrays = []
        for i, field in enumerate(fields):
            start, *shape = (builder.load(entry(i, j)) for j in range(1 + field.ndim))
            strides = [zero.type(row.dtype.bitwidth // 8)]
            for length in reversed(shape[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            array = context.make_array(field)(context, builder)
            populate_array(array, builder.gep(flat.data, [start]), shape, strides[: field.ndim], flat.itemsize, None)
            arrays.append(array._getvalue())
        return context.make_tuple(builder, result, arrays)

    return result, emit

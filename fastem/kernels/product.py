"""Two kernels side by side: components whose columns fall into two groups, independent within each component."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from .fields import Named, Shapes, record_class
from .jit import Function, bind, hook, inlined, inner, lowers
from .kernel import Hooks, Kernel, Record, Tile, retiled
from .tiles import Array

LeftParameters = RightParameters = LeftSums = RightSums = left = right = hook


def _part(record: Any, whole: Record, is_left: bool) -> Record:
    """One part's own fields."""
    side = "left" if is_left else "right"
    return record(*(getattr(whole, f"{side}_{name}") for name in record._fields))


@lowers(_part)
def _(record: Any, whole: Any, is_left: Any) -> Any:
    side = "left" if is_left.literal_value else "right"
    places = [whole.fields.index(f"{side}_{name}") for name in record.instance_class._fields]
    result = types.BaseTuple.from_types([whole[place] for place in places], record.instance_class)

    def emit(context: Any, builder: Any, _: Any, value: Any, __: Any) -> Any:
        return context.make_tuple(builder, result, [builder.extract_value(value, place) for place in places])

    return result, emit


@inlined
def _tiles(p: Record, tile: Tile) -> tuple[Tile, Tile]:
    """Each part's own columns and spare rows. The right one adds to what the left one wrote."""
    columns, spare_rows, _ = p.boundary.shape
    return (
        retiled(tile, tile.x[:columns], tile.before, tile.joint, tile.spare[:spare_rows]),
        retiled(tile, tile.x[columns:], tile.joint, tile.joint, tile.spare[spare_rows:]),
    )


def prepare(p: Record, tile: Tile) -> None:
    left_tile, right_tile = _tiles(p, tile)
    left(_part(LeftParameters, p, True), left_tile)
    right(_part(RightParameters, p, False), right_tile)


def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    left_tile, right_tile = _tiles(p, tile)
    left(_part(LeftParameters, p, True), left_tile, first, last)
    right(_part(RightParameters, p, False), right_tile, first, last)


def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    left_tile, right_tile = _tiles(p, tile)
    left(_part(LeftParameters, p, True), left_tile, first, last, _part(LeftSums, sums, True))
    right(_part(RightParameters, p, False), right_tile, first, last, _part(RightSums, sums, False))


def accumulate_shared(p: Record, tile: Tile, weight: Array, sums: Record) -> None:
    left_tile, right_tile = _tiles(p, tile)
    left(_part(LeftParameters, p, True), left_tile, weight, _part(LeftSums, sums, True))
    right(_part(RightParameters, p, False), right_tile, weight, _part(RightSums, sums, False))


def side_by_side(left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
    """The two parts' fields, under the names that they have in the product."""
    return {f"left_{name}": left[name] for name in left} | {f"right_{name}": right[name] for name in right}


def of_side(side: str, fields: Named) -> Named:
    """The reverse, for "left" or "right"."""
    return {name.removeprefix(f"{side}_"): fields[name] for name in fields if name.startswith(f"{side}_")}


@dataclass(frozen=True)
class Product(Kernel):
    """Neither part's density is the whole log joint, so no distance is given up."""

    left: Kernel
    right: Kernel
    left_columns: int

    @property
    def name(self) -> str:
        return f"Product_{self.left.name}_{self.right.name}"

    @property
    def gathers(self) -> bool:  # type: ignore[override]
        return self.left.gathers and self.right.gathers

    def hooks(self) -> Hooks:
        records = {
            "LeftParameters": record_class(self.left.parameters(1, 1)),
            "RightParameters": record_class(self.right.parameters(1, 1)),
            "LeftSums": record_class(self.left.sums(1, 1)),
            "RightSums": record_class(self.right.sums(1, 1)),
        }

        def of_both(function: Function) -> Function:
            left, right = (getattr(part.hooks(), function.__name__) for part in (self.left, self.right))
            return inner(bind(function, self.name, left=left, right=right, **records))

        return Hooks(of_both(log_density), of_both(accumulate), of_both(prepare), of_both(accumulate_shared))

    def _of_both(self, method: str, k: int, d: int) -> tuple[Any, Any]:
        return getattr(self.left, method)(k, self.left_columns), getattr(self.right, method)(k, d - self.left_columns)

    def parameters(self, k: int, d: int) -> Shapes:
        boundary = self.left_columns, self.left.spare_rows(k, self.left_columns), 0  # its shape is all that it holds
        return {"boundary": boundary} | side_by_side(*self._of_both("parameters", k, d))

    def sums(self, k: int, d: int) -> Shapes:
        return side_by_side(*self._of_both("sums", k, d))

    def write(self, inputs: Named) -> Named:
        fields = side_by_side(self.left.write(of_side("left", inputs)), self.right.write(of_side("right", inputs)))
        return fields | {"boundary": np.empty(0)}

    def read(self, sums: Named, parameters: Named) -> Named:
        counts = {"counts": sums["counts"]}
        left = self.left.read(counts | of_side("left", sums), of_side("left", parameters))
        right = self.right.read(counts | of_side("right", sums), of_side("right", parameters))
        return counts | side_by_side(left, right)

    def work(self, d: int) -> float:
        return self.left.work(self.left_columns) + self.right.work(d - self.left_columns)

    def spare_rows(self, k: int, d: int) -> int:
        return sum(self._of_both("spare_rows", k, d))

    def spare_numbers(self, k: int, d: int) -> int:
        return max(self._of_both("spare_numbers", k, d))

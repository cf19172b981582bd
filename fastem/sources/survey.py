"""One look at a table's columns, block by block, to decide each one's family and find its categories."""

from collections.abc import Hashable, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .codebook import Codebook
from .tables import Column, factorised, read_table

MOST_WHOLE_LEVELS = 10  # distinct whole numbers that are taken for categories
FEWEST_ROWS = 30  # in fewer, a column whose values all differ may be anything
IDENTIFYING = 0.9  # the share of distinct values, above which words cannot be categories


class Sighting(NamedTuple):
    """What some rows show of one column."""

    name: Hashable
    n_cells: int  # that are not missing
    levels: list[Any] | None  # None for numbers that will not be categories
    is_numeric: bool = False
    is_ordered: bool = False
    is_whole: bool = False
    is_serial: bool = False  # whether the numbers are whole and all differ, and rise or leave few gaps
    low: float = np.inf
    high: float = -np.inf
    sums: tuple[float, float] = (0.0, 0.0)  # of the numbers and their squares

    def merged(self, other: "Sighting") -> "Sighting":
        if not (self.n_cells and other.n_cells):
            return self if self.n_cells else other
        if self.is_numeric != other.is_numeric and None in (self.levels, other.levels):
            raise ValueError(f"Column {self.name!r} holds numbers in some blocks, and words in others.")
        levels = (
            None if self.levels is None or other.levels is None else list(dict.fromkeys(self.levels + other.levels))
        )
        return Sighting(
            name=self.name,
            n_cells=self.n_cells + other.n_cells,
            levels=levels,
            is_numeric=self.is_numeric and other.is_numeric,
            is_ordered=self.is_ordered and other.is_ordered,
            is_whole=self.is_whole and other.is_whole,
            is_serial=self.is_serial and other.is_serial and (self.high < other.low or other.high < self.low),
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            sums=(self.sums[0] + other.sums[0], self.sums[1] + other.sums[1]),
        )

    def automatic_family(self) -> str:
        """Whole numbers are counts if they reach down to within a standard deviation of 0."""
        n_levels = np.inf if self.levels is None else len(self.levels)
        is_identifier = self.is_serial if self.is_numeric else n_levels > IDENTIFYING * self.n_cells
        if is_identifier and self.n_cells >= FEWEST_ROWS:
            raise ValueError(
                f"Column {self.name!r} looks like an identifier, since its values nearly all differ. "
                "Drop it, or name its family in `families`."
            )
        if not self.is_numeric or (self.is_whole and n_levels <= MOST_WHOLE_LEVELS):
            return "categorical"
        variance = self.sums[1] / self.n_cells - (self.sums[0] / self.n_cells) ** 2
        return "negative_binomial" if self.is_whole and 0 <= self.low <= np.sqrt(max(variance, 0)) else "gaussian"

    def sorted_levels(self) -> tuple[Any, ...]:
        assert self.levels is not None
        return tuple(self.levels if self.is_ordered else sorted(self.levels, key=lambda v: (isinstance(v, str), v)))


class Survey(NamedTuple):
    sightings: list[Sighting]
    library: str | None  # of the frame, if it is one

    def merged(self, other: "Survey") -> "Survey":
        ours, theirs = ([sighting.name for sighting in each.sightings] for each in (self, other))
        if ours != theirs:
            raise ValueError(f"A block's columns are {theirs}, but the first has {ours}.")
        return self._replace(sightings=list(map(Sighting.merged, self.sightings, other.sightings)))


def _asked(families: Any, names: list[Hashable]) -> list[str]:
    """The family that the user named for each column, or "auto". A key is a column's name, or else its position."""
    if not isinstance(families, Mapping):
        return [families] * len(names)
    asked = ["auto"] * len(names)
    for key, family in families.items():
        if key not in names and key not in range(len(names)):
            raise ValueError(f"families names the column {key!r}, which X does not have.")
        asked[names.index(key) if key in names else key] = family
    return asked


def _sighting(column: Column, family: str) -> Sighting:
    values = column.values[column.values == column.values]
    if column.levels is not None or not len(values):
        return Sighting(column.name, len(values), factorised(column)[0], is_ordered=column.is_ordered)
    low = values.min()
    high = values.max()
    if not np.isfinite([low, high]).all():
        raise ValueError(f"Column {column.name!r} contains infinity.")
    is_whole = bool((values == np.floor(values)).all())
    levels = factorised(column)[0] if family == "categorical" or (is_whole and family == "auto") else None
    is_serial = len(levels or ()) == len(values) and (high - low < 2 * len(values) or (np.diff(values) > 0).all())
    if family == "auto" and len(levels or ()) > MOST_WHOLE_LEVELS:
        levels = None
    sums = values.sum(), np.einsum("n,n", values, values)
    return Sighting(column.name, len(values), levels, True, False, is_whole, bool(is_serial), low, high, sums)


def survey(families: Any, X: Any) -> Survey:
    table = read_table(X)
    return Survey(list(map(_sighting, table.columns, _asked(families, list(table.names)))), table.library)


def codebook_from(families: Any, surveys: Iterable[Survey]) -> Codebook:
    sightings, library = reduce(Survey.merged, surveys)
    names = [sighting.name for sighting in sightings]
    if not names:
        raise ValueError("X has no columns.")
    found = []
    levels = []
    for sighting, family in zip(sightings, _asked(families, names), strict=True):
        if not sighting.n_cells:
            raise ValueError(f"Column {sighting.name!r} has no values, so nothing can be learnt about it.")
        found.append(sighting.automatic_family() if family == "auto" else family)
        levels.append(sighting.sorted_levels() if found[-1] == "categorical" else ())
    return Codebook(tuple(names), tuple(found), tuple(levels), library)

"""How a table of mixed columns becomes a matrix of numbers, and back."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .source import LARGEST_COUNT, Array
from .tables import Column, factorised, numbers_of, read_table

FAMILIES = "categorical", "gaussian", "negative_binomial", "poisson"  # in the order of the matrix's columns
COUNT_FAMILIES = FAMILIES[2:]
MOST_NAMED = 5  # unseen categories of one column, in a warning


def require_counts(values: Array, name: str) -> None:
    """NaN passes."""
    is_wrong = (values < 0) | (values > np.floor(values)) | (values >= LARGEST_COUNT)
    if is_wrong.any():
        raise ValueError(f"{name} must hold counts, which are whole and not negative, but has {values[is_wrong][0]:g}.")


class Codebook(NamedTuple):
    """Each of the table's columns has a name, a family, and levels if it is categorical.

    In the matrix, they are sorted by family. The levels of all the columns are numbered end to end, and a missing
    category has the number after the last. Any other missing cell is NaN.
    """

    names: tuple[Hashable, ...]
    families: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]
    library: str | None  # whose frame the table was

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Codebook | None":
        """That of an estimator, if it has one."""
        if "families_" not in attributes:
            return None
        families = attributes["families_"]
        levels = tuple(tuple(attributes["categories_"].get(name, ())) for name in families)
        return cls(tuple(families), tuple(families.values()), levels, attributes.get("frame_library_"))

    def attributes(self) -> dict[str, Any]:
        return {
            "families_": dict(zip(self.names, self.families, strict=True)),
            "categories_": {self.names[j]: list(self.levels[j]) for j in self.positions("categorical")},
            "frame_library_": self.library,
        }

    def positions(self, *families: str) -> list[int]:
        """Those in the table of the matrix's columns, or of some families' alone."""
        return [j for family in families or FAMILIES for j, own in enumerate(self.families) if own == family]

    @property
    def n_levels(self) -> Array:
        """Of each categorical column."""
        return np.array([len(levels) for levels in self.levels if levels], np.int64)

    def first_codes(self) -> list[int]:
        """For each of the table's columns, and then the code of a missing category."""
        return np.cumsum([0, *map(len, self.levels)]).tolist()

    def encoded(self, X: Any, allow_empty: bool = False) -> Array:
        columns = self.columns_of(X)
        x = np.empty((len(columns), len(columns[0].values)))
        if not (x.size or allow_empty):
            raise ValueError("X has 0 rows, but at least 1 is required.")
        *first_codes, missing = self.first_codes()
        unseen = []
        for cells, j in zip(x, self.positions(), strict=True):
            if self.families[j] == "categorical":
                levels, places = factorised(columns[j])
                codes = {level: code for code, level in enumerate(self.levels[j], first_codes[j])}
                cells[:] = np.array([*(codes.get(level, missing) for level in levels), missing])[places]
                if new := [level for level in levels if level not in codes]:
                    unseen.append(f"{', '.join(map(repr, new[:MOST_NAMED]))} in column {self.names[j]!r}")
            else:
                cells[:] = numbers_of(columns[j])
                if self.families[j] in COUNT_FAMILIES:
                    require_counts(cells, f"Column {self.names[j]!r}")
        if unseen:
            warnings.warn(f"Categories that the fit never saw count as missing: {'; '.join(unseen)}.", stacklevel=2)
        return x.T

    def columns_of(self, X: Any) -> list[Column]:
        table = read_table(X)
        names = table.names
        if len(names) != len(self.names):
            raise ValueError(
                f"X has {len(names)} features, but LatentClassMixture is expecting {len(self.names)} features as input."
            )
        if self.library is not None and table.library is not None and names != self.names:
            raise ValueError(f"The columns of X are {list(names)}, but those of the fit were {list(self.names)}.")
        return table.columns

    def decoded(self, j: int, cells: Array) -> Array:
        """The user's values for some cells of the table's column j. A category is its place among that column's own."""
        if self.families[j] != "categorical":
            return cells.astype(np.int64) if self.families[j] in COUNT_FAMILIES else cells
        levels = self.levels[j]
        is_whole = all(type(level) is int for level in levels)
        return np.array(levels, np.int64 if is_whole else object)[cells.astype(np.int64)]


@dataclass(frozen=True)
class Coded:
    """A table that is a matrix already."""

    values: Array
    codebook: Codebook

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

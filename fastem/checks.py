"""Checks of the settings that users pass."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .components.batches import Array
from .components.structure import Structure


class InvalidParameter(ValueError, TypeError):
    """A setting has the wrong value or type. Like scikit-learn's error, it is both kinds."""


class Allowed(NamedTuple):
    words: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(f"{self.words}, or {other.words}", lambda value: self.holds(value) or other.holds(value))


def whole(least: int) -> Allowed:
    return Allowed(f"a whole number from {least} up", lambda value: isinstance(value, Integral) and int(value) >= least)


def one_of(*options: str) -> Allowed:
    return Allowed(" or ".join(map(repr, options)), lambda value: isinstance(value, str) and value in options)


NONE = Allowed("None", lambda value: value is None)
FLAG = Allowed("True or False", lambda value: isinstance(value, bool | np.bool_))
NOT_NEGATIVE = Allowed(
    "a finite number from 0 up", lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf
)
POSITIVE = Allowed("a finite number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < math.inf)
JOBS = NONE | Allowed("a whole number other than 0", lambda value: isinstance(value, Integral) and value != 0)


def check_settings(values: Mapping[str, Any], allowed: Mapping[str, Allowed]) -> None:
    for name, rule in allowed.items():
        if not rule.holds(values[name]):
            raise InvalidParameter(f"{name} must be {rule.words}, but is {values[name]!r}.")


def as_parameter(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def as_points(values: Any, name: str) -> Array:
    """Values of one column, in their own shape. A column (n, 1) becomes (n,)."""
    points: Array = np.ma.filled(np.ma.asarray(values, float), np.nan)
    if np.isnan(points).any():
        raise ValueError(f"{name} contains NaN.")
    return points[:, 0] if points.shape[1:] == (1,) else points


def as_distribution(values: Any, name: str, shape: tuple[int, ...]) -> Array:
    array = as_parameter(values, name, shape)
    if array.min() < 0 or abs(array.sum(axis=-1) - 1).max() > 1e-5:
        raise ValueError(f"{name} must not be negative, and must sum to 1.")
    return array / array.sum(axis=-1, keepdims=True)


def as_definite(values: Any, name: str, structure: Structure) -> Array:
    """Covariances or precisions in their public shape, as a batch of one in the inner shape."""
    public = as_parameter(values, name, structure.public_shape)
    inner = structure.from_public(public)[None]
    if not np.isfinite(structure.form.factorise(inner)[1]).all():
        raise ValueError(f"{name} must be positive definite.")
    if public.ndim > 1 and structure.name != "diag":
        scales = np.sqrt(abs(np.einsum("...ii->...i", public)))
        slack = 1e-4 * scales[..., None] * scales[..., None, :]
        if (abs(public - public.swapaxes(-1, -2)) > slack).any():
            raise ValueError(f"{name} must be symmetric.")
        if (abs(public - structure.to_public(inner)[0]) > slack).any():
            raise ValueError(f"{name} does not have the structure {structure.name}.")
    return inner


def as_positions(columns: Any, names: list[Any]) -> Array:
    """Distinct column positions, from one or more positions or names."""
    d = len(names)
    positions = []
    for column in [columns] if isinstance(columns, str) or not np.iterable(columns) else columns:
        if isinstance(column, str) and column in names:
            positions.append(names.index(column))
        elif isinstance(column, int | np.integer) and not isinstance(column, bool) and -d <= column < d:
            positions.append(int(column) % d)
        else:
            raise ValueError(f"{column!r} is neither the position nor the name of one of the {d} columns.")
    if not positions or len(set(positions)) < len(positions):
        raise ValueError("columns must name at least one column, and none twice.")
    return np.array(positions)

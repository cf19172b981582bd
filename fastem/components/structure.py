"""Covariance structures: their names, their shapes inside and outside the package, and their parameter counts."""

import functools
import math
from typing import NamedTuple

import numpy as np

from . import constrained
from .batches import Array, per_component
from .forms import MATRICES, VARIANCES, Form

NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
CODES = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
ONE_COLUMN_CODES = ("E", "V")
_MATRIX_RULES = {
    "VEE": constrained.proportional,
    "EVE": constrained.shared_axes,
    "VVE": constrained.shared_axes,
    "EEV": constrained.own_axes,
    "VEV": constrained.own_axes,
    "EVV": constrained.equal_volumes,
}


class Structure(NamedTuple):
    """Inside, covariances are variances (k, d), one matrix (1, d, d) or matrices (k, d, d), after a batch axis."""

    name: str  # as the user gave it, which decides the public shape
    code: str  # volume, shape and orientation
    k: int
    d: int
    run: int = 1  # so many components in a row have one covariance between them, of which each holds a copy

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def named(name: str, k: int, d: int) -> "Structure":
        if name in ONE_COLUMN_CODES and d > 1:
            raise ValueError(f"covariance_type={name!r} is for one column, but X has {d}.")
        code = NAMES.get(name, name)
        return Structure(name, code[0] + "II" if d == 1 else code, k, d)

    def unconstrained(self) -> "Structure":
        """The freest structure whose covariances have the same inner shape."""
        return Structure.named("diag" if self.diagonal else "tied" if self.tied else "full", self.k, self.d)

    @property
    def diagonal(self) -> bool:
        return self.code[2] == "I"

    @property
    def form(self) -> Form:
        return VARIANCES if self.diagonal else MATRICES

    @property
    def tied(self) -> bool:
        """Whether several components hold one matrix between them."""
        return self.code == "EEE" and self.k > 1

    @property
    def spherical(self) -> bool:
        return self.code[1] == "I"

    @property
    def shared(self) -> bool:
        """Whether all components have the same covariance."""
        return "V" not in self.code or self.k == 1

    @property
    def linear(self) -> bool:
        """Whether sums and multiples of covariances stay in the structure."""
        return self.code in ("EII", "VII", "EEI", "VVI", "EEE", "VVV")

    @property
    def shape(self) -> tuple[int, ...]:
        if self.diagonal:
            return self.k, self.d
        return 1 if self.tied else self.k, self.d, self.d

    @property
    def public_shape(self) -> tuple[int, ...]:
        k = self.k
        d = self.d
        return {"tied": (d, d), "diag": (k, d), "spherical": (k,)}.get(self.name, (k, d, d))

    def n_numbers(self, has_missing: bool) -> int:
        """In the covariances of a pass. Missing values give each component a matrix of its own, even if it is tied."""
        return self.k * self.d**2 if has_missing and self.tied else math.prod(self.shape)

    def contains(self, other: "Structure") -> bool:
        """Whether it can give any mixture that the other can, so that its best likelihood is at least as high."""
        freedom = "IEV".index
        return self.k >= other.k and all(freedom(a) >= freedom(b) for a, b in zip(self.code, other.code, strict=True))

    def n_parameters(self) -> int:
        copies = {"I": 0, "E": 1, "V": self.k // self.run}
        volumes, shapes, orientations = (copies[letter] for letter in self.code)
        return volumes + shapes * (self.d - 1) + orientations * (self.d * (self.d - 1) // 2)

    def nearest(self, covariances: Array, weights: Array, previous: Array) -> Array:
        """The most likely covariances in the structure, given each component's own."""
        if self.run > 1:
            masses = self.summed_in_runs(weights)
            means = self.summed_in_runs(per_component(weights, covariances) * covariances) / per_component(
                masses, covariances
            )
            return np.where(per_component(masses > 0, covariances), means, covariances)
        if self.code in ("VVV", "EEE", "VVI") or (self.code, self.d) == ("VII", 1):
            return covariances
        return _MATRIX_RULES.get(self.code, constrained.along_axes)(self.code, covariances, weights, previous)

    def summed_in_runs(self, values: Array) -> Array:
        """For each component of (mixtures, k, ...), the sum over its run."""
        return np.add.reduceat(values, np.arange(0, self.k, self.run), axis=1).repeat(self.run, axis=1)

    def to_public(self, values: Array) -> Array:
        """A batch of covariances, precisions or factors, each in the shape that users see."""
        if self.name == "diag":
            return values
        if self.name == "spherical":
            return values[..., 0]
        matrices = MATRICES.from_diagonals(values) if self.diagonal else values
        if self.name == "tied":
            return matrices[:, 0]
        return np.broadcast_to(matrices, (len(values), *self.public_shape))

    def from_public(self, values: Array) -> Array:
        """The reverse, for one mixture."""
        if self.name in ("diag", "spherical"):
            values = values.reshape(self.k, -1)
        else:
            values = values.reshape(1, -1, self.d, self.d)
            values = (MATRICES.diagonals(values) if self.diagonal else values)[0, : self.shape[0]]
        return values if values.shape == self.shape else np.broadcast_to(values, self.shape)

"""The floor under covariances: a small ridge that keeps them invertible, and a bound that rounded columns need."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels.cholesky import is_definite, whitening_factors
from .batches import Array, per_component
from .columns import Columns
from .forms import Form
from .spikes import flat_directions
from .structure import Structure

RIDGE = 1e-7  # of a column's squared local scale: too small to move a fit, and enough to invert one in float64
NEGLIGIBLE = 1e-3  # of a variance: a ridge this small costs an M-step nothing that shows
ALTERNATIONS = 3  # between the bound and the structure, after which little is left to make up by scaling
JITTER = 1e-11  # of its own variances: keeps the widest collinear component invertible


class Floor:
    """For each data set. A number for `reg_covar` is the ridge, and there is then no bound. None follows the columns.

    The bound is a standard deviation of half a column's resolution. That is the spread of rows that are split
    evenly between two neighbouring values, so a component gains nothing by taking the rows of one value.
    """

    def __init__(self, structure: Structure, form: Form, columns: Columns, reg_covar: float | None) -> None:
        self.structure = structure
        self.form = form
        self.automatic = reg_covar is None
        if reg_covar is None:
            ridge = RIDGE * columns.scales**2
            self.resolutions = columns.resolutions
        else:
            ridge = np.full(columns.scales.shape, float(reg_covar))
            self.resolutions = np.zeros(columns.scales.shape)
        bound = self.resolutions / 2
        if structure.spherical:  # one variance serves all columns, so it must not swamp the smallest
            ridge[:] = ridge.min(axis=1, keepdims=True)
            bound[:] = bound.min(axis=1, keepdims=True)
        self.ridge = ridge[:, None]  # (sets, 1, d)
        self.bound = bound[:, None]
        self._largest_ridge = ridge.max()
        self.rounded = np.flatnonzero(bound.any(axis=0))
        self.is_bounded = len(self.rounded) > 0

    @cached_property
    def _added(self) -> Array:
        return self.form.from_diagonals(self.ridge)

    @cached_property
    def _widening(self) -> Array | float:
        if self.structure.diagonal or not self.automatic:
            return 1.0
        return 1 + JITTER * np.eye(self.structure.d)

    def with_ridge(self, covariances: Array, set_index: Array) -> Array:
        widened = covariances * self._widening
        widened += self._added.take(set_index, 0)
        return widened

    def without_ridge(self, covariances: Array, set_index: Array) -> Array:
        return (covariances - self._added.take(set_index, 0)) / self._widening

    def penalties(self, factors: Array, set_index: Array) -> Array | float:
        """What each component's log density gives up, so that adding the ridge is an exact M-step: (mixtures, k or 1).

        It is half a nat for a direction with no other variance. Without it, EM could lower its objective there.
        """
        if np.vdot(factors, factors) * self._largest_ridge < NEGLIGIBLE:  # a quick bound on what follows
            return 0.0
        return np.maximum(flat_directions(self.form, factors, self.ridge.take(set_index, 0)) - NEGLIGIBLE, 0) / 2

    def likeliest(self, covariances: Array, weights: Array, previous: Array, set_index: Array) -> Array:
        """The likeliest covariances that both the structure and the bound allow, given each component's own."""
        found = self.structure.nearest(covariances, weights, previous)
        bounded = self.bounded(found, set_index)
        if self.structure.linear or bounded is found:
            return bounded

        # No formula meets both constraints at once, so a step that would lower the objective is not taken.
        def loss(candidates: Array) -> Array:
            return (weights * self.form.cross_entropies(covariances, self.form.factors(candidates))).sum(axis=1)

        found = self.structure.nearest(self.bounded(covariances, set_index), weights, found)
        found = self.allowed(found, weights, set_index)
        is_worse = loss(previous) < loss(found)
        return np.where(per_component(is_worse[:, None], found), previous, found)

    def allowed(self, covariances: Array, weights: Array, set_index: Array) -> Array:
        """Covariances of the structure, raised to the bound within it. If they meet it, the same array."""
        if self.structure.linear:
            return self.bounded(covariances, set_index)
        for _ in range(ALTERNATIONS):
            bounded = self.bounded(covariances, set_index)
            if bounded is covariances:
                return covariances
            covariances = self.structure.nearest(bounded, weights, covariances)
        return self._scaled_up(covariances, set_index)

    def bounded(self, covariances: Array, set_index: Array) -> Array:
        """The likeliest covariances that are nowhere below the bound. If none is below it, the same array."""
        if not self.is_bounded:
            return covariances
        bound = self.bound.take(set_index, 0)
        if self.structure.diagonal:
            return np.maximum(covariances, bound**2) if (covariances < bound**2).any() else covariances
        below = ~is_definite(covariances - self.form.from_diagonals(bound**2))
        if not below.any():
            return covariances
        mixtures, components = below.nonzero()
        units = bound[mixtures][..., self.rounded]
        precisions, axes = np.linalg.eigh(self._precisions(covariances[below], units))
        lifts = axes * np.sqrt(1 - 1 / np.maximum(precisions, 1))[:, None] * units.swapaxes(1, 2)
        raised = covariances.copy()
        cells = mixtures[:, None, None], components[:, None, None], self.rounded[:, None], self.rounded
        raised[cells] += lifts @ lifts.swapaxes(1, 2)
        return raised

    def _scaled_up(self, covariances: Array, set_index: Array) -> Array:
        """Each mixture's covariances, times the least factor that meets the bound. That keeps any structure."""
        bound = self.bound.take(set_index, 0)
        if self.structure.diagonal:
            precisions = bound**2 / covariances
        else:
            precisions = np.linalg.eigvalsh(self._precisions(covariances, bound[:, :, None, self.rounded]))
        return covariances * per_component(precisions.max(axis=(1, 2), initial=1)[:, None], covariances)

    def _precisions(self, covariances: Array, units: Array) -> Array:
        """The rounded columns' precision matrices, in units of the bound: no eigenvalue may then be above 1."""
        roots = np.nan_to_num(whitening_factors(covariances)[..., self.rounded]) * units
        return roots.swapaxes(-1, -2) @ roots


class VarianceFloor(NamedTuple):
    """The same for independent columns, where a variance is simply raised to the `least`: (sets, 1, d) each."""

    ridge: Array
    least: Array

    @classmethod
    def of(cls, columns: Columns, is_bounded: bool, share: float = RIDGE) -> "VarianceFloor":
        ridge = share * columns.scales[:, None] ** 2
        return cls(ridge, np.maximum(ridge, is_bounded * columns.resolutions[:, None] ** 2 / 4))

    @classmethod
    def none(cls, n_sets: int, d: int) -> "VarianceFloor":
        return cls(np.zeros((n_sets, 1, d)), np.zeros((n_sets, 1, d)))

"""Gaussian components under a conjugate prior that the user gives, with no floor or shrinkage beside it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .batches import Array, Named, per_component
from .columns import Columns
from .gaussian import Gaussian
from .prior import Prior
from .structure import Structure


class PseudoData(NamedTuple):
    """What the prior adds to the rows. Each broadcasts against the parameters of one mixture."""

    means: Array
    mean_rows: Array
    scatter: Array  # a total, in the inner shape of the covariances
    scatter_rows: Array
    about_old_means: bool = False  # whether the covariances are updated first, and then the means


class ConjugateGaussian(Gaussian):
    """Its statistics must say how many "rows" they are averaged over."""

    def __init__(self, structure: Structure, columns: Columns, pseudo: PseudoData, fixed: Collection[str]) -> None:
        super().__init__(structure, columns, 0.0, fixed)
        self.pseudo = pseudo

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        pseudo = self.pseudo
        rows = (statistics["shares"] > 0) * statistics["counts"] * statistics["rows"]
        means = parameters["means"]
        covariances = parameters["covariances"]
        if self.fits_means:
            masses = rows[..., None] + pseudo.mean_rows
            pulled = statistics["means"] + pseudo.mean_rows / masses * (pseudo.means - statistics["means"])
            means = np.where(masses > 0, pulled, means)
        if self.fits_covariances:
            centres = parameters["means"] if pseudo.about_old_means else means
            covariances = self._modes(statistics, rows, centres, means, covariances)
        return {"means": means, "covariances": covariances}

    def _modes(self, statistics: Named, rows: Array, centres: Array, means: Array, previous: Array) -> Array:
        """A component with no rows keeps its covariance."""
        pseudo = self.pseudo
        structure = self.structure
        ones = np.ones(rows.shape)
        scatter = self._squares(statistics["means"] - centres, rows, ones)
        scatter += self._squares(np.sqrt(pseudo.mean_rows) * (means - pseudo.means), ones, ones)
        if structure.tied:
            rows = rows.sum(axis=1, keepdims=True)
        scatter += per_component(rows, scatter) * statistics["scatter"]
        if structure.run > 1:
            scatter = structure.summed_in_runs(scatter)
            rows = structure.summed_in_runs(rows)
        masses = per_component(rows, scatter) + pseudo.scatter_rows
        modes = (scatter + pseudo.scatter) / masses
        if structure.spherical:
            modes = modes.mean(axis=2, keepdims=True)
        return np.where(per_component(rows > 0, scatter) & (masses > 0), modes, previous)

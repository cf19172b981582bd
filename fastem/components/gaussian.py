"""Gaussian components, fitted by maximum likelihood or with shrunken covariances."""

import copy
from collections.abc import Collection
from typing import Self

import numpy as np

from ..kernels.job import Job
from ..sources.source import DataSummary, Rows, Sweepable
from .base import Components
from .batches import Array, Named, blended_counts, per_component, pooled
from .columns import Columns
from .floor import Floor
from .forms import MATRICES, LargeMatrices
from .normals import SINGULAR, Normals
from .prior import Prior
from .shrinkage import CovarianceShrinkage, pseudo_likelihood
from .spikes import find_spikes, flat_directions
from .structure import Structure

LARGE = 128  # columns, from which factorising a matrix costs far more than copying it


class Gaussian(Components):
    """The parameters are "means" and "covariances". The statistics are each component's "means" and "scatter".

    `reg_covar` is added to the variances, and None takes the floor from the columns. What is `fixed` never changes.
    """

    def __init__(
        self, structure: Structure, columns: Columns, reg_covar: float | None, fixed: Collection[str] = ()
    ) -> None:
        k = structure.k
        d = structure.d
        super().__init__(k, d, {"means": (k, d), "covariances": structure.shape})
        self.structure = structure
        self.form = LargeMatrices() if d >= LARGE and not structure.diagonal else structure.form
        self.columns = columns
        self.shared = ("covariances",) if structure.tied else ()
        self.fits_means = "means" not in fixed
        self.fits_covariances = "covariances" not in fixed
        self._set_floor(reg_covar)

    def _set_floor(self, reg_covar: float | None) -> None:
        self.floor = Floor(self.structure, self.form, self.columns, reg_covar)
        if self.fits_covariances:
            self.shrinkage = CovarianceShrinkage(self.structure, self.form, self.floor)

    def with_automatic_floor(self) -> Self:
        if self.floor.automatic:
            return self
        components = copy.copy(self)
        components._set_floor(None)
        return components

    def normals(self, parameters: Named, log_weights: Array, set_index: Array) -> Normals:
        factors, inflation = self.form.factorise(parameters["covariances"])
        return Normals(self.structure, parameters["weights"], log_weights, parameters["means"], factors, inflation)

    def job(self, parameters: Named, log_weights: Array, set_index: Array, summary: DataSummary) -> Job:
        return self.normals(parameters, log_weights, set_index).job(set_index, summary)

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        normals = self.normals(parameters, log_weights, set_index)
        if self.floor.automatic and self.fits_covariances:
            normals.log_weights = log_weights - self.floor.penalties(normals.factors, set_index)
        added = self.floor.ridge.take(set_index, 0)  # what the M-step adds to each variance
        if prior is None:
            return normals.expect(source, set_index, added)
        added = added + self.form.diagonals(prior.targets) * self._pull(parameters["weights"], prior.shares(), added)
        likelihood, moments = normals.expect(source, set_index, added)
        return likelihood + pseudo_likelihood(self.form, normals.factors, prior), moments

    def is_penalised(self, parameters: Named, set_index: Array) -> bool:
        if not self.floor.automatic:
            return False
        return bool(np.any(self.floor.penalties(self.form.factors(parameters["covariances"]), set_index)))

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        shares = statistics["shares"]
        means = statistics["means"]
        scatter = statistics["scatter"]
        if not self.fits_means:
            scatter = scatter + self._squares(means - parameters["means"], np.ones(shares.shape), statistics["counts"])
            means = parameters["means"]
        elif np.count_nonzero(shares) < shares.size:
            means = np.where(shares[..., None] > 0, means, parameters["means"])
        if not self.fits_covariances:
            return {"means": means, "covariances": parameters["covariances"]}
        covariances = self._covariances(scatter, shares, parameters["covariances"], set_index, prior)
        return {"means": means, "covariances": covariances}

    def _covariances(
        self, scatter: Array, shares: Array, previous: Array, set_index: Array, prior: Prior | None
    ) -> Array:
        covariances = self.floor.with_ridge(scatter, set_index)
        if np.count_nonzero(shares) < shares.size and not self.structure.tied:
            covariances = np.where(per_component(shares > 0, covariances), covariances, previous)
        if prior is not None:
            pseudo_shares = prior.shares()
            towards_targets = prior.targets - covariances
            towards_targets *= self._pull(shares, pseudo_shares, covariances)
            covariances += towards_targets
            shares = (shares + pseudo_shares) / (1 + pseudo_shares.sum(axis=1, keepdims=True))
        return self.floor.likeliest(covariances, shares, previous, set_index)

    def _pull(self, shares: Array, pseudo_shares: Array, like: Array) -> Array:
        """The pseudo-rows' part in each covariance."""
        if self.structure.tied:
            shares = shares.sum(axis=1, keepdims=True)
            pseudo_shares = pseudo_shares.sum(axis=1, keepdims=True)
        return per_component(pseudo_shares / (shares + pseudo_shares + 1e-300), like)

    def _squares(self, shifts: Array, factors: Array, counts: Array) -> Array:
        """What shifting each component's mean adds to its scatter, times a factor. Tied components pool theirs."""
        if self.structure.tied:
            return MATRICES.pooled_squares(shifts, factors * counts)
        squares = self.form.squares(shifts)
        squares *= per_component(factors, squares)
        return squares

    def broad(self, set_index: Array) -> Named:
        variances = self.columns.scales[set_index, None].repeat(self.structure.shape[0], axis=1) ** 2
        return {
            "means": self.columns.centres[set_index, None].repeat(self.k, axis=1),
            "covariances": self.form.from_diagonals(variances),
        }

    def coordinates(self, rows: Rows) -> Array:
        x = np.subtract(rows.x, self.columns.centres[:, None], order="C")
        return np.nan_to_num(x, copy=False) if rows.summary.has_missing else x

    def _expect_broadly(self, source: Sweepable, broad: Named, set_index: Array) -> Named | None:
        """As plain Gaussians of any structure, since only the labels decide the moments."""
        even = broad["weights"]
        factors, inflation = self.form.factorise(broad["covariances"])
        normals = Normals(self.structure.unconstrained(), even, np.log(even), broad["means"], factors, inflation)
        return normals.expect(source, set_index, self.floor.ridge[set_index])[1]

    def from_labels(self, rows: Sweepable, set_index: Array, given: Named) -> tuple[Array, Named]:
        moments = self.labelled_statistics(rows, set_index)
        previous = self.broad(set_index)
        if not self.structure.linear:  # the M-step improves on the previous covariances, so they must be near
            whole = self.floor.with_ridge(pooled(moments["scatter"], moments["counts"]), set_index)
            previous["covariances"] = self.floor.bounded(whole, set_index).repeat(self.k, axis=1)
        if not self.fits_means:
            previous["means"][:] = given["means"]
        return moments["shares"], self._first_step(moments, previous, set_index)

    def _first_step(self, moments: Named, previous: Named, set_index: Array) -> Named:
        return self.maximise(moments, previous, set_index, None)

    def work(self) -> float:
        matrices = 0 if self.structure.diagonal else self.structure.shape[0]
        return super().work() + matrices * self.d**2

    def m_step_work(self) -> float:
        matrices = 0 if self.structure.diagonal else self.structure.shape[0]
        return super().m_step_work() + matrices * self.d**3

    def valid(self, parameters: Named) -> Array:
        return self.form.factorise(parameters["covariances"])[1] < SINGULAR

    def make_feasible(self, parameters: Named, set_index: Array) -> None:
        if self.fits_covariances and self.floor.is_bounded:
            covariances = parameters["covariances"]
            covariances[:] = self.floor.allowed(covariances, parameters["weights"], set_index)

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        covariances = proposals["covariances"]
        if self.fits_covariances and self.structure.diagonal:  # or among many, one would always turn negative
            np.maximum(covariances, (plain["covariances"] + self.floor.ridge[set_index]) / 2, out=covariances)
        if self.fits_covariances and not self.structure.linear:
            covariances[:] = self.structure.nearest(covariances, proposals["weights"], plain["covariances"])
        self.make_feasible(proposals, set_index)

    def scales(self, parameters: Named, set_index: Array) -> Named:
        """The root of the Fisher information's diagonal, were the labels known and the columns independent."""
        inverse = self.form.diagonals(parameters["covariances"]) ** -0.5
        root = np.sqrt(parameters["weights"])
        second = self.form.squares(inverse) * 0.7  # the root of a half
        if not self.structure.tied:
            second *= per_component(root, second)
        return {"means": inverse * root[..., None], "covariances": second}

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        if self.structure.shared or not self.fits_covariances:
            return super().spikes(parameters, set_index, prior)
        factors = self.form.factors(parameters["covariances"])

        def distances(mixtures: Array, deviations: Array) -> Array:
            return (self.form.whitened(factors[mixtures], deviations) ** 2).sum(axis=2)

        return find_spikes(parameters, flat_directions(self.form, factors, self.floor.ridge[set_index]), distances)

    def blend(self, old: Named, new: Named, step: Array, parameters: Named) -> Named:
        counts, share = blended_counts(old["counts"], new["counts"], step)
        shift = np.where(share[..., None] == 0, 0, new["means"] - old["means"])
        between = self._squares(shift, share * (1 - share), counts)
        within_share = per_component(step if self.structure.tied else share, between)
        scatter = new["scatter"] - old["scatter"]
        scatter *= within_share
        scatter += old["scatter"]
        scatter += between
        return {"counts": counts, "means": old["means"] + share[..., None] * shift, "scatter": scatter}

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        weights = parameters["weights"]
        covariances = parameters["covariances"]
        if prior is not None:
            pull = self._pull(weights, np.where(weights > 0, prior.shares(), 0), covariances)
            covariances = (covariances - pull * prior.targets) / (1 - pull)
        scatter = self.floor.without_ridge(covariances, set_index)
        return {"counts": weights, "means": parameters["means"], "scatter": scatter}

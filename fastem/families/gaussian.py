"""The Gaussian mixture, fitted by maximum likelihood."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ..kernels import sweep
from ..kernels.launch import Job
from ..sources.source import Rows, Source, Summary
from . import floor
from .family import EMPTY, Array, Family, diagonals, from_diagonals, per_component, pooled, squares
from .floor import Columns
from .normals import SINGULAR, Moments, Normals, factorise
from .spikes import find_spikes
from .structure import Structure

JITTER = 1e-11  # of its own variances: with the default floor, keeps the widest collinear component invertible


class Gaussian(Family):
    """Weights, means and covariances. `reg_covar` is added to the variances; None takes it from the columns."""

    def __init__(
        self,
        structure: Structure,
        columns: Columns,
        reg_covar: float | None,
        fixed: Collection[str] = (),
        **more: tuple[int, ...],
    ) -> None:
        k, d = structure.k, structure.d
        super().__init__(k, d, means=(k, d), covariances=structure.shape, **more)
        self.structure, self.columns, self.fixed = structure, columns, fixed
        self.automatic = reg_covar is None
        ridge = (
            floor.SHARE * columns.scales**2 if reg_covar is None else np.full(columns.scales.shape, float(reg_covar))
        )
        if structure.code[1] == "I":  # one variance serves all columns, so it must not swamp the smallest
            ridge[:] = ridge.min(axis=1, keepdims=True)
        self.ridge = ridge[:, None]

    @cached_property
    def floor(self) -> Array:
        return from_diagonals(self.ridge, self.structure.diagonal)

    @cached_property
    def widening(self) -> Array | float:
        return 1 + JITTER * np.eye(self.d) if self.automatic and not self.structure.diagonal else 1.0

    def normals(self, points: Array, sets: Array) -> Normals:
        weights, means, covariances = self.unpack(points)
        return Normals(weights, means, *factorise(covariances)).within(self.structure)

    def job(self, points: Array, sets: Array, summary: Summary) -> Job:
        return self.normals(points, sets).job(sets, summary)

    def e_step(self, source: Source, points: Array, sets: Array) -> tuple[Array, Moments | None]:
        return self.normals(points, sets).expect(source, sets, self.ridge.take(sets, 0))

    def m_step(self, statistics: Moments, points: Array, sets: Array) -> Array:
        return self.pack(*self.maximise(statistics, self.unpack(points), sets))

    def maximise(self, moments: Moments, old: list[Array], sets: Array) -> tuple[Array, Array, Array]:
        (counts, means, spreads, _), (old_weights, old_means, old_covariances) = moments, old
        if "means" in self.fixed:
            spreads, means = spreads + self.alike(squares(means - old_means, spreads), counts), old_means
        covariances = self.regularised(spreads, sets)
        if np.count_nonzero(empty := counts < EMPTY):
            counts, means = np.where(empty, 0, counts), np.where(empty[..., None], old_means, means)
            if self.structure.shape[0] == self.k:
                covariances = np.where(per_component(empty, covariances), old_covariances, covariances)
        weights = counts / np.add.reduce(counts, 1, keepdims=True)
        return (
            old_weights if "weights" in self.fixed else weights,
            means,
            old_covariances
            if "covariances" in self.fixed
            else self.structure.nearest(covariances, weights, old_covariances),
        )

    def alike(self, values: Array, weights: Array) -> Array:
        """Values for each component, pooled if the components share one covariance matrix."""
        return pooled(values, weights) if self.structure.shape[0] < self.k else values

    def regularised(self, spreads: Array, sets: Array) -> Array:
        return spreads * self.widening + self.floor.take(sets, 0)

    def broad(self, sets: Array) -> list[Array]:
        """Weights, means and covariances that put every component in the middle of the data."""
        variances = self.columns.scales[sets, None].repeat(self.structure.shape[0], axis=1) ** 2
        covariances = from_diagonals(variances, self.structure.diagonal)
        return [
            np.full((len(sets), self.k), 1 / self.k),
            self.columns.centres[sets, None].repeat(self.k, axis=1),
            covariances,
        ]

    def labelled_moments(self, source: Source, sets: Array) -> Moments:
        """The moments of a source whose rows all have known components."""
        weights, means, covariances = self.broad(sets)
        moments = Normals(weights, means, *factorise(covariances)).expect(source, sets, self.ridge[sets])[1]
        assert moments is not None
        return moments

    def from_labels(self, rows: Rows, labels: Array, sets: Array) -> Array:
        moments, (weights, means, covariances) = self.labelled_moments(rows.labelled(labels), sets), self.broad(sets)
        if not self.structure.linear:  # these rules start from the previous covariances
            covariances = self.regularised(pooled(moments.spreads, moments.counts), sets).repeat(self.k, axis=1)
        if "means" in self.fixed:
            means[:] = self.given["means"]
        return self.pack(*self.maximise(moments, [weights, means, covariances], sets))

    def constrain(self, proposals: Array, plain: Array, sets: Array) -> Array:
        if "weights" not in self.fixed:
            super().constrain(proposals, plain, sets)
        if not self.structure.linear and "covariances" not in self.fixed:
            weights, _, covariances, *_ = self.unpack(proposals)
            covariances[:] = self.structure.nearest(covariances, weights, self.unpack(plain)[2])
        return proposals

    def scales(self, points: Array) -> Array:
        """The root of the Fisher information's diagonal, were the labels known and the columns independent."""
        weights, _, covariances, *_ = self.unpack(points)
        inverse, root = diagonals(covariances) ** -0.5, np.sqrt(weights)
        second = squares(inverse, covariances) * 0.7
        second = second * per_component(root, second) if second.shape[1] == self.k else second
        return self.pack(1 / (root + 1e-3), inverse * root[..., None], second)

    def blend(self, points: Array, statistics: Moments, step: float, sets: Array) -> Moments:
        weights, means, covariances, *_ = self.unpack(points)
        spreads = (covariances - self.floor[sets]) / self.widening
        old, new = (1 - step) * weights, step * statistics.counts
        share = new / np.maximum(old + new, 1e-300)
        shift = statistics.means - means
        between = squares(shift, spreads)
        between = self.alike(between * per_component(share * (1 - share), between), old + new)
        spreads += per_component(self.alike(share, old + new), spreads) * (statistics.spreads - spreads) + between
        return Moments(old + new, means + share[..., None] * shift, spreads, statistics.extras)

    def spikes(self, points: Array, sets: Array, summary: Summary) -> Array:
        weights, means, covariances, *_ = self.unpack(points)
        if "covariances" in self.fixed:
            return super().spikes(points, sets, summary)
        rows = np.maximum(summary.totals, summary.counted)[sets]
        return find_spikes(weights, means, covariances, factorise(covariances)[0], self.ridge[sets], rows)

    def valid(self, points: Array) -> Array:
        return super().valid(points) & (factorise(self.unpack(points)[2])[1] < SINGULAR)

    def embed(self, rows: Rows) -> Array:
        x = np.subtract(rows.x, self.columns.centres[:, None], order="C")
        return np.nan_to_num(x, copy=False) if rows.summary.has_gaps else x

    def local_scales(self) -> Array:
        return self.columns.scales

    def work(self, summary: Summary) -> float:
        d, matrices = self.d, 0 if self.structure.diagonal else self.structure.shape[0]
        return self.k * (4 * d + 24) + matrices * d * d

    def nearest_means(self, rows: Rows, sets: Array) -> Array:
        weights, means = np.ones((len(sets), self.k)), np.tile(self.given["means"], (len(sets), 1, 1))
        normals = Normals(weights, means, 1 / self.columns.scales[sets, None].repeat(self.k, axis=1), 1.0)
        return rows.evaluate(normals.job(sets, rows.summary), sweep.LABELS)

    def centred_on(self, points: Array, rows: Rows, seeds: Array) -> Array:
        means, chosen = self.unpack(points)[1], np.take_along_axis(rows.x, seeds[..., None], axis=1)
        means[:] = np.where(np.isnan(chosen), means, chosen)
        return points

    def rough(self) -> "Gaussian":
        return Gaussian(Structure.named("EEI", self.k, self.d), self.columns, None)

    def rows_at_risk(self) -> int:
        return 0 if self.structure.code[:2] in ("EE", "EI") else 30 + 2 * self.d

    def rows_needed(self) -> int:
        return max(64, 6 * self.d) if not self.structure.diagonal else 64

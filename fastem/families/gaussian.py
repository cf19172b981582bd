"""The Gaussian mixture, fitted by maximum likelihood or with shrunken covariances."""

import copy
from collections.abc import Collection

import numpy as np

from ..kernels import sweep
from ..kernels.launch import Job
from ..sources.source import DataSummary, Rows, Source, Sweepable
from .columns import Columns
from .family import EMPTY, Array, Family, blended_counts, diagonals, from_diagonals, per_component, pooled, squares
from .floor import Floor
from .normals import SINGULAR, Moments, Normals, cross_entropies, factorise
from .prior import Prior
from .shrinkage import covariance_support, covariance_targets
from .spikes import find_spikes
from .structure import Structure

ALTERNATIONS = 3  # between the bound and the structure, after which little is left to make up by scaling


class Gaussian(Family):
    """Weights, means and covariances. `reg_covar` is added to the variances; None takes the floor from the columns."""

    def __init__(
        self,
        structure: Structure,
        columns: Columns,
        reg_covar: float | None,
        fixed: Collection[str] = (),
        **more: tuple[int, ...],
    ) -> None:
        k = structure.k
        d = structure.d
        super().__init__(k, d, means=(k, d), covariances=structure.shape, **more)
        self.structure = structure
        self.columns = columns
        self.fixed = fixed
        self.floor = Floor(structure, columns, reg_covar)
        self.shrinkable = "covariances" not in fixed

    def normals(self, parameters: Array, set_index: Array) -> Normals:
        weights, means, covariances = self.unpack(parameters)
        return Normals(weights, means, *factorise(covariances)).within(self.structure)

    def job(self, parameters: Array, set_index: Array, summary: DataSummary) -> Job:
        return self.normals(parameters, set_index).job(set_index, summary)

    def e_step(
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Moments | None]:
        normals = self.normals(parameters, set_index)
        if self.floor.automatic and self.shrinkable:
            normals.log_weights = normals.log_weights - self.floor.penalties(normals.factors, set_index)
        likelihood, moments = normals.expect(source, set_index, self.floor.ridge.take(set_index, 0))
        return (likelihood if prior is None else likelihood + _pseudo_likelihood(normals.factors, prior)), moments

    def is_penalised(self, parameters: Array, set_index: Array) -> bool:
        return self.floor.automatic and bool(
            self.floor.penalties(self.normals(parameters, set_index).factors, set_index).any()
        )

    def m_step(self, statistics: Moments, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:
        return self.pack(*self.maximise(statistics, self.unpack(parameters), set_index, prior))

    def maximise(
        self, moments: Moments, old: list[Array], set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Array, Array]:
        counts, means, scatter, _ = moments
        old_weights, old_means, old_covariances = old
        if "means" in self.fixed:
            scatter = scatter + self.alike(squares(means - old_means, scatter), counts)
            means = old_means
        covariances = self.floor.with_ridge(scatter, set_index)
        if np.count_nonzero(empty := counts < EMPTY):
            counts = np.where(empty, 0, counts)
            means = np.where(empty[..., None], old_means, means)
            if self.structure.shape[0] == self.k:
                covariances = np.where(per_component(empty, covariances), old_covariances, covariances)
        weights = masses = counts / np.add.reduce(counts, 1, keepdims=True)
        if prior is not None:
            shares = prior.shares()
            covariances += self._pull(weights, shares, covariances) * (prior.targets - covariances)
            masses = (weights + shares) / (1 + shares.sum(axis=1, keepdims=True))
        if "covariances" in self.fixed:
            covariances = old_covariances
        else:
            covariances = self._constrained(covariances, masses, old_covariances, set_index)
        return old_weights if "weights" in self.fixed else weights, means, covariances

    def _pull(self, weights: Array, shares: Array, like: Array) -> Array:
        """The pseudo-rows' part in each covariance."""
        if self.structure.shape[0] < self.k:
            weights = weights.sum(axis=1, keepdims=True)
            shares = shares.sum(axis=1, keepdims=True)
        return per_component(shares / (weights + shares + 1e-300), like)

    def _constrained(self, covariances: Array, masses: Array, previous: Array, set_index: Array) -> Array:
        """The likeliest covariances that the structure and the floor allow, given each component's own."""
        found = self.structure.nearest(covariances, masses, previous)
        if not self.floor.is_bounded:
            return found
        allowed = self._allowed(found, masses, set_index)
        if self.structure.linear or allowed is found:
            return allowed
        # No formula meets both constraints at once, so a step that would lower the objective is not taken.
        found = self.structure.nearest(self.floor.bounded(covariances, set_index), masses, previous)
        found = self._allowed(found, masses, set_index)
        new, old = ((masses * cross_entropies(covariances, factorise(c)[0])).sum(axis=1) for c in (found, previous))
        return np.where(per_component((new > old)[:, None], found), previous, found)

    def _allowed(self, covariances: Array, weights: Array, set_index: Array) -> Array:
        """Covariances of the structure, raised to the floor's bound within it. If they meet it, the same array."""
        if self.structure.linear:
            return self.floor.bounded(covariances, set_index)
        for _ in range(ALTERNATIONS):
            bounded = self.floor.bounded(covariances, set_index)
            if bounded is covariances:
                return covariances
            covariances = self.structure.nearest(bounded, weights, covariances)
        return self.floor.scaled_up(covariances, set_index)

    def alike(self, values: Array, weights: Array) -> Array:
        """Values for each component, pooled if the components share one covariance matrix."""
        return pooled(values, weights) if self.structure.shape[0] < self.k else values

    def broad(self, set_index: Array) -> list[Array]:
        """Weights, means and covariances that put every component in the middle of the data."""
        variances = self.columns.scales[set_index, None].repeat(self.structure.shape[0], axis=1) ** 2
        covariances = from_diagonals(variances, self.structure.diagonal)
        return [
            np.full((len(set_index), self.k), 1 / self.k),
            self.columns.centres[set_index, None].repeat(self.k, axis=1),
            covariances,
        ]

    def labelled_moments(self, source: Source, set_index: Array) -> Moments:
        """The moments of a source whose rows all have known components."""
        weights, means, covariances = self.broad(set_index)
        moments = Normals(weights, means, *factorise(covariances)).expect(
            source, set_index, self.floor.ridge[set_index]
        )[1]
        assert moments is not None
        return moments

    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        moments = self.labelled_moments(rows.labelled(labels), set_index)
        weights, means, covariances = self.broad(set_index)
        if not self.structure.linear:  # these rules start from the previous covariances
            covariances = self.floor.with_ridge(pooled(moments.scatter, moments.counts), set_index)
            covariances = self.floor.bounded(covariances, set_index).repeat(self.k, axis=1)
        if "means" in self.fixed:
            means[:] = self.given["means"]
        return self.pack(*self.maximise(moments, [weights, means, covariances], set_index))

    def constrain(self, proposals: Array, plain: Array, set_index: Array) -> Array:
        if "weights" not in self.fixed:
            super().constrain(proposals, plain, set_index)
        if "covariances" not in self.fixed and (self.floor.is_bounded or not self.structure.linear):
            weights, _, covariances, *_ = self.unpack(proposals)
            if not self.structure.linear:
                covariances[:] = self.structure.nearest(covariances, weights, self.unpack(plain)[2])
            covariances[:] = self._allowed(covariances, weights, set_index)
        return proposals

    def scales(self, parameters: Array) -> Array:
        """The root of the Fisher information's diagonal, were the labels known and the columns independent."""
        weights, _, covariances, *_ = self.unpack(parameters)
        inverse = diagonals(covariances) ** -0.5
        root = np.sqrt(weights)
        second = squares(inverse, covariances) * 0.7
        second = second * per_component(root, second) if second.shape[1] == self.k else second
        return self.pack(1 / (root + 1e-3), inverse * root[..., None], second)

    def feasible(self, parameters: Array, set_index: Array) -> Array:
        if "covariances" in self.fixed:
            return parameters
        weights, means, covariances, *others = self.unpack(parameters)
        return self.pack(weights, means, self._allowed(covariances, weights, set_index), *others)

    def implied(self, parameters: Array, set_index: Array, prior: Prior | None) -> Moments:
        weights, means, covariances, *_ = self.unpack(parameters)
        if prior is not None:
            pull = self._pull(weights, np.where(weights > 0, prior.shares(), 0), covariances)
            covariances = (covariances - pull * prior.targets) / (1 - pull)
        return Moments(weights, means, self.floor.without_ridge(covariances, set_index), np.empty((len(parameters), 0)))

    def blend(self, old: Moments, new: Moments, step: Array, parameters: Array) -> Moments:
        counts, share = blended_counts(old.counts, new.counts, step)
        shift = np.where(share[..., None] == 0, 0, new.means - old.means)
        between = squares(shift, old.scatter)
        between = self.alike(between * per_component(share * (1 - share), between), counts)
        within_share = share if self.structure.shape[0] == self.k else step
        scatter = old.scatter + per_component(within_share, between) * (new.scatter - old.scatter) + between
        return Moments(counts, old.means + share[..., None] * shift, scatter, old.extras)

    def prior(
        self, statistics: Moments, parameters: Array, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        support = covariance_support(self.structure, statistics.counts * sample_size[:, None])
        targets = covariance_targets(self.structure, self.floor, statistics, set_index, sample_size, support > 0)
        return Prior(np.zeros(len(set_index)), support, targets, sample_size)

    def pseudo_likelihood(self, parameters: Array, prior: Prior) -> Array:
        return _pseudo_likelihood(factorise(self.unpack(parameters)[2])[0], prior)

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        entropies = self.d / 2 - np.log(diagonals(factorise(prior.targets)[0])).sum(axis=2)
        return -(prior.shares() * entropies).sum(axis=1)

    def shrinkage_unit(self) -> float:
        return 8.0 if self.structure.diagonal else float(self.d)  # a matrix needs rows for each column

    def lacks_support(self, parameters: Array, set_index: Array, prior: Prior) -> Array:
        needed = covariance_support(self.structure, parameters[:, : self.k] * prior.sample_size[:, None])
        return (needed > 2 * prior.pseudo_rows()).any(axis=1)  # half is enough, or every row lost would mean a new run

    def spikes(self, parameters: Array, set_index: Array, prior: Prior | None) -> Array:
        weights, means, covariances, *_ = self.unpack(parameters)
        if "covariances" in self.fixed or self.structure.shared:
            return np.zeros(weights.shape, bool)
        return find_spikes(weights, means, factorise(covariances)[0], self.floor.ridge[set_index])

    def for_starts(self) -> "Gaussian":
        """Whatever `reg_covar` is, the search for a start needs the floor that follows the columns."""
        if self.floor.automatic:
            return self
        family = copy.copy(self)
        family.floor = Floor(self.structure, self.columns, None)
        return family

    def valid(self, parameters: Array) -> Array:
        return super().valid(parameters) & (factorise(self.unpack(parameters)[2])[1] < SINGULAR)

    def embed(self, rows: Rows) -> Array:
        x = np.subtract(rows.x, self.columns.centres[:, None], order="C")
        return np.nan_to_num(x, copy=False) if rows.summary.has_missing else x

    def local_scales(self) -> Array:
        return self.columns.scales

    def work(self, summary: DataSummary) -> float:
        d = self.d
        matrices = 0 if self.structure.diagonal else self.structure.shape[0]
        return self.k * (4 * d + 24) + matrices * d * d

    def nearest_means(self, rows: Rows, set_index: Array) -> Array:
        weights = np.ones((len(set_index), self.k))
        means = np.tile(self.given["means"], (len(set_index), 1, 1))
        normals = Normals(weights, means, 1 / self.columns.scales[set_index, None].repeat(self.k, axis=1), 1.0)
        return rows.evaluate(normals.job(set_index, rows.summary), sweep.LABELS)

    def centred_on(self, parameters: Array, rows: Rows, seeds: Array) -> Array:
        means = self.unpack(parameters)[1]
        chosen = np.take_along_axis(rows.x, seeds[..., None], axis=1)
        means[:] = np.where(np.isnan(chosen), means, chosen)
        return parameters

    def rough(self) -> "Gaussian":
        return Gaussian(Structure.named("EEI", self.k, self.d), self.columns, None)

    def rows_needed(self) -> int:
        return max(64, 6 * self.d) if not self.structure.diagonal else 64


def _pseudo_likelihood(factors: Array, prior: Prior) -> Array:
    return -(prior.shares() * cross_entropies(prior.targets, factors)).sum(axis=1)

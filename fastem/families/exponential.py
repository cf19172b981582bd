"""Mixtures of any exponential family, on the linear kernel. The source holds the sufficient statistics."""

from typing import Any

import numpy as np
from scipy import sparse

from ..kernels import sweep
from ..kernels.kernel import Components, terms
from ..kernels.launch import Job
from ..kernels.linear import LINEAR, SPARSE
from ..sources.source import Rows, Source, Summary
from .distributions import ExponentialFamily
from .family import EMPTY, Array, Family, pooled

Statistics = tuple[Array, Array]  # each component's share of the weight, and of the summed statistics
EMBEDDED = 64  # wider data are projected to this many columns for k-means


class Exponential(Family):
    """Weights and mean statistics. `bases` is each data set's mean log base measure."""

    def __init__(self, distribution: ExponentialFamily, k: int, d: int, bases: Array) -> None:
        super().__init__(k, d, means=(k, d))
        self.distribution, self.bases = distribution, bases

    def job(self, points: Array, sets: Array, summary: Summary) -> Job:
        weights, means = self.unpack(points)
        natural, normalisers = self.distribution.natural(means.reshape(-1, self.d))
        natural, constant = np.reshape(natural, means.shape), np.log(weights) - np.reshape(normalisers, weights.shape)
        constant[weights == 0] = -np.inf
        constant[~np.isfinite(natural).all(axis=2)] = np.nan
        # The log density is what is left when large products cancel, so float32 serves only for small ones.
        small = (
            summary.dtype == np.float32 and summary.magnitude < 1e4 and (abs(natural * means).sum(axis=2) < 1e3).all()
        )
        precision = np.dtype(np.float32 if small else np.float64)
        table, nothing = terms(constant, weights, precision), np.empty((len(sets), 0, 0), precision)
        if summary.sparse:
            transposed = np.ascontiguousarray(natural.swapaxes(1, 2))[:, None]
            return Job(SPARSE, Components(nothing, transposed, table, nothing), sets)
        components = Components(np.ascontiguousarray(natural, precision), nothing[..., None], table, nothing)
        return Job(LINEAR, components, sets, constant if small else None)

    def _sweep(self, source: Source, job: Job) -> tuple[Array, Statistics]:
        sums, k = source.sweep(job), self.k
        totals = sums[:, 1 + k :]
        totals = totals.reshape(-1, self.d, k).swapaxes(1, 2) if job.kernel is SPARSE else totals.reshape(-1, k, self.d)
        return sums[:, 0], (sums[:, 1 : 1 + k], totals)

    def e_step(self, source: Source, points: Array, sets: Array) -> tuple[Array, Statistics | None]:
        job = self.job(points, sets, source.summary)
        valid = (job.components.terms[:, 0] < np.inf).all(axis=1)
        if not valid.any():
            return np.full(len(sets), np.nan), None
        likelihood, statistics = self._sweep(source, job)
        return np.where(valid, likelihood + self.bases[sets], np.nan), statistics

    def m_step(self, statistics: Statistics, points: Array, sets: Array) -> Array:
        counts, totals = statistics
        counts = np.where(counts < EMPTY, 0, counts)
        means = np.where(counts[..., None] > 0, totals / counts[..., None], self.unpack(points)[1])
        return self.pack(counts / counts.sum(axis=1, keepdims=True), means.clip(*self.distribution.bounds))

    def from_labels(self, rows: Rows, labels: Array, sets: Array) -> Array:
        flat = Exponential(_Flat(), self.k, self.d, self.bases)
        points = self.pack(np.ones((len(sets), self.k)), np.zeros((len(sets), self.k, self.d)))
        counts, totals = self._sweep(rows.labelled(labels), flat.job(points, sets, rows.summary))[1]
        # Each component also gets one average row, since EM can never leave a rate of 0.
        row = 1 / rows.summary.counted[sets, None, None]
        means = (totals + row * totals.sum(axis=1, keepdims=True)) / (counts[..., None] + row)
        return self.pack(counts / counts.sum(axis=1, keepdims=True), means)

    def nearest_means(self, rows: Rows, sets: Array) -> Array:
        points = self.pack(np.ones((len(sets), self.k)), np.tile(self.given["means"], (len(sets), 1, 1)))
        return rows.evaluate(self.job(points, sets, rows.summary), sweep.LABELS)

    def blend(self, points: Array, statistics: Statistics, step: float, sets: Array) -> Statistics:
        (weights, means), (counts, totals) = self.unpack(points), statistics
        return (1 - step) * weights + step * counts, (1 - step) * weights[..., None] * means + step * totals

    def constrain(self, proposals: Array, plain: Array, sets: Array) -> Array:
        means, safe = proposals[:, self.k :], plain[:, self.k :]
        means[:] = means.clip(*(0.1 * safe + 0.9 * bound for bound in self.distribution.bounds))
        return super().constrain(proposals, plain, sets)

    def scales(self, points: Array) -> Array:
        weights, means = self.unpack(points)
        root = np.sqrt(weights)
        return self.pack(1 / (root + 1e-3), root[..., None] / np.sqrt(pooled(means * means, weights) + 1e-300))

    def valid(self, points: Array) -> Array:
        natural, normalisers = self.distribution.natural(self.unpack(points)[1].reshape(-1, self.d))
        finite = np.isfinite(np.sum(natural, axis=1) + normalisers).reshape(-1, self.k)
        return super().valid(points) & finite.all(axis=1)

    def embed(self, rows: Rows) -> Array:
        x: Any = self.distribution.embed(
            rows.x if rows.summary.sparse else rows.x.reshape(-1, self.d).astype(float, order="C")
        )
        if self.d > 4 * EMBEDDED:
            x = x @ np.random.default_rng(0).standard_normal((self.d, EMBEDDED))
        x = (x.toarray() if sparse.issparse(x) else x).reshape(len(rows.summary.totals), rows.summary.n_rows, -1)
        return x - x[:, :1]

    def work(self, summary: Summary) -> float:
        return self.k * (2 * min(self.d, 4 * EMBEDDED) + 24)


class _Flat(ExponentialFamily):
    """The same density everywhere, so that known labels alone decide the statistics."""

    def natural(self, means: Array) -> tuple[Array, Array]:
        return np.zeros_like(means), np.zeros(len(means))

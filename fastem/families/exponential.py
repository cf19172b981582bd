"""Mixtures of any exponential family, on the linear kernel. The source holds the sufficient statistics."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from ..kernels import sweep
from ..kernels.kernel import Components, terms
from ..kernels.launch import Job
from ..kernels.linear import LINEAR, SPARSE
from ..sources.source import DataSummary, Rows, Source, Sweepable
from .distributions import Bernoulli, ExponentialFamily, Poisson
from .family import EMPTY, Array, Family, blended_counts, pooled
from .prior import LEAST_SUPPORT, Prior, support_for

EMBEDDED = 64  # wider data are projected to this many columns for k-means
# A user's family may be undefined for a single tied value, so its components always have a trace of pseudo-rows.
TRACE = 1e-8  # of a component's rows: far above rounding error, and far below any spread that sums can resolve
FAR_SMALLER = 1e-4  # than the pooled mean: the trace would then begin to show in a statistic
FEWEST_ROWS = 2  # to show a spread
# In standard deviations of the statistics. The edge of a family is about 1 away, or further.
LONGEST_EXTRAPOLATION = 0.5


class Statistics(NamedTuple):
    """Each component's share of the weight, and of the summed statistics."""

    counts: Array
    totals: Array


class Exponential(Family):
    """Weights and mean statistics. `bases` is each data set's mean log base measure."""

    def __init__(self, distribution: ExponentialFamily, k: int, d: int, bases: Array) -> None:
        super().__init__(k, d, means=(k, d))
        self.distribution = distribution
        self.bases = bases
        self.collapsible = not isinstance(distribution, Poisson | Bernoulli)  # a count's probability cannot pass 1
        self.used: Array | None = None  # which of the data's `width` columns these are, if the rest are all 0
        self.width = d

    def narrowed(self, means: Array) -> Array:
        return means if self.used is None else means[..., self.used]

    def widened(self, means: Array) -> Array:
        if self.used is None:
            return means
        wide = np.zeros((*means.shape[:-1], self.width))
        wide[..., self.used] = means
        return wide

    def _natural(self, means: Array) -> tuple[Array, Array]:
        """The natural parameters and log normalisers of a batch."""
        natural, normalisers = self.distribution.natural(means.reshape(-1, self.d))
        if np.size(natural) != means.size or np.size(normalisers) * self.d != means.size:
            raise ValueError(
                f"natural must return shapes (k, m) and (k,) for means of shape {(means.size // self.d, self.d)}, "
                f"but gave {np.shape(natural)} and {np.shape(normalisers)}."
            )
        return np.reshape(natural, means.shape), np.reshape(normalisers, means.shape[:2])

    def _log_densities(self, means: Array, targets: Array) -> Array:
        """Each component's mean log density, less the base measure, on rows with the mean statistics `targets`."""
        natural, normalisers = self._natural(means)
        return (natural * targets).sum(axis=2) - normalisers

    def _divergences(self, means: Array, targets: Array) -> Array:
        return self._log_densities(targets, targets) - self._log_densities(means, targets)

    def job(self, parameters: Array, set_index: Array, summary: DataSummary) -> Job:
        weights, means = self.unpack(parameters)
        natural, normalisers = self._natural(means)
        constant = np.log(weights) - normalisers
        constant[weights == 0] = -np.inf
        constant[~np.isfinite(natural).all(axis=2)] = np.nan
        # The log density is what is left when large products cancel, so float32 serves only for small ones.
        small = (
            summary.dtype == np.float32 and summary.magnitude < 1e4 and (abs(natural * means).sum(axis=2) < 1e3).all()
        )
        precision = np.dtype(np.float32 if small else np.float64)
        table = terms(constant, weights, precision)
        nothing = np.empty((len(set_index), 0, 0), precision)
        if summary.sparse:
            transposed = np.ascontiguousarray(natural.swapaxes(1, 2))[:, None]
            return Job(SPARSE, Components(nothing, transposed, table, nothing), set_index)
        components = Components(np.ascontiguousarray(natural, precision), nothing[..., None], table, nothing)
        return Job(LINEAR, components, set_index, constant if small else None)

    def _sweep(self, source: Sweepable, job: Job) -> tuple[Array, Statistics]:
        sums = job.named(source.sweep(job), self.d)
        totals = sums["first"] if "first" in sums else sums["first_by_column"].swapaxes(1, 2)
        return sums["log_likelihood"], Statistics(sums["counts"], totals)

    def e_step(
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Statistics | None]:
        job = self.job(parameters, set_index, source.summary)
        valid = (job.components.terms[:, 0] < np.inf).all(axis=1)
        if not valid.any():
            return np.full(len(set_index), np.nan), None
        likelihood, statistics = self._sweep(source, job)
        if prior is not None:
            likelihood = likelihood + self.pseudo_likelihood(parameters, prior)
        return np.where(valid, likelihood + self.bases[set_index], np.nan), statistics

    def log_likelihood(self, source: Source, parameters: Array, set_index: Array) -> Array:
        return super().log_likelihood(source, parameters, set_index) + self.bases[set_index]

    def m_step(self, statistics: Statistics, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:
        counts, totals = statistics
        counts = np.where(counts < EMPTY, 0, counts)
        masses = counts[..., None]
        if prior is not None:
            shares = prior.shares()[..., None]
            masses = masses + shares
            totals = totals + shares * prior.targets
        means = np.where(counts[..., None] > 0, totals / masses, self.unpack(parameters)[1])
        return self.pack(counts / counts.sum(axis=1, keepdims=True), means.clip(*self.distribution.bounds))

    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        flat = Exponential(_Flat(), self.k, self.d, self.bases)
        parameters = self.pack(np.ones((len(set_index), self.k)), np.zeros((len(set_index), self.k, self.d)))
        counts, totals = self._sweep(rows.labelled(labels), flat.job(parameters, set_index, rows.summary))[1]
        # Each component also gets one average row, since EM can never leave a rate of 0.
        row = 1 / rows.summary.counted[set_index, None, None]
        if self.collapsible:
            row = row * _scale_ratios(Statistics(counts, totals))[..., None]
        means = (totals + row * totals.sum(axis=1, keepdims=True)) / (counts[..., None] + row)
        return self.pack(counts / counts.sum(axis=1, keepdims=True), means)

    def nearest_means(self, rows: Rows, set_index: Array) -> Array:
        parameters = self.pack(np.ones((len(set_index), self.k)), np.tile(self.given["means"], (len(set_index), 1, 1)))
        return rows.evaluate(self.job(parameters, set_index, rows.summary), sweep.LABELS)

    def implied(self, parameters: Array, set_index: Array, prior: Prior | None) -> Statistics:
        weights, means = self.unpack(parameters)
        totals = weights[..., None] * means
        if prior is not None:
            totals += prior.shares()[..., None] * (means - prior.targets)
        return Statistics(weights, totals)

    def blend(self, old: Statistics, new: Statistics, step: Array, parameters: Array) -> Statistics:
        counts = blended_counts(old.counts, new.counts, step)[0]
        return Statistics(counts, old.totals + step[..., None] * (new.totals - old.totals))

    def prior(
        self, statistics: Statistics, parameters: Array, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        counts, totals = statistics
        targets = totals.sum(axis=1, keepdims=True).clip(*self.distribution.bounds)
        support = np.zeros(counts.shape)
        if self.collapsible:
            trace = _trace(statistics) * sample_size[:, None]
            # A component that merely outgrew its trace, by moving to a far smaller scale, has not collapsed.
            collapsed = self.spikes(parameters, set_index, last) & (last is None or trace > last.support / 100)
            support = np.maximum(support_for(counts * sample_size[:, None], FEWEST_ROWS), np.maximum(collapsed, trace))
        return Prior(np.zeros(len(set_index)), support, targets, sample_size)

    def safeguard(self, source: Source, parameters: Array, set_index: Array) -> Prior | None:
        statistics = self.e_step(source, parameters, set_index)[1] if self.collapsible else None
        if statistics is None:
            return None
        prior = self.prior(statistics, parameters, set_index, source.summary.sample_size[set_index], None)
        return prior._replace(support=_trace(statistics) * prior.sample_size[:, None])

    def pseudo_likelihood(self, parameters: Array, prior: Prior) -> Array:
        return (prior.shares() * self._log_densities(self.unpack(parameters)[1], prior.targets)).sum(axis=1)

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        return (prior.shares() * self._log_densities(prior.targets, prior.targets)).sum(axis=1)

    def shrinkage_unit(self) -> float:
        return 16.0

    def spikes(self, parameters: Array, set_index: Array, prior: Prior | None) -> Array:
        """Where a trace of a pseudo-row gives a component all its spread, it costs half a nat for each real row."""
        weights, means = self.unpack(parameters)
        if prior is None or not self.collapsible:
            return np.zeros(weights.shape, bool)
        costs = prior.shares() * self._divergences(means, prior.targets)
        return (prior.pseudo_rows() < LEAST_SUPPORT) & (costs > weights / 4) & (weights > 0)

    def lacks_support(self, parameters: Array, set_index: Array, prior: Prior) -> Array:
        return np.count_nonzero(self.spikes(parameters, set_index, prior), axis=1) > 0

    def constrain(self, proposals: Array, plain: Array, set_index: Array) -> Array:
        means = self.unpack(proposals)[1]
        safe = self.unpack(plain)[1]
        means[:] = means.clip(*(0.1 * safe + 0.9 * bound for bound in self.distribution.bounds))
        if self.collapsible:
            # A step towards the pooled mean cannot leave the family, and shows whether its edge is near.
            inward = pooled(safe, plain[:, : self.k]) - safe
            extrapolations = np.where(self._lengths(safe, inward, 1e-4) < 100, means - safe, 0)
            means[:] = safe + extrapolations * np.minimum(
                LONGEST_EXTRAPOLATION / self._lengths(safe, extrapolations, 1e-6), 1
            )
        return super().constrain(proposals, plain, set_index)

    def _lengths(self, means: Array, steps: Array, share: float) -> Array:
        """The steps' lengths in standard deviations of the statistics, from taking only a `share` of each."""
        change = self._natural(means + share * steps)[0] - self._natural(means)[0]
        return np.sqrt(abs((change * steps).sum(axis=2, keepdims=True)) / share)

    def scales(self, parameters: Array) -> Array:
        weights, means = self.unpack(parameters)
        root = np.sqrt(weights)
        return self.pack(1 / (root + 1e-3), root[..., None] / np.sqrt(pooled(means * means, weights) + 1e-300))

    def valid(self, parameters: Array) -> Array:
        natural, normalisers = self._natural(self.unpack(parameters)[1])
        return super().valid(parameters) & np.isfinite(natural.sum(axis=2) + normalisers).all(axis=1)

    def embed(self, rows: Rows) -> Array:
        x: Any = self.distribution.embed(
            rows.x if rows.summary.sparse else rows.x.reshape(-1, self.d).astype(float, order="C")
        )
        if self.d > 4 * EMBEDDED:
            x = x[:, np.unique(x.indices)] if sparse.issparse(x) else x  # most hashed columns are empty
            if min(x.shape) > EMBEDDED:
                left, lengths, _ = randomized_svd(x, EMBEDDED, n_iter=2, random_state=0)
                x = left * lengths
        x = (x.toarray() if sparse.issparse(x) else x).reshape(len(rows.summary.totals), rows.summary.n_rows, -1)
        return x - x[:, :1]

    def work(self, summary: DataSummary) -> float:
        return self.k * (2 * min(self.d, 4 * EMBEDDED) + 24)


def _scale_ratios(statistics: Statistics) -> Array:
    """For each component: 1, or less if one of its statistics is so small that a pooled row would swamp it."""
    counts, totals = statistics
    ratios = abs(totals / counts[..., None] / totals.sum(axis=1, keepdims=True))
    return (ratios / FAR_SMALLER).min(axis=2, initial=1, where=ratios > EMPTY)  # a statistic of 0 has no scale


def _trace(statistics: Statistics) -> Array:
    """The pseudo-rows for each real row. They allow for a small component growing to an average one."""
    return TRACE * np.maximum(statistics.counts, 1 / statistics.counts.shape[1]) * _scale_ratios(statistics)


class _Flat(ExponentialFamily):
    """The same density everywhere, so that known labels alone decide the statistics."""

    def natural(self, means: Array) -> tuple[Array, Array]:
        return np.zeros_like(means), np.zeros(len(means))

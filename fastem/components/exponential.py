"""Components from any exponential family, on the linear kernel. The source holds the sufficient statistics."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..kernels.job import FLOAT32, FLOAT64, Job
from ..kernels.kernel import Kernel
from ..kernels.linear import Linear, SparseLinear
from ..sources.source import DataSummary, Rows, Sweepable
from .base import Components
from .batches import Array, Named, pooled
from .distributions import ExponentialFamily
from .mean_shrinkage import MeanShrinkage, natural_parameters, scale_ratios
from .principal import PRINCIPAL, principal_coordinates
from .prior import Prior

WIDE = 4 * PRINCIPAL  # columns, beyond which k-means sees only the widest directions
# In standard deviations of the statistics. The edge of a family is about 1 away, or further.
LONGEST_EXTRAPOLATION = 0.5


class UsedColumns(NamedTuple):
    """Which of the data's columns the components model. The rest are 0 in every row, and so in every mean."""

    width: int
    positions: Array | None = None  # None for all

    def narrowed(self, means: Array) -> Array:
        return means if self.positions is None else means[..., self.positions]

    def widened(self, means: Array) -> Array:
        if self.positions is None:
            return means
        wide = np.zeros((*means.shape[:-1], self.width))
        wide[..., self.positions] = means
        return wide


class Exponential(Components):
    """The parameters are the "means" of the family's statistics, and the statistics their "totals".

    `log_bases` is each data set's mean log base measure.
    """

    shrinkage: MeanShrinkage

    def __init__(self, family: ExponentialFamily, k: int, used: UsedColumns, log_bases: Array) -> None:
        d = used.width if used.positions is None else len(used.positions)
        super().__init__(k, d, {"means": (k, d)})
        self.family = family
        self.used = used
        self.log_bases = log_bases
        self.shrinkage = MeanShrinkage(family)

    def job(self, parameters: Named, log_weights: Array, set_index: Array, summary: DataSummary) -> Job:
        weights = parameters["weights"]
        means = parameters["means"]
        natural, normalisers = natural_parameters(self.family, means)
        constant = log_weights - normalisers
        constant[weights == 0] = -np.inf
        constant[~np.isfinite(natural).all(axis=2)] = np.nan
        # The log density is what is left when large products cancel, so float32 serves only for small ones.
        is_small = summary.dtype == FLOAT32 and summary.magnitude < 1e4 and abs(natural * means).sum(axis=2).max() < 1e3
        precision = FLOAT32 if is_small else FLOAT64
        return Job.of(*self._kernel(natural, summary), constant, weights, set_index, precision)

    def _kernel(self, natural: Array, summary: DataSummary) -> tuple[Kernel, int, Named]:
        """With its columns and its inputs."""
        return SparseLinear() if summary.sparse else Linear(), self.d, {"natural": natural}

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        job = self.job(parameters, log_weights, set_index, source.summary)
        valid = (job.constant < np.inf).all(axis=1)
        if not valid.any():
            return np.full(len(set_index), np.nan), None
        likelihood, statistics = job.read(source.sweep(job))
        if prior is not None:
            likelihood = likelihood + self.shrinkage.pseudo_likelihood(parameters, prior)
        return np.where(valid, likelihood + self.log_bases[set_index], np.nan), statistics

    def mean_log_bases(self, set_index: Array) -> Array:
        return self.log_bases[set_index]

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        masses = statistics["counts"][..., None]
        totals = statistics["totals"]
        if prior is not None:
            pseudo_shares = prior.shares()[..., None]
            masses = masses + pseudo_shares
            totals = totals + pseudo_shares * prior.targets
        means = np.where(statistics["shares"][..., None] > 0, totals / masses, parameters["means"])
        return {"means": means.clip(*self.family.bounds)}

    def broad(self, set_index: Array) -> Named:
        """No member of a family covers all data, so these serve only as natural parameters."""
        return {"means": np.zeros((len(set_index), self.k, self.d))}

    def from_labels(self, rows: Sweepable, set_index: Array, given: Named) -> tuple[Array, Named]:
        flat = copy.copy(self)
        flat.family = _Flat()
        statistics = flat.labelled_statistics(rows, set_index)
        counts = statistics["counts"]
        totals = statistics["totals"]
        # Each component also gets one average row, since EM can never leave a rate of 0.
        row = 1 / rows.summary.counted[set_index, None, None]
        if self.shrinkage.can_collapse:
            row = row * scale_ratios(statistics)[..., None]
        means = (totals + row * totals.sum(axis=1, keepdims=True)) / (counts[..., None] + row)
        return statistics["shares"], {"means": means}

    def coordinates(self, rows: Rows) -> Array:
        summary = rows.summary
        x: Any = rows.x if summary.sparse else rows.x.reshape(-1, summary.n_features).astype(float, order="C")
        x = self.family.embed(x)
        if self.d > WIDE:
            x = x[:, np.unique(x.indices)] if sparse.issparse(x) else x  # most hashed columns are empty
            x = principal_coordinates(x) if min(x.shape) > PRINCIPAL else x
        x = (x.toarray() if sparse.issparse(x) else x).reshape(summary.n_sets, summary.n_rows, -1)
        return x - x[:, :1]

    def work(self) -> float:
        return self.k * (2 * min(self.d, WIDE) + 24)

    def valid(self, parameters: Named) -> Array:
        natural, normalisers = natural_parameters(self.family, parameters["means"])
        return np.isfinite(natural.sum(axis=2) + normalisers).all(axis=1)

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        means = proposals["means"]
        safe = plain["means"]
        means[:] = means.clip(*(0.1 * safe + 0.9 * bound for bound in self.family.bounds))
        if self.shrinkage.can_collapse:
            # A step towards the pooled mean cannot leave the family, and shows whether its edge is near.
            inward = pooled(safe, plain["weights"]) - safe
            steps = np.where(self._lengths(safe, inward, 1e-4) < 100, means - safe, 0)
            means[:] = safe + steps * np.minimum(LONGEST_EXTRAPOLATION / self._lengths(safe, steps, 1e-6), 1)

    def _lengths(self, means: Array, steps: Array, share: float) -> Array:
        """The steps' lengths in standard deviations of the statistics, from taking only a `share` of each."""
        change = natural_parameters(self.family, means + share * steps)[0] - natural_parameters(self.family, means)[0]
        return np.sqrt(abs((change * steps).sum(axis=2, keepdims=True)) / share)

    def scales(self, parameters: Named, set_index: Array) -> Named:
        weights = parameters["weights"]
        sizes = np.sqrt(pooled(parameters["means"] ** 2, weights) + 1e-300)
        return {"means": np.sqrt(weights)[..., None] / sizes}

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        return self.shrinkage.collapsed(parameters, prior)

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        weights = parameters["weights"]
        means = parameters["means"]
        totals = weights[..., None] * means
        if prior is not None:
            totals += prior.shares()[..., None] * (means - prior.targets)
        return {"counts": weights, "totals": totals}


class _Flat(ExponentialFamily):
    """The same density everywhere, so that known labels alone decide the statistics."""

    def natural(self, means: Array) -> tuple[Array, Array]:
        return np.zeros_like(means), np.zeros(len(means))

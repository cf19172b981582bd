"""Shrinkage for an exponential family: pseudo-rows whose statistics are the mean of all the rows'."""

import numpy as np

from .batches import EMPTY, Array, Named
from .distributions import Bernoulli, ExponentialFamily, Poisson
from .prior import LEAST_SUPPORT, Prior, Shrinkage, support_for

# A user's family may be undefined for a single tied value, so its components always have a trace of pseudo-rows.
TRACE = 1e-8  # of a component's rows: far above rounding error, and far below any spread that sums can resolve
FAR_SMALLER = 1e-4  # than the pooled mean: the trace would then begin to show in a statistic
FEWEST_ROWS = 2  # to show a spread


def natural_parameters(family: ExponentialFamily, means: Array) -> tuple[Array, Array]:
    """The natural parameters and log normalisers of a batch."""
    rows = means.reshape(-1, means.shape[2])
    natural, normalisers = family.natural(rows)
    if np.size(natural) != rows.size or np.size(normalisers) != len(rows):
        raise ValueError(
            f"natural must return shapes (k, m) and (k,) for means of shape {rows.shape}, "
            f"but gave {np.shape(natural)} and {np.shape(normalisers)}."
        )
    return np.reshape(natural, means.shape), np.reshape(normalisers, means.shape[:2])


def scale_ratios(statistics: Named) -> Array:
    """For each component: 1, or less if one of its statistics is so small that a pooled row would swamp it."""
    totals = statistics["totals"]
    ratios = abs(totals / statistics["counts"][..., None] / totals.sum(axis=1, keepdims=True))
    return (ratios / FAR_SMALLER).min(axis=2, initial=1, where=ratios > EMPTY)  # a statistic of 0 has no scale


class MeanShrinkage(Shrinkage):
    unit = 16.0

    def __init__(self, family: ExponentialFamily) -> None:
        self.family = family
        self.can_collapse = not isinstance(family, Poisson | Bernoulli)  # a count's probability cannot pass 1
        self.needs_safeguard = self.can_collapse

    def prior(
        self, statistics: Named, parameters: Named, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        rows = statistics["counts"] * sample_size[:, None]
        support = np.zeros(rows.shape)
        if self.can_collapse:
            trace = self.safeguard(statistics, sample_size)
            # A component that merely outgrew its trace, by moving to a far smaller scale, has not collapsed.
            collapsed = self.collapsed(parameters, last) & (last is None or trace > last.support / 100)
            support = np.maximum(support_for(rows, FEWEST_ROWS), np.maximum(collapsed, trace))
        targets = statistics["totals"].sum(axis=1, keepdims=True).clip(*self.family.bounds)
        return Prior(np.zeros(len(set_index)), support, targets, sample_size)

    def safeguard(self, statistics: Named, sample_size: Array) -> Array:
        """It allows for a small component growing to an average one."""
        counts = statistics["counts"]
        return TRACE * np.maximum(counts, 1 / counts.shape[1]) * scale_ratios(statistics) * sample_size[:, None]

    def pseudo_likelihood(self, parameters: Named, prior: Prior) -> Array:
        return (prior.shares() * self._log_densities(parameters["means"], prior.targets)).sum(axis=1)

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        return self.pseudo_likelihood({"means": prior.targets}, prior)

    def lacks_support(self, parameters: Named, set_index: Array, prior: Prior) -> Array:
        return np.count_nonzero(self.collapsed(parameters, prior), axis=1) > 0

    def collapsed(self, parameters: Named, prior: Prior | None) -> Array:
        """Where a trace of a pseudo-row gives a component all its spread, it costs half a nat for each real row."""
        weights = parameters["weights"]
        if prior is None or not self.can_collapse:
            return np.zeros(weights.shape, bool)
        targets = prior.targets
        divergences = self._log_densities(targets, targets) - self._log_densities(parameters["means"], targets)
        return (prior.pseudo_rows() < LEAST_SUPPORT) & (prior.shares() * divergences > weights / 4) & (weights > 0)

    def _log_densities(self, means: Array, targets: Array) -> Array:
        """Each component's mean log density, less the base measure, on rows with the mean statistics `targets`."""
        natural, normalisers = natural_parameters(self.family, means)
        return (natural * targets).sum(axis=2) - normalisers

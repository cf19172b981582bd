"""Components of counts or symbols for the states of a chain."""

from collections.abc import Callable

import numpy as np

from ..kernels.categorical import Categorical
from ..kernels.kernel import Kernel
from ..sources.source import DataSummary, Sweepable
from .batches import Array, Named
from .exact_counts import ExactPoisson
from .exponential import Exponential, UsedColumns
from .mean_shrinkage import MeanShrinkage
from .prior import UNSEEN, Prior

# The mode under a prior that the user gives, from the plain rates or probabilities, each state's totals and all rows.
Mode = Callable[[Array, Array, Array], Array]


class _TracedShrinkage(MeanShrinkage):
    """Every state has a trace of the pooled rows, in which all is possible, so that no new sequence is impossible."""

    def __init__(self, family: ExactPoisson) -> None:
        super().__init__(family)
        self.needs_safeguard = True

    def safeguard(self, statistics: Named, sample_size: Array) -> Array:
        return np.full(statistics["counts"].shape, UNSEEN)

    def prior(
        self, statistics: Named, parameters: Named, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        prior = super().prior(statistics, parameters, set_index, sample_size, last)
        targets = np.maximum(prior.targets, 1 / (sample_size[:, None, None] * prior.targets.shape[2]))
        return prior._replace(support=self.safeguard(statistics, sample_size), targets=targets)


class CountEmissions(Exponential):
    """For a `mode`, the statistics must say how many "rows" they are averaged over."""

    family: ExactPoisson

    def __init__(
        self, family: ExactPoisson, k: int, d: int, log_bases: Array, mode: Mode | None = None, is_fixed: bool = False
    ) -> None:
        super().__init__(family, k, UsedColumns(d), log_bases)
        self.mode = mode
        self.is_fixed = is_fixed
        self.shrinkage = _TracedShrinkage(family)

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        if self.is_fixed:
            return {"means": parameters["means"]}
        means = super().maximise(statistics, parameters, set_index, prior)["means"]
        if self.mode is None:
            return {"means": means}
        rows = statistics["rows"][..., None]
        modes = self.mode(self.family.public(means), statistics["totals"] * rows, rows)
        return {"means": self.family.inner(modes)}

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        super().constrain(proposals, plain, set_index)
        proposals["means"] *= plain["means"] > 0


class SymbolEmissions(CountEmissions):
    """A row's symbol is looked up, so a pass costs the same however many there are."""

    def _kernel(self, natural: Array, summary: DataSummary) -> tuple[Kernel, int, Named]:
        return Categorical(self.d), 1, {"log_probabilities": natural}

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        likelihood, statistics = super().expect(source, parameters, log_weights, set_index, prior)
        return likelihood, statistics and {"counts": statistics["counts"], "totals": statistics["tallies"]}

    def work(self) -> float:
        return self.k * 48

"""What every kind of component provides."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ..kernels.fields import Shapes
from ..kernels.job import Job
from ..sources.source import DataSummary, Rows, Sweepable
from .batches import Array, Named, blended_counts, per_component, shares_of
from .prior import Prior, Shrinkage


class Components(ABC):
    """The k densities of a mixture, apart from how they are mixed. A new kind needs only the three abstract methods.

    Each method works on a batch of mixtures, and `set_index` gives the data set of each.

    `parameters` holds the fields that `shapes` names. It also has the mixing's "weights", to be read and not changed.
    `statistics` are averages over the rows, and always include each component's "counts".
    """

    shrinkage = Shrinkage()
    may_overshoot = False  # whether the M-step may lower the objective, so that the loop must check it
    shared: tuple[str, ...] = ()  # the parameters of which all components have one between them

    def __init__(self, k: int, d: int, shapes: Shapes) -> None:
        self.k = k
        self.d = d
        self.shapes = shapes

    @abstractmethod
    def job(self, parameters: Named, log_weights: Array, set_index: Array, summary: DataSummary) -> Job:
        """The kernel for these data, with the numbers that it needs."""

    @abstractmethod
    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        """The M-step. The statistics include "shares", from `shares_of`. An empty component keeps its parameters."""

    @abstractmethod
    def broad(self, set_index: Array) -> Named:
        """Parameters under which every component is alike, and covers the data."""

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        """The E-step: the mean log-likelihood of the rows and any pseudo-rows, and the statistics.

        Invalid parameters get NaN. If all in the batch are invalid, there may be no statistics.
        """
        job = self.job(parameters, log_weights, set_index, source.summary)
        likelihood, statistics = job.read(source.sweep(job))
        if prior is not None:
            likelihood = likelihood + self.shrinkage.pseudo_likelihood(parameters, prior)
        return likelihood, statistics

    def mean_log_bases(self, set_index: Array) -> Array | float:
        """The part of the mean log density that has no parameter, if the job leaves it out."""
        return 0.0

    def is_penalised(self, parameters: Named, set_index: Array) -> bool:
        """Whether the E-step's objective is below the log-likelihood, even with no prior."""
        return False

    # Starting

    def coordinates(self, rows: Rows) -> Array:
        """Dense, finite values (sets, rows, any) in which k-means makes sense."""
        return rows.x.astype(float)

    def from_labels(self, rows: Sweepable, set_index: Array, given: Named) -> tuple[Array, Named]:
        """The shares and the parameters of rows that all have labels. `given` holds the user's initial values."""
        statistics = self.labelled_statistics(rows, set_index)
        broad = self.broad(set_index) | {"weights": statistics["shares"]}
        return statistics["shares"], self.maximise(statistics, broad, set_index, None)

    def stepped_from_labels(self, rows: Sweepable, set_index: Array, steps: int) -> tuple[Array, Named]:
        """`from_labels`, where one M-step is not enough. One pseudo-row keeps each component off the edge."""
        parameters = self.broad(set_index) | {"weights": np.full((len(set_index), self.k), 1 / self.k)}
        for _ in range(steps):
            statistics = self._expect_broadly(rows, parameters, set_index)
            assert statistics is not None
            shares = shares_of(statistics["counts"])
            prior = self.shrinkage.prior(statistics, parameters, set_index, rows.summary.sample_size[set_index], None)
            prior = prior._replace(shrinkage=np.ones(len(set_index)))
            parameters |= self.maximise(statistics | {"shares": shares}, parameters, set_index, prior)
        return shares, {name: parameters[name] for name in self.shapes}

    def labelled_statistics(self, source: Sweepable, set_index: Array) -> Named:
        """Those of a source whose rows all have known components, with their "shares"."""
        even = np.full((len(set_index), self.k), 1 / self.k)
        statistics = self._expect_broadly(source, self.broad(set_index) | {"weights": even}, set_index)
        assert statistics is not None
        return statistics | {"shares": shares_of(statistics["counts"])}

    def _expect_broadly(self, source: Sweepable, broad: Named, set_index: Array) -> Named | None:
        return self.expect(source, broad, np.log(broad["weights"]), set_index, None)[1]

    def work(self) -> float:
        """Roughly the multiply-adds of a pass, for each row."""
        return self.k * (4 * self.d + 24)

    def m_step_work(self) -> float:
        """Roughly the multiply-adds that take as long as an M-step, and preparing the next pass."""
        return 200 * sum(map(math.prod, self.shapes.values()))  # NumPy goes over the parameters many times

    # Staying among legal parameters

    def valid(self, parameters: Named) -> Array | bool:
        """Which mixtures' parameters, if they are finite, give a density."""
        return True

    def make_feasible(self, parameters: Named, set_index: Array) -> None:  # noqa: B027
        """Move starts, in place, inside any bounds that the M-step keeps to."""

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:  # noqa: B027
        """Move extrapolated parameters, in place, back among the legal ones. `plain` are the M-step's."""

    def scales(self, parameters: Named, set_index: Array) -> Named:
        """What multiplies a change in each parameter to make it free of units."""
        return {name: np.ones_like(parameters[name]) for name in self.shapes}

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        """Which components, (mixtures, k), have collapsed, so that their likelihood is an artefact."""
        return np.zeros(parameters["weights"].shape, bool)

    # Streams and folds

    def blend(self, old: Named, new: Named, step: Array, parameters: Named) -> Named:
        """Old statistics, moved a share `step` (mixtures, 1) of the way to new ones. A negative step removes rows."""
        sums = {name: old[name] + per_component(step, old[name]) * (new[name] - old[name]) for name in old}
        return sums | {"counts": blended_counts(old["counts"], new["counts"], step)[0]}

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        """Statistics from which the M-step would give these parameters. Streams and shrinkage need all of them."""
        return {"counts": parameters["weights"]}

"""Latent classes: a product of three groups of columns, any of which may be empty."""

import numpy as np

from ..kernels.job import Job
from ..kernels.product import Product, of_side
from ..sources.source import DataSummary, Rows, Sweepable
from .base import Components
from .batches import Array, Named, per_component
from .groups import Categories, Counts, Measurements
from .prior import Prior, Shrinkage, support_for
from .spikes import find_spikes

PLACES = "left", "right_left", "right_right"  # what the product puts before the names of each group's fields
FIRST_STEPS = 3  # on the rows of a start: one for the means, and two for the sizes of negative binomials
FEWEST_CELLS = 2  # of a Gaussian column, to show a spread

Groups = tuple[Categories, Measurements, Counts]


def _placed(fields: list[Named]) -> Named:
    return {
        f"{place}_{name}": values for place, own in zip(PLACES, fields, strict=True) for name, values in own.items()
    }


class ClassShrinkage(Shrinkage):
    """The pseudo-rows are like all the rows together. The groups' targets lie end to end."""

    unit = 8.0

    def __init__(self, groups: Groups) -> None:
        self.groups = groups
        self.ends = np.cumsum([group.n_targets for group in groups])

    def split(self, targets: Array) -> list[Array]:
        return np.split(targets, self.ends[:-1], axis=2)

    def prior(
        self, statistics: Named, parameters: Named, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        targets = [
            group.targets(of_side(place, statistics), set_index)
            for group, place in zip(self.groups, PLACES, strict=True)
        ]
        cells = of_side(PLACES[1], statistics)["seen"] * sample_size[:, None, None]
        support = support_for(cells, FEWEST_CELLS).max(axis=2, initial=0)
        return Prior(np.zeros(len(set_index)), support, np.concatenate(targets, axis=2), sample_size)

    def pseudo_likelihood(self, parameters: Named, prior: Prior) -> Array:
        each = zip(self.groups, self.split(prior.targets), strict=True)
        log_densities = sum(group.pseudo_log_densities(parameters, targets).sum(axis=2) for group, targets in each)
        return (prior.shares() * log_densities).sum(axis=1)

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        best: Named = {}
        for group, targets in zip(self.groups, self.split(prior.targets), strict=True):
            best |= group.at_targets(targets)
        return self.pseudo_likelihood(best, prior)

    def lacks_support(self, parameters: Named, set_index: Array, prior: Prior) -> Array:
        needed = support_for(parameters["weights"] * prior.sample_size[:, None], FEWEST_CELLS) * (self.groups[1].d > 0)
        return prior.falls_short_of(needed)


class LatentClasses(Components):
    """The parameters are those of all the groups."""

    shrinkage: ClassShrinkage

    def __init__(self, k: int, groups: Groups) -> None:
        categories, measurements, counts = groups
        super().__init__(
            k, sum(group.d for group in groups), categories.shapes(k) | measurements.shapes(k) | counts.shapes(k)
        )
        self.groups = groups
        self.kernel = Product(
            categories.kernel, Product(measurements.kernel, counts.kernel, measurements.d), categories.d
        )
        self.may_overshoot = counts.dispersed.stop > 0
        self.shrinkage = ClassShrinkage(groups)

    def job(self, parameters: Named, log_weights: Array, set_index: Array, summary: DataSummary) -> Job:
        inputs = _placed([group.inputs(parameters) for group in self.groups])
        return Job.of(self.kernel, self.d, inputs, log_weights, parameters["weights"], set_index)

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        pseudo = np.zeros((1, 1, 1)) if prior is None else prior.shares()[..., None]
        all_targets = np.zeros((1, 1, self.shrinkage.ends[-1])) if prior is None else prior.targets
        found = {name: parameters[name] for name in self.shapes}
        for group, place, targets in zip(self.groups, PLACES, self.shrinkage.split(all_targets), strict=True):
            if group.n_targets:
                found |= group.maximise(of_side(place, statistics), parameters, set_index, pseudo, targets)
        return found

    def broad(self, set_index: Array) -> Named:
        return {name: values for group in self.groups for name, values in group.broad(self.k, set_index).items()}

    def coordinates(self, rows: Rows) -> Array:
        weights = rows.row_weights()
        x = np.broadcast_to(rows.x, (len(weights), *rows.x.shape[1:]))
        parts = np.split(x, np.cumsum([group.d for group in self.groups]), axis=2)
        each = zip(self.groups, parts, strict=False)
        return np.concatenate([group.coordinates(part, weights) for group, part in each if group.n_targets], axis=2)

    def from_labels(self, rows: Sweepable, set_index: Array, given: Named) -> tuple[Array, Named]:
        return self.stepped_from_labels(rows, set_index, FIRST_STEPS if self.may_overshoot else 1)

    def work(self) -> float:
        return self.k * (2 * self.kernel.work(self.d) + 24)

    def make_feasible(self, parameters: Named, set_index: Array) -> None:
        np.maximum(parameters["variances"], self.groups[1].floor.least[set_index], out=parameters["variances"])

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        for group in self.groups:
            if group.n_targets:
                group.constrain(proposals, plain, set_index)

    def scales(self, parameters: Named, set_index: Array) -> Named:
        root = np.sqrt(parameters["weights"])[..., None]
        return {name: root * values for group in self.groups for name, values in group.scales(parameters).items()}

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        variances = parameters["variances"]
        flat = (self.groups[1].floor.ridge[set_index] / variances).sum(axis=2)
        return find_spikes(
            parameters, flat, lambda mixtures, deviations: (deviations**2 / variances[mixtures]).sum(axis=2)
        )

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        """As if there were no prior. That is enough to find one."""
        weights = parameters["weights"]
        each = _placed([group.implied(parameters) for group in self.groups])
        return {"counts": weights} | {name: per_component(weights, values) * values for name, values in each.items()}

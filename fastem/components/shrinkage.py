"""What covariances are shrunk towards, and which of them have too few rows to stand alone."""

import numpy as np

from .batches import Array, Named, per_component, pooled
from .floor import Floor
from .forms import Form
from .prior import Prior, Shrinkage, support_for
from .structure import Structure

VARIANCE_UNIT = 8.0  # pseudo-rows for a variance. A matrix needs one for each column


def pseudo_likelihood(form: Form, factors: Array, prior: Prior) -> Array:
    """The log-likelihood of the pseudo-rows under components with these factors, for each real row."""
    return -(prior.shares() * form.cross_entropies(prior.targets, factors)).sum(axis=1)


class CovarianceShrinkage(Shrinkage):
    def __init__(self, structure: Structure, form: Form, floor: Floor) -> None:
        self.structure = structure
        self.form = form
        self.floor = floor
        self.unit = VARIANCE_UNIT if structure.diagonal else float(structure.d)

    def prior(
        self, statistics: Named, parameters: Named, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        support = self._support(statistics["counts"] * sample_size[:, None])
        targets = self._targets(statistics, set_index, sample_size, small=support > 0)
        return Prior(np.zeros(len(set_index)), support, targets, sample_size)

    def pseudo_likelihood(self, parameters: Named, prior: Prior) -> Array:
        return pseudo_likelihood(self.form, self.form.factors(parameters["covariances"]), prior)

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        entropies = self.structure.d / 2 - self.form.log_determinants(self.structure.form.factors(prior.targets))
        return -(prior.shares() * entropies).sum(axis=1)

    def lacks_support(self, parameters: Named, set_index: Array, prior: Prior) -> Array:
        needed = self._support(parameters["weights"] * prior.sample_size[:, None])
        return prior.falls_short_of(needed)

    def _support(self, rows: Array) -> Array:
        """The pseudo-rows that components of so many rows need. Any d + 1 rows fit some covariance perfectly."""
        structure = self.structure
        if not structure.shared:
            # Shared axes too can turn to where one component is flat, if its shape is its own.
            can_turn_flat = structure.code[2] == "V" or structure.code[1:] == "VE"
            return support_for(rows, structure.d + 1 if can_turn_flat else 2)
        used = np.count_nonzero(rows, axis=1, keepdims=True)
        free_rows = rows.sum(axis=1, keepdims=True) - used + 1  # each further mean takes one
        return (rows > 0) * support_for(free_rows, 1 if structure.diagonal else structure.d + 1) / used

    def _targets(self, statistics: Named, set_index: Array, sample_size: Array, small: Array) -> Array:
        """The pooled covariance, at each component's own volume, so that a tight cluster stays tight.

        A `small` component cannot tell its volume, and a sphere has nothing else to shrink. They take the pooled one.
        """
        structure = self.structure
        counts = statistics["counts"]
        scatter = statistics["scatter"]
        target = self._pooled_target(scatter, counts, set_index, sample_size)
        volumes = np.ones(scatter.shape[:2])
        if structure.code[0] == "V" and not (structure.spherical or structure.shared):
            mixtures = len(set_index)
            precision = structure.form.inverted(self.floor.with_ridge(target, set_index)).reshape(mixtures, -1, 1)
            traces = (scatter.reshape(*counts.shape, -1) @ precision)[..., 0]
            varying = (target.reshape(mixtures, 1, -1) @ precision)[..., 0]  # d, less the constant columns
            rows = counts * sample_size[:, None]
            volumes = np.where(small | (counts == 0) | (varying == 0), 1, traces / varying * rows / (rows - 1))
        return self.floor.with_ridge(per_component(np.maximum(volumes, 0), target) * target, set_index)

    def _pooled_target(self, scatter: Array, counts: Array, set_index: Array, sample_size: Array) -> Array:
        structure = self.structure
        whole = scatter if structure.tied else pooled(scatter, counts)
        variances = np.maximum(self.form.diagonals(whole), self.floor.bound[set_index] ** 2)
        if structure.spherical:
            variances[:] = variances.mean(axis=2, keepdims=True)
        uncorrelated = self.form.from_diagonals(variances)
        if structure.shared or structure.diagonal:  # one matrix has only its own columns to pool
            return uncorrelated
        trust = sample_size / (sample_size + structure.d)  # as if d more rows had no correlation
        return uncorrelated + per_component(trust[:, None], whole) * (whole - uncorrelated)

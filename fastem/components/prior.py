"""Shrinkage: pseudo-rows of a pooled distribution, which each component is fitted to along with its own rows."""

from typing import NamedTuple

import numpy as np

from .batches import Array, Named, per_component

LEAST_SUPPORT = 0.5  # pseudo-rows that `support_for` gives, if it gives any
UNSEEN = 1e-3  # pseudo-rows that keep an event possible in new sequences, and cost a fit about as many nats


class Prior(NamedTuple):
    """The pseudo-rows of a batch of mixtures. They stay as they are during a run of EM, so its objective cannot fall.

    The log prior is minus each component's pseudo-rows times the divergence from its target to the component.
    """

    shrinkage: Array  # (mixtures,): the pseudo-rows of every component
    support: Array  # (mixtures, k): the fewest that each needs, because its own rows cannot determine it
    targets: Array  # what the pseudo-rows look like: covariances, or mean statistics
    sample_size: Array  # (mixtures,): the real rows

    def pseudo_rows(self) -> Array:
        return np.maximum(self.shrinkage[:, None], self.support)

    def shares(self) -> Array:
        """The pseudo-rows for each real row, which is the unit of the statistics."""
        return self.pseudo_rows() / self.sample_size[:, None]

    def falls_short_of(self, needed: Array) -> Array:
        """Which mixtures have a component with too few pseudo-rows."""
        return (needed > 2 * self.pseudo_rows()).any(axis=1)  # half is enough, or every row lost would mean a new run

    def resized(self, sample_size: Array) -> "Prior":
        """For another sample of the same data. A mere trace of support keeps its share of the rows."""
        growth = np.where(self.support < LEAST_SUPPORT, (sample_size / self.sample_size)[:, None], 1)
        return self._replace(support=self.support * growth, sample_size=sample_size)

    def take(self, mixtures: Array | slice) -> "Prior":
        return Prior(*(values[mixtures] for values in self))

    def replaced(self, mixtures: Array, other: "Prior") -> "Prior":
        """With the other's in place of the mixtures of a mask."""
        places = np.arange(len(self.shrinkage))
        places[mixtures] = len(places) + np.arange(len(other.shrinkage))
        return joined([self, other]).take(places)

    def spliced(self, other: "Prior", components: Array) -> "Prior":
        """With the other's in place of the components of a mask (mixtures, k). A single target stays."""
        targets = self.targets
        if targets.shape[1] > 1:
            targets = np.where(per_component(components, targets), other.targets, targets)
        return self._replace(support=np.where(components, other.support, self.support), targets=targets)

    def reordered(self, order: Array) -> "Prior":
        """With the components in a new order. A single target serves them all, and stays."""
        targets = self.targets if self.targets.shape[1] == 1 else self.targets[:, order]
        return self._replace(support=self.support[:, order], targets=targets)


def joined(priors: list[Prior]) -> Prior:
    return Prior(*map(np.concatenate, zip(*priors, strict=True)))


def support_for(rows: Array, fewest: int) -> Array:
    """The pseudo-rows that bring a component of at most `fewest` rows to one more than that."""
    return np.where((rows > 0) & (rows < fewest + 1 - LEAST_SUPPORT), fewest + 1 - rows, 0)


class Shrinkage:
    """How one kind of component finds its prior. This base is for those that have none."""

    unit = 0.0  # a middling number of pseudo-rows, around which the best is looked for
    needs_safeguard = False

    def prior(
        self, statistics: Named, parameters: Named, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        """The targets and the support that suit a fit which ran under the `last` prior, with no shrinkage yet."""
        mixtures = len(set_index)
        return Prior(np.zeros(mixtures), np.zeros_like(statistics["counts"]), np.empty((mixtures, 1, 0)), sample_size)

    def safeguard(self, statistics: Named, sample_size: Array) -> Array:
        """The pseudo-rows that even a first run needs."""
        return np.zeros_like(statistics["counts"])

    def pseudo_likelihood(self, parameters: Named, prior: Prior) -> Array:
        """The log-likelihood of the pseudo-rows, for each real row."""
        return np.zeros(len(prior.shrinkage))

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        """The same where each component is its target. Less this, it is the log prior, which is at most 0."""
        return np.zeros(len(prior.shrinkage))

    def lacks_support(self, parameters: Named, set_index: Array, prior: Prior) -> Array:
        """Which mixtures have a component that its rows and pseudo-rows cannot determine."""
        return np.zeros(len(set_index), bool)

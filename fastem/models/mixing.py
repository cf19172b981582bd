"""How components are mixed. Every mixing has the parameter "weights": each component's share of the rows."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import betaln, digamma, gammaln

from ..components.base import Components
from ..components.batches import Array, Named, shares_of
from ..components.prior import Prior
from ..kernels.fields import Shapes
from ..kernels.job import Job
from ..sources.less_noise import LessNoise
from ..sources.source import Rows, Sweepable

CERTAIN = 1e30  # a log joint by which noise takes every row that has no label
Concentration = tuple[Array, ...]  # (mixtures, k) each


class Mixing:
    """Plain weights, fitted by maximum likelihood. Other mixings change some of this."""

    is_variational = False
    is_penalised = False  # whether its objective is below the log-likelihood
    may_overshoot = False
    shared: tuple[str, ...] = ()  # the parameters that belong to no one component
    relearnt: tuple[str, ...] = ()  # those of them that no longer hold once any component has moved

    def shapes(self, k: int) -> Shapes:
        return {"weights": (k,)}

    def first(self, shares: Array) -> Named:
        """The parameters of a start, in which the components have these shares of the rows."""
        return {"weights": shares}

    def for_start(self, labelled: Rows) -> Sweepable:
        """The rows to which the components of a start are fitted: those that have labels."""
        if labelled.arrays["labels"].min() >= 0:
            return labelled
        return LessNoise(labelled, lambda job: job.with_noise(np.full((len(job.constant), 1), CERTAIN)))

    def log_weights(self, parameters: Named, set_index: Array) -> Array:
        """What each component's log joint gets from the mixing."""
        return np.log(parameters["weights"])

    def job(self, job: Job, parameters: Named) -> Job:
        """The components' job, with anything else that the mixing needs of the sweep."""
        return job

    def expect(
        self, components: Components, source: Sweepable, parameters: Named, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        """The components' E-step, with any terms and statistics of the mixing's own."""
        return components.expect(source, parameters, self.log_weights(parameters, set_index), set_index, prior)

    def rows_in_components(self, sample_size: Array, statistics: Named) -> Array:
        """How many rows the components' statistics are averaged over."""
        return sample_size

    def implied(self, parameters: Named) -> Named:
        """Its own statistics, from which the M-step would give these parameters."""
        return {}

    def blend(self, old: Named, new: Named, step: Array) -> tuple[Named, Array]:
        """Its own statistics, as `Components.blend` gives theirs, and the step that theirs must take."""
        return {}, step

    def maximise(self, statistics: Named, parameters: Named, set_index: Array) -> Named:
        return {"weights": statistics["shares"]}

    def constrain(self, proposals: Named, plain: Named) -> None:
        """Change extrapolated weights in place, so that none falls more than tenfold."""
        weights = np.maximum(proposals["weights"], 0.1 * plain["weights"])
        np.divide(weights, np.add.reduce(weights, 1, keepdims=True), out=proposals["weights"])

    def scales(self, parameters: Named, set_index: Array) -> Named:
        """The root of the Fisher information, which stays finite for an empty component."""
        return {"weights": 1 / (np.sqrt(parameters["weights"]) + 1e-3)}


class FixedWeights(Mixing):
    def maximise(self, statistics: Named, parameters: Named, set_index: Array) -> Named:
        return {"weights": parameters["weights"]}

    def constrain(self, proposals: Named, plain: Named) -> None:
        return


class VariationalMixing(Mixing, ABC):
    """Weights with a conjugate prior, which empties components by design. The shares of the rows fix the posterior."""

    is_variational = True

    def __init__(self, concentration: float, sample_size: Array) -> None:
        self.concentration = concentration
        self.sample_size = sample_size[:, None]

    @abstractmethod
    def posterior(self, shares: Array, set_index: Array) -> Concentration: ...

    @staticmethod
    @abstractmethod
    def expected_weights(posterior: Concentration) -> Array: ...

    @staticmethod
    @abstractmethod
    def expected_log_weights(posterior: Concentration) -> Array: ...

    @staticmethod
    @abstractmethod
    def log_normaliser(posterior: Concentration) -> Array: ...

    def log_weights(self, parameters: Named, set_index: Array) -> Array:
        return self.expected_log_weights(self.posterior(parameters["weights"], set_index))

    def expect(
        self, components: Components, source: Sweepable, parameters: Named, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        """The objective integrates the weights out, given the responsibilities."""
        log_weights = self.log_weights(parameters, set_index)
        objective, statistics = components.expect(source, parameters, log_weights, set_index, prior)
        if statistics is not None:
            counts = statistics["counts"]
            log_evidence = self.log_normaliser(self.posterior(shares_of(counts), set_index))
            objective = objective - (counts * log_weights).sum(axis=1) + log_evidence / self.sample_size[set_index, 0]
        return objective, statistics


class Dirichlet(VariationalMixing):
    def posterior(self, shares: Array, set_index: Array) -> Concentration:
        return (self.concentration + shares * self.sample_size[set_index],)

    @staticmethod
    def expected_weights(posterior: Concentration) -> Array:
        (rows,) = posterior
        return rows / rows.sum(axis=1, keepdims=True)

    @staticmethod
    def expected_log_weights(posterior: Concentration) -> Array:
        (rows,) = posterior
        return digamma(rows) - digamma(rows.sum(axis=1, keepdims=True))

    @staticmethod
    def log_normaliser(posterior: Concentration) -> Array:
        (rows,) = posterior
        return gammaln(rows).sum(axis=1) - gammaln(rows.sum(axis=1))


class StickBreaking(VariationalMixing):
    """A Dirichlet process (Blei and Jordan, 2006). Each component takes a beta-distributed part of what is left."""

    def posterior(self, shares: Array, set_index: Array) -> Concentration:
        rows = shares * self.sample_size[set_index]
        later = np.full(rows.shape, self.concentration)
        later[:, :-1] += rows[:, :0:-1].cumsum(axis=1)[:, ::-1]
        return 1 + rows, later

    @staticmethod
    def expected_weights(posterior: Concentration) -> Array:
        taken, left = posterior
        weights = taken / (taken + left)
        weights[:, 1:] *= (left / (taken + left))[:, :-1].cumprod(axis=1)
        return weights / weights.sum(axis=1, keepdims=True)

    @staticmethod
    def expected_log_weights(posterior: Concentration) -> Array:
        taken, left = posterior
        whole = digamma(taken + left)
        log_weights = digamma(taken) - whole
        log_weights[:, 1:] += (digamma(left) - whole)[:, :-1].cumsum(axis=1)
        return log_weights

    @staticmethod
    def log_normaliser(posterior: Concentration) -> Array:
        return betaln(*posterior).sum(axis=1)

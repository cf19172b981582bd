"""How components are mixed. Every mixing has the parameter "weights": each component's share of the rows."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import betaln, digamma, gammaln

from ..components.batches import Array, Named, shares_of
from ..kernels.fields import Shapes

Concentration = tuple[Array, ...]  # (mixtures, k) each


class Mixing:
    """Plain weights, fitted by maximum likelihood. Other mixings change some of this."""

    is_variational = False

    def shapes(self, k: int) -> Shapes:
        return {"weights": (k,)}

    def log_weights(self, parameters: Named, set_index: Array) -> Array:
        """What each component's log joint gets from the mixing."""
        return np.log(parameters["weights"])

    def objective(self, likelihood: Array, statistics: Named, log_weights: Array, set_index: Array) -> Array:
        """The components' objective, with any terms of the mixing's own."""
        return likelihood

    def maximise(self, statistics: Named, parameters: Named) -> Named:
        return {"weights": statistics["shares"]}

    def constrain(self, proposals: Named, plain: Named) -> None:
        """Change extrapolated weights in place, so that none falls more than tenfold."""
        weights = np.maximum(proposals["weights"], 0.1 * plain["weights"])
        np.divide(weights, np.add.reduce(weights, 1, keepdims=True), out=proposals["weights"])

    def scales(self, parameters: Named) -> Named:
        """The root of the Fisher information, which stays finite for an empty component."""
        return {"weights": 1 / (np.sqrt(parameters["weights"]) + 1e-3)}


class FixedWeights(Mixing):
    def maximise(self, statistics: Named, parameters: Named) -> Named:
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

    def objective(self, likelihood: Array, statistics: Named, log_weights: Array, set_index: Array) -> Array:
        """It integrates the weights out, given the responsibilities."""
        counts = statistics["counts"]
        log_evidence = self.log_normaliser(self.posterior(shares_of(counts), set_index))
        return likelihood - (counts * log_weights).sum(axis=1) + log_evidence / self.sample_size[set_index, 0]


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

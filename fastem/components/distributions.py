"""Exponential families, as plain NumPy: the interface for users' own, and the three for counts."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

Array = np.ndarray
RAREST = 1e-12  # rates and probabilities stop here, so that an unseen event has a finite log density


class ExponentialFamily(ABC):
    """Densities of the form log p(x) = natural . statistics(x) - log_normaliser + log_base(x).

    Subclass it and pass an instance to `Mixture`. A component is described by its mean statistics,
    which makes the M-step a weighted average. Only `natural` is required.
    """

    #: The limits of every mean statistic. Accelerated steps stay inside them.
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def statistics(self, X: Array) -> Array:
        """The sufficient statistics (n, m) of rows (n, d). By default, the rows themselves."""
        return X

    @abstractmethod
    def natural(self, means: Array) -> tuple[Array, Array]:
        """The natural parameters (k, m) and log normalisers (k,) that have these mean statistics (k, m).

        Return NaN for means that no member of the family has.
        """

    def log_base(self, X: Array) -> Array:
        """The part (n,) of the log density that has no parameter. By default, 0."""
        return np.zeros(X.shape[0])

    def check(self, X: Array) -> None:  # noqa: B027
        """Raise a ValueError if any value is outside the support."""

    def n_parameters(self, n_statistics: int) -> int:
        """The free parameters of one component."""
        return n_statistics

    def embed(self, statistics: Array) -> Array:
        """Coordinates in which k-means finds the starts. By default, the statistics."""
        return statistics

    def sample(self, means: Array, n_samples: int, rng: np.random.Generator) -> Array:
        """Rows from the one component that has these mean statistics (m,)."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample.")


def _values(X: Any) -> Array:
    return X.data if sparse.issparse(X) else X


def _row_sums(X: Any) -> Array:
    return X.sum(axis=1) if sparse.issparse(X) else np.einsum("nd->n", X, dtype=float)  # `@` would wake BLAS's threads


def _require(holds: Array, X: Any, what: str) -> None:
    if not holds.all():
        raise ValueError(f"{what}, but X contains {_values(X)[~holds][0]:g}.")


_LOG_FACTORIALS = gammaln(np.arange(1.0, 1025))


def _log_factorial_sums(X: Any) -> Array:
    counts = _values(X)
    small = counts.max(initial=0) < len(_LOG_FACTORIALS)
    terms = _LOG_FACTORIALS.take(counts.astype(np.intp)) if small else gammaln(counts + 1, dtype=float)
    if sparse.issparse(X):
        terms = sparse.csr_array((terms, X.indices, X.indptr), X.shape)
    return _row_sums(terms)


class Poisson(ExponentialFamily):
    """Independent counts. The means are their rates."""

    bounds = (0, np.inf)

    def natural(self, means: Array) -> tuple[Array, Array]:
        return np.log(np.maximum(means, RAREST)), means.sum(axis=1)

    def log_base(self, X: Array) -> Array:
        return -_log_factorial_sums(X)

    def check(self, X: Array) -> None:
        counts = _values(X)
        _require((counts >= 0) & (counts == np.rint(counts)), X, "Counts must be whole and not negative")

    def embed(self, statistics: Array) -> Array:
        return statistics**0.5  # which evens out their variances

    def sample(self, means: Array, n_samples: int, rng: np.random.Generator) -> Array:
        return rng.poisson(means, (n_samples, len(means)))


class Multinomial(Poisson):
    """Counts that share a total, which each row brings with it. The means are the expected counts."""

    def natural(self, means: Array) -> tuple[Array, Array]:
        return np.log(np.maximum(self.probabilities(means), RAREST)), np.zeros(len(means))

    @staticmethod
    def probabilities(means: Array) -> Array:
        means = means + 1e-300  # rows of no trials prefer no category
        return means / means.sum(axis=-1, keepdims=True)

    def log_base(self, X: Array) -> Array:
        return gammaln(_row_sums(X) + 1) - _log_factorial_sums(X)

    def embed(self, statistics: Array) -> Array:
        totals = np.maximum(_row_sums(statistics), 1)
        return (sparse.diags_array(1 / totals) @ statistics) ** 0.5

    def n_parameters(self, n_statistics: int) -> int:
        return n_statistics - 1

    def sample(self, means: Array, n_samples: int, rng: np.random.Generator) -> Array:
        return rng.multinomial(round(means.sum()), self.probabilities(means), n_samples)


class Bernoulli(ExponentialFamily):
    """Independent values of 0 or 1. The means are the probabilities of 1."""

    bounds = (0, 1)

    def natural(self, means: Array) -> tuple[Array, Array]:
        log_zero = np.log(np.maximum(1 - means, RAREST))
        return np.log(np.maximum(means, RAREST)) - log_zero, -log_zero.sum(axis=1)

    def check(self, X: Array) -> None:
        _require((_values(X) == 0) | (_values(X) == 1), X, "Bernoulli data must be 0 or 1")

    def sample(self, means: Array, n_samples: int, rng: np.random.Generator) -> Array:
        return (rng.random((n_samples, len(means))) < means).astype(np.int64)

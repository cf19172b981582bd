"""Families of counts for sequences. A rate of 0 is exact, so that it can rule a state out, and NaN is unobserved."""

import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..sources.source import Rows
from .batches import Array
from .distributions import RAREST, ExponentialFamily, Multinomial, Poisson

LOG_ZERO = -1e290  # which the recursions take for minus infinity, and a count of 0 can still multiply


def _seen(X: Array) -> Array:
    return np.nan_to_num(X) if np.isnan(X).any() else X


class ExactPoisson(Poisson):
    least = 0.0  # the rate that stands in for any lower one

    def floored(self) -> Self:
        """For rates that are fitted to a sample, whose zeros say little about the other rows."""
        family = copy.copy(self)
        family.least = RAREST
        return family

    def _logarithms(self, rates: Array) -> Array:
        return np.maximum(np.log(np.maximum(rates, self.least)), LOG_ZERO)

    def natural(self, means: Array) -> tuple[Array, Array]:
        return self._logarithms(means), means.sum(axis=1)

    def check(self, X: Array) -> None:
        super().check(_seen(X))

    def public(self, means: Array) -> Array:
        """The rates or probabilities that users see."""
        return means

    def inner(self, public: Array) -> Array:
        """Means that give them."""
        return public


class PartlySeenPoisson(ExactPoisson):
    """The statistics are the counts, and then whether each was seen. A rate is the ratio of their means."""

    def statistics(self, X: Array) -> Array:
        return np.hstack([_seen(X), X == X])

    def natural(self, means: Array) -> tuple[Array, Array]:
        rates = self.public(means)
        return np.hstack([self._logarithms(rates), -rates]), np.zeros(len(means))

    def log_base(self, X: Array) -> Array:
        return super().log_base(_seen(X))

    def embed(self, statistics: Array) -> Array:
        counts, seen = np.split(statistics, 2, axis=1)
        return super().embed(np.where(seen, counts, self.public(statistics.sum(axis=0))))

    def public(self, means: Array) -> Array:
        counts, seen = np.split(means, 2, axis=-1)
        return counts / np.maximum(seen, 1e-300)

    def inner(self, public: Array) -> Array:
        return np.concatenate([public, np.ones_like(public)], axis=-1)


class ExactMultinomial(Multinomial, ExactPoisson):
    def natural(self, means: Array) -> tuple[Array, Array]:
        return self._logarithms(self.public(means)), np.zeros(len(means))

    def check(self, X: Array) -> None:
        super().check(X)
        is_missing = np.isnan(X)
        if is_missing.any() and (is_missing != is_missing[:, :1]).any():
            raise ValueError("A multinomial row must be missing whole or not at all, since its total is then unknown.")

    def public(self, means: Array) -> Array:
        """Rows of no trials prefer no category."""
        totals = means.sum(axis=-1, keepdims=True)
        return np.where(totals > 0, means / totals, 1 / means.shape[-1])


class PartlySeenMultinomial(ExactMultinomial):
    """A missing row is one of no trials."""

    def statistics(self, X: Array) -> Array:
        return _seen(X)

    def log_base(self, X: Array) -> Array:
        return super().log_base(_seen(X))


class OneTrial(ExactMultinomial):
    """One symbol in each row, whose number stands for the indicators of them all."""

    log_base = ExponentialFamily.log_base

    def __init__(self, n_symbols: int) -> None:
        self.n_symbols = n_symbols

    def check(self, X: Array) -> None:
        if X.shape[1] != 1:
            raise ValueError(f"X must be one column of symbols, but has shape {X.shape}.")
        if np.fmin.reduce(X, None, initial=0) < 0 or (np.floor(X) < X).any():
            wrong = X[(X < 0) | (np.floor(X) < X)][0]
            raise ValueError(f"Symbols must be whole numbers from 0 up, but X contains {wrong:g}.")

    def encoded(self, rows: Rows) -> Rows:
        """For the kernel, which tests no bounds, and takes the number `n_symbols` for a missing one."""
        summary = rows.summary
        if summary.magnitude >= self.n_symbols:
            raise ValueError(f"X has the symbol {summary.magnitude:.0f}, but the model's end at {self.n_symbols - 1}.")
        if not summary.has_missing:
            return rows
        return rows.transformed(lambda x: np.nan_to_num(x.astype(float), copy=False, nan=self.n_symbols))

    def embed(self, statistics: Array) -> Any:
        n = len(statistics)
        cells = np.ones(n), statistics[:, 0].astype(np.int64), np.arange(n + 1)
        return sparse.csr_array(cells, (n, self.n_symbols + 1))[:, :-1]

    def sample(self, means: Array, n_samples: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.n_symbols, (n_samples, 1), p=self.public(means))

"""The families of a regression's response. Each says what columns its kernel needs beside the predictors."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, gammaln, logit

from ..kernels.regression import BinomialRegression, GaussianRegression, PoissonRegression, Regression
from ..sources.codebook import require_counts
from .batches import Array


class Response(ABC):
    """Its columns are y and the offset, and then any others. `columns` have those along their last axis."""

    kernel: Regression
    has_scale = False
    has_trials = False

    def more_columns(self, y: Array, trials: Array) -> list[Array]:
        """It also checks y."""
        return []

    @abstractmethod
    def linked(self, columns: Array, smoothing: Array | float) -> Array:
        """The predictor that would give y, had it `smoothing` more of each outcome."""

    def information(self, columns: Array, smoothing: Array) -> Array:
        """What a row tells of its predictor, if that gives y."""
        return np.ones(columns.shape[:-1])

    @abstractmethod
    def mean(self, predictor: Array, trials: Array) -> Array: ...

    @abstractmethod
    def draw(self, predictor: Array, trials: Array, scale: Array, rng: np.random.Generator) -> Array: ...


class GaussianResponse(Response):
    kernel = GaussianRegression()
    has_scale = True

    def linked(self, columns: Array, smoothing: Array | float) -> Array:
        return columns[..., 0] - columns[..., 1]

    def mean(self, predictor: Array, trials: Array) -> Array:
        return predictor

    def draw(self, predictor: Array, trials: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.normal(predictor, scale)


class PoissonResponse(Response):
    kernel = PoissonRegression()

    def more_columns(self, y: Array, trials: Array) -> list[Array]:
        require_counts(y, "y")
        return [-gammaln(y + 1)]

    def linked(self, columns: Array, smoothing: Array | float) -> Array:
        return np.log(columns[..., 0] + smoothing) - columns[..., 1]

    def information(self, columns: Array, smoothing: Array) -> Array:
        return columns[..., 0] + smoothing

    def mean(self, predictor: Array, trials: Array) -> Array:
        return np.exp(predictor)

    def draw(self, predictor: Array, trials: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(np.exp(predictor))


class BinomialResponse(Response):
    kernel = BinomialRegression()
    has_trials = True

    def more_columns(self, y: Array, trials: Array) -> list[Array]:
        require_counts(y, "y")
        require_counts(trials, "trials")
        if (y > trials).any():
            raise ValueError(
                f"y counts successes, but is above trials in row {np.argmax(y > trials)}. Trials default to 1."
            )
        return [gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1), trials]

    @staticmethod
    def _chance(columns: Array, smoothing: Array | float) -> Array:
        return (columns[..., 0] + smoothing) / (columns[..., 3] + 2 * smoothing)

    def linked(self, columns: Array, smoothing: Array | float) -> Array:
        return logit(self._chance(columns, smoothing)) - columns[..., 1]

    def information(self, columns: Array, smoothing: Array) -> Array:
        chance = self._chance(columns, smoothing)
        return columns[..., 3] * chance * (1 - chance)

    def mean(self, predictor: Array, trials: Array) -> Array:
        return trials * expit(predictor)

    def draw(self, predictor: Array, trials: Array, scale: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(trials.astype(np.int64), expit(predictor))


RESPONSES = {"gaussian": GaussianResponse(), "poisson": PoissonResponse(), "binomial": BinomialResponse()}

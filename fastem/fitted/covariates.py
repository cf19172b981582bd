"""Fitted mixtures whose weights may depend on each row's covariates."""

from functools import cached_property

import numpy as np
from scipy.special import softmax

from ..components.batches import FIRST_SET, Array, Named
from ..components.design import Design
from ..kernels.job import Job
from ..models.covariates import Covariates
from ..models.mixing import Mixing
from ..models.mixture import MixtureModel
from ..sources.source import OWN_ARRAYS, Rows
from .base import Fitted


class FittedWithCovariates(Fitted):
    @cached_property
    def n_covariates(self) -> int:
        return np.atleast_1d(self.attributes.get("covariate_coef_", ())).shape[-1]

    def _logits(self) -> tuple[Array, Array]:
        """The intercepts and the slopes."""
        return self.array("covariate_intercept_", (self.k,)), self.array("covariate_coef_", (self.k, self.n_covariates))

    def require_covariates(self, shapes: dict[str, tuple[int, ...]]) -> None:
        """That arrays whose rows have these shapes include the fit's covariates, and no others."""
        (given,) = shapes.get("covariates", (0,))
        if given != self.n_covariates:
            raise ValueError(f"The model was fitted with {self.n_covariates} covariates, but is given {given}.")

    def mixing_parameters(self, mixing: Mixing) -> Named:
        parameters = {"weights": self.weights[None]}
        if isinstance(mixing, Covariates):
            parameters["logits"] = mixing.design.coefficients(*self._logits())
        return parameters

    def _evaluate(self, components: Job, rows: Rows, want: int) -> Array:
        """The rows' covariates follow the components' columns."""
        mixing = self._mixing()
        return rows.evaluate(mixing.job(components, self.mixing_parameters(mixing)), want)[0]

    def _mixing(self) -> Mixing:
        return Covariates(Design.raw(self.n_covariates), np.zeros(1)) if self.n_covariates else Mixing()

    def log_weights(self) -> Array:
        """For the components' job."""
        return self._mixing().log_weights({"weights": self.weights[None]}, FIRST_SET)

    def row_weights(self, arrays: Named) -> Array:
        """The components' weights for each row of these arrays (rows, k), or for all (1, k)."""
        self.require_covariates({name: values.shape[1:] for name, values in arrays.items()})
        if not self.n_covariates:
            return self.weights[None] / self.weights.sum()
        intercepts, slopes = self._logits()
        return softmax(arrays["covariates"] @ slopes.T + intercepts + self.log_weights(), axis=1)

    def draw_components(self, n: int, arrays: Named, rng: np.random.Generator) -> Array:
        return draw_choices(self.row_weights(arrays), n, rng)

    def n_mixing_parameters(self) -> int:
        return (self.k - 1) * (1 + self.n_covariates)

    def estimates(self, order: Array) -> dict[str, Array]:
        estimates = {"weights": self.weights[order]}
        if self.n_covariates:
            for name, values in zip(("covariate_intercept", "covariate_coef"), self._logits(), strict=True):
                estimates[name] = values[order] - values[order[0]]
        return estimates

    def mixing_profiles(self) -> dict[str, Array]:
        profiles = {"weight": self.weights}
        if self.n_covariates:
            intercepts, slopes = self._logits()
            names = self.attributes.get("covariate_names_in_") or [f"z{j}" for j in range(self.n_covariates)]
            profiles["log odds: intercept"] = intercepts
            profiles |= {f"log odds: {name}": values for name, values in zip(names, slopes.T, strict=True)}
        return profiles

    def parameters(self, model: MixtureModel) -> Named:
        return self.mixing_parameters(model.mixing)


def draw_choices(probabilities: Array, n: int, rng: np.random.Generator) -> Array:
    """One for each of n rows, by its own probabilities (n, choices), or by the same ones (1, choices)."""
    if len(probabilities) == 1:
        return rng.choice(probabilities.shape[1], n, p=probabilities[0] / probabilities.sum())
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative < rng.random((n, 1)) * cumulative[:, -1:]).sum(axis=1)


def first_set(rows: Rows) -> Named:
    """The arrays of its rows, other than their weights and labels."""
    return {name: values[0] for name, values in rows.arrays.items() if name not in OWN_ARRAYS}

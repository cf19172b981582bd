"""A fitted mixture of regressions, and how its rows are laid out for the sweep."""

from functools import cached_property
from typing import Any

import numpy as np

from ..components.batches import FIRST_SET, Array, Named
from ..components.design import Design
from ..components.regressions import Regressions, regression_job
from ..components.responses import RESPONSES, Response
from ..models.mixture import MixtureModel
from ..sources.source import DataSummary, Rows
from ..sources.validation import Given
from .covariates import FittedWithCovariates, first_set


def with_response(response: Response, rows: Rows) -> Rows:
    """The predictors, the response's columns, and any covariates."""
    arrays = rows.arrays
    if "y" not in arrays:
        raise ValueError("A mixture of regressions requires y to be passed, but the target y is None.")
    if "trials" in arrays and not response.has_trials:
        raise ValueError("trials are only for family='binomial'.")
    y = arrays["y"]
    more = response.more_columns(y, arrays.get("trials", np.ones_like(y)))
    covariates = [arrays["covariates"]] if "covariates" in arrays else []
    return rows.followed_by([y, arrays.get("offset", np.zeros_like(y)), *more, *covariates])


class FittedRegression(FittedWithCovariates):
    main = "coef_"

    @cached_property
    def response(self) -> Response:
        return RESPONSES[self.setting("family")]

    @cached_property
    def slopes(self) -> Array:
        return self.array("coef_", (self.k, self.d))

    @cached_property
    def intercepts(self) -> Array:
        return self.array("intercept_", (self.k,))

    @cached_property
    def scales(self) -> Array:
        return self.array("scale_", (self.k,)) if self.response.has_scale else np.ones(self.k)

    def require_arrays(self, summary: DataSummary) -> None:
        """Those of the fit. Leaving one out would silently change the model."""
        shapes = dict(summary.arrays)
        self.require_covariates(shapes)
        for name, neutral in ("offset", 0), ("trials", 1):
            if self.recorded.get(f"has_{name}") and name not in shapes:
                raise ValueError(f"The model was fitted with {name}, so pass that here too, or {name}={neutral}.")

    def _own_parameters(self, design: Design) -> Named:
        return {"coefficients": design.coefficients(self.intercepts, self.slopes), "variances": self.scales[None] ** 2}

    def evaluate(self, rows: Rows, want: int) -> Array:
        self.require_arrays(rows.summary)
        design = Design.raw(self.d)
        parameters = self._own_parameters(design) | {"weights": self.weights[None]}
        job = regression_job(self.response, design, parameters, self.log_weights(), FIRST_SET)
        return self._evaluate(job, with_response(self.response, rows), want)

    def expected(self, rows: Rows) -> Array:
        """The mean of each row's y."""
        self.require_arrays(rows.summary)
        found = np.empty(rows.summary.n_rows)
        for span, piece in rows.pieces(4 * self.k):
            arrays = first_set(piece)
            predictors = self.slopes @ piece.matrix().T + self.intercepts[:, None] + arrays.get("offset", 0)
            means = self.response.mean(predictors, arrays.get("trials", np.ones(1)))
            weights = self.row_weights(arrays).T
            found[span] = (weights * means).sum(axis=0, where=weights > 0)
        return found

    def draw(self, rows: Rows, rng: np.random.Generator) -> tuple[Array, Array]:
        """A new y for each row, and its component."""
        self.require_arrays(rows.summary)
        arrays = first_set(rows)
        components = self.draw_components(rows.summary.n_rows, arrays, rng)
        predictors = np.einsum("nd,nd->n", rows.matrix(), self.slopes[components])
        predictors += self.intercepts[components] + arrays.get("offset", 0)
        trials = arrays.get("trials", np.ones(1))
        return self.response.draw(predictors, trials, self.scales[components], rng), components

    def sample(self, n_samples: int, rng: np.random.Generator, arrays: Given) -> tuple[Any, Array]:
        raise ValueError(f"{self.name} has no model of X. Use sample_response(X) to draw y.")

    def resample(self, rows: Rows, rng: np.random.Generator) -> tuple[Any, Named]:
        arrays = first_set(rows)
        return rows.matrix(), arrays | {"y": self.draw(rows, rng)[0]}

    def parameters(self, model: MixtureModel) -> Named:
        assert isinstance(model.components, Regressions)
        return super().parameters(model) | self._own_parameters(model.components.design)

    def require_continuable(self) -> None:
        super().require_continuable()
        self._require_unchanged("family", self.setting("family"))

    def estimates(self, order: Array) -> dict[str, Array]:
        scales = {"scale": self.scales[order]} if self.response.has_scale else {}
        return super().estimates(order) | {"coef": self.slopes[order], "intercept": self.intercepts[order]} | scales

    def description(self) -> str:
        return f"{super().description()}, {self.setting('family')} response"

    def profiles(self) -> dict[str, Array]:
        slopes = {f"slope: {name}": values for name, values in zip(self.column_names(), self.slopes.T, strict=True)}
        scales = {"scale": self.scales} if self.response.has_scale else {}
        return self.mixing_profiles() | {"intercept": self.intercepts} | slopes | scales

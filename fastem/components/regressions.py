"""Components that are generalised linear models. The source holds the predictors, and then the response's columns."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.job import Job
from ..sources.source import DataSummary, Rows, Source, Sweepable
from .base import Components
from .batches import Array, Named
from .columns import measure_columns
from .design import Design, column_means
from .floor import VarianceFloor
from .prior import Prior, Shrinkage, support_for
from .responses import Response

TRACE = 0.05  # pseudo-rows that keep separated classes' slopes finite: a prior of about 10 on a standard log odds
RIDGE = 1e-18  # of the squared scale of y: a good regression leaves residuals that are far smaller than y
FIRST_STEPS = 6  # of Newton's method, on the rows of a start. A Gaussian needs one for its slopes, and one to be exact


class Baseline(NamedTuple):
    """The fit of each data set with no slopes: (sets,) each."""

    intercepts: Array
    information: Array  # of one row, on its predictor
    sample_size: Array
    floor: VarianceFloor  # under a Gaussian's variance

    @classmethod
    def measured(cls, response: Response, source: Source, d: int, k: int, is_bounded: bool) -> "Baseline":
        means = column_means(source, slice(d, d + response.kernel.other_columns))
        sample_size = source.summary.sample_size
        smoothing = 0.5 / sample_size
        floor = VarianceFloor.none(len(means), 1)
        if response.has_scale:
            floor = VarianceFloor.of(measure_columns(source.narrowed(slice(d, d + 1)), k), is_bounded, RIDGE)
        return cls(response.linked(means, smoothing), response.information(means, smoothing), sample_size, floor)


class RegressionShrinkage(Shrinkage):
    """The pseudo-rows show no effect of any predictor. A Gaussian's also have the pooled residual variance.

    The targets (mixtures, 1, 1 + d) hold that variance, and then what one pseudo-row tells of each slope.
    """

    unit = 4.0

    def __init__(self, response: Response, design: Design, baseline: Baseline) -> None:
        self.has_scale = response.has_scale
        self.needs_safeguard = not response.has_scale
        self.design = design
        self.baseline = baseline
        self.fewest_rows = design.d + design.has_intercept + response.has_scale

    def prior(
        self, statistics: Named, parameters: Named, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        counts = statistics["counts"]
        support = np.maximum(support_for(counts * sample_size[:, None], self.fewest_rows), TRACE * self.needs_safeguard)
        variance = np.maximum(statistics["squares"].sum(axis=1, keepdims=True), self.baseline.floor.least[set_index, 0])
        information = self.baseline.information[set_index, None] * self.design.spreads[set_index] ** 2
        return Prior(np.zeros(len(set_index)), support, np.hstack([variance, information])[:, None], sample_size)

    def safeguard(self, statistics: Named, sample_size: Array) -> Array:
        return np.full(statistics["counts"].shape, TRACE)

    def pseudo_likelihood(self, parameters: Named, prior: Prior) -> Array:
        squares = self.effects(parameters["coefficients"], prior)
        if self.has_scale:
            variances = parameters["variances"]
            squares = (squares + prior.targets[..., 0]) / variances + np.log(variances)
        return -(prior.shares() * squares).sum(axis=1) / 2

    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        flat = {"coefficients": np.zeros(prior.targets.shape), "variances": prior.targets[..., 0]}
        return self.pseudo_likelihood(flat, prior)

    @staticmethod
    def effects(coefficients: Array, prior: Prior) -> Array:
        """The squared error that each component's slopes make on a pseudo-row."""
        return (coefficients[..., 1:] ** 2 * prior.targets[..., 1:]).sum(axis=2)

    def lacks_support(self, parameters: Named, set_index: Array, prior: Prior) -> Array:
        needed = support_for(parameters["weights"] * prior.sample_size[:, None], self.fewest_rows)
        return prior.falls_short_of(needed)


class Regressions(Components):
    """The parameters are "coefficients", and "variances", which stay at 1 unless the response has a scale."""

    shrinkage: RegressionShrinkage

    def __init__(self, k: int, response: Response, design: Design, baseline: Baseline) -> None:
        shapes = {"coefficients": (k, 1 + design.d), "variances": (k,)}
        super().__init__(k, design.d + response.kernel.other_columns, shapes)
        self.response = response
        self.design = design
        self.baseline = baseline
        self.may_overshoot = not response.has_scale
        self.shrinkage = RegressionShrinkage(response, design, baseline)

    def job(self, parameters: Named, log_weights: Array, set_index: Array, summary: DataSummary) -> Job:
        return regression_job(self.response, self.design, parameters, log_weights, set_index)

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        has_rows = statistics["shares"] > 0
        old = parameters["coefficients"]
        pseudo_shares = np.zeros(has_rows.shape) if prior is None else prior.shares()
        ridges = pseudo_shares[..., None] * (0 if prior is None else prior.targets[..., 1:])
        step = self.design.newton_step(statistics, old, set_index, ridges) * has_rows[..., None]
        if not self.response.has_scale:
            return {
                "coefficients": old + self.design.limited(step, old, set_index),
                "variances": parameters["variances"],
            }

        coefficients = old + step
        curved = (statistics["information"] @ step[..., None])[..., 0]
        squares = statistics["squares"] + (step * (curved - 2 * statistics["gradient"])).sum(axis=2)
        if prior is not None:
            squares += pseudo_shares * (self.shrinkage.effects(coefficients, prior) + prior.targets[..., 0])
        variances = np.maximum(
            squares / (statistics["counts"] + pseudo_shares), self.baseline.floor.least[set_index, 0]
        )
        return {"coefficients": coefficients, "variances": np.where(has_rows, variances, parameters["variances"])}

    def broad(self, set_index: Array) -> Named:
        coefficients = np.zeros((len(set_index), *self.shapes["coefficients"]))
        coefficients[..., 0] = self.baseline.intercepts[set_index, None] * self.design.has_intercept
        return {"coefficients": coefficients, "variances": np.ones((len(set_index), self.k))}

    def coordinates(self, rows: Rows) -> Array:
        """How each row pulls on the coefficients of one plain regression. Rows of one component pull alike."""
        every_set = np.arange(rows.summary.n_sets)
        d = self.design.d
        x = (rows.x[..., :d] - self.design.centres[every_set, None]) / self.design.spreads[every_set, None]
        x = np.concatenate([np.ones((*x.shape[:2], 1)), x], axis=2)
        y = self.response.linked(rows.x[..., d:], 0.5)[..., None]
        weighted = (x * rows.row_weights()[..., None]).swapaxes(1, 2)
        pulls = x * (y - x @ (np.linalg.pinv(weighted @ x, hermitian=True) @ (weighted @ y)))
        pulls[..., 1:] /= math.sqrt(d)  # so that the slopes together count as much as the intercept
        return pulls

    def from_labels(self, rows: Sweepable, set_index: Array, given: Named) -> tuple[Array, Named]:
        return self.stepped_from_labels(rows, set_index, 2 if self.response.has_scale else FIRST_STEPS)

    def work(self) -> float:
        return self.k * (2 * self.response.kernel.work(self.d) + 24)

    def valid(self, parameters: Named) -> Array:
        return parameters["variances"].min(axis=1) > 0

    def make_feasible(self, parameters: Named, set_index: Array) -> None:
        np.maximum(parameters["variances"], self.baseline.floor.least[set_index, 0], out=parameters["variances"])

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        np.maximum(proposals["variances"], plain["variances"] / 2, out=proposals["variances"])
        self.make_feasible(proposals, set_index)

    def scales(self, parameters: Named, set_index: Array) -> Named:
        weights = parameters["weights"]
        variances = parameters["variances"]
        information = weights * self.baseline.information[set_index, None] / variances
        coefficients = np.sqrt(information)[..., None] * self.design.units(set_index)
        return {"coefficients": coefficients, "variances": np.sqrt(weights / 2) / variances}

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        """A line through so few rows that it fits them exactly. Many rows on one line are a finding."""
        is_exact = parameters["variances"] <= 2 * self.baseline.floor.ridge[set_index, 0]
        rows = parameters["weights"] * self.baseline.sample_size[set_index, None]
        return is_exact & (rows > 0) & (rows < 2 * self.shrinkage.fewest_rows)

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        """As if the predictors were uncorrelated, and there were no prior. That is enough to find one."""
        weights = parameters["weights"]
        curvatures = weights * self.baseline.information[set_index, None]
        diagonals = curvatures[..., None] * self.design.units(set_index) ** 2
        return {
            "counts": weights,
            "gradient": np.zeros(diagonals.shape),
            "information": diagonals[..., None] * np.eye(1 + self.design.d),
            "squares": weights * parameters["variances"],
        }


def regression_job(response: Response, design: Design, parameters: Named, log_weights: Array, set_index: Array) -> Job:
    variances = parameters["variances"]
    inputs = design.inputs(parameters["coefficients"], set_index) | {"precisions": 1 / variances}
    constant = log_weights - np.log(2 * np.pi * variances) / 2 if response.has_scale else log_weights
    d = design.d + response.kernel.other_columns
    return Job.of(response.kernel, d, inputs, constant, parameters["weights"], set_index)

"""Weights that are a multinomial logit of each row's covariates, which are the last columns of the source."""

import numpy as np

from ..components.base import Components
from ..components.batches import Array, Named
from ..components.design import Design
from ..components.prior import Prior
from ..kernels.fields import Shapes
from ..kernels.job import FIRST_COUNT, Job
from ..kernels.logit import Logit
from ..sources.source import Rows, Sweepable
from .mixing import Mixing

PRIOR_PRECISION = 0.01  # of a slope in standard units, which keeps it finite where a covariate separates the classes


class Covariates(Mixing):
    """The parameters gain "logits", the coefficients of the design. "weights" are only the shares of the rows.

    The slopes' `ridges` are for each row of each data set.
    """

    may_overshoot = True

    def __init__(self, design: Design, ridges: Array) -> None:
        self.design = design
        self.ridges = ridges
        self.is_penalised = bool(ridges.any())

    def shapes(self, k: int) -> Shapes:
        return super().shapes(k) | {"logits": (k, 1 + self.design.d)}

    def first(self, shares: Array) -> Named:
        logits = np.zeros((*shares.shape, 1 + self.design.d))
        logits[..., 0] = np.log(np.where(shares > 0, shares, 1))
        return {"weights": shares, "logits": logits}

    def for_start(self, labelled: Rows) -> Sweepable:
        return super().for_start(labelled.narrowed(slice(-self.design.d)))

    def log_weights(self, parameters: Named, set_index: Array) -> Array:
        return np.where(parameters["weights"] > 0, 0, -np.inf)

    def _own_job(self, parameters: Named, set_index: Array) -> Job:
        inputs = self.design.inputs(parameters["logits"], set_index)
        inputs["intercepts"] += self.log_weights(parameters, set_index)
        weights = parameters["weights"]
        return Job.of(Logit(), self.design.d, inputs, np.zeros(weights.shape), weights, set_index)

    def job(self, job: Job, parameters: Named) -> Job:
        return job.beside(self._own_job(parameters, job.set_index))

    def expect(
        self, components: Components, source: Sweepable, parameters: Named, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        swept = _Beside(source, self._own_job(parameters, set_index))
        objective, statistics = super().expect(components, swept, parameters, set_index, prior)
        penalty = self.ridges[set_index] * self.design.squared_effects(parameters["logits"], set_index).sum(axis=1) / 2
        return objective - penalty, statistics and statistics | swept.statistics

    def implied(self, parameters: Named) -> Named:
        gradient = np.zeros(parameters["logits"].shape)
        return {"logit_gradient": gradient, "logit_information": gradient[..., None] + np.eye(1 + self.design.d)}

    def maximise(self, statistics: Named, parameters: Named, set_index: Array) -> Named:
        """Half of each component's own Newton step, since all move at once, and what one gains another loses."""
        logits = parameters["logits"]
        doubled = {"gradient": statistics["logit_gradient"], "information": 2 * statistics["logit_information"]}
        ridges = (self.ridges[set_index, None] * self.design.spreads[set_index] ** 2)[:, None]
        step = self.design.newton_step(doubled, logits, set_index, ridges)
        logits = logits + self.design.limited(step, logits, set_index)
        # Only their differences matter, and the penalty is least about their mean.
        return {"weights": statistics["shares"], "logits": logits - logits.mean(axis=1, keepdims=True)}

    def scales(self, parameters: Named, set_index: Array) -> Named:
        logits = np.sqrt(parameters["weights"])[..., None] * self.design.units(set_index)
        return {"weights": np.zeros_like(parameters["weights"]), "logits": logits}


class _Beside:
    """A source that sweeps each job beside the logit's. It returns that job's sums, and keeps the logit's own."""

    statistics: Named

    def __init__(self, source: Sweepable, logit: Job) -> None:
        self.source = source
        self.summary = source.summary
        self.logit = logit

    def sweep(self, job: Job) -> Array:
        sums = self.source.sweep(job.beside(self.logit))
        end = job.sum_layout.size
        own = self.logit.read(np.hstack([sums[:, : FIRST_COUNT + job.k], sums[:, end:]]))[1]
        self.statistics = {f"logit_{name}": own[name] for name in ("gradient", "information")}
        return sums[:, :end]

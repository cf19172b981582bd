"""A model on some data, under a prior: what the loop runs."""

import copy

import numpy as np

from ..components.batches import Array, Named
from ..components.prior import Prior
from ..sources.source import Rows, Source, Sweepable
from ..sources.truncated import TYPICAL_LENGTH, Truncated
from .mixture import MixtureModel

FLOAT32_WORK = 2**22  # multiply-adds in a pass: a shorter one would not repay the checks that float32 needs
FLOAT32_M_STEPS = 8  # likewise, for those checks cost as much as one
FLOAT32_FIT_WORK = 2**26  # in a pass over all the data: a smaller fit would not repay compiling another kernel


def for_rough_passes(model: MixtureModel, source: Source, whole: Source | None = None) -> Source:
    """The source, to be swept in float32 if that pays. It may be a sample of a `whole` one."""
    work = model.components.work()
    least = max(FLOAT32_WORK, FLOAT32_M_STEPS * model.components.m_step_work())
    pays = work * source.summary.n_rows >= least and work * (whole or source).summary.n_rows >= FLOAT32_FIT_WORK
    return source.in_float32() if pays else source


class Problem:
    """The `em.Model` for a batch of mixtures. Its objective is the mean log-likelihood, plus the log prior."""

    def __init__(self, model: MixtureModel, source: Source, set_index: Array, prior: Prior | None = None) -> None:
        self.model = model
        self.source = source
        self.may_overshoot = model.components.may_overshoot or model.mixing.may_overshoot
        self.swept: Sweepable = source
        self.share_met = 1.0  # of the components, by each row
        self.set_index = set_index
        self.prior = prior if prior is not None and prior.pseudo_rows().any() else None
        self.best_pseudo_likelihood = np.zeros(len(set_index))
        if self.prior is not None:
            self.best_pseudo_likelihood = model.shrinkage.best_pseudo_likelihood(self.prior)

    @property
    def work(self) -> float:
        return self.model.components.work() * self.source.summary.n_rows * self.share_met

    def only(self, mixture: int) -> "Problem":
        span = slice(mixture, mixture + 1)
        return Problem(self.model, self.source, self.set_index[span], self.prior and self.prior.take(span))

    def in_float32(self) -> "Problem":
        """Itself, if that would save nothing."""
        source = for_rough_passes(self.model, self.source)
        if source is self.source:
            return self
        problem = copy.copy(self)
        problem.source = problem.swept = source
        return problem

    def truncated(self) -> "Problem":
        assert isinstance(self.source, Rows)
        problem = copy.copy(self)
        problem.swept = Truncated(self.source)
        problem.share_met = TYPICAL_LENGTH / self.model.k
        return problem

    def _sets_of(self, active: Array) -> Array:
        return self.set_index if len(active) == len(self.set_index) else self.set_index[active]

    def _prior_of(self, active: Array) -> Prior | None:
        return self.prior if self.prior is None or len(active) == len(self.set_index) else self.prior.take(active)

    def e_step(self, parameters: Array, active: Array) -> tuple[Array, Named | None]:
        prior = self._prior_of(active)
        objective, statistics = self.model.e_step(self.swept, parameters, self._sets_of(active), prior)
        return (objective if prior is None else objective - self.best_pseudo_likelihood[active]), statistics

    def m_step(self, statistics: Named, parameters: Array, active: Array) -> Array:
        return self.model.m_step(statistics, parameters, self._sets_of(active), self._prior_of(active))

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        return self.model.constrain(proposals, plain, self._sets_of(active))

    def scales(self, parameters: Array, active: Array) -> Array:
        return self.model.scales(parameters, self._sets_of(active))

    def log_prior(self, parameters: Array) -> Array:
        """For each row."""
        if self.prior is None:
            return np.zeros(len(parameters))
        pseudo_likelihood = self.model.shrinkage.pseudo_likelihood(self.model.unpack(parameters), self.prior)
        return pseudo_likelihood - self.best_pseudo_likelihood


def suited_prior(
    model: MixtureModel, source: Source, parameters: Array, set_index: Array, last: Prior | None
) -> tuple[Prior, Named]:
    """The targets and the support for fits that ran under the `last` prior, and the fits' statistics."""
    statistics = model.e_step(source, parameters, set_index)[1] or model.implied(parameters, set_index, None)
    sample_size = source.summary.sample_size[set_index]
    return model.prior(statistics, parameters, set_index, sample_size, last), statistics


def safeguard(model: MixtureModel, source: Source, parameters: Array, set_index: Array) -> Prior | None:
    """Any prior that even a first run needs, before a fit has shown what suits it."""
    if not model.shrinkage.needs_safeguard:
        return None
    prior, statistics = suited_prior(model, source, parameters, set_index, None)
    return prior._replace(support=model.shrinkage.safeguard(statistics, prior.sample_size))

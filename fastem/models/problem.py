"""A model on some data, under a prior: what the loop runs."""

import numpy as np

from ..components.batches import Array, Named
from ..components.prior import Prior
from ..sources.source import Source
from .mixture import MixtureModel


class Problem:
    """The `em.Model` for a batch of mixtures. Its objective is the mean log-likelihood, plus the log prior."""

    def __init__(self, model: MixtureModel, source: Source, set_index: Array, prior: Prior | None = None) -> None:
        self.model = model
        self.source = source
        self.set_index = set_index
        self.prior = prior if prior is not None and prior.pseudo_rows().any() else None
        self.best_pseudo_likelihood = np.zeros(len(set_index))
        if self.prior is not None:
            self.best_pseudo_likelihood = model.shrinkage.best_pseudo_likelihood(self.prior)

    def _prior_of(self, active: Array) -> Prior | None:
        return self.prior if self.prior is None or len(active) == len(self.set_index) else self.prior.take(active)

    def e_step(self, parameters: Array, active: Array) -> tuple[Array, Named | None]:
        prior = self._prior_of(active)
        objective, statistics = self.model.e_step(self.source, parameters, self.set_index[active], prior)
        return (objective if prior is None else objective - self.best_pseudo_likelihood[active]), statistics

    def m_step(self, statistics: Named, parameters: Array, active: Array) -> Array:
        return self.model.m_step(statistics, parameters, self.set_index[active], self._prior_of(active))

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        return self.model.constrain(proposals, plain, self.set_index[active])

    def scales(self, parameters: Array, active: Array) -> Array:
        return self.model.scales(parameters)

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
    named = model.unpack(parameters)
    statistics = model.e_step(source, parameters, set_index)[1] or model.components.implied(named, set_index, None)
    sample_size = source.summary.sample_size[set_index]
    return model.shrinkage.prior(statistics, named, set_index, sample_size, last), statistics


def safeguard(model: MixtureModel, source: Source, parameters: Array, set_index: Array) -> Prior | None:
    """Any prior that even a first run needs, before a fit has shown what suits it."""
    if not model.shrinkage.needs_safeguard:
        return None
    prior, statistics = suited_prior(model, source, parameters, set_index, None)
    return prior._replace(support=model.shrinkage.safeguard(statistics) * prior.sample_size[:, None])

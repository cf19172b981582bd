"""Online EM (Cappé and Moulines, 2009): each batch of a stream moves the statistics some way towards its own."""

import numpy as np

from .components.batches import FIRST_SET, Array
from .components.prior import Prior
from .models.mixture import MixtureModel
from .sources.source import Source

STEP_DECAY = 0.6  # just above the 0.5 that convergence needs, so that the start is soon forgotten


def step_size(share: float, rows: float, enough: int) -> float:
    """The batch's share of the weight so far, to the power 0.6.

    Batches of fewer rows than `enough` divide one such step among them, or a rare component would starve.
    """
    batches = float(np.clip(enough / rows, 1, 1 / share))
    return (share * batches) ** STEP_DECAY / batches


def fading_step_size(share: float, rows: float, half_life: float) -> float:
    """The batch's share of the weight so far, where a row's weight halves with each `half_life` rows after it."""
    rate = np.log(2) / half_life
    return float(np.expm1(-rate * rows) / np.expm1(-rate * rows / share))


def online_step(
    model: MixtureModel, batch: Source, parameters: Array, step: float, prior: Prior | None
) -> tuple[Array, Prior | None, float]:
    """The new parameters and prior, and the batch's mean log-likelihood under the old, which is NaN if they fail."""
    likelihood, statistics = model.e_step(batch, parameters, FIRST_SET)
    if statistics is None:
        return parameters, prior, np.nan
    so_far = model.implied(parameters, FIRST_SET, prior)
    blended = model.blend(so_far, statistics, np.array([[step]]), parameters)
    prior = prior and prior._replace(sample_size=prior.sample_size + batch.summary.sample_size)
    parameters = model.m_step(blended, parameters, FIRST_SET, prior)
    return parameters, prior, float(likelihood[0]) if model.valid(parameters)[0] else np.nan

"""The one judge. A plain choice stands, unless another predicts unseen rows significantly better."""

import numpy as np

from ..components.batches import Array
from ..sources.folds import Folds

STANDARD_ERRORS = 2  # chance passes it about one time in forty
MOST_NATS = 30  # that one row may count for, so that an outlier cannot drown the rest
ROUNDING = 1e-5  # nats a row: a smaller difference is no difference


def _losses(scores: Array, weights: Array) -> tuple[Array, Array]:
    """How far each choice is below each row's best score, and the mean of that."""
    losses = np.fmin(scores.max(axis=1, keepdims=True) - scores, MOST_NATS)
    return losses, (losses @ weights[..., None])[..., 0]


def best_choices(scores: Array, folds: Folds, set_index: Array) -> Array:
    """`scores` (problems, choices, rows) are the log densities of held-out rows. A choice that failed has -inf."""
    return _losses(scores, folds.weights[set_index])[1].argmin(axis=1)


def verdict(scores: Array, folds: Folds, set_index: Array, margin: Array | float = ROUNDING) -> tuple[Array, Array]:
    """For each problem, the first choice that is within chance or `margin` nats a row of the best, and the best."""
    weights = folds.weights[set_index]
    losses, means = _losses(scores, weights)
    problem = np.arange(len(scores))
    best = means.argmin(axis=1)
    gaps = means - means[problem, best, None]
    deviations = losses - losses[problem, best, None] - gaps[..., None]
    errors = np.sqrt(deviations**2 @ (weights**2 / np.maximum(folds.copies[set_index], 1))[..., None])[..., 0]
    return (gaps <= np.maximum(STANDARD_ERRORS * errors, margin)).argmax(axis=1), best

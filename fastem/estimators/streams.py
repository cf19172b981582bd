"""The rules of `partial_fit`: which rows it keeps, and when it starts again."""

from typing import Any

import numpy as np

from ..components.batches import Array
from ..sources.sampling import draw, stacked
from ..sources.source import Source

FirstRows = tuple[Any, Array]  # a matrix, and its weights


def with_batch(earlier: FirstRows | None, batch: Source, enough: int) -> FirstRows:
    """The rows so far. A batch that is more than enough by itself is sampled."""
    sample = draw(batch, 2 * enough, seed=0)
    if batch.summary.counted[0] > 2 * enough:
        sample = sample.scaled(batch.summary.totals[0] / sample.weights.sum())
    if earlier is None:
        return sample.x, sample.weights
    return stacked([earlier[0], sample.x]), np.concatenate([earlier[1], sample.weights])


def is_due(earlier: FirstRows, kept: FirstRows, enough: int) -> bool:
    """Whether to start again: when the number of rows passes a power of 2, and a last time when it is enough."""
    before = len(earlier[1])
    now = len(kept[1])
    return now >= enough or now.bit_length() > before.bit_length()

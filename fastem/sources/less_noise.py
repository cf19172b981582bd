"""Rows, less those that a noise component takes."""

from collections.abc import Callable

import numpy as np

from ..kernels.job import FIRST_COUNT, NOISE_SUM, Job
from .source import Array, Sweepable


class LessNoise:
    """A source whose sums are averaged over the rows that are not noise. It keeps the share that were."""

    noise: Array

    def __init__(self, source: Sweepable, add_noise: Callable[[Job], Job]) -> None:
        self.source = source
        self.summary = source.summary
        self.add_noise = add_noise

    def sweep(self, job: Job) -> Array:
        sums = self.source.sweep(self.add_noise(job))
        self.noise = sums[:, NOISE_SUM, None]
        rest = sums[:, FIRST_COUNT : FIRST_COUNT + job.k].sum(axis=1, keepdims=True)
        sums[:, FIRST_COUNT:] /= np.where(rest > 0, rest, 1)
        return sums

"""Growing samples of a large data set, in which small clusters survive."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..families.family import FIRST_SET, Array, Family
from ..kernels import sweep
from ..kernels.launch import Job
from ..sources.sampling import draw, lowest_scoring, with_stratum
from ..sources.source import Rows, Source
from .partitions import RACE_LLOYD_STEPS, cluster, greedy_trials

FIRST_ROWS, GROWTH, MOST_VALUES = 2048, 4, 2**20


def first_size(family: Family) -> int:
    return max(FIRST_ROWS, family.k * family.rows_needed())


def _scores(job: Job, rows: Rows) -> Array:
    return rows.evaluate(job, sweep.SCORES)[0].astype(float)


class Samples:
    """A uniform sample misses a cluster of a few rows. So each also holds the rows that a rough fit explains worst."""

    def __init__(self, family: Family, source: Source, rng: np.random.Generator) -> None:
        self.source, self.seed, self.size = source, int(rng.integers(2**32)), first_size(family)
        self.outliers = None
        if len(source.summary.totals) == 1 and source.summary.counted[0] > 1.5 * self.size:
            rows = self._draw(self.size)
            x, scales, k = family.embed(rows), family.local_scales(), np.array(family.k)
            view = x if scales is None else x / scales[:, None]
            labels = cluster(
                view[None], rows.row_weights(), FIRST_SET, k, greedy_trials(family.k), RACE_LLOYD_STEPS, rng, 1
            )[0]
            rough = family.rough()
            job = rough.job(rough.from_labels(rows, labels, FIRST_SET), FIRST_SET, source.summary)
            self.outliers = lowest_scoring(source, partial(_scores, job), self.size // 16)

    def _draw(self, size: int) -> Rows:
        sample = draw(self.source, size, self.seed)
        if self.outliers is not None and size < self.source.summary.counted[0]:
            sample = with_stratum(sample, self.outliers, self.source.summary.totals[0])
        return sample.as_rows(self.source)

    def first(self) -> Rows:
        source = self.source
        if self.outliers is not None:
            return self._draw(self.size)
        if isinstance(source, Rows) and (len(source.summary.totals) > 1 or source.weights is None):
            return source
        return self._draw(int(source.summary.counted[0]))

    def larger(self) -> Iterator[Source]:
        """What follows the first sample. It is the source itself, if that is not much larger."""
        summary, size = self.source.summary, GROWTH * self.size
        if self.outliers is not None and 2 * size >= summary.counted[0]:
            yield self.source
        while self.outliers is not None and 2 * size < summary.counted[0]:
            yield self._draw(size)
            size *= GROWTH
            if size * (summary.n_features + 8) > MOST_VALUES:
                return

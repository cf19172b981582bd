"""Growing samples of a large data set, in which small clusters survive."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..components.batches import FIRST_SET, Array
from ..kernels import sweep
from ..kernels.job import Job
from ..models.mixture import MixtureModel
from ..models.problem import for_rough_passes
from ..sources.excerpts import WINDOW, excerpts
from ..sources.sampling import Sample, draw, lowest_scoring, of_each_label, union, with_stratum
from ..sources.source import Rows, Source
from .partitions import partition
from .seeding import Seeding

GROWTH = 4  # so that all the earlier samples together cost a third of the last
MOST_VALUES = 2**20  # in a later sample, counting 8 more for each row
LARGEST_VALUES = 2**24  # in any sample but the first: 128 MB, of which the race makes a few copies
UNUSUAL_SHARE = 16  # one row in so many of the first sample is there for being unusual
ROWS_OF_A_LABEL = 32  # enough to place a component
ROUGH_LLOYD_STEPS = 8  # this fit need only show which rows are far out


def _scores(job: Job, rows: Rows) -> Array:
    return rows.evaluate(job, sweep.SCORES)[0].astype(float)


class Samples:
    """A uniform sample misses a cluster of a few rows. So each also holds the rows that a fit explains worst."""

    def __init__(self, seeding: Seeding, source: Source, rng: np.random.Generator) -> None:
        self.source = source
        self.seed = int(rng.integers(2**32))
        self.size = seeding.first_rows
        self.is_large = source.summary.n_sets == 1 and source.summary.counted[0] > 1.5 * self.size
        self.unusual: Sample | None = None
        if self.is_large:
            if isinstance(source, Rows) and source.is_labelled:
                self.unusual = of_each_label(source, ROWS_OF_A_LABEL)
            rows = self.of_size(self.size)
            rough, x = seeding.rough(rows)
            labels = partition(x[0], rows, rough.k, ROUGH_LLOYD_STEPS, rng)[None]
            self._add_worst_rows(rough, rough.from_labels(rows, labels, FIRST_SET))

    def _add_worst_rows(self, model: MixtureModel, parameters: Array) -> None:
        scores = partial(_scores, model.job(parameters, FIRST_SET, for_rough_passes(model, self.source).summary))
        count = self.size // UNUSUAL_SHARE
        if self.source.summary.is_sequential:  # each row brings its window, and together they may fill a quarter
            count = self.size // (4 * WINDOW)
        worst = lowest_scoring(self.source, scores, count)
        self.unusual = worst if self.unusual is None else union(self.unusual, worst)

    def of_size(self, size: int) -> Rows:
        source = self.source
        if source.summary.is_sequential:
            return excerpts(source, size, self.seed, self.unusual).as_rows(source)
        if isinstance(source, Rows) and source.weights is None and size >= source.summary.n_rows:
            return source
        sample = draw(source, size, self.seed)
        if self.unusual is not None and size < source.summary.counted[0]:
            sample = with_stratum(sample, self.unusual, source.summary.totals[0])
        return sample.as_rows(source)

    def first(self) -> Rows:
        if self.source.summary.n_sets > 1:
            assert isinstance(self.source, Rows)
            return self.source
        return self.of_size(self.size if self.is_large else int(self.source.summary.counted[0]))

    def larger_sizes(self) -> Iterator[int]:
        """The sizes that follow the first sample's, for as long as a sample is much cheaper than the data."""
        summary = self.source.summary
        size = GROWTH * self.size
        while self.is_large and 2 * size < summary.counted[0] and self._has_room_for(size):
            yield size
            size *= GROWTH
            if size * (summary.n_features + 8) > MOST_VALUES:
                return

    def around(self, model: MixtureModel, parameters: Array) -> Rows:
        """The largest sample, which from now on also holds the rows that this fit explains worst."""
        sizes = list(self.larger_sizes())
        every_row = int(self.source.summary.counted[0])
        if not sizes and self._has_room_for(every_row):
            return self.of_size(every_row)
        self._add_worst_rows(model, parameters)
        return self.of_size(sizes[-1] if sizes else self.size)

    def _has_room_for(self, size: int) -> bool:
        return size * self.source.summary.n_features <= LARGEST_VALUES

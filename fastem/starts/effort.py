"""An account of the work that goes into choosing a start, which is often most of a fit."""

from collections.abc import Callable

import numpy as np

from ..components.batches import Array
from ..sources.source import Source


class Effort:
    """`passes` counts EM's iterations for each data set. One on a sample counts as the sample's share of the rows."""

    def __init__(self, source: Source, report: Callable[[str], None] = lambda step: None) -> None:
        self.source = source
        self.rows = source.summary.counted
        self.report = report
        self.passes = np.zeros(len(self.rows))

    def add(self, step: str, source: Source, set_index: Array, iterations: Array) -> None:
        rows = source.summary.counted
        self.passes += np.bincount(set_index, iterations, len(rows)) * rows / self.rows
        self.report(f"{step}: {iterations.sum()} iterations on {rows.max():.0f} rows")

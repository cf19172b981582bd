"""Rows dealt into folds, so that each can be scored by a model that was fitted without it."""

from collections.abc import Iterator

import numpy as np

from ..kernels import sweep
from ..kernels.job import Job
from .excerpts import WINDOW, broken, excerpts
from .sampling import subset
from .source import Array, Rows, Source

FOLDS = 5  # a fit without one fold keeps four fifths of its rows
FEWEST_RUNS = 4  # of a sequence's rows in each fold, so that no state has all its rows in one

# Each run of consecutive observations is dealt from a random fold onwards, so that periodic rows cannot fill one fold.
_FIRST_FOLDS = np.random.default_rng(0).integers(2**16, size=4093)


def _dealt(copies: Array, count: int) -> Array:
    """How many of each row's copies (sets, rows) go to each fold: (folds, sets, rows). Repeated rows would go alike."""
    runs, rest = np.divmod(copies.cumsum(axis=1), count)
    turns = (np.arange(count)[:, None] + np.arange(count)) % count
    first_folds = (_FIRST_FOLDS % count).take(runs % len(_FIRST_FOLDS))
    return np.diff(runs + (turns.take(first_folds, axis=1) < rest), prepend=0)


class Folds:
    """Some or all of a source's observations, in folds. A batch must repeat for each fold in turn.

    Attributes
    ----------
    source : Source
        The whole, from whose statistics a fold's can be taken.
    shares : (folds, sets)
        Each fold's share of the source's whole weight.
    weights, copies : (sets, held-out rows)
        Each row's share of the held-out weight, and how many observations that is.
    """

    def __init__(self, source: Source, most_rows: int, most_folds: int = FOLDS) -> None:
        self.summary = summary = source.summary
        rows = _held_out(source, most_rows)
        weights = rows.given_weights()
        copies = np.where(summary.repeats[:, None], weights, weights > 0).astype(np.int64)
        # Where only a part is held out, fewer folds leave as much to fit.
        part = (rows.summary.totals / summary.totals).max()
        count = int(np.clip(round(FOLDS * part), 1, copies.sum(axis=1).min()))
        self.source = source
        if summary.is_sequential:  # it is dealt in runs, which the whole must then keep apart too
            n = rows.summary.n_rows
            run = int(np.clip(n // (FEWEST_RUNS * FOLDS), 1, WINDOW))
            count = min(count, n)
            hands = _dealt(np.ones((1, -(-n // run)), np.int64), count).repeat(run, axis=2)[..., :n] * copies
            rows = broken(rows, run)
            self.source = rows if n == summary.n_rows else source
        else:
            hands = _dealt(copies, count)

        copy_weights = weights / np.maximum(copies, 1)
        self.parts = []
        held = []
        for dealt in hands[:most_folds]:
            # The rows that each set has in this fold, padded to one length with rows of no weight.
            picks = np.argsort(dealt == 0, axis=1, kind="stable")[:, : np.count_nonzero(dealt, axis=1).max()]
            in_fold = np.take_along_axis(dealt, picks, axis=1)
            fold_weights = in_fold * np.take_along_axis(copy_weights, picks, axis=1)
            self.parts.append(rows.take(picks).reweighted(fold_weights))
            held.append((fold_weights, in_fold))
        self.weights, self.copies = np.concatenate(held, axis=2)
        self.weights /= self.weights.sum(axis=1, keepdims=True)
        self.shares = np.array([fold.summary.totals for fold in self.parts]) / summary.totals

    def __len__(self) -> int:
        return len(self.parts)

    def _paired(self, job: Job) -> Iterator[tuple[Rows, Job]]:
        size = len(job.set_index) // len(self)
        return ((fold, job.part(slice(i * size, (i + 1) * size))) for i, fold in enumerate(self.parts))

    def sweep(self, job: Job) -> Array:
        return np.concatenate([fold.sweep(part) for fold, part in self._paired(job)])

    def scores(self, job: Job) -> Array:
        """The log density of each held-out row under its own fold's mixture: (mixtures of a fold, held-out rows)."""
        return np.concatenate([fold.evaluate(part, sweep.SCORES) for fold, part in self._paired(job)], axis=1)


def _held_out(source: Source, size: int) -> Rows:
    summary = source.summary
    if summary.is_sequential:
        return excerpts(source, size, 0).as_rows(source)
    few = max(summary.n_rows, summary.sample_size[0]) <= size
    if isinstance(source, Rows) and (few or summary.n_sets > 1):
        return source
    return subset(source, size).as_rows(source)

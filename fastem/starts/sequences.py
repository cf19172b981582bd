"""Starts for a chain. States may differ in when they occur more than in where their rows lie, so k-means sees both."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..components.batches import FIRST_SET, Array, Named
from ..models.markov import Markov, normalised
from ..models.mixture import MixtureModel
from ..sources.excerpts import progress
from ..sources.source import Rows
from .chain_moves import count_pairs, propose_regrouping, propose_shift, regrouped
from .partitions import CAREFUL_LLOYD_STEPS, careful_partitions, casual_partitions, partition, standardised
from .seeding import FIRST_ROWS, ROWS_FOR_A_COLUMN, ROWS_FOR_A_COMPONENT, Seeding

NEIGHBOURS = 4  # rows of a sequence that tell about as much as one drawn alone
SMOOTHING = 3, 9, 33  # rows in a moving average, for states that last from a few rows to very many
CASUAL_STARTS = 3
PACES = 1, 0.7, 0.45, 1.5  # powers of time that cut each sequence into its states: evenly, or with a long end or start
DOUBT = 0.2  # the share of a start's transitions that ignore its labels, since EM is slow to raise a rare one


class SequenceSeeding(Seeding):
    has_plain_choice = False

    def __init__(self, model: MixtureModel, given: Named) -> None:
        super().__init__(model, given)
        assert isinstance(model.mixing, Markov)
        self.markov = model.mixing
        self.is_ordered = not np.all(given.get("transitions", 1))
        if self.is_ordered:
            self.other_moves = (propose_shift,)
        elif self.markov.each > 1:
            self.other_moves = (propose_regrouping,)

    @property
    def is_complete(self) -> bool:
        return False

    @property
    def first_rows(self) -> int:
        model = self.model
        for_components = NEIGHBOURS * max(FIRST_ROWS, model.k * ROWS_FOR_A_COMPONENT)
        return max(for_components, model.size // model.d * ROWS_FOR_A_COLUMN)

    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        """The transitions follow those of the labels."""
        parameters = self.model.from_labels(rows, labels, set_index, self.given)
        named = self.model.unpack(parameters)
        counts = count_pairs(rows, labels // self.markov.each, self.markov.states)
        anywhere = named["start"][:, None]
        named["transitions"][:] = (1 - DOUBT) * normalised(counts + anywhere) + DOUBT * anywhere
        return self.with_given(parameters)

    def partitions(self, rows: Rows, set_index: Array, rng: np.random.Generator) -> Array:
        """Into states, and then each state's rows into its components."""
        weights = rows.row_weights()
        x = self.coordinates(rows)
        x = standardised(x - np.average(x, axis=1, weights=weights[0]), weights)[0]
        clusters = self._clusters(rows, self.model.k, rng)
        if self.markov.each == 1:
            return np.array(self._into_states(rows, clusters, x, x, rng))[:, None]

        # The mean of a mixture's rows says little of its state, but the shares of their clusters say all.
        indicators = np.eye(self.model.k)[clusters[0]]
        found = self._into_states(rows, self._clusters(rows, self.markov.states, rng), x, indicators, rng)
        labels = [self._within_states(states, x, rows, rng) for states in found]
        labels += [regrouped(rows, each, self.markov) for each in clusters]
        return np.array(labels)[:, None]

    def _clusters(self, rows: Rows, k: int, rng: np.random.Generator) -> Array:
        return careful_partitions(self.model.components, rows, FIRST_SET, np.array([k]), rng)[:, 0]

    def _into_states(
        self, rows: Rows, plain: Array, x: Array, features: Array, rng: np.random.Generator
    ) -> list[Array]:
        """The `plain` labellings, and those of the `features` over time, of random seeds, and of time alone."""
        k = self.markov.states
        times = progress(rows, np.arange(len(x)))
        found = list(plain)
        found += [partition(view, rows, k, CAREFUL_LLOYD_STEPS, rng) for view in _views_in_time(features)]
        found += list(casual_partitions(x[None], rows, np.array([k]), CASUAL_STARTS, rng)[:, 0])
        found += [(k * times**pace).astype(np.int64) for pace in (PACES if self.is_ordered else PACES[:1])]
        in_order = (_in_order_of_time(labels, times, k) for labels in found)
        return list({labels.tobytes(): labels for labels in in_order}.values())

    def _within_states(self, states: Array, x: Array, rows: Rows, rng: np.random.Generator) -> Array:
        each = self.markov.each
        labels = states * each
        for state in np.unique(states):
            picks = np.flatnonzero(states == state)
            labels[picks] += partition(x[picks], rows.take(picks), min(each, len(picks)), CAREFUL_LLOYD_STEPS, rng)
        return labels


def _views_in_time(x: Array) -> list[Array]:
    """Moving averages of the rows and of their sizes, and what each row predicts of the rows beside it."""
    x = x - x.mean(axis=0)
    both = np.hstack([x, abs(x)])
    averages = [uniform_filter1d(both, width, axis=0) for width in SMOOTHING]
    lagged = x[:-1].T @ x[1:] / len(x)
    return [*averages, np.hstack([x @ lagged, x @ lagged.T])]


def _in_order_of_time(labels: Array, times: Array, k: int) -> Array:
    """Renumbered by when their rows occur on average, which is the order that a left-to-right chain needs."""
    means = np.bincount(labels, times, k) / np.bincount(labels, minlength=k)
    return means.argsort(kind="stable").argsort()[labels]

"""The move out of a local optimum: merge two components that share a cluster, and split off a far group of rows.

Both are rated as if the components were Gaussians, and each row belonged to one. That only proposes a move: EM then
runs from it, and the judge decides.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from ..components.batches import Array
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..sources.source import Rows
from .partitions import whitening

# A component offers one seed for each power, drawn from its rows by that power of their squared distance. High
# powers find a rare cluster, and low ones pass over a lone outlier.
SEED_POWERS = (32, 3, 1)
# The nats that a split must gain for each row that it takes.
DISTINCT = 1.0  # two overlapping clusters gain more, and the tail of one gains less
ISOLATED = 8.0  # so does any tail: such rows lie more than 4 standard deviations out
MOST_DISTANCES = 2**22  # between means, at once: 32 MB
PSEUDO_ROWS = 4  # of the pooled variance, in each group's own


class Moves(NamedTuple):
    labels: Array  # (mixtures, rows)
    counts: Array  # (mixtures,): how many components were moved
    touched: Array  # (mixtures, k): the components that gained or lost rows


Proposer = Callable[[MixtureModel, Rows, Array, Array, Array], Moves]  # also from parameters, set_index and spikes


class _Groups:
    """The rows of each component of each mixture, with all the mixtures' rows and components end to end."""

    def __init__(self, labels: Array, weights: Array, k: int) -> None:
        self.shape = (len(labels), k)
        self.weights = weights.ravel()
        self.of_row = (labels + k * np.arange(len(labels))[:, None]).ravel()
        pointers = np.arange(labels.size + 1)
        self._members = sparse.csc_array((self.weights, self.of_row, pointers), (len(labels) * k, labels.size))
        self.counts = self.sums(np.ones(labels.size))

    def sums(self, values: Array, where: Array | bool = True) -> Array:
        """The weighted sums (mixtures, k, ...) of some rows' values."""
        self._members.data = self.weights * where
        return (self._members @ values).reshape(self.shape + values.shape[1:])

    def for_rows(self, values: Array) -> Array:
        return values.reshape(-1, *values.shape[2:]).take(self.of_row, axis=0)


def propose_moves(
    model: MixtureModel, rows: Rows, parameters: Array, set_index: Array, sizes: Array, spikes: Array, most: Array,
    rng: np.random.Generator, least_gain: float = DISTINCT,
) -> Moves:  # fmt: skip
    """For each mixture of `sizes` components, up to `most` moves that each promise more than they give up."""
    x = model.components.coordinates(rows)[set_index]
    labels = rows.evaluate(model.job(parameters, set_index, rows.summary), sweep.LABELS)
    is_noise = labels < 0  # such rows take no part, unless there are no others
    labels[is_noise] = 0
    weights = rows.row_weights()[set_index]
    is_noise &= (weights * ~is_noise).any(axis=1, keepdims=True)
    weights = weights * ~is_noise
    moves = latest = _moves(x, weights, labels, sizes, spikes, most, least_gain, rng)
    # One wide component may hold many isolated groups, and gain nothing until it has let go of them all.
    while least_gain >= ISOLATED and (latest.counts * (most - moves.counts)).any():
        latest = _moves(x, weights, moves.labels, sizes, np.zeros_like(spikes), most - moves.counts, least_gain, rng)
        moves = Moves(latest.labels, moves.counts + latest.counts, moves.touched | latest.touched)
    moves.labels[is_noise] = -1
    return moves


def _moves(
    x: Array, weights: Array, labels: Array, sizes: Array, spikes: Array, most: Array, least_gain: float,
    rng: np.random.Generator,
) -> Moves:  # fmt: skip
    """Moves that each touch different components."""
    k = spikes.shape[1]
    groups = _Groups(labels, weights, k)
    means = groups.sums(x.reshape(labels.size, -1)) / np.maximum(groups.counts, 1e-300)[..., None]
    deviations = x - groups.for_rows(means).reshape(x.shape)
    metric = whitening(deviations, weights)
    z = metric(deviations).reshape(labels.size, -1)

    gains, split_off = _splits(groups, z, least_gain, rng)
    flawed = (spikes | (groups.counts == 0)) & (np.arange(k) < sizes[:, None])
    if gains.max() <= 0 and not flawed.any():
        return Moves(labels, np.zeros(len(labels), int), np.zeros_like(spikes))
    losses, heirs = _merges(groups, z, metric(means))
    losses[flawed] = -np.inf
    losses[np.arange(k) >= sizes[:, None]] = np.inf

    mixture = np.arange(len(labels))
    moves = Moves(labels.copy(), np.zeros(len(labels), int), np.zeros_like(spikes))
    for _ in range(most.max()):
        spare = losses.argmin(axis=1)
        heir = heirs[mixture, spare]
        loss = losses[mixture, spare]
        gains[mixture, spare] = -np.inf
        host = gains.argmax(axis=1)
        price = np.where(flawed[mixture, spare], -np.inf, np.maximum(loss, 0))
        pays = (gains[mixture, host] > price) & (moves.counts < most)
        if not pays.any():
            break
        merged = (labels == spare[:, None]) & pays[:, None]
        split = (labels == host[:, None]) & pays[:, None] & split_off.reshape(labels.shape)
        np.copyto(moves.labels, heir[:, None], where=merged)
        np.copyto(moves.labels, spare[:, None], where=split)
        moves.counts[pays] += 1
        for component in spare, heir, host:
            moves.touched[mixture, component] |= pays
        # What was known of these three no longer holds, nor of any whose heir has gone.
        losses[mixture, spare] = losses[mixture, host] = losses[mixture, heir] = np.inf
        losses[(heirs == spare[:, None]) & (groups.counts > 0)] = np.inf
        gains[mixture, host] = -np.inf
    return moves


def _naming_cost(first: Array, second: Array) -> Array:
    """The nats that it takes to say which of two groups each of their rows is in."""
    return xlogy(first + second, first + second) - xlogy(first, first) - xlogy(second, second)


def _nearest_others(means: Array, eligible: Array) -> Array:
    """For each of the means (mixtures, k, d), the nearest other that is eligible."""
    mixtures, k, _ = means.shape
    nearest = []
    lengths = np.where(eligible, np.einsum("mkd,mkd->mk", means, means), np.inf)
    for some in np.array_split(np.arange(k), min(k, 1 + mixtures * k * k // MOST_DISTANCES)):
        distances = lengths[:, None] - 2 * means[:, some] @ means.swapaxes(1, 2)
        distances[:, np.arange(len(some)), some] = np.inf
        nearest.append(distances.argmin(axis=2))
    return np.concatenate(nearest, axis=1)


def _merges(groups: _Groups, z: Array, means: Array) -> tuple[Array, Array]:
    """What is lost by merging each component with its nearest, and which that is: (mixtures, k) each."""
    counts = groups.counts
    mixture = np.arange(len(means))[:, None]
    heirs = _nearest_others(means, counts > 0)

    def entropy(scatter: Array, count: Array) -> Array:
        return count / 2 * np.log((scatter + PSEUDO_ROWS) / (count[..., None] + PSEUDO_ROWS)).sum(axis=2)

    scatter = groups.sums(z * z)
    other = counts[mixture, heirs]
    between = (counts * other / (counts + other))[..., None] * (means - means[mixture, heirs]) ** 2
    apart = entropy(scatter, counts)
    together = entropy(scatter + scatter[mixture, heirs] + between, counts + other)
    losses = together - apart - apart[mixture, heirs] - _naming_cost(counts, other)
    return np.where((other > 0) & (heirs != np.arange(heirs.shape[1])), losses, np.inf), heirs


def _splits(groups: _Groups, z: Array, least_gain: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The most that is gained by splitting each component (mixtures, k), and which rows that would split off."""
    distances = np.einsum("nd,nd->n", z, z)
    log_distances = np.log(distances + 1e-300)
    log_odds = np.log(groups.weights / rng.standard_exponential(len(z)))
    gains = np.full(groups.shape, -np.inf)
    split_off = np.zeros(len(z), bool)
    for power in SEED_POWERS:
        keys = power * log_distances + log_odds
        highest = np.full(gains.size, -np.inf)
        seeds = np.zeros(gains.size, np.int64)
        np.maximum.at(highest, groups.of_row, keys)
        chosen = np.flatnonzero(keys == highest[groups.of_row])
        seeds[groups.of_row[chosen]] = chosen

        # Two steps of 2-means, from the seed and the component's mean. A row that helps only itself is an outlier.
        others = np.ones(len(z), bool)
        others[chosen] = False
        centres = z[seeds].reshape(*groups.shape, -1)
        opposite = np.zeros((*groups.shape, 1))
        for _ in range(2):
            normals = centres - opposite
            levels = (normals * (centres + opposite)).sum(axis=2) / 2
            inside = np.einsum("nd,nd->n", z, groups.for_rows(normals)) > groups.for_rows(levels)
            taken = groups.sums(inside & others)
            total = groups.sums(z, inside & others)
            left = groups.counts - taken
            centres = total / taken[..., None]
            opposite = -total / left[..., None]
        # Any two groups differ by chance, by half a nat for each column.
        gain = ((centres - opposite) * total).sum(axis=2) / 2 - z.shape[1] / 2
        gain -= _naming_cost(taken, left) + least_gain * np.minimum(taken, left)
        better = (gain > gains) & (taken > 0) & (left > 0)
        gains = np.where(better, gain, gains)
        split_off = np.where(groups.for_rows(better), inside, split_off)
    return gains, split_off

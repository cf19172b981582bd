"""Starts for each data set, by the method that `init_params` names."""

import numpy as np

from ..components.batches import Array
from ..components.prior import joined
from ..sources.source import Rows, Source
from .effort import Effort
from .partitions import named_partition
from .race import race
from .samples import Samples
from .seeding import Seeding, Starts

METHODS = ("race", "kmeans", "k-means++", "random", "random_from_data")


def choose_starts(
    seeding: Seeding, source: Source, method: str, tries: int, rng: np.random.Generator, effort: Effort
) -> Starts:
    """All the tries of one data set, then all those of the next."""
    found = [_one_each(seeding, source, method, rng, effort) for _ in range(tries)]
    if tries == 1:
        return found[0]
    by_set = np.arange(tries * source.summary.n_sets).reshape(tries, -1).T.ravel()
    parameters = np.concatenate([starts.parameters for starts in found])[by_set]
    priors = [starts.prior for starts in found if starts.prior is not None]
    return Starts(parameters, joined(priors).take(by_set) if priors else None)


def _one_each(seeding: Seeding, source: Source, method: str, rng: np.random.Generator, effort: Effort) -> Starts:
    set_index = np.arange(source.summary.n_sets)
    if seeding.is_complete:
        return Starts(seeding.as_given(len(set_index)))
    if method == "race" and seeding.has_choices and "means" not in seeding.given:
        racer = seeding.for_race(source.summary)
        leaders = race(racer, Samples(racer, source, rng), set_index, rng, effort)
        return seeding.from_race(racer.model, Starts(leaders.parameters, leaders.prior))
    return Starts(_plain_start(seeding, Samples(seeding, source, rng).first(), set_index, method, rng))


def _plain_start(seeding: Seeding, rows: Rows, set_index: Array, method: str, rng: np.random.Generator) -> Array:
    k = seeding.model.k
    seeds = None
    if k == 1:
        labels = np.zeros((len(set_index), rows.summary.n_rows), np.int64)
    elif method == "race":  # the other parameters come from the rows around the given means
        labels = seeding.nearest_means(rows.unlabelled(), set_index)
    else:
        labels, seeds = named_partition(method, seeding.coordinates(rows), rows, k, rng)
    parameters = seeding.from_labels(rows, labels, set_index)
    if "means" in seeding.given and "weights" not in seeding.given:
        # A given mean that no row is nearest to still gets a chance.
        weights = seeding.model.weights(parameters)
        weights[:] = np.maximum(weights, 1 / rows.summary.counted[:, None])
        weights /= weights.sum(axis=1, keepdims=True)
    if seeds is not None and not rows.is_labelled:
        parameters = seeding.centred_on(parameters, rows, seeds)
    return parameters

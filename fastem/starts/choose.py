"""One start for each data set, by the method that `init_params` names."""

from typing import NamedTuple

import numpy as np

from ..families.family import Array, Family
from ..families.prior import Prior
from ..sources.source import Rows, Source
from .effort import Effort
from .partitions import named_partition, starts_from
from .race import race
from .samples import Samples

METHODS = ("race", "kmeans", "k-means++", "random", "random_from_data")


class Starts(NamedTuple):
    parameters: Array
    prior: Prior | None = None  # if EM has already run from them, the prior that it ran under


def choose_start(family: Family, source: Source, method: str, rng: np.random.Generator, effort: Effort) -> Starts:
    set_index = np.arange(len(source.summary.totals))
    if family.given.keys() == family.fields.keys():
        return Starts(family.with_given(np.empty((len(set_index), family.size))))
    if method == "race" and family.k > 1 and "means" not in family.given:
        racer = family.for_starts()
        leaders = race(racer, Samples(racer, source, rng), set_index, rng, effort)
        return Starts(family.with_given(family.from_start(leaders.parameters)), leaders.prior)
    return Starts(_plain_start(family, Samples(family, source, rng).first(), set_index, method, rng))


def _plain_start(family: Family, rows: Rows, set_index: Array, method: str, rng: np.random.Generator) -> Array:
    seeds = None
    if family.k == 1:
        labels = np.zeros((len(set_index), rows.summary.n_rows), np.int64)
    elif method == "race":  # the other parameters come from the rows around the given means
        labels = family.nearest_means(rows.unlabelled(), set_index)
    else:
        labels, seeds = named_partition(method, family.embed(rows), rows, family.k, rng)
    parameters = starts_from(family, rows, labels, set_index)
    if "means" in family.given and "weights" not in family.given:
        # A given mean that no row is nearest to still gets a chance.
        weights = np.maximum(parameters[:, : family.k], 1 / rows.summary.counted[:, None])
        parameters[:, : family.k] = weights / weights.sum(axis=1, keepdims=True)
    if seeds is not None and rows.known is None:
        parameters = family.with_given(family.centred_on(parameters, rows, seeds))
    return parameters

"""One start for each data set, by the method that `init_params` names."""

import numpy as np

from ..families.family import Array, Family
from ..sources.source import Source
from .partitions import named_partition
from .race import race, starts_from
from .samples import Samples

METHODS = ("race", "kmeans", "k-means++", "random", "random_from_data")


def choose_start(family: Family, source: Source, method: str, rng: np.random.Generator) -> Array:
    sets = np.arange(len(source.summary.totals))
    if family.given.keys() == family.fields.keys():
        return family.with_given(np.empty((len(sets), family.size)))
    samples = Samples(family, source, rng)
    if method == "race" and family.k > 1 and "means" not in family.given:
        return race(family, source, samples, sets, np.full(len(sets), family.k), rng)
    rows, seeds = samples.first(), None
    if family.k == 1:
        labels = np.zeros((len(sets), rows.summary.n_rows), np.int64)
    elif method == "race":  # the other parameters come from the rows around the given means
        labels = family.nearest_means(rows, sets)
    else:
        labels, seeds = named_partition(method, family.embed(rows), rows, family.k, rng)
    points = starts_from(family, rows, labels, sets)
    if "means" in family.given and "weights" not in family.given:
        # A given mean that no row is nearest to still gets a chance.
        weights = np.maximum(points[:, : family.k], 1 / rows.summary.counted[:, None])
        points[:, : family.k] = weights / weights.sum(axis=1, keepdims=True)
    if seeds is not None and rows.known is None:
        points = family.with_given(family.centred_on(points, rows, seeds))
    return points

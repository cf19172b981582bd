"""Maximum a posteriori adaptation (Reynolds, Quatieri and Dunn, 2000): a model, moved some way towards new rows."""

import numpy as np

from .components.batches import FIRST_SET, Array, shares_of
from .models.mixture import MixtureModel
from .sources.source import Source


def adapted(model: MixtureModel, source: Source, parameters: Array, relevance: float, moving: set[str]) -> Array:
    """One M-step, in which each component also has `relevance` rows of its own. Only the `moving` fields change."""
    statistics = model.e_step(source, parameters, FIRST_SET)[1]
    if statistics is None:
        raise ValueError("The model's parameters give no density.")
    named = model.unpack(parameters)
    rows = model.mixing.rows_in_components(source.summary.sample_size, statistics)[:, None]

    own = model.components.implied(named | {"weights": np.full((1, model.k), 1 / model.k)}, FIRST_SET, None)
    blended = model.components.blend(own, statistics, rows / (rows + model.k * relevance), named)
    moved = model.components.maximise(blended | {"shares": shares_of(blended["counts"])}, named, FIRST_SET, None)

    counts = statistics["counts"] * rows
    trust = counts / (counts + relevance + 1e-300)
    moved["weights"] = shares_of(trust * statistics["counts"] + (1 - trust) * named["weights"])
    return model.pack(named | {name: moved[name] for name in moving})

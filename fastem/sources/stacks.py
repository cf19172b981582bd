"""Many small data sets as one block."""

import numpy as np

from ..kernels.fields import Named
from .source import Array, Rows
from .validation import InputRules, inspect_values


def stacked_sets(matrices: list[Array], arrays: list[Named], rules: InputRules) -> Rows:
    """Short sets are padded with their first row, at weight 0. Only weights may be given for some sets and not all."""
    lengths = np.array([len(x) for x in matrices])
    is_present = np.arange(lengths.max()) < lengths[:, None]
    is_padded = not is_present.all()
    picks = (lengths.cumsum() - lengths)[:, None] + np.arange(lengths.max()) * is_present

    def stack(parts: list[Array]) -> Array:
        joined = np.concatenate(parts)
        return joined.take(picks, axis=0) if is_padded else joined.reshape(*picks.shape, *joined.shape[1:])

    x = stack(matrices)
    together = {name: stack([each[name] for each in arrays]) for name in arrays[0] if name != "weights"}
    if is_padded or any("weights" in each for each in arrays):
        weights = [each.get("weights", np.ones(length)) for each, length in zip(arrays, lengths, strict=True)]
        together["weights"] = stack(weights) * is_present
    magnitude, has_missing = inspect_values(x.reshape(-1, x.shape[2]), rules)
    return Rows.summarised(x, together, magnitude, has_missing, rules.n_jobs)

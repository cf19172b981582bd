"""The attributes of a batch of fits, and of one among them."""

from typing import Any, NamedTuple

import numpy as np

from ..runner import Solution

Attributes = dict[str, Any]


class Fits(NamedTuple):
    """One estimator on many data sets."""

    attributes: Attributes  # each with a leading axis of data sets, unless it is the same for all
    solution: Solution

    def of(self, index: int) -> Attributes:
        found = attributes_of(self.attributes, index)
        found["lower_bounds_"] = found["lower_bounds_"][: found["n_iter_"]].tolist()
        return found


def attributes_of(batch: Attributes, index: int) -> Attributes:
    return {name: _item(values, index) for name, values in batch.items()}


def _item(values: Any, index: int) -> Any:
    if isinstance(values, np.ndarray):
        return values.item(index) if values.ndim == 1 else values[index].copy()
    if isinstance(values, dict):
        return attributes_of(values, index)
    if isinstance(values, tuple):
        return tuple(_item(part, index) for part in values)
    return values

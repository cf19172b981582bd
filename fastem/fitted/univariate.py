"""The distribution function and the quantiles of a mixture of one column."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root

from ..components.batches import Array

PIECE_VALUES = 2**17  # points times components at once, of which SciPy makes several copies


class Univariate(NamedTuple):
    weights: Array
    components: Any  # one of SciPy's frozen distributions, with k of each parameter
    is_discrete: bool = False

    def cdf(self, x: Array) -> Array:
        return self._in_pieces(self._below, x)

    def ppf(self, probabilities: Array) -> Array:
        return self._in_pieces(self._quantiles, probabilities)

    def _in_pieces(self, function: Callable[[Array], Array], values: Array) -> Array:
        pieces = np.array_split(values.ravel(), 1 + values.size * len(self.weights) // PIECE_VALUES)
        return np.concatenate([function(piece) for piece in pieces]).reshape(values.shape)

    def _mixed(self, values: Array) -> Array:
        """Added in the same order for any number of points, so that `ppf` finds just where `cdf` steps."""
        return np.minimum((values * (self.weights / self.weights.sum())).sum(axis=1), 1)

    def _below(self, x: Array) -> Array:
        return self._mixed(self.components.cdf(x[:, None]))

    def _excess(self, x: Array, probabilities: Array) -> Array:
        """The distribution function less the probabilities. The upper tail is computed as one, to keep its digits."""
        is_upper = (probabilities > 0.5) & (not self.is_discrete)
        excess = np.empty(len(x))
        excess[~is_upper] = self._below(x[~is_upper]) - probabilities[~is_upper]
        excess[is_upper] = 1 - probabilities[is_upper] - self._mixed(self.components.sf(x[is_upper, None]))
        return excess

    def _quantiles(self, probabilities: Array) -> Array:
        """Each lies between the components' own."""
        own = self.components.ppf(probabilities[:, None])[:, self.weights > 0]
        low = own.min(axis=1)
        high = own.max(axis=1)
        spread = 1.0 if self.is_discrete else np.min(self.components.ppf(0.75) - self.components.ppf(0.25))
        margin = spread + 1e-9 * (abs(low) + abs(high))
        tolerances = {"xatol": 0.5 if self.is_discrete else 1e-14 * spread}
        root = find_root(self._excess, (low - margin, high + margin), args=(probabilities,), tolerances=tolerances)
        found = np.floor(np.where(root.f_x == 0, root.x, root.bracket[1])) if self.is_discrete else root.x
        return np.select([probabilities == 0, probabilities == 1], [low, high], found)

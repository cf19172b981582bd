"""The predictors of a regression, and Newton's step for their coefficients."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..kernels.cholesky import whitening_factors
from ..sources.source import Rows, Source
from .batches import Array, Named

CONSTANT = 1e-12  # of a column's mean: a smaller spread is rounding error
DAMPING = 1e-11  # of the largest curvature, so that collinear columns share their effect evenly
LONGEST_STEP = 2.0  # in a log rate or log odds, beyond which a quadratic is no guide


class Design(NamedTuple):
    """Coefficients (mixtures, k, 1 + d) are the intercept at the `centres`, and then the slopes."""

    centres: Array  # (sets, d). They are 0 if there is no intercept
    spreads: Array  # (sets, d): the root mean square about them, or 1 for a constant column
    has_intercept: bool = True

    @classmethod
    def measured(cls, source: Source, columns: slice, has_intercept: bool = True) -> "Design":
        centres = column_means(source, columns) * has_intercept
        spreads = np.sqrt(source.average(partial(_mean_power, columns, centres, 2)))
        is_constant = spreads <= CONSTANT * abs(centres)
        return cls(centres, np.where(is_constant, np.maximum(abs(centres), 1), spreads), has_intercept)

    @classmethod
    def raw(cls, d: int) -> "Design":
        """For one mixture whose intercepts are at 0."""
        return cls(np.zeros((1, d)), np.ones((1, d)))

    @property
    def d(self) -> int:
        return self.centres.shape[1]

    def inputs(self, coefficients: Array, set_index: Array) -> Named:
        """For a kernel. Its "intercepts" are at 0."""
        centres = self.centres[set_index, None]
        slopes = coefficients[..., 1:]
        intercepts = coefficients[..., 0] - (slopes * centres).sum(axis=2)
        return {"natural": slopes, "intercepts": intercepts, "centres": centres}

    def coefficients(self, intercepts: Array, slopes: Array) -> Array:
        """Those of one mixture for each data set, from its intercepts (k,) at 0."""
        coefficients = np.empty((len(self.centres), len(slopes), 1 + self.d))
        coefficients[..., 0] = intercepts * self.has_intercept + self.centres @ slopes.T
        coefficients[..., 1:] = slopes
        return coefficients

    def units(self, set_index: Array) -> Array:
        """What turns each coefficient into a change in the predictor: (mixtures, 1, 1 + d)."""
        return np.hstack([np.ones((len(set_index), 1)), self.spreads[set_index]])[:, None]

    def squared_effects(self, coefficients: Array, set_index: Array) -> Array:
        """The sum of squares of each component's slopes, in standard units."""
        return ((coefficients[..., 1:] * self.spreads[set_index, None]) ** 2).sum(axis=2)

    def newton_step(self, statistics: Named, coefficients: Array, set_index: Array, slope_ridges: Array) -> Array:
        """To the maximum of the quadratic, less half of each squared slope times its ridge."""
        units = self.units(set_index)
        ridges = np.zeros(coefficients.shape)
        ridges[..., 1:] = slope_ridges / units[..., 1:] ** 2
        gradient = statistics["gradient"] / units - ridges * coefficients * units
        information = statistics["information"] / (units[..., None] * units[..., None, :])
        if not self.has_intercept:
            gradient[..., 0] = 0
            information[..., 0, 1:] = information[..., 1:, 0] = 0
        diagonal = np.einsum("...ii->...i", information)
        diagonal += ridges + DAMPING * diagonal.max(axis=2, keepdims=True) + 1e-300
        factors = whitening_factors(information)
        step = (factors.swapaxes(2, 3) @ (factors @ gradient[..., None]))[..., 0] / units
        return np.where(np.isfinite(step).all(axis=2, keepdims=True), step, 0)

    def limited(self, step: Array, coefficients: Array, set_index: Array) -> Array:
        """The step, cut to `LONGEST_STEP` in a typical row's predictor, or to the slopes' size if that is more."""
        lengths = np.linalg.norm(step * self.units(set_index), axis=2)
        longest = np.maximum(LONGEST_STEP, np.sqrt(self.squared_effects(coefficients, set_index)))
        return step * np.minimum(longest / (lengths + 1e-300), 1)[..., None]


def column_means(source: Source, columns: slice) -> Array:
    """(sets, columns)."""
    return source.average(partial(_mean_power, columns, np.zeros((1, 1)), 1))


def _mean_power(columns: slice, centres: Array, power: int, rows: Rows) -> Array:
    totals = 0
    for _, piece in rows.pieces(rows.summary.n_sets * rows.summary.n_features):
        totals += piece.row_weights()[:, None] @ (piece.x[..., columns] - centres[:, None]) ** power
    return np.asarray(totals)[:, 0] / rows.summary.counted[:, None]

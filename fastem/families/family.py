"""What the loop, the starts and the estimators ask of every family."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ..kernels.launch import Job
from ..sources.source import Rows, Source, Summary

Array = np.ndarray
FIRST_SET = np.zeros(1, np.int64)  # the `sets` of one mixture on one data set
EMPTY = 1e-15  # a component with less than this share of the weight has none


class Family(ABC):
    """A mixture model. Its parameters are points: one flat row for each mixture of a batch, weights first.

    `sets` gives each mixture's data set. Statistics are averages over the rows, so counts sum to 1.
    """

    def __init__(self, k: int, d: int, **shapes: tuple[int, ...]) -> None:
        self.k, self.d = k, d
        self.given: dict[str, Array] = {}  # the user's initial values
        self.fields, start = {}, 0
        for name, shape in {"weights": (k,), **shapes}.items():
            self.fields[name] = slice(start, start := start + math.prod(shape)), (-1, *shape)
        self.size = start

    def unpack(self, points: Array) -> list[Array]:
        """A view of each parameter."""
        return [points[:, span].reshape(shape) for span, shape in self.fields.values()]

    @staticmethod
    def pack(*parameters: Array) -> Array:
        return np.concatenate([values.reshape(len(values), -1) for values in parameters], axis=1, dtype=float)

    def with_given(self, points: Array) -> Array:
        points = points.copy()
        for name, values in self.given.items():
            points[:, self.fields[name][0]] = values.ravel()
        return points

    @abstractmethod
    def job(self, points: Array, sets: Array, summary: Summary) -> Job:
        """The numbers that the sweep needs."""

    @abstractmethod
    def e_step(self, source: Source, points: Array, sets: Array) -> tuple[Array, Any]:
        """The objective for each unit of weight, NaN at an invalid point, and the statistics."""

    @abstractmethod
    def m_step(self, statistics: Any, points: Array, sets: Array) -> Array:
        """The best points for the statistics. An empty component keeps its parameters, at weight 0."""

    @abstractmethod
    def from_labels(self, rows: Rows, labels: Array, sets: Array) -> Array:
        """A start for each row of `labels`, which puts every row of data in one component."""

    @abstractmethod
    def blend(self, points: Array, statistics: Any, step: float, sets: Array) -> Any:
        """The statistics that the points imply, moved a share `step` of the way to new ones."""

    @abstractmethod
    def embed(self, rows: Rows) -> Array:
        """Dense, finite coordinates (sets, rows, any) in which k-means makes sense."""

    @abstractmethod
    def work(self, summary: Summary) -> float:
        """Roughly the multiply-adds of a pass, for each row."""

    @abstractmethod
    def nearest_means(self, rows: Rows, sets: Array) -> Array:
        """The label of each row, by the given means alone."""

    def centred_on(self, points: Array, rows: Rows, seeds: Array) -> Array:
        """The points with their means on these rows (sets, k), if a row can serve as a mean."""
        return points

    def tolerance(self, summary: Summary) -> Array:
        """The default bound on the gain still to come, for each row of each set.

        Sampling noise grows with the parameters and shrinks with the rows, and this stays far below it.
        Small models are held tighter still: their flat valleys are long, and their passes cheap.
        """
        return np.maximum(
            min(3e-9 * self.size * min(self.size, 100), 3e-3),
            np.minimum(3e-3 / np.maximum(summary.totals, summary.counted), 3e-5),
        )

    def rough(self) -> "Family":
        """A family that is good enough to tell which rows are unusual."""
        return self

    def rows_needed(self) -> int:
        """The rows that it takes to get one component roughly right."""
        return 64

    def rows_at_risk(self) -> int:
        """A component with fewer rows may be on its way to a spike."""
        return 0

    def local_scales(self) -> Array | None:
        """The spread of each embedded column within clusters, (sets, columns), if it is known."""
        return None

    def constrain(self, proposals: Array, plain: Array, sets: Array) -> Array:
        """Extrapolated points, changed in place so that no weight falls more than tenfold."""
        weights = np.maximum(proposals[:, : self.k], 0.1 * plain[:, : self.k])
        proposals[:, : self.k] = weights / np.add.reduce(weights, 1, keepdims=True)
        return proposals

    @abstractmethod
    def scales(self, points: Array) -> Array:
        """What multiplies a change in each coordinate to make it free of units."""

    def spikes(self, points: Array, sets: Array, summary: Summary) -> Array:
        """Which components, (mixtures, k), have collapsed inside another."""
        return np.zeros((len(points), self.k), bool)

    def valid(self, points: Array) -> Array:
        return np.isfinite(points).all(axis=1)


class Problem(NamedTuple):
    """A family on a source, as the loop sees it."""

    family: Family
    source: Source
    sets: Array

    def e_step(self, points: Array, active: Array) -> tuple[Array, Any]:
        return self.family.e_step(self.source, points, self.sets[active])

    def m_step(self, statistics: Any, points: Array, active: Array) -> Array:
        return self.family.m_step(statistics, points, self.sets[active])

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        return self.family.constrain(proposals, plain, self.sets[active])

    def scales(self, points: Array, active: Array) -> Array:
        return self.family.scales(points)


def per_component(values: Array, like: Array) -> Array:
    """(mixtures, k) values, shaped to broadcast against `like`."""
    return values.reshape(values.shape + (1,) * (like.ndim - 2))


def pooled(values: Array, weights: Array) -> Array:
    """The weighted sum over components, which keeps their axis."""
    return (values * per_component(weights, values)).sum(axis=1, keepdims=True)


def diagonals(covariances: Array) -> Array:
    """The variances, whether covariances are matrices or variances already."""
    return covariances if covariances.ndim == 3 else covariances.diagonal(0, 2, 3)


def from_diagonals(variances: Array, diagonal: bool) -> Array:
    """Covariances with these variances and no correlation, as matrices unless `diagonal`."""
    return variances if diagonal else variances[..., None] * np.eye(variances.shape[2])


def squares(deviations: Array, like: Array) -> Array:
    """Outer products if `like` holds matrices, or else squares."""
    return deviations * deviations if like.ndim == 3 else deviations[..., :, None] * deviations[..., None, :]

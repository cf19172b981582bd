"""What the loop, the starts and the estimators ask of every family."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..kernels.launch import Job
from ..sources.source import DataSummary, Rows, Source, Sweepable
from .prior import Prior

Array = np.ndarray
FIRST_SET = np.zeros(1, np.int64)  # the `set_index` of one mixture on one data set
EMPTY = 1e-15  # a component with less than this share of the weight has none
CANCELLED = 1e-4  # nor has one that keeps less than this of its count, since float32 sums leave a smaller remainder

# The default tolerance.
FEWEST_NATS = 3e-3  # in total: BIC is then right to 0.01
TOTAL_NATS = 1e-5  # for each parameter, times k cubed: a tenth of the least that let simulated plateaus pass for maxima
NATS_A_PARAMETER, LOOSEST = 3e-7, (3e-5, 1e-2)  # for each row: far below the sampling noise of small data
TIGHTEST = 1e-8  # for each row: about the rounding error of a pass in float32


class Family(ABC):
    """A mixture model. Its parameters are one flat row for each mixture of a batch, weights first.

    `set_index` gives each mixture's data set. Statistics are averages over the rows, so counts sum to 1.
    """

    shrinkable = True  # whether a prior has any parameter to act on
    prunes = False  # whether it empties components by design

    def __init__(self, k: int, d: int, **shapes: tuple[int, ...]) -> None:
        self.k = k
        self.d = d
        self.given: dict[str, Array] = {}  # the user's initial values
        self.fields = {}
        start = 0
        for name, shape in {"weights": (k,), **shapes}.items():
            self.fields[name] = slice(start, start := start + math.prod(shape)), (-1, *shape)
        self.size = start

    def unpack(self, parameters: Array) -> list[Array]:
        """A view of each parameter."""
        return [parameters[:, span].reshape(shape) for span, shape in self.fields.values()]

    @staticmethod
    def pack(*parameters: Array) -> Array:
        return np.concatenate([values.reshape(len(values), -1) for values in parameters], axis=1, dtype=float)

    def with_given(self, parameters: Array) -> Array:
        parameters = parameters.copy()
        for name, values in self.given.items():
            parameters[:, self.fields[name][0]] = values.ravel()
        return parameters

    def reordered(self, parameters: Array, order: Array) -> Array:
        """The parameters with their components in a new order, (mixtures, k). What the components share stays."""
        mixture = np.arange(len(parameters))[:, None]
        return self.pack(
            *(part[mixture, order] if part.shape[1] == self.k else part for part in self.unpack(parameters))
        )

    @abstractmethod
    def job(self, parameters: Array, set_index: Array, summary: DataSummary) -> Job:
        """The numbers that the sweep needs."""

    @abstractmethod
    def e_step(
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Any]:
        """The objective for each unit of weight, NaN for invalid parameters, and the statistics.

        The objective is the log-likelihood of the rows, and of any pseudo-rows.
        """

    @abstractmethod
    def m_step(self, statistics: Any, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:
        """The best parameters for the statistics. An empty component keeps its parameters, at weight 0."""

    @abstractmethod
    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        """A start for each row of `labels`, which puts every row of data in one component."""

    @abstractmethod
    def implied(self, parameters: Array, set_index: Array, prior: Prior | None) -> Any:
        """Statistics from which the M-step would give these parameters."""

    @abstractmethod
    def blend(self, old: Any, new: Any, step: Array, parameters: Array) -> Any:
        """Old statistics, moved a share `step` (mixtures, 1) of the way to new ones. A negative step removes rows."""

    @abstractmethod
    def prior(
        self, statistics: Any, parameters: Array, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        """The targets and the support that suit a fit which ran under the `last` prior, with no shrinkage yet."""

    @abstractmethod
    def pseudo_likelihood(self, parameters: Array, prior: Prior) -> Array:
        """The log-likelihood of the pseudo-rows, for each real row."""

    @abstractmethod
    def best_pseudo_likelihood(self, prior: Prior) -> Array:
        """The same where each component is its target. Less this, it is the log prior, which is at most 0."""

    @abstractmethod
    def shrinkage_unit(self) -> float:
        """A middling number of pseudo-rows, around which the best is looked for."""

    def log_likelihood(self, source: Source, parameters: Array, set_index: Array) -> Array:
        """For each unit of weight, with no penalty."""
        job = self.job(parameters, set_index, source.summary)
        return job.named(source.sweep(job), self.d)["log_likelihood"]

    def is_penalised(self, parameters: Array, set_index: Array) -> bool:
        """Whether the E-step's objective is below that, even with no prior."""
        return False

    def safeguard(self, source: Source, parameters: Array, set_index: Array) -> Prior | None:
        """Any prior that even a first run needs, before a fit has shown what suits it."""
        return None

    @abstractmethod
    def lacks_support(self, parameters: Array, set_index: Array, prior: Prior) -> Array:
        """Which mixtures have a component that its rows and pseudo-rows cannot determine."""

    def for_starts(self) -> "Family":
        """The family that looks for starts. Its parameters serve as this one's, by way of `from_start`."""
        return self

    def from_start(self, parameters: Array) -> Array:
        return parameters

    @abstractmethod
    def embed(self, rows: Rows) -> Array:
        """Dense, finite coordinates (sets, rows, any) in which k-means makes sense."""

    @abstractmethod
    def work(self, summary: DataSummary) -> float:
        """Roughly the multiply-adds of a pass, for each row."""

    @abstractmethod
    def nearest_means(self, rows: Rows, set_index: Array) -> Array:
        """The label of each row, by the given means alone."""

    def centred_on(self, parameters: Array, rows: Rows, seeds: Array) -> Array:
        """The parameters with their means on these rows (sets, k), if a row can serve as a mean."""
        return parameters

    def tolerance(self, summary: DataSummary) -> Array:
        """The default bound on the gain still to come, for each row of each set.

        Where clusters overlap, EM crosses plateaus on which it gains almost nothing for dozens of steps. Only a
        bound on the total gain tells those from a maximum, however many rows there are. It grows steeply with the
        components, because many of them have many maxima, which differ by more than what is left of any one run.
        """
        nats = max(FEWEST_NATS, TOTAL_NATS * self.size * self.k**3)
        loosest = np.clip(NATS_A_PARAMETER * self.size, *LOOSEST)
        return np.clip(nats / summary.sample_size, TIGHTEST, loosest)

    def rough(self) -> "Family":
        """A family that is good enough to tell which rows are unusual."""
        return self

    def rows_needed(self) -> int:
        """The rows that it takes to get one component roughly right."""
        return 64

    def local_scales(self) -> Array | None:
        """The spread of each embedded column within clusters, (sets, columns), if it is known."""
        return None

    def constrain(self, proposals: Array, plain: Array, set_index: Array) -> Array:
        """Extrapolated parameters, changed in place so that no weight falls more than tenfold."""
        weights = np.maximum(proposals[:, : self.k], 0.1 * plain[:, : self.k])
        proposals[:, : self.k] = weights / np.add.reduce(weights, 1, keepdims=True)
        return proposals

    @abstractmethod
    def scales(self, parameters: Array) -> Array:
        """What multiplies a change in each coordinate to make it free of units."""

    def feasible(self, parameters: Array, set_index: Array) -> Array:
        """Starts, moved inside any bounds that the M-step keeps to."""
        return parameters

    @abstractmethod
    def spikes(self, parameters: Array, set_index: Array, prior: Prior | None) -> Array:
        """Which components, (mixtures, k), have collapsed, so that their likelihood is an artefact."""

    def valid(self, parameters: Array) -> Array:
        return np.isfinite(parameters).all(axis=1)


class Problem:
    """A family on a source, under a prior, as the loop sees it."""

    def __init__(self, family: Family, source: Source, set_index: Array, prior: Prior | None = None) -> None:
        self.family = family
        self.source = source
        self.set_index = set_index
        self.prior = prior if prior is not None and prior.pseudo_rows().any() else None
        self.offsets = np.zeros(len(set_index)) if self.prior is None else family.best_pseudo_likelihood(self.prior)

    def _prior_of(self, active: Array) -> Prior | None:
        return self.prior if self.prior is None or len(active) == len(self.set_index) else self.prior.take(active)

    def e_step(self, parameters: Array, active: Array) -> tuple[Array, Any]:
        objective, statistics = self.family.e_step(
            self.source, parameters, self.set_index[active], self._prior_of(active)
        )
        return (objective if self.prior is None else objective - self.offsets[active]), statistics

    def m_step(self, statistics: Any, parameters: Array, active: Array) -> Array:
        return self.family.m_step(statistics, parameters, self.set_index[active], self._prior_of(active))

    def constrain(self, proposals: Array, plain: Array, active: Array) -> Array:
        return self.family.constrain(proposals, plain, self.set_index[active])

    def scales(self, parameters: Array, active: Array) -> Array:
        return self.family.scales(parameters)

    def log_prior(self, parameters: Array) -> Array:
        """For each row."""
        return (
            self.offsets if self.prior is None else self.family.pseudo_likelihood(parameters, self.prior) - self.offsets
        )


def blended_counts(old: Array, new: Array, step: Array) -> tuple[Array, Array]:
    """The counts after a `Family.blend`, and the new statistics' share of each."""
    counts = (1 - step) * old + step * new
    remains = counts > CANCELLED * old
    return np.where(remains, counts, 0), np.where(remains, step * new / counts, 0)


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

"""Turning labellings of rows into starts. Of the components it needs only coordinates, and a fit to labels."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..components.batches import Array, Named
from ..components.columns import Columns
from ..components.factors import Factors
from ..components.gaussian import Gaussian
from ..components.normals import Normals
from ..components.prior import Prior
from ..components.structure import Structure
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..models.noise import Noise
from ..sources.source import DataSummary, Rows
from .clutter import starting_partitions
from .moves import Proposer
from .partitions import agreeing_with, handfuls
from .replacements import propose_replacement, worse_half, worst_rows

FIRST_ROWS = 2048  # a pass over fewer takes no less time, for the Python around it
ROWS_FOR_A_COMPONENT = 64  # to get it roughly right
ROWS_FOR_A_COLUMN = 6  # of a covariance matrix, likewise
RANDOM_STARTS = 9  # beside three of k-means, a dozen in all
DEAR_FACTORS = 2**27  # multiply-adds to factorise a mixture's matrices, which a race does a hundred times
CONSTRAINED_FACTORS = 8  # factorisations that take as long as imposing a structure on one matrix


class Starts(NamedTuple):
    parameters: Array
    prior: Prior | None = None  # if EM has already run from them, the prior that it ran under


class Seeding:
    """The starts of one model. They all keep to the user's `given` initial values, and to any known labels."""

    has_plain_choice = True  # whether k-means on the raw coordinates wins the race, unless another is clearly better
    other_moves: tuple[Proposer, ...] = ()  # to try, beside merging and splitting

    def __init__(self, model: MixtureModel, given: Named | None = None) -> None:
        self.model = model
        self.given = given or {}

    @property
    def is_complete(self) -> bool:
        """Whether the user gave the weights, and every parameter of the components."""
        return self.given.keys() == {"weights", *self.model.components.shapes}

    @property
    def has_choices(self) -> bool:
        """Whether there is more than one way to share out the rows."""
        return self.model.k > 1 or isinstance(self.model.mixing, Noise)

    @property
    def first_rows(self) -> int:
        """How many rows it takes to get the model roughly right."""
        return max(FIRST_ROWS, self.model.k * ROWS_FOR_A_COMPONENT)

    def coordinates(self, rows: Rows) -> Array:
        return self.model.components.coordinates(rows)

    def with_given(self, parameters: Array) -> Array:
        """The parameters, changed in place."""
        for name, values in self.given.items():
            self.model.layout.records(parameters)[name] = values
        return parameters

    def as_given(self, count: int) -> Array:
        """So many copies of a complete start."""
        return self.model.pack(self.model.mixing.first(self.given["weights"][None]) | self.given, count)

    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        labels = agreeing_with(rows.labels, labels, self.model.k)
        return self.with_given(self.model.from_labels(rows, labels, set_index, self.given))

    def nearest_means(self, rows: Rows, set_index: Array) -> Array:
        """The label of each row, by the given means alone."""
        model = self.model
        even = model.mixing.first(np.ones((len(set_index), model.k)))
        named = model.components.broad(set_index) | even
        named["means"][:] = self.given["means"]
        return model.partition(rows, model.pack(named), set_index)

    def centred_on(self, parameters: Array, rows: Rows, seeds: Array) -> Array:
        """The parameters with their means on these rows (sets, k), if a row can serve as a mean."""
        return parameters

    def partitions(self, rows: Rows, set_index: Array, rng: np.random.Generator) -> Array:
        """Those that race: (candidates, sets, rows)."""
        return starting_partitions(self.model, rows, set_index, np.full(len(set_index), self.model.k), rng)

    def rough(self, rows: Rows) -> tuple[MixtureModel, Array]:
        """A model that is good enough to tell which rows are unusual, and coordinates in which to start it."""
        return self.model, self.coordinates(rows)

    def for_race(self, summary: DataSummary) -> "Seeding":
        """That of the model which races. Its results serve as this one's, by way of `from_race`."""
        return self

    def from_race(self, racer: MixtureModel, leaders: Starts) -> Starts:
        return leaders._replace(parameters=self.with_given(leaders.parameters))


def _alike(model: MixtureModel, columns: Columns) -> MixtureModel:
    """As many Gaussians, with one diagonal covariance."""
    return MixtureModel(Gaussian(Structure.named("EEI", model.k, model.d), columns, None))


class GaussianSeeding(Seeding):
    """For components with means and covariances."""

    @property
    def components(self) -> Gaussian:
        assert isinstance(self.model.components, Gaussian)
        return self.model.components

    @property
    def first_rows(self) -> int:
        if self.components.structure.diagonal:
            return super().first_rows
        return max(super().first_rows, self.model.k * self.model.d * ROWS_FOR_A_COLUMN)

    def nearest_means(self, rows: Rows, set_index: Array) -> Array:
        k = self.model.k
        even = np.ones((len(set_index), k))
        means = np.tile(self.given["means"], (len(set_index), 1, 1))
        factors = 1 / self.components.columns.scales[set_index, None].repeat(k, axis=1)
        normals = Normals(Structure.named("diag", k, self.model.d), even, np.log(even), means, factors)
        return rows.evaluate(normals.job(set_index, rows.summary), sweep.LABELS)

    def centred_on(self, parameters: Array, rows: Rows, seeds: Array) -> Array:
        chosen = rows.take(seeds).x
        np.copyto(self.model.unpack(parameters)["means"], chosen, where=~np.isnan(chosen))
        return self.with_given(parameters)

    def rough(self, rows: Rows) -> tuple[MixtureModel, Array]:
        columns = self.components.columns
        return _alike(self.model, columns), self.coordinates(rows) / columns.scales[:, None]

    def for_race(self, summary: DataSummary) -> Seeding:
        """Whatever `reg_covar` is, the search for a start needs the floor that follows the columns.

        Large matrices with few rows each are dear to factorise, and so flexible that no row would leave its
        first component. So one tied matrix races for them.
        """
        components = self.components
        structure = components.structure
        factorisations = structure.k * (1 if structure.linear else CONSTRAINED_FACTORS)
        is_wide = factorisations * structure.d**3 >= DEAR_FACTORS and summary.n_rows < self.first_rows
        if is_wide and structure.k > 1 and not (structure.diagonal or structure.tied or self.given):
            tied = Structure.named("tied", structure.k, structure.d)
            return GaussianSeeding(MixtureModel(Gaussian(tied, components.columns, None), self._plain_model().mixing))
        return GaussianSeeding(self._plain_model(), self.given)

    def _plain_model(self) -> MixtureModel:
        return MixtureModel(self.components.with_automatic_floor(), self.model.mixing)

    def from_race(self, racer: MixtureModel, leaders: Starts) -> Starts:
        assert isinstance(racer.components, Gaussian)
        if racer.components.structure == self.components.structure:
            return super().from_race(racer, leaders)
        named = self.components.broad(np.zeros(len(leaders.parameters), int)) | racer.unpack(leaders.parameters)
        assert leaders.prior is not None
        shrinkage = np.full(len(leaders.parameters), self.model.shrinkage.unit)
        return Starts(self.model.pack(named), leaders.prior._replace(shrinkage=shrinkage))


class FactorSeeding(Seeding):
    @property
    def components(self) -> Factors:
        assert isinstance(self.model.components, Factors)
        return self.model.components

    def rough(self, rows: Rows) -> tuple[MixtureModel, Array]:
        return _alike(self.model, self.components.columns), self.coordinates(rows)

    def for_race(self, summary: DataSummary) -> Seeding:
        return FactorSeeding(MixtureModel(self.components.with_automatic_floor()), self.given)


class TableSeeding(Seeding):
    """For components whose rows need not lie close together. Fits to random handfuls of rows race beside k-means."""

    has_plain_choice = False
    other_moves = partial(propose_replacement, worst_rows), partial(propose_replacement, worse_half)

    def __init__(self, model: MixtureModel, handful: int) -> None:
        super().__init__(model)
        self.handful = handful

    @property
    def first_rows(self) -> int:
        return max(super().first_rows, self.model.k * self.handful * ROWS_FOR_A_COLUMN)

    def partitions(self, rows: Rows, set_index: Array, rng: np.random.Generator) -> Array:
        random = handfuls(rows, self.model.k, self.handful, RANDOM_STARTS, rng)
        return np.concatenate([super().partitions(rows, set_index, rng), random])


class VariationalSeeding(GaussianSeeding):
    def _plain_model(self) -> MixtureModel:
        """A posterior has no plain likelihood on which to be judged."""
        return MixtureModel(Gaussian(self.components.structure, self.components.columns, None))

    def from_race(self, racer: MixtureModel, leaders: Starts) -> Starts:
        """Stick-breaking favours the early components, so the heaviest go first."""
        parameters = super().from_race(racer, leaders).parameters
        return Starts(self.model.reordered(parameters, np.argsort(-self.model.weights(parameters), kind="stable")))

"""The choice among structures and numbers of components: fit a grid roughly, then finish its leaders."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from . import criteria
from .components.batches import Array
from .components.columns import measure_columns
from .components.structure import CODES, ONE_COLUMN_CODES, Structure
from .grid import Cautious, Cells, Grid
from .limits import require_room
from .models.mixture import MixtureModel
from .runner import Solution
from .solving import Settings
from .sources.source import Source
from .stopping import Stopping, default_tolerance

CONTENDERS = 3  # so many leading cells get a second look
CLOSE = 10  # if their criteria are this close to the best, which is strong evidence on the scale of BIC
CLOSE_A_ROW = 1e-3  # and for each row, this much more, which a rough fit may still have to gain


class Finished(NamedTuple):
    cell: int  # its row in the table
    name: str
    model: MixtureModel
    solution: Solution


class Search:
    """The table has a cell for each of the `sizes` of the first structure, then for each of the next, and so on."""

    def __init__(
        self, source: Source, names: str | Sequence[str] | None, sizes: Array, shrinkage: float | None,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.source = source
        self.d = source.summary.n_features
        if names is None:
            names = CODES if self.d > 1 else ONE_COLUMN_CODES
        self.names = list(dict.fromkeys(map(str, np.atleast_1d(names))))
        self.sizes = sizes
        possible = sizes[sizes <= source.summary.counted[0]]
        self.columns = measure_columns(source, int(possible[-1]), int(possible[0]))
        self.padded = [self._model(name, int(possible[-1])) for name in self.names]
        largest = max(self.padded, key=lambda model: model.size)
        require_room(largest.k, largest.d, len(possible) * largest.size)
        self.grid = Grid(largest, source, possible, shrinkage, rng)
        self.found: list[Cells] = []

    def _model(self, name: str, k: int) -> MixtureModel:
        return MixtureModel(Cautious(Structure.named(name, k, self.d), self.columns, None))

    def run(self, criterion: str, after_each_structure: Callable[[], object]) -> Finished:
        """The winner."""
        for model in self.padded:
            self.found.append(self.grid.fit(model))
            after_each_structure()
        finished: dict[int, Finished] = {}
        while True:  # finishing a cell changes its figures, and may show it to be degenerate
            leaders = self._leaders(self.table()[criterion])
            waiting = [cell for cell in leaders if cell not in finished]
            if not waiting:
                return finished[leaders[0]]
            finished[waiting[0]] = self._finish(waiting[0])

    def _leaders(self, values: Array) -> list[int]:
        if np.isnan(values).all():
            raise ValueError("Every cell of the grid is degenerate. Try fewer components or simpler structures.")
        limit = np.nanmin(values) + CLOSE + CLOSE_A_ROW * self.source.summary.sample_size[0]
        return [cell for cell in values.argsort()[:CONTENDERS].tolist() if values[cell] < limit]

    def _finish(self, cell: int) -> Finished:
        """Fit it alone to the default tolerance, and correct its figures."""
        structure, size = divmod(cell, len(self.sizes))
        cells = self.found[structure]
        k = int(self.sizes[size])
        model = self._model(self.names[structure], k)
        padded = self.padded[structure].unpack(cells.parameters[size, None])
        parameters = self.grid.retry(model, model.pack({name: values[:, :k] for name, values in padded.items()}), size)
        tol = default_tolerance(k, model.size, self.source.summary.sample_size)
        stopping = Stopping(tol, Settings().max_iter, projected=True)
        runner, runs, figures = self.grid.finish(model, parameters, np.array([k]), stopping)
        cells.log_likelihood[size] = figures.log_likelihood[0]
        cells.classification[size] = figures.classification[0]
        cells.degenerate[size] = figures.degenerate[0]
        return Finished(cell, self.names[structure], model, runner.best(runs))

    def table(self) -> dict[str, Array]:
        shape = len(self.names), len(self.sizes)
        degenerate = np.ones(shape, bool)  # as are those with more components than rows
        likelihood = np.full(shape, np.nan)
        classification = np.full(shape, np.nan)
        for structure, cells in enumerate(self.found):
            fitted = structure, slice(len(cells.parameters))
            degenerate[fitted] = cells.degenerate
            likelihood[fitted] = np.where(cells.degenerate, np.nan, cells.log_likelihood)
            classification[fitted] = np.where(cells.degenerate, np.nan, cells.classification)
        free = np.array([[self._n_parameters(name, k) for k in self.sizes.tolist()] for name in self.names])
        n = self.source.summary.sample_size[0]
        columns = {
            "covariance_type": np.repeat(self.names, len(self.sizes)),
            "n_components": np.tile(self.sizes, len(self.names)),
            "log_likelihood": n * likelihood,
            "n_parameters": free,
            "bic": criteria.bic(likelihood, free, n),
            "aic": criteria.aic(likelihood, free, n),
            "icl": criteria.bic(classification, free, n),
            "degenerate": degenerate,
        }
        return {name: values.ravel() for name, values in columns.items()}

    def _n_parameters(self, name: str, k: int) -> int:
        return k - 1 + k * self.d + Structure.named(name, k, self.d).n_parameters()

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
from .models.mixing import Mixing
from .models.mixture import MixtureModel
from .models.noise import noise_parameters, with_noise
from .runner import Solution
from .solving import Settings
from .sources.source import Source
from .starts.seeding import Starts
from .stopping import Stopping, default_tolerance

CONTENDERS = 3  # so many leading cells get a second look
CLOSE = 10  # if their criteria are this close to the best, which is strong evidence on the scale of BIC
CLOSE_A_ROW = 1e-3  # and for each row, this much more, which a rough fit may still have to gain
WIDE = 100  # columns, from which a covariance matrix is so dear that only the cells which can win are fitted


class Finished(NamedTuple):
    cell: int  # its row in the table
    name: str
    model: MixtureModel
    solution: Solution


class Search:
    """The table has a cell for each of the `sizes` of the first structure, then for each of the next, and so on."""

    def __init__(
        self, source: Source, names: str | Sequence[str] | None, sizes: Array, shrinkage: float | None,
        noise: bool | float, rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.source = source
        self.sample_size = source.summary.sample_size[0]
        d = source.summary.n_features
        if names is None:
            names = CODES if d > 1 else ONE_COLUMN_CODES
        self.names = list(dict.fromkeys(map(str, np.atleast_1d(names))))
        self.sizes = sizes
        self.structures = [Structure.named(name, k, d) for name in self.names for k in sizes.tolist()]
        self.n_parameters = np.array([each.k - 1 + each.k * d + each.n_parameters() for each in self.structures])
        self.n_parameters += noise_parameters(noise)

        count = len(self.structures)
        self.possible = sizes[sizes <= source.summary.counted[0]]
        self.degenerate = np.tile(sizes > self.possible[-1], len(self.names))
        self.waiting = ~self.degenerate
        self.likelihood = np.full(count, np.nan)
        self.classification = np.full(count, np.nan)
        self.ceiling = np.full(count, np.inf)  # on the likelihood: that of a fitted cell which contains this one
        self.starts: dict[int, Starts] = {}  # from which to finish each cell

        self.columns = measure_columns(source, int(self.possible[-1]), int(self.possible[0]))
        self.mixing = with_noise(Mixing(), noise, source, self.columns)
        largest_cells = range(len(self.possible) - 1, count, len(sizes))
        for cell in largest_cells:
            model = self._model(cell)
            require_room(model.k, d, model.size * (1 if self._is_dear(cell) else len(self.possible)))
        largest = max(map(self._model, largest_cells), key=lambda model: model.size)
        self.grid = Grid(largest, source, self.possible, shrinkage, rng)

    def _model(self, cell: int) -> MixtureModel:
        return MixtureModel(Cautious(self.structures[cell], self.columns, None), self.mixing)

    def _is_dear(self, cell: int) -> bool:
        return self.structures[cell].d >= WIDE and not self.structures[cell].diagonal

    def run(self, criterion: str, after_each_cell: Callable[[], object]) -> Finished:
        """The winner."""
        for first in range(0, len(self.structures), len(self.sizes)):
            if not self._is_dear(first):
                self._fit_together(range(first, first + len(self.possible)), after_each_cell)
        finished: dict[int, Finished] = {}
        while True:  # finishing a cell changes its figures, and may show it to be degenerate
            while (cell := self._next_hopeful(criterion)) is not None:
                starts, figures = self.grid.sketch(self._model(cell))
                for twin in self._twins(cell):
                    self._record_first_fit(twin, starts, figures, 0)
                    after_each_cell()
            leaders = self._leaders(self.table()[criterion])
            unfinished = [cell for cell in leaders if cell not in finished]
            if not unfinished:
                return finished[leaders[0]]
            finished[unfinished[0]] = self._finish(unfinished[0])

    def _fit_together(self, cells: range, after_each_cell: Callable[[], object]) -> None:
        """Those of one structure."""
        padded = self._model(cells[-1])
        figures = self.grid.fit(padded)
        for place, cell in enumerate(cells):
            model = self._model(cell)
            named = padded.unpack(figures.parameters[place, None])
            parameters = model.pack({name: values[:, : model.k] for name, values in named.items()})
            self._record_first_fit(cell, Starts(parameters), figures, place)
            after_each_cell()

    def _next_hopeful(self, criterion: str) -> int | None:
        """A waiting cell that would come close to the best, were its likelihood at its ceiling.

        The simplest goes first, to set a mark. Then the freest does, since it sets the ceiling of most others.
        """
        formula = criteria.aic if criterion == "aic" else criteria.bic  # the ICL is never below the BIC
        at_best = formula(self.ceiling, self.n_parameters, self.sample_size)
        hopeful = np.flatnonzero(self.waiting & (at_best < self._close_to_best(self.table()[criterion])))
        if not len(hopeful):
            return None
        has_mark = any(map(self._is_dear, self.starts))
        return int(hopeful[(np.argmax if has_mark else np.argmin)(self.n_parameters[hopeful])])

    def _twins(self, cell: int) -> list[int]:
        """The dear cells that are one model under several names, as all are with one component."""
        if self.structures[cell].k > 1:
            return [cell]
        return [other for other, structure in enumerate(self.structures) if structure.k == 1 and self._is_dear(other)]

    def _close_to_best(self, values: Array) -> float:
        return np.fmin.reduce(values, initial=np.inf) + CLOSE + CLOSE_A_ROW * self.sample_size

    def _leaders(self, values: Array) -> list[int]:
        if np.isnan(values).all():
            raise ValueError("Every cell of the grid is degenerate. Try fewer components or simpler structures.")
        return [cell for cell in values.argsort()[:CONTENDERS].tolist() if values[cell] < self._close_to_best(values)]

    def _record_first_fit(self, cell: int, starts: Starts, figures: Cells, place: int) -> None:
        self._record(cell, figures, place)
        self.starts[cell] = starts
        self.waiting[cell] = False
        if self._is_dear(cell) and not self.degenerate[cell]:
            inside = [self.structures[cell].contains(other) for other in self.structures]
            self.ceiling[inside] = self.likelihood[cell]  # it is the nearest so far, since the freest go first

    def _record(self, cell: int, figures: Cells, place: int) -> None:
        self.degenerate[cell] = is_degenerate = figures.degenerate[place]
        self.likelihood[cell] = np.nan if is_degenerate else figures.log_likelihood[place]
        self.classification[cell] = np.nan if is_degenerate else figures.classification[place]

    def _finish(self, cell: int) -> Finished:
        """Fit it alone to the default tolerance, and correct its figures."""
        model = self._model(cell)
        starts = self.starts[cell]
        if not self._is_dear(cell):
            starts = Starts(self.grid.retry(model, starts.parameters, cell % len(self.sizes)))
        tol = default_tolerance(model.k, model.size, self.source.summary.sample_size)
        stopping = Stopping(tol, Settings().max_iter, projected=True)
        runner, runs, figures = self.grid.finish(model, starts, np.array([model.k]), stopping)
        self._record(cell, figures, 0)
        return Finished(cell, self.structures[cell].name, model, runner.best(runs))

    def table(self) -> dict[str, Array]:
        n = self.sample_size
        return {
            "covariance_type": np.repeat(self.names, len(self.sizes)),
            "n_components": np.tile(self.sizes, len(self.names)),
            "log_likelihood": n * self.likelihood,
            "n_parameters": self.n_parameters,
            "bic": criteria.bic(self.likelihood, self.n_parameters, n),
            "aic": criteria.aic(self.likelihood, self.n_parameters, n),
            "icl": criteria.bic(self.classification, self.n_parameters, n),
            "degenerate": self.degenerate,
            "skipped": self.waiting,
        }

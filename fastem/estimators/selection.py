"""`GaussianMixtureIC`."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from ..families.columns import measure_columns
from ..families.family import Array
from ..families.structure import CODES, ONE_COLUMN_CODES, Structure
from ..grid import Cautious, Cells, Grid
from ..kernels.blas import serial_blas
from ..sources.sampling import fingerprints
from ..sources.source import Source
from ..stopping import Stopping
from . import criteria
from .gaussian import GaussianMixture
from .inference import generator
from .limits import ready_to_fit, require_room
from .parameters import NONE, Allowed, check_settings, one_of, whole
from .progress import bar
from .summary import Summary

CONTENDERS, CLOSE = 3, 10  # so many leading cells get a second look, if their criteria are this close to the best


def _one_or_more(rule: Allowed) -> Allowed:
    return Allowed(
        f"{rule.words}, or a list of such",
        lambda value: rule.holds(value) or (np.ndim(value) == 1 and len(value) > 0 and all(map(rule.holds, value))),
    )


def _from_winner(name: str) -> Callable[..., Any]:
    def method(self: "GaussianMixtureIC", X: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(self._winner(), name)(X, *arguments, **options)

    method.__name__ = name
    method.__doc__ = f"`best_estimator_.{name}`."
    return method


class GaussianMixtureIC(DensityMixin, BaseEstimator):
    """Choose the number of components and the covariance structure by an information criterion.

    Parameters
    ----------
    n_components : int or list of int
    covariance_types : str or list of str, optional
        By default, all 14 structures, or "E" and "V" for one column.
    criterion : "bic", "aic" or "icl"
        Lower is better.
    shrinkage : float or "auto"
        As for `GaussianMixture`, but "auto" shrinks only a cell that overfits by more than a criterion allows for.
    random_state, n_jobs, verbose, missing
        As for `GaussianMixture`.

    Attributes
    ----------
    best_estimator_ : GaussianMixture
    best_index_ : int
        Its row in `results_`.
    results_ : dict of ndarray
        The columns covariance_type, n_components, log_likelihood, n_parameters, bic, aic, icl and degenerate.
        A degenerate cell has a collapsed or empty component, or too few rows. Its figures are NaN.
    """

    _allowed: ClassVar[dict[str, Allowed]] = {
        "n_components": _one_or_more(whole(1)),
        "covariance_types": NONE | _one_or_more(GaussianMixture._allowed["covariance_type"]),
        "criterion": one_of("bic", "aic", "icl"),
    } | {name: GaussianMixture._allowed[name] for name in ("n_jobs", "verbose", "missing", "shrinkage")}

    def __init__(
        self,
        n_components: int | Sequence[int] = (1, 2, 3, 4, 5, 6, 7, 8, 9),
        *,
        covariance_types: str | Sequence[str] | None = None,
        criterion: str = "bic",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        missing: str = "raise",
        shrinkage: float | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_types = covariance_types
        self.criterion = criterion
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.missing = missing
        self.shrinkage = shrinkage

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit every cell of the grid, and then the leaders to `GaussianMixture`'s own tolerance."""
        check_settings(vars(self), self._allowed)
        model = GaussianMixture(
            random_state=self.random_state, n_jobs=self.n_jobs, missing=self.missing, shrinkage=self.shrinkage
        )
        sizes = np.unique(np.atleast_1d(self.n_components))
        with np.errstate(all="ignore"), serial_blas():
            source = ready_to_fit(model._source(X, sample_weight, model._fit_input_rules(), reset=True), sizes[0])
            results, best = self._search(model, source, sizes)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update({name: value for name, value in vars(model).items() if name.endswith("_in_")})
        self.results_ = results
        self.best_index_ = best
        self.best_estimator_ = model
        return self

    def _search(self, model: GaussianMixture, source: Source, sizes: Array) -> tuple[dict[str, Array], int]:
        """Fit `model` as the winner. Returns the table, and the winner's row."""
        d = source.summary.n_features
        total = source.summary.sample_size[0]
        names = self.covariance_types
        names = list(
            dict.fromkeys(map(str, np.atleast_1d((CODES if d > 1 else ONE_COLUMN_CODES) if names is None else names)))
        )
        possible = sizes[sizes <= source.summary.counted[0]]
        columns = measure_columns(source, int(possible[-1]), int(possible[0]))
        families = [Cautious(Structure.named(name, int(possible[-1]), d), columns, None) for name in names]
        largest = max(families, key=lambda family: family.size)
        require_room(largest.k, largest.d, len(possible) * largest.size)
        grid = Grid(largest, source, possible, model._shrinkage(), generator(self.random_state))
        found = []
        with bar(len(names), type(self).__name__, "structure", self.verbose) as shown:
            for family in families:
                found.append(grid.fit(family))
                shown.update()

        finished: dict[int, dict[str, Any]] = {}
        while True:  # finishing a cell changes its figures, and may show it to be degenerate
            results = _table(names, sizes, found, d, total)
            if results["degenerate"].all():
                raise ValueError("Every cell of the grid is degenerate. Try fewer components or simpler structures.")
            values = results[self.criterion]
            leaders = [
                int(i) for i in values.argsort()[:CONTENDERS] if values[i] < np.nanmin(values) + CLOSE + 1e-3 * total
            ]
            if not (waiting := [cell for cell in leaders if cell not in finished]):
                model.__dict__.update(finished[leaders[0]])
                return results, leaders[0]
            i, j = divmod(waiting[0], len(sizes))
            cell = self._finish(model, families[i], found[i].parameters[j], j, grid)
            finished[waiting[0]] = dict(vars(model))
            for column, value in zip(found[i][1:], cell[1:], strict=True):
                column[j] = value[0]

    @staticmethod
    def _finish(model: GaussianMixture, padded: Cautious, parameters: Array, index: int, grid: Grid) -> Cells:
        k = int(grid.sizes[index])
        source = grid.source
        family = Cautious(padded.structure._replace(k=k), padded.columns, None)
        parameters = grid.retry(
            family, family.pack(*(values[:, :k] for values in padded.unpack(parameters[None]))), index
        )
        model.set_params(n_components=k, covariance_type=family.structure.name)
        stopping = Stopping(family.tolerance(source.summary), model.max_iter, projected=True)
        solver, solution, cell = grid.finish(family, parameters, np.array([k]), stopping)
        model.__dict__.update(model._published(solver, solution, fingerprints(source)).of(0))
        return cell

    def _winner(self) -> GaussianMixture:
        check_is_fitted(self)
        return self.best_estimator_

    predict, predict_proba, score_samples = map(_from_winner, ("predict", "predict_proba", "score_samples"))
    bic, aic, icl = map(_from_winner, ("bic", "aic", "icl"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """`best_estimator_.score`."""
        return self._winner().score(X, y, sample_weight)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """`best_estimator_.sample`."""
        return self._winner().sample(n_samples)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, sample_weight).predict(X)

    def summary(self) -> Summary:
        """The three best cells, and the winner's own summary."""
        winner = self._winner()
        results = self.results_
        values = results[self.criterion]
        leaders = [
            f"{results['covariance_type'][i]}, {results['n_components'][i]}: {values[i]:.2f}"
            for i in values.argsort()[:3]
        ]
        return Summary(
            f"Lowest {self.criterion.upper()} of {len(values)} cells: {'; '.join(leaders)}\n\n{winner.summary()}"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "marginalize"
        return tags


def _table(names: list[str], sizes: Array, found: list[Cells], d: int, n: float) -> dict[str, Array]:
    degenerate = np.ones((len(names), len(sizes)), bool)
    likelihoods = np.full((2, len(names), len(sizes)), np.nan)
    for i, cells in enumerate(found):
        degenerate[i, : len(cells.parameters)] = cells.degenerate
        likelihoods[:, i, : len(cells.parameters)] = np.where(cells.degenerate, np.nan, cells[1:3])
    likelihood, classification = likelihoods.reshape(2, -1)
    free = np.array(
        [k * (d + 1) - 1 + Structure.named(name, k, d).n_parameters() for name in names for k in sizes.tolist()]
    )
    return {
        "covariance_type": np.repeat(names, len(sizes)),
        "n_components": np.tile(sizes, len(names)),
        "log_likelihood": n * likelihood,
        "n_parameters": free,
        "bic": criteria.bic(likelihood, free, n),
        "aic": criteria.aic(likelihood, free, n),
        "icl": criteria.bic(classification, free, n),
        "degenerate": degenerate.ravel(),
    }

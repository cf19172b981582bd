"""Fitted latent classes, and how their rows are laid out for the sweep."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from ..components.batches import FIRST_SET, Array, Named
from ..components.floor import VarianceFloor
from ..components.groups import Categories, Counts, Measurements
from ..components.latent_classes import LatentClasses
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..sources.codebook import COUNT_FAMILIES, Codebook, Coded
from ..sources.source import Rows
from ..sources.tables import as_table, with_cells
from ..sources.validation import Given, checked_arrays
from .covariates import FittedWithCovariates, draw_choices, first_set


def with_log_bases(codebook: Codebook, rows: Rows) -> Rows:
    """The coded columns, each row's log base measure, and any covariates."""
    counts = rows.x[..., len(codebook.names) - len(codebook.positions(*COUNT_FAMILIES)) :]
    covariates = [rows.arrays["covariates"]] if "covariates" in rows.arrays else []
    return rows.followed_by([-np.nansum(gammaln(counts + 1), axis=2), *covariates])


def latent_classes(codebook: Codebook, k: int, centres: Array, floor: VarianceFloor) -> LatentClasses:
    """The `centres` and the `floor` are those of the Gaussian columns."""
    counts = Counts(len(codebook.positions(*COUNT_FAMILIES)), len(codebook.positions("negative_binomial")))
    return LatentClasses(k, (Categories(codebook.n_levels), Measurements(centres, floor), counts))


class FittedClasses(FittedWithCovariates):
    @cached_property
    def codebook(self) -> Codebook:
        codebook = Codebook.of(self.attributes)
        if codebook is None or len(codebook.names) != self.d:
            raise ValueError(f"families_ must name each of the {self.d} columns of means_.")
        return codebook

    def probabilities(self, j: int) -> Array:
        """Those of the table's column j."""
        name = self.codebook.names[j]
        values = np.asarray(self.attributes["probabilities_"][name], float)
        if values.shape != (self.k, len(self.codebook.levels[j])):
            raise ValueError(f"probabilities_[{name!r}] must have a number for each class and category.")
        return values

    @cached_property
    def variances(self) -> Array:
        return self.array("variances_", (self.k, self.d))

    @cached_property
    def dispersions(self) -> Array:
        return self.array("dispersions_", (self.k, self.d))

    def _own_parameters(self) -> Named:
        positions = self.codebook.positions
        parameters = {
            "probabilities": np.hstack([np.empty((self.k, 0)), *map(self.probabilities, positions("categorical"))]),
            "means": self.means[:, positions("gaussian")],
            "variances": self.variances[:, positions("gaussian")],
            "rates": self.means[:, positions(*COUNT_FAMILIES)],
            "log_sizes": -np.log(self.dispersions[:, positions("negative_binomial")]),
        }
        return {name: values[None] for name, values in parameters.items()}

    def evaluate(self, rows: Rows, want: int) -> Array:
        self.require_covariates(dict(rows.summary.arrays))
        parameters = self._own_parameters() | {"weights": self.weights[None]}
        centres = parameters["means"][:, 0]
        components = latent_classes(self.codebook, self.k, centres, VarianceFloor.none(*centres.shape))
        job = components.job(parameters, self.log_weights(), FIRST_SET, rows.summary)
        return self._evaluate(job, with_log_bases(self.codebook, rows), want)

    def _draw(self, j: int, classes: Array, rng: np.random.Generator) -> Array:
        """Cells of the table's column j, as `decoded` takes them, for rows of these classes."""
        family = self.codebook.families[j]
        if family == "categorical":
            cells = np.empty(len(classes))
            for k, probabilities in enumerate(self.probabilities(j)):
                cells[classes == k] = draw_choices(probabilities[None], int(np.sum(classes == k)), rng)
            return cells
        means = self.means[classes, j]
        if family == "gaussian":
            return rng.normal(means, np.sqrt(self.variances[classes, j]))
        if family == "negative_binomial":
            means = rng.gamma(1 / self.dispersions[classes, j], means * self.dispersions[classes, j])
        return rng.poisson(means).astype(float)

    def _best_guess(self, j: int, shares: Array) -> Array:
        """The same for rows with these probabilities of each class."""
        family = self.codebook.families[j]
        if family == "categorical":
            return (shares @ self.probabilities(j)).argmax(axis=1)
        means = shares @ self.means[:, j]
        return means if family == "gaussian" else np.rint(means)

    def sample(self, n_samples: int, rng: np.random.Generator, arrays: Given) -> tuple[Any, Array]:
        codebook = self.codebook
        classes = self.draw_components(n_samples, checked_arrays(arrays, n_samples), rng)
        columns = {name: codebook.decoded(j, self._draw(j, classes, rng)) for j, name in enumerate(codebook.names)}
        return as_table(columns, codebook.library), classes

    def resample(self, rows: Rows, rng: np.random.Generator) -> tuple[Any, Named]:
        codebook = self.codebook
        arrays = first_set(rows)
        classes = self.draw_components(rows.summary.n_rows, arrays, rng)
        x = np.column_stack([self._draw(j, classes, rng) for j in codebook.positions()])
        old = rows.matrix()
        is_missing = np.isnan(old)
        categorical = slice(len(codebook.n_levels))
        first_codes = np.array(codebook.first_codes())
        x[:, categorical] += first_codes[codebook.positions("categorical")]
        is_missing[:, categorical] = old[:, categorical] == first_codes[-1]
        return Coded(np.where(is_missing, old, x), codebook), arrays

    def imputed(self, X: Any, rows: Rows, rng: np.random.Generator | None) -> Any:
        """A copy of X, whose coded form is `rows`. Missing cells get their best guesses, or draws if given `rng`."""
        is_missing = np.isnan([column.values for column in self.codebook.columns_of(X)])
        holed = np.flatnonzero(is_missing.any(axis=0))
        if not len(holed):
            return with_cells(X, {})
        parts: dict[int, list[Array]] = {j: [] for j in np.flatnonzero(is_missing.any(axis=1)).tolist()}
        for span, piece in rows.take(holed).pieces(self.k + max(map(len, self.codebook.levels))):
            shares = self.evaluate(piece, sweep.PROBABILITIES)
            classes = None if rng is None else draw_choices(shares, len(shares), rng)
            for j, cells in parts.items():
                lacking = is_missing[j, holed[span]]
                if rng is None or classes is None:
                    cells.append(self._best_guess(j, shares[lacking]))
                else:
                    cells.append(self._draw(j, classes[lacking], rng))
        decoded = self.codebook.decoded
        return with_cells(X, {j: (np.flatnonzero(is_missing[j]), decoded(j, np.concatenate(parts[j]))) for j in parts})

    def parameters(self, model: MixtureModel) -> Named:
        return super().parameters(model) | self._own_parameters()

    def require_continuable(self) -> None:
        super().require_continuable()
        self._require_unchanged("families", self.setting("families"))

    def n_parameters(self) -> int:
        each = {"categorical": -1, "gaussian": 2, "negative_binomial": 2, "poisson": 1}
        own = sum(each[family] for family in self.codebook.families) + self.codebook.first_codes()[-1]
        return self.n_mixing_parameters() + self.k * own

    def estimates(self, order: Array) -> dict[str, Array]:
        codebook = self.codebook
        estimates = super().estimates(order)
        for j in codebook.positions("categorical"):
            estimates[f"probabilities[{codebook.names[j]!r}]"] = self.probabilities(j)[order]
        numeric = {"means": self.means, "variances": self.variances, "dispersions": self.dispersions}
        return estimates | {name: values[order] for name, values in numeric.items() if not np.isnan(values).all()}

    def column_profiles(self) -> list[tuple[str, Array, bool]]:
        """A label and each class's number, for each category and numeric column, and whether it is a probability."""
        profiles = []
        for j, (name, levels) in enumerate(zip(self.column_names(), self.codebook.levels, strict=True)):
            if levels:
                each = zip(levels, self.probabilities(j).T, strict=True)
                profiles += [(f"{name} = {level}", values, True) for level, values in each]
            else:
                profiles.append((f"{name}: mean", self.means[:, j], False))
        return profiles

    def profiles(self) -> dict[str, Array]:
        return self.mixing_profiles() | {label: values for label, values, _ in self.column_profiles()}

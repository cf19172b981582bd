"""The text of `summary()`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import criteria
from ..components.prior import LEAST_SUPPORT
from .base import Fitted
from .elliptical import FittedElliptical

MOST_COLUMNS = 8  # about what a wide terminal shows
MOST_PROFILES = 200  # rows, which is a few screens


class Summary(str):
    """Text that a prompt or notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def _shrinkage(fit: dict[str, Any]) -> Iterator[str]:
    shrinkage = fit["shrinkage_"]
    if shrinkage:
        yield f"Shrinkage: {shrinkage:g} pseudo-rows for each component"
    supported = np.flatnonzero(fit["pseudo_rows_"] >= max(shrinkage * (1 + 1e-9), LEAST_SUPPORT))
    if len(supported):
        yield f"Components {supported.tolist()} have too few rows to stand alone, and lean on the pooled distribution"


def _criteria(fit: dict[str, Any], n_parameters: int) -> str:
    n = fit["sample_size_"]
    mean = fit["log_likelihood_"] / n
    if math.isnan(mean):
        return f"{n_parameters} parameters. For a stream or an unconverged fit, the criteria need the rows again"
    bic = criteria.bic(mean, n_parameters, n)
    aic = criteria.aic(mean, n_parameters, n)
    return f"Log-likelihood {n * mean:.2f}, {n_parameters} parameters, BIC {bic:.2f}, AIC {aic:.2f}"


def account_of(fit: dict[str, Any], n_parameters: int | None) -> Iterator[str]:
    outcome = "Converged" if fit["converged_"] else "Not converged"
    yield f"{outcome} after {fit['n_iter_']} iterations, on {fit['sample_size_']:.10g} rows"
    if fit.get("start_passes_"):
        yield f"Choosing the start took as much EM as {fit['start_passes_']:.1f} more iterations"
    if n_parameters is None:
        yield f"Lower bound {fit['lower_bound_']:.2f}"
    else:
        yield from _shrinkage(fit)
        yield _criteria(fit, n_parameters)


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _aligned(table: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(str.rjust, row, widths)) for row in table)


def profile_table(profiles: dict[str, np.ndarray]) -> Iterator[str]:
    """With a column for each component."""
    table = [["", *map(str, range(len(next(iter(profiles.values())))))]]
    for label, values in list(profiles.items())[:MOST_PROFILES]:
        decimals = "#.4g" if 0 < abs(values).max() < 0.01 or abs(values).max() >= 1e6 else ".3f"
        table.append([_printable(label), *(f"{value:{decimals}}" for value in values)])
    yield from _aligned(table)
    if len(profiles) > MOST_PROFILES:
        yield f"{len(profiles) - MOST_PROFILES} more rows are not shown."


def _table(fitted: Fitted) -> Iterator[str]:
    cells = [[f"{mean:.5g}" for mean in means] for means in fitted.means[:, :MOST_COLUMNS]]
    note = "Means."
    if isinstance(fitted, FittedElliptical):
        note = "Means, with each component's scale in brackets."
        for (k, j), variance in np.ndenumerate(fitted.variances()[:, :MOST_COLUMNS]):
            cells[k][j] += f" ({np.sqrt(variance):.3g})"
    if fitted.d > MOST_COLUMNS:
        note += f" {fitted.d - MOST_COLUMNS} more columns are not shown."

    leading = fitted.leading_columns()
    names = list(map(_printable, fitted.column_names(MOST_COLUMNS)))
    table = [["", *leading, *names]]
    table += [[str(k), *(f"{values[k]:.4f}" for values in leading.values()), *cells[k]] for k in range(fitted.k)]
    yield from _aligned(table)
    yield note
    if fitted.has_noise:
        yield f"Noise has the other {fitted.attributes['noise_weight_']:.4f} of the weight."


def summarise(fitted: Fitted, n_parameters: int | None) -> Summary:
    """A fit that maximised no likelihood has no `n_parameters`, and no criteria."""
    title = f"{fitted.name}: {fitted.description()}"
    account = account_of(fitted.attributes, n_parameters) if "sample_size_" in fitted.attributes else ()
    profiles = fitted.profiles()
    return Summary("\n".join([title, *account, "", *(profile_table(profiles) if profiles else _table(fitted))]))

"""The text of `summary()`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..families.family import Array
from ..families.prior import LEAST_SUPPORT
from . import criteria

MOST_COLUMNS = 8  # about what a wide terminal shows


class Summary(str):
    """Text that a prompt or notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def column_names(model: Any, count: int, most: int | None = None) -> list[str]:
    names = getattr(model, "feature_names_in_", ())
    return [str(name) for name in names[:most]] if len(names) == count else [f"x{j}" for j in range(count)[:most]]


def _shrinkage(model: Any) -> Iterator[str]:
    if model.shrinkage_:
        yield f"Shrinkage: {model.shrinkage_:g} pseudo-rows for each component"
    supported = np.flatnonzero(model.pseudo_rows_ >= max(model.shrinkage_ * (1 + 1e-9), LEAST_SUPPORT))
    if len(supported):
        yield f"Components {supported.tolist()} have too few rows to stand alone, and lean on the pooled distribution"


def _criteria(model: Any) -> Iterator[str]:
    n = model.sample_size_
    free = model._n_parameters()
    mean = model.log_likelihood_ / n
    if math.isnan(mean):
        yield f"{free} parameters. For a stream or an unconverged fit, the criteria need the rows again"
    else:
        yield (
            f"Log-likelihood {n * mean:.2f}, {free} parameters, "
            f"BIC {criteria.bic(mean, free, n):.2f}, AIC {criteria.aic(mean, free, n):.2f}"
        )


def _fit(model: Any) -> Iterator[str]:
    outcome = "Converged" if model.converged_ else "Not converged"
    yield f"{outcome} after {model.n_iter_} iterations, on {model.sample_size_:.10g} rows"
    if getattr(model, "start_passes_", 0):
        yield f"Choosing the start took as much EM as {model.start_passes_:.1f} more iterations"
    if hasattr(model, "log_likelihood_"):
        yield from _shrinkage(model)
        yield from _criteria(model)
    else:
        yield f"Lower bound {model.lower_bound_:.2f}"


def summarise(model: Any, leading: dict[str, Array]) -> Summary:
    """`leading` holds the table's first columns, with a number for each component."""
    k, d = np.shape(model.means_)
    kind = model._structure().name if hasattr(model, "covariance_type") else None
    lines = [f"{type(model).__name__}: {k} components, {d} columns" + (f", {kind} covariances" if kind else "")]
    if hasattr(model, "sample_size_"):
        lines += _fit(model)

    cells = [[f"{mean:.5g}" for mean in means[:MOST_COLUMNS]] for means in model.means_]
    if kind:
        scales = np.sqrt(model._variances()[:, :MOST_COLUMNS])
        cells = [
            [f"{mean} ({sd:.3g})" for mean, sd in zip(*pair, strict=True)] for pair in zip(cells, scales, strict=True)
        ]
    names = [name if name.isprintable() else repr(name) for name in column_names(model, d, MOST_COLUMNS)]
    table = [["", *leading, *names]]
    table += [[str(i), *(f"{values[i]:.4f}" for values in leading.values()), *cells[i]] for i in range(k)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines += ["", *("  ".join(map(str.rjust, row, widths)) for row in table)]
    lines.append(
        ("Means, with each component's scale in brackets." if kind else "Means.")
        + (f" {d - MOST_COLUMNS} more columns are not shown." if d > MOST_COLUMNS else "")
    )
    return Summary("\n".join(lines))

"""The text of `summary()`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..families.prior import LEAST_SUPPORT

MOST_COLUMNS = 8


class Summary(str):
    """Text that a prompt or notebook shows as it is."""

    def __repr__(self) -> str:
        return str(self)


def column_names(model: Any, count: int) -> list[str]:
    names = getattr(model, "feature_names_in_", ())
    return [str(name) for name in names] if len(names) == count else [f"x{j}" for j in range(count)]


def _shrinkage(model: Any) -> Iterator[str]:
    if model.shrinkage_:
        yield f"Shrinkage: {model.shrinkage_:g} pseudo-rows for each component"
    supported = np.flatnonzero(model.pseudo_rows_ >= max(model.shrinkage_ * (1 + 1e-9), LEAST_SUPPORT))
    if len(supported):
        yield f"Components {supported.tolist()} have too few rows to stand alone, and lean on the pooled distribution"


def summarise(model: Any) -> Summary:
    k, d = np.shape(model.means_)
    kind = getattr(model, "covariance_type", None)
    lines = [f"{type(model).__name__}: {k} components, {d} columns" + (f", {kind} covariances" if kind else "")]
    if hasattr(model, "n_samples_seen_"):
        n, objective = model.n_samples_seen_, model.lower_bound_
        lines.append(
            f"{'Converged' if model.converged_ else 'Not converged'} after {model.n_iter_} iterations, on {n:.10g} rows"
        )
        if getattr(model, "start_passes_", 0):
            lines.append(f"Choosing the start took as much EM as {model.start_passes_:.1f} more iterations")
        if hasattr(model, "bic"):
            lines += _shrinkage(model)
            objective -= model.log_prior_
            free, deviance = model._n_parameters(), -2 * n * objective
            lines.append(
                f"Log-likelihood {n * objective:.2f}, {free} parameters, "
                f"BIC {deviance + free * math.log(n):.2f}, AIC {deviance + 2 * free:.2f}"
            )
        else:
            lines.append(f"Lower bound {objective:.2f}")

    cells = [[f"{mean:.5g}" for mean in means[:MOST_COLUMNS]] for means in model.means_]
    if kind:
        spreads = np.sqrt(np.einsum("kii->ki", model._matrices()))
        cells = [
            [f"{mean} ({sd:.3g})" for mean, sd in zip(*pair, strict=False)] for pair in zip(cells, spreads, strict=True)
        ]
    names = [name if name.isprintable() else repr(name) for name in column_names(model, d)[:MOST_COLUMNS]]
    table = [["", "weight", *names], *([str(i), f"{model.weights_[i]:.4f}", *cells[i]] for i in range(k))]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines += ["", *("  ".join(map(str.rjust, row, widths)) for row in table)]
    lines.append(
        ("Means, with each component's scale in brackets." if kind else "Means.")
        + (f" {d - MOST_COLUMNS} more columns are not shown." if d > MOST_COLUMNS else "")
    )
    return Summary("\n".join(lines))

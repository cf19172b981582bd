"""What regressions share: each component has a linear predictor, and is fitted by Newton's method.

They write "natural" slopes, "intercepts" and the "centres" of the columns. They read the "gradient" (k, 1 + d) and the
"information" (k, 1 + d, 1 + d) of the intercept at the centres, and the slopes.
"""

import numpy as np

from .distances import mirrored
from .dots import add_dots
from .fields import Named, Shapes
from .full import add_scatter
from .jit import inlined, inner
from .kernel import Kernel, Record, Tile, retiled
from .lanes import width, zeros
from .linear import dense_log_density
from .memory import load
from .reductions import total
from .tiles import SQUARE, WIDE, Array


@inlined
def derivatives(p: Record, tile: Tile) -> tuple[Array, Array]:
    """Spare rows for each component: the first derivative of a row's term in its predictor, and minus the second."""
    k = len(p.intercepts)
    return tile.spare[SQUARE : SQUARE + k], tile.spare[SQUARE + k : SQUARE + 2 * k]


@inlined
def predict(p: Record, tile: Tile, first: int, last: int, out: Array) -> None:
    dense_log_density(p, retiled(tile, tile.x[: p.natural.shape[1]], p.intercepts, out, tile.spare), first, last)


@inner
def add_newton_sums(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    """From `derivatives` that have been weighted."""
    x = tile.x[: p.natural.shape[1]]
    slopes, curvatures = derivatives(p, tile)
    add_dots(slopes, first, last, x, tile.size, sums.gradient)
    for k in range(first, last):
        add_scatter(x, tile.size, curvatures, k, p.centres, tile.spare, sums.first, sums.products[k])
        slope = zeros(x, WIDE)
        curvature = zeros(x, WIDE)
        for t in range(0, tile.size, width(x, WIDE)):
            slope += load(slopes, k, t, WIDE)
            curvature += load(curvatures, k, t, WIDE)
        sums.slope[k] += total(slope)
        sums.curvature[k] += total(curvature)


class Newton(Kernel):
    other_columns = 0  # which follow the predictors

    def parameters(self, k: int, d: int) -> Shapes:
        d -= self.other_columns
        return {"natural": (k, d), "intercepts": (k,), "centres": (k, d)}

    def sums(self, k: int, d: int) -> Shapes:
        d -= self.other_columns
        return {"slope": (k,), "gradient": (k, d), "curvature": (k,), "first": (k, d), "products": (k, d, d)}

    def read(self, sums: Named, parameters: Named) -> Named:
        slope = sums["slope"][..., None]
        gradient = np.concatenate([slope, sums["gradient"] - slope * parameters["centres"]], axis=2)
        information = np.empty((*gradient.shape, gradient.shape[2]))
        information[..., 0, 0] = sums["curvature"]
        information[..., 0, 1:] = sums["first"]
        information[..., 1:, 0] = sums["first"]
        information[..., 1:, 1:] = mirrored(sums["products"])
        return {"counts": sums["counts"], "gradient": gradient, "information": information}

    def work(self, d: int) -> float:
        return d * (d + 7) / 4 + 12

    def spare_rows(self, k: int, d: int) -> int:
        return SQUARE + 2 * k

"""Log weights that are a multinomial logit of a row's columns, in float64. It goes beside the components' kernel.

Its "information" leaves out the terms between components, which would cost k times as much.
"""

import numpy as np

from .elementary import exp, log
from .jit import inner, pasted
from .kernel import Hooks, Record, Tile, add_log_density
from .lanes import maximum, width, zeros
from .memory import load, store
from .newton import Newton, add_newton_sums, derivatives, predict
from .tiles import WIDE, Array

LEAST_LOG_WEIGHT = -300.0  # below this, a weight adds nothing to the sums


@inner
def prepare(p: Record, tile: Tile) -> None:
    """Keep each row's log weights and its weights, in the rows that their derivatives will take."""
    log_weights, weights = derivatives(p, tile)
    live = len(tile.joint)
    predict(p, tile, np.int64(0), live, log_weights)
    for t in range(0, tile.size, width(tile.x, WIDE)):
        largest = load(log_weights, 0, t, WIDE)
        for k in range(1, live):
            largest = maximum(load(log_weights, k, t, WIDE), largest)
        mass = zeros(tile.x, WIDE)
        for k in range(live):
            odds = exp(load(log_weights, k, t, WIDE) - largest, LEAST_LOG_WEIGHT)
            store(weights, k, t, odds)
            mass += odds
        log_mass = largest + log(mass)
        scale = 1.0 / mass
        for k in range(live):
            store(log_weights, k, t, load(log_weights, k, t, WIDE) - log_mass)
            store(weights, k, t, load(weights, k, t, WIDE) * scale)


@inner
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    log_weights = derivatives(p, tile)[0]
    for k in range(first, last):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            add_log_density(tile, k, t, load(log_weights, k, t, WIDE))


@pasted
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    return


@inner
def accumulate_shared(p: Record, tile: Tile, weight: Array, sums: Record) -> None:
    slopes, curvatures = derivatives(p, tile)
    for k in range(len(tile.joint)):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            chance = load(curvatures, k, t, WIDE)
            expected = chance * load(weight, 0, t, WIDE)
            store(slopes, k, t, load(tile.joint, k, t, WIDE) - expected)
            store(curvatures, k, t, expected * (1.0 - chance))
    add_newton_sums(p, tile, np.int64(0), len(tile.joint), sums)


class Logit(Newton):
    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate, prepare, accumulate_shared)

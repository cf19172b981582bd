"""Generalised linear models, in float64. The response and its companions are the columns after the predictors."""

from .distances import FAR
from .elementary import exp, log
from .fields import Named, Shapes
from .jit import Function, bind, hook, inlined, inner
from .kernel import Hooks, Record, Tile, add_log_density
from .lanes import Block, maximum, minimum, where, width, zeros
from .memory import load, store
from .newton import Newton, add_newton_sums, derivatives, predict
from .reductions import total
from .tiles import WIDE, Array

LARGEST_EXPONENT = 300.0  # of a rate, whose products then still fit a float
terms = hook


def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    slopes, curvatures = derivatives(p, tile)
    predict(p, tile, first, last, slopes)
    others = tile.x[p.natural.shape[1] :]
    for k in range(first, last):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            density, slope, curvature = terms(load(slopes, k, t, WIDE), others, t, p.precisions[k])
            add_log_density(tile, k, t, density)
            store(slopes, k, t, slope)
            store(curvatures, k, t, curvature)


@inner
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    slopes, curvatures = derivatives(p, tile)
    for k in range(first, last):
        squares = zeros(tile.x, WIDE)
        for t in range(0, tile.size, width(tile.x, WIDE)):
            r = load(tile.joint, k, t, WIDE)
            residual = load(slopes, k, t, WIDE)
            squares += r * residual * residual
            store(slopes, k, t, r * residual)
            store(curvatures, k, t, r * load(curvatures, k, t, WIDE))
        sums.squares[k] += total(squares)
    add_newton_sums(p, tile, first, last, sums)


@inlined
def _gaussian(predictor: Block, others: Array, t: int, precision: float) -> tuple[Block, Block, Block]:
    """Its derivatives leave out the precision, which cancels from a Newton step."""
    residual = load(others, 0, t, WIDE) - load(others, 1, t, WIDE) - predictor
    return -0.5 * minimum(precision * residual * residual, FAR), residual, zeros(others, WIDE) + 1.0


@inlined
def _poisson(predictor: Block, others: Array, t: int, precision: float) -> tuple[Block, Block, Block]:
    y = load(others, 0, t, WIDE)
    log_rate = minimum(predictor + load(others, 1, t, WIDE), LARGEST_EXPONENT)
    rate = exp(log_rate, -LARGEST_EXPONENT)
    return y * log_rate - rate + load(others, 2, t, WIDE), y - rate, rate


@inlined
def _binomial(predictor: Block, others: Array, t: int, precision: float) -> tuple[Block, Block, Block]:
    y = load(others, 0, t, WIDE)
    trials = load(others, 3, t, WIDE)
    log_odds = predictor + load(others, 1, t, WIDE)
    lesser_odds = exp(minimum(log_odds, 0.0 - log_odds), -LARGEST_EXPONENT)
    likelier = 1.0 / (1.0 + lesser_odds)
    density = y * log_odds - trials * (maximum(log_odds, 0.0) - log(likelier)) + load(others, 2, t, WIDE)
    chance = where(log_odds > 0.0, likelier, lesser_odds * likelier)
    return density, y - trials * chance, trials * lesser_odds * likelier * likelier


class Regression(Newton):
    """It also writes "precisions", which only Gaussians use, and reads the "squares" of the residuals."""

    terms: Function

    def hooks(self) -> Hooks:
        return Hooks(inner(bind(log_density, self.name, terms=self.terms)), accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return super().parameters(k, d) | {"precisions": (k,)}

    def sums(self, k: int, d: int) -> Shapes:
        return super().sums(k, d) | {"squares": (k,)}

    def read(self, sums: Named, parameters: Named) -> Named:
        return super().read(sums, parameters) | {"squares": sums["squares"]}


class GaussianRegression(Regression):
    other_columns = 2  # y and the offset
    terms = staticmethod(_gaussian)


class PoissonRegression(Regression):
    other_columns = 3  # and the log base measure
    terms = staticmethod(_poisson)


class BinomialRegression(Regression):
    other_columns = 4  # and the trials
    terms = staticmethod(_binomial)

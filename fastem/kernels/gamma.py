"""Vector log-gamma and its derivatives, for positive arguments. Each moves its argument up, to where a series holds."""

import math

from .elementary import log
from .jit import inlined
from .lanes import Block

SHIFT = 8  # from here, the series below are right to 1e-12
_HALF_LOG_2PI = math.log(2 * math.pi) / 2


@inlined
def log_gamma(x: Block) -> Block:
    product = x
    for step in range(1, SHIFT):
        product = product * (x + step)
    z = x + SHIFT
    u = 1.0 / z
    v = u * u
    series = u * (1 / 12 - v * (1 / 360 - v * (1 / 1260 - v * (1 / 1680 - v * (1 / 1188)))))
    return (z - 0.5) * log(z) - z + _HALF_LOG_2PI + series - log(product)


@inlined
def digamma_and_trigamma(x: Block) -> tuple[Block, Block]:
    z = x + SHIFT
    u = 1.0 / z
    v = u * u
    digamma = log(z) - 0.5 * u - v * (1 / 12 - v * (1 / 120 - v * (1 / 252 - v * (1 / 240 - v * (1 / 132)))))
    trigamma = u + 0.5 * v + u * v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v * (1 / 30 - v * (5 / 66)))))
    for step in range(SHIFT):
        inverse = 1.0 / (x + step)
        digamma = digamma - inverse
        trigamma += inverse * inverse
    return digamma, trigamma

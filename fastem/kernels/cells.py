"""Independent numeric columns, in which a NaN cell adds nothing to a density or to a sum.

Each kernel sums the responsibility that has "seen" a value, for each component and column.
"""

from dataclasses import dataclass

from .distances import FAR
from .fields import Shapes
from .gamma import digamma_and_trigamma, log_gamma
from .jit import inner, keep_small
from .kernel import Hooks, Kernel, Record, Tile, add_log_density
from .lanes import minimum, where, width, zeros
from .memory import load
from .reductions import total
from .tiles import WIDE


@inner
def normal_log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    keep_small()
    for k in range(first, last):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            terms = zeros(tile.x, WIDE)
            for a in range(len(tile.x)):
                z = (load(tile.x, a, t, WIDE) - p.means[k, a]) * p.factors[k, a]
                terms = where(z == z, terms + p.normalisers[k, a] - 0.5 * minimum(z * z, FAR), terms)
            add_log_density(tile, k, t, terms)


@inner
def normal_accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    keep_small()
    for k in range(first, last):
        for a in range(len(tile.x)):
            seen = zeros(tile.x, WIDE)
            deviations = zeros(tile.x, WIDE)
            squares = zeros(tile.x, WIDE)
            for t in range(0, tile.size, width(tile.x, WIDE)):
                z = load(tile.x, a, t, WIDE) - p.centres[k, a]
                r = where(z == z, load(tile.joint, k, t, WIDE), 0.0)
                z = where(z == z, z, 0.0)
                seen += r
                deviations += r * z
                squares += r * z * z
            sums.seen[k, a] += total(seen)
            sums.deviations[k, a] += total(deviations)
            sums.squares[k, a] += total(squares)


class NormalCells(Kernel):
    """Its moments are about the centres."""

    def hooks(self) -> Hooks:
        return Hooks(normal_log_density, normal_accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"means": (k, d), "centres": (k, d), "factors": (k, d), "normalisers": (k, d)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"seen": (k, d), "deviations": (k, d), "squares": (k, d)}

    def work(self, d: int) -> float:
        return 4 * d


@inner
def count_log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    keep_small()
    d = len(tile.x) - 1
    for k in range(first, last):
        for t in range(0, tile.size, width(tile.x, WIDE)):
            terms = load(tile.x, d, t, WIDE)
            for a in range(d):
                x = load(tile.x, a, t, WIDE)
                term = x * p.natural[k, a] + p.normalisers[k, a]
                if a < p.sizes.shape[1]:
                    term += log_gamma(x + p.sizes[k, a])
                terms = where(x == x, terms + term, terms)
            add_log_density(tile, k, t, terms)


@inner
def count_accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    keep_small()
    for k in range(first, last):
        for a in range(len(tile.x) - 1):
            is_dispersed = a < p.sizes.shape[1]
            seen = zeros(tile.x, 1)
            totals = zeros(tile.x, 1)
            digammas = zeros(tile.x, 1)
            trigammas = zeros(tile.x, 1)
            for t in range(0, tile.size, width(tile.x, 1)):
                x = load(tile.x, a, t, 1)
                r = where(x == x, load(tile.joint, k, t, 1), 0.0)
                x = where(x == x, x, 0.0)
                seen += r
                totals += r * x
                if is_dispersed:
                    digamma, trigamma = digamma_and_trigamma(x + p.sizes[k, a])
                    digammas += r * digamma
                    trigammas += r * trigamma
            sums.seen[k, a] += total(seen)
            sums.totals[k, a] += total(totals)
            if is_dispersed:
                sums.digammas[k, a] += total(digammas)
                sums.trigammas[k, a] += total(trigammas)


@dataclass(frozen=True)
class CountCells(Kernel):
    """Negative binomial columns, then Poisson ones, and last one of each row's log base measure.

    A count x adds natural * x + normaliser. A negative binomial one also adds log gamma(x + size), and sums the two
    derivatives of that.
    """

    n_dispersed: int = 0

    def hooks(self) -> Hooks:
        return Hooks(count_log_density, count_accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"natural": (k, d - 1), "normalisers": (k, d - 1), "sizes": (k, self.n_dispersed)}

    def sums(self, k: int, d: int) -> Shapes:
        dispersed = k, self.n_dispersed
        return {"seen": (k, d - 1), "totals": (k, d - 1), "digammas": dispersed, "trigammas": dispersed}

    def work(self, d: int) -> float:
        return 3 * d + 60 * self.n_dispersed

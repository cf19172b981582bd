"""Gaussians whose columns are independent. Their factors are one over each standard deviation."""

from .distances import FAR, LONG, OWN_CENTRE, is_hopeless, masses_and_shifts
from .fields import Named, Shapes
from .jit import REGISTER_COUNT, inlined, inner
from .kernel import Hooks, Kernel, Record, Tile
from .lanes import across, maximum, minimum, width, zeros
from .memory import along, down, load, load_broadcast, store
from .reductions import add_totals
from .tiles import WIDE

COLUMNS = REGISTER_COUNT // 4  # whose moments are added at once: each needs a centre and two sums
GROUP = 16  # components whose responsibilities stay in the level-2 cache while the columns go by


@inlined
def _add_components(p: Record, tile: Tile, t: int, k: int, rows: int) -> None:
    """Components k to k + rows, on one wide vector. A long distance is tested after an eighth, a quarter and a half."""
    x = tile.x
    d = len(x)
    is_long = d >= 2 * LONG
    distance = zeros(x, WIDE, rows)
    start = 0
    stop = -(-d // 8) if is_long else d
    while start < d:
        if start and is_hopeless(tile, t, load_broadcast(tile.before, k, t, WIDE, rows), distance):
            distance += FAR
            break
        for a in range(start, stop):
            y = (load(x, a, t, WIDE) - down(p.means, k, a, rows)) * down(p.factors, k, a, rows)
            distance += y * y
        start = stop
        stop = min(2 * stop, d)
    store(tile.joint, k, t, load_broadcast(tile.before, k, t, WIDE, rows) - 0.5 * minimum(distance, FAR))
    if is_long:
        for j in range(k, k + rows):
            store(tile.top, 0, t, maximum(load(tile.joint, j, t, WIDE), load(tile.top, 0, t, WIDE)))


@inner
def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    for t in range(0, tile.size, width(tile.x, WIDE)):
        for k in range(first, last - 1, 2):
            _add_components(p, tile, t, k, 2)
        if (last - first) % 2:
            _add_components(p, tile, t, last - 1, 1)


@inlined
def _add_moments(p: Record, tile: Tile, k: int, a: int, rows: int, registers: int, sums: Record) -> None:
    centre = along(p.centres, k, a, rows)
    first = zeros(tile.x, registers, rows)
    second = zeros(tile.x, registers, rows)
    for t in range(0, tile.size, width(tile.x, registers)):
        deviation = load(tile.x, a, t, registers, rows) - centre
        weighted = load(tile.joint, k, t, registers) * deviation
        first += weighted
        second += weighted * deviation
    add_totals(sums.first, k, a, across(first))
    add_totals(sums.squares, k, a, across(second))


@inner
def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    d = len(tile.x)
    for start in range(first, last, GROUP):
        group = range(start, min(start + GROUP, last))
        for a in range(d % COLUMNS):
            for k in group:
                _add_moments(p, tile, k, a, 1, WIDE, sums)
        for a in range(d % COLUMNS, d, COLUMNS):
            for k in group:
                _add_moments(p, tile, k, a, COLUMNS, 1, sums)


class Diagonal(Kernel):
    gathers = True
    gives_up = True
    truncates = True

    def hooks(self) -> Hooks:
        return Hooks(log_density, accumulate)

    def parameters(self, k: int, d: int) -> Shapes:
        return {"means": (k, d), "centres": (k, d), "factors": (k, d)}

    def sums(self, k: int, d: int) -> Shapes:
        return {"first": (k, d), "squares": (k, d)}

    def read(self, sums: Named, parameters: Named) -> Named:
        masses, shifts = masses_and_shifts(sums)
        cancelled = shifts * shifts
        centres = parameters["centres"]
        return {
            "counts": sums["counts"],
            "means": centres + shifts,
            "scatter": sums["squares"] / masses - cancelled,
            "least_variances": cancelled / OWN_CENTRE[centres.dtype],
        }

    def work(self, d: int) -> float:
        return 2 * d

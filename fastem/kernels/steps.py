"""The steps in which a dense sweep and a truncated one differ: which rows and components a tile meets.

A truncated sweep takes the rows in a given order. Each tile meets only the components on its shortlist, which ends at
the first -1, and reports the mass that each took. Their joint densities lie side by side in `listed`.
"""

from typing import Any

import numpy as np

from .jit import Function, bind, hook, pasted
from .kernel import Hooks, Record, Tile, resized
from .tiles import Array, compact, copy_row, count_above, fill_picked

LEAST_MASS = 1e-9  # rows: a listed component that takes less adds to no sum
Listing = Any  # one tile's (rows, shortlist, masses, listed), or None in a dense sweep

fill_tile = prepare = log_density = accumulate = hook


def dense_listing(truncation: None, index: int, start: int, buffer: Array) -> Listing:
    return None


def dense_log_joint(p: Record, tile: Tile, data_set: int, listing: Listing, counts: Array) -> tuple[Array, Array]:
    """The log joint densities, and where to count their responsibilities."""
    fill_tile(tile, data_set)
    prepare(p, tile)
    log_density(p, tile, np.int64(0), len(tile.joint))  # a literal 0 would compile a second copy
    return tile.joint, counts


def dense_component(listing: Listing, place: int) -> int:
    return place


def dense_sums(
    p: Record, tile: Tile, listing: Listing, responsibilities: Array, gather_below: int, gathered: Array, sums: Record
) -> None:
    """Of all components at once, or of each in turn on the rows that count for it."""
    live = len(responsibilities)
    size = tile.size
    gathers = gather_below and 100 * count_above(responsibilities, size, p.cutoff) < gather_below * size * live
    for k in range(live if gathers else 1):
        few = compact(tile.x, responsibilities, k, size, p.cutoff[k], tile.integers, gathered) if gathers else size
        if few:
            accumulate(p, resized(tile, gathered if gathers else tile.x, few), k, k + 1 if gathers else live, sums)


def truncated_listing(truncation: tuple[Array, Array, Array], index: int, start: int, buffer: Array) -> Listing:
    order, shortlists, masses = truncation
    return order[start:], shortlists[index], masses[index], buffer[len(buffer) - shortlists.shape[1] :]


def truncated_log_joint(p: Record, tile: Tile, data_set: int, listing: Listing, counts: Array) -> tuple[Array, Array]:
    rows, shortlist, masses, listed = listing
    fill_picked(tile.x, tile.data[data_set], rows, tile.filled, tile.size)
    prepare(p, tile)
    length = 0
    while length < len(shortlist) and shortlist[length] >= 0:
        first = np.int64(shortlist[length])
        run = 1  # of components that follow each other, since a kernel is quicker on several at once
        while length + run < len(shortlist) and shortlist[length + run] == first + run:
            run += 1
        log_density(p, tile, first, first + run)
        for k in range(first, first + run):
            copy_row(tile.joint, k, listed, length, tile.size)
            masses[length] = 0.0
            length += 1
    return listed[:length], masses


def truncated_component(listing: Listing, place: int) -> int:
    _, shortlist, _, _ = listing
    return shortlist[place]


def truncated_sums(
    p: Record, tile: Tile, listing: Listing, responsibilities: Array, gather_below: int, gathered: Array, sums: Record
) -> None:
    _, shortlist, masses, _ = listing
    for place in range(len(responsibilities)):
        if masses[place] >= LEAST_MASS:
            k = np.int64(shortlist[place])
            sums.counts[k] += masses[place]
            copy_row(responsibilities, place, tile.joint, k, tile.size)
            accumulate(p, tile, k, k + 1, sums)


_DENSE: tuple[Function, ...] = dense_listing, dense_log_joint, dense_component, dense_sums
_TRUNCATED: tuple[Function, ...] = truncated_listing, truncated_log_joint, truncated_component, truncated_sums


def steps(hooks: Hooks, label: str, is_truncated: bool) -> dict[str, Any]:
    """For one kernel, under the names by which the sweep calls them."""
    names = "listing_of", "log_joint", "component_at", "add_sums"
    functions = _TRUNCATED if is_truncated else _DENSE
    return {name: pasted(bind(step, label, **hooks._asdict())) for name, step in zip(names, functions, strict=True)}

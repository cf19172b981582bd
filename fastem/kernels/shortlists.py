"""Revising a truncated sweep's shortlists: drop the components that took no mass, and try their neighbours.

A component's home is the tile in which it took the most. Its neighbours are the others on that tile's shortlist,
since the same rows score them nearly alike.
"""

import functools

import numpy as np
from numba import types

from .jit import Function, entry, inner, keep_small, pasted, readonly
from .launch import Shortlists
from .tiles import Array

LEAST_SHARE = 1e-4  # of a tile's mass, for a component to stay on its shortlist
RESERVES = 16  # the next best, which stay too: they may soon take rows, and they lead to their own neighbours
TRIALS = 12  # neighbours that each tile tries in each pass
ATTEMPTS = 3  # draws for each place to fill, since many name a component that is listed already
STRAY = 8  # one draw in so many is of any component at all


@inner
def _sort_heaviest(components: Array, masses: Array, best: Array, best_masses: Array) -> int:
    """List the components that took most, as many as `best` holds, and return how many. It may be done in place."""
    keep_small()
    length = 0
    for i in range(len(components)):
        component = components[i]
        mass = masses[i]
        if component < 0:
            break
        if mass > (best_masses[length - 1] if length == len(best) else 0):
            length = min(length + 1, len(best))
            place = length - 1
            while place and best_masses[place - 1] < mass:
                best[place] = best[place - 1]
                best_masses[place] = best_masses[place - 1]
                place -= 1
            best[place] = component
            best_masses[place] = mass
    if length < len(best):
        best[length] = -1
    return length


def _shorten(components: Array, masses: Array, best: Array, best_masses: Array) -> None:
    for tile in range(len(components)):
        _sort_heaviest(components[tile], masses[tile], best[tile], best_masses[tile])


@pasted
def _keep_heavy(components: Array, masses: Array) -> int:
    """Sort one shortlist by mass, and return how many are worth keeping."""
    length = _sort_heaviest(components, masses, components, masses)
    whole = 0.0
    for i in range(length):
        whole += masses[i]
    heavy = 0
    while heavy < length and masses[heavy] >= LEAST_SHARE * whole:
        heavy += 1
    return min(heavy + RESERVES, length)


def _revise(
    components: Array, masses: Array, draws: Array, kept: Array, homes: Array, most: Array, listed_by: Array
) -> float:
    keep_small()
    kept_mass = 0.0
    for tile in range(len(components)):
        kept[tile] = _keep_heavy(components[tile], masses[tile])
        for i in range(kept[tile]):
            kept_mass += masses[tile, i]
            if masses[tile, i] > most[components[tile, i]]:
                most[components[tile, i]] = masses[tile, i]
                homes[components[tile, i]] = tile

    drawn = 0
    for tile in range(len(components)):
        length = kept[tile]
        for i in range(length):
            listed_by[components[tile, i]] = tile
        end = min(length + TRIALS, components.shape[1])
        for attempt in range(ATTEMPTS * TRIALS):
            if length == end:
                break
            drawn = (drawn + 2) % (len(draws) - 1)
            if attempt % STRAY == STRAY - 1:
                candidate = int(draws[drawn] * len(homes))
            else:  # squaring a draw favours the heavy end of a list
                home = homes[components[tile, int(draws[drawn] ** 2 * kept[tile])]]
                candidate = components[home, int(draws[drawn + 1] ** 2 * kept[home])]
            if candidate >= 0 and listed_by[candidate] != tile:
                listed_by[candidate] = tile
                components[tile, length] = candidate
                length += 1
        if length < components.shape[1]:
            components[tile, length] = -1
    return kept_mass


@functools.cache
def compiled() -> tuple[Function, Function]:
    real = types.float64
    whole = types.int64
    lists = types.int32[:, ::1], real[:, ::1]
    return (
        entry(_shorten, types.none(readonly(types.int32, 2), real[:, ::1], *lists)),
        entry(_revise, real(*lists, real[::1], whole[::1], whole[::1], real[::1], whole[::1])),
    )


def shorten(long: Shortlists, short: Shortlists, first_tile: int) -> None:
    """Fill some of the short lists with the heaviest components of the long ones."""
    compiled()[0](long.components, long.masses, short.components[first_tile:], short.masses[first_tile:])


def revise(shortlists: Shortlists, k: int, rng: np.random.Generator) -> tuple[float, float]:
    """Change them in place. Returns their mean length, and the mass of the components that stay."""
    kept = np.empty(len(shortlists.components), np.int64)
    draws = rng.random(2**14)  # used round and round, each time by other tiles
    scratch = np.zeros(k, np.int64), np.zeros(k), np.full(k, -1)
    mass = compiled()[1](shortlists.components, shortlists.masses, draws, kept, *scratch)
    return kept.mean() + TRIALS, mass

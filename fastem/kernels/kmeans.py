"""k-means for a batch of starts: greedy k-means++ seeds, then the spherical E-step with a hard assignment."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .host import thread_count
from .jit import Function, entry, inner, keep_small, pasted
from .lanes import maximum, width, zeros
from .launch import aligned, whole_vectors
from .memory import claim, load, store
from .reductions import total
from .spherical import add_spheres
from .threads import run_in_threads
from .tiles import WIDE, Array, argmax, copy_row, set_row

TILE_ROWS = 256  # at most, so that the distances to dozens of centres stay in the cache
SETTLED = 1e-3  # Lloyd's steps end when no more than this share of the rows moves
EMPTY = 1e-9  # of an average row's weight: what rounding may leave of a cluster whose rows have all gone
THREAD_WORK = 2**24  # multiply-adds that repay starting threads


class Partitions(NamedTuple):
    labels: Array  # (jobs, rows)
    seeds: Array  # (jobs, k): the rows that were the first centres
    inertias: Array  # (jobs,): lower is tighter


@inner
def _weighted_total(weights: Array, start: int, values: Array, row: int, first: int, size: int) -> float:
    keep_small()
    sums = zeros(values, WIDE)
    for t in range(0, size, width(values, WIDE)):
        sums += load(weights, 0, start + t, WIDE) * load(values, row, first + t, WIDE)
    return total(sums)


@pasted
def _draw(weights: Array, nearness: Array, masses: Array, size: int, draw: float) -> int:
    """A row, by its weight times its squared distance. `masses` holds the running total after each tile."""
    wanted = draw * masses[-1]
    tile = 0
    while tile < len(masses) - 1 and masses[tile] <= wanted:
        tile += 1
    wanted -= masses[tile - 1] if tile else 0.0
    pick = 0
    for t in range(tile * size, (tile + 1) * size):
        mass = -weights[0, t] * nearness[t]
        if mass > 0:
            pick = t
            wanted -= mass
            if wanted < 0:
                break
    return pick


@pasted
def _seed(
    tiles: Array, weights: Array, draws: Array, terms: Array, centres: Array, joint: Array, nearness: Array,
    candidates: Array, picks: Array, seeds: Array,
) -> None:  # fmt: skip
    """Arthur and Vassilvitskii's seeding. Nearness is minus half a squared distance, as the E-step leaves it.

    `nearness` has a row for what each candidate would leave, then one for the seeds so far, then one for `masses`.
    """
    count, d, size = tiles.shape
    rows = count * size
    trials = len(candidates)
    masses = nearness[trials + 1, :count]
    set_row(nearness[trials:], rows, -1.0)  # the first seed is drawn by weight alone
    for k in range(len(centres)):
        mass = 0.0
        for i in range(count):
            mass -= _weighted_total(weights, i * size, nearness, trials, i * size, size)
            masses[i] = mass
        tried = trials if k else 1
        for c in range(tried):
            picks[c] = _draw(weights, nearness[trials], masses, size, draws[k, c]) if mass > 0 else seeds[0]
            for a in range(d):
                candidates[c, a] = tiles[picks[c] // size, a, picks[c] % size]
        if k == 0:
            set_row(nearness[trials:], rows, -np.inf)
        for i in range(count):
            add_spheres(candidates, terms[1], tiles[i], size, terms[0], joint[:tried])
            for c in range(tried):
                for t in range(0, size, width(joint, WIDE)):
                    so_far = load(nearness, trials, i * size + t, WIDE)
                    store(nearness, c, i * size + t, maximum(load(joint, c, t, WIDE), so_far))
        best: Any = np.int64(0)
        highest = -np.inf
        for c in range(tried):
            score = _weighted_total(weights, np.int64(0), nearness, c, np.int64(0), rows)
            if score > highest:
                best = c
                highest = score
        copy_row(nearness, best, nearness, trials, rows)
        seeds[k] = picks[best]
        for a in range(d):
            centres[k, a] = candidates[best, a]


@pasted
def _lloyd(
    tiles: Array, weights: Array, steps: int, terms: Array, centres: Array, joint: Array, sums: Array, labels: Array
) -> float:
    """Returns half the inertia: the weighted squared distances from the rows to their centres.

    sums[k] holds the deviations of its rows from centres[k], and then their weight. Only rows that move change it.
    """
    count, d, size = tiles.shape
    clusters = len(centres)
    for k in range(clusters):
        for a in range(d + 1):
            sums[k, a] = 0.0
    inertia = 0.0
    for _ in range(steps + 1):
        moved = 0
        inertia = 0.0
        for i in range(count):
            add_spheres(centres, terms[1], tiles[i], size, terms[0], joint[:clusters])
            argmax(joint[:clusters], size, joint[clusters:], joint[clusters + 1 :])
            inertia -= _weighted_total(weights, i * size, joint, clusters + 1, np.int64(0), size)
            for t in range(size):
                new = int(joint[clusters, t])
                old = labels[i * size + t]
                if new != old:
                    moved += 1
                    labels[i * size + t] = new
                    _add_row(sums, centres, new, tiles[i], t, weights[0, i * size + t])
                    if old >= 0:
                        _add_row(sums, centres, old, tiles[i], t, -weights[0, i * size + t])
        if moved <= SETTLED * len(labels):
            break
        for k in range(clusters):
            for a in range(d if sums[k, d] > EMPTY else 0):
                centres[k, a] += sums[k, a] / sums[k, d]
                sums[k, a] = 0.0
    return inertia


@inner
def _add_row(sums: Array, centres: Array, k: int, tile: Array, t: int, weight: float) -> None:
    keep_small()
    d = len(tile)
    sums[k, d] += weight
    for a in range(d):
        sums[k, a] += weight * (tile[a, t] - centres[k, a])


def _kmeans(
    worker: int, counter: Array, tiles: Array, weights: Array, jobs: Array, draws: Array, terms: Array,
    centres: Array, joint: Array, nearness: Array, sums: Array, picks: Array, labels: Array, seeds: Array,
    inertias: Array,
) -> None:  # fmt: skip
    keep_small()
    while True:
        j = claim(counter)
        if j >= len(jobs):
            break
        view = jobs[j, 0]
        k = jobs[j, 1]
        trials = jobs[j, 2]
        steps = jobs[j, 3]
        x = tiles[view]
        w = weights[view:]
        means = centres[worker, :k]
        candidates = centres[worker, k : k + trials]
        _seed(x, w, draws[j], terms, means, joint[worker], nearness[worker], candidates, picks[worker], seeds[j])
        inertias[j] = _lloyd(x, w, steps, terms, means, joint[worker], sums[worker], labels[j])


@functools.cache
def compiled() -> Function:
    real = types.float64
    whole = types.int64
    inputs = real[:, :, :, ::1], real[:, ::1], whole[:, ::1], real[:, :, ::1], real[:, ::1]
    scratch = *[real[:, :, ::1]] * 4, whole[:, ::1]
    outputs = whole[:, ::1], whole[:, ::1], real[::1]
    return entry(_kmeans, types.none(types.intp, whole[::1], *inputs, *scratch, *outputs))


def kmeans(views: Array, weights: Array, jobs: Array, draws: Array, n_jobs: int | None) -> Partitions:
    """Run k-means once for each job.

    `views` is (views, rows, features), with `weights` (views, rows). Each job is a view, a number of
    clusters, the candidates to try for each seed, and the most Lloyd steps. `draws` (jobs, k, candidates)
    are uniform random numbers.
    """
    count, n, d = views.shape
    _, k, trials = draws.shape
    real = np.dtype(float)
    tiles = -(-n // TILE_ROWS)
    size = whole_vectors(-(-n // tiles), real)
    x = aligned((count, tiles, d, size), real)
    whole, rest = divmod(n, size)
    x[:, :whole] = views[:, : whole * size].reshape(count, whole, size, d).swapaxes(2, 3)
    x[:, whole:] = 0
    x[:, whole : whole + 1, :, :rest] = views[:, None, whole * size :].swapaxes(2, 3)
    w = np.zeros((count, tiles * size))
    w[:, :n] = weights
    terms = np.array([[0.0], [1.0]]).repeat(k + trials, axis=1)  # each sphere's constant, and its precision
    workers = min(len(jobs), thread_count(n_jobs)) if jobs[:, 2:].sum() * n * k * (d + 8) > THREAD_WORK else 1
    shapes = (k + trials, d), (k + trials + 2, size), (trials + 2, tiles * size), (k, d + 1)
    scratch = *(aligned((workers, *shape), real) for shape in shapes), np.empty((workers, trials + 8), np.int64)
    labels = np.full((len(jobs), tiles * size), -1)
    seeds = np.zeros((len(jobs), k), np.int64)
    inertias = np.empty(len(jobs))
    inputs = np.zeros(1, np.int64), x, w, jobs, draws, terms
    run_in_threads(compiled(), workers, (*inputs, *scratch, labels, seeds, inertias))
    return Partitions(labels[:, :n], seeds, inertias)

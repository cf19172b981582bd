"""k-means for a batch of starts: greedy k-means++ seeds, then the spherical E-step with a hard assignment."""

import functools
from typing import NamedTuple

import numpy as np
from numba import types

from .host import thread_count
from .jit import REGISTER_BITS, Function, entry, keep_small, pasted
from .lanes import maximum, width, zeros
from .launch import aligned
from .memory import claim, load, store
from .reductions import total
from .spherical import add_spheres
from .threads import run_in_threads
from .tiles import WIDE, Array, argmax

SETTLED = 1e-3  # Lloyd's steps end when no more than this share of the rows moves
THREAD_WORK = 2**24  # multiply-adds that repay starting threads


class Partitions(NamedTuple):
    labels: Array  # (jobs, rows)
    seeds: Array  # (jobs, k): the rows that were the first centres
    inertias: Array  # (jobs,): lower is tighter


@pasted
def _seed(
    tiles: Array, weights: Array, draws: Array, terms: Array, centres: Array, joint: Array, nearness: Array,
    candidates: Array, picks: Array, seeds: Array,
) -> None:  # fmt: skip
    """Arthur and Vassilvitskii's seeding. Nearness is minus half a squared distance, as the E-step leaves it."""
    d = tiles.shape[1]
    size = tiles.shape[2]
    rows = len(tiles) * size
    trials = len(candidates)
    nearest = nearness[trials]
    cumulative = nearness[trials + 1]
    for k in range(len(centres)):
        mass = 0.0
        for t in range(rows):
            if k == 0:
                nearest[t] = -np.inf
            mass += weights[0, t] * (1.0 if k == 0 else -nearest[t])
            cumulative[t] = mass
        tried = trials if k else 1
        for c in range(tried):
            low = 0
            high = rows - 1
            while low < high:
                middle = (low + high) // 2
                if cumulative[middle] > draws[k, c] * mass:
                    high = middle
                else:
                    low = middle + 1
            picks[c] = low if mass > 0 else seeds[0]
            for a in range(d):
                candidates[c, a] = tiles[picks[c] // size, a, picks[c] % size]
        for i in range(len(tiles)):
            add_spheres(candidates, terms[1], tiles[i], size, terms[0], joint[:tried])
            for c in range(tried):
                for t in range(0, size, width(joint, WIDE)):
                    so_far = load(nearness, trials, i * size + t, WIDE)
                    store(nearness, c, i * size + t, maximum(load(joint, c, t, WIDE), so_far))
        best = 0
        highest = -np.inf
        for c in range(tried):
            score = zeros(joint, WIDE)
            for t in range(0, rows, width(joint, WIDE)):
                score += load(weights, 0, t, WIDE) * load(nearness, c, t, WIDE)
            if total(score) > highest:
                best = c
                highest = total(score)
        for t in range(0, rows, width(joint, WIDE)):
            store(nearness, trials, t, load(nearness, best, t, WIDE))
        seeds[k] = picks[best]
        for a in range(d):
            centres[k, a] = candidates[best, a]


@pasted
def _lloyd(
    tiles: Array, weights: Array, steps: int, terms: Array, centres: Array, joint: Array, sums: Array, labels: Array
) -> float:
    """Returns half the inertia: the weighted squared distances from the rows to their centres."""
    d = tiles.shape[1]
    size = tiles.shape[2]
    count = len(centres)
    inertia = 0.0
    for _ in range(steps + 1):
        for k in range(count):
            for a in range(d + 1):
                sums[k, a] = 0.0
        moved = 0
        inertia = 0.0
        for i in range(len(tiles)):
            add_spheres(centres, terms[1], tiles[i], size, terms[0], joint[:count])
            argmax(joint[:count], size, joint[count:], joint[count + 1 :])
            for t in range(size):
                k = int(joint[count, t])
                weight = weights[0, i * size + t]
                moved += k != labels[i * size + t]
                labels[i * size + t] = k
                inertia -= weight * joint[count + 1, t]
                sums[k, d] += weight
                for a in range(d):
                    sums[k, a] += weight * (tiles[i, a, t] - centres[k, a])
        if moved <= SETTLED * len(labels):
            break
        for k in range(count):
            if sums[k, d] > 0:
                for a in range(d):
                    centres[k, a] += sums[k, a] / sums[k, d]
    return inertia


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
    vector = WIDE * REGISTER_BITS // 64
    tiles = -(-n // 256)
    size = -(-n // (tiles * vector)) * vector
    x = np.zeros((count, tiles * size, d))
    w = np.zeros((count, tiles * size))
    x[:, :n] = views
    w[:, :n] = weights
    x = np.ascontiguousarray(x.reshape(count, tiles, size, d).swapaxes(2, 3))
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

"""Adding up the sums of a pass's tasks, in their order. Large ones are shared among the threads by columns."""

import functools

import numpy as np
from numba import types

from .jit import Function, entry
from .memory import claim
from .threads import run_in_pool
from .tiles import Array

BLOCK = 512  # columns in a task: a page of each part, and enough tasks for many threads


def _add(worker: int, counter: Array, parts: Array, owners: Array, totals: Array) -> int:
    done = 0
    while True:
        start = claim(counter) * BLOCK
        if start >= parts.shape[1]:
            return done
        done += 1
        for task in range(len(parts)):
            part = parts[task, start : start + BLOCK]
            total = totals[owners[task], start : start + BLOCK]
            for i in range(len(part)):
                total[i] += part[i]


@functools.cache
def compiled() -> Function:
    whole = types.int64[::1]
    real = types.float64[:, ::1]
    return entry(_add, types.intp(types.intp, whole, real, whole, real))


def add_parts(parts: Array, owners: Array, totals: Array, workers: int) -> None:
    """totals[owners[task]] += parts[task]."""
    workers = min(workers, -(-parts.shape[1] // BLOCK))
    run_in_pool(compiled(), workers, (np.zeros(1, np.int64), parts, owners, totals), "parts")

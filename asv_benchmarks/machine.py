"""The machine's arithmetic limit."""

import numba
import numpy as np

from fastem.kernels.jit import REGISTER_BITS
from fastem.kernels.memory import load, store

from . import workloads


@numba.njit(parallel=True)
def _fma_chains(data, rounds):
    """Twelve independent chains on each thread."""
    for thread in numba.prange(len(data) - 4):
        addend, sums = load(data, 0, 0, 1), load(data, 1, 0, 4, 3)
        for _ in range(rounds):
            sums = sums * addend + addend
        store(data, 1, 0, sums)
        data[4 + thread, 0] = 0


def peak_flops():
    threads, rounds = numba.get_num_threads(), 50_000_000 // workloads.SHRINK
    data = np.full((4 + threads, 64), 0.5)
    return threads * rounds * 24 * REGISTER_BITS / 64 / workloads.seconds(lambda: _fma_chains(data, rounds))

"""Filling the compile cache ahead of time."""

import numpy as np

from . import cholesky, kmeans, linear, missing, student, sweep  # noqa: F401  (importing a kernel lists it)
from .jit import COMPILING
from .kernel import KERNELS
from .threads import in_parallel


def precompile(float32: bool = True) -> None:
    """Compile every kernel into Numba's disk cache, so that no later fit waits for the compiler.

    The cache is keyed by the CPU, so run this on the kind of machine that will use it. With `float32=False`
    it leaves the kernels for float32 data, which are most of them, to their first use.
    """
    if not COMPILING:
        return
    kmeans.compiled()
    cholesky.compiled()
    dense = [("d", "d"), ("f", "f"), ("f", "d")] if float32 else [("d", "d")]
    sparse = [(f"csr_{np.dtype(index).char}", "d") for index in (np.int32, np.int64)]
    for kernel in KERNELS.values():
        for data, precision in sparse if kernel is linear.SPARSE else dense:
            in_parallel(sweep.compiled(kernel.name, data, np.dtype(precision)), data + precision)

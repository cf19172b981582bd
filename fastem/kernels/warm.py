"""Filling the compile cache ahead of time."""

import numpy as np

from . import cholesky, kmeans, partial_sums, rotations, shortlists, sweep
from .categorical import Categorical
from .cells import CountCells, NormalCells
from .chains import sweep as chain_sweep
from .diagonal import Diagonal
from .full import Full
from .jit import COMPILING
from .linear import Linear, SparseLinear
from .logit import Logit
from .low_rank import LowRank
from .missing import DiagonalMissing, Missing
from .product import Product
from .regression import BinomialRegression, GaussianRegression, PoissonRegression
from .spherical import Spherical
from .student import HeavyTailed, IndependentTails
from .threads import in_parallel
from .tied import Tied

DENSE_KERNELS = (
    Full(),
    Diagonal(),
    Spherical(),
    Tied(),
    LowRank(),
    Missing(),
    DiagonalMissing(),
    HeavyTailed(Full()),
    HeavyTailed(Diagonal()),
    IndependentTails(),
    Linear(),
)
SPARSE_KERNELS = (SparseLinear(),)
TABLE_KERNELS = (  # in float64 alone, and also beside a `Logit`
    Product(Categorical(), Product(NormalCells(), CountCells(), 0), 0),
    GaussianRegression(),
    PoissonRegression(),
    BinomialRegression(),
)
CHAIN_KERNELS = Full(), Diagonal(), Spherical(), Tied(), Missing(), DiagonalMissing(), Linear(), Categorical()


def precompile(float32: bool = True) -> None:
    """Compile every kernel into Numba's disk cache, so that no later fit waits for the compiler.

    The cache is keyed by the CPU, so run this on the kind of machine that will use it. With `float32=False`
    it leaves the kernels for float32 data, which are half of them, to their first use.
    """
    if not COMPILING:
        return
    kmeans.compiled()
    cholesky.compiled_small()
    cholesky.compiled_large()
    rotations.compiled()
    shortlists.compiled()
    in_parallel(partial_sums.compiled(), "parts")
    dense = [("d", "d"), ("d", "f")]  # the type of the data, and that of the arithmetic
    if float32:
        dense += [("f", "f"), ("f", "d")]
    sparse = [(f"csr_{np.dtype(index).char}", "d") for index in (np.int32, np.int64)]
    tables = [*TABLE_KERNELS, *(Product(kernel, Logit(), 0) for kernel in TABLE_KERNELS)]
    for kernels, kinds in (DENSE_KERNELS, dense), (SPARSE_KERNELS, sparse), ([*tables, Categorical()], dense[:1]):
        for kernel in kernels:
            for data, precision in kinds:
                for is_truncated in {False, kernel.truncates}:
                    variant = data, np.dtype(precision), is_truncated
                    in_parallel(sweep.compiled(kernel, *variant), sweep.variant(*variant))
    for kernel in CHAIN_KERNELS:
        for data in "df" if float32 else "d":
            in_parallel(chain_sweep.compiled(kernel, data), chain_sweep.variant(data))

"""Families whose log density is linear in the data: constant + natural parameters . x.

For dense data `means` holds the natural parameters, and the sums are (k, d). For sparse data, where
one stored entry meets every component, factors[0] holds them, and both are transposed.
"""

from .gaussian import add_first_moments
from .jit import inlined, inner, pasted
from .kernel import CONSTANT, Components, Kernel, Tile, register
from .lanes import width, zeros
from .memory import along, down, load, store
from .tiles import TALL, WIDE, Array


@inlined
def _block(p: Components, tile: Tile, t: int, k: int, rows: int) -> None:
    product = zeros(tile.x, WIDE, rows)
    for a in range(len(tile.x)):
        product += down(p.means, k, a, rows) * load(tile.x, a, t, WIDE)
    store(tile.joint, k, t, along(p.terms, CONSTANT, k, rows) + product)


@inner
def dense_log_joint(p: Components, tile: Tile) -> None:
    count = len(tile.joint)
    for t in range(0, tile.size, width(tile.x, WIDE)):
        for k in range(count % TALL):
            _block(p, tile, t, k, 1)
        for k in range(count % TALL, count, TALL):
            _block(p, tile, t, k, TALL)


@pasted
def read_sparse(tile: Tile, index: int) -> None:
    return


@inner
def sparse_log_joint(p: Components, tile: Tile) -> None:
    pointers, columns, values = tile.data
    row = tile.numbers
    for t in range(tile.size):
        for k in range(len(tile.joint)):
            row[k] = p.terms[CONSTANT, k]
        if t < tile.filled:
            for entry in range(pointers[tile.start + t], pointers[tile.start + t + 1]):
                natural = p.factors[0, columns[entry]]
                value = values[entry]
                for k in range(len(tile.joint)):
                    row[k] += value * natural[k]
        for k in range(len(tile.joint)):
            tile.joint[k, t] = row[k]


@inner
def sparse_accumulate(p: Components, tile: Tile, first: int, last: int, sums: Array) -> None:
    pointers, columns, values = tile.data
    row = tile.numbers
    for t in range(tile.filled):
        for k in range(last):
            row[k] = tile.joint[k, t]
        for entry in range(pointers[tile.start + t], pointers[tile.start + t + 1]):
            target = sums[columns[entry] * p.terms.shape[1] :]
            value = values[entry]
            for k in range(last):
                target[k] += value * row[k]


LINEAR = register(
    Kernel(
        "linear",
        dense_log_joint,
        add_first_moments,
        shapes=lambda k, d: ((k, d), (0, 0, 1), (0, 0)),
        sums=lambda k, d: {"first": (k, d)},
        gathers=True,
        spare_rows=lambda k, d: 0,
        work=lambda d: d,
    )
)
SPARSE = register(
    LINEAR._replace(
        name="sparse",
        log_joint=sparse_log_joint,
        accumulate=sparse_accumulate,
        shapes=lambda k, d: ((0, 0), (1, d, k), (0, 0)),
        sums=lambda k, d: {"first_by_column": (d, k)},
        gathers=False,  # the rows are in `data`
        spare_numbers=lambda k, d: k,
        read=read_sparse,
    )
)

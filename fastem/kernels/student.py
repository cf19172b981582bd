"""Student-t densities, from the Gaussian kernels' distances and moments.

The extra terms are the log weight with the normaliser, and the degrees of freedom; the constant is 0.
The sums gain `masses` of r u, and `logarithms` of r log(1 + q / dof), where q is
the squared distance and u = (dof + d) / (dof + q) weighs the moments.
"""

from .elementary import log
from .gaussian import DIAGONAL, FAR, FULL
from .jit import bind, hook, inlined, inner
from .kernel import EXTRA, Components, Kernel, Tile, register
from .lanes import Block, minimum, width, zeros
from .memory import load, store
from .reductions import total
from .tiles import WIDE, Array

gaussian_log_joint = gaussian_accumulate = hook


@inlined
def _log1p(x: Block, shrink: Block) -> Block:
    """log(1 + x), given shrink = 1 / (1 + x). The second term restores what 1 + x rounded away."""
    return log(1.0 + x) + (x - ((1.0 + x) - 1.0)) * shrink


def log_joint(p: Components, tile: Tile) -> None:
    gaussian_log_joint(p, tile)
    joint = tile.joint
    spare = tile.spare
    for k in range(len(joint)):
        constant = p.terms[EXTRA, k]
        dof = p.terms[EXTRA + 1, k]
        row = len(spare) - 2 * k - 2
        for t in range(0, tile.size, width(joint, WIDE)):
            ratio = load(joint, k, t, WIDE) * (-2 / dof)
            shrink = 1.0 / (1.0 + ratio)
            logarithm = _log1p(ratio, shrink)
            store(spare, row, t, shrink * (1 + len(tile.x) / dof))
            store(spare, row + 1, t, logarithm)
            store(joint, k, t, constant - 0.5 * (dof + len(tile.x)) * logarithm)


def accumulate(p: Components, tile: Tile, first: int, last: int, sums: Array) -> None:
    joint = tile.joint
    spare = tile.spare
    count = len(p.means)
    for k in range(first, last):
        shrunk = zeros(joint, WIDE)
        logarithms = zeros(joint, WIDE)
        row = len(spare) - 2 * k - 2
        for t in range(0, tile.size, width(joint, WIDE)):
            r = load(joint, k, t, WIDE)
            weight = r * load(spare, row, t, WIDE)
            store(joint, k, t, weight)
            shrunk += weight
            logarithms += r * load(spare, row + 1, t, WIDE)
        sums[len(sums) - 2 * count + k] += total(shrunk)
        sums[len(sums) - count + k] += total(logarithms)
    gaussian_accumulate(p, tile, first, last, sums)


def _heavy_tailed(base: Kernel) -> Kernel:
    return register(
        Kernel(
            f"student_{base.name}",
            inner(bind(log_joint, base.name, gaussian_log_joint=base.log_joint)),
            inner(bind(accumulate, base.name, gaussian_accumulate=base.accumulate)),
            shapes=base.shapes,
            sums=lambda k, d: base.sums(k, d) | {"masses": (k,), "logarithms": (k,)},
            spare_rows=lambda k, d: base.spare_rows(k, d) + 2 * k,
            work=lambda d: base.work(d) + 12,
        )
    )


@inner
def independent_log_joint(p: Components, tile: Tile) -> None:
    """A product of one-dimensional t densities, for prediction only."""
    for k in range(len(tile.joint)):
        constant = p.terms[EXTRA, k]
        dof = p.terms[EXTRA + 1, k]
        for t in range(0, tile.size, width(tile.x, WIDE)):
            logarithms = zeros(tile.x, WIDE)
            for a in range(len(tile.x)):
                y = (load(tile.x, a, t, WIDE) - p.means[k, a]) * p.factors[0, k, a]
                ratio = minimum(y * y, FAR) * (1 / dof)
                logarithms += _log1p(ratio, 1.0 / (1.0 + ratio))
            store(tile.joint, k, t, constant - 0.5 * (dof + 1) * logarithms)


HEAVY_TAILED = {base.name: _heavy_tailed(base) for base in (FULL, DIAGONAL)}
STUDENT_INDEPENDENT = register(
    DIAGONAL._replace(name="student_independent", log_joint=independent_log_joint, gives_up=False)
)

"""Student-t densities, from a Gaussian kernel's distances and moments.

With q for a squared distance, each row's moments are weighed by its expected precision, u = (dof + d) / (dof + q).
The statistics gain "masses", the sums of r u, and "logarithms", those of r log(1 + q / dof).
"""

from dataclasses import dataclass

import numpy as np

from .diagonal import Diagonal
from .distances import FAR
from .elementary import log
from .fields import Named, Shapes
from .jit import bind, hook, inlined, inner
from .kernel import Hooks, Kernel, Record, Tile, add_log_density, retiled
from .lanes import Block, minimum, width, zeros
from .memory import load, store
from .reductions import total
from .tiles import WIDE, Array

gaussian_log_density = gaussian_accumulate = hook


@inlined
def _log1p(x: Block, inverse: Block) -> Block:
    """log(1 + x), given inverse = 1 / (1 + x). The second term restores what 1 + x rounded away."""
    return log(1.0 + x) + (x - ((1.0 + x) - 1.0)) * inverse


@inlined
def _buffers(p: Record, tile: Tile) -> tuple[Tile, Array]:
    """A tile for the Gaussian kernel, with a joint of its own, and the rows that keep the logarithms."""
    count = len(tile.joint)
    spare = tile.spare
    return retiled(tile, tile.x, p.zeros, spare[:count], spare[2 * count :]), spare[count : 2 * count]


def log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    gaussian, logarithms = _buffers(p, tile)
    gaussian_log_density(p, gaussian, first, last)
    d = len(tile.x)
    for k in range(first, last):
        dof = p.dof[k]
        for t in range(0, tile.size, width(tile.x, WIDE)):
            ratio = load(gaussian.joint, k, t, WIDE) * (-2 / dof)
            inverse = 1.0 / (1.0 + ratio)
            logarithm = _log1p(ratio, inverse)
            store(gaussian.joint, k, t, inverse * (1 + d / dof))  # u
            store(logarithms, k, t, logarithm)
            add_log_density(tile, k, t, -0.5 * (dof + d) * logarithm)


def accumulate(p: Record, tile: Tile, first: int, last: int, sums: Record) -> None:
    gaussian, logarithms = _buffers(p, tile)
    for k in range(first, last):
        mass = zeros(tile.x, WIDE)
        logarithm = zeros(tile.x, WIDE)
        for t in range(0, tile.size, width(tile.x, WIDE)):
            r = load(tile.joint, k, t, WIDE)
            weight = r * load(gaussian.joint, k, t, WIDE)
            store(gaussian.joint, k, t, weight)
            mass += weight
            logarithm += r * load(logarithms, k, t, WIDE)
        sums.masses[k] += total(mass)
        sums.logarithms[k] += total(logarithm)
    gaussian_accumulate(p, gaussian, first, last, sums)


@dataclass(frozen=True)
class HeavyTailed(Kernel):
    gaussian: Kernel  # one that has nothing to prepare

    truncates = True

    @property
    def name(self) -> str:
        return f"HeavyTailed{self.gaussian.name}"

    def hooks(self) -> Hooks:
        gaussian = self.gaussian.hooks()
        return Hooks(
            inner(bind(log_density, self.name, gaussian_log_density=gaussian.log_density)),
            inner(bind(accumulate, self.name, gaussian_accumulate=gaussian.accumulate)),
        )

    def parameters(self, k: int, d: int) -> Shapes:
        return self.gaussian.parameters(k, d) | {"dof": (k,), "zeros": (k,)}

    def sums(self, k: int, d: int) -> Shapes:
        return self.gaussian.sums(k, d) | {"masses": (k,), "logarithms": (k,)}

    def write(self, inputs: Named) -> Named:
        return self.gaussian.write(inputs) | {"dof": inputs["dof"], "zeros": np.zeros(1)}

    def read(self, sums: Named, parameters: Named) -> Named:
        moments = self.gaussian.read(sums | {"counts": sums["masses"]}, parameters)
        return moments | {name: sums[name] for name in ("counts", "masses", "logarithms")}

    def work(self, d: int) -> float:
        return self.gaussian.work(d) + 12  # for the logarithm

    def spare_rows(self, k: int, d: int) -> int:
        return 2 * k + self.gaussian.spare_rows(k, d)


@inner
def independent_log_density(p: Record, tile: Tile, first: int, last: int) -> None:
    for k in range(first, last):
        dof = p.dof[k]
        for t in range(0, tile.size, width(tile.x, WIDE)):
            logarithms = zeros(tile.x, WIDE)
            for a in range(len(tile.x)):
                y = (load(tile.x, a, t, WIDE) - p.means[k, a]) * p.factors[k, a]
                ratio = minimum(y * y, FAR) * (1 / dof)
                logarithms += _log1p(ratio, 1.0 / (1.0 + ratio))
            add_log_density(tile, k, t, -0.5 * (dof + 1) * logarithms)


class IndependentTails(Diagonal):
    """A product of one-dimensional t densities. It is for prediction: its moments are not weighed by u."""

    gathers = False
    gives_up = False
    truncates = False

    def hooks(self) -> Hooks:
        return super().hooks()._replace(log_density=independent_log_density)

    def parameters(self, k: int, d: int) -> Shapes:
        return super().parameters(k, d) | {"dof": (k,)}

"""Student-t components (Peel and McLachlan, 2000): Gaussians whose rows each have a latent gamma precision."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaln, digamma, gammaln, zeta

from ..kernels.kernel import Kernel
from ..kernels.student import HeavyTailed, IndependentTails
from ..sources.source import Sweepable
from .batches import EMPTY, Array, Named, per_component
from .columns import Columns
from .gaussian import Gaussian
from .normals import Normals
from .prior import Prior
from .structure import Structure

FIRST_DOF = 10.0  # tails that are a little heavy, from which EM can go either way
LOWEST_DOF = 0.5  # heavier than Cauchy's: lower would reward a collapse onto one row
HIGHEST_DOF = 1000.0  # as good as Gaussian, which the likelihood only approaches
NEWTON_STEPS = 4  # reach rounding error from the first guess


class StudentNormals(Normals):
    """The same centres and scales with Student-t tails. If `independent`, each column has a tail of its own."""

    may_share_a_centre = False

    def __init__(self, normals: Normals, dof: Array, independent: bool = False) -> None:
        super().__init__(
            normals.structure, normals.weights, normals.log_weights, normals.means, normals.factors, normals.inflation
        )
        self.dof = dof
        self.independent = independent

    def distributions(self) -> Any:
        return stats.t(self.dof[0], *super().distributions().args)

    def _with_tails(self, kernel: Kernel, inputs: Named, constant: Array) -> tuple[Kernel, Named, Array]:
        d = self.structure.d
        inputs = inputs | {"dof": self.dof}
        if self.independent:
            return IndependentTails(), inputs, constant + d * _log_normaliser(self.dof, 1)
        return HeavyTailed(kernel), inputs, constant + _log_normaliser(self.dof, d)


def _log_normaliser(dof: Array, d: int) -> Array:
    return gammaln(d / 2) - betaln(dof / 2, d / 2) - d / 2 * np.log(np.pi * dof)


def _dof_gap(dof: Array) -> Array:
    return np.log(dof / 2) - digamma(dof / 2)


def _dof_with_gap(gaps: Array) -> Array:
    """The inverse of `_dof_gap`, by Newton's method in 1 / dof."""
    gaps = np.clip(gaps, *_dof_gap(np.array([HIGHEST_DOF, LOWEST_DOF])))
    dof = 1 / gaps + 1 / 3
    for _ in range(NEWTON_STEPS):
        dof = dof / (1 + (_dof_gap(dof) - gaps) / (1 - dof / 2 * zeta(2, dof / 2)))
    return dof


class Student(Gaussian):
    """The parameters gain "dof", the degrees of freedom, which are estimated unless they are given.

    The statistics gain "dof_gaps": what log(dof / 2) - digamma(dof / 2) must equal after the M-step.
    """

    def __init__(self, structure: Structure, columns: Columns, reg_covar: float | None, dof: Array | None) -> None:
        super().__init__(structure, columns, reg_covar)
        self.shapes["dof"] = (self.k,)
        self.fits_dof = dof is None
        self.first_dof = np.full(self.k, FIRST_DOF if dof is None else dof)

    def normals(self, parameters: Named, log_weights: Array, set_index: Array) -> Normals:
        return StudentNormals(super().normals(parameters, log_weights, set_index), parameters["dof"])

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        objective, moments = super().expect(source, parameters, log_weights, set_index, prior)
        if moments is None:
            return objective, None
        dof = parameters["dof"]
        counts = moments["counts"]
        masses = moments.pop("masses")
        gaps = (masses + moments.pop("logarithms")) / counts + _dof_gap(dof + self.d) - np.log1p(self.d / dof) - 1
        moments["dof_gaps"] = np.where(counts < EMPTY, _dof_gap(dof), gaps)
        if not self.structure.tied:  # a shared matrix was pooled by the masses already
            moments["scatter"] *= per_component(np.where(counts > 0, masses / counts, 0), moments["scatter"])
        return objective, moments

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        dof = _dof_with_gap(statistics["dof_gaps"]) if self.fits_dof else parameters["dof"]
        return super().maximise(statistics, parameters, set_index, prior) | {"dof": dof}

    def broad(self, set_index: Array) -> Named:
        return super().broad(set_index) | {"dof": np.tile(self.first_dof, (len(set_index), 1))}

    def _first_step(self, moments: Named, previous: Named, set_index: Array) -> Named:
        """Labelled moments are a Gaussian's, and say nothing of the tails."""
        return previous | super().maximise(moments, previous, set_index, None)

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        if self.fits_dof:
            np.clip(proposals["dof"], LOWEST_DOF, HIGHEST_DOF, out=proposals["dof"])
        super().constrain(proposals, plain, set_index)

    def scales(self, parameters: Named, set_index: Array) -> Named:
        dof = parameters["dof"]
        return super().scales(parameters, set_index) | {"dof": np.sqrt(parameters["weights"]) / (dof * (1 + dof / 2))}

    def blend(self, old: Named, new: Named, step: Array, parameters: Named) -> Named:
        """EM crawls in the degrees of freedom, and a stream has few steps, so 1 / dof takes a Fisher scoring step."""
        blended = super().blend(old, new, step, parameters)
        dof = parameters["dof"]
        d = self.d
        share = step * new["counts"] / np.maximum(blended["counts"], EMPTY)
        information = (zeta(2, dof / 2) - zeta(2, (dof + d) / 2)) / 4
        information -= d * (dof + d + 4) / (2 * dof * (dof + d) * (dof + d + 2))
        change = share * (new["dof_gaps"] - _dof_gap(dof)) / (2 * dof**2 * information)
        change = np.clip(change, -0.5 / dof, 0.05 + 0.5 / dof)  # the quadratic model holds no further
        return blended | {"dof_gaps": _dof_gap(1 / (1 / dof + change))}

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        return super().implied(parameters, set_index, prior) | {"dof_gaps": _dof_gap(parameters["dof"])}

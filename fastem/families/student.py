"""The Student-t mixture (Peel and McLachlan, 2000): a Gaussian whose rows each have a latent gamma precision."""

import numpy as np
from scipy.special import betaln, digamma, gammaln, zeta

from ..kernels.kernel import Kernel
from ..kernels.student import HEAVY_TAILED, STUDENT_INDEPENDENT
from ..sources.source import Rows, Sweepable
from .columns import Columns
from .family import EMPTY, Array, per_component
from .gaussian import Gaussian
from .normals import Moments, Normals, factorise
from .prior import Prior
from .structure import Structure

FIRST_DOF = 10.0  # tails that are a little heavy, from which EM can go either way
LOWEST_DOF = 0.5  # heavier than Cauchy's: lower would reward a collapse onto one row
HIGHEST_DOF = 1000.0  # as good as Gaussian, which the likelihood only approaches


class StudentNormals(Normals):
    """Student-t components. If `independent`, each is a product of one-dimensional densities."""

    shortcuts = False

    def __init__(
        self,
        weights: Array,
        means: Array,
        factors: Array,
        inflation: Array | float,
        dof: Array,
        independent: bool = False,
    ) -> None:
        super().__init__(weights, means, factors, inflation)
        self.dof = dof
        self.independent = independent

    def _finish(
        self, kernel: Kernel, constant: Array, extras: tuple[Array, ...]
    ) -> tuple[Kernel, Array, tuple[Array, ...]]:
        d = self.means.shape[2]
        copies, size = (d, 1) if self.independent else (1, d)
        normaliser = gammaln(size / 2) - betaln(self.dof / 2, size / 2) - size / 2 * np.log(np.pi * self.dof)
        kernel = STUDENT_INDEPENDENT if self.independent else HEAVY_TAILED[kernel.name]
        return kernel, np.zeros_like(constant), (constant + copies * normaliser, self.dof)


def _dof_gap(dof: Array) -> Array:
    return np.log(dof / 2) - digamma(dof / 2)


class Student(Gaussian):
    """Weights, locations, scale matrices and degrees of freedom, which are estimated unless `dof` is given.

    Its statistics' extras are the values that log(dof / 2) - digamma(dof / 2) must match.
    """

    def __init__(self, structure: Structure, columns: Columns, reg_covar: float | None, dof: Array | None) -> None:
        super().__init__(structure, columns, reg_covar, dof=(structure.k,))
        self.dof = dof
        self.first_dof = np.full(self.k, FIRST_DOF if dof is None else dof)

    def normals(self, parameters: Array, set_index: Array) -> Normals:
        weights, means, covariances, dof = self.unpack(parameters)
        return StudentNormals(weights, means, *factorise(covariances), dof)

    def e_step(
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Moments | None]:
        objective, moments = super().e_step(source, parameters, set_index, prior)
        if moments is None:
            return objective, None
        counts, means, scatter, extras = moments
        dof = self.unpack(parameters)[3]
        masses, logarithms = extras.swapaxes(0, 1)
        gaps = (masses + logarithms) / counts + _dof_gap(dof + self.d) - np.log1p(self.d / dof) - 1
        if scatter.shape[1] == self.k:  # a shared matrix was pooled by the masses already
            scatter = scatter * per_component(np.where(counts > 0, masses / counts, 0), scatter)
        return objective, Moments(counts, means, scatter, np.where(counts < EMPTY, _dof_gap(dof), gaps))

    def m_step(self, statistics: Moments, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:
        *old, dof = self.unpack(parameters)
        if self.dof is None:
            gaps = np.clip(statistics.extras, *_dof_gap(np.array([HIGHEST_DOF, LOWEST_DOF])))
            dof = 1 / gaps + 1 / 3
            for _ in range(4):  # Newton's method, in 1 / dof
                dof = dof / (1 + (_dof_gap(dof) - gaps) / (1 - dof / 2 * zeta(2, dof / 2)))
        return self.pack(*self.maximise(statistics, old, set_index, prior), dof)

    def from_labels(self, rows: Rows, labels: Array, set_index: Array) -> Array:
        return self.pack(super().from_labels(rows, labels, set_index), np.tile(self.first_dof, (len(set_index), 1)))

    def constrain(self, proposals: Array, plain: Array, set_index: Array) -> Array:
        if self.dof is None:
            dof = self.unpack(proposals)[3]
            dof[:] = np.clip(dof, LOWEST_DOF, HIGHEST_DOF)
        return super().constrain(proposals, plain, set_index)

    def scales(self, parameters: Array) -> Array:
        weights, _, _, dof = self.unpack(parameters)
        return self.pack(super().scales(parameters), np.sqrt(weights) / (dof * (1 + dof / 2)))

    def implied(self, parameters: Array, set_index: Array, prior: Prior | None) -> Moments:
        return super().implied(parameters, set_index, prior)._replace(extras=_dof_gap(self.unpack(parameters)[3]))

    def blend(self, old: Moments, new: Moments, step: Array, parameters: Array) -> Moments:
        blended = super().blend(old, new, step, parameters)
        # EM crawls in the degrees of freedom, and a stream has few steps, so 1 / dof takes a Fisher scoring step.
        dof = self.unpack(parameters)[3]
        d = self.d
        share = step * new.counts / np.maximum(blended.counts, EMPTY)
        information = (zeta(2, dof / 2) - zeta(2, (dof + d) / 2)) / 4
        information -= d * (dof + d + 4) / (2 * dof * (dof + d) * (dof + d + 2))
        change = share * (new.extras - _dof_gap(dof)) / (2 * dof**2 * information)
        return blended._replace(extras=_dof_gap(1 / (1 / dof + np.clip(change, -0.5 / dof, 0.05 + 0.5 / dof))))

"""`StudentTMixture`."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..families.family import Array, Family
from ..families.normals import Normals
from ..families.student import Student, StudentNormals
from ..sources.source import Source
from .elliptical import Elliptical
from .likelihood import MaximumLikelihood
from .parameters import Allowed, as_parameter


class StudentTMixture(Elliptical, MaximumLikelihood):
    """A mixture of multivariate Student-t densities, whose heavy tails absorb outliers.

    Parameters and attributes not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    covariance_type : "full", "tied", "diag" or "spherical"
    degrees_of_freedom : "auto", float or array-like of shape (k,)
        "auto" estimates each component's, between 0.5 and 1000. Numbers fix them.

    Attributes
    ----------
    degrees_of_freedom_ : ndarray of shape (k,)
    covariances_ : ndarray
        The scale matrices. With v > 2 degrees of freedom, a component's covariance is v / (v - 2) times its own.
    """

    degrees_of_freedom: Any
    degrees_of_freedom_: Array

    _density_attributes = *Elliptical._density_attributes, "degrees_of_freedom_"
    _allowed: ClassVar[dict[str, Allowed]] = MaximumLikelihood._allowed | Elliptical._allowed

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        degrees_of_freedom: Any = "auto",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        shrinkage: float | str = "auto",
    ) -> None:
        self._store(locals())

    def _fixed_dof(self) -> Array | None:
        dof = self.degrees_of_freedom
        k = self.n_components
        if isinstance(dof, str) and dof == "auto":
            return None
        if isinstance(dof, str) or dof is None or np.min(dof) <= 0:
            raise ValueError(f"degrees_of_freedom must be 'auto' or above 0, but is {dof!r}.")
        return as_parameter(dof if np.ndim(dof) else [dof] * k, "degrees_of_freedom", (k,))

    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        family = Student(*self._settings(source, continuing), self._fixed_dof())
        family.given = self._initial_values(family.structure)
        if len(family.given) == 3:  # the start is then complete
            family.given["dof"] = family.first_dof
        return family, source

    def _as_batch(self, family: Any) -> Array:
        return family.pack(*self._parameters(), (self._dof() if family.dof is None else family.dof)[None])

    def _leading_columns(self) -> dict[str, Array]:
        return super()._leading_columns() | {"degrees of freedom": self._dof()}

    def _dof(self) -> Array:
        return self._attribute("degrees_of_freedom_", (len(self.means_),))

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        dof = self._fixed_dof()
        return super()._record(attributes, source) | {"degrees_of_freedom": "auto" if dof is None else dof.tolist()}

    def _attributes(self, family: Any, parameters: Array, set_index: Array, source: Source) -> dict[str, Any]:
        return super()._attributes(family, parameters, set_index, source) | {
            "degrees_of_freedom_": family.unpack(parameters)[3]
        }

    def _n_parameters(self) -> int:
        structure = self._structure()
        return (
            structure.k * (1 + structure.d + isinstance(self._as_fitted("degrees_of_freedom"), str))
            - 1
            + structure.n_parameters()
        )

    def _normals(self, want: int) -> Normals:
        plain = super()._normals(want)
        dof = self._dof()[None]
        return StudentNormals(plain.weights, plain.means, plain.factors, plain.inflation, dof)

    def _sampler(self) -> Callable[[int, int, np.random.Generator], Array]:
        gaussian = super()._sampler()

        def draw(k: int, count: int, rng: np.random.Generator) -> Array:
            dof = self._dof()[k]
            mean = self.means_[k]
            return mean + (gaussian(k, count, rng) - mean) * np.sqrt(dof / rng.chisquare(dof, (count, 1)))

        return draw

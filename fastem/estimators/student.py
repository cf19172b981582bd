"""`StudentTMixture`."""

from typing import Any, ClassVar

import numpy as np

from ..checks import Allowed, as_parameter
from ..components.batches import Array
from ..components.student import Student
from ..fitted.base import Fitted
from ..fitted.elliptical import FittedStudent
from ..models.mixture import MixtureModel
from ..sources.source import Source
from ..starts.seeding import GaussianSeeding
from . import elliptical
from .base import Setup
from .fits import Attributes
from .updating import UpdatingMixture


class StudentTMixture(UpdatingMixture):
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

    _Fitted = FittedStudent
    _allowed: ClassVar[dict[str, Allowed]] = UpdatingMixture._allowed | elliptical.ALLOWED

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

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        components = Student(*elliptical.arguments(self, source, previous if continuing else None), self._fixed_dof())
        model = MixtureModel(components)
        given = elliptical.initial_values(self, components.structure)
        if given.keys() == {"weights", "means", "covariances"}:  # the start is then complete
            given["dof"] = components.first_dof
        return Setup(model, GaussianSeeding(model, given), source)

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        fixed = self._fixed_dof()
        attributes = elliptical.attributes(model, parameters, source)
        attributes["fitted_settings_"]["degrees_of_freedom"] = "auto" if fixed is None else fixed.tolist()
        return attributes | {"degrees_of_freedom_": model.unpack(parameters)["dof"]}

    def _n_parameters(self) -> int:
        fitted = self._fitted()
        assert isinstance(fitted, FittedStudent)
        tails = fitted.k if isinstance(fitted.setting("degrees_of_freedom"), str) else 0
        return fitted.k - 1 + fitted.means.size + fitted.structure.n_parameters() + tails

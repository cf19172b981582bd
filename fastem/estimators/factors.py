"""`FactorMixture`."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..checks import Allowed, one_of, whole
from ..components.batches import Array
from ..components.factors import Factors
from ..components.structure import Structure
from ..components.woodbury import FactorNormals, Woodbury
from ..fitted.base import Fitted
from ..fitted.factors import FittedFactors
from ..kernels.job import FLOAT32
from ..limits import require_room
from ..models.mixture import MixtureModel
from ..sources.source import Source
from ..starts.seeding import FactorSeeding
from . import elliptical
from .base import Setup
from .fits import Attributes
from .inputs import initial_weights_and_means
from .updating import UpdatingMixture


class FactorMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UpdatingMixture):
    """A mixture of factor analysers, for wide data. Time and memory grow with the columns, not their square.

    Component j has the covariance `loadings_[j] @ loadings_[j].T + diag(noise_variances_[j])`.
    Parameters and attributes not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    n_factors : int
        The rank q of each component's loadings. It must be less than the number of columns.
    noise_type : "diag" or "spherical"
        Whether each column has its own noise variance, or all have one, which is probabilistic PCA.

    Attributes
    ----------
    loadings_ : ndarray of shape (k, d, q)
        Rotated so that a row's factors are uncorrelated given the row, with the strongest first.
    noise_variances_ : ndarray of shape (k, d)
    """

    n_factors: int
    noise_type: str

    _Fitted = FittedFactors
    _allowed: ClassVar[dict[str, Allowed]] = UpdatingMixture._allowed | {
        "n_factors": whole(1),
        "noise_type": one_of("diag", "spherical"),
        "reg_covar": elliptical.ALLOWED["reg_covar"],
    }

    def __init__(
        self,
        n_components: int = 1,
        n_factors: int = 1,
        *,
        noise_type: str = "diag",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int = 1,
        init_params: str = "race",
        weights_init: Any = None,
        means_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_jobs: int | None = None,
        shrinkage: float | str = "auto",
    ) -> None:
        self._store(locals())

    def _fitted(self) -> FittedFactors:
        fitted = super()._fitted()
        assert isinstance(fitted, FittedFactors)
        return fitted

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        k = int(self.n_components)
        d = source.summary.n_features
        q = int(self.n_factors)
        if q >= d:
            raise ValueError(f"n_factors must be less than the number of columns, but is {q}, and n_features={d}.")
        require_room(k, d, k * d * (q + 2))
        floor = elliptical.floor_arguments(self, source, previous if continuing else None)
        model = MixtureModel(Factors(Structure.named(self.noise_type, k, d), *floor, q))
        return Setup(model, FactorSeeding(model, initial_weights_and_means(self, k, d)), source)

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        components = model.components
        assert isinstance(components, Factors)
        named = model.unpack(parameters)
        weights = named["weights"]
        covariances = Woodbury(named["loadings"], named["noise_variances"])
        found = {
            "weights_": weights,
            "means_": named["means"],
            "loadings_": covariances.principal_loadings().swapaxes(2, 3),
            "noise_variances_": covariances.noise,
        }
        normals = FactorNormals(components.structure, weights, np.log(weights), named["means"], covariances)
        if source.summary.dtype == FLOAT32 and normals.suit_float32(source.summary.magnitude):
            found = {name: values.astype(FLOAT32) for name, values in found.items()}
        recorded = {"fitted_settings_": {"noise_type": self.noise_type}}
        return found | recorded | elliptical.floor_attributes(components.floor)

    def _n_parameters(self) -> int:
        fitted = self._fitted()
        d = fitted.d
        q = fitted.n_factors
        loadings = d * q - q * (q - 1) // 2  # less those that only rotate the factors
        noise = d if fitted.setting("noise_type") == "diag" else 1
        return fitted.k * (1 + d + loadings + noise) - 1

    @property
    def _n_features_out(self) -> int:
        return self._fitted().n_factors

    def transform(self, X: Any) -> Array:
        """The mean of each row's factors, under its most probable component: shape (n_samples, n_factors)."""
        fitted = self._fitted()
        return self._for_rows(X, {}, fitted, fitted.factors_of, (fitted.n_factors,))

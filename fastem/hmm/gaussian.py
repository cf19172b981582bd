"""`GaussianHMM` and `GMMHMM`."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from ..checks import NONE, NOT_NEGATIVE, Allowed, as_definite, as_parameter, check_settings, one_of, whole
from ..components.base import Components
from ..components.batches import FIRST_SET, Array, Named
from ..components.columns import measure_columns
from ..components.conjugate import ConjugateGaussian, PseudoData
from ..components.gaussian import Gaussian
from ..components.normals import Normals
from ..components.structure import NAMES, Structure
from ..estimators.fits import Attributes
from ..fitted.base import Sampler
from ..fitted.elliptical import normal_sampler
from ..limits import require_room
from ..sources.sampling import draw
from ..sources.source import Source
from .base import Emitted
from .fitting import CHAIN, Emissions, FittableHMM

MIN_COVAR = 1e-3  # hmmlearn's default
COVARS_PRIOR = 1e-2  # likewise
COVARIANCE_VALUES = 2**22  # in the rows from which a first covariance is taken
_TYPES = {"covariance_type": one_of(*NAMES)}


class NormalHMM(FittableHMM):
    """A model whose components are Gaussians."""

    covariance_type: str
    min_covar: float | None

    _main = "means_"
    _failure = (
        "A covariance is singular, or a sequence is impossible under the initial parameters. Without any priors, and "
        "with accelerate=True, a floor keeps the covariances invertible."
    )
    _allowed: ClassVar[dict[str, Allowed]] = FittableHMM._allowed | _TYPES | {"min_covar": NONE | NOT_NEGATIVE}

    @property
    @abstractmethod
    def _leading(self) -> tuple[int, ...]:
        """The axes of `means_` before its last."""

    @abstractmethod
    def _covariances(self, structure: Structure) -> Array:
        """The attribute, in the inner shape, as a batch of one."""

    @abstractmethod
    def _pseudo_data(self, structure: Structure) -> PseudoData: ...

    def _structure(self, d: int) -> Structure:
        check_settings(vars(self), _TYPES)
        return Structure.named(self.covariance_type, self.n_components * self._each, d)

    def _means(self, d: int) -> Array:
        return as_parameter(self._attribute("means_"), "means_", (*self._leading, d)).reshape(-1, d)

    def _emitted(self, source: Source, d: int) -> Emitted:
        structure = self._structure(d)
        k = structure.k
        require_room(k, d, structure.n_numbers(source.summary.has_missing))
        log_mixes = np.log(self._table("mixes")).reshape(1, k)
        factors, inflation = structure.form.factorise(self._covariances(structure))
        normals = Normals(structure, np.full((1, k), 1 / k), log_mixes, self._means(d)[None], factors, inflation)
        return Emitted(source, normals.job(FIRST_SET, source.summary), 0.0)

    def _sampler(self, d: int) -> Sampler:
        structure = self._structure(d)
        return normal_sampler(structure, self._means(d), self._covariances(structure)[0])

    def _emission_parameters(self, d: int) -> int:
        structure = self._structure(d)
        return structure.k * d + structure.n_parameters()

    def _profiles(self, names: list[str]) -> Named:
        """Those of a state's whole mixture."""
        structure = self._structure(len(names))
        mixes = self._table("mixes")[..., None]
        means = self._means(structure.d).reshape(*mixes.shape[:2], -1)
        variances = np.broadcast_to(
            structure.form.diagonals(self._covariances(structure))[0], (structure.k, structure.d)
        )
        centres = (mixes * means).sum(axis=1)
        scales = np.sqrt((mixes * (variances.reshape(means.shape) + (means - centres[:, None]) ** 2)).sum(axis=1))
        pairs = (("mean", centres), ("sd", scales))
        return {f"{kind} of {name}": values[:, j] for j, name in enumerate(names) for kind, values in pairs}

    def _emissions(self, source: Source, given: set[str], fixed: set[str]) -> Emissions:
        summary = source.summary
        d = summary.n_features
        structure = self._structure(d)
        require_room(structure.k, d, structure.n_numbers(summary.has_missing))
        columns = measure_columns(source, structure.k)
        for_starts = Gaussian(structure, columns, None, fixed & given)
        components = Gaussian(structure, columns, None, fixed)
        if self._is_textbook:
            components = ConjugateGaussian(structure, columns, self._pseudo_data(structure), fixed)

        initial = {}
        if "means" in given:
            initial["means"] = self._means(d)
        if "covariances" in given:
            initial["covariances"] = self._covariances(structure)
        elif "means" in given:
            initial["covariances"] = self._covariance_of_all(source, components)
        return Emissions(source, components, for_starts, initial)

    def _covariance_of_all(self, source: Source, components: Gaussian) -> Array:
        """That of the rows, for every component, with `min_covar` added to its variances."""
        structure = components.structure
        x = components.coordinates(draw(source, COVARIANCE_VALUES // structure.d, 0).as_rows(source))[0]
        x -= x.mean(axis=0)
        squares = np.einsum("nd,nd->d", x, x) if structure.diagonal else x.T @ x
        added = MIN_COVAR * self._is_textbook if self.min_covar is None else self.min_covar
        covariance = squares / max(len(x) - 1, 1) + structure.form.from_diagonals(np.full((1, 1, structure.d), added))
        covariance = components.floor.with_ridge(covariance, FIRST_SET)
        return covariance.mean(axis=2, keepdims=True) if structure.spherical else covariance


class GaussianHMM(NormalHMM):
    """A hidden Markov model with a Gaussian for each state: a drop-in for hmmlearn's.

    With `accelerate=False` or any prior, a fit takes hmmlearn's steps exactly, and the other priors take its defaults.
    Otherwise it has the floor, shrinkage and acceleration of `GaussianMixture`, and a trace of every transition.

    Parameters
    ----------
    n_components : int
        The number of states, k.
    covariance_type : "diag", "full", "tied" or "spherical"
    min_covar : float, optional
        Added to the variances of all the rows, where those are the first covariances because only means are given.
    startprob_prior, transmat_prior : float or array-like, optional
        The parameters of Dirichlet priors, of which 1 adds nothing.
    means_prior, means_weight : float or array-like, optional
        The mean of so many pseudo-rows.
    covars_prior, covars_weight : float or array-like, optional
        What is added to each total scatter. `covars_weight` less 1, or less d for a matrix, is added to its rows.
    algorithm : "viterbi" or "map"
        That of `decode` and `predict`.
    random_state : int, RandomState or Generator, optional
        Seeds the starts and `sample`.
    n_iter : int
        The most iterations, after the start is chosen.
    tol : float or "auto"
        Stop when a plain step raises the total log-likelihood by less than this. "auto" stops when the gain still to
        come is negligible.
    verbose : bool
        Print each iteration to standard error.
    params, init_params : str
        The letters of what EM changes, and of what it starts anew even if the attribute is set: "s" for `startprob_`,
        "t" for `transmat_`, "m" for `means_` and "c" for `covars_`.
    implementation : "log" or "scaling"
        It has no effect. The one implementation is scaled, and takes logarithms wherever scaling would lose a state.
    starts : str
        What `GaussianMixture` calls `init_params`. Here "race" also tries starts that follow the order of the rows.
    accelerate : bool
    n_jobs : int, optional
    missing : "raise" or "marginalize"
        As for `GaussianMixture`.

    Attributes
    ----------
    startprob_ : ndarray of shape (k,)
    transmat_ : ndarray of shape (k, k)
        Row i holds the probabilities of the state after state i. Zeros that a fit starts with stay zeros.
    means_ : ndarray of shape (k, d)
    covars_ : ndarray of shape (k, d, d)
        It may also be set as (d, d) if "tied", (k, d) if "diag", or (k,) if "spherical".
    monitor_ : ConvergenceMonitor
    n_features : int
    converged_, n_iter_, start_passes_, log_likelihood_, sample_size_, shrinkage_, pseudo_rows_, feature_names_in_
        As for `GaussianMixture`.
    """

    _covars_: Array
    _letters: ClassVar = CHAIN | {"m": ("means_", "means"), "c": ("_covars_", "covariances")}

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        means_prior: Any = None,
        means_weight: Any = None,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        starts: str = "race",
        accelerate: bool = True,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._store(locals())

    @property
    def _leading(self) -> tuple[int, ...]:
        return (self.n_components,)

    @property
    def covars_(self) -> Array:
        covars = self._attribute("_covars_")
        if self.covariance_type == "full":
            return covars
        if self.covariance_type == "tied":
            return np.tile(covars, (self.n_components, 1, 1))
        return covars.reshape(len(covars), -1, 1) * np.eye(covars.shape[1] if covars.ndim > 1 else self.n_features)

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        covars = np.array(covars, float)
        is_spherical = self.covariance_type == "spherical"
        if is_spherical and covars.size and covars.ndim != 3:  # each variance may be repeated, or wrapped in more axes
            variances = covars.reshape(len(np.atleast_1d(covars)), -1)
            covars = variances[:, 0] if (variances == variances[:, :1]).all() else covars
        structure = self._structure(covars.shape[-1] if covars.ndim > 1 else 1)
        coded = structure._replace(name=structure.code) if covars.ndim == 3 else structure  # as `covars_` gives them
        self._covars_ = structure.to_public(as_definite(covars, "covars_", coded))[0].copy()

    def _covariances(self, structure: Structure) -> Array:
        return as_definite(self._attribute("_covars_"), "covars_", structure)

    def _emission_attributes(self, components: Components, parameters: Named) -> Attributes:
        assert isinstance(components, Gaussian)
        return {"covariances": components.structure.to_public(parameters["covariances"][None])[0].copy()}

    def _pseudo_data(self, structure: Structure) -> PseudoData:
        k = structure.k
        d = structure.d
        is_matrix = self.covariance_type in ("full", "tied")
        shape = structure.public_shape if is_matrix else (k, d)
        scatter = self._prior("covars_prior", COVARS_PRIOR, shape)
        rows = np.maximum(self._prior("covars_weight", 1, shape) - (d if is_matrix else 1), 0)
        if is_matrix:
            scatter, rows = map(structure.from_public, (scatter, rows))
        return PseudoData(self._prior("means_prior", 0, (k, d)), self._prior("means_weight", 0, (k, d)), scatter, rows)


class GMMHMM(NormalHMM):
    """A hidden Markov model with a mixture of Gaussians for each state.

    Parameters and attributes not listed here are `GaussianHMM`'s.

    Parameters
    ----------
    n_mix : int
        The components of each state, m.
    weights_prior : float or array-like, optional
        The parameters of a Dirichlet prior on `weights_`, whose letter is "w".
    covars_prior, covars_weight : float or array-like, optional
        The scale and degrees of freedom of an inverse Wishart prior. For "diag" and "spherical", the shape and scale
        of an inverse gamma.

    Attributes
    ----------
    weights_ : ndarray of shape (k, m)
    means_ : ndarray of shape (k, m, d)
    covars_ : ndarray
        (k, m, d, d); or (k, m, d) if "diag", (k, m) if "spherical", and (k, d, d) if "tied", which is within a state.
    """

    n_mix: int

    _letters: ClassVar = CHAIN | {"m": ("means_", "means"), "c": ("covars_", "covariances"), "w": ("weights_", "mixes")}
    _allowed: ClassVar[dict[str, Allowed]] = NormalHMM._allowed | {"n_mix": whole(1)}

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        weights_prior: Any = None,
        means_prior: Any = None,
        means_weight: Any = None,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float | str = "auto",
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        starts: str = "race",
        accelerate: bool = True,
        n_jobs: int | None = None,
        missing: str = "raise",
    ) -> None:
        self._store(locals())

    @property
    def _each(self) -> int:
        return self.n_mix

    @property
    def _leading(self) -> tuple[int, ...]:
        return self.n_components, self.n_mix

    def _structure(self, d: int) -> Structure:
        if self.covariance_type == "tied":
            return Structure.named("full", self.n_components * self.n_mix, d)._replace(run=self.n_mix)
        return super()._structure(d)

    def _covars_shape(self, structure: Structure) -> tuple[int, ...]:
        leading = self._leading[:1] if self.covariance_type == "tied" else self._leading
        return *leading, *structure.public_shape[1:]

    def _for_each_component(self, values: Array, structure: Structure) -> Array:
        """From the shape of `covars_` to the public shape of a mixture's."""
        return values.reshape(-1, *structure.public_shape[1:]).repeat(structure.run, axis=0)

    def _covariances(self, structure: Structure) -> Array:
        covars = as_parameter(self._attribute("covars_"), "covars_", self._covars_shape(structure))
        return as_definite(self._for_each_component(covars, structure), "covars_", structure)

    def _emission_attributes(self, components: Components, parameters: Named) -> Attributes:
        assert isinstance(components, Gaussian)
        structure = components.structure
        covariances = structure.to_public(parameters["covariances"][None])[0, :: structure.run]
        return {
            "means": parameters["means"].reshape(*self._leading, -1),
            "covariances": covariances.reshape(self._covars_shape(structure)).copy(),
        }

    def _pseudo_data(self, structure: Structure) -> PseudoData:
        d = structure.d
        shape = self._covars_shape(structure)
        if self.covariance_type in ("full", "tied"):
            offset = structure.run + d + 1
            scatter = self._prior("covars_prior", 0, shape).swapaxes(-1, -2)
            rows = np.broadcast_to(self._prior("covars_weight", -offset, shape[:-2])[..., None, None] + offset, shape)
        else:
            pooled = d if self.covariance_type == "spherical" else 1  # the columns that share a variance
            gamma_shape = -(self.n_mix + 2) / 2 if self.covariance_type == "spherical" else -1.5
            scatter = 2 * self._prior("covars_weight", 0, shape) / pooled
            rows = 1 + 2 * (self._prior("covars_prior", gamma_shape, shape) + 1) / pooled
        scatter, rows = (structure.from_public(self._for_each_component(each, structure)) for each in (scatter, rows))
        means = self._prior("means_prior", 0, (*self._leading, d)).reshape(-1, d)
        mean_rows = self._prior("means_weight", 0, self._leading).reshape(-1, 1)
        return PseudoData(means, mean_rows, scatter, rows, about_old_means=True)

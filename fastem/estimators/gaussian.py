"""`GaussianMixture`."""

from collections.abc import Collection
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import mixture

from ..checks import FLAG, POSITIVE, Allowed, as_definite, as_distribution, as_parameter, one_of
from ..components.batches import Array
from ..components.conditionals import Regression
from ..components.gaussian import Gaussian
from ..components.structure import Structure
from ..fitted.base import Fitted
from ..fitted.elliptical import COVARIANCE_TYPES, FittedGaussian
from ..models.mixing import FixedWeights, Mixing
from ..models.mixture import MixtureModel
from ..models.noise import Noise, noise_parameters, with_noise
from ..sources.source import Source
from ..sources.validation import InputRules
from ..starts.seeding import GaussianSeeding
from . import elliptical
from .base import Setup
from .conditioning import Distribution
from .fits import Attributes, attributes_of
from .updating import UpdatingMixture

_INITIAL = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


class GaussianMixture(UpdatingMixture, mixture.GaussianMixture):
    """A Gaussian mixture fitted by EM: a drop-in for scikit-learn's.

    Parameters
    ----------
    n_components : int
        The number of components, k.
    covariance_type : str
        "full", "tied", "diag" or "spherical"; or one of mclust's codes, for which covariances are (k, d, d).
    tol : float or "auto"
        Stop when a plain step changes the mean log-likelihood by less than this. "auto" stops when the
        gain still to come is negligible.
    reg_covar : float or "auto"
        Added to every variance. "auto" follows each column's scale within its clusters, and also keeps the standard
        deviation of a rounded column above half its step.
    max_iter : int
        The most iterations, after the start is chosen.
    n_init : int
        How many starts to fit. Of those with the fewest empty or collapsed components, the highest objective wins.
    init_params : str
        "race" tries careful k-means starts and moves, and judges them on unseen rows. "kmeans", "k-means++", "random"
        and "random_from_data" make one start each.
    weights_init, means_init, precisions_init : array-like, optional
        Initial values, shaped like the fitted attributes.
    random_state : int, RandomState or Generator, optional
        Seeds the starts and `sample`.
    warm_start : bool
        Continue from the last fit.
    verbose : int
        1 shows a progress bar; 2 also prints a line every `verbose_interval` iterations.
    verbose_interval : int
        The iterations between reports.
    accelerate : bool
        Extrapolate EM's steps, keeping only those that do not lower the objective. Large fits also take cheaper
        passes, in float32 or truncated, before an exact last one. False gives textbook EM.
    n_jobs : int, optional
        The threads to use. By default, as many as the process's limits allow.
    missing : "raise" or "marginalize"
        Whether NaN cells are an error or latent variables.
    fixed : collection of str
        Which of "weights", "means" and "covariances" stay at their initial values.
    shrinkage : float or "auto"
        How many pseudo-rows of a pooled distribution each component is fitted to, beside its own rows. "auto" is
        what best predicts unseen rows; it is 0 unless some is significantly better, or if `reg_covar` is a number.
        A component with too few rows to stand alone gets more. Only `shrinkage=0` gives none at all.
    noise : bool or float
        Add a component of constant density, for outliers. True spreads it over the volume of the data, and a number
        is its density. `predict` calls it -1, and it is the last column of `predict_proba`.

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
    means_ : ndarray of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        (k, d, d); or (d, d) if "tied", (k, d) if "diag", and (k,) if "spherical".
    noise_weight_, noise_log_density_ : float
        Only with `noise`. `weights_` then sums to 1 - `noise_weight_`.
    reg_covar_ : ndarray of shape (d,)
        What was added to each column's variances.
    resolutions_ : ndarray of shape (d,)
        The step between a rounded column's values, or 0.
    shrinkage_ : float
    pseudo_rows_ : ndarray of shape (k,)
        `shrinkage_`, or more for a component with too few rows.
    shrinkage_targets_ : ndarray
        The pseudo-rows' covariances (k, d, d), or (1, d, d) if tied, or variances (k, d). Empty if there are none.
    log_prior_ : float
        The penalty for departing from those targets, for each row. It is at most 0.
    converged_ : bool
    n_iter_ : int
        The iterations after the start was chosen.
    start_passes_ : float
        The iterations that choosing it took. One on a sample counts as the sample's share of the rows.
    lower_bound_ : float
        The objective before the last M-step: the mean log-likelihood, plus the log prior.
    lower_bounds_ : list of float
        The same after each iteration.
    log_likelihood_ : float
        The total over the rows fitted, with no prior or labels. NaN for a stream, or a fit that did not converge.
    n_samples_seen_ : float
        The total weight of the rows fitted.
    sample_size_ : float
        The same if the weights are whole numbers. See `fit` for others.
    fitted_settings_ : dict
        What the fit's attributes mean, so that `set_params` cannot change a prediction.
    data_fingerprint_ : float
        A checksum, by which `warm_start` knows the same data again.
    first_rows_ : tuple of X and its weights
        Only while a stream is young: see `partial_fit`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (d,)
        The column names, if X had any.
    """

    missing: str
    fixed: Collection[str]
    noise: bool | float

    _Fitted = FittedGaussian
    _optional = ("noise_weight_", "noise_log_density_")
    _failure = UpdatingMixture._failure + " A number for noise may also be so high that it takes every row."
    _allowed: ClassVar[dict[str, Allowed]] = {
        **UpdatingMixture._allowed,
        **elliptical.ALLOWED,
        "covariance_type": COVARIANCE_TYPES,
        "missing": one_of("raise", "marginalize"),
        "noise": FLAG | POSITIVE,
        "fixed": Allowed(
            f"a tuple of some of {tuple(_INITIAL)}",
            lambda value: isinstance(value, tuple | list | set | frozenset) and all(name in _INITIAL for name in value),
        ),
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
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
        missing: str = "raise",
        fixed: Collection[str] = (),
        shrinkage: float | str = "auto",
        noise: bool | float = False,
    ) -> None:
        self._store(locals())

    def _input_rules(self) -> InputRules:
        advice = "To treat NaN cells as unobserved, set missing='marginalize'."
        return InputRules(missing=self.missing == "marginalize", missing_advice=advice, n_jobs=self.n_jobs)

    def _setup(self, source: Source, previous: Fitted | None, continuing: bool) -> Setup:
        components = Gaussian(*elliptical.arguments(self, source, previous if continuing else None), self.fixed)
        mixing = FixedWeights() if "weights" in self.fixed else Mixing()
        if continuing and previous and previous.has_noise and self.noise == previous.recorded.get("noise"):
            mixing = Noise(mixing, np.full(source.summary.n_sets, previous.array("noise_log_density_", ())))
        else:
            mixing = with_noise(mixing, self.noise, source, components.columns)
        model = MixtureModel(components, mixing)
        if previous is not None:
            return Setup(model, GaussianSeeding(model), source)
        given = elliptical.initial_values(self, components.structure)
        for name in set(self.fixed) - given.keys():
            raise ValueError(f"fixed includes {name!r}, so {_INITIAL[name]} must be given.")
        return Setup(model, GaussianSeeding(model, given), source)

    def _attributes(self, model: MixtureModel, parameters: Array, source: Source) -> Attributes:
        attributes = elliptical.attributes(model, parameters, source)
        attributes["fitted_settings_"] |= {"fixed": sorted(self.fixed), "noise": self.noise}
        if isinstance(model.mixing, Noise):
            noise_weight = model.unpack(parameters)["noise_weight"]
            weights = attributes["weights_"]
            attributes["weights_"] = (weights * (1 - noise_weight)).astype(weights.dtype)
            attributes |= {"noise_weight_": noise_weight[:, 0], "noise_log_density_": model.mixing.log_densities}
        return attributes

    def _n_parameters(self) -> int:
        fitted = self._fitted()
        assert isinstance(fitted, FittedGaussian)
        counts = {"weights": fitted.k - 1, "means": fitted.means.size, "covariances": fitted.structure.n_parameters()}
        free = sum(count for name, count in counts.items() if name not in fitted.setting("fixed"))
        return free + noise_parameters(fitted.has_noise and fitted.setting("noise"))

    @classmethod
    def from_parameters(
        cls, weights: Any, means: Any, covariances: Any, covariance_type: str = "full", **settings: Any
    ) -> Self:
        """The mixture with these weights (k,), means (k, d) and covariances, shaped as `covariances_` would be."""
        if np.ndim(means) != 2:
            raise ValueError(f"means must have shape (k, d), but has {np.shape(means)}.")
        k, d = np.shape(means)
        estimator = cls(k, covariance_type=covariance_type, **settings)
        with estimator._all_or_nothing():
            structure = Structure.named(covariance_type, k, d)
            parameters = {
                "weights": as_distribution(weights, "weights", (k,))[None],
                "means": as_parameter(means, "means", (k, d))[None],
                "covariances": as_definite(covariances, "covariances", structure),
            }
            attributes = attributes_of(elliptical.density_attributes(structure, structure.form, parameters, None), 0)
        estimator._publish(attributes | {"n_features_in_": d})
        return estimator

    def marginal(self, columns: Any) -> Self:
        """The mixture of these columns alone, which are positions or names."""
        return Distribution(self).marginal(columns)

    def condition(self, columns: Any, values: Any) -> Self:
        """The mixture of the other columns, in their order, given one value for each of these."""
        return Distribution(self).condition(columns, values)

    def regress(self, columns: Any, X: Any) -> Regression:
        """The mean (n, m) and covariance (n, m, m) of the other m columns, given rows X of these columns."""
        return Distribution(self).regress(columns, X)

    def impute(self, X: Any, draw: bool = False, random_state: Any = None) -> Array:
        """A copy of X with each NaN replaced by its conditional mean, or by a draw from its conditional distribution.

        `random_state` seeds the draws, and by default is the model's.
        """
        rng = self._generator(random_state) if draw else None
        return Distribution(self).impute(X, rng)

    def to_sklearn(self) -> mixture.GaussianMixture:
        """A plain scikit-learn model with the same density, for tools that dispatch on the exact type."""
        return elliptical.as_plain(self._fitted(), mixture.GaussianMixture)

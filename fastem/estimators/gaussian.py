"""`GaussianMixture`."""

from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from sklearn import mixture

from ..families.family import Array, Family
from ..families.gaussian import Gaussian
from ..families.structure import CODES, NAMES, ONE_COLUMN_CODES
from ..sources.source import Rows, Source
from ..sources.validation import InputRules, grouped_by_pattern
from .conditioning import Conditioning
from .elliptical import Elliptical
from .likelihood import MaximumLikelihood
from .parameters import Allowed, one_of

_INITIAL = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


class GaussianMixture(Conditioning, MaximumLikelihood, mixture.GaussianMixture):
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
        Extrapolate EM's steps, keeping only those that do not lower the objective.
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

    Attributes
    ----------
    weights_ : ndarray of shape (k,)
    means_ : ndarray of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        (k, d, d); or (d, d) if "tied", (k, d) if "diag", and (k,) if "spherical".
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

    _allowed: ClassVar[dict[str, Allowed]] = {
        **MaximumLikelihood._allowed,
        **Elliptical._allowed,
        "covariance_type": one_of(*NAMES, *CODES, *ONE_COLUMN_CODES),
        "missing": one_of("raise", "marginalize"),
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
    ) -> None:
        self._store(locals())

    def _input_rules(self) -> InputRules:
        advice = "To treat NaN cells as unobserved, set missing='marginalize'."
        return InputRules(missing=self.missing == "marginalize", missing_advice=advice, n_jobs=self.n_jobs)

    def _family(self, source: Source, continuing: bool = False) -> tuple[Family, Source]:
        family = Gaussian(*self._settings(source, continuing), self.fixed)
        if continuing or self._is_warm():
            return family, source
        family.given = self._initial_values(family.structure)
        for name in set(self.fixed) - family.given.keys():
            raise ValueError(f"fixed includes {name!r}, so {_INITIAL[name]} must be given.")
        return family, source

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        return super()._record(attributes, source) | {"fixed": sorted(self.fixed)}

    def _as_batch(self, family: Family) -> Array:
        return family.pack(*self._parameters())

    def _n_parameters(self) -> int:
        structure = self._structure()
        counts = {
            "weights": structure.k - 1,
            "means": structure.k * structure.d,
            "covariances": structure.n_parameters(),
        }
        return sum(count for name, count in counts.items() if name not in self._as_fitted("fixed"))

    def _evaluate(self, rows: Rows, want: int) -> Array:
        if not rows.summary.has_missing:
            return super()._evaluate(rows, want)
        rows, order = grouped_by_pattern(rows)
        grouped = super()._evaluate(rows, want)
        results = np.empty_like(grouped)
        results[order] = grouped
        return results

    def to_sklearn(self) -> mixture.GaussianMixture:
        """A plain scikit-learn model with the same density, for tools that dispatch on the exact type."""
        return self._as_plain(mixture.GaussianMixture)

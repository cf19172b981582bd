"""A test of k components against k + 1. The usual chi-squared law fails for mixtures, so the null is simulated."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .checks import check_settings, whole
from .components.batches import Array
from .estimators.inputs import generator
from .estimators.likelihood import LikelihoodMixture
from .estimators.progress import bar
from .estimators.selection import GaussianMixtureIC
from .many import fit_quietly

SIMULATED_VALUES = 2**22  # held at once: 32 MB
MOST_FAILED = 0.05  # of the resamples, beyond which leaving them out may move the p-value


class LikelihoodRatioTest(NamedTuple):
    """The result of `likelihood_ratio_test`."""

    statistic: float  # twice the log-likelihood that one more component gains
    p_value: float


def likelihood_ratio_test(
    estimator: Any, X: Any, n_resamples: int = 999, random_state: Any = None
) -> LikelihoodRatioTest:
    """Test the estimator's k components against k + 1, by parametric bootstrap (McLachlan, 1987).

    Both are fitted with `shrinkage=0`, to X and to `n_resamples` data sets drawn from the fit of k. A small `p_value`
    says that k is too few. It is never below 1 / (n_resamples + 1). The estimator is not changed, and its initial
    values are not used. `random_state` by default is the estimator's.

    Returns
    -------
    LikelihoodRatioTest
        `statistic`, which is twice the gain in log-likelihood, and `p_value`.
    """
    estimator = estimator._winner() if isinstance(estimator, GaussianMixtureIC) else estimator
    if not isinstance(estimator, LikelihoodMixture):
        raise TypeError(f"likelihood_ratio_test needs a mixture with a likelihood, not {type(estimator).__name__}.")
    check_settings(locals(), {"n_resamples": whole(1)})
    for name in "fixed", "noise":
        if getattr(estimator, name, None):
            raise ValueError(f"likelihood_ratio_test does not work with {name}.")
    rng = generator(estimator.random_state if random_state is None else random_state)
    no_start = {name: None for name in estimator.get_params() if name.endswith("s_init")}
    null = clone(estimator).set_params(shrinkage=0, warm_start=False, verbose=0, random_state=rng, **no_start)
    check_settings(vars(null), null._allowed)
    alternative = clone(null).set_params(n_components=null.n_components + 1, random_state=rng)

    x = clone(null)._fit_reader(None).rows("likelihood_ratio_test", X).matrix()
    fit = clone(null).set_params(random_state=rng).fit(x)
    statistic = float(_statistic(fit, clone(alternative).set_params(random_state=rng).fit(x)))

    simulated = []
    step = max(1, SIMULATED_VALUES // math.prod(x.shape))
    with bar(n_resamples, "likelihood_ratio_test", "fit", estimator.verbose) as shown:
        for start in range(0, n_resamples, step):
            datasets = [_resample(fit, x, rng) for _ in range(min(step, n_resamples - start))]
            pairs = zip(*(fit_quietly(model, datasets, rng)[0] for model in (null, alternative)), strict=True)
            simulated += [_statistic(*pair) for pair in pairs if None not in pair]
            shown.update(len(datasets))
    if len(simulated) < (1 - MOST_FAILED) * n_resamples:
        warnings.warn(f"{n_resamples - len(simulated)} resamples could not be fitted, and were left out.", stacklevel=2)
    return LikelihoodRatioTest(statistic, (1 + sum(each >= statistic for each in simulated)) / (1 + len(simulated)))


def _statistic(null: Any, alternative: Any) -> float:
    """The larger model holds the smaller, so it gains at least 0."""
    return max(0.0, 2 * (_log_likelihood(alternative) - _log_likelihood(null)))


def _log_likelihood(fit: Any) -> float:
    return fit.log_likelihood_ if fit.converged_ else fit.lower_bound_ * fit.sample_size_


def _resample(fit: LikelihoodMixture, x: Any, rng: np.random.Generator) -> Array:
    """Rows from the fit, with cells missing where x has them."""
    rows = rng.permutation(fit.sample(x.shape[0], rng)[0])
    return np.where(np.isnan(x), np.nan, rows) if isinstance(x, np.ndarray) else rows

"""A test of k components against k + 1. The usual chi-squared law fails for mixtures, so the null is simulated."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .checks import check_settings, whole
from .components.batches import Array
from .estimators.likelihood import LikelihoodMixture
from .estimators.progress import bar
from .estimators.selection import GaussianMixtureIC
from .many import fit_quietly
from .sources.codebook import Coded

SIMULATED_VALUES = 2**22  # held at once: 32 MB
QUICK_TOL = 1e-4  # nats a row
TRIALS = 50  # resamples that are fitted both ways
SAFETY = 2  # times the worst shortfall among those
MOST_FAILED = 0.05  # of the resamples, beyond which leaving them out may move the p-value


class LikelihoodRatioTest(NamedTuple):
    """The result of `likelihood_ratio_test`."""

    statistic: float  # twice the log-likelihood that one more component gains
    p_value: float


def likelihood_ratio_test(
    estimator: Any, X: Any, n_resamples: int = 999, random_state: Any = None, **arrays: Any
) -> LikelihoodRatioTest:
    """Test the estimator's k components against k + 1, by parametric bootstrap (McLachlan, 1987).

    Both are fitted with `shrinkage=0`, to X and to `n_resamples` data sets drawn from the fit of k. A small `p_value`
    says that k is too few. It is never below 1 / (n_resamples + 1). The estimator is not changed, and its initial
    values are not used. `random_state` by default is the estimator's. Other arrays, such as `y`, go by keyword.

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
    rng = estimator._generator(random_state)
    seed = int(rng.integers(2**32))
    no_start = {name: None for name in estimator.get_params() if name.endswith("s_init")}
    null = clone(estimator).set_params(shrinkage=0, warm_start=False, verbose=0, random_state=seed, **no_start)
    check_settings(vars(null), null._allowed)
    alternative = clone(null).set_params(n_components=null.n_components + 1)
    reading = clone(null)
    rows = reading._fit_reader(None).rows("likelihood_ratio_test", X, **arrays)
    codebook = reading._input_rules().codebook
    x = rows.matrix() if codebook is None else Coded(rows.matrix(), codebook)
    fitted = null.fit(x, **arrays)._fitted()
    ratios = _Ratios(null.set_params(warm_start=True), alternative, rng)
    statistic = float(ratios.of([(x, arrays)], np.inf)[0])
    if math.isnan(statistic):
        raise ValueError("The fit to X has a collapsed component, so its likelihood cannot be compared.")

    simulated = []
    step = max(1, SIMULATED_VALUES // math.prod(x.shape))
    with bar(n_resamples, "likelihood_ratio_test", "fit", estimator.verbose) as shown:
        for start in range(0, n_resamples, step):
            datasets = [fitted.resample(rows, rng) for _ in range(min(step, n_resamples - start))]
            simulated.append(ratios.of(datasets, statistic))
            shown.update(len(datasets))
    found = np.concatenate(simulated)
    n_failed = int(np.isnan(found).sum())
    if n_failed > MOST_FAILED * n_resamples:
        warnings.warn(f"{n_failed} resamples could not be fitted, and were left out.", stacklevel=2)
    return LikelihoodRatioTest(statistic, (1 + int((found >= statistic).sum())) / (1 + n_resamples - n_failed))


class _Ratios:
    """The statistic for X, and then for resamples. Only which side of the observed one those fall on matters.

    A quick fit tells that for most. The first few are also fitted thoroughly, which shows how far short a quick fit
    can fall. After them, only those that might then reach the observed statistic are.
    """

    def __init__(self, null: Any, alternative: Any, rng: np.random.Generator) -> None:
        self.null = null  # each fit of it starts from the truth
        self.thorough = alternative
        self.quick = clone(alternative).set_params(init_params="kmeans", n_init=1, tol=QUICK_TOL)
        self.rng = rng
        self.trials_left = TRIALS
        self.shortfall = 0.0

    def of(self, datasets: list[Any], observed: float) -> Array:
        """The larger model holds the smaller, so it gains 0 if no sound fit does better. NaN if that has none."""
        baselines = self._log_likelihoods(self.null, datasets)
        found = 2 * (self._log_likelihoods(self.quick, datasets) - baselines)

        def fit_thoroughly(chosen: Array) -> None:
            likelihoods = self._log_likelihoods(self.thorough, [datasets[i] for i in np.flatnonzero(chosen)])
            better = np.fmax(2 * (likelihoods - baselines[chosen]), found[chosen])
            if observed < np.inf:  # X itself may have a cluster that k-means misses
                self.shortfall = np.fmax.reduce(better - found[chosen], initial=self.shortfall)
            found[chosen] = better

        is_trial = np.arange(len(datasets)) < self.trials_left
        self.trials_left -= len(datasets)
        fit_thoroughly(is_trial)
        is_clear = (np.fmax(found, 0) >= observed) | (found < observed - SAFETY * self.shortfall)
        fit_thoroughly(~is_trial & ~is_clear)
        return np.where(np.isnan(baselines), np.nan, np.fmax(found, 0))

    def _log_likelihoods(self, estimator: Any, datasets: list[Any]) -> Array:
        return fit_quietly(estimator, datasets, self.rng)[0]._total_objectives()

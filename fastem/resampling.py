"""Bootstrap errors and intervals for a fitted mixture's parameters."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.optimize import linear_sum_assignment

from .checks import check_settings, whole
from .components.batches import Array
from .estimators.base import BaseMixture
from .estimators.fits import Fits
from .estimators.progress import bar
from .estimators.selection import GaussianMixtureIC
from .fitted.base import Fitted
from .kernels import sweep
from .limits import ready_to_fit
from .many import BATCH_VALUES
from .sources.sampling import draw
from .sources.source import Rows
from .sources.validation import as_labels

MATCHING_ROWS = 1024  # enough to tell components apart, at little cost beside a fit


@dataclass(frozen=True)
class Bootstrap:
    """The parameters of each resample's fit, with components in the order of the original model's.

    Attributes
    ----------
    samples : dict of str to ndarray
        "weights", "means", "covariances", "coef" and so on: the model's parameters, without their underscores. Those
        of a categorical column are under "probabilities['name']". Each has one axis of resamples, and then its own.
    n_failed : int
        The resamples left out, because a component collapsed or emptied.
    """

    samples: dict[str, Array]
    n_failed: int

    @property
    def standard_errors(self) -> dict[str, Array]:
        return {name: values.std(axis=0, ddof=1) for name, values in self.samples.items()}

    def intervals(self, level: float = 0.95) -> dict[str, Array]:
        """Percentile intervals. The first axis of each holds the lower ends, then the upper."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, but is {level}.")
        return {
            name: np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
            for name, values in self.samples.items()
        }


def bootstrap(
    model: Any,
    X: Any,
    n_resamples: int = 1000,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    random_state: Any = None,
    **arrays: Any,
) -> Bootstrap:
    """Refit a mixture, from its own parameters, to resamples of X. The resamples are weights, not copies.

    Give the `sample_weight`, `labels` and other arrays, such as `y`, of the fit. Of a `GaussianMixtureIC`, the
    winner is refitted, and the search is not. `random_state` seeds the resamples, and by default is the model's.
    """
    model = copy.copy(model._winner() if isinstance(model, GaussianMixtureIC) else model)
    if not isinstance(model, BaseMixture):
        raise TypeError(f"bootstrap takes one of fastem's mixtures, but not {type(model).__name__}.")
    fitted = model._fitted()
    check_settings({"n_resamples": n_resamples}, {"n_resamples": whole(2)})
    for name, given in ("sample_weight", sample_weight), ("labels", labels):
        if given is None and fitted.recorded.get(name):
            raise ValueError(f"The model was fitted with {name}, so bootstrap needs the same {name}.")
    model._publish(fitted.settings())
    rows = model._fit_reader(fitted).rows("bootstrap", X, weights=sample_weight, **arrays)
    if labels is not None:
        rows = rows.labelled(as_labels(labels, rows.summary.n_rows, fitted.k)[None])
    if not fitted.was_fitted:  # parameters that were set by hand serve as the start of a fit
        with model._all_or_nothing():
            model._fit_source(rows, fitted, continuing=True)

    rng = model._generator(random_state)
    with np.errstate(all="ignore"):
        found = _refit(model, cast(Rows, ready_to_fit(rows, fitted.k)), n_resamples, rng)
    n_failed = n_resamples - len(found)
    if len(found) < 2:
        raise ValueError("A component collapsed in nearly every resample. The model has too many for these data.")
    if n_failed > 0.05 * n_resamples:
        warnings.warn(f"{n_failed} resamples collapsed and were left out, which narrows the errors.", stacklevel=2)
    return Bootstrap({name: np.array([each[name] for each in found], float) for name in found[0]}, n_failed)


def _refit(model: BaseMixture, rows: Rows, n_resamples: int, rng: np.random.Generator) -> list[dict[str, Array]]:
    """The estimates from each resample whose fit is sound."""
    fitted = model._fitted()
    size = sum(values.size for values in fitted.estimates(np.arange(fitted.k)).values())
    batch = max(1, 4 * BATCH_VALUES // (rows.summary.n_rows + 16 * size))
    probes = draw(rows, MATCHING_ROWS, seed=0).as_rows(rows)
    original = fitted.evaluate(probes, sweep.PROBABILITIES).T * probes.row_weights()
    found = []
    with bar(n_resamples, "bootstrap", "fit", model.verbose) as shown:
        for start in range(0, n_resamples, batch):
            counts = _resampled_counts(rows, min(batch, n_resamples - start), rng)
            fits = model._solve(rows.reweighted(counts), rng, fitted, continuing=True)
            for position in np.flatnonzero(_is_sound(fits, fitted)).tolist():
                refitted = fitted.updated(fits.of(position))
                overlaps = original @ refitted.evaluate(probes, sweep.PROBABILITIES)
                found.append(
                    refitted.estimates(linear_sum_assignment(overlaps[: fitted.k, : fitted.k], maximize=True)[1])
                )
            shown.update(len(counts))
    return found


def _is_sound(fits: Fits, original: Fitted) -> Array:
    emptied = (fits.attributes["weights_"][:, original.weights > 0] == 0).any(axis=1)
    return ~(fits.solution.failed | emptied | fits.solution.spikes.any(axis=1))


def _resampled_counts(rows: Rows, count: int, rng: np.random.Generator) -> Array:
    """Weights (count, rows). Whole weights are observations to draw from. Any other goes with its row."""
    summary = rows.summary
    weights = rows.row_weights()[0]
    if rows.weights is not None and summary.repeats[0]:
        return rng.multinomial(round(summary.totals[0]), weights / weights.sum(), count).astype(float)
    present = np.flatnonzero(weights)
    n = summary.n_rows
    picks = present[rng.integers(len(present), size=(count, len(present)))] + n * np.arange(count)[:, None]
    return np.bincount(picks.ravel(), minlength=count * n).reshape(count, n) * weights

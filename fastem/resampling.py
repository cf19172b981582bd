"""Bootstrap errors and intervals for a fitted mixture's parameters."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.optimize import linear_sum_assignment

from .estimators.fitting import Fitting
from .estimators.inference import generator
from .estimators.limits import ready_to_fit
from .estimators.parameters import check_settings, whole
from .estimators.progress import bar
from .estimators.selection import GaussianMixtureIC
from .families.family import Array
from .kernels import sweep
from .many import BATCH_VALUES
from .sources.sampling import draw
from .sources.source import Rows
from .sources.validation import as_labels

PARAMETERS = ("weights_", "means_", "covariances_", "degrees_of_freedom_")
MATCHING_ROWS = 1024  # enough to tell components apart, at little cost beside a fit


@dataclass(frozen=True)
class Bootstrap:
    """The parameters of each resample's fit, with components in the order of the original model's.

    Attributes
    ----------
    samples : dict of str to ndarray
        "weights", "means" and, where the model has them, "covariances" and "degrees_of_freedom".
        Each has the fitted attribute's shape, after one axis of resamples.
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
) -> Bootstrap:
    """Refit a mixture, from its own parameters, to resamples of X. The resamples are weights, not copies.

    Give the `sample_weight` and `labels` that the model was fitted with. Of a `GaussianMixtureIC`, the winner is
    refitted, and the search is not. `random_state` seeds the resamples, and by default is the model's.
    """
    model = copy.copy(model._winner() if isinstance(model, GaussianMixtureIC) else model)
    if not isinstance(model, Fitting):
        raise TypeError(f"bootstrap takes one of fastem's mixtures, but not {type(model).__name__}.")
    model._require_fitted()
    check_settings({"n_resamples": n_resamples}, {"n_resamples": whole(2)})
    for name, given in ("sample_weight", sample_weight), ("labels", labels):
        if given is None and vars(model).get("fitted_settings_", {}).get(name):
            raise ValueError(f"The model was fitted with {name}, so bootstrap needs the same {name}.")
    model._restore_settings()
    rows = model._rows(X, sample_weight, model._fit_input_rules(), "bootstrap")
    if labels is not None:
        rows = rows.labelled(as_labels(labels, rows.summary.n_rows, model.n_components)[None])
    if "n_samples_seen_" not in vars(model):  # parameters that were set by hand serve as the start of a fit
        with model._all_or_nothing():
            model._fit_source(rows, continuing=True)
    rows = cast(Rows, ready_to_fit(rows, model.n_components))
    rng = generator(model.random_state if random_state is None else random_state)
    n = rows.summary.n_rows
    size = max(1, 4 * BATCH_VALUES // (n + 16 * np.size(getattr(model, "covariances_", model.means_))))
    probes = draw(rows, MATCHING_ROWS, seed=0).as_rows(rows)
    refit = copy.copy(model)
    found = []

    with np.errstate(all="ignore"), bar(n_resamples, "bootstrap", "fit", model.verbose) as shown:
        reference = model._evaluate(probes, sweep.PROBABILITIES).T * probes.row_weights()
        for start in range(0, n_resamples, size):
            counts = _resampled_counts(rows, min(size, n_resamples - start), rng)
            fits = model._solve(rows.reweighted(counts), rng, continuing=True)
            emptied = (fits.attributes["weights_"][:, np.asarray(model.weights_) > 0] == 0).any(axis=1)
            for position in np.flatnonzero(~(fits.failed | emptied | fits.spikes.any(axis=1))).tolist():
                refit.__dict__.update(fits.of(position))
                order = linear_sum_assignment(reference @ refit._evaluate(probes, sweep.PROBABILITIES), maximize=True)[
                    1
                ]
                found.append(_reordered(refit, order))
            shown.update(len(counts))
    if len(found) < 2:
        raise ValueError("A component collapsed in nearly every resample. The model has too many for these data.")
    if len(found) < 0.95 * n_resamples:
        warnings.warn(
            f"{n_resamples - len(found)} resamples collapsed and were left out, which narrows the errors.", stacklevel=2
        )
    return Bootstrap(
        {name: np.array([each[name] for each in found], float) for name in found[0]}, n_resamples - len(found)
    )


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


def _reordered(model: Any, order: Array) -> dict[str, Array]:
    tied = getattr(model, "covariance_type", None) == "tied"
    values = {name.removesuffix("_"): np.asarray(getattr(model, name)) for name in PARAMETERS if hasattr(model, name)}
    return {
        name: value if not value.ndim or (tied and name == "covariances") else value[order]
        for name, value in values.items()
    }

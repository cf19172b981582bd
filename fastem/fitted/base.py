"""What every fitted mixture can say."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from ..components.batches import Array, Named
from ..components.prior import Prior
from ..models.mixture import MixtureModel
from ..sources.source import Rows, Source
from ..sources.validation import Given, InputRules
from .univariate import Univariate

Sampler = Callable[[int, int, np.random.Generator], Array]  # (component, n_samples, rng)


class Statistics(NamedTuple):
    """Sums over the rows, each weighted by its responsibility."""

    counts: Array  # (k,)
    sums: Array  # (k, d)
    squares: Array | None  # about zero


class Fitted(ABC):
    """A snapshot of an estimator's `attributes` and settings. `name` is its class's, and `rules` say what it takes."""

    main = "means_"  # the attribute (k, d) that sets the shapes of the others

    def __init__(self, name: str, attributes: Mapping[str, Any], rules: InputRules) -> None:
        if self.main not in attributes:
            raise NotFittedError(f"This {name} has no parameters yet: call fit first.")
        self.name = name
        self.attributes = dict(attributes)
        self.rules = rules
        self.recorded = attributes.get("fitted_settings_", {})
        shape = np.shape(attributes[self.main])
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"{self.main} must have a row for each component, but has shape {shape}.")
        self.k, self.d = shape
        self.weights = self.array("weights_", (self.k,))
        if not self.weights.min() >= 0:
            raise ValueError("weights_ must not be negative or NaN.")

    @cached_property
    def means(self) -> Array:
        return self.array("means_", (self.k, self.d))

    def updated(self, attributes: Mapping[str, Any]) -> Self:
        return type(self)(self.name, self.attributes | dict(attributes), self.rules)

    def array(self, name: str, *shapes: tuple[int, ...]) -> Array:
        """A public attribute that has one of these shapes."""
        if name not in self.attributes:
            raise ValueError(f"This {self.name} has {self.main} but no {name}. Set all its parameters, or none.")
        values = np.asarray(self.attributes[name], float)
        if values.shape not in shapes:
            raise ValueError(
                f"{name} has shape {values.shape}, but {self.main} of shape {self.k, self.d} and the settings "
                f"need {shapes[0]}."
            )
        return values

    def setting(self, name: str) -> Any:
        """A setting as it was for the fit, which `set_params` cannot reach."""
        return self.recorded[name] if name in self.recorded else self.attributes[name]

    def settings(self) -> dict[str, Any]:
        """Those that give the attributes their meaning."""
        recorded = {name: value for name, value in self.recorded.items() if name in self.attributes}
        return recorded | {"n_components": self.k}

    @property
    def was_fitted(self) -> bool:
        """Or else its parameters were set by hand."""
        return "n_samples_seen_" in self.attributes

    @property
    def is_float32(self) -> bool:
        return getattr(self.attributes[self.main], "dtype", None) == np.float32

    @property
    def width(self) -> int:
        """The columns of its data."""
        return self.d

    @property
    def has_noise(self) -> bool:
        return "noise_weight_" in self.attributes

    @property
    def n_outcomes(self) -> int:
        """The columns of its probabilities."""
        return self.k + self.has_noise

    def require_no_noise(self, purpose: str) -> None:
        if self.has_noise:
            raise ValueError(f"{purpose} is not defined for a mixture with noise, whose density has no bounds.")

    @abstractmethod
    def evaluate(self, rows: Rows, want: int) -> Array:
        """One of the sweep's results for each row."""

    def statistics(self, source: Source | None) -> Statistics:
        """None is no rows."""
        raise ValueError(f"{self.name} has no statistics, since sums and squares do not suffice to fit it.")

    def univariate(self) -> Univariate:
        """The distribution of its first column."""
        raise ValueError(f"cdf and ppf are not known for a {self.name}.")

    @abstractmethod
    def sample(self, n_samples: int, rng: np.random.Generator, arrays: Given) -> tuple[Any, Array]:
        """New rows as the user would hold them, and their components."""

    def _grouped_sample(self, draw: Sampler, n_samples: int, rng: np.random.Generator) -> tuple[Array, Array]:
        counts = rng.multinomial(n_samples, self.weights / self.weights.sum())
        rows = np.concatenate([draw(k, count, rng) for k, count in enumerate(counts) if count])
        return rows, np.arange(self.k).repeat(counts)

    def resample(self, rows: Rows, rng: np.random.Generator) -> tuple[Any, Named]:
        """X and its arrays, drawn anew, with cells missing where these rows have them."""
        x = rng.permutation(self.sample(rows.summary.n_rows, rng, {})[0])
        return np.where(np.isnan(rows.matrix()), np.nan, x) if rows.summary.has_missing else x, {}

    def profiles(self) -> dict[str, Array] | None:
        """For a summary that has a column for each component: the label of each row, and its numbers."""
        return None

    @abstractmethod
    def parameters(self, model: MixtureModel) -> Named:
        """As a batch of one, for a model that goes on from here."""

    def prior(self, model: MixtureModel, sample_size: Array) -> Prior | None:
        """The prior of the fit, for data sets of these sizes."""
        if not np.any(self.attributes.get("pseudo_rows_", 0)):
            return None
        shrinkage = np.array([self.attributes["shrinkage_"]])
        support = self.array("pseudo_rows_", (self.k,))[None]
        prior = Prior(shrinkage, support, self.attributes["shrinkage_targets_"][None], np.ones(1))
        return prior.take(np.zeros(len(sample_size), int))._replace(sample_size=sample_size)

    def require_continuable(self) -> None:
        """That the estimator's present settings can go on from these parameters."""
        self._require_unchanged("n_components", self.k)

    def _require_unchanged(self, name: str, fitted: Any) -> None:
        asked = self.attributes[name]
        if fitted != asked:
            raise ValueError(
                f"warm_start and partial_fit cannot change {name} from {fitted!r} to {asked!r}. "
                "Fit anew, without warm_start."
            )

    def is_same_problem(self, fingerprint: Array, shrinkage: float | None) -> bool:
        """Whether a warm start goes on with the last fit's objective: the same data, and the same shrinkage."""
        is_same_data = np.allclose(fingerprint, self.attributes.get("data_fingerprint_", np.nan), rtol=1e-12, atol=0)
        return bool(is_same_data) and self.recorded.get("asked_shrinkage", shrinkage) == shrinkage

    def estimates(self, order: Array) -> dict[str, Array]:
        """The parameters in their public shapes, with the components in this order."""
        return {"weights": self.weights[order], "means": self.means[order]}

    def column_names(self, most: int | None = None) -> list[str]:
        """Those of the columns of its `main` attribute."""
        names = self.attributes.get("feature_names_in_", ())
        if len(names) == self.d:
            return [str(name) for name in names[:most]]
        return [f"x{j}" for j in range(self.d)[:most]]

    def description(self) -> str:
        return f"{self.k} components, {self.d} columns"

    def leading_columns(self) -> dict[str, Array]:
        """The first columns of a summary's table, with a number for each component."""
        return {"weight": self.weights}

"""Fitted mixtures with means and covariances."""

import functools
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import check_settings, one_of
from ..components.batches import EMPTY, FIRST_SET, Array, Named, per_component
from ..components.forms import MATRICES
from ..components.normals import Normals
from ..components.structure import CODES, NAMES, ONE_COLUMN_CODES, Structure
from ..components.student import Student, StudentNormals
from ..components.variational import Confidence, Variational
from ..kernels import sweep
from ..kernels.job import FLOAT32, FLOAT64, Job
from ..limits import require_room
from ..models.mixing import Dirichlet, StickBreaking
from ..models.mixture import MixtureModel
from ..models.noise import require_complete
from ..sources.source import DataSummary, Rows, Source
from ..sources.validation import Given, grouped_by_pattern
from .base import Fitted, Sampler, Statistics
from .univariate import Univariate

COVARIANCE_TYPES = one_of(*NAMES, *CODES, *ONE_COLUMN_CODES)
_above_diagonal = functools.lru_cache(16)(functools.partial(np.triu_indices, k=1))


def checksums(precisions_cholesky: Array) -> Array:
    """For a batch. A fit records its own, to tell later whether a user has replaced the attribute."""
    return precisions_cholesky.reshape(len(precisions_cholesky), -1).sum(axis=1, dtype=float)


def normal_sampler(structure: Structure, means: Array, covariances: Array) -> Sampler:
    """For one mixture, with its covariances in the inner shape."""
    is_diagonal = structure.diagonal
    roots = np.sqrt(covariances) if is_diagonal else np.linalg.cholesky(covariances).swapaxes(1, 2)

    def draw(k: int, count: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((count, structure.d))
        rows = noise * roots[k] if is_diagonal else noise @ roots[0 if structure.tied else k]
        rows += means[k]
        return rows

    return draw


class FittedElliptical(Fitted):
    @abstractmethod
    def variances(self) -> Array:
        """(k, d), whatever the covariance type."""

    @abstractmethod
    def covariances_between(self, rows: Any, columns: Any) -> Array:
        """This block of each covariance matrix, or of the one that is tied: (k or 1, rows, columns)."""

    @abstractmethod
    def normals(self, want: int) -> Normals:
        """The components that give this result of the sweep."""

    def evaluate(self, rows: Rows, want: int) -> Array:
        normals = self.normals(want)
        if not rows.summary.has_missing or normals.structure.diagonal:
            return rows.evaluate(self._job(normals, rows.summary), want)[0]
        require_room(self.k, self.d, normals.structure.n_numbers(has_missing=True))
        grouped, order = grouped_by_pattern(rows)
        found = grouped.evaluate(self._job(normals, rows.summary), want)[0]
        results = np.empty_like(found)
        results[order] = found
        return results

    def _job(self, normals: Normals, summary: DataSummary) -> Job:
        precision = FLOAT64
        # The least magnitude spares a row's precision from depending on the size of ordinary neighbours.
        if summary.dtype == FLOAT32 and self.is_float32 and normals.suit_float32(max(summary.magnitude, 1e4)):
            precision = FLOAT32
        job = normals.job(FIRST_SET, summary, precision)
        if not self.has_noise:
            return job
        require_complete(summary)
        return job.with_noise(np.log(self.noise_weight) + self.array("noise_log_density_", ()))

    @property
    def noise_weight(self) -> Array:
        """(1, 1), and above 0."""
        return np.full((1, 1), max(self.array("noise_weight_", ()), EMPTY))

    @abstractmethod
    def _sampler(self) -> Sampler: ...

    def sample(self, n_samples: int, rng: np.random.Generator, arrays: Given) -> tuple[Array, Array]:
        self.require_no_noise("sample")
        return self._grouped_sample(self._sampler(), n_samples, rng)

    def univariate(self) -> Univariate:
        normals = self.normals(sweep.SCORES)
        return Univariate(np.exp(normals.log_weights[0]), normals.of_column(0).distributions())

    def _statistics(self, normals: Normals, source: Source | None) -> Statistics:
        """With the squares in the inner shape of these components."""
        if source is None:
            return Statistics(np.zeros(self.k), np.zeros(self.means.shape), np.zeros(normals.structure.shape))
        job = self._job(normals, source.summary)
        moments = job.read(source.sweep(job))[1]
        total = source.summary.totals[0]
        counts = moments["counts"] * total
        means = moments["means"].astype(float)
        if normals.structure.tied:
            squares = moments["scatter"] * total + MATRICES.pooled_squares(means, counts)
        else:
            squares = moments["scatter"] + normals.form.squares(means)
            squares *= per_component(counts, squares)
        return Statistics(counts[0], counts[0, :, None] * means[0], squares[0])


class FittedGaussian(FittedElliptical):
    @cached_property
    def structure(self) -> Structure:
        """That of the attributes. A new `covariance_type` applies to them only if they too were set by hand."""
        name = self.setting("covariance_type")
        asked = self.attributes["covariance_type"]
        if name != asked:
            checksum = checksums(np.asarray(self.attributes.get("precisions_cholesky_", np.nan))[None])[0]
            name = name if np.isclose(checksum, self.recorded["checksum"], rtol=1e-12, atol=0) else asked
        check_settings({"covariance_type": name}, {"covariance_type": COVARIANCE_TYPES})
        return Structure.named(name, self.k, self.d)

    def _inner(self, name: str) -> Array:
        return self.structure.from_public(self.array(name, self.structure.public_shape))[None]

    @cached_property
    def covariances(self) -> Array:
        """In the inner shape, as a batch of one."""
        return self._inner("covariances_")

    @cached_property
    def factors(self) -> Array:
        """The whitening factors, likewise."""
        if self.structure.diagonal:
            return self._inner("precisions_cholesky_")
        factors = self._inner("precisions_cholesky_").swapaxes(2, 3)
        if factors[..., *_above_diagonal(self.d)].any():  # set by hand, from some other root of the precision
            factors = np.linalg.qr(factors[..., ::-1]).R[..., ::-1, ::-1]
            factors = factors * np.sign(MATRICES.diagonals(factors))[..., None]
        return factors

    def variances(self) -> Array:
        return np.broadcast_to(self.structure.form.diagonals(self.covariances)[0], self.means.shape)

    def covariances_between(self, rows: Any, columns: Any) -> Array:
        rows = np.asarray(rows)[:, None]
        if self.structure.diagonal:
            return self.covariances[0][:, rows] * (rows == columns)
        return self.covariances[0][:, rows, columns]

    def normals(self, want: int) -> Normals:
        weights = self.weights[None]
        return Normals(self.structure.unconstrained(), weights, np.log(weights), self.means[None], self.factors)

    def statistics(self, source: Source | None) -> Statistics:
        structure = self.structure
        normals = self.normals(sweep.PROBABILITIES)
        if structure.name not in NAMES:  # their public covariances are a matrix each, whatever they hold
            factors = MATRICES.from_diagonals(normals.factors) if structure.diagonal and self.d > 1 else normals.factors
            full = Structure.named("full", self.k, self.d)
            normals = Normals(full, normals.weights, normals.log_weights, normals.means, factors)
        counts, sums, squares = self._statistics(normals, source)
        assert squares is not None
        if structure.name in ("tied", "spherical"):
            squares = squares.sum(axis=0 if structure.name == "tied" else 1)
        return Statistics(counts, sums, squares.reshape(structure.public_shape))

    def _sampler(self) -> Sampler:
        return normal_sampler(self.structure, self.means, self.covariances[0])

    def parameters(self, model: MixtureModel) -> Named:
        weights = self.weights[None]
        mixing = model.mixing.first(weights)
        if self.has_noise:
            mixing = {"weights": weights / weights.sum(), "noise_weight": self.noise_weight}
        return mixing | {"means": self.means[None], "covariances": self.covariances}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"covariance_type": self.structure.name}

    def require_continuable(self) -> None:
        super().require_continuable()
        asked = self.attributes["covariance_type"]
        if Structure.named(asked, self.k, self.d).shape != self.covariances.shape[1:]:
            self._require_unchanged("covariance_type", self.structure.name)

    def description(self) -> str:
        return f"{super().description()}, {self.structure.name} covariances"

    def is_same_problem(self, fingerprint: Array, shrinkage: float | None) -> bool:
        is_same_type = self.setting("covariance_type") == self.attributes["covariance_type"]
        is_same_noise = self.recorded.get("noise", False) == self.attributes.get("noise", False)
        return is_same_type and is_same_noise and super().is_same_problem(fingerprint, shrinkage)

    def estimates(self, order: Array) -> dict[str, Array]:
        noise = {"noise_weight": self.array("noise_weight_", ())} if self.has_noise else {}
        return super().estimates(order) | {"covariances": self._in_order("covariances_", order)} | noise

    def _in_order(self, name: str, order: Array) -> Array:
        values = np.asarray(self.attributes[name])
        return values if self.structure.name == "tied" else values[order]


class FittedStudent(FittedGaussian):
    @property
    def dof(self) -> Array:
        return self.array("degrees_of_freedom_", (self.k,))

    def normals(self, want: int) -> Normals:
        return StudentNormals(super().normals(want), self.dof[None])

    statistics = Fitted.statistics

    def _sampler(self) -> Sampler:
        gaussian = super()._sampler()

        def draw(k: int, count: int, rng: np.random.Generator) -> Array:
            deviations = gaussian(k, count, rng) - self.means[k]
            return self.means[k] + deviations * np.sqrt(self.dof[k] / rng.chisquare(self.dof[k], (count, 1)))

        return draw

    def parameters(self, model: MixtureModel) -> Named:
        assert isinstance(model.components, Student)
        dof = self.dof if model.components.fits_dof else model.components.first_dof
        return super().parameters(model) | {"dof": dof[None]}

    def estimates(self, order: Array) -> dict[str, Array]:
        return super().estimates(order) | {"degrees_of_freedom": self.dof[order]}

    def leading_columns(self) -> dict[str, Array]:
        return super().leading_columns() | {"degrees of freedom": self.dof}


class FittedPosterior(FittedGaussian):
    def normals(self, want: int) -> Normals:
        """Scores come from the posterior predictive density, and responsibilities from the expected log joint."""
        k = self.k
        posterior = tuple(self.array("weight_concentration_", (k,), (2, k)).reshape(-1, 1, k))
        mixing = Dirichlet if len(posterior) == 1 else StickBreaking
        dof = np.full((1, k), self.array("degrees_of_freedom_", (k,), ()))
        confidence = Confidence(self.array("mean_precision_", (k,))[None], dof)
        normals = super().normals(want)
        if want == sweep.SCORES:
            normals.log_weights = np.log(mixing.expected_weights(posterior))
            return confidence.predictive(normals, self.structure)
        normals.log_weights = mixing.expected_log_weights(posterior) + confidence.log_density_offsets(self.d)
        return normals

    def parameters(self, model: MixtureModel) -> Named:
        assert isinstance(model.components, Variational)
        prior = self.attributes.get("mean_precision_prior_", model.components.normal_wishart.mean_precision)
        rows = np.maximum(self.array("mean_precision_", (self.k,)) - prior, 0)
        return super().parameters(model) | {"weights": rows[None] / rows.sum()}

    def estimates(self, order: Array) -> dict[str, Array]:
        return super().estimates(order) | {"degrees_of_freedom": self._in_order("degrees_of_freedom_", order)}

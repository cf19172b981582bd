"""What the estimators with means and covariances share."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..families.columns import Columns, measure_columns
from ..families.family import FIRST_SET, Array, diagonals
from ..families.floor import RIDGE
from ..families.normals import FLOAT32, FLOAT64, Normals, factorise
from ..families.structure import CODES, NAMES, ONE_COLUMN_CODES, Structure
from ..kernels.kernel import Components
from ..kernels.launch import Job
from ..sources.source import Rows, Source, Summary
from ..sources.validation import Rules
from .fitting import Fitting
from .limits import require_room
from .parameters import NOT_NEGATIVE, Allowed, as_definite, as_distribution, as_parameter, inverted, one_of

_NOT_IN_SKLEARN = "auto", "race", *CODES, *ONE_COLUMN_CODES
_last_job: tuple[Any, Job] | None = None
_upper = functools.lru_cache(16)(functools.partial(np.triu_indices, k=1))


class Elliptical(Fitting):
    covariance_type: str
    reg_covar: float | str
    covariances_: Array
    precisions_cholesky_: Array
    reg_covar_: Array
    resolutions_: Array

    _density_attributes: ClassVar[tuple[str, ...]] = "weights_", "means_", "precisions_cholesky_"
    _allowed: ClassVar[dict[str, Allowed]] = Fitting._allowed | {
        "covariance_type": one_of(*NAMES),
        "reg_covar": one_of("auto") | NOT_NEGATIVE,
    }

    def _rules(self) -> Rules:
        return Rules(
            gaps_advice="Only GaussianMixture(missing='marginalize') takes missing values.", n_jobs=self.n_jobs
        )

    def _structure(self) -> Structure:
        structure = Structure.named(self.covariance_type, *np.shape(self.means_))
        if np.shape(self.precisions_cholesky_) != structure.public_shape:
            raise ValueError(
                f"precisions_cholesky_ has shape {np.shape(self.precisions_cholesky_)}, but "
                f"covariance_type={self.covariance_type!r} needs {structure.public_shape}."
            )
        if np.shape(self.weights_) != (structure.k,):
            raise ValueError(f"weights_ has shape {np.shape(self.weights_)}, but means_ has {structure.k} rows.")
        return structure

    def _settings(self, source: Source, continuing: bool) -> tuple[Structure, Columns, float | None]:
        """The arguments of a Gaussian family."""
        k, d = int(self.n_components), source.summary.n_features
        structure = Structure.named(self.covariance_type, k, d)
        require_room(k, d, k * d * d if source.summary.has_gaps else math.prod(structure.shape))
        if continuing and "reg_covar_" in vars(self):
            scales = np.sqrt(self.reg_covar_ / RIDGE + (self.reg_covar_ == 0))
            parts = self._parameters()[1][0, 0], scales, self.resolutions_
            columns = Columns(*(np.tile(part, (len(source.summary.totals), 1)) for part in parts))
        else:
            columns = measure_columns(source, k)
        reg_covar = None if isinstance(self.reg_covar, str) else self.reg_covar
        return structure, columns, reg_covar

    def _initial_values(self: Any, structure: Structure) -> dict[str, Array]:
        given = {}
        if self.weights_init is not None:
            given["weights"] = as_distribution(self.weights_init, "weights_init", (structure.k,))
        if self.means_init is not None:
            given["means"] = as_parameter(self.means_init, "means_init", (structure.k, structure.d))
        if self.precisions_init is not None:
            given["covariances"] = inverted(as_definite(self.precisions_init, "precisions_init", structure))
        return given

    def _factors(self) -> Array:
        """The whitening factors, as a batch of one."""
        factors = self._structure().from_public(np.asarray(self.precisions_cholesky_, float))[None]
        if factors.ndim == 3:
            return factors
        factors = factors.swapaxes(2, 3)
        if factors[..., *_upper(factors.shape[3])].any():  # set by hand, from some other root of the precision
            factors = np.linalg.qr(factors[..., ::-1]).R[..., ::-1, ::-1]
            factors = factors * np.sign(diagonals(factors))[..., None]
        return factors

    def _parameters(self) -> tuple[Array, Array, Array]:
        """Weights, means and covariances, as a batch of one."""
        covariances = self._structure().from_public(np.asarray(self.covariances_, float))
        return np.asarray(self.weights_, float)[None], np.asarray(self.means_, float)[None], covariances[None]

    def _matrices(self) -> Array:
        """The covariances as (k, d, d), whatever their type."""
        structure = self._structure()
        return structure._replace(name=structure.code).to_public(self._parameters()[2])[0]

    def _normals(self, want: int) -> Normals:
        return Normals(
            np.asarray(self.weights_, float)[None], np.asarray(self.means_, float)[None], self._factors(), 1.0
        )

    def _evaluate(self, rows: Rows, want: int) -> Array:
        return rows.evaluate(self._job(rows.summary, want), want)[0]

    def _job(self, summary: Summary, want: int) -> Job:
        """Preparing a job costs more than one row does, so the last is kept for as long as its inputs are the same."""
        global _last_job
        narrow = summary.dtype == FLOAT32 and getattr(self.means_, "dtype", None) == FLOAT32
        if narrow:
            summary = summary._replace(magnitude=max(summary.magnitude, 1e4))
        arrays = [np.asarray(getattr(self, name), float) for name in self._density_attributes]
        key = type(self), self.covariance_type, want, summary.has_gaps, narrow and summary.magnitude
        inputs, last = (key, [(values.shape, values.tobytes()) for values in arrays]), _last_job
        if last is None or last[0] != inputs:
            job = self._normals(want).job(FIRST_SET, summary, None if narrow else FLOAT64)
            last = inputs, job._replace(components=Components(*(values.copy() for values in job.components)))
            _last_job = last if job.components.factors.size < 2**18 else None
        return last[1]

    @staticmethod
    def _public(structure: Structure, weights: Array, means: Array, covariances: Array) -> dict[str, Any]:
        factors = factorise(covariances)[0]
        roots = factors if structure.diagonal else factors.swapaxes(2, 3)
        return {
            "weights_": weights,
            "means_": means,
            "covariances_": structure.to_public(covariances),
            "precisions_": structure.to_public(roots * factors if structure.diagonal else roots @ factors),
            "precisions_cholesky_": structure.to_public(roots),
        }

    def _attributes(self, family: Any, points: Array, sets: Array, source: Source) -> dict[str, Any]:
        weights, means, covariances, *_ = family.unpack(points)
        found, summary = self._public(family.structure, weights, means, covariances), source.summary
        if summary.dtype == FLOAT32 and Normals(weights, means, *factorise(covariances)).suit_float32(
            summary.magnitude
        ):
            found = {name: values.astype(FLOAT32) for name, values in found.items()}
        return found | {"reg_covar_": family.floor.ridge[sets, 0], "resolutions_": family.floor.resolutions[sets]}

    def _as_plain(self, plain_class: Any) -> Any:
        """A scikit-learn model with copies of our attributes. Settings that it lacks fall back to its defaults."""
        self._require_fitted()
        plain, ours = plain_class(), copy.deepcopy(vars(self))
        for name in plain.get_params():
            value = ours[name]
            if not isinstance(value, np.random.Generator) and not (isinstance(value, str) and value in _NOT_IN_SKLEARN):
                setattr(plain, name, value)
        plain.__dict__.update({name: value for name, value in ours.items() if name.endswith("_")})
        if isinstance(self.reg_covar, str) and hasattr(self, "reg_covar_"):
            plain.reg_covar = float(self.reg_covar_.min())
        return plain

    def _sampler(self) -> Callable[[int, int, np.random.Generator], Array]:
        _, (means,), (covariances,) = self._parameters()
        roots = np.sqrt(covariances) if covariances.ndim == 2 else np.linalg.cholesky(covariances).swapaxes(1, 2)

        def draw(k: int, count: int, rng: np.random.Generator) -> Array:
            noise = rng.standard_normal((count, means.shape[1]))
            rows = noise * roots[k] if roots.ndim == 2 else noise @ roots[k % len(roots)]
            rows += means[k]
            return rows

        return draw

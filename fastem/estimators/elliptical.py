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
from ..sources.source import DataSummary, Rows, Source
from ..sources.validation import InputRules
from .fitting import Fitting
from .limits import require_room
from .parameters import (
    NOT_NEGATIVE,
    Allowed,
    as_definite,
    as_distribution,
    as_parameter,
    check_settings,
    inverted,
    one_of,
)

_NOT_IN_SKLEARN = "auto", "race", *CODES, *ONE_COLUMN_CODES
_last_job: tuple[Any, Job] | None = None
_upper = functools.lru_cache(16)(functools.partial(np.triu_indices, k=1))


def _checksums(batch: Array) -> Array:
    return batch.reshape(len(batch), -1).sum(axis=1, dtype=float)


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

    def _input_rules(self) -> InputRules:
        return InputRules(n_jobs=self.n_jobs)

    def _record(self, attributes: dict[str, Any], source: Source) -> dict[str, Any]:
        return super()._record(attributes, source) | self._covariance_record(attributes)

    def _covariance_record(self, attributes: dict[str, Any]) -> dict[str, Any]:
        return {"covariance_type": self.covariance_type, "checksum": _checksums(attributes["precisions_cholesky_"])}

    def _structure(self) -> Structure:
        """That of the attributes. A new `covariance_type` applies to them only if they too were set by hand."""
        name = self._as_fitted("covariance_type")
        if name != self.covariance_type:
            checksum = _checksums(np.asarray(self.precisions_cholesky_)[None])[0]
            name = name if np.isclose(checksum, self._as_fitted("checksum"), 1e-12, 0) else self.covariance_type
        check_settings({"covariance_type": name}, {"covariance_type": self._allowed["covariance_type"]})
        return Structure.named(name, *np.shape(self.means_))

    def _require_continuable(self) -> None:
        super()._require_continuable()
        old = self._structure()
        if Structure.named(self.covariance_type, old.k, old.d).shape != self._parameters()[2].shape[1:]:
            raise ValueError(
                f"warm_start and partial_fit cannot change covariance_type from {old.name!r} to "
                f"{self.covariance_type!r}. Fit anew, without warm_start."
            )

    def _restore_settings(self) -> None:
        name = self._structure().name
        super()._restore_settings()
        self.covariance_type = name

    def _is_same_problem(self, fingerprint: Array) -> bool:
        return super()._is_same_problem(fingerprint) and self._as_fitted("covariance_type") == self.covariance_type

    def _settings(self, source: Source, continuing: bool) -> tuple[Structure, Columns, float | None]:
        """The arguments of a Gaussian family."""
        k = int(self.n_components)
        d = source.summary.n_features
        structure = Structure.named(self.covariance_type, k, d)
        require_room(k, d, k * d * d if source.summary.has_missing else math.prod(structure.shape))
        reg_covar = None if isinstance(self.reg_covar, str) else self.reg_covar
        if continuing and "reg_covar_" in vars(self):
            ridge = self._attribute("reg_covar_", (d,))
            parts = (
                self._parameters()[1][0, 0],
                np.sqrt(ridge / RIDGE + (ridge == 0)),
                self._attribute("resolutions_", (d,)),
            )
            columns = Columns(*(np.tile(part, (len(source.summary.totals), 1)) for part in parts))
        else:
            columns = measure_columns(source, k, held_up=bool(reg_covar))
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
        structure = self._structure()
        factors = structure.from_public(self._attribute("precisions_cholesky_", structure.public_shape))[None]
        if factors.ndim == 3:
            return factors
        factors = factors.swapaxes(2, 3)
        if factors[..., *_upper(factors.shape[3])].any():  # set by hand, from some other root of the precision
            factors = np.linalg.qr(factors[..., ::-1]).R[..., ::-1, ::-1]
            factors = factors * np.sign(diagonals(factors))[..., None]
        return factors

    def _parameters(self) -> tuple[Array, Array, Array]:
        """Weights, means and covariances, as a batch of one."""
        structure = self._structure()
        covariances = structure.from_public(self._attribute("covariances_", structure.public_shape))
        return np.asarray(self.weights_, float)[None], np.asarray(self.means_, float)[None], covariances[None]

    def _variances(self) -> Array:
        """(k, d), whatever the covariance type."""
        _, (means,), covariances = self._parameters()
        return np.broadcast_to(diagonals(covariances)[0], means.shape)

    def _covariances_between(self, rows: Any, columns: Any) -> Array:
        """This block of each covariance matrix, or of the one that is tied: (k or 1, rows, columns)."""
        covariances = self._parameters()[2][0]
        rows = np.asarray(rows)[:, None]
        return covariances[:, rows] * (rows == columns) if covariances.ndim == 2 else covariances[:, rows, columns]

    def _normals(self, want: int) -> Normals:
        return Normals(
            np.asarray(self.weights_, float)[None], np.asarray(self.means_, float)[None], self._factors(), 1.0
        )

    def _evaluate(self, rows: Rows, want: int) -> Array:
        return rows.evaluate(self._job(rows.summary, want), want)[0]

    def _job(self, summary: DataSummary, want: int) -> Job:
        """Preparing a job costs more than one row does, so the last is kept for as long as its inputs are the same."""
        global _last_job
        if summary.has_missing:  # which make every covariance a matrix
            k, d = np.shape(self.means_)
            require_room(k, d, k * d * d)
        narrow = summary.dtype == FLOAT32 and getattr(self.means_, "dtype", None) == FLOAT32
        if narrow:
            summary = summary._replace(magnitude=max(summary.magnitude, 1e4))
        arrays = [np.asarray(getattr(self, name, ()), float) for name in self._density_attributes]
        key = (
            type(self),
            self.covariance_type,
            self._as_fitted("covariance_type"),
            want,
            summary.has_missing,
            narrow and summary.magnitude,
        )
        inputs = (key, [(values.shape, values.tobytes()) for values in arrays])
        last = _last_job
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

    def _attributes(self, family: Any, parameters: Array, set_index: Array, source: Source) -> dict[str, Any]:
        weights, means, covariances, *_ = family.unpack(parameters)
        found = self._public(family.structure, weights, means, covariances)
        summary = source.summary
        if summary.dtype == FLOAT32 and Normals(weights, means, *factorise(covariances)).suit_float32(
            summary.magnitude
        ):
            found = {name: values.astype(FLOAT32) for name, values in found.items()}
        return found | {
            "reg_covar_": family.floor.ridge[set_index, 0],
            "resolutions_": family.floor.resolutions[set_index],
        }

    def _as_plain(self, plain_class: Any) -> Any:
        """A scikit-learn model with copies of our attributes. Settings that it lacks fall back to its defaults."""
        self._require_fitted()
        as_fitted = copy.deepcopy(self)
        as_fitted._restore_settings()
        plain = plain_class()
        ours = vars(as_fitted)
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

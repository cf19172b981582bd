"""A fitted mixture of factor analysers."""

from functools import cached_property
from typing import Any

import numpy as np

from ..components.batches import Array, Named
from ..components.structure import Structure
from ..components.woodbury import FactorNormals, Woodbury
from ..kernels import sweep
from ..models.mixture import MixtureModel
from ..sources.source import PIECE_VALUES, Rows, Source
from .base import Sampler, Statistics
from .elliptical import FittedElliptical


class FittedFactors(FittedElliptical):
    @cached_property
    def loadings(self) -> Array:
        """(k, d, q)."""
        n_factors = max(1, np.atleast_1d(self.attributes.get("loadings_", 0)).shape[-1])
        return self.array("loadings_", (self.k, self.d, n_factors))

    @cached_property
    def covariances(self) -> Woodbury:
        noise = self.array("noise_variances_", self.means.shape)
        if not noise.min() > 0:
            raise ValueError("noise_variances_ must be above 0.")
        return Woodbury(np.ascontiguousarray(self.loadings.swapaxes(1, 2))[None], noise[None])

    @property
    def n_factors(self) -> int:
        return self.loadings.shape[2]

    def description(self) -> str:
        return f"{super().description()}, {self.n_factors} factors, {self.setting('noise_type')} noise"

    def variances(self) -> Array:
        return self.covariances.variances[0]

    def covariances_between(self, rows: Any, columns: Any) -> Array:
        noise = self.covariances.noise[0][:, rows, None] * np.equal.outer(rows, columns)
        return self.loadings[:, rows] @ self.loadings[:, columns].swapaxes(1, 2) + noise

    def normals(self, want: int) -> FactorNormals:
        weights = self.weights[None]
        structure = Structure.named("diag", self.k, self.d)
        return FactorNormals(structure, weights, np.log(weights), self.means[None], self.covariances)

    def statistics(self, source: Source | None) -> Statistics:
        return self._statistics(self.normals(sweep.PROBABILITIES), source)

    def factors_of(self, rows: Rows) -> Array:
        """The mean of each row's factors, under its best component."""
        x = rows.matrix()
        labels = self.evaluate(rows, sweep.LABELS)
        (regressions,) = self.covariances.regressions()
        factors = np.empty((len(x), self.n_factors), x.dtype if self.is_float32 else float)
        for k, members in enumerate(np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])):
            for picks in np.array_split(members, 1 + len(members) * self.d // PIECE_VALUES):
                factors[picks] = (x[picks] - self.means[k]) @ regressions[k].T
        return factors

    def _sampler(self) -> Sampler:
        scales = np.sqrt(self.covariances.noise[0])

        def draw(k: int, count: int, rng: np.random.Generator) -> Array:
            rows = rng.standard_normal((count, self.n_factors)) @ self.loadings[k].T
            rows += rng.standard_normal((count, self.d)) * scales[k]
            rows += self.means[k]
            return rows

        return draw

    def parameters(self, model: MixtureModel) -> Named:
        return {
            "weights": self.weights[None],
            "means": self.means[None],
            "loadings": self.covariances.loadings,
            "noise_variances": self.covariances.noise,
        }

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"n_factors": self.n_factors}

    def require_continuable(self) -> None:
        super().require_continuable()
        self._require_unchanged("n_factors", self.n_factors)
        self._require_unchanged("noise_type", self.setting("noise_type"))

    def estimates(self, order: Array) -> dict[str, Array]:
        noise = self.covariances.noise[0]
        return super().estimates(order) | {"loadings": self.loadings[order], "noise_variances": noise[order]}

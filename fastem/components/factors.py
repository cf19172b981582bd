"""Factor analysers (Ghahramani and Hinton, 1996): Gaussians whose columns are related only through a few factors."""

import copy
from typing import Self

import numpy as np

from ..kernels.job import Job
from ..sources.source import DataSummary, Rows, Sweepable
from .base import Components
from .batches import Array, Named, blended_counts, shares_of
from .columns import Columns
from .floor import Floor
from .gaussian import Gaussian
from .normals import SINGULAR
from .principal import PRINCIPAL, principal_coordinates
from .prior import Prior, support_for
from .shrinkage import CovarianceShrinkage
from .spikes import find_spikes
from .structure import Structure
from .woodbury import FactorNormals, Woodbury, column_squares

POWER_STEPS = 3  # of EM on labelled rows, which turn random loadings towards their cluster's widest directions
SPARE_FACTORS = 4  # in those steps, so that they can tell apart directions of nearly equal width


def _covariances(parameters: Named) -> Woodbury:
    return Woodbury(parameters["loadings"], parameters["noise_variances"])


def _without_factors(parameters: Named) -> Named:
    """Views, under the names that a diagonal Gaussian uses."""
    return parameters | {"covariances": parameters["noise_variances"]}


class FactorShrinkage(CovarianceShrinkage):
    """The pseudo-rows have the pooled variances, and no correlation."""

    def __init__(self, structure: Structure, floor: Floor, n_factors: int) -> None:
        super().__init__(structure, structure.form, floor)
        self.n_factors = n_factors

    def pseudo_likelihood(self, parameters: Named, prior: Prior) -> Array:
        return -(prior.shares() * _covariances(parameters).cross_entropies(prior.targets)).sum(axis=1)

    def _support(self, rows: Array) -> Array:
        """Each factor can fit one more row perfectly."""
        return support_for(rows, self.n_factors + 2)


class Factors(Components):
    """The parameters are "means", "loadings" (k, q, d) and "noise_variances". `structure` is that of the noise.

    The statistics are those of a diagonal Gaussian, and the kernel's "cross", which holds only for these parameters.
    """

    def __init__(self, structure: Structure, columns: Columns, reg_covar: float | None, n_factors: int) -> None:
        k = structure.k
        d = structure.d
        super().__init__(k, d, {"means": (k, d), "loadings": (k, n_factors, d), "noise_variances": (k, d)})
        self.structure = structure
        self.columns = columns
        self.n_factors = n_factors
        self._set_diagonal(Gaussian(structure, columns, reg_covar))

    def _set_diagonal(self, diagonal: Gaussian) -> None:
        self.diagonal = diagonal
        self.floor = diagonal.floor
        self.shrinkage = FactorShrinkage(self.structure, self.floor, self.n_factors)

    def with_automatic_floor(self) -> Self:
        components = copy.copy(self)
        components._set_diagonal(self.diagonal.with_automatic_floor())
        return components

    def _normals(self, parameters: Named, log_weights: Array) -> FactorNormals:
        weights = parameters["weights"]
        return FactorNormals(self.structure, weights, log_weights, parameters["means"], _covariances(parameters))

    def job(self, parameters: Named, log_weights: Array, set_index: Array, summary: DataSummary) -> Job:
        return self._normals(parameters, log_weights).job(set_index, summary)

    def expect(
        self, source: Sweepable, parameters: Named, log_weights: Array, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        normals = self._normals(parameters, log_weights)
        normals.log_weights = log_weights - self._penalties(normals.covariances, set_index)
        likelihood, moments = normals.expect(source, set_index, self.floor.ridge[set_index])
        if prior is not None:
            likelihood = likelihood - (prior.shares() * normals.covariances.cross_entropies(prior.targets)).sum(axis=1)
        return likelihood, moments

    def _penalties(self, covariances: Woodbury, set_index: Array) -> Array | float:
        if not self.floor.automatic:
            return 0.0
        return self.floor.penalties(np.sqrt(covariances.precision_diagonals), set_index)

    def is_penalised(self, parameters: Named, set_index: Array) -> bool:
        return bool(np.any(self._penalties(_covariances(parameters), set_index)))

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        shares = statistics["shares"]
        old = _covariances(parameters)
        ridge = self.floor.ridge[set_index]

        # The rows' covariance gains a diagonal, from the ridge and any pseudo-rows.
        pull = self._pull(shares, prior)
        added = ridge if prior is None else (1 - pull) * ridge + pull * prior.targets
        cross = old.projections * added[:, :, None]
        cross += (1 - pull[..., None]) * statistics["cross"]
        loadings, noise = old.refitted((1 - pull) * statistics["scatter"] + added, cross)

        noise = self.floor.likeliest(np.maximum(noise, added), shares, old.noise, set_index)
        found = {"means": statistics["means"], "loadings": loadings, "noise_variances": noise}
        if not shares.all():
            found = {name: values.copy() for name, values in found.items()}
            for name, values in found.items():
                values[shares == 0] = parameters[name][shares == 0]
        return found

    @staticmethod
    def _pull(shares: Array, prior: Prior | None) -> Array:
        """The pseudo-rows' part in each covariance: (mixtures, k, 1)."""
        pseudo_shares = 0.0 if prior is None else prior.shares() * (shares > 0)
        return (pseudo_shares / (shares + pseudo_shares + 1e-300))[..., None]

    def broad(self, set_index: Array) -> Named:
        diagonal = self.diagonal.broad(set_index)
        loadings = np.zeros((len(set_index), *self.shapes["loadings"]))
        return {"means": diagonal["means"], "loadings": loadings, "noise_variances": diagonal["covariances"]}

    def coordinates(self, rows: Rows) -> Array:
        x = self.diagonal.coordinates(rows)
        return principal_coordinates(x.reshape(-1, self.d)).reshape(*x.shape[:2], -1) if self.d > PRINCIPAL else x

    def from_labels(self, rows: Sweepable, set_index: Array, given: Named) -> tuple[Array, Named]:
        moments = self.diagonal.labelled_statistics(rows, set_index)
        shares = moments["shares"]
        # With one pseudo-row, even a cluster of a single row has some noise.
        prior = self.shrinkage.prior(moments, {}, set_index, rows.summary.sample_size[set_index], None)
        prior = prior._replace(shrinkage=np.ones(len(set_index)))
        broad = self.diagonal.broad(set_index)
        diagonal = self.diagonal.maximise(moments, broad, set_index, prior)

        parameters = {"weights": shares, "means": diagonal["means"], "noise_variances": diagonal["covariances"]}
        parameters["loadings"] = self._principal_loadings(rows, parameters, set_index, prior)
        return shares, self._labelled_step(rows, parameters, set_index, prior)

    def _principal_loadings(self, rows: Sweepable, parameters: Named, set_index: Array, prior: Prior) -> Array:
        """Along each cluster's widest directions, in standard units. With the noise held, EM is a power method."""
        noise = parameters["noise_variances"]
        directions = np.random.default_rng(0).standard_normal((self.n_factors + SPARE_FACTORS, self.d))
        loadings = directions * np.sqrt(noise)[:, :, None]
        for _ in range(POWER_STEPS):
            loadings = self._labelled_step(rows, parameters | {"loadings": loadings}, set_index, prior)["loadings"]
        return Woodbury(loadings, noise).principal_loadings()[:, :, : self.n_factors]

    def _labelled_step(self, rows: Sweepable, parameters: Named, set_index: Array, prior: Prior) -> Named:
        statistics = self.expect(rows, parameters, np.log(parameters["weights"]), set_index, None)[1]
        if statistics is None:
            return parameters
        return self.maximise(statistics | {"shares": shares_of(statistics["counts"])}, parameters, set_index, prior)

    def work(self) -> float:
        return super().work() + 2 * self.k * self.n_factors * self.d

    def valid(self, parameters: Named) -> Array:
        return _covariances(parameters).inflation() < SINGULAR

    def make_feasible(self, parameters: Named, set_index: Array) -> None:
        self.diagonal.make_feasible(_without_factors(parameters), set_index)

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        self.diagonal.constrain(_without_factors(proposals), _without_factors(plain), set_index)

    def scales(self, parameters: Named, set_index: Array) -> Named:
        scales = self.diagonal.scales(_without_factors(parameters), set_index)
        means = scales["means"]
        return {"means": means, "loadings": means[:, :, None], "noise_variances": scales["covariances"]}

    def spikes(self, parameters: Named, set_index: Array, prior: Prior | None) -> Array:
        covariances = _covariances(parameters)
        flat = (covariances.precision_diagonals * self.floor.ridge[set_index]).sum(axis=2)
        return find_spikes(parameters, flat, covariances.distances)

    def blend(self, old: Named, new: Named, step: Array, parameters: Named) -> Named:
        share = blended_counts(old["counts"], new["counts"], step)[1][..., None]
        shift = np.where(share == 0, 0, new["means"] - old["means"])
        cross = new["cross"] - old["cross"]
        cross += _covariances(parameters).projected(shift) * ((1 - share) * shift)[:, :, None]
        cross *= share[..., None]
        cross += old["cross"]
        return self.diagonal.blend(old, new, step, parameters) | {"cross": cross}

    def implied(self, parameters: Named, set_index: Array, prior: Prior | None) -> Named:
        covariances = _covariances(parameters)
        statistics = self.diagonal.implied(parameters | {"covariances": covariances.variances}, set_index, prior)
        loadings = covariances.loadings / np.sqrt(1 - self._pull(parameters["weights"], prior))[..., None]
        noise = statistics["scatter"] - column_squares(loadings)
        projections = covariances.projections
        cross = (projections @ loadings.swapaxes(2, 3)) @ loadings + projections * noise[:, :, None]
        return statistics | {"cross": cross}

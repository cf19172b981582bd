"""A noise component (Banfield and Raftery, 1993): a constant density, which takes the rows that no cluster explains."""

import numpy as np

from ..components.base import Components
from ..components.batches import EMPTY, Array, Named, blended_counts
from ..components.columns import Columns
from ..components.prior import Prior
from ..components.volume import log_volumes
from ..kernels.fields import Shapes
from ..kernels.job import Job
from ..sources.less_noise import LessNoise
from ..sources.source import DataSummary, Source, Sweepable
from .mixing import Mixing

FIRST_WEIGHT = 0.1  # enough that far rows leave their clusters in the first step


def require_complete(summary: DataSummary) -> None:
    if summary.has_missing:
        raise ValueError("X has missing values, but the density of noise is defined only for whole rows.")


class Noise(Mixing):
    """The parameters gain "noise_weight", and the statistics "noise", the share of the rows that it took.

    The components' weights and statistics are those of the other rows, as if there were no more. They are mixed
    `among` themselves by another mixing. `log_densities` has the noise's for each data set.
    """

    shared = ("noise_weight",)

    def __init__(self, among: Mixing, log_densities: Array) -> None:
        self.among = among
        self.log_densities = log_densities

    def shapes(self, k: int) -> Shapes:
        return self.among.shapes(k) | {"noise_weight": (1,)}

    def first(self, shares: Array) -> Named:
        return self.among.first(shares) | {"noise_weight": np.full((len(shares), 1), FIRST_WEIGHT)}

    def log_weights(self, parameters: Named, set_index: Array) -> Array:
        return self.among.log_weights(parameters, set_index) + np.log1p(-parameters["noise_weight"])

    def job(self, job: Job, parameters: Named) -> Job:
        return job.with_noise(np.log(parameters["noise_weight"]) + self.log_densities[job.set_index, None])

    def expect(
        self, components: Components, source: Sweepable, parameters: Named, set_index: Array, prior: Prior | None
    ) -> tuple[Array, Named | None]:
        swept = LessNoise(source, lambda job: self.job(job, parameters))
        objective, statistics = super().expect(components, swept, parameters, set_index, prior)
        return objective, statistics and statistics | {"noise": swept.noise}

    def rows_in_components(self, sample_size: Array, statistics: Named) -> Array:
        return sample_size * np.maximum(1 - statistics["noise"][:, 0], EMPTY)

    def implied(self, parameters: Named) -> Named:
        return {"noise": parameters["noise_weight"]}

    def blend(self, old: Named, new: Named, step: Array) -> tuple[Named, Array]:
        noise = old["noise"] + step * (new["noise"] - old["noise"])
        return {"noise": noise}, blended_counts(1 - old["noise"], 1 - new["noise"], step)[1]

    def maximise(self, statistics: Named, parameters: Named, set_index: Array) -> Named:
        """The noise never quite empties, so that an outlier among new rows is still called one."""
        noise_weight = statistics["noise"].clip(EMPTY, 1 - EMPTY)
        return self.among.maximise(statistics, parameters, set_index) | {"noise_weight": noise_weight}

    def constrain(self, proposals: Named, plain: Named) -> None:
        self.among.constrain(proposals, plain)
        safe = plain["noise_weight"]
        np.clip(proposals["noise_weight"], 0.1 * safe, 0.9 + 0.1 * safe, out=proposals["noise_weight"])

    def scales(self, parameters: Named, set_index: Array) -> Named:
        noise_weight = super().scales({"weights": parameters["noise_weight"]}, set_index)["weights"]
        return self.among.scales(parameters, set_index) | {"noise_weight": noise_weight}


def with_noise(among: Mixing, noise: bool | float, source: Source, columns: Columns) -> Mixing:
    """The mixing for a setting of `noise`: False, True for the volume of the data, or a density."""
    if not noise:
        return among
    require_complete(source.summary)
    if isinstance(noise, bool | np.bool_):
        return Noise(among, -log_volumes(source, columns))
    return Noise(among, np.full(source.summary.n_sets, np.log(noise)))


def noise_parameters(noise: bool | float) -> int:
    """Its weight is one. A density that is measured on the data is another."""
    return bool(noise) * (2 if isinstance(noise, bool | np.bool_) else 1)

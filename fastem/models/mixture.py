"""A mixture model: some components, and a mixing."""

import numpy as np

from ..components.base import Components
from ..components.batches import Array, Named, shares_of
from ..components.prior import Prior
from ..kernels.fields import Layout
from ..kernels.job import Job
from ..sources.source import DataSummary, Rows, Source, Sweepable
from .mixing import Mixing


class MixtureModel:
    """It gives the two parts their parameters by name. To all else, those are one flat row for each mixture."""

    def __init__(self, components: Components, mixing: Mixing | None = None) -> None:
        self.components = components
        self.mixing = mixing or Mixing()
        self.shrinkage = components.shrinkage
        self.k = components.k
        self.d = components.d
        self.layout = Layout(self.mixing.shapes(self.k) | components.shapes)
        self.size = self.layout.size
        self.pack = self.layout.pack
        self.unpack = self.layout.unpack

    def weights(self, parameters: Array) -> Array:
        """A view, (mixtures, k)."""
        return self.layout.records(parameters)["weights"]

    def job(self, parameters: Array, set_index: Array, summary: DataSummary) -> Job:
        named = self.unpack(parameters)
        return self.components.job(named, self.mixing.log_weights(named, set_index), set_index, summary)

    def e_step(
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Named | None]:
        """The objective for each unit of weight, which is NaN for invalid parameters, and the statistics."""
        named = self.unpack(parameters)
        log_weights = self.mixing.log_weights(named, set_index)
        likelihood, statistics = self.components.expect(source, named, log_weights, set_index, prior)
        if statistics is None:
            return likelihood, None
        return self.mixing.objective(likelihood, statistics, log_weights, set_index), statistics

    def m_step(self, statistics: Named, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:
        named = self.unpack(parameters)
        statistics = statistics | {"shares": shares_of(statistics["counts"])}
        weights = self.mixing.maximise(statistics, named)
        return self.pack(weights | self.components.maximise(statistics, named, set_index, prior))

    def log_likelihood(self, source: Source, parameters: Array, set_index: Array) -> Array:
        """For each unit of weight, with no prior or penalty."""
        named = self.unpack(parameters)
        return self.components.log_likelihood(source, named, self.mixing.log_weights(named, set_index), set_index)

    def from_labels(self, rows: Rows, labels: Array, set_index: Array, given: Named | None = None) -> Array:
        """A start for each row of `labels`, which puts every row of data in one component."""
        shares, named = self.components.from_labels(rows.labelled(labels), set_index, given or {})
        return self.pack({"weights": shares} | named)

    def constrain(self, proposals: Array, plain: Array, set_index: Array) -> Array:
        """Extrapolated parameters, moved in place back among the legal ones."""
        named = self.unpack(proposals)
        named_plain = self.unpack(plain)
        self.mixing.constrain(named, named_plain)
        self.components.constrain(named, named_plain, set_index)
        return proposals

    def scales(self, parameters: Array) -> Array:
        named = self.unpack(parameters)
        return self.pack(self.mixing.scales(named) | self.components.scales(named))

    def feasible(self, parameters: Array, set_index: Array) -> Array:
        """Starts, moved inside any bounds that the M-step keeps to."""
        parameters = parameters.copy()
        self.components.make_feasible(self.unpack(parameters), set_index)
        return parameters

    def valid(self, parameters: Array) -> Array:
        return np.isfinite(parameters).all(axis=1) & self.components.valid(self.unpack(parameters))

    def spikes(self, parameters: Array, set_index: Array, prior: Prior | None) -> Array:
        return self.components.spikes(self.unpack(parameters), set_index, prior)

    def flaws(self, parameters: Array, spikes: Array, sizes: Array | int) -> Array:
        """How many of each fit's `sizes` components are empty or spikes. Fewer flaws beat any likelihood."""
        empty = 0 if self.mixing.is_variational else sizes - np.count_nonzero(self.weights(parameters), axis=1)
        return empty + spikes.sum(axis=1)

    def spliced(self, old: Array, new: Array, components: Array) -> Array:
        """The old parameters, but for the components of a mask (mixtures, k). Those keep their total weight."""
        named = self.unpack(old.copy())
        for name, values in self.unpack(new).items():
            if name == "weights":
                totals = (each.sum(axis=1, keepdims=True, where=components) for each in (named[name], values))
                values = values * np.divide(*totals)
            if name not in self.components.shared:
                named[name][components] = values[components]
        return self.pack(named)

    def reordered(self, parameters: Array, order: Array) -> Array:
        """The parameters with their components in a new order, (mixtures, k). What the components share stays."""
        mixture = np.arange(len(parameters))[:, None]
        named = self.unpack(parameters)
        own = {name: values[mixture, order] for name, values in named.items() if name not in self.components.shared}
        return self.pack(named | own)

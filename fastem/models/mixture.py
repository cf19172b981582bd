"""A mixture model: some components, and a mixing."""

import numpy as np

from ..components.base import Components
from ..components.batches import Array, Named, shares_of
from ..components.prior import Prior
from ..kernels import sweep
from ..kernels.fields import Layout
from ..kernels.job import Job
from ..sources.source import DataSummary, Rows, Source, Sweepable
from .mixing import Mixing

BULKY = 2**19  # parameters: a batch of such mixtures saves no time, and a step holds a dozen copies of each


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
        self.is_bulky = self.size > BULKY
        self.shared = self.mixing.shared + components.shared
        self.pack = self.layout.pack
        self.unpack = self.layout.unpack

    def weights(self, parameters: Array) -> Array:
        """A view, (mixtures, k)."""
        return self.layout.records(parameters)["weights"]

    def job(self, parameters: Array, set_index: Array, summary: DataSummary) -> Job:
        named = self.unpack(parameters)
        log_weights = self.mixing.log_weights(named, set_index)
        return self.mixing.job(self.components.job(named, log_weights, set_index, summary), named)

    def e_step(
        self, source: Sweepable, parameters: Array, set_index: Array, prior: Prior | None = None
    ) -> tuple[Array, Named | None]:
        """The objective for each unit of weight, which is NaN for invalid parameters, and the statistics."""
        return self.mixing.expect(self.components, source, self.unpack(parameters), set_index, prior)

    def m_step(self, statistics: Named, parameters: Array, set_index: Array, prior: Prior | None = None) -> Array:
        named = self.unpack(parameters)
        statistics = statistics | {"shares": shares_of(statistics["counts"])}
        weights = self.mixing.maximise(statistics, named, set_index)
        prior = prior and self._for_components(prior, statistics)
        return self.pack(weights | self.components.maximise(statistics, named, set_index, prior))

    def log_likelihood(self, source: Source, parameters: Array, set_index: Array) -> Array:
        """For each unit of weight, with no prior or penalty."""
        sums = source.sweep(self.job(parameters, set_index, source.summary), sweep.COUNTS)
        return sums[:, 0] + self.components.mean_log_bases(set_index)

    def partition(self, rows: Rows, parameters: Array, set_index: Array) -> Array:
        """Each row's best component, which is never the noise: (mixtures, rows)."""
        return rows.evaluate(self.job(parameters, set_index, rows.summary).without_noise(), sweep.LABELS)

    def from_labels(self, rows: Rows, labels: Array, set_index: Array, given: Named | None = None) -> Array:
        """A start for each row of `labels`, which puts every row of data in one component, or leaves it out by -1."""
        if self.is_bulky and len(labels) > 1:
            each = zip(labels[:, None], set_index[:, None], strict=True)
            return np.concatenate([self.from_labels(rows, *one, given) for one in each])
        labelled = self.mixing.for_start(rows.labelled(labels))
        shares, named = self.components.from_labels(labelled, set_index, given or {})
        return self.pack(self.mixing.first(shares) | named)

    def implied(self, parameters: Array, set_index: Array, prior: Prior | None) -> Named:
        """Statistics from which the M-step would give these parameters."""
        named = self.unpack(parameters)
        own = self.mixing.implied(named)
        return own | self.components.implied(named, set_index, prior and self._for_components(prior, own))

    def blend(self, old: Named, new: Named, step: Array, parameters: Array) -> Named:
        """Old statistics, moved a share `step` (mixtures, 1) of the way to new ones."""
        own, step = self.mixing.blend(old, new, step)
        return self.components.blend(old, new, step, self.unpack(parameters)) | own

    def prior(
        self, statistics: Named, parameters: Array, set_index: Array, sample_size: Array, last: Prior | None
    ) -> Prior:
        """The targets and the support that suit these statistics, with no shrinkage yet."""
        rows = self.mixing.rows_in_components(sample_size, statistics)
        prior = self.shrinkage.prior(statistics, self.unpack(parameters), set_index, rows, last)
        return prior._replace(sample_size=sample_size)

    def lacks_support(self, parameters: Array, set_index: Array, prior: Prior) -> Array:
        named = self.unpack(parameters)
        return self.shrinkage.lacks_support(named, set_index, self._for_components(prior, self.mixing.implied(named)))

    def _for_components(self, prior: Prior, statistics: Named) -> Prior:
        return prior._replace(sample_size=self.mixing.rows_in_components(prior.sample_size, statistics))

    def constrain(self, proposals: Array, plain: Array, set_index: Array) -> Array:
        """Extrapolated parameters, moved in place back among the legal ones."""
        named = self.unpack(proposals)
        named_plain = self.unpack(plain)
        self.mixing.constrain(named, named_plain)
        self.components.constrain(named, named_plain, set_index)
        return proposals

    def scales(self, parameters: Array, set_index: Array) -> Array:
        named = self.unpack(parameters)
        return self.pack(self.mixing.scales(named, set_index) | self.components.scales(named, set_index))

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
            if name not in self.shared:
                named[name][components] = values[components]
            elif name in self.mixing.relearnt:
                named[name][:] = values
        return self.pack(named)

    def reordered(self, parameters: Array, order: Array) -> Array:
        """The parameters with their components in a new order, (mixtures, k). What the components share stays."""
        mixture = np.arange(len(parameters))[:, None]
        named = self.unpack(parameters)
        own = {name: values[mixture, order] for name, values in named.items() if name not in self.shared}
        return self.pack(named | own)

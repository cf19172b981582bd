"""The groups of a table's columns that share a family. Within a latent class, every column is independent.

Each has its own parameters, statistics and kernel. Arrays are (mixtures, k, any). `targets` (mixtures, 1, any) say
what the pseudo-rows look like, and `pseudo` (mixtures, k, 1) is how many there are for each real row.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.special import digamma, gammaln, zeta

from ..kernels.categorical import Categorical
from ..kernels.cells import CountCells, NormalCells
from ..kernels.fields import Shapes
from ..kernels.kernel import Kernel
from .batches import EMPTY, Array, Named
from .distributions import RAREST
from .floor import VarianceFloor
from .principal import PRINCIPAL, principal_coordinates

ROWS_FOR_A_CATEGORY = 32  # enough to show which others it goes with
FIRST_SIZE = 2.0  # of a negative binomial: well dispersed, from which Newton's method can go either way
SMALLEST_SIZE = 1e-4  # nearly every count is then 0
POISSON_SIZE = 1e3  # times one more than the mean: the variance is then within 0.1% of a Poisson's


def _ratio(totals: Array, masses: Array, otherwise: Array | float) -> Array:
    return np.where(masses > EMPTY, totals / masses, otherwise)


def _standardised(x: Array, weights: Array) -> Array:
    """With 0 for a missing cell, and the spread of a categorical column."""
    shares = np.where(np.isnan(x), 0, weights[..., None])
    shares /= shares.sum(axis=1, keepdims=True)
    deviations = np.nan_to_num(x - np.nansum(shares * x, axis=1, keepdims=True))
    return deviations / np.sqrt(2 * (shares * deviations**2).sum(axis=1, keepdims=True) + 1e-300)


class Group(ABC):
    kernel: Kernel
    d: int  # its columns in the source
    n_targets: int

    @abstractmethod
    def shapes(self, k: int) -> Shapes: ...

    @abstractmethod
    def inputs(self, parameters: Named) -> Named:
        """For its kernel."""

    @abstractmethod
    def broad(self, k: int, set_index: Array) -> Named: ...

    @abstractmethod
    def maximise(self, statistics: Named, parameters: Named, set_index: Array, pseudo: Array, targets: Array) -> Named:
        """A column that a class has never seen keeps its parameters."""

    @abstractmethod
    def targets(self, statistics: Named, set_index: Array) -> Array: ...

    @abstractmethod
    def at_targets(self, targets: Array) -> Named:
        """The parameters that fit the pseudo-rows best."""

    @abstractmethod
    def pseudo_log_densities(self, parameters: Named, targets: Array) -> Array:
        """Terms that sum to the mean log density of the pseudo-rows, less a constant."""

    @abstractmethod
    def implied(self, parameters: Named) -> Named:
        """Statistics that these parameters would expect, with no cell missing."""

    @abstractmethod
    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None: ...

    @abstractmethod
    def scales(self, parameters: Named) -> Named:
        """For a class that has all the rows."""

    @abstractmethod
    def coordinates(self, x: Array, weights: Array) -> Array: ...


class Categories(Group):
    """The "probabilities" of all the columns' categories lie end to end."""

    def __init__(self, n_levels: Array) -> None:
        self.n_levels = n_levels
        self.starts = n_levels.cumsum() - n_levels
        self.d = len(n_levels)
        self.n_targets = int(n_levels.sum())
        self.kernel = Categorical(self.n_targets)

    def _column_sums(self, values: Array) -> Array:
        """Repeated for each of a column's categories."""
        return np.add.reduceat(values, self.starts, axis=-1).repeat(self.n_levels, axis=-1)

    def shapes(self, k: int) -> Shapes:
        return {"probabilities": (k, self.n_targets)}

    def inputs(self, parameters: Named) -> Named:
        return {"log_probabilities": np.log(np.maximum(parameters["probabilities"], RAREST))}

    def broad(self, k: int, set_index: Array) -> Named:
        return {"probabilities": np.tile(1 / self.n_levels.repeat(self.n_levels), (len(set_index), k, 1))}

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, pseudo: Array, targets: Array) -> Named:
        tallies = np.maximum(statistics["tallies"], 0) + pseudo * targets
        return {"probabilities": _ratio(tallies, self._column_sums(tallies), parameters["probabilities"])}

    def targets(self, statistics: Named, set_index: Array) -> Array:
        tallies = np.maximum(statistics["tallies"].sum(axis=1, keepdims=True), 1e-300)
        return tallies / self._column_sums(tallies)

    def at_targets(self, targets: Array) -> Named:
        return {"probabilities": targets}

    def pseudo_log_densities(self, parameters: Named, targets: Array) -> Array:
        return targets * self.inputs(parameters)["log_probabilities"]

    def implied(self, parameters: Named) -> Named:
        return {"tallies": parameters["probabilities"]}

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        probabilities = np.maximum(proposals["probabilities"], 0.1 * plain["probabilities"])
        np.divide(probabilities, self._column_sums(probabilities), out=proposals["probabilities"])

    def scales(self, parameters: Named) -> Named:
        return {"probabilities": 1 / (np.sqrt(parameters["probabilities"]) + 1e-3)}

    def coordinates(self, x: Array, weights: Array) -> Array:
        """Each category has a point, and a row is the sum of its own. A missing cell is at its column's mean."""
        n_sets, n, d = x.shape
        cells = x.astype(np.int64).ravel()
        shape = n_sets * n, self.n_targets + 1
        rows = sparse.csr_array((np.ones(len(cells)), cells, np.arange(n_sets * n + 1) * d), shape)[:, :-1]
        if self.n_targets <= PRINCIPAL:
            points = np.eye(self.n_targets)
        else:
            points = principal_coordinates(rows[:: 1 + shape[0] // (ROWS_FOR_A_CATEGORY * self.n_targets)].T)
            points /= np.linalg.norm(points, axis=0) + 1e-300
        frequencies = self.targets({"tallies": rows.sum(axis=0)[None, None]}, np.zeros(1, int))[0, 0]
        return (rows @ (points - self._column_sums(points.T * frequencies).T)).reshape(n_sets, n, -1)


class Measurements(Group):
    """Gaussian columns, with "means" and "variances". Only the variances are shrunk."""

    kernel = NormalCells()

    def __init__(self, centres: Array, floor: VarianceFloor) -> None:
        self.centres = centres
        self.floor = floor
        self.d = self.n_targets = centres.shape[1]

    def shapes(self, k: int) -> Shapes:
        return {"means": (k, self.d), "variances": (k, self.d)}

    def inputs(self, parameters: Named) -> Named:
        variances = parameters["variances"]
        normalisers = -np.log(2 * np.pi * variances) / 2
        means = parameters["means"]
        return {"means": means, "centres": means, "factors": variances**-0.5, "normalisers": normalisers}

    def broad(self, k: int, set_index: Array) -> Named:
        means = self.centres[set_index, None].repeat(k, axis=1)
        return {"means": means, "variances": np.ones(means.shape)}

    @staticmethod
    def _scatter(statistics: Named) -> Array:
        return statistics["squares"] - _ratio(statistics["deviations"] ** 2, statistics["seen"], 0)

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, pseudo: Array, targets: Array) -> Named:
        seen = statistics["seen"]
        variances = _ratio(self._scatter(statistics) + pseudo * targets, seen + pseudo, parameters["variances"])
        means = parameters["means"] + _ratio(statistics["deviations"], seen, 0)
        return {"means": means, "variances": np.maximum(variances, self.floor.least[set_index])}

    def targets(self, statistics: Named, set_index: Array) -> Array:
        scatter, seen = (each.sum(axis=1, keepdims=True) for each in (self._scatter(statistics), statistics["seen"]))
        return np.maximum(_ratio(scatter, seen, 0), self.floor.least[set_index])

    def at_targets(self, targets: Array) -> Named:
        return {"variances": targets}

    def pseudo_log_densities(self, parameters: Named, targets: Array) -> Array:
        return -(targets / parameters["variances"] + np.log(parameters["variances"])) / 2

    def implied(self, parameters: Named) -> Named:
        variances = parameters["variances"]
        return {"seen": np.ones_like(variances), "deviations": np.zeros_like(variances), "squares": variances}

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        least = np.maximum(plain["variances"] / 2, self.floor.least[set_index])
        np.maximum(proposals["variances"], least, out=proposals["variances"])

    def scales(self, parameters: Named) -> Named:
        return {"means": parameters["variances"] ** -0.5, "variances": 0.7 / parameters["variances"]}

    def coordinates(self, x: Array, weights: Array) -> Array:
        return _standardised(x, weights)


class Counts(Group):
    """Columns with "rates". The first few are negative binomial, with "log_sizes". A pseudo-row is the mean count."""

    def __init__(self, n_columns: int, n_dispersed: int) -> None:
        self.d = n_columns + 1  # the last is the log base measure
        self.n_targets = n_columns
        self.dispersed = slice(n_dispersed)
        self.kernel = CountCells(n_dispersed)

    def shapes(self, k: int) -> Shapes:
        return {"rates": (k, self.n_targets), "log_sizes": (k, self.dispersed.stop)}

    def inputs(self, parameters: Named) -> Named:
        rates = np.maximum(parameters["rates"], RAREST)
        sizes = np.exp(parameters["log_sizes"])
        natural = np.log(rates)
        normalisers = -rates
        means = rates[..., self.dispersed]
        natural[..., self.dispersed] -= np.log(sizes + means)
        normalisers[..., self.dispersed] = -sizes * np.log1p(means / sizes) - gammaln(sizes)
        return {"natural": natural, "normalisers": normalisers, "sizes": sizes}

    def broad(self, k: int, set_index: Array) -> Named:
        rates = np.ones((len(set_index), k, self.n_targets))
        return {"rates": rates, "log_sizes": np.log(FIRST_SIZE * rates[..., self.dispersed])}

    def maximise(self, statistics: Named, parameters: Named, set_index: Array, pseudo: Array, targets: Array) -> Named:
        seen = statistics["seen"] + pseudo
        rates = np.maximum(_ratio(statistics["totals"] + pseudo * targets, seen, parameters["rates"]), 0)
        log_sizes = parameters["log_sizes"]
        if log_sizes.size:
            log_sizes = log_sizes + self._size_step(statistics, np.exp(log_sizes), rates, pseudo, targets)
        return {"rates": rates, "log_sizes": self._within_range(log_sizes, rates)}

    def _size_step(self, statistics: Named, sizes: Array, rates: Array, pseudo: Array, targets: Array) -> Array:
        """Newton's, in the log size, and at most 1. Where the likelihood is not concave, it goes that far uphill."""
        seen, means, targets = (each[..., self.dispersed] for each in (statistics["seen"] + pseudo, rates, targets))
        digammas = (statistics["digammas"] + pseudo * digamma(targets + sizes)) / seen
        trigammas = (statistics["trigammas"] + pseudo * zeta(2, targets + sizes)) / seen
        slope = sizes * (digammas - digamma(sizes) - np.log1p(means / sizes))
        curvature = slope + sizes**2 * (trigammas - zeta(2, sizes)) + sizes * means / (sizes + means)
        return np.where((seen > EMPTY) & (means > RAREST), slope / np.maximum(-curvature, abs(slope) + 1e-300), 0)

    def _within_range(self, log_sizes: Array, rates: Array) -> Array:
        return np.clip(log_sizes, np.log(SMALLEST_SIZE), np.log(POISSON_SIZE * (1 + rates[..., self.dispersed])))

    def targets(self, statistics: Named, set_index: Array) -> Array:
        totals, seen = (statistics[name].sum(axis=1, keepdims=True) for name in ("totals", "seen"))
        return np.maximum(_ratio(totals, seen, 0), 0)

    def at_targets(self, targets: Array) -> Named:
        return {"rates": targets, "log_sizes": self._within_range(np.array(np.inf), targets)}

    def pseudo_log_densities(self, parameters: Named, targets: Array) -> Array:
        inputs = self.inputs(parameters)
        terms = targets * inputs["natural"] + inputs["normalisers"]
        terms[..., self.dispersed] += gammaln(targets[..., self.dispersed] + inputs["sizes"])
        return terms

    def implied(self, parameters: Named) -> Named:
        rates = parameters["rates"]
        sizes = np.exp(parameters["log_sizes"])
        digammas = digamma(sizes) + np.log1p(rates[..., self.dispersed] / sizes)
        return {"seen": np.ones_like(rates), "totals": rates, "digammas": digammas, "trigammas": np.zeros_like(sizes)}

    def constrain(self, proposals: Named, plain: Named, set_index: Array) -> None:
        np.maximum(proposals["rates"], 0.1 * plain["rates"], out=proposals["rates"])
        proposals["log_sizes"][:] = self._within_range(proposals["log_sizes"], proposals["rates"])

    def scales(self, parameters: Named) -> Named:
        rates = parameters["rates"]
        variances = rates + 1e-6
        excess = rates[..., self.dispersed] / np.exp(parameters["log_sizes"])
        variances[..., self.dispersed] *= 1 + excess
        return {"rates": variances**-0.5, "log_sizes": 0.7 * excess / (1 + excess)}

    def coordinates(self, x: Array, weights: Array) -> Array:
        return _standardised(np.sqrt(x[..., :-1]), weights)  # the root evens out their variances

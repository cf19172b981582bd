"""A batch of mixtures, packed for one pass of the sweep."""

import functools
from typing import NamedTuple

import numpy as np

from .fields import Layout, Named, Shapes
from .kernel import Kernel
from .product import Product, side_by_side
from .tiles import Array

FLOAT32: np.dtype = np.dtype(np.float32)
FLOAT64: np.dtype = np.dtype(np.float64)
_ROUNDING = {FLOAT32: 2.0**-24, FLOAT64: 2.0**-53}
NOISE_SUM, FIRST_COUNT = 1, 2  # their places in a row of sums


def parameter_shapes(kernel: Kernel, k: int, d: int) -> Shapes:
    """The sweep's own three, then the kernel's. A responsibility below its component's cutoff may be left out."""
    return {"noise": (1,), "constant": (k,), "cutoff": (k,), **kernel.parameters(k, d)}


def sum_shapes(kernel: Kernel, k: int, d: int) -> Shapes:
    """The sweep's own three, then the kernel's."""
    return {"log_likelihood": (), "noise": (), "counts": (k,), **kernel.sums(k, d)}


@functools.lru_cache(maxsize=256)
def layouts(kernel: Kernel, k: int, d: int, precision: np.dtype) -> tuple[Layout, Layout]:
    """Of the parameters, and of the sums."""
    return Layout(parameter_shapes(kernel, k, d), precision), Layout(sum_shapes(kernel, k, d))


class Chain(NamedTuple):
    """Markov chains that mix the components. Each state has as many of them as any other, side by side."""

    entries: Array  # (mixtures, any, states): the ways into a sequence, of which the first is its start
    transitions: Array  # (mixtures, states, states)


class Job(NamedTuple):
    kernel: Kernel
    d: int
    parameter_layout: Layout
    sum_layout: Layout
    parameters: Array  # (mixtures, any), in the precision of the pass
    constant: Array  # (mixtures, k): log weights plus log normalisers, before any rounding to float32
    set_index: Array  # the data set of each mixture
    noise: Array | None = None  # (mixtures, 1): the log joint of a noise component, which is the same for every row
    chain: Chain | None = None  # which links each row to the one before

    @classmethod
    def of(
        cls, kernel: Kernel, d: int, inputs: Named, constant: Array, weights: Array, set_index: Array,
        precision: np.dtype = FLOAT64,
    ) -> "Job":  # fmt: skip
        """`inputs` are what the kernel's `write` takes. `weights` are each component's expected share of the rows."""
        # All that falls below a component's cutoff adds up to one rounding of its count.
        cutoff = weights * _ROUNDING[precision]
        fields = {**kernel.write(inputs), "noise": -np.inf, "constant": constant, "cutoff": cutoff}
        parameter_layout, sum_layout = layouts(kernel, constant.shape[1], d, precision)
        parameters = parameter_layout.pack(fields, len(constant))
        return cls(kernel, d, parameter_layout, sum_layout, parameters, constant, set_index)

    def with_noise(self, log_joint: Array) -> "Job":
        """It takes over this job's parameters."""
        self.fields["noise"][:] = log_joint
        return self._replace(noise=log_joint)

    def without_noise(self) -> "Job":
        return self.with_noise(np.array(-np.inf))._replace(noise=None)

    def along(self, chain: Chain | None) -> "Job":
        return self._replace(chain=chain)

    def beside(self, other: "Job") -> "Job":
        """One job whose log densities are the sums of both. The other's columns follow this one's."""
        kernel = Product(self.kernel, other.kernel, self.d)
        d = self.d + other.d
        constant = self.constant + other.constant
        own = self.fields
        fields = own | side_by_side(own, other.fields) | {"constant": constant, "boundary": np.empty(0)}
        parameter_layout, sum_layout = layouts(kernel, self.k, d, self.precision)
        return Job(kernel, d, parameter_layout, sum_layout, parameter_layout.pack(fields), constant, self.set_index)

    @property
    def k(self) -> int:
        return self.constant.shape[1]

    @property
    def precision(self) -> np.dtype:
        return self.parameters.dtype

    @property
    def fields(self) -> Named:
        """Views of the parameters."""
        return self.parameter_layout.unpack(self.parameters)

    def read(self, sums: Array) -> tuple[Array, Named]:
        """The log-likelihood and the statistics, from the sweep's flat sums."""
        named = self.sum_layout.unpack(sums)
        log_likelihood = named.pop("log_likelihood")
        del named["noise"]
        return log_likelihood, self.kernel.read(named, self.fields)

    def part(self, mixtures: slice) -> "Job":
        return self._replace(
            parameters=self.parameters[mixtures],
            constant=self.constant[mixtures],
            set_index=self.set_index[mixtures],
            noise=None if self.noise is None else self.noise[mixtures],
            chain=self.chain and Chain(self.chain.entries[mixtures], self.chain.transitions[mixtures]),
        )

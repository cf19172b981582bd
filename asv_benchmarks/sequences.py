"""Hidden Markov models. To print the table of docs/performance.md: python -m asv_benchmarks.sequences"""

import logging
import warnings

import numpy as np
from hmmlearn import hmm as hmmlearn

from fastem import hmm

from . import workloads
from .measures import unit
from .workloads import seconds

# The emissions, rows, columns or symbols, states, rows in a sequence, and whether the chain is left to right.
SHAPES = [
    ("diag", 200_000, 1, 3, 1000, False),
    ("diag", 200_000, 1, 3, 200_000, False),
    ("full", 200_000, 4, 8, 1000, False),
    ("full", 200_000, 4, 8, 200_000, False),
    ("diag", 100_000, 13, 32, 250, False),
    ("diag", 100_000, 13, 6, 100, True),
    ("diag", 100_000, 3, 6, 100_000, True),
    ("mixtures", 50_000, 6, 5, 500, False),
    ("poisson", 200_000, 1, 3, 200_000, False),
    ("categorical", 200_000, 30, 4, 200, False),
    ("diag", 500, 2, 3, 500, False),
]


class Chains:
    """Sequences from a seeded model, which fastem and hmmlearn can each be given."""

    def __init__(self, kind, n, d, k, length, is_ordered):
        warnings.simplefilter("ignore")
        logging.disable(logging.WARNING)
        rng = np.random.default_rng(0)
        n = max(n // workloads.SHRINK, 500)
        length = min(length, n)
        self.k = k
        self.lengths = [length] * (n // length)
        self.is_ordered = is_ordered
        self.values = {"startprob_": np.full(k, 1 / k), "transmat_": 0.9 * np.eye(k) + 0.1 / k}
        if is_ordered:
            steps = np.eye(k) + np.eye(k, k=1) * k / length
            self.values = {"startprob_": np.eye(k)[0], "transmat_": steps / steps.sum(axis=1, keepdims=True)}
        self.name, self.settings = "GaussianHMM", {"covariance_type": kind}
        if kind == "poisson":
            self.name, self.settings = "PoissonHMM", {}
            self.values["lambdas_"] = rng.gamma(3, 3, (k, d))
        elif kind == "categorical":
            self.name, self.settings = "CategoricalHMM", {}
            self.values["emissionprob_"] = rng.dirichlet(np.ones(d), k)
        elif kind == "mixtures":
            self.name, self.settings = "GMMHMM", {"n_mix": 3}
            self.values["weights_"] = np.full((k, 3), 1 / 3)
            self.values |= {"means_": rng.normal(size=(k, 3, d)), "covars_": np.ones((k, 3, d))}
        else:
            self.values["means_"] = rng.normal(size=(k, d)) * 3 / np.sqrt(d)
            self.values["covars_"] = np.ones((k, d)) if kind == "diag" else np.tile(np.eye(d), (k, 1, 1))
        truth = self.model(hmm)
        self.X = np.concatenate([truth.sample(length, rng)[0] for length in self.lengths])

    def model(self, module, steps=1):
        """For plain steps from the truth. hmmlearn scales, which is faster, unless zeros would make that unsafe."""
        own = {"accelerate": False} if module is hmm else {"implementation": "log" if self.is_ordered else "scaling"}
        model = getattr(module, self.name)(self.k, n_iter=steps, tol=-np.inf, init_params="", **self.settings, **own)
        for name, value in self.values.items():
            setattr(model, name, value.copy())
        return model

    def seconds(self, module, method):
        if method != "iteration":
            model = self.model(module)
            return seconds(lambda: getattr(model, method)(self.X, self.lengths), 3)
        steps = 10 if module is hmm else 2
        long, short = (
            seconds(lambda count=count: self.model(module, count).fit(self.X, self.lengths), 3)
            for count in (1 + steps, 1)
        )
        return (long - short) / steps


class Sequences:
    params = [SHAPES, ["iteration", "decode", "predict_proba"]]
    param_names = ["emissions, n, d, k, length, left to right", "method"]

    @unit("ratio")
    def track_time_over_hmmlearn(self, shape, method):
        chains = Chains(*shape)
        return chains.seconds(hmm, method) / chains.seconds(hmmlearn, method)


class DefaultChains:
    params = [[shape for shape in SHAPES if not shape[-1]]]
    param_names = ["emissions, n, d, k, length, left to right"]

    def setup(self, shape):
        self.chains = Chains(*shape)
        self.model = getattr(hmm, self.chains.name)(self.chains.k, random_state=0, **self.chains.settings)
        self.time_fit(shape)

    def time_fit(self, shape):
        self.model.fit(self.chains.X, self.chains.lengths)

    def time_filter_one_row(self, shape):
        self.model.filter(self.chains.X[:1], previous=self.model.startprob_)


if __name__ == "__main__":
    for shape in SHAPES:
        chains = Chains(*shape)
        pairs = [[chains.seconds(module, method) for module in (hmm, hmmlearn)] for method in Sequences.params[1]]
        name = "{}, {:,}, {}, {} | {:,}".format(*shape) + ", left to right" * shape[-1]
        print(f"| {name} | {pairs[0][0] * 1e3:.2f} |", *(f"{theirs / ours:.1f}x |" for ours, theirs in pairs))

"""Latent classes, and mixtures of regressions."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import fastem
from fastem import reference

from . import workloads
from .measures import added_megabytes, unit


def iteration_seconds(model, X, steps=20, **arrays):
    """The difference between a long fit and a short one."""
    warnings.simplefilter("ignore")  # fits of a fixed length do not converge
    model.set_params(tol=0, accelerate=False, shrinkage=0, init_params="kmeans", random_state=0)
    long, short = (
        workloads.seconds(lambda count=count: model.set_params(max_iter=count).fit(X, **arrays), 3)
        for count in (2 + steps, 2)
    )
    return (long - short) / steps


class LatentClasses:
    """20 items of 4 answers, and 8 classes. Mixed items are as many of each family."""

    params = [["codes", "words", "mixed"]]
    param_names = ["items"]

    def setup(self, items):
        rng = np.random.default_rng(0)
        n = max(100_000 // workloads.SHRINK, 200)
        self.probabilities = rng.dirichlet(np.ones(4), (20, 8))
        cumulative = self.probabilities.cumsum(axis=2)[:, rng.integers(8, size=n)]
        self.codes = (cumulative < rng.random((20, n, 1))).sum(axis=2).T.astype(float)
        self.X = self.codes
        families = "auto"
        if items == "words":
            self.X = pd.DataFrame(np.array(["never", "seldom", "often", "always"])[self.codes.astype(int)])
        if items == "mixed":
            families = dict(enumerate(["categorical", "gaussian", "poisson", "negative_binomial"] * 5))
            self.X = self.codes + rng.normal(size=(n, 20)) * (np.arange(20) % 4 == 1)
        self.model = fastem.LatentClassMixture(8, families, random_state=0).fit(self.X)

    def time_fit(self, items):
        self.model.fit(self.X)

    @unit("MB")
    def track_memory_of_fit(self, items):
        return added_megabytes(lambda: self.time_fit(items))

    def time_predict_proba(self, items):
        self.model.predict_proba(self.X)

    @unit("ratio")
    def track_time_over_reference(self, items):
        """The reference takes every item as categorical."""
        components = reference.LatentClasses(["categorical"] * 20, list(self.probabilities))
        theirs = workloads.seconds(lambda: reference.em(self.codes, np.full(8, 1 / 8), components, 1), 2)
        return iteration_seconds(self.model, self.X) / theirs


class Regressions:
    """10 predictors, and 4 components."""

    params = [["gaussian", "poisson", "binomial"]]
    param_names = ["family"]

    def setup(self, family):
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(0)
        n = max(100_000 // workloads.SHRINK, 200)
        self.X = rng.normal(size=(n, 10))
        self.coefficients = rng.normal(size=(4, 11)) * (0.3 if family == "poisson" else 1.5)
        own = self.coefficients[rng.integers(4, size=n)]
        predictor = own[:, 0] + (self.X * own[:, 1:]).sum(axis=1)
        if family == "gaussian":
            self.y = rng.normal(predictor)
        else:
            self.y = rng.poisson(np.exp(predictor)) if family == "poisson" else rng.binomial(1, expit(predictor))
        self.model = fastem.RegressionMixture(4, family, random_state=0).fit(self.X, self.y)

    def time_fit(self, family):
        self.model.fit(self.X, self.y)

    def time_fit_with_covariates(self, family):
        self.model.fit(self.X, self.y, covariates=self.X[:, :2])

    @unit("ratio")
    def track_time_over_reference(self, family):
        components = reference.Regression(self.coefficients, np.ones(4), family)
        rows = np.c_[self.X, self.y]
        theirs = workloads.seconds(lambda: reference.em(rows, np.full(4, 1 / 4), components, 1), 2)
        return iteration_seconds(self.model, self.X, y=self.y) / theirs

"""Seeded data with a common start, for fastem, scikit-learn and the reference."""

import timeit
import warnings

import numpy as np
from sklearn import mixture

import fastem
from fastem import reference

SHRINK = 1  # the tests divide every size by this, to check that each benchmark runs
KINDS = ["full", "tied", "diag", "spherical"]
COUNTS = ["poisson", "bernoulli", "multinomial"]
FAMILIES = [*KINDS, "bayesian", "student", "factor", *COUNTS]
N_FACTORS = 8
DTYPES = ["float64", "float32"]
SHAPES = [
    ("full", 1_000_000, 1, 3),
    ("full", 1_000_000, 2, 8),
    ("full", 500_000, 8, 16),
    ("full", 200_000, 16, 16),
    ("full", 100_000, 32, 32),
    ("full", 20_000, 128, 16),
    ("diag", 200_000, 39, 64),
    ("diag", 50_000, 128, 256),
    ("tied", 200_000, 16, 16),
    ("spherical", 200_000, 16, 16),
]


def seconds(call, repeat=5):
    return min(timeit.repeat(call, number=1, repeat=repeat))


class Workload:
    """Overlapping clusters, so that no responsibility is small enough to skip, unless the `gap` is widened."""

    def __init__(self, family, n=200_000, d=16, k=16, dtype="float64", gap=3):
        warnings.simplefilter("ignore")  # fits of a fixed length do not converge
        rng = np.random.default_rng(0)
        k = max(k // SHRINK, min(k, 16))
        n = max(n // SHRINK, 4 * k)
        self.family, self.k, self.kind = family, k, family if family in KINDS else "full"
        centres = rng.normal(size=(k, d)) * gap / np.sqrt(d)
        rows, self.means = centres[rng.integers(k, size=n)], centres + 0.3 * rng.normal(size=(k, d))
        if family in COUNTS:
            rows, self.means = (1 / (1 + np.exp(-values)) for values in (rows, self.means))
            self.X = (rng.random((n, d)) < rows if family == "bernoulli" else rng.poisson(rows)).astype(dtype)
        else:
            self.X = (rows + rng.normal(size=(n, d))).astype(dtype)
        units = {"tied": np.eye(d), "diag": np.ones((k, d)), "spherical": np.ones(k)}
        self.unit = units[family] if family in units else np.tile(np.eye(d), (k, 1, 1))
        self.start = dict(weights_init=np.full(k, 1 / k), means_init=self.means)
        if family not in (*COUNTS, "factor"):
            self.start.update(covariance_type=self.kind, precisions_init=self.unit)

    def estimator(self, **settings):
        name = {"student": "StudentT", "bayesian": "BayesianGaussian"}.get(self.family, self.family.title())
        if self.family in KINDS:
            name, settings = "Gaussian", {"covariance_type": self.kind} | settings
        if self.family == "factor":
            settings = {"n_factors": min(N_FACTORS, self.X.shape[1] // 2)} | settings
        return getattr(fastem, f"{name}Mixture")(n_components=self.k, random_state=0, **settings)

    def stepper(self, steps, **settings):
        """An estimator whose fit is so many plain steps."""
        start = {"init_params": "k-means++"} if self.family == "bayesian" else self.start
        model = self.estimator(**start, tol=0, max_iter=steps, accelerate=False, **settings)
        return model.set_params(shrinkage=0) if "shrinkage" in model.get_params() else model

    def iteration_seconds(self, steps=10, **settings):
        """One iteration through `fit`: the difference between a long fit and a short one."""
        long, short = (self.stepper(count, **settings) for count in (2 + steps, 2))
        return (seconds(lambda: long.fit(self.X), 3) - seconds(lambda: short.fit(self.X), 3)) / steps

    def sklearn_iteration_seconds(self):
        start = {
            name: value.astype(self.X.dtype) if name.endswith("init") else value for name, value in self.start.items()
        }
        long, short = (mixture.GaussianMixture(self.k, **start, tol=0, max_iter=count) for count in (4, 1))
        return (seconds(lambda: long.fit(self.X), 2) - seconds(lambda: short.fit(self.X), 2)) / 3

    def onedal_iteration_seconds(self):
        """Intel's oneDAL, from the package scikit-learn-intelex. It has only full and diagonal covariances."""
        import daal4py

        def fit(steps):
            storage = "full" if self.kind == "full" else "diagonal"
            em = daal4py.em_gmm(self.k, maxIterations=steps, accuracyThreshold=0.0, covarianceStorage=storage)
            covariances = [np.atleast_2d(unit).copy() for unit in self.unit]
            em.compute(self.X, self.start["weights_init"][None].copy(), self.means.copy(), covariances)

        return (seconds(lambda: fit(8), 3) - seconds(lambda: fit(2), 3)) / 6

    def reference_step(self):
        if self.family in COUNTS:
            shares = self.means / self.means.sum(axis=1, keepdims=True)
            components = getattr(reference, self.family.title())(shares if self.family == "multinomial" else self.means)
        elif self.family == "factor":
            loadings = np.full((*self.means.shape, N_FACTORS), 0.1)
            components = reference.Factors(self.means, loadings, np.ones(self.means.shape))
        elif self.family == "student":
            components = reference.StudentT(self.means, self.unit, np.full(self.k, 10.0))
        else:
            components = reference.Gaussian(self.means, self.unit, self.kind)
        reference.em(self.X, self.start["weights_init"], components, 1)

    def dense_flops(self):
        """The arithmetic of a pass that skips nothing, where 40 pays for exp and normalisation."""
        n, d = self.X.shape
        if self.family == "factor":
            return n * self.k * d * (4 * N_FACTORS + 8)
        return n * self.k * (40 + (2 * d * (d + 1) + 6 * d if self.kind == "full" else 8 * d))

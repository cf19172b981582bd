"""Whole fits, prediction and start-up."""

from .workloads import DTYPES, FAMILIES, Workload

FIRST_FIT = "import numpy, fastem; fastem.GaussianMixture(2).fit(numpy.random.default_rng(0).normal(size=(272, 2)))"


class Default:
    params = [FAMILIES, DTYPES]
    param_names = ["family", "dtype"]

    def setup(self, family, dtype):
        self.work = Workload(family, 100_000, 8, 6, dtype)
        self.model = self.work.estimator().fit(self.work.X)

    def time_fit(self, family, dtype):
        self.model.fit(self.work.X)

    def peakmem_fit(self, family, dtype):
        self.time_fit(family, dtype)

    def time_predict_proba(self, family, dtype):
        self.model.predict_proba(self.work.X)

    def peakmem_predict_proba(self, family, dtype):
        self.time_predict_proba(family, dtype)

    def time_predict_one_row(self, family, dtype):
        self.model.predict(self.work.X[:1])


class Small:
    params = [["race", "kmeans"]]
    param_names = ["init_params"]

    def setup(self, method):
        self.work = Workload("full", 272, 2, 3)
        self.time_fit(method)

    def time_fit(self, method):
        self.work.estimator(init_params=method).fit(self.work.X)


class Convergence:
    params = [[True, False]]
    param_names = ["accelerate"]

    def track_passes(self, accelerate):
        work = Workload("full", 20_000, 5, 5)
        return work.estimator(**work.start, tol=1e-8, max_iter=10_000, accelerate=accelerate).fit(work.X).n_iter_

    track_passes.unit = "passes"


class StartUp:
    rounds, repeat, number = 1, 3, 1

    def setup(self):
        exec(FIRST_FIT)

    def timeraw_warm(self):
        return FIRST_FIT

    def timeraw_cold(self):
        return (
            FIRST_FIT,
            "import os, tempfile; os.environ['NUMBA_CACHE_DIR'] = (cache := tempfile.TemporaryDirectory()).name",
        )

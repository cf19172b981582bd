"""Whole fits, prediction and start-up."""

import numpy as np
from sklearn import mixture

from .measures import added_megabytes, unit
from .workloads import DTYPES, FAMILIES, Workload, seconds

FIRST_FIT = "import numpy, fastem; fastem.GaussianMixture(2).fit(numpy.random.default_rng(0).normal(size=(272, 2)))"


class Default:
    params = [FAMILIES, DTYPES]
    param_names = ["family", "dtype"]

    def setup(self, family, dtype):
        self.work = Workload(family, 100_000, 8, 6, dtype)
        self.model = self.work.estimator().fit(self.work.X)

    def time_fit(self, family, dtype):
        self.model.fit(self.work.X)

    @unit("MB")
    def track_memory_of_fit(self, family, dtype):
        return added_megabytes(lambda: self.time_fit(family, dtype))

    def time_predict_proba(self, family, dtype):
        self.model.predict_proba(self.work.X)

    @unit("MB")
    def track_memory_of_predict_proba(self, family, dtype):
        return added_megabytes(lambda: self.time_predict_proba(family, dtype))

    def time_predict_one_row(self, family, dtype):
        self.model.predict(self.work.X[:1])


class Proportions:
    """A default fit beside scikit-learn's, on data of each proportion."""

    shapes = {
        "tall": ("full", 200_000, 6, 12),
        "many": ("diag", 60_000, 16, 300),
        "wide": ("full", 2500, 256, 8),
        "small": ("full", 300, 3, 3),
    }
    params = [list(shapes)]
    param_names = ["proportion"]

    def setup(self, name):
        self.work = Workload(*self.shapes[name], gap=5)
        self.train, self.unseen = np.split(self.work.X, [len(self.work.X) * 4 // 5])
        self.ours = self.work.estimator().fit(self.train)
        self.theirs = mixture.GaussianMixture(self.work.k, covariance_type=self.work.kind, random_state=0)

    def time_fit(self, name):
        self.ours.fit(self.train)

    @unit("ratio")
    def track_time_over_scikit_learn(self, name):
        return seconds(lambda: self.time_fit(name), 3) / seconds(lambda: self.theirs.fit(self.train), 1)

    @unit("nats a row")
    def track_unseen_nats_below_scikit_learn(self, name):
        return self.theirs.fit(self.train).score(self.unseen) - self.ours.score(self.unseen)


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

    @unit("passes")
    def track_passes(self, accelerate):
        work = Workload("full", 20_000, 5, 5)
        return work.estimator(**work.start, tol=1e-8, max_iter=10_000, accelerate=accelerate).fit(work.X).n_iter_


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

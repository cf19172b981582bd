"""Structures, selection, missing values, conditionals and prior knowledge."""

import numpy as np

import fastem
from fastem.components.structure import CODES

from .workloads import Workload


class Structures:
    params = [list(CODES)]
    param_names = ["covariance_type"]

    def setup(self, code):
        self.work = Workload("full", 20_000, 8, 6)
        self.time_ten_steps(code)

    def time_ten_steps(self, code):
        self.work.stepper(10).set_params(covariance_type=code).fit(self.work.X)


class Selection:
    params = [[(300, 4), (20_000, 4), (2000, 128)]]
    param_names = ["rows, columns"]

    def setup(self, shape):
        self.X = Workload("full", *shape, 4).X
        self.time_search(shape)

    def time_search(self, shape):
        fastem.GaussianMixtureIC(random_state=0).fit(self.X)


class Missing:
    params = [[4, 20], [0.02, 0.3]]
    param_names = ["columns", "share missing"]

    def setup(self, d, share):
        work = Workload("full", 50_000, d, 5)
        self.X = np.where(np.random.default_rng(0).random(work.X.shape) < share, np.nan, work.X)
        self.model = work.stepper(5, missing="marginalize").fit(self.X)

    def time_five_steps(self, d, share):
        self.model.fit(self.X)

    def time_impute(self, d, share):
        self.model.impute(self.X)


class Knowledge:
    def setup(self):
        self.work = Workload("full", 100_000, 8, 6)
        self.X, self.model = self.work.X, self.work.stepper(5).fit(self.work.X)
        self.labels = np.where(np.arange(len(self.X)) % 10, -1, self.model.predict(self.X))

    def time_labels(self):
        self.model.fit(self.X, labels=self.labels)

    def time_fixed(self):
        self.work.stepper(5, fixed=("means",)).fit(self.X)

    def time_regress(self):
        self.model.regress([0, 1, 2, 3], self.X[:, :4])

    def time_condition(self):
        self.model.condition([0, 1], [0, 0])


class Tools:
    """What a speaker recogniser does with a background model, and a statistician with a small table."""

    def setup(self):
        work = Workload("diag", 20_000, 39, 256)
        self.model, self.utterance = work.stepper(2).fit(work.X), work.X[:500]
        self.table = Workload("full", 300, 2, 2, gap=6).X
        self.one_column = fastem.GaussianMixture(2, random_state=0).fit(self.table[:, :1])

    def time_statistics(self):
        self.model.statistics(self.utterance)

    def time_adapt(self):
        self.model.adapt(self.utterance)

    def time_ppf(self):
        self.one_column.ppf(np.linspace(0, 1, 10_000))

    def time_noise(self):
        fastem.GaussianMixture(2, noise=True, random_state=0).fit(self.table)

    def time_likelihood_ratio_test(self):
        fastem.likelihood_ratio_test(fastem.GaussianMixture(1), self.table, 199, random_state=0)

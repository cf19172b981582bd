"""Doing less than a dense pass: rows and distances that are skipped, and truncated EM."""

import itertools
import time
from unittest import mock

import numpy as np

from fastem.models.problem import Problem

from .measures import unit
from .workloads import Workload


def iteration_times(model, X):
    """Fit, and return the seconds from the start of each E-step to that of the next."""
    starts = []
    e_step = Problem.e_step

    def noted(*arguments):
        starts.append(time.perf_counter())
        return e_step(*arguments)

    with mock.patch.object(Problem, "e_step", noted):
        model.fit(X)
    return [later - earlier for earlier, later in itertools.pairwise(starts)]


def truncated_seconds(k, average=np.mean):
    """Of iterations 11 to 50. The first few are dense. Only the mean counts those that rebuild the shortlists."""
    work = Workload("diag", 50_000, 128, k)
    return average(iteration_times(work.stepper(51).set_params(accelerate=True), work.X)[10:])


class Skipping:
    params = [["full 16", "full 64", "diag 39", "diag 128", "tied 39", "spherical 39"]]
    param_names = ["family and columns"]

    @unit("ratio")
    def track_time_apart_over_overlapping(self, case):
        """On clusters that lie far apart, most rows and distances are skipped."""
        family, d = case.split()
        apart, overlapping = (Workload(family, 50_000, int(d), 32, gap=gap) for gap in (40, 3))
        return apart.iteration_seconds() / overlapping.iteration_seconds()


class Truncated:
    @unit("ratio")
    def track_time_over_dense(self):
        work = Workload("diag", 50_000, 128, 2048)
        return truncated_seconds(2048) / np.median(iteration_times(work.stepper(5), work.X))

    @unit("ratio")
    def track_growth_with_four_times_the_components(self):
        return truncated_seconds(4096) / truncated_seconds(1024)

    @unit("nats a row")
    def track_nats_below_dense(self):
        work = Workload("diag", 50_000, 128, 2048)
        model = work.stepper(100).set_params(tol=1e-3)
        dense = model.fit(work.X).score(work.X)
        return dense - model.set_params(accelerate=True).fit(work.X).score(work.X)

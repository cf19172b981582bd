"""The cost of an iteration."""

from .machine import peak_flops
from .workloads import DTYPES, FAMILIES, SHAPES, Workload, seconds


class Quick:
    """The subset for comparing two commits. One thread keeps the noise low."""

    params = [["full 2", "full 16", "diag 39", "poisson 16"]]
    param_names = ["family and columns"]
    rounds, repeat, number = 3, 15, 1

    def setup(self, case):
        family, d = case.split()
        self.work = Workload(family, 40_000, int(d))
        self.model = self.work.stepper(8, n_jobs=1).fit(self.work.X)

    def time_eight_passes(self, case):
        self.model.fit(self.work.X)


class Pass:
    params = [FAMILIES, DTYPES]
    param_names = ["family", "dtype"]

    def setup(self, family, dtype):
        self.work = Workload(family, dtype=dtype)
        self.model = self.work.stepper(1, warm_start=True).fit(self.work.X)

    def time_pass(self, family, dtype):
        self.model.fit(self.work.X)

    def peakmem_pass(self, family, dtype):
        self.time_pass(family, dtype)


class Reference:
    params = [[family for family in FAMILIES if family != "bayesian"]]
    param_names = ["family"]

    def setup(self, family):
        self.work = Workload(family)

    def time_reference_pass(self, family):
        self.work.reference_step()

    def track_time_over_reference(self, family):
        """The inverse of the speed-up, because asv takes a rise for a regression."""
        return self.work.iteration_seconds() / seconds(self.work.reference_step, 2)

    track_time_over_reference.unit = "ratio"


class Peak:
    params = [[shape for shape in SHAPES if shape[0] in ("full", "diag")] + [("factor", 20_000, 512, 64)]]
    param_names = ["covariance, n, d, k"]

    def track_time_over_fma_limit(self, shape):
        """The inverse of the share of peak."""
        work = Workload(*shape)
        return work.iteration_seconds() * peak_flops() / work.dense_flops()

    track_time_over_fma_limit.unit = "ratio"


class Threads:
    def track_time_over_one_thread(self):
        work = Workload("full")
        return work.iteration_seconds() / work.iteration_seconds(n_jobs=1)

    track_time_over_one_thread.unit = "ratio"

"""The cost of an iteration."""

from .machine import peak_flops
from .measures import added_megabytes, unit
from .workloads import DTYPES, FAMILIES, SHAPES, Workload, seconds


class Pass:
    params = [FAMILIES, DTYPES]
    param_names = ["family", "dtype"]

    def setup(self, family, dtype):
        self.work = Workload(family, dtype=dtype)
        self.model = self.work.stepper(1, warm_start=True).fit(self.work.X)

    def time_pass(self, family, dtype):
        self.model.fit(self.work.X)

    @unit("MB")
    def track_memory_of_pass(self, family, dtype):
        return added_megabytes(lambda: self.time_pass(family, dtype))


class Reference:
    params = [[family for family in FAMILIES if family != "bayesian"]]
    param_names = ["family"]

    def setup(self, family):
        self.work = Workload(family)

    def time_reference_pass(self, family):
        self.work.reference_step()

    @unit("ratio")
    def track_time_over_reference(self, family):
        """The inverse of the speed-up, because asv takes a rise for a regression."""
        return self.work.iteration_seconds() / seconds(self.work.reference_step, 2)


class Peak:
    params = [[shape for shape in SHAPES if shape[0] in ("full", "diag")] + [("factor", 20_000, 512, 64)]]
    param_names = ["covariance, n, d, k"]

    @unit("ratio")
    def track_time_over_fma_limit(self, shape):
        """The inverse of the share of peak."""
        work = Workload(*shape)
        return work.iteration_seconds() * peak_flops() / work.dense_flops()


class Threads:
    @unit("ratio")
    def track_time_over_one_thread(self):
        work = Workload("full")
        return work.iteration_seconds() / work.iteration_seconds(n_jobs=1)

"""How a fit scales with the cores: its serial share, and its speed on a busy machine."""

import os
import subprocess
import sys
import time
from unittest import mock

from fastem.kernels import launch, partial_sums, threads

from .measures import unit
from .workloads import SHAPES, Workload, seconds

CORES = 32


def serial_share(work, steps=24):
    """The share of an accelerated iteration on one thread that more threads would not divide.

    Adding the partial sums is divided among as many threads as it has tasks, which may be fewer than CORES.
    """
    divided = 0.0

    def timed(kernel, workers, arguments, label):
        nonlocal divided
        start = time.perf_counter()
        threads.run_in_pool(kernel, workers, arguments, label)
        tasks = min(-(-arguments[1].shape[1] // partial_sums.BLOCK), CORES) if label == "parts" else CORES
        divided += (time.perf_counter() - start) * (1 - 1 / tasks) / (1 - 1 / CORES)

    def fit(count):
        nonlocal divided
        divided = 0.0
        whole = seconds(lambda: work.stepper(count, n_jobs=1).set_params(accelerate=True).fit(work.X), 1)
        return whole - divided, divided

    with mock.patch.object(launch, "run_in_pool", timed), mock.patch.object(partial_sums, "run_in_pool", timed):
        short, long = (min(fit(count) for _ in range(3)) for count in (4, 4 + steps))
    serial = max(long[0] - short[0], 0)
    return serial / (serial + long[1] - short[1])


def projected_speed_up(share):
    """Amdahl's law."""
    return 1 / (share + (1 - share) / CORES)


class Serial:
    params = [[shape for shape in SHAPES if shape[0] in ("full", "diag")]]
    param_names = ["covariance, n, d, k"]

    @unit("share")
    def track_serial_share(self, shape):
        return serial_share(Workload(*shape))


class Busy:
    """Other processes keep every core busy."""

    def setup(self):
        self.work = Workload("full", 6000, 4, 5)
        self.fits(None)
        spin = "import time\nend = time.time() + 120\nwhile time.time() < end: pass"
        self.neighbours = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(os.cpu_count())]

    def teardown(self):
        for neighbour in self.neighbours:
            neighbour.kill()
            neighbour.wait()

    def fits(self, n_jobs):
        return seconds(lambda: [self.work.estimator(n_jobs=n_jobs).fit(self.work.X) for _ in range(10)], 1)

    @unit("ratio")
    def track_time_over_one_thread(self):
        return self.fits(None) / self.fits(1)

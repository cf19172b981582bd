"""Many fits, and data in blocks."""

import tempfile

import dask.array as da
import numpy as np

import fastem

from .measures import added_megabytes, unit
from .workloads import Workload


class Paths:
    params = [["fit_many", "bootstrap", "memmap", "fit_blocks", "partial_fit", "dask"]]
    param_names = ["path"]

    def setup(self, path):
        work = Workload("full", 2_720_000, 2, 2)
        X, steps, single = work.X, work.stepper(5), work.estimator(init_params="kmeans")
        blocks, self.file = np.array_split(X, 20), tempfile.TemporaryFile()  # noqa: SIM115
        if path == "memmap":
            X.tofile(self.file)
            X = np.memmap(self.file, X.dtype, "r", shape=X.shape)
        self.call = {
            "fit_many": lambda: fastem.fit_many(single, X.reshape(-1, 272, 2)),
            "bootstrap": lambda: fastem.bootstrap(single.fit(X[:1000]), X[:1000], 500),
            "memmap": lambda: steps.fit(X),
            "fit_blocks": lambda: steps.fit_blocks(blocks),
            "partial_fit": lambda: [single.partial_fit(block) for block in blocks],
            "dask": lambda: steps.fit(da.from_array(X, (len(blocks[0]), -1), name=False)),
        }[path]
        self.call()

    def teardown(self, path):
        self.file.close()

    def time_path(self, path):
        self.call()

    @unit("MB")
    def track_memory_of_path(self, path):
        return added_megabytes(self.call)

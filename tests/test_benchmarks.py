"""Every benchmark still runs, on shrunken data. No time is looked at."""

import inspect
import itertools

import numpy as np
import pytest

from asv_benchmarks import (
    features,
    fits,
    iterations,
    quality,
    scaling,
    sequences,
    tables,
    throughput,
    truncation,
    workloads,
)

SUITES = [
    (suite, arguments)
    for module in (features, fits, iterations, quality, scaling, sequences, tables, throughput, truncation)
    for _, suite in inspect.getmembers(module, inspect.isclass)
    if suite.__module__ == module.__name__
    for arguments in itertools.product(*getattr(suite, "params", []))
]


@pytest.mark.parametrize(("suite", "arguments"), SUITES, ids=lambda value: getattr(value, "__name__", str(value)))
def test_the_benchmark_runs(suite, arguments, monkeypatch):
    monkeypatch.setattr(workloads, "SHRINK", 500)
    instance, names = suite(), [name for name in vars(suite) if name.startswith(("time", "peakmem_", "track_"))]
    assert names
    for name in [name for name in ("setup", *names, "teardown") if hasattr(suite, name)]:
        result = getattr(instance, name)(*arguments)
        if name.startswith("track_"):
            assert np.isfinite(result)
        elif name.startswith("timeraw_"):
            compile(result if isinstance(result, str) else "\n".join(result), name, "exec")

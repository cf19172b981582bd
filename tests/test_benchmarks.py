"""Every benchmark still runs, on shrunken data, and the gate's measures see what they should. No time is looked at."""

import functools
import importlib
import inspect
import itertools
import pkgutil

import numpy as np
import pytest

import asv_benchmarks
from asv_benchmarks import measures, workloads
from fastem import GaussianMixture, hmm
from tests.helpers import IGNORE_CONVERGENCE, TEXTBOOK, blobs, start

MODULES = [
    importlib.import_module(f"asv_benchmarks.{each.name}") for each in pkgutil.iter_modules(asv_benchmarks.__path__)
]


def benchmarks_of(suite):
    return [name for name in vars(suite) if name.startswith(("time_", "timeraw_", "track_"))]


SUITES = [
    (suite, arguments)
    for module in MODULES
    for _, suite in inspect.getmembers(module, inspect.isclass)
    if suite.__module__ == module.__name__ and benchmarks_of(suite)
    for arguments in itertools.product(*getattr(suite, "params", []))
]


@functools.cache
def cached(suite):
    return (suite().setup_cache(),) if hasattr(suite, "setup_cache") else ()


@pytest.mark.parametrize(("suite", "arguments"), SUITES, ids=lambda value: getattr(value, "__name__", str(value)))
def test_the_benchmark_runs(suite, arguments, monkeypatch):
    monkeypatch.setattr(workloads, "SHRINK", 500)
    instance = suite()
    for name in [name for name in ("setup", *benchmarks_of(suite), "teardown") if hasattr(suite, name)]:
        result = getattr(instance, name)(*cached(suite), *arguments)
        if name.startswith("track_"):
            assert np.isfinite(result) and (result > 0 or not suite.__name__.startswith("Gate"))
        elif name.startswith("timeraw_"):
            compile(result if isinstance(result, str) else "\n".join(result), name, "exec")


def test_added_memory_is_the_calls_own():
    held = np.ones(5_000_000)
    assert measures.added_megabytes(held.sum) == measures.LEAST_MEGABYTES
    assert measures.added_megabytes(lambda: (held + 1).sum()) == pytest.approx(40, abs=0.5)


@pytest.mark.filterwarnings(IGNORE_CONVERGENCE)
def test_work_is_counted_for_mixtures_and_chains():
    X = blobs(500, gap=2.0)[0]
    mixture = GaussianMixture(**start(X, 3), **TEXTBOOK, max_iter=7, shrinkage=0)
    assert measures.work_of(lambda: mixture.fit(X)) == (7, 7 * 500 * 3)
    chain = hmm.GaussianHMM(2, random_state=0).fit(X)
    assert measures.work_of(lambda: chain.score(X)) == (1, 500 * 2)
    assert measures.python_calls(lambda: mixture.fit(X)) > measures.python_calls(lambda: mixture.predict(X)) > 0

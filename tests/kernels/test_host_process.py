"""fastem as a guest: each case runs in a real child process."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastem.kernels.jit import registers_of
from tests.helpers import ROOT, run_python

FIT = """
import os, numpy as np, fastem
X = np.random.default_rng(0).normal(size=(60_000, 4)); X[::2] += 8
def fit(_=None): return fastem.GaussianMixture(2, random_state=0).fit(X).score(X)
"""
ONE_KERNEL = """
import fastem
print(fastem.__file__, fastem.GaussianMixture.from_parameters([1], [[0.0]], [[1.0]], "diag").score([[1e200]]))
"""
NO_COMPILING = "import numba.core.compiler; numba.core.compiler.compile_extra = None"
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@pytest.fixture
def package(tmp_path):
    shutil.copytree(ROOT / "fastem", tmp_path / "fastem", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_fits_from_several_threads(layer):
    pytest.importorskip(f"numba.np.ufunc.{layer}" + "pool" * (layer != "workqueue"), exc_type=ImportError)
    code = f"""
from concurrent.futures import ThreadPoolExecutor
import numba, threadpoolctl
limits = lambda: [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
before, want = limits(), fit()
with ThreadPoolExecutor(4) as pool:
    assert set(pool.map(fit, range(12))) == {{want}}
assert numba.threading_layer() == "{layer}" and numba.get_num_threads() == 2 and limits() == before
"""
    run_python(FIT + code, NUMBA_THREADING_LAYER=layer)


FORK = """
import os, signal
if not (pid := os.fork()):
    signal.alarm(200)
    os._exit(not child())
assert os.waitpid(pid, 0)[1] == 0
"""


@needs_fork
def test_fit_fork_fit():
    run_python(FIT + "want = fit()\ndef child(): return fit() == want" + FORK + "assert fit() == want")


@needs_fork
def test_import_after_a_fork_of_a_process_that_used_numba_threads():
    run_python(
        f"import numba; numba.get_num_threads()\ndef child(): exec({FIT!r}, names := {{}}); return names['fit']() < 0"
        + FORK
    )


def test_pool_workers_do_not_oversubscribe():
    code = """
    import joblib, multiprocessing
    from fastem.kernels.host import thread_count
    from fastem import GaussianMixture
    from tests.helpers import blobs
    X = blobs(50_000)[0]
    want = GaussianMixture(3, random_state=0).fit(X).lower_bound_
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(thread_count, (None,)) == 1
        assert pool.apply(GaussianMixture(3, random_state=0).fit, (X,)).lower_bound_ == want
    calls = joblib.delayed(thread_count)(None), joblib.delayed(GaussianMixture(3, random_state=0).fit)(X)
    count, model = joblib.Parallel(2)(calls)
    assert count == max(1, joblib.cpu_count() // 2) and model.lower_bound_ == want
    """
    run_python(code, NUMBA_NUM_THREADS=None)


def test_no_writable_cache_directory(package):
    blocker = package / "fastem" / "kernels" / "__pycache__"
    blocker.touch()  # a file in a directory's place stops even root
    printed = run_python(ONE_KERNEL, package, HOME=blocker, XDG_CACHE_HOME=blocker, NUMBA_CACHE_DIR=None)
    assert str(package) in printed and "-5e+299" in printed


def test_processes_fill_a_cold_cache_at_once_and_an_upgrade_ignores_it(package):
    cache = package / "cache"
    with ThreadPoolExecutor(2) as pool:
        assert all(
            "-5e+299" in out for out in pool.map(lambda _: run_python(ONE_KERNEL, package, NUMBA_CACHE_DIR=cache), "ab")
        )
    run_python(NO_COMPILING + ONE_KERNEL, package, NUMBA_CACHE_DIR=cache)
    callee = package / "fastem" / "kernels" / "distances.py"
    callee.write_text(callee.read_text().replace("FAR = 1e300", "FAR = 1e200"))
    assert "-5e+199" in run_python(ONE_KERNEL, package, NUMBA_CACHE_DIR=cache)


def test_import_compiles_nothing_and_starts_no_threads():
    run_python("""
    from numba.core import event
    with event.install_recorder("numba:compile") as recorder:
        import fastem
    assert not recorder.buffer and not fastem.kernels.host.pool_has_started()
    """)


def test_the_same_answers_without_the_jit():
    code = """
    import numpy as np, scipy.sparse, fastem
    from tests.helpers import KINDS, blobs
    X = blobs(150, 5, 2, gap=6.0)[0]
    gappy, counts = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X), np.rint(abs(X))
    plain = dict(n_components=2, init_params="kmeans", random_state=0)
    fits = [(fastem.GaussianMixture(covariance_type=kind, **plain), X) for kind in KINDS] + [
        (fastem.GaussianMixture(2, random_state=0), X[:60, :2]),
        (fastem.GaussianMixture(**plain), blobs(300, 24, 2)[0]),
        (fastem.GaussianMixture(missing="marginalize", **plain), gappy),
        (fastem.StudentTMixture(degrees_of_freedom=4, **plain), X),
        (fastem.PoissonMixture(**plain), counts),
        (fastem.PoissonMixture(**plain), scipy.sparse.csr_array(counts)),
    ]
    print([round(model.fit(data).score(data), 6) for model, data in fits])
    """
    assert run_python(code, NUMBA_DISABLE_JIT=1) == run_python(code)


@needs_fork
def test_ctrl_c_ends_a_fit_and_keeps_the_old_one():
    code = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
model = fastem.GaussianMixture(2, random_state=0).fit(X)
means = model.means_
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.set_params(tol=0, max_iter=10**9).fit(X)
except KeyboardInterrupt:
    print(model.means_ is means)
"""
    assert run_python(FIT + code).strip() == "True"


def test_precompile_asks_for_every_variant_that_a_fit_can_use(monkeypatch):
    from fastem.kernels import warm
    from fastem.kernels.kernel import Kernel

    asked = set()
    monkeypatch.setattr(warm.sweep, "compiled", lambda kernel, data, real, _: asked.add((kernel.name, data, real.char)))
    monkeypatch.setattr(warm.chain_sweep, "compiled", lambda kernel, data: asked.add((kernel.name, data, "chain")))
    monkeypatch.setattr(warm, "in_parallel", lambda *_: None)
    warm.precompile()
    assert {("Full", "d", "d"), ("Tied", "f", "f"), ("Missing", "f", "d")} <= asked
    assert ("SparseLinear", f"csr_{np.dtype(np.int32).char}", "d") in asked
    assert {("Diagonal", "d", "chain"), ("Missing", "f", "chain"), ("Categorical", "d", "chain")} <= asked
    parts = {part for name, _, _ in asked for part in name.split("_")}
    assert parts >= kinds_of(Kernel) - {"HeavyTailed", "Newton", "Regression"}  # a wrapper, and two bases


def kinds_of(base):
    ours = [kind for kind in base.__subclasses__() if kind.__module__.startswith("fastem")]
    return {kind.__name__ for kind in ours}.union(*map(kinds_of, ours))


def test_a_fit_leaves_multiprocessing_and_openmp_as_they_were():
    code = """
import multiprocessing, threadpoolctl
fastem.GaussianMixture(4, n_jobs=2, random_state=0).fit(X)
assert fastem.kernels.host.pool_has_started()
multiprocessing.set_start_method("spawn")
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "openmp"} == {1}
"""
    run_python(FIT + code, OMP_NUM_THREADS=1)


@pytest.mark.parametrize(
    ("first", "environment"),
    [
        ("", {"OMP_NUM_THREADS": 1}),
        ("", {"LOKY_MAX_CPU_COUNT": 1}),  # which joblib treats as it does a container's quota
        ("import numba; numba.set_num_threads(1)", {}),
        ("import sklearn.mixture, threadpoolctl; threadpoolctl.threadpool_limits(1)", {}),
    ],
)
def test_by_default_the_least_limit_on_threads_holds(first, environment):
    code = f"{first}\nfrom fastem.kernels.host import thread_count\nprint(thread_count(None), thread_count(2))"
    assert run_python(code, **{"OMP_NUM_THREADS": None} | environment).split() == ["1", "2"]


def test_only_as_many_threads_wake_as_were_asked_for():
    code = """
import numba
from fastem.kernels import threads
driver, teams = threads.in_parallel, set()
threads.in_parallel = lambda *arguments: teams.add(numba.get_num_threads()) or driver(*arguments)
fastem.GaussianMixture(4, n_jobs=2, random_state=0).fit(X)
print(teams, numba.get_num_threads())
"""
    assert run_python(FIT + code, NUMBA_NUM_THREADS=8).split() == ["{2}", "8"]


def test_plain_threads_serve_if_the_driver_cannot_be_built():
    code = """
from fastem.kernels import threads
want = fastem.GaussianMixture(2, n_jobs=1, random_state=0).fit(X).score(X)
threads._driver = lambda *_: threads.cgutils.an_internal_that_is_gone
assert fastem.GaussianMixture(2, n_jobs=2, random_state=0).fit(X).score(X) == want
"""
    run_python(FIT + code)


@needs_fork
def test_ctrl_c_ends_fit_many_on_every_thread():
    code = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
fit()
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    fastem.fit_many(fastem.GaussianMixture(3, tol=0, max_iter=10**9, n_jobs=2), [X] * 5)  # which would never end
except KeyboardInterrupt:
    print(threading.active_count() <= 2)
"""
    assert run_python(FIT + code).strip() == "True"


def test_a_damaged_cache_is_rebuilt_and_a_read_only_one_is_used(package):
    run_python(ONE_KERNEL, package, NUMBA_CACHE_DIR=None)
    (entry,) = package.rglob("*.nbc")
    good = entry.read_bytes()
    for damaged in b"", good[:5000] + bytes(1000) + good[6000:]:
        entry.write_bytes(damaged)
        assert "-5e+299" in run_python(ONE_KERNEL, package, NUMBA_CACHE_DIR=None)
    read_only = """
import os, sys
def refuse(event, arguments):  # root ignores permissions
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull:
        raise OSError(30, "Read-only file system")
sys.addaudithook(refuse)
os.access = lambda path, mode: not mode & os.W_OK
"""
    assert "-5e+299" in run_python(read_only + NO_COMPILING + ONE_KERNEL, package, NUMBA_CACHE_DIR=None)


def test_an_upgraded_zip_does_not_load_the_old_kernels(package, tmp_path_factory):
    folder, callee = tmp_path_factory.mktemp("zipped"), package / "fastem" / "kernels" / "distances.py"
    for far in "300", "200":
        callee.write_text(callee.read_text().replace("FAR = 1e300", f"FAR = 1e{far}"))
        archive = shutil.make_archive(folder / "library", "zip", package)
        printed = run_python(ONE_KERNEL, folder, PYTHONPATH=archive, NUMBA_CACHE_DIR=folder / "cache")
        assert "library.zip" in printed and f"-5e+{int(far) - 1}" in printed


@pytest.mark.parametrize(
    ("machine", "features", "registers"),
    [
        ("arm64", "", (128, 32)),
        ("aarch64", "+neon", (128, 32)),
        ("x86_64", "+sse2,-avx,-avx512f", (128, 16)),
        ("AMD64", "+avx,+avx2,-avx512f", (256, 16)),
        ("x86_64", "+avx,+avx512f", (512, 32)),
    ],
)
def test_each_machine_gets_its_registers(machine, features, registers):
    assert registers_of(machine, features) == registers

"""Living in someone else's process: how many threads it allows, and Numba's pool, started without a trace."""

import contextlib
import functools
import importlib
import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError

import joblib
import numba
from threadpoolctl import ThreadpoolController

from .jit import COMPILING


def pool_has_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


# Numba's pool takes one caller at a time (workqueue aborts on two), and none in a forked child (OpenMP
# kills it). A pool that is older than this module may have come through a fork.
_pool_lock = threading.Lock()
_pool_is_ours = COMPILING and not pool_has_started()


def _after_fork() -> None:
    global _pool_is_ours
    _pool_is_ours = _pool_is_ours and not pool_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

_usable_cores = functools.cache(joblib.cpu_count)  # it knows of affinity, and of a container's quota
# scikit-learn has loaded an OpenMP runtime, which knows of OMP_NUM_THREADS and `threadpool_limits`.
_openmp_runtimes = functools.cache(lambda: ThreadpoolController().select(user_api="openmp").lib_controllers)


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for. Negative values count back from all of them, as in joblib."""
    most = numba.config.NUMBA_NUM_THREADS
    if n_jobs is not None:
        return min(n_jobs, most) if n_jobs > 0 else max(1, min(most, _usable_cores()) + 1 + n_jobs)
    if multiprocessing.parent_process() and "NUMBA_NUM_THREADS" not in os.environ:
        return 1  # a pool's worker that was given no share of the cores
    if pool_has_started():
        most = numba.get_num_threads()
    return min(most, _usable_cores(), *(runtime.num_threads for runtime in _openmp_runtimes()))


def start_pool() -> None:
    """Numba fixes the start method of `multiprocessing` as it starts, and sets OpenMP's threads. Undo both."""
    if pool_has_started():
        return
    method = multiprocessing.get_start_method(allow_none=True)
    with contextlib.suppress(ImportError):
        importlib.import_module("numba.np.ufunc.omppool")  # so that its runtime is among those to restore
    with ThreadpoolController().select(user_api="openmp").limit(limits=None):
        numba.get_num_threads()
    multiprocessing.set_start_method(method, force=True)


@contextlib.contextmanager
def borrowed_pool(workers: int) -> Iterator[bool]:
    """Numba's pool, with only so many threads awake. It yields False where that would not be safe."""
    if not (_pool_is_ours and _pool_lock.acquire(blocking=False)):
        yield False
        return
    try:
        start_pool()
        before = numba.get_num_threads()
        try:
            if workers != before:
                numba.set_num_threads(workers)
            yield True
        finally:
            if workers != before:
                numba.set_num_threads(before)
    finally:
        _pool_lock.release()


class Cancellation(threading.local):
    """Ctrl-C reaches only the main thread. Another that works for it is given an event, and ends at its next pass."""

    event: threading.Event | None = None

    def follow(self, event: threading.Event) -> None:
        self.event = event

    def check(self) -> None:
        if self.event is not None and self.event.is_set():
            raise CancelledError


cancellation = Cancellation()

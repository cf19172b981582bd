"""Running a serial kernel on several threads, safely in any host process."""

import functools
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import COMPILING, Function, entry, hook, lowers


def _pool_has_started() -> bool:
    try:
        numba.threading_layer()
    except ValueError:
        return False
    return True


# Numba's pool takes one caller at a time (workqueue aborts on two), and none in a forked child (OpenMP
# kills it). A pool that is older than this module may have come through a fork.
_pool_lock = threading.Lock()
_pool_is_ours = COMPILING and not _pool_has_started()


def _after_fork() -> None:
    global _pool_is_ours
    _pool_is_ours = _pool_is_ours and not _pool_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def thread_count(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for. Negative values count back from all of them, as in joblib."""
    allowed = numba.config.NUMBA_NUM_THREADS
    if n_jobs is not None:
        return min(n_jobs, allowed) if n_jobs > 0 else max(1, allowed + 1 + n_jobs)
    if multiprocessing.parent_process() and "NUMBA_NUM_THREADS" not in os.environ:
        return 1  # a pool's worker that was given no share of the cores
    return numba.get_num_threads() if _pool_is_ours and _pool_has_started() else allowed


def _park(arguments: tuple[Any, ...]) -> int:
    """Put the arguments on the stack, and return their address. `prange` then has no arrays to analyse."""
    raise NotImplementedError


@lowers(_park)
def _(arguments: Any) -> Any:
    return types.intp, lambda _, builder, values: builder.ptrtoint(
        cgutils.alloca_once_value(builder, values), cgutils.intp_t
    )


call = hook


def _drive(address: int, workers: int, arguments: tuple[Any, ...]) -> None:
    parked = _park(arguments)
    for worker in prange(workers):
        call(address, worker, parked)


@functools.cache
def _driver(kinds: tuple[types.Type, ...], label: str) -> Function:
    """The parallel loop. It calls its kernel by address, so one serves all that take these types."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, worker, parked = arguments
        stored, convention, every = context.get_value_type(types.Tuple(kinds)), context.call_conv, (types.intp, *kinds)
        values = cgutils.unpack_tuple(builder, builder.load(builder.inttoptr(parked, stored.as_pointer())))
        function = builder.inttoptr(address, convention.get_function_type(types.none, every).as_pointer())
        convention.call_function(builder, function, types.none, every, [worker, *values])

    call = intrinsic(lambda context, address, worker, parked: (types.none(address, worker, parked), emit))
    return entry(_drive, types.none(types.intp, types.intp, types.Tuple(kinds)), label, parallel=True, call=call)


@functools.cache
def in_parallel(kernel: Any, label: str) -> Function:
    """The kernel as a function of (workers, arguments). Kernels with one label take the same types."""
    ((kinds, compiled),) = kernel.overloads.items()
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return functools.partial(_driver(kinds[1:], label), address)


def run_in_threads(kernel: Function, workers: int, arguments: tuple[Any, ...]) -> None:
    """Call kernel(worker, *arguments) for each worker, on Python threads. Kernels release the GIL."""
    if workers == 1:
        kernel(0, *arguments)
        return
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda worker: kernel(worker, *arguments), range(workers)))


def run_in_pool(kernel: Any, workers: int, arguments: tuple[Any, ...], label: str) -> None:
    """The same on Numba's pool, which starts in microseconds, wherever that is safe."""
    if workers == 1 or not _pool_is_ours or not _pool_lock.acquire(blocking=False):
        run_in_threads(kernel, workers, arguments)
        return
    try:
        in_parallel(kernel, label)(workers, arguments)
    finally:
        _pool_lock.release()

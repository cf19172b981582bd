"""Running a serial kernel on several threads, safely in any host process."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import prange, types
from numba.core import cgutils
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from .clock import now
from .host import borrowed_pool, cancellation, start_pool
from .jit import Function, entry, hook, lowers
from .tiles import Array

MOST_SAVED = 10**7  # nanoseconds: enough to absorb the stalls that even an idle machine has
REST = 50  # times what the threads lost: they can then cost a busy machine only about a fiftieth
LONGEST_REST = 10**9  # nanoseconds, so that a process which was suspended soon has its threads again


def _park(arguments: tuple[Any, ...]) -> int:
    """Put the arguments on the stack, and return their address. `prange` then has no arrays to analyse."""
    raise NotImplementedError


@lowers(_park)
def _(arguments: Any) -> Any:
    return types.intp, lambda _, builder, values: builder.ptrtoint(
        cgutils.alloca_once_value(builder, values), cgutils.intp_t
    )


call = hook


def _drive(address: int, arguments: tuple[Any, ...], tasks: Array, nanoseconds: Array) -> None:
    """It notes how many tasks each worker did, and how long they took."""
    parked = _park(arguments)
    for worker in prange(len(tasks)):
        start = now()
        tasks[worker] = call(address, worker, parked)
        nanoseconds[worker] = now() - start


@functools.cache
def _driver(kinds: tuple[types.Type, ...], label: str) -> Function:
    """The parallel loop. It calls its kernel by address, so one serves all that take these types."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, worker, parked = arguments
        stored = context.get_value_type(types.Tuple(kinds))
        convention = context.call_conv
        every = (types.intp, *kinds)
        values = cgutils.unpack_tuple(builder, builder.load(builder.inttoptr(parked, stored.as_pointer())))
        function = builder.inttoptr(address, convention.get_function_type(types.intp, every).as_pointer())
        return convention.call_function(builder, function, types.intp, every, [worker, *values])[1]

    call = intrinsic(lambda context, address, worker, parked: (types.intp(address, worker, parked), emit))
    signature = types.none(types.intp, types.Tuple(kinds), types.int64[::1], types.int64[::1])
    return entry(_drive, signature, label, parallel=True, call=call)


@functools.cache
def in_parallel(kernel: Any, label: str) -> Function | None:
    """The kernel as a function of the rest of `_drive`'s arguments. Kernels with one label take the same types.

    That rests on Numba's internals. If this version lacks one, the result is None.
    """
    start_pool()
    try:
        ((kinds, compiled),) = kernel.overloads.items()
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        return functools.partial(_driver(kinds[1:], label), address)
    except (AttributeError, ImportError, TypeError, NumbaError):
        return None


class _Account:
    """What the pool has lately saved, in nanoseconds, against one thread.

    On a busy machine its barrier waits for workers that the system has put to sleep. When that has cost more than
    the pool saved, passes take one thread for a while. No result depends on it.
    """

    balance = MOST_SAVED
    rests_until = 0

    def is_resting(self) -> bool:
        return now() < self.rests_until

    def enter(self, start: int, tasks: list[int], nanoseconds: list[int]) -> None:
        end = now()
        quickest = tasks.index(max(tasks))
        alone = nanoseconds[quickest] * sum(tasks) // tasks[quickest]
        self.balance = min(self.balance + alone - (end - start), MOST_SAVED)
        if self.balance < 0:
            self.rests_until = end + min(-REST * self.balance, LONGEST_REST)
            self.balance = 0


_account = _Account()


def run_in_threads(kernel: Function, workers: int, arguments: tuple[Any, ...]) -> None:
    """Call kernel(worker, *arguments) for each worker, on Python threads. Kernels release the GIL."""
    cancellation.check()
    if workers == 1 or _account.is_resting():
        kernel(0, *arguments)
        return
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda worker: kernel(worker, *arguments), range(workers)))


def run_in_pool(kernel: Any, workers: int, arguments: tuple[Any, ...], label: str) -> None:
    """The same on Numba's pool, which starts in microseconds, wherever that is safe. The kernel counts its tasks."""
    if workers > 1 and not _account.is_resting():
        with borrowed_pool(workers) as borrowed:
            if borrowed and (driver := in_parallel(kernel, label)):
                tasks, nanoseconds = np.zeros((2, workers), np.int64)
                start = now()
                driver(arguments, tasks, nanoseconds)
                _account.enter(start, tasks.tolist(), nanoseconds.tolist())
                return
    run_in_threads(kernel, workers, arguments)

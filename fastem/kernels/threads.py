"""Running a serial kernel on several threads, safely in any host process."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numba import prange, types
from numba.core import cgutils
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from .host import borrowed_pool, cancellation, start_pool
from .jit import Function, entry, hook, lowers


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
        stored = context.get_value_type(types.Tuple(kinds))
        convention = context.call_conv
        every = (types.intp, *kinds)
        values = cgutils.unpack_tuple(builder, builder.load(builder.inttoptr(parked, stored.as_pointer())))
        function = builder.inttoptr(address, convention.get_function_type(types.none, every).as_pointer())
        convention.call_function(builder, function, types.none, every, [worker, *values])

    call = intrinsic(lambda context, address, worker, parked: (types.none(address, worker, parked), emit))
    return entry(_drive, types.none(types.intp, types.intp, types.Tuple(kinds)), label, parallel=True, call=call)


@functools.cache
def in_parallel(kernel: Any, label: str) -> Function | None:
    """The kernel as a function of (workers, arguments). Kernels with one label take the same types.

    That rests on Numba's internals. If this version lacks one, the result is None.
    """
    start_pool()
    try:
        ((kinds, compiled),) = kernel.overloads.items()
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        return functools.partial(_driver(kinds[1:], label), address)
    except (AttributeError, ImportError, TypeError, NumbaError):
        return None


def run_in_threads(kernel: Function, workers: int, arguments: tuple[Any, ...]) -> None:
    """Call kernel(worker, *arguments) for each worker, on Python threads. Kernels release the GIL."""
    cancellation.check()
    if workers == 1:
        kernel(0, *arguments)
        return
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda worker: kernel(worker, *arguments), range(workers)))


def run_in_pool(kernel: Any, workers: int, arguments: tuple[Any, ...], label: str) -> None:
    """The same on Numba's pool, which starts in microseconds, wherever that is safe."""
    if workers > 1:
        with borrowed_pool(workers) as borrowed:
            if borrowed and (driver := in_parallel(kernel, label)):
                driver(workers, arguments)
                return
    run_in_threads(kernel, workers, arguments)

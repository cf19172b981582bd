"""Python's own `perf_counter`, in nanoseconds, for compiled code. It needs no lock, and is on every platform."""

import sys
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .jit import lowers


def now() -> int:
    return time.perf_counter_ns()


@lowers(now)
def _() -> Any:
    whole = ir.IntType(64)

    def emit(context: Any, builder: Any) -> Any:
        if sys.version_info < (3, 13):
            returning = ir.FunctionType(whole, [])
            return builder.call(cgutils.get_or_insert_function(builder.module, returning, "_PyTime_GetPerfCounter"), [])
        writing = ir.FunctionType(ir.IntType(32), [whole.as_pointer()])
        result = cgutils.alloca_once(builder, whole)
        builder.call(cgutils.get_or_insert_function(builder.module, writing, "PyTime_PerfCounterRaw"), [result])
        return builder.load(result)

    return types.int64, emit

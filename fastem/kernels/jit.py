"""All Numba policy: compiler options, and how primitives are registered."""

import contextlib
import gc
import platform
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from numba import config, njit, types
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from .cache import STAMP, KernelCache

Function = Callable[..., Any]
COMPILING: bool = not config.DISABLE_JIT


def registers_of(machine: str, features: str) -> tuple[int, int]:
    """Their bits and their number. Apple silicon may report no features, but every 64-bit Arm has NEON's."""
    if "+avx512f" in features:
        return 512, 32
    if machine.lower() in ("arm64", "aarch64"):
        return 128, 32
    return 256 if "+avx" in features else 128, 16


_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_NATIVE_BITS, REGISTER_COUNT = registers_of(platform.machine(), _FEATURES)
REGISTER_BITS = _NATIVE_BITS if COMPILING else 2048  # NumPy slices stand in for registers, and long ones cost less
HAS_AVX512 = _NATIVE_BITS == 512

# Kernels never allocate, so they can do without reference counts.
_OPTIONS: dict[str, Any] = dict(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, no_rewrites=True)


def inner(function: Function) -> Function:
    """Compile for other kernels to call. Calling the result from Python would crash."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Like `inner`, for a helper whose blocks must stay in its caller's registers."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def pasted(function: Function) -> Function:
    """For a function with one caller. Numba optimises all that a function calls again, so each layer costs time."""
    return njit(inline="always", **_OPTIONS)(function)


def bind(function: Function, label: str, **hooks: Function) -> Function:
    """A copy of `function` in which the global names in `hooks` mean the given functions.

    Closures would say the same, but they miss the disk cache, and their copies can share a symbol.
    """
    copy = FunctionType(function.__code__, {**function.__globals__, **hooks})
    copy.__qualname__ = f"{function.__name__}_{label}"
    return copy


def hook(*arguments: Any) -> Any:
    """Holds the place of a global name that `bind` fills."""
    raise NotImplementedError


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that looking through them for garbage takes a tenth of its time."""
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            stack.callback(gc.enable)
            gc.disable()
        yield


def entry(
    function: Function, signature: Any, label: str = "", parallel: bool = False, cache: bool = True, **hooks: Any
) -> Function:
    """Compile `function` now, or load it from the cache, for Python to call."""
    copy = bind(function, f"{label}_{REGISTER_BITS}_{STAMP}", **hooks)
    dispatcher = njit(nogil=True, **(dict(parallel=True) if parallel else _OPTIONS))(copy)
    if COMPILING:
        if cache:
            dispatcher._cache = KernelCache(copy)
        with _collector_paused():
            dispatcher.compile(signature)
        dispatcher.disable_compile()
    return dispatcher


def readonly(dtype: Any, dimensions: int) -> Any:
    """The one array type that accepts every order, stride and flag without a copy."""
    return types.Array(dtype, dimensions, "A", readonly=True)


def lowers(function: Function, *patterns: tuple[Any, ...]) -> Callable[[Function], Function]:
    """Give a Python function a machine-code form. Its own body still runs when the JIT is off.

    The decorated definition takes Numba types. It returns None if it does not apply, or else the
    result's type and `emit(context, builder, *values)`.
    """

    def register(define: Function) -> Function:
        class Template(AbstractTemplate):
            key = function
            prefer_literal = True

            def generic(self, arguments: Any, keywords: Any) -> Any:
                found = define(*arguments)
                return found and found[0](*arguments)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = define(*signature.args)[1](context, builder, *values)
            return context.get_dummy_value() if result is None else result

        infer_global(function)(Template)
        for pattern in patterns or [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)
        return define

    return register


def keep_small() -> None:
    """Stop LLVM from unrolling the calling function's loops and inlining into it, which only adds compile time."""


@lowers(keep_small)
def _() -> Any:
    return types.none, lambda context, builder: builder.function.attributes.add("optsize")

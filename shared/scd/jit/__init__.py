"""Declares kernels: functions that numba compiles on their first call, and that are then kept on disk."""

import gc
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeVar, cast

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral

from scd.jit.cache import KernelCache
from scd.jit.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` on its first call. It releases the GIL, and divides as NumPy does."""
    return _declare(function)


def inlined(function: Function) -> Function:
    """As `kernel`, for a helper in a hot loop: it is folded into its callers, and only kernels can call it."""
    return _declare(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def lean(function: Function) -> Function:
    """As `kernel`, without reference counting: quicker to compile and to run, but it may not allocate arrays."""
    return _declare(function, _nrt=False)


def brief(function: Function) -> Function:
    """As `lean`, for a call so short that releasing the GIL would be much of it."""
    return _declare(function, _nrt=False, nogil=False)


class _EntryPoints(dict[Any, Any]):
    def __missing__(self, function: Any) -> Any:
        if len(compiled := getattr(function, "overloads", {})) != 1:
            return function
        return self.setdefault(function, next(iter(compiled.values())).entry_point)


class _Direct(Protocol):
    def __call__(self, function: Function, /) -> Function: ...


direct: _Direct = _EntryPoints().__getitem__
"""A kernel without the checks of its arguments' types, which take microseconds for a tuple of record arrays.

Only for a kernel that is always given the same types and layouts. Until its first call there is no such short cut.
"""


class Kernel(CPUDispatcher):  # type: ignore[misc]
    prepare: ClassVar[Callable[["Kernel", Any], None] | None] = None
    """May fill a kernel's cache for a signature, before numba takes the lock that every other first call waits for."""

    def __init__(self, py_func: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        super().__init__(py_func, *arguments, **options)
        self.cache = self._cache = KernelCache(py_func)

    def compile(self, signature: Any) -> Any:
        signature = tuple(map(unliteral, signature))  # or each constant argument would have code of its own
        if Kernel.prepare and not global_compiler_lock.is_locked():
            Kernel.prepare(self, signature)
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and keeps most
        try:
            return super().compile(signature)
        finally:
            if was_collecting:
                gc.enable()


def _declare(function: Function, **options: bool) -> Function:
    usual = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, Kernel(function, targetoptions=usual | options, pipeline_class=Compiler))

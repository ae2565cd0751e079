"""Compiles kernels with numba, and caches them under a key that covers every source they can call.

numba checks only a kernel's own file, so after an edit to a kernel in another file it would run the old code.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_numba_config_lock = threading.Lock()
_entry_points: dict[Any, Any] = {}


def kernel(function: Function) -> Function:
    """Compile `function` on its first call. It releases the GIL, and divides as NumPy does."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """As `kernel`, for a helper in a hot loop: it is folded into its callers, and only kernels can call it."""
    return _compile(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def lean(function: Function) -> Function:
    """As `kernel`, without reference counting: quicker to compile and to run, but it may not allocate arrays."""
    return _compile(function, _nrt=False)


def brief(function: Function) -> Function:
    """As `lean`, for a call so short that releasing the GIL would be much of it."""
    return _compile(function, _nrt=False, nogil=False)


def direct(function: Function) -> Function:
    """A kernel without the checks of its arguments' types, which take microseconds for a tuple of record arrays.

    Only for a kernel that is always given the same types and layouts. Until its first call there is no such short cut.
    """
    if (entry_point := _entry_points.get(function)) is None:
        if len(compiled := getattr(function, "overloads", {})) != 1:
            return function
        entry_point = _entry_points[function] = next(iter(compiled.values())).entry_point
    return entry_point  # type: ignore[no-any-return]


def _compile(function: Function, nogil: bool = True, **options: bool) -> Function:
    with _numba_config_lock:
        shared_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(cache_folder(sys.modules[function.__module__].__package__ or ""))
        try:
            return cast(
                Function,
                numba.njit(cache=True, nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, **options)(function),
            )
        finally:
            numba.config.CACHE_DIR = shared_folder


@cache
def cache_folder(package: str) -> Path:
    """Where a package's compiled kernels are kept. Kernels may call others in the same package folder only."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for source in sorted(Path(sys.modules[package].__path__[0]).rglob("*.py")):
        text = source.read_bytes()
        if b"scd.jit" in text:
            digest.update(text)
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("scd"))
    return root / f"{package}-{digest.hexdigest()[:16]}"

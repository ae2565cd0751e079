"""Keeps compiled kernels on disk, in place of numba's cache, which needs a writable folder and trusts its files."""

import logging
import os
import pickle
import secrets
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from platformdirs import user_cache_path

from scd.jit.sources import source_digest

_NO_FOLDER = (OSError, RuntimeError)  # platformdirs raises the second for a user without a home


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each signature, named after all that its code depends on, so that none is ever out of date."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Read now, as the files may be edited before the first call.
        self._sources = source_digest(function.__module__, Path(function.__code__.co_filename))
        self._code: dict[Any, bytes] = {}

    def name(self, signature: Any) -> str:
        function, processor = self._function, cpu_target.target_context.codegen().magic_tuple()
        tools = sys.implementation.cache_tag, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        identity = repr((function.__code__.co_firstlineno, signature, closure, processor, tools))
        digest = sha256(identity.encode()).hexdigest()[:16]
        return f"{function.__module__}-{self._sources}/{function.__name__.strip('<>')}-{digest}"

    def get(self, signature: Any) -> bytes | None:
        if signature not in self._code:
            with suppress(*_NO_FOLDER, zlib.error):  # zlib's checksum finds a damaged file
                self._code[signature] = zlib.decompress((cache_folder() / self.name(signature)).read_bytes())
        return self._code.get(signature)

    def hold(self, signature: Any, code: bytes) -> None:
        """Keep code for this process alone."""
        self._code[signature] = code

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        target_context.refresh()
        if (code := self.get(signature)) is None:
            return None
        del self._code[signature]
        return CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        self.hold(signature, code := dumps(compiled._reduce()))
        try:
            file = cache_folder() / self.name(signature)
            file.parent.mkdir(parents=True, exist_ok=True)
            (draft := file.with_suffix(f".{secrets.token_hex(4)}")).write_bytes(zlib.compress(code, 1))
            draft.replace(file)
        except _NO_FOLDER as error:
            _warn_once(f"cannot keep compiled kernels ({getattr(error, 'strerror', error)}); set NUMBA_CACHE_DIR")


def cache_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("scd"))


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("scd").warning("%s", message)

"""Digests all the source that can go into a kernel: its module, and whatever that imports of its package and of `scd`.

numba freezes the constants and kernels that a kernel uses into its code, yet checks only the kernel's own file.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path

# Kernels see only a module's globals, so imports inside functions and under TYPE_CHECKING do not count.
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def source_digest(module: str, file: Path) -> str:
    packages = {"scd", module.partition(".")[0]}
    sources, pending = {}, [(module, file)]
    while pending:
        name, path = pending.pop()
        if name not in sources:
            sources[name], imports = _read(name, path)
            ours = (imported for imported in imports if imported.partition(".")[0] in packages)
            pending += [(imported, found) for imported in ours if (found := _file_of(imported))]
    return sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def _read(module: str, file: Path) -> tuple[str, list[str]]:
    """A file's digest, and each name that it imports, which may or may not be a module."""
    text = file.read_text("utf-8")
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    return sha256(text.encode()).hexdigest(), list(_imports(text, package))


def _imports(text: str, package: str) -> Iterator[str]:
    for origin, listed in _IMPORT.findall(text):
        names = re.findall(r"[\w.]+", listed)
        if origin:
            origin = resolve_name(origin, package)
            yield from [origin, *(f"{origin}.{name}" for name in names)]
        else:
            yield from names


@cache
def _file_of(module: str) -> Path | None:
    package, *rest = module.split(".")
    places = [Path(folder, *rest) for folder in getattr(sys.modules.get(package), "__path__", [])]
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next(filter(Path.is_file, files), None)

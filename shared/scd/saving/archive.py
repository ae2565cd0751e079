"""The saved form of a detector: a zip file of JSON and NumPy arrays, with nothing in it that runs.

`record` is the lasting part, which every later release reads (`scd.saving.lasting`). `memory` is the exact state, which
only the same code reads (`scd.saving.snapshot`).
"""

import hashlib
import io
import threading
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import json

from scd.errors import InvalidInput
from scd.models.base import State
from scd.saving import format1

FORMAT = 2
_ARRAY = "$array"
_loading = threading.Lock()  # np.load parses its header with ast, which CPython 3.11 cannot do in two threads at once


@cache
def code_version() -> str:
    """Changes with any edit to this package, so that no state is ever read by code that did not write it."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def pack(record: State, memory: Any) -> bytes:
    buffer, names = io.BytesIO(), dict[int, str]()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def store(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value.item()
            if id(value) not in names:  # the record and the memory share their samples
                names[id(value)] = f"{len(archive.filelist)}.npy"
                with archive.open(names[id(value)], "w", force_zip64=True) as member:
                    np.save(member, value, allow_pickle=False)
            return {_ARRAY: names[id(value)]}

        header = {"format": FORMAT, "code": code_version()}
        for name, part in {"header": header, "record": record, "memory": memory}.items():
            text = json.encode(part, enc_hook=store)
            with archive.open(f"{name}.json", "w", force_zip64=True) as member:
                member.write(text)
    return buffer.getvalue()


def unpack(data: bytes) -> tuple[State, Any]:
    """The record, and the memory if this code wrote it."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:

            def revived(value: Any) -> Any:
                if isinstance(value, list):
                    return list(map(revived, value))
                if not isinstance(value, dict):
                    return value
                if _ARRAY in value:
                    member = io.BytesIO(archive.read(value[_ARRAY]))
                    with _loading:
                        return _aligned(np.load(member, allow_pickle=False))
                return {name: revived(entry) for name, entry in value.items()}

            header = json.decode(archive.read("header.json"))
            if header["format"] > FORMAT:
                raise InvalidInput(f"this detector was saved in format {header['format']} by a newer SCD; upgrade SCD")
            record = revived(json.decode(archive.read("record.json")))
            if header["format"] == 1:
                return format1.migrated(record, revived(json.decode(archive.read("memory.json")))), None
            same_code = header["code"] == code_version()
            return record, revived(json.decode(archive.read("memory.json"))) if same_code else None
    except (InvalidInput, MemoryError):
        raise
    except Exception as error:  # one flipped bit can pick another decompressor, and each has errors of its own
        raise InvalidInput(f"not a saved detector, or a damaged one: {error}") from error


def _aligned(array: Any) -> Any:
    """A file does not say that its records are aligned, and kernels take those that are not for another type."""
    if array.dtype.names is None:
        return array
    aligned = np.dtype([(name, array.dtype[name]) for name in array.dtype.names], align=True)
    return array.view(aligned) if aligned == array.dtype else array

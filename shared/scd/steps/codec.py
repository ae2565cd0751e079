"""The stored form of a batch: a line of JSON, then each column's bytes in the narrowest exact type."""

import hashlib
from typing import Any

import numpy as np
from msgspec import json

from scd.steps.batch import Batch
from scd.steps.columns import NO_TRIAL, Column, whole_numbers

_NAMED = "states."  # and then the name of a table's column
_INTEGER_TYPES = [(np.dtype(name), np.iinfo(name)) for name in ("<i1", "<i2", "<i4", "<i8")]


def encode_batch(batch: Batch) -> bytes:
    columns = batch.data() | ({"flags": batch.flags} if batch.flags.any() else {})
    if batch.trials is not None and (batch.trials != NO_TRIAL).any():
        columns["trials"] = batch.trials
    if batch.times is not None and batch.zones is not None:
        columns |= {"times": batch.times, "zones": batch.zones}
    if batch.names:
        table = zip(batch.names, columns.pop("states").T, strict=True)
        columns |= {_NAMED + name: batch.texts.get(name, column) for name, column in table}
    described, parts = {}, []
    for name, column in columns.items():
        symbols = None
        if column.dtype == object:
            codes: dict[Any, int] = {}
            column = np.array([codes.setdefault(entry, len(codes)) for entry in column.tolist()])
            symbols = list(codes)
        column = _narrowed(column)
        described[name] = [column.dtype.str, column.shape[1:], symbols]
        parts.append(column.tobytes())
    return b"".join([b"f" if batch.starts_with_float else b"i", json.encode([len(batch), described]), b"\n", *parts])


def decode_batch(data: bytes) -> Batch:
    position = data.index(b"\n") + 1
    length, described = json.decode(data[1:position])
    columns: dict[str, Any] = {"flags": np.zeros(length, np.uint8)}
    for name, (stored_type, row_shape, symbols) in described.items():
        stored = np.frombuffer(data, stored_type, length * int(np.prod(row_shape)), position)
        position += stored.nbytes
        if symbols is not None:
            entries = (tuple(entry) if isinstance(entry, list) else entry for entry in symbols)
            columns[name] = np.fromiter(entries, object, len(symbols))[stored]
        else:
            floating = name in ("rewards", "times", "zones") or stored.dtype.kind == "f"
            wide = np.uint8 if name == "flags" else np.float64 if floating else np.int64
            columns[name] = stored.astype(wide).reshape(length, *row_shape)
    if table := {name.removeprefix(_NAMED): columns.pop(name) for name in described if name.startswith(_NAMED)}:
        texts = {name: column for name, column in table.items() if column.dtype == object}
        numbers = [np.full(length, np.nan) if name in texts else column for name, column in table.items()]
        columns |= {"states": np.array(numbers, np.float64).T, "names": tuple(table), "texts": texts}
    return Batch(**columns, starts_with_float=data.startswith(b"f"))


def digest(encoded: bytes) -> bytes:
    """Equal for two encoded batches that hold the same steps, whether they wrote 1 or 1.0."""
    return hashlib.sha256(memoryview(encoded)[1:]).digest()[:16]


def _narrowed(column: Column) -> Column:
    if not column.size:
        return column
    if column.dtype.kind == "f":
        whole = whole_numbers(column) if column.flat[0].is_integer() else None
        if whole is None:
            with np.errstate(over="ignore"):
                single = column.astype("<f4")
            return single if np.array_equal(single, column, equal_nan=True) else column.astype("<f8", copy=False)
        column = whole
    low, high = column.min(), column.max()
    return column.astype(next(kind for kind, info in _INTEGER_TYPES if info.min <= low and high <= info.max))

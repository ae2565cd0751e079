"""JSON Lines and JSON arrays. Unlike msgspec, pydantic's parser takes NaN, as Python writes it."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from scd.errors import ScdError
from scd_client.files.column import MAX_COLUMNS, Cells, Chunk, as_text
from scd_client.files.options import SAMPLE_ROWS


def read_json(text: str) -> Iterator[Chunk]:
    try:
        values = from_json(text)
    except ValueError as error:
        raise ScdError(f"is not JSON ({error}); name it .jsonl if it has a value on each line") from None
    if not isinstance(values, list):
        raise ScdError("is not a JSON array; write an array of steps, or one step a line")
    yield from _tabulate(dict(enumerate(values, 1)), [])


def read_json_lines(blocks: Iterator[str]) -> Iterator[Chunk]:
    values, names, row = {}, list[str](), 0
    for block in blocks:
        for line in block.split("\n")[:-1]:
            row += 1
            try:
                values[row] = from_json(line)
            except ValueError:
                if line.strip():
                    raise ScdError(f"row {row}: each line must be one JSON value, not {line[:60]!r}") from None
        if row >= SAMPLE_ROWS:
            yield from _tabulate(values, names)
            values = {}
    yield from _tabulate(values, names)


def _tabulate(by_row: dict[int, Any], names: list[str]) -> Iterator[Chunk]:
    """`names` grows, as a key may first be written late."""
    values, rows = list(by_row.values()), np.fromiter(by_row, np.int64)
    if values and not (names or isinstance(values[0], dict)):
        yield Chunk([], [_cells(values)], rows)
    elif values:
        if set(map(type, values)) != {dict}:
            row = next(row for row, value in by_row.items() if not isinstance(value, dict))
            raise ScdError(f"row {row} is not a JSON object, as the first is")
        if dict in map(type, values[0].values()):
            values = [dict(_flattened(record)) for record in values]
        names[:] = dict.fromkeys(chain(names, *values))
        if not 0 < len(names) <= MAX_COLUMNS:
            raise ScdError(f"must have from 1 to {MAX_COLUMNS:,} different keys")
        yield Chunk([*names], [_cells([record.get(name) for record in values]) for name in names], rows)


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        yield from _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _cells(values: list[Any]) -> Cells:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # of mixed types, or too long for 64 bits
        return as_text(values)

"""CSV, TSV and one symbol a line. Arrow cuts the text into cells, and guesses nothing about them."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from scd.errors import ScdError
from scd_client.files.column import Cells, Chunk
from scd_client.files.header import Shape, find_shape
from scd_client.files.options import SAMPLE_ROWS, Reading
from scd_client.files.source import MAX_LINE

_TOTAL = r"(?i)^ *((grand )?totals?|subtotal|sum|average|mean):? *$"
_SPACES = re.compile(r"[ \t]+")
_PADDING = re.compile(r"^ | $", re.MULTILINE)


def read_delimited(blocks: Iterator[str], reading: Reading, delimiter: str | None, is_table: bool) -> Iterator[Chunk]:
    """`is_table` is false if lines may be free text."""
    head = ""
    for block in blocks:
        head += block
        if head.count("\n") >= SAMPLE_ROWS and head.strip():
            break
    leading_blanks = head.count("\n", 0, len(head) - len(head.lstrip()))
    shape = find_shape(head.split("\n", leading_blanks + SAMPLE_ROWS)[:-1], reading, is_table, delimiter)
    body = chain([head.split("\n", shape.first_line)[-1]], blocks)
    return _chunks(_whole_rows(body, shape) if shape.is_quoted else body, shape)


def _whole_rows(blocks: Iterator[str], shape: Shape) -> Iterator[str]:
    """Holds back a row whose quoted cell goes on in the next block."""
    gap = re.escape(shape.delimiter) + r"\n"
    # A quote counts only at the start of a cell, so that 5" is a plain one.
    closed = re.compile(rf'(?:[^"]++|(?<![^{gap}])"(?:[^"]++|"")*+"|(?<=[^{gap}])")*+')
    held = ""
    for block in blocks:
        text, held = held + block, ""
        if text.count('"') % 2:
            end = len(text)
            while (match := closed.match(text, 0, end)) and match.end() < end:
                end = text.rfind("\n", 0, match.end()) + 1
            text, held = text[:end], text[end:]
        yield text
        if len(held) > MAX_LINE:
            break
    if held:
        raise ScdError(f"has a quote that is never closed, in {held[:60]!r}")


def _chunks(blocks: Iterator[str], shape: Shape) -> Iterator[Chunk]:
    row = shape.first_row
    for text in filter(None, blocks):
        columns, ragged = _cut(text, shape)
        for entry in ragged:
            if entry.text.strip(shape.delimiter + " \t"):
                found = f"{entry.actual_columns} cells, not {shape.width}"
                raise ScdError(f"row {row + entry.number - 1} has {found}: {entry.text[:40]!r}")
        count = len(columns[0]) + len(ragged)
        rows = np.delete(np.arange(row + 1, row + count + 1), [entry.number - 2 for entry in ragged])
        if (wanted := _wanted(columns, shape)).any():
            columns = columns if wanted.all() else [column.filter(wanted) for column in columns]
            yield Chunk(shape.names, columns, rows[wanted])
        row += count


def _cut(text: str, shape: Shape) -> tuple[list[Cells], list[Any]]:
    """The columns, with null for an empty cell, and the rows that have too few or too many cells."""
    if shape.delimiter == " ":
        text = _PADDING.sub("", _SPACES.sub(" ", text))
    ragged = []

    def note(row: Any) -> str:
        ragged.append(row)
        return "skip"

    names = [str(column) for column in range(shape.width)]
    data = b"\n" + text.encode()  # row 1 is ours, as Arrow would drop a first symbol that is a byte-order mark
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, skip_rows=1, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=shape.delimiter or "\x1f",
            quote_char='"' if shape.is_quoted else False,
            newlines_in_values=shape.is_quoted,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=shape.width > 1,  # in a single column, "" is a gap and not a blank row
        ),
    )
    return [column.combine_chunks() for column in table.columns], ragged


def _wanted(columns: list[Cells], shape: Shape) -> Any:
    """False for blank rows and rows of totals."""
    wanted = np.zeros(len(columns[0]), bool)
    for column in columns:
        if not wanted.all():
            wanted |= ~pc.ascii_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
    for column in (columns[index] for index in shape.totals_in):
        if (pc.max(column).as_py() or "") >= "A":
            wanted &= ~pc.match_substring_regex(column, _TOTAL).fill_null(False).to_numpy(zero_copy_only=False)
    return wanted

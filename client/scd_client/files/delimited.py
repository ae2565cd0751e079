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
from scd_client.files.cells import Mark, is_figure
from scd_client.files.chunks import SAMPLE_ROWS, Chunk, Glossary, Table
from scd_client.files.header import WHOLE_LINE, Shape, find_shape
from scd_client.files.source import MAX_LINE

_SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum", "average", "mean")
_SUMMARY_CELLS = {case(word) + end for word in _SUMMARIES for case in (str, str.title, str.upper) for end in ("", ":")}
_PADDING = re.compile(r"^[ \t]+|[ \t]+$", re.MULTILINE)
_SPACES = re.compile(r"[ \t]+")


def read_delimited(
    blocks: Iterator[str], delimiter: str | None, mark: Mark | None, meaning: Glossary, is_table: bool
) -> Table:
    head = ""
    for block in blocks:
        head += block
        if head.count("\n") >= SAMPLE_ROWS and head.strip():
            break
    leading_blanks = head.count("\n", 0, len(head) - len(head.lstrip()))
    lines = head.split("\n", leading_blanks + SAMPLE_ROWS)[:-1]
    shape = find_shape(lines, delimiter, mark, meaning, is_table)
    body = chain([head.split("\n", shape.first_line)[-1]], blocks)
    is_quoted = is_table or shape.delimiter != WHOLE_LINE
    # A word where a number or date belongs can open a row of totals. Among words, it is one more symbol.
    may_sum = shape.width > 1 or is_table
    may_sum &= 2 * sum(is_figure(row[0]) for row in shape.sample) > len(shape.sample)
    sample = [row for row in shape.sample if not (may_sum and row[0] in _SUMMARY_CELLS)]
    columns = [[row[column] for row in sample] for column in range(shape.width)]
    chunks = _chunks(_whole_rows(body) if is_quoted else body, shape, is_quoted, may_sum)
    return Table(shape.names, columns, chunks, is_text=True)


def _whole_rows(blocks: Iterator[str]) -> Iterator[str]:
    """Holds back a row whose quoted cell goes on in the next block."""
    held = ""
    for block in blocks:
        text, held = held + block, ""
        if text.count('"') % 2:
            end, odd = len(text), True
            while odd and end:
                start = text.rfind("\n", 0, end - 1) + 1
                odd ^= bool(text.count('"', start, end) % 2)
                end = start
            if len(text) - end < MAX_LINE and re.search(r'(^|[,;\t| ])"', text[end : text.index("\n", end)]):
                text, held = text[:end], text[end:]
        yield text
    yield held


def _chunks(blocks: Iterator[str], shape: Shape, is_quoted: bool, may_sum: bool) -> Iterator[Chunk]:
    row = shape.first_row
    for text in filter(None, blocks):
        columns, ragged = _cut(text, shape, is_quoted)
        count = len(columns[0]) + len(ragged)
        rows = np.delete(np.arange(row + 1, row + count + 1), [entry.number - 2 for entry in ragged])
        wanted = _wanted(columns, may_sum)
        if shape.width == 1 and is_quoted and not wanted.all() and text.count("\n") == len(wanted):
            wanted |= np.array(text.split("\n")[:-1], object) == '""'  # a missing value, not a blank line
        faults = [entry for entry in ragged if entry.text.strip(shape.delimiter + " \t")]
        if faults:
            wanted &= rows < row + faults[0].number - 1
        if wanted.any():
            yield Chunk(columns if wanted.all() else [column.filter(wanted) for column in columns], rows[wanted])
        if faults:
            found, start = faults[0].actual_columns, faults[0].text[:40]
            raise ScdError(f"row {row + faults[0].number - 1} has {found} cells, not {shape.width}: {start!r}")
        row += count


def _cut(text: str, shape: Shape, is_quoted: bool) -> tuple[list[Any], list[Any]]:
    """The columns, and the rows that have too few or too many cells."""
    if shape.delimiter == " ":
        text = _SPACES.sub(" ", _PADDING.sub("", text))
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
            quote_char='"' if is_quoted else False,
            newlines_in_values=is_quoted,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns], ragged


def _wanted(columns: list[Any], may_sum: bool) -> Any:
    """False for blank rows and rows of totals."""
    first = pc.ascii_trim_whitespace(columns[0])
    wanted = pc.binary_length(first).to_numpy() > 0
    if not wanted.all():
        for column in columns[1:]:
            wanted |= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() > 0
    if may_sum and len(first) and pc.max(first).as_py() >= "A":
        wanted &= ~pc.is_in(first, pa.array(_SUMMARY_CELLS)).to_numpy(zero_copy_only=False)
    return wanted

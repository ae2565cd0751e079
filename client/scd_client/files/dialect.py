"""Finds what separates a text table's cells."""

import csv
import re
from collections import Counter
from typing import Any

from scd.errors import ScdError
from scd_client.files import names
from scd_client.files.options import Reading
from scd_client.files.spelling import clean, is_figure, is_missing, is_numeric

Row = list[str]

WHOLE_LINE = ""
"""The delimiter of a file with one cell a line."""

_SAID_DELIMITER = re.compile(r'"?sep=([ -!#-~\t])"?')
_ONE_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")


def split(lines: list[str], delimiter: str, is_quoted: bool = True) -> tuple[list[Row], list[int]]:
    """Each row's cells, and the line on which it ends."""
    if delimiter == " ":
        lines = [" ".join(line.removeprefix("#").split()) for line in lines]
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter or "\x1f", quoting=quoting)
    try:
        pairs = [([clean(cell) for cell in row], reader.line_num) for row in reader]
    except csv.Error as error:
        raise ScdError(f"row {reader.line_num}: {error}") from None
    return [row for row, _ in pairs], [end for _, end in pairs]


def usual_width(rows: list[Row]) -> int:
    """Judged by the later rows, which are past any title."""
    widths = Counter(len(row) for row in rows[len(rows) // 3 :])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_delimiter(lines: list[str], reading: Reading, is_table: bool) -> str:
    """The one that cuts the most rows alike. The header settles it where the data would allow two."""
    if lines and (said := _SAID_DELIMITER.match(lines[0])):
        return said[1]
    alike = {}
    for delimiter in "\t;,| ":
        rows = [row for row in split(lines, delimiter)[0] if any(row)]
        if (width := usual_width(rows)) > 1 and _is_tabular(rows, width, delimiter, reading, is_table):
            alike[delimiter] = 0 if delimiter == " " else sum(max(2, width - 1) <= len(row) <= width for row in rows)
    best = max(alike, key=alike.__getitem__, default=WHOLE_LINE)
    return WHOLE_LINE if best == "," and reading.decimal != "." and _has_decimal_commas(lines, reading) else best


def _is_tabular(rows: list[Row], width: int, delimiter: str, reading: Reading, is_table: bool) -> bool:
    full = [row for row in rows if len(row) == width]
    body = full[len(full) // 2 :]
    if any(row[0][:1] in ("(", "[") and row[0][-1] not in ")]" for row in body):
        return False  # it cuts vectors apart
    if delimiter == " ":
        is_named = all(names.is_known(cell, reading.columns) for cell in full[0])
        return is_named or all(is_numeric(cell) or is_missing(cell) for row in body for cell in row)
    has_names = any(names.is_known(cell, reading.columns) for row in full for cell in row)
    has_header = not any(map(is_figure, full[0])) and all(any(map(is_numeric, row)) for row in full[1:])
    all_figures = all(is_figure(cell) or is_missing(cell) for row in body for cell in row)
    return is_table or has_names or all_figures or (has_header and len(full) == len(rows) > 1)


def _has_decimal_commas(lines: list[str], reading: Reading) -> bool:
    """Whether lines such as `0,5` are one number each."""
    words = [line for line in lines if line.strip(" ,") and not is_figure(line)]
    numbers = [line for line in lines if is_figure(line)]
    if not numbers or any("," in line for line in words) or not all(map(_ONE_COMMA_NUMBER.fullmatch, numbers)):
        return False
    if reading.decimal or words or any("," not in line for line in numbers):
        return True
    place = f"row {lines.index(numbers[0]) + 1}, column 1"
    raise ScdError(f"{place}: {numbers[0]!r} could be one number or two; give --decimal , or --delimiter ,")

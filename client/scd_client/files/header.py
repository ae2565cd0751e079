"""Finds a text table's delimiter, its header and its first row of data."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from scd.errors import ScdError
from scd_client.files.cells import Mark, clean, is_figure, is_missing, is_numeric
from scd_client.files.chunks import Glossary, Meaning

Row = list[str]

WHOLE_LINE = ""
"""The delimiter of a file with one cell a line."""

_SAID_DELIMITER = re.compile(r'"?sep=([ -!#-~\t])"?')
_ONE_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?")
_LONGEST_PREAMBLE = 30


@dataclass(frozen=True)
class Shape:
    delimiter: str
    width: int
    names: Row | None
    first_row: int
    """How many rows come before the data."""
    first_line: int
    """The same in lines, of which a row may span several."""
    sample: list[Row]


def find_shape(lines: list[str], delimiter: str | None, mark: Mark | None, meaning: Glossary, is_table: bool) -> Shape:
    """`is_table` is false if lines may be free text."""
    if delimiter is None:
        delimiter = _find_delimiter(lines, mark, meaning, is_table)
    rows, ends = _split(lines, delimiter, is_table)
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise ScdError("holds no steps")
    width = _usual_width([rows[index] for index in filled])
    figures = _figure_columns([rows[index] for index in filled if len(rows[index]) == width], width)
    data = next((index for index in filled if _is_data(rows[index], width, figures)), len(rows))
    header = _find_header(rows, filled, data, width, figures, meaning)
    if header is None:
        # What resembles the data at all is read, so that a bad first row is reported and not passed over.
        start = next((index for index in filled if _resembles_data(rows[index], figures)), filled[0])
        start = filled[0] if width == 1 else start
    else:
        start = header + 1
        while start < data < len(rows) and _is_remark(rows[start], width, figures):
            start += 1
    names = None if header is None else (rows[header] + [""] * width)[:width]
    if names:
        names[0] = names[0].removeprefix("#").strip()  # as NumPy writes headers
    sample = [row for row in rows[start:] if any(row) and len(row) == width]
    return Shape(delimiter, width, names, start, ends[start - 1] if start else 0, sample)


def _split(lines: list[str], delimiter: str, is_table: bool = True) -> tuple[list[Row], list[int]]:
    """Each row's cells, and the line on which it ends."""
    if delimiter == WHOLE_LINE and not is_table:
        return [[clean(line)] for line in lines], list(range(1, len(lines) + 1))
    if delimiter == " ":
        lines = [" ".join(line.removeprefix("#").split()) for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter or "\x1f")
    try:
        pairs = [([clean(cell) for cell in row], reader.line_num) for row in reader]
    except csv.Error as error:
        raise ScdError(f"row {reader.line_num}: {error}") from None
    return [row for row, _ in pairs], [end for _, end in pairs]


def _find_delimiter(lines: list[str], mark: Mark | None, meaning: Glossary, is_table: bool) -> str:
    if lines and (said := _SAID_DELIMITER.match(lines[0])):
        return said[1]
    for delimiter in "\t;,| ":
        rows = [row for row in _split(lines, delimiter)[0] if any(row)]
        if not rows or (width := _usual_width(rows)) == 1:
            continue
        full = [row for row in rows if len(row) == width]
        body = full[len(full) // 2 :]
        has_names = any(meaning(cell) for row in full[:_LONGEST_PREAMBLE] for cell in row)
        all_figures = all(is_figure(cell) or is_missing(cell) for row in body for cell in row)
        if delimiter == " ":
            fits = any(all(map(meaning, row)) for row in full[:1]) or all(is_numeric(c) for r in body for c in r)
        else:
            has_header = not any(map(is_figure, full[0])) and all(any(map(is_numeric, row)) for row in full[1:])
            fits = is_table or has_names or all_figures or (has_header and len(full) == len(rows) > 1)
        if not fits or any(row[0][:1] in ("(", "[") and row[0][-1] not in ")]" for row in body):
            continue
        if delimiter == "," and width == 2 and mark != "." and _is_one_column_with_commas(lines, rows, mark):
            break
        return delimiter
    return WHOLE_LINE


def _is_one_column_with_commas(lines: list[str], rows: list[Row], mark: Mark | None) -> bool:
    """Whether lines such as `0,5` are one number each."""
    names = [row for row in rows if not is_figure(row[0]) and row[0]]
    numbers = [line.strip() for line in lines if is_figure(line)]
    if any(len(row) == 2 for row in names) or not all(map(_ONE_COMMA_NUMBER.fullmatch, numbers)) or not numbers:
        return False
    if mark or names or any("," not in line for line in numbers):
        return True
    row = 1 + [line.strip() for line in lines].index(numbers[0])
    raise ScdError(f"row {row}, column 1: {numbers[0]!r} could be one number or two; give --decimal , or --delimiter ,")


def _usual_width(rows: list[Row]) -> int:
    """Judged by the later rows, which are past any title."""
    widths = Counter(len(row) for row in rows[len(rows) // 3 :])
    return max(widths, key=lambda width: (widths[width], width))


def _figure_columns(rows: list[Row], width: int) -> list[int]:
    def holds_figures(column: int) -> bool:
        cells = [row[column] for row in rows if not is_missing(row[column])]
        body = cells[len(cells) // 2 :]
        return 2 * sum(map(is_figure, body)) > len(body)

    return list(filter(holds_figures, range(width)))


def _is_data(row: Row, width: int, figures: list[int]) -> bool:
    if len(row) != width or not figures:
        return False
    if width == 1:
        return is_figure(row[0]) or is_missing(row[0])
    fitting = sum(is_figure(row[column]) or _is_gap(row[column]) for column in figures)
    return 2 * fitting > len(figures) and bool(row[0] or not _counts_columns(row))


def _resembles_data(row: Row, figures: list[int]) -> bool:
    return any(is_figure(row[column]) for column in figures if column < len(row))


def _is_remark(row: Row, width: int, figures: list[int]) -> bool:
    """A row of units, say."""
    if width == 1:
        return not row or row[0].startswith(("(", "["))
    return not any(is_numeric(cell) or _is_gap(cell) for cell in row)


def _is_gap(cell: str) -> bool:
    """A mark for a missing number. A dash may as well say that a column has no unit."""
    return bool(cell.strip("-")) and is_missing(cell)


def _counts_columns(row: Row) -> bool:
    """The header that pandas writes for unnamed columns."""
    names = row if row[0] else row[1:]
    return len(row) > 1 and names == [str(number) for number in range(len(names))]


def _find_header(
    rows: list[Row], filled: list[int], data: int, width: int, figures: list[int], meaning: Glossary
) -> int | None:
    if width == 1:
        return _find_lone_name(rows, filled, data, meaning)
    first, *later = (rows[index] for index in filled)
    if _counts_columns(first) and later and all("." in cell for row in later for cell in row):
        return filled[0]
    above = [index for index in filled[:_LONGEST_PREAMBLE] if index < data]

    def merit(index: int) -> tuple[int, int, int, int]:
        names = set(rows[index]) - {""}
        blank_rows_above = index - filled.index(index)
        return sum(map(meaning, names)), len(names), blank_rows_above if figures else 0, -index

    header = max(above, key=merit, default=None)
    if header is None:
        return None
    # Among words alone, a row that is no header shows it by having words that come again below.
    below = {(column, cell) for index in filled if index > header for column, cell in enumerate(rows[index]) if cell}
    if not figures and not merit(header)[0] and below & set(enumerate(rows[header])):
        return None
    named = max(column + 1 for column, name in enumerate(rows[header]) if name)
    is_padded = len(rows[header]) < width and not any(rows[filled[-1]][named:])
    if named <= width <= len(rows[header]) or is_padded:
        return header
    if merit(header)[0] or merit(header)[1] > 1:
        raise ScdError(f"row {header + 1} has {len(rows[header])} column names, but the rows below have {width} cells")
    return None


def _find_lone_name(rows: list[Row], filled: list[int], data: int, meaning: Glossary) -> int | None:
    """The name above a single column. In doubt there is none, as the line may be the first symbol."""
    texts = {index: rows[index][0] for index in filled}
    counts = Counter(texts.values())
    for index in filled[:_LONGEST_PREAMBLE]:
        opens_block = index - 1 not in texts or texts[index - 1].startswith(("#", "sep="))
        if index < data and opens_block and counts[texts[index]] == 1 and meaning(texts[index]) == Meaning.WATCHED:
            return index
    above = [index for index in filled if index < data and counts[texts[index]] == 1 and texts[index][:1] not in "(["]
    below = [text for index, text in texts.items() if index >= data]
    is_numbers = all(is_figure(text) or is_missing(text) for text in below) or any(
        is_numeric(text) and not text.isdigit() for text in below
    )
    return above[-1] if above and below and is_numbers else None

"""Finds a text table's header and its first row of data."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from scd.errors import ScdError
from scd_client.files import names
from scd_client.files.column import MAX_COLUMNS
from scd_client.files.dialect import WHOLE_LINE, Row, find_delimiter, split, usual_width
from scd_client.files.options import Reading
from scd_client.files.spelling import is_figure, is_missing, is_numeric


@dataclass(frozen=True)
class Shape:
    delimiter: str
    is_quoted: bool
    width: int
    names: Row
    first_row: int
    """How many rows come before the data."""
    first_line: int
    """The same in lines, of which a row may span several."""
    totals_in: list[int]
    """The column in which a word such as Total opens a row to skip. Among words, it would be one more symbol."""


def find_shape(lines: list[str], reading: Reading, is_table: bool, delimiter: str | None) -> Shape:
    delimiter = find_delimiter(lines, reading, is_table) if delimiter is None else delimiter
    is_quoted = is_table or delimiter != WHOLE_LINE
    all_rows, ends = split(lines, delimiter, is_quoted)
    if not (rows := {index: row for index, row in enumerate(all_rows) if any(row)}):
        raise ScdError("holds no steps")
    if (width := usual_width([*rows.values()])) > MAX_COLUMNS:
        raise ScdError(f"has {width:,} columns, over the limit of {MAX_COLUMNS:,}")
    columns = list(zip(*(row for row in rows.values() if len(row) == width), strict=True))
    figures = [column for column, cells in enumerate(columns) if _holds_figures(cells)]
    data = next((index for index, row in rows.items() if _is_data(row, width, figures)), len(all_rows))
    if width == 1:
        header = _find_lone_name({index: row[0] for index, row in rows.items()}, data, reading.columns)
    else:
        header = _find_header(rows, data, figures, reading.columns)
    start, titles = 0, []
    if header is not None:
        start, titles = header + 1, _titles(rows[header], header, columns)
    if header is not None or width > 1:
        for index, row in rows.items():
            if start <= index < data < len(all_rows) and _is_remark(row, width, figures):
                start = index + 1
            elif index >= start:
                break
    leading = next(column for column, cells in enumerate(columns) if any(cells))
    totals_in = [leading] if is_quoted and leading in figures else []
    return Shape(delimiter, is_quoted, width, titles, start, ends[start - 1] if start else 0, totals_in)


def _holds_figures(column: tuple[str, ...]) -> bool:
    cells = [cell for cell in column if not is_missing(cell)]
    body = cells[len(cells) // 2 :]
    return 2 * len([*filter(is_figure, body)]) > len(body)


def _is_gap(cell: str) -> bool:
    """A mark for a missing number. A dash may as well say that a column has no unit."""
    return bool(cell.strip("-") and is_missing(cell))


def _is_data(row: Row, width: int, figures: list[int]) -> bool:
    if len(row) != width or (not row[0] and _counts_columns(row[1:])):
        return False
    if any(names.is_label(row[column]) for column in figures):  # sensors may be named by numbers
        return False
    return 2 * sum(bool(is_figure(row[column])) or _is_gap(row[column]) for column in figures) > len(figures)


def _is_remark(row: Row, width: int, figures: list[int]) -> bool:
    """A title or a row of units: no figures, and words where they belong."""
    if width == 1:
        return row[0].startswith(("(", "["))
    cells = [row[column] for column in figures if column < len(row)]
    return (len(row) != width or any(cells)) and not any(
        is_numeric(cell) or cell[:2].isdigit() or _is_gap(cell) for cell in cells
    )


def _counts_columns(row: Row) -> bool:
    """The header that pandas writes for unnamed columns."""
    return row == [str(number) for number in range(len(row))]


def _find_header(rows: Mapping[int, Row], data: int, figures: list[int], chosen: Mapping[str, str]) -> int | None:
    first, *later = rows
    if _counts_columns(rows[first]) and later and all("." in cell for index in later for cell in rows[index]):
        return first

    def merit(index: int) -> tuple[int, int, int, int]:
        words = {cell for cell in rows[index] if cell and not is_figure(cell)}
        known = sum(names.is_known(word, chosen) for word in words) if figures or index == first else 0
        blank_rows_above = index - [*rows].index(index)
        return known, len(set(rows[index]) - {""}), blank_rows_above if figures else 0, -index

    def may_name(row: Row) -> bool:
        """Not if its words all stand in columns of words."""
        cells = [row[column] for column in figures if column < len(row)]
        return not figures or _counts_columns(row[1:]) or any(not (is_figure(c) or is_missing(c)) for c in cells)

    header = max((index for index, row in rows.items() if index < data and may_name(row)), key=merit, default=None)
    if header is None or figures or any(names.is_known(cell, chosen) for cell in rows[header]):
        return header
    # Among words alone, a row that is no header shows it by having words that come again below.
    below = {pair for index, row in rows.items() if index > header for pair in enumerate(row) if pair[1]}
    return header if below.isdisjoint(enumerate(rows[header])) else None


def _titles(row: Row, index: int, columns: list[tuple[str, ...]]) -> Row:
    width, named = len(columns), max(column + 1 for column, name in enumerate(row) if name)
    if len(row) == width - 1 and any(columns[-1]) and len(set(columns[0])) == len(columns[0]):
        row = ["", *row]  # R gives its row names no title
    elif named > width or any(map(any, columns[len(row) :])):
        raise ScdError(f"row {index + 1} has {len(row)} column names, but the rows below have {width} cells")
    return [row[0].removeprefix("#").strip(), *row[1:], *[""] * width][:width]  # NumPy opens a header with #


def _find_lone_name(texts: Mapping[int, str], data: int, chosen: Mapping[str, str]) -> int | None:
    """The name above a single column. In doubt there is none, as the line may be the first symbol."""
    counts = Counter(texts.values())
    above = [index for index, text in texts.items() if index < data and counts[text] == 1 and text[0] not in "(["]
    for index in above:
        opens_block = index - 1 not in texts or texts[index - 1].startswith(("#", "sep="))
        if opens_block and names.is_watched(texts[index], chosen):
            return index
    below = [text for index, text in texts.items() if index >= data]
    has_fractions = any(is_numeric(text) and not text.isdigit() for text in below)
    is_numbers = has_fractions or all(is_figure(text) or is_missing(text) for text in below)
    return above[-1] if above and below and is_numbers else None

"""Reads one column of a chunk. Arrow casts what is plainly written, and `spelling` reads each other text once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from scd.errors import ScdError
from scd.steps.columns import describe, whole_numbers
from scd_client.files import spelling
from scd_client.files.options import SAMPLE_ROWS, Mark

Cells = Any
"""An Arrow array."""

MAX_COLUMNS = 2_000


class Chunk(NamedTuple):
    names: list[str]
    """Empty where there is no header."""
    columns: list[Cells]
    rows: NDArray[np.int64]
    """Each entry's row, counted from 1 as an editor or a spreadsheet shows it."""


@dataclass
class Column:
    name: str
    title: str
    """The name, or the position where that is lacking or taken."""
    cells: Cells
    rows: NDArray[np.int64]
    mark: Mark | None = "."

    def __post_init__(self) -> None:
        if (kind := self.cells.type) not in (pa.string(), pa.large_string()):
            self.mark = "."
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_nested(kind)):
            self.cells = as_text(self.cells)  # which loses nothing of a decimal or a date

    def take(self, places: NDArray[Any]) -> "Column":
        return replace(self, cells=self.cells.take(places), rows=self.rows[places])

    def fault(self, index: int, cause: str) -> ScdError:
        title = self.title if self.title.isprintable() else repr(self.title)
        return ScdError(f"row {self.rows[index]}, column {title}: {cause}")

    @cached_property
    def distinct(self) -> tuple[list[str], NDArray[Any]]:
        """The different texts, and which of them each cell holds."""
        encoded = as_text(self.cells).dictionary_encode(null_encoding="encode")
        return [spelling.clean(text or "") for text in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()

    @cached_property
    def sample(self) -> list[str]:
        """Texts from all along it, without the gaps."""
        cells = self.cells.drop_null()
        texts = map(spelling.clean, as_text(cells[:: len(cells) // SAMPLE_ROWS + 1]).to_pylist())
        found = [*filterfalse(spelling.is_missing, texts)]
        return found or [*filterfalse(spelling.is_missing, self.distinct[0])][:SAMPLE_ROWS]

    def each(self, read: Callable[[str], Any], dtype: Any = object) -> NDArray[Any]:
        """`read` refuses a text by raising ValueError."""
        texts, codes = self.distinct
        values = np.empty(len(texts), dtype)
        for code, text in enumerate(texts):
            try:
                values[code] = read(text)
            except ValueError as error:
                cause = f"{describe(text)} {error}" if text else "is empty"
                raise self.fault(int(np.argmax(codes == code)), cause) from None
        return np.asarray(values[codes])

    def flags(self) -> NDArray[np.bool_]:
        def read(text: str) -> bool:
            if text.casefold() not in spelling.FLAG_WORDS:
                raise ValueError("is not true, false, 1 or 0")
            return spelling.FLAG_WORDS[text.casefold()]

        return self.each(read, bool)

    def symbols(self, as_written: bool) -> NDArray[Any]:
        """Numbers are compared by value, unless `as_written` keeps `007` and `1.5` as text."""
        plain = None if as_written and self.cells.type == pa.string() else self._plain
        if plain is not None and (whole := plain if plain.dtype == np.int64 else whole_numbers(plain)) is not None:
            return whole

        def read(text: str) -> Any:
            if spelling.is_missing(text) and not (as_written and text):
                raise ValueError("is not a number; if it is a symbol, give --kind discrete")
            if not spelling.is_numeric(text) or (as_written and text[0] == "0" and text[1:].isdigit()):
                return text
            value = spelling.value(text, self.mark or ("." if as_written else None))
            return text if isinstance(value, float) or (isinstance(value, int) and abs(value) >= 2**63) else value

        return self.each(read)

    def count_gaps(self) -> int:
        return int((self.each(spelling.is_missing, bool) if self._plain is None else np.isnan(self._plain)).sum())

    def numbers(self, may_lack: bool = False) -> NDArray[Any]:
        def explain(text: str) -> None:
            if not (may_lack and spelling.is_missing(text)):
                spelling.value(text, self.mark)
                raise ValueError("is not as many numbers as the cells above")

        if (gaps := np.isnan(self.readable).reshape(len(self.rows), -1).all(axis=1)).any():
            self.take(np.flatnonzero(gaps)).each(explain)
        return self.readable

    @cached_property
    def readable(self) -> NDArray[Any]:
        """One number or one row of them a cell, with NaN for whatever is none."""
        if self._plain is not None:
            return self._plain
        (texts, codes), values = self.distinct, {}
        for code, text in enumerate(texts):
            with suppress(ValueError):
                values[code] = spelling.value(text, self.mark)
        numbers = np.full((len(texts), *np.shape(next(iter(values.values()), 0))), np.nan)
        for code, value in values.items():
            if numbers.shape[1:] == ((len(value),) if isinstance(value, tuple) else ()):
                numbers[code] = value
        return np.asarray(numbers[codes])

    @cached_property
    def _plain(self) -> NDArray[Any] | None:
        with suppress(pa.ArrowException, ValueError):
            return _cast(self.cells, self.mark)
        return None


def joined(columns: Sequence[Column], separator: str) -> Column:
    texts = [as_text(column.cells).fill_null("") for column in columns]
    title = ",".join(column.title for column in columns)
    return Column(title, title, pc.binary_join_element_wise(*texts, separator), columns[0].rows)


def as_text(cells: Cells | list[Any]) -> Cells:
    if not isinstance(cells, list):
        with suppress(pa.ArrowException):
            return cells.cast(pa.string())
        cells = cells.to_pylist()
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _cast(cells: Cells, mark: Mark | None) -> NDArray[Any]:
    """Raises ValueError, or an error of Arrow's, unless every cell is plain."""
    if cells.type == pa.string():
        if pc.all(pc.ascii_is_decimal(cells)).as_py():
            cells = cells.cast(pa.int64())
        elif (cells[0].as_py() or "").startswith("[") and pc.all(pc.ends_with(cells, "]")).as_py():
            cells, mark = pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(cells, ",", " "), "[] ")), "."
        elif mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
            raise ValueError
        else:
            cells = pc.ascii_trim_whitespace(pc.replace_substring(cells, ",", ".") if mark == "," else cells)
            with suppress(pa.ArrowInvalid):
                return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
            cells = pc.if_else(pc.match_substring_regex(cells, spelling.MISSING), None, cells)
    if pa.types.is_nested(cells.type):
        if len(pc.list_value_length(cells).unique()) > 1 or pa.types.is_nested(cells.flatten().type):
            raise ValueError
        return _cast(cells.flatten(), mark).reshape(len(cells), -1)
    is_whole = pa.types.is_integer(cells.type) and not cells.null_count
    return np.asarray(cells.cast(pa.int64() if is_whole else pa.float64()).to_numpy(zero_copy_only=False))

"""Turns chunks of cells into batches of steps, or names the row and column that cannot be read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from scd.errors import InvalidInput, ScdError
from scd.limits import MAX_DIMENSIONS
from scd.settings import Kind
from scd.steps import FLAGS, Batch
from scd.steps.columns import Column, describe, entries_of, flag_column, reward_column, value_column
from scd_client.files import casts
from scd_client.files import cells as text
from scd_client.files.cells import BadCell, Numbers
from scd_client.files.chunks import Cells, Chunk, Table, as_list
from scd_client.files.plan import Plan, holds_numbers, role_of

FEW_SYMBOLS = 16


class NotSymbols(ScdError):
    """A column that was taken for symbols holds measurements."""


class BatchReader:
    """`kind` is the user's choice, or the outcome of an earlier try. With none, values are symbols until one is not."""

    def __init__(self, table: Table, plan: Plan, kind: Kind | None, numbers: Numbers) -> None:
        self._table, self._numbers, self._is_tentative = table, numbers, kind is None
        self.roles = dict(plan.roles)
        watched = [column for columns in plan.roles.values() for column in columns]
        self._numeric = {column for column in watched if holds_numbers(table.sample[column], self._is_written(column))}
        is_series = "actions" not in self.roles and self._numeric >= set(self.roles["states"])
        self.kind: Kind = kind or ("continuous" if is_series else "discrete")
        if plan.is_open and self.kind == "continuous":
            self.roles["states"] = self.roles.pop("actions")
        # A bare list of whole numbers is symbols however many there are. A named column of many is a measurement.
        is_bare = table.names is None and not isinstance(table.sample[0][0], float)
        self._seen: set[Any] | None = set() if plan.is_open and kind is None and not is_bare else None
        self._names_read = len(table.sample)
        for role, columns in self.roles.items():
            if len(columns) > (MAX_DIMENSIONS if role.endswith(("states", "actions")) else 1):
                raise ScdError(f"{len(columns):,} columns are too many for {role}")
        samples = (cell for column in sorted(self._numeric) for cell in table.sample[column])
        numbers.settle(cell for cell in samples if isinstance(cell, str))

    def read(self, chunk: Chunk) -> Batch:
        self._adopt_late_columns()
        flags = np.zeros(len(chunk.rows), np.uint8)
        data: dict[str, Any] = {}
        for role, columns in self.roles.items():
            # A flag that JSON writes only when it is raised has no column in the chunks before.
            parts = [self._column(chunk, role, column) for column in columns if column < len(chunk.columns)]
            if role in FLAGS:
                for part in parts:
                    flags |= part.view(np.uint8) * np.uint8(FLAGS[role])
            else:
                data[role] = parts[0] if len(parts) == 1 else np.column_stack(parts)
        return Batch(flags, **data)

    def locate(self, error: InvalidInput, chunk: Chunk) -> ScdError:
        """The detector's refusal of a chunk's batch, in the file's terms."""
        if error.index is None or error.field not in self.roles:
            return error
        return ScdError(f"{self._place(chunk, self.roles[error.field][0], error.index)}: {error.cause}")

    def _adopt_late_columns(self) -> None:
        names = self._table.names or []
        for column in range(self._names_read, len(names)):
            if (role := role_of(names[column])) in FLAGS:
                self.roles.setdefault(role, [column])
            elif role == "rewards" and "next_states" in self.roles and role not in self.roles:
                raise ScdError(f"{names[column]!r} is missing from the first rows; write it on every row")
        self._names_read = len(names)

    def _is_written(self, column: int) -> bool:
        """Whether strings stand for numbers. In a typed format "1" is a symbol, but "0.5" was meant as a number."""
        if self._table.is_text:
            return True
        sample = self._table.sample[column]
        written = [cell for cell in sample if isinstance(cell, str) and text.is_numeric(cell)]
        is_reward = column in self.roles.get("rewards", ())
        return 2 * len(written) > len(sample) and (is_reward or any("." in cell for cell in written))

    def _place(self, chunk: Chunk, column: int, index: int) -> str:
        title = self._table.title(column)
        return f"row {chunk.rows[index]}, column {title if title.isprintable() else repr(title)}"

    def _column(self, chunk: Chunk, role: str, column: int) -> Column:
        cells = chunk.columns[column]
        is_part = len(self.roles[role]) > 1
        try:
            if role in FLAGS:
                return self._flags(role, cells)
            if role == "rewards":
                return reward_column(role, self._measurements(role, column, cells))
            if self.kind == "discrete":
                values = self._symbols(role, column, cells)
            elif role == "actions" and column not in self._numeric and "states" in self.roles:
                values = self._each(role, cells, self._word)
            else:
                values = self._measurements(role, column, cells)
            if is_part and values.dtype == object:
                entries = enumerate(values.tolist())
                index = next((index for index, entry in entries if not isinstance(entry, int | float)), 0)
                raise InvalidInput(
                    f"{describe(values[index])} is not a number, as a vector's parts must be", role, index
                )
            return values
        except InvalidInput as error:
            kind = NotSymbols if isinstance(error, _Measured) else ScdError
            raise kind(f"{self._place(chunk, column, error.index or 0)}: {error.cause}") from None

    def _flags(self, role: str, cells: Cells) -> Column:
        if isinstance(cells, np.ndarray) and cells.dtype.kind != "U":
            return flag_column(role, cells)
        if isinstance(cells, list) and set(map(type, cells)) == {bool}:
            return np.array(cells)
        if not casts.is_text(cells):
            cells = ["" if cell is None else str(cell) for cell in as_list(cells)]
        return self._each(role, cells, lambda cell: bool(cell) and text.flag(cell)).astype(bool)

    def _measurements(self, role: str, column: int, cells: Cells) -> Column:
        if not self._is_written(column):
            return value_column(role, self._entries(role, cells))
        if (numbers := casts.numbers(cells, self._numbers.mark)) is not None:
            return value_column(role, numbers)
        return self._each(role, cells, self._measurement, settles=True)

    def _symbols(self, role: str, column: int, cells: Cells) -> Column:
        values: Column | None
        if not self._is_written(column):
            is_strings = casts.is_text(cells)
            values = (
                self._each(role, cells, str, is_exact=True)
                if is_strings
                else value_column(role, self._entries(role, cells))
            )
        elif column in self._numeric:
            values = casts.digits(cells) if self._is_tentative else None
            if values is None:
                values = self._each(role, cells, self._numeric_symbol, settles=True)
        else:
            values = self._each(role, cells, self._word)
        if self._is_tentative and column in self._numeric:
            self._require_symbols(role, values)
        return values

    def _require_symbols(self, role: str, values: Column) -> None:
        if values.dtype.kind == "f":
            fractional = np.flatnonzero((values % 1 != 0).reshape(len(values), -1).any(axis=1)).tolist()
        else:
            mixed = values.dtype == object and not set(map(type, values)) <= {str, int}
            fractional = [index for index, entry in enumerate(values) if _has_fraction(entry)] if mixed else []
        if fractional:
            raise _Measured("holds a fraction", role, fractional[0])
        if self._seen is not None and values.dtype != object:
            self._seen.update(np.unique(values)[: FEW_SYMBOLS + 1].tolist())
            if len(self._seen) > FEW_SYMBOLS:
                raise _Measured(f"has had over {FEW_SYMBOLS} different values", role, len(values) - 1)

    def _entries(self, role: str, cells: Cells) -> Any:
        entries = entries_of(role, cells if isinstance(cells, np.ndarray) else as_list(cells))
        if isinstance(entries, list) and None in entries:
            raise InvalidInput("is missing", role, entries.index(None))
        return entries

    def _each(
        self, role: str, cells: Cells, read: Callable[[str], Any], settles: bool = False, is_exact: bool = False
    ) -> Column:
        """Read each different text once."""
        if not casts.is_text(cells):
            cells = pa.array([str(cell) for cell in as_list(self._entries(role, cells))], pa.string())
        encoded = cells.dictionary_encode()
        codes, texts = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        texts = texts if is_exact else list(map(text.clean, texts))
        if settles:
            self._numbers.settle(texts)
        values = []
        try:
            for cell in texts:
                values.append(read(cell))
            return np.asarray(value_column(role, values)[codes])
        except BadCell as fault:
            code, cause = len(values), f"{describe(cell)} {fault}" if cell else "is empty"
        except InvalidInput as error:
            code, cause = error.index or 0, error.cause
        raise InvalidInput(cause, role, int(np.argmax(codes == code)))

    def _word(self, cell: str) -> str:
        if not cell:
            raise BadCell
        return cell

    def _measurement(self, cell: str) -> Any:
        number = self._numbers.read(cell)
        if number is None and (number := text.vector(cell)) is None:  # type: ignore[assignment]
            raise BadCell("is not a number")
        return number

    def _numeric_symbol(self, cell: str) -> Any:
        if cell.isascii() and cell.isdigit() and len(cell) < 19:
            return int(cell) if self._is_tentative or cell == str(int(cell)) else cell
        if text.is_missing(cell) and (self._is_tentative or not cell):
            raise BadCell("is not a number; if it is a symbol, give --kind discrete")
        if not text.is_numeric(cell):
            return cell
        value = self._measurement(cell)
        is_long = isinstance(value, int) and abs(value) >= 2**63
        return cell if is_long or (not self._is_tentative and _has_fraction(value)) else value


class _Measured(InvalidInput):
    """`NotSymbols`, before its place is known."""


def _has_fraction(entry: Any) -> bool:
    return any(map(_has_fraction, entry)) if isinstance(entry, tuple) else isinstance(entry, float) and entry % 1 != 0

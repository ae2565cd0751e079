"""What a column has been seen to hold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scd.limits import MAX_SYMBOL_LENGTH
from scd_client.files import names, spelling
from scd_client.files.column import Column
from scd_client.files.options import SAMPLE_ROWS

_FEW, _MANY = 16, 1_000
"""More different numbers than the first are measurements, and more texts than the second are no categories."""
_EXACT_DIGITS = 15
_COUNTER_RISES, _RISES_PER_RESET = 10, 50
_SENTENCE_SPACES = 3


@dataclass
class Profile:
    name: str
    title: str
    is_numeric: bool | None = None
    """None until it has held anything."""
    is_float: bool = False
    """Whether the format stores it so."""
    has_fraction: bool = False
    rows: int = 0
    filled: int = 0
    values: set[Any] = field(default_factory=set)
    """Kept only until they are too many to matter."""
    rises: int = 0
    falls: int = 0
    _latest: float = np.nan

    def add(self, column: Column) -> None:
        if self.is_numeric is None and column.sample:
            measured = [text for text in column.sample if not (text.isdigit() and len(text) > _EXACT_DIGITS)]
            votes = sum(spelling.is_numeric(text) or text.lstrip("-") == "inf" for text in measured)
            self.is_numeric = 2 * votes > len(column.sample)
            self.is_float = pa.types.is_floating(column.cells.type)
        if self.is_numeric:
            numbers = column.readable.reshape(len(column.rows), -1)
            numbers = numbers[np.isfinite(numbers[:, 0])] if numbers.dtype.kind == "f" else numbers
            self.filled += (filled := len(column.rows) - column.count_gaps())
            self.values.update([None] * (len(numbers) < filled))  # a word among zeros is no constant
            self.has_fraction = self.has_fraction or bool((np.abs(numbers - np.trunc(numbers)) > 0).any())
            if len(self.values) <= _FEW:
                self.values.update(pc.unique(numbers.ravel())[: _FEW + 1].to_pylist())
            if len(numbers) and numbers.shape[1] == 1:
                steps, self._latest = np.diff(numbers[:, 0], prepend=self._latest), numbers[-1, 0]
                self.rises += int(np.count_nonzero(steps > 0))
                self.falls += int(np.count_nonzero(steps < 0))
        elif self.is_numeric is False and len(self.values) <= _MANY:
            self.values.update(filter(None, column.distinct[0]))
            self.filled += len(column.rows) - column.cells.null_count

    @property
    def is_few_whole_numbers(self) -> bool:
        return not self.has_fraction and len(self.values) <= _FEW

    @property
    def holds_text(self) -> bool:
        """Whether its values name things, as a status of 404 does, and do not measure them."""
        is_code = names.is_symbol(self.name) or (names.is_code(self.name) and len(self.values) <= _FEW)
        return is_code and not self.has_fraction if self.is_numeric else bool(self.values)

    @property
    def may_name_streams(self) -> bool:
        return len(self.values) > 1 and (not self.is_numeric or self.is_few_whole_numbers or names.is_id(self.name))

    @property
    def is_countdown(self) -> bool:
        """Whether it holds steps or times, as plain numbers, that only fall."""
        return names.is_label(self.name) and self.falls >= _COUNTER_RISES and not self.rises

    def why_left_out(self, is_reversed: bool) -> str | None:
        rises, falls = (self.falls, self.rises) if is_reversed else (self.rises, self.falls)
        resets = 0 if self.has_fraction or self.holds_text else rises // _RISES_PER_RESET
        # A column named `time` may hold how long each request took.
        is_measured = len(self.values) > _FEW and 4 * min(rises, falls) > 3 * max(rises, falls)
        if names.is_position(self.name) and not is_measured:
            return "a step or time"
        if rises >= max(3, min(_COUNTER_RISES, self.rows - 1)) and falls <= resets:
            return "a counter"
        if names.is_id(self.name):
            return "an id"
        if not self.values or (len(self.values) == 1 and self.filled == self.rows):
            return "constant" if self.values else "empty"
        if self.is_numeric or names.is_symbol(self.name):
            return None
        is_wordy = len(self.values) > _FEW and "".join(self.values).count(" ") >= _SENTENCE_SPACES * len(self.values)
        if is_wordy or max(map(len, self.values)) > MAX_SYMBOL_LENGTH:
            return "free text"
        return "too many values" if len(self.values) > min(_MANY, max(self.filled, SAMPLE_ROWS) / 2) else None

"""Writes checked steps as numbers, so that one log and one sample serve every kind of stream."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.evidence.log import DATA as FIRST
from scd.evidence.log import TRIAL_SHIFT
from scd.saving.snapshot import kept
from scd.steps.batch import DATA, Batch
from scd.steps.layout import Layout
from scd.steps.table import TRUTHS
from scd.steps.vocabulary import Vocabulary

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_MODERATE = 2.0**53  # any number under this passes every check


@kept
class Encoder:
    """A symbol takes one column of a row, as its code. A vector takes one for each of its numbers.

    A table's text is a code among them. A series' row ends with the time on the sender's clock, in seconds.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.vocabulary = layout, Vocabulary()
        widths = {"states": layout.state_width, "actions": layout.action_width, "rewards": 1}
        self.places: dict[str, int] = {}
        """Where each column of the steps starts in a row."""
        self._plan: list[tuple[int, int, int]] = []
        self.width = 0
        for name in layout.columns:
            width = widths[name.removeprefix("next_")]
            self.places[name] = FIRST + self.width
            self._plan.append((DATA.index(name), FIRST + self.width, width))
            self.width += max(1, width)
        self.clock = FIRST + self.width if layout.is_series else None
        """Where that time lies in a row. It is NaN for a step that came without one."""
        self.row_width = self.width + layout.is_series
        self._absent = [source for source, name in enumerate(DATA) if name not in layout.columns]

    @property
    def texts(self) -> list[int]:
        """The channels of a table that hold text."""
        return [self.layout.names.index(name) for name in self.layout.texts]

    def encode(self, batch: Batch) -> tuple[NDArray[Any], list[NDArray[Any]]]:
        """A batch's flags and columns, with a row for each step. Raises `InvalidInput`, and then changes nothing."""
        data = (batch := self.layout.conform(batch)).data()
        symbolic = {DATA[source]: data[DATA[source]] for source, _, width in self._plan if not width}
        if symbolic:
            data |= dict(zip(symbolic, self.vocabulary.encode(symbolic), strict=True))
        self.layout = self.layout.after(batch)
        if names := [name for name in self.layout.texts if name in batch.texts]:
            data["states"] = data["states"].copy()
            codes = self.vocabulary.encode_texts(np.column_stack([batch.texts[name] for name in names]))
            data["states"][:, [batch.names.index(name) for name in names]] = codes
        if self.clock is not None:
            times, zones = batch.times, batch.zones
            data["clock"] = (
                np.full(len(batch), np.nan) if times is None or zones is None else times + np.nan_to_num(zones)
            )
        flags = batch.flags if batch.trials is None else batch.flags | ((batch.trials + 1) << TRIAL_SHIFT)
        return flags, [column.reshape(len(batch), -1) for column in data.values()]

    def copy_known(self, step: tuple[Any, ...], cells: Any, row: int) -> bool:
        """Write a step, in the order of DATA, if it holds only symbols that were checked before and moderate numbers.

        This refuses nothing: a step that it does not write goes through `encode`. `row` is its first cell.
        """
        for source in self._absent:
            if step[source] is not None:
                return False
        if self.layout.names:
            return self._copy_named(step[0], cells, row + FIRST)
        for source, place, width in self._plan:
            value = step[source]
            if not width:
                try:
                    cells[row + place] = self.vocabulary.codes[value]
                except (KeyError, TypeError):
                    return False
            elif type(value) in _NUMBERS:
                if width > 1 or not -_MODERATE < value < _MODERATE:
                    return False
                cells[row + place] = value
            else:
                numbers = value.tolist() if type(value) is np.ndarray else value
                if not (type(numbers) in (list, tuple) and len(numbers) == width):
                    return False
                if not (_NUMBERS.issuperset(map(type, numbers)) and sum(map(abs, numbers)) < _MODERATE):
                    return False
                cells.obj[row + place : row + place + width] = numbers
        return True

    def _copy_named(self, state: Any, cells: Any, first: int) -> bool:
        layout, codes = self.layout, self.vocabulary.codes
        if type(state) is not dict or len(state) != layout.state_width:
            return False
        for place, name in enumerate(layout.names, first):
            value = state.get(name, state)
            if value is None or (type(value) is float and value != value):
                cells[place] = np.nan
            elif name in layout.texts:
                text = TRUTHS[value] if type(value) is bool else value
                if type(text) is not str or text not in codes:
                    return False
                cells[place] = codes[text]
            elif type(value) in _NUMBERS and -_MODERATE < value < _MODERATE and name not in layout.unread:
                cells[place] = value
            else:
                return False
        return True

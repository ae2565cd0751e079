"""The latest steps of a stream, one row of numbers each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats
from scd.saving.snapshot import kept

STEP, FLAGS, SCORE, DATA = range(4)
"""The columns of a row. Its data runs from DATA on, and the model's notes come last."""
TRIAL_SHIFT = 8
"""Above this many bits, FLAGS holds 1 + the context whose policy is on trial, or 0."""

_FIRST_ROOM = 256


@kept
class Log:
    """Rows lie in one array, so that any run of them is a view. When it is full, the oldest half goes."""

    def __init__(self, width: int, memory: int) -> None:
        self.memory = memory
        """So many steps are always at hand."""
        self.now = 0
        """The next step."""
        self._use(0, np.zeros((0, DATA + width)), _FIRST_ROOM)

    def _use(self, first: int, held: Floats, room: int) -> None:
        self.first, self.end = first, first + room
        """The steps of the array's first row, and of the one after its last."""
        self.width = held.shape[1]
        self.rows = np.empty((room, self.width))
        self.rows[: len(held)] = held
        self.rows[len(held) :] = 0
        self.rows[len(held) :, STEP] = np.arange(first + len(held), self.end)
        self.cells = self.rows.reshape(-1).data
        """The rows end to end. One number is read or written much faster here."""

    @property
    def oldest_kept(self) -> int:
        """The first step that `make_room` keeps."""
        return max(self.first, self.now - self.memory)

    def make_room(self, wanted: int) -> None:
        held = self.run(self.oldest_kept, self.now)
        self._use(self.oldest_kept, held, min(2 * self.memory, max(2 * len(held), len(held) + wanted)))

    def restart(self, step: int) -> None:
        """Go on at another step, with no past."""
        self.now = step
        self._use(step, self.rows[:0], _FIRST_ROOM)

    def write(self, flags: NDArray[Any], columns: Sequence[NDArray[Any]], start: int) -> int:
        """Write as many steps from `start` on as there is room for, ahead of `now`, and return how many."""
        count = min(len(flags) - start, self.end - self.now)
        rows, place = self.run(self.now, self.now + count), DATA
        rows[:, FLAGS] = flags[start : start + count]
        for column in columns:
            rows[:, place : (place := place + column.shape[1])] = column[start : start + count]
        return count

    def run(self, start: int, stop: int) -> Floats:
        return self.rows[start - self.first : stop - self.first]

    def __getstate__(self) -> dict[str, Any]:
        return {"memory": self.memory, "first": self.first, "end": self.end, "held": self.run(self.first, self.now)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.memory, self.now = state["memory"], state["first"] + len(state["held"])
        self._use(state["first"], state["held"], state["end"] - state["first"])

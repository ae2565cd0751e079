"""The latest steps of a stream, one row each, and which step continues which.

A row is the inputs (state, action), the outputs (next state, reward if sent, terminated), and four columns of books.
"""

import numpy as np

from scd.jit import lean
from scd.models.base import Floats, State
from scd.steps import TERMINATED, TRUNCATED

FLAGS, STEP, BACK, TRAJECTORY = -4, -3, -2, -1
"""BACK is the distance to the step that led to this one, or 0. TRAJECTORY is the first step of that chain."""
BOOKS = 4
REACH = 64
"""A step's predecessor is sought this far back, which serves as many interleaved copies of a world."""
KEPT = 4096


class History:
    def __init__(self, states: int, inputs: int, outputs: int) -> None:
        self.states, self.inputs, self.outputs = states, inputs, outputs
        self.buffer = np.empty((64, inputs + outputs + BOOKS))
        self.first = 0
        """The step in the buffer's first row."""
        self.steps = 0

    @property
    def oldest(self) -> int:
        return max(0, self.steps - KEPT)

    def run(self, start: int, stop: int) -> Floats:
        """A view of those of the steps that are still kept."""
        return self.buffer[max(start, self.oldest) - self.first : max(stop, self.oldest) - self.first]

    def room(self, count: int) -> int:
        """Make room for up to KEPT more rows, and return the index of the first."""
        used = self.steps - self.first
        if used + count > len(self.buffer):
            kept = self.run(0, self.steps)
            if (wanted := min(2 * KEPT, 2 * (used + count))) > len(self.buffer):
                self.buffer = np.empty((wanted, kept.shape[1]))
            self.buffer[: len(kept)] = kept
            self.first, used = self.oldest, len(kept)
        return used

    def state(self) -> State:
        return {"rows": self.run(0, self.steps).copy(), "steps": self.steps}

    def restore(self, state: State) -> None:
        self.buffer, self.steps = np.array(state["rows"]), state["steps"]
        self.first = self.oldest


@lean
def link(rows: Floats, start: int, stop: int, first: int, states: int, inputs: int) -> None:
    """Fill in the books of `rows[start:stop]`. A step continues the nearest one that ended in its very state."""
    for at in range(start, stop):
        rows[at, STEP] = rows[at, TRAJECTORY] = first + at
        rows[at, BACK] = 0
        for before in range(at - 1, max(-1, at - REACH - 1), -1):
            same = 0
            while same < states and rows[before, inputs + same] == rows[at, same]:
                same += 1
            if same == states:
                if not int(rows[before, FLAGS]) & (TERMINATED | TRUNCATED):
                    rows[at, BACK] = at - before
                    rows[at, TRAJECTORY] = rows[before, TRAJECTORY]
                break


def continues(rows: Floats) -> Floats:
    """1 for each row whose step follows from the row above it, else 0."""
    return np.append(0.0, np.diff(rows[:, STEP]) == rows[1:, BACK])

"""Writes steps as the rows that `scd.models.dynamics.history` describes."""

from typing import Any

import numpy as np

from scd.jit import lean
from scd.layout import Layout
from scd.models.base import Floats
from scd.models.dynamics.history import BOOKS, FLAGS
from scd.steps import TERMINATED, Batch, flags_of
from scd.vocabulary import Vocabulary

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


class Rows:
    def __init__(self, layout: Layout) -> None:
        self._states, self._actions = layout.state_width, layout.action_width
        self._has_reward = "rewards" in layout.columns
        self.inputs = self._states + max(1, self._actions)
        self.outputs = [f"state[{i}]" for i in range(self._states)] + ["reward"] * self._has_reward + ["terminated"]
        self.vocabulary = Vocabulary()
        """Numbers actions that are strings."""

    def restore(self, symbols: list[str]) -> None:
        self.vocabulary = Vocabulary(symbols)

    def encode(self, batch: Batch) -> Floats:
        assert batch.actions is not None
        rows = np.zeros((len(batch), self.inputs + len(self.outputs) + BOOKS))
        actions = batch.actions if self._actions else self.vocabulary.encode({"actions": batch.actions})[0][:, None]
        rows[:, : self._states], rows[:, self._states : self.inputs] = batch.states, actions
        rows[:, self.inputs : self.inputs + self._states] = batch.next_states
        if self._has_reward:
            rows[:, FLAGS - 2] = batch.rewards
        rows[:, FLAGS - 1], rows[:, FLAGS] = batch.flags & TERMINATED, batch.flags
        return rows

    def write(
        self,
        row: Floats,
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any,
        terminated: bool,
        truncated: bool,
        probing: bool,
    ) -> bool:
        """Put one unchecked step into `row`. False if it is not plainly sound."""
        states, inputs = self._states, self.inputs
        if not self._actions:
            action = self.vocabulary.codes.get(action) if type(action) is str else None
        if not (_fits(state, states) and _fits(action, inputs - states) and _fits(next_state, states)):
            return False
        try:
            row[:states], row[states:inputs], row[inputs : inputs + states] = state, action, next_state
            if self._has_reward:
                if type(reward) not in _NUMBERS:
                    return False
                row[FLAGS - 2] = reward
        except OverflowError:
            return False
        flags = flags_of(terminated, truncated, probing)
        row[FLAGS - 1], row[FLAGS] = flags & TERMINATED, flags
        return _is_moderate(row)


def _fits(value: Any, width: int) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        return bool(value.shape == (width,) and value.dtype.kind in "fiu")
    if kind is list or kind is tuple:
        return len(value) == width and _NUMBERS.issuperset(map(type, value))
    return width == 1 and kind in _NUMBERS


@lean
def _is_moderate(row: Floats) -> bool:
    """Whether all values are finite, and too small to be integers that the full checks would refuse."""
    moderate = True
    for i in range(len(row) - BOOKS):
        moderate &= abs(row[i]) < 2.0**63
    return moderate

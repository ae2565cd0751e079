"""Moves rows in and out of SB3's buffers. A row holds one step of every environment."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer

from scd.errors import InvalidInput

Array = NDArray[Any]
Rows = list[Array]
"""The rows' stamps, and then their part of each of a buffer's arrays."""


class Replay:
    """A replay buffer whose rows are stamped with the number of steps that the stream had after them."""

    def __init__(self, buffer: Any) -> None:
        if type(buffer).add not in (ReplayBuffer.add, DictReplayBuffer.add):
            cause = f"steps cannot be moved out of a {type(buffer).__name__}, which stores them in a way of its own"
            raise InvalidInput(cause, "replay_buffer_class")
        if buffer.optimize_memory_usage:
            cause = "steps that share their observations cannot be moved between buffers; leave it False"
            raise InvalidInput(cause, "optimize_memory_usage")
        self.buffer = buffer
        self._stamps = np.zeros(buffer.buffer_size, np.int64)

    def blank(self) -> "Replay":
        buffer = copy(self.buffer)
        # Unlike zeros_like, zeros takes no memory until it is written to.
        _replace_arrays(buffer, lambda array: np.zeros(array.shape, array.dtype))
        buffer.reset()
        return Replay(buffer)

    def stamp_next(self, steps: int) -> None:
        self._stamps[self.buffer.pos] = steps

    def take_since(self, step: int) -> Rows:
        """Remove the rows that hold `step` or a later one, and return them, oldest first."""
        buffer, size = self.buffer, self.buffer.size()
        count = int(np.count_nonzero(self._stamps[:size] > step))
        places = np.arange(buffer.pos - count, buffer.pos) % buffer.buffer_size
        rows = [array[places] for array in self._arrays()]
        if count == size:
            buffer.reset()
        elif count:
            oldest, buffer.pos = buffer.pos, int(places[0])
            self._end_trajectory(buffer.pos - 1)
            if buffer.full:
                # A full buffer samples every place, so its oldest rows stand in until the gap is written over.
                stand_ins = (oldest + np.arange(count) % (size - count)) % size
                for array in self._arrays():
                    array[places] = array[stand_ins]
                self._end_trajectory(places[-1])
        return rows

    def extend(self, rows: Rows) -> None:
        """Add rows that do not follow on from the last one."""
        buffer, count = self.buffer, min(len(rows[0]), self.buffer.buffer_size)
        self._end_trajectory(buffer.pos - 1)
        places = np.arange(buffer.pos, buffer.pos + count) % buffer.buffer_size
        for array, part in zip(self._arrays(), rows, strict=True):
            array[places] = part[len(part) - count :]
        laps, buffer.pos = divmod(buffer.pos + count, buffer.buffer_size)
        buffer.full |= laps > 0

    def _end_trajectory(self, place: int) -> None:
        """Keep n-step returns from running on into the next row."""
        if self.buffer.handle_timeout_termination:
            self.buffer.timeouts[place, self.buffer.dones[place] == 0] = 1

    def _arrays(self) -> list[Array]:
        fields = (
            [value] if isinstance(value, np.ndarray) else value.values() for value in _fields(self.buffer).values()
        )
        return [self._stamps, *(array for field in fields for array in field)]


def drop_first_rows(rollout: Any, count: int) -> None:
    """Shorten a finished rollout. `restore_length` must come before the next one."""
    _replace_arrays(rollout, lambda array: array[count:])
    rollout.buffer_size -= count


def restore_length(rollout: Any, length: int) -> None:
    if rollout.buffer_size != length:
        rollout.buffer_size = length
        rollout.reset()


def _fields(buffer: Any) -> dict[str, Any]:
    """The attributes with an entry a row: arrays, or for a Dict space, dictionaries of them."""
    fields = sorted(vars(buffer).items())
    return {name: value for name, value in fields if isinstance(value, np.ndarray) or name.endswith("observations")}


def _replace_arrays(buffer: Any, change: Callable[[Array], Array]) -> None:
    for name, value in _fields(buffer).items():
        changed = change(value) if isinstance(value, np.ndarray) else {key: change(value[key]) for key in value}
        setattr(buffer, name, changed)

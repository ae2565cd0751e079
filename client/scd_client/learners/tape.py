"""An episode's steps, in arrays that a kernel can fill."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from scd.steps import TERMINATED, TRUNCATED, Batch, flags_of


class Transition(NamedTuple):
    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool


class Tape:
    """Step `i` leads from `states[i]` to `states[i + 1]`. `size` steps are taken, so `states[size]` is the present.

    Arrays are int64 or float64. `flags` start at zero, and take TERMINATED, TRUNCATED and PROBING of `scd.steps`.
    A row is written once, so the batches that are cut from a tape stay valid.
    """

    def __init__(self, state: Any, action_space: gym.Space[Any], capacity: int = 256) -> None:
        first = np.asarray(state)
        self.states: NDArray[Any] = np.empty((capacity + 1, *first.shape), _widened(first.dtype))
        self.actions: NDArray[Any] = np.empty((capacity, *(action_space.shape or ())), _widened(action_space.dtype))
        self.rewards: NDArray[Any] = np.empty(capacity)
        self.flags: NDArray[Any] = np.zeros(capacity, np.uint8)
        self.states[0] = first
        self.size = 0
        self._floating = "f" in (self.states.dtype.kind, self.actions.dtype.kind)

    @property
    def state(self) -> Any:
        return _entries(self.states[self.size : self.size + 1])[0]

    @property
    def ended(self) -> bool:
        return self.size > 0 and self.flags.item(self.size - 1) & (TERMINATED | TRUNCATED) != 0

    def reserve(self, stop: int) -> None:
        """Make room for `stop` steps in all."""
        if stop > len(self.flags):
            self.states, self.actions, self.rewards, self.flags = (
                np.concatenate([column, np.zeros((stop, *column.shape[1:]), column.dtype)])
                for column in (self.states, self.actions, self.rewards, self.flags)
            )

    def play(
        self, world: gym.Env[Any, Any], stop: int, act: Callable[[Any], Any], learn: Callable[..., None] | None = None
    ) -> None:
        """Step through the Gymnasium interface until `size` is `stop` or the episode ends."""
        state = self.state
        for row in range(self.size, stop):
            action = act(state)
            self.states[row + 1], reward, terminated, truncated, _ = world.step(action)
            self.actions[row], self.rewards[row] = action, reward
            self.flags[row] |= flags_of(terminated, truncated)
            self.size = row + 1
            next_state = self.state
            if learn:
                learn(state, action, float(reward), next_state, terminated, truncated)
            if terminated or truncated:
                return
            state = next_state

    def since(self, start: int) -> Batch:
        stop = self.size
        return Batch(
            self.flags[start:stop],
            self.states[start:stop],
            self.actions[start:stop],
            self.states[start + 1 : stop + 1],
            self.rewards[start:stop],
            self._floating,
        )


def transitions(steps: Batch) -> Iterator[Transition]:
    data = steps.data()
    columns = [data[name] for name in ("states", "actions", "rewards", "next_states")]
    return map(Transition, *map(_entries, [*columns, steps.flag(TERMINATED), steps.flag(TRUNCATED)]))


def _entries(column: NDArray[Any]) -> list[Any]:
    """As a learner expects them: Python numbers, hashable tuples of integers, or arrays of floats."""
    if column.ndim == 1:
        return list(column.tolist())
    return list(column) if column.dtype.kind == "f" or column.ndim > 2 else list(map(tuple, column.tolist()))


def _widened(dtype: np.dtype[Any] | None) -> type[np.float64 | np.int64]:
    return np.float64 if dtype is not None and dtype.kind == "f" else np.int64

"""When to try a closed shortcut again. A door that opens off an agent's route shows in no other way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scd_client.agents.pace import episodes_between_tries

_SETTLING_EPISODES = 3
"""Surprises that are no further apart belong to one change."""


class Shortcut(NamedTuple):
    state: int
    action: int
    gain: int
    """Steps saved in each episode if the move works."""
    cost: int
    """Steps lost by trying it if it does not."""


class Retries:
    """Paces the tries by how long the world has stayed the same. All copies of a learner share one.

    No change is awaited within half of the shortest stay so far.
    """

    def __init__(self) -> None:
        self._episode = self._surprised_at = self._tried_at = self._next_look = 0
        self._changes: list[int] = []

    def note_change(self) -> None:
        if self._episode > self._surprised_at + _SETTLING_EPISODES:
            self._changes.append(self._episode)
        self._surprised_at = self._tried_at = self._episode
        self._next_look = self._episode + _SETTLING_EPISODES

    def after_episode(self, find: Callable[[], Shortcut | None]) -> Shortcut | None:
        """The shortcut to try now, if any. `find` is dear, and is called only now and then."""
        self._episode += 1
        if not self._changes or self._episode < self._next_look:
            return None
        stays = np.diff([0, *self._changes])
        if (shortcut := find()) is None:
            self._next_look = self._episode + round(stays.mean() / 2)
            return None
        interval = episodes_between_tries(stays.mean(), shortcut.cost, shortcut.gain)
        self._next_look = round(max(self._tried_at + interval, self._changes[-1] + stays.min() / 2))
        if self._next_look > self._episode:
            return None
        self._tried_at = self._episode
        return shortcut

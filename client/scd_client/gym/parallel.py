"""Transitions of parallel copies of one world, which share a stream."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from scd_client.gym.feed import open_feed
from scd_client.gym.spaces import Summary, encoder

if TYPE_CHECKING:
    from scd_client.gym.feed import AnyDetector


class ParallelTransitions:
    """Pairs each copy's observation with its next one, and feeds the pairs to a detector."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        count: int,
        detector: "AnyDetector | None",
        check_every: int | None,
        state: Summary | None,
        action: Summary | None,
        rewards: bool,
    ) -> None:
        self._state, self._action = encoder(observation_space, state, "state"), encoder(action_space, action, "action")
        self._count, self._watches_rewards = count, rewards
        self._states: NDArray[Any] = np.empty(0)
        self.feed = open_feed(detector, check_every, np.concatenate)

    def start_from(self, observations: Any) -> None:
        self._states = self._state.many(observations, self._count)

    def encode_actions(self, actions: Any) -> NDArray[Any]:
        return self._action.many(actions, self._count)

    def add(
        self,
        actions: NDArray[Any],
        observations: Any,
        rewards: Any,
        terminated: Any,
        truncated: Any,
        final: dict[int, Any],
        real: NDArray[np.bool_],
    ) -> None:
        """`final` holds the last observation of copies that have been reset already; `real` marks true steps."""
        states = self._states
        self.start_from(observations)
        next_states = self._states.copy()
        for index, observation in final.items():
            next_states[index] = self._state.one(observation)
        if count := int(np.count_nonzero(real)):
            fields = (states, actions, next_states, rewards if self._watches_rewards else None, terminated, truncated)
            self.feed.add(tuple(None if field is None else np.asarray(field)[real] for field in fields), count)

"""What the context memory and the loop ask of a learner."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import gymnasium as gym
import numpy as np

from scd.steps import Batch
from scd.verdicts import Region
from scd_client.learners.tape import Tape, transitions

_MOST_DRAWS = 5


class Learner(ABC):
    """Learns one context. `act` and `learn` are all that a subclass must write.

    Examples:
        >>> class Bandit(Learner):
        ...     def __init__(self):
        ...         self.values = [0.0, 0.0]
        ...
        ...     def act(self, state):
        ...         return self.values.index(max(self.values))
        ...
        ...     def learn(self, state, action, reward, next_state, terminated, truncated):
        ...         self.values[action] += 0.1 * (reward - self.values[action])
        >>> Bandit().copy().act(0)
        0
    """

    @abstractmethod
    def act(self, state: Any) -> Any:
        """The action to take."""

    @abstractmethod
    def learn(self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool, truncated: bool) -> None:
        """Learn from a step, which another context's policy may have chosen."""

    def greedy(self, state: Any) -> Any:
        """The action to take without exploring, for trials. By default, the first that `act` gives twice."""
        drawn = [self.act(state)]
        for _ in range(_MOST_DRAWS - 1):
            action = self.act(state)
            if any(np.array_equal(action, earlier) for earlier in drawn):
                return action
            drawn.append(action)
        return drawn[0]

    def copy(self) -> Self:
        """A learner that knows the same, and shares nothing that learning alters."""
        return copy.deepcopy(self)

    def forget(self, region: Region) -> None:  # noqa: B027
        """Drop what is known of `region`. Without this, learning has to overwrite it."""

    def successor(self, stored: Sequence[Self]) -> Self | None:
        """A learner for a new context, seeded from this one or from all that are `stored`. None starts from scratch."""
        return None

    def restart(self) -> None:  # noqa: B027
        """The next step does not follow the last one seen: drop eligibility traces, a running option and the like."""

    # Compiled learners override these two, to take a whole batch in one call.

    def advance(self, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        """Act and learn until `tape.size` is `stop` or the episode ends. It may stop sooner, after a surprise."""
        tape.play(world, stop, self.act, self.learn)

    def replay(self, steps: Batch) -> None:
        """Learn from recorded steps, all of one episode."""
        for step in transitions(steps):
            self.learn(*step)

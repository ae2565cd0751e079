"""What the tabular learners share."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from types import ModuleType
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from scd.errors import InvalidInput
from scd.steps import TERMINATED, TRUNCATED, Batch, flags_of
from scd.verdicts import Region
from scd_client.grid.kernels import Floats, Ints
from scd_client.grid.kernels.dice import new_dice
from scd_client.grid.world import TableWorld
from scd_client.learners.base import Learner
from scd_client.learners.tape import Tape


def checked_steps(steps: Batch, states: int, actions: int) -> tuple[Ints, Ints, Floats, Ints]:
    """States, actions, rewards and next states, fit for a kernel, which does not check bounds."""

    def numbers(name: str, count: int) -> Ints:
        column: Ints = np.ascontiguousarray(getattr(steps, name), np.int64)
        if len(column) and column.view(np.uint64).max() >= count:
            raise InvalidInput(f"must be from 0 to {count - 1}", name)
        return column

    if steps.rewards is None:
        raise InvalidInput("are needed to learn", "rewards")
    return numbers("states", states), numbers("actions", actions), steps.rewards, numbers("next_states", states)


class TabularLearner(Learner):
    """Epsilon-greedy, with epsilon multiplied by `decay` after each episode.

    With `inherit` a new context starts from what is known. Without, it starts from scratch, as in the paper.
    On a `TableWorld` a batch runs compiled. Copies draw from one source of random numbers, so none repeats another.
    """

    _kernels: ModuleType
    _options_a_state: ClassVar[int] = 0
    knowledge: Any
    """What the kernels work on: a named tuple of arrays."""

    def __init__(
        self, states: int, actions: int, epsilon: float, decay: float, gamma: float, inherit: bool, seed: int
    ) -> None:
        for name, value in (("epsilon", epsilon), ("decay", decay)):
            if not 0 <= value <= 1:
                raise InvalidInput(f"must be from 0 to 1, not {value}", name)
        if not 0 < gamma < 1:
            raise InvalidInput(f"must be between 0 and 1, not {gamma}", "gamma")
        self.states, self.actions, self._inherit = states, actions, inherit
        self.epsilon, self.decay, self._first_epsilon = float(epsilon), decay, float(epsilon)
        self._dice = new_dice(np.random.default_rng([seed, 1]))

    @property
    @abstractmethod
    def moves(self) -> Any:
        """The `value` and the `target` of each move, by state and action."""

    @abstractmethod
    def value(self, state: int) -> float:
        """The best return that the learner expects from `state`."""

    @property
    def backups(self) -> int:
        """How many values of a move or an option have been worked out."""
        return int(self.knowledge.mind["backups"][0])

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.knowledge = self.knowledge._make(part.view(np.uint8).copy().view(part.dtype) for part in self.knowledge)
        return twin

    def act(self, state: int) -> int:
        return self._choose(self._checked(state), float(self.epsilon), learning=True)

    def greedy(self, state: int) -> int:
        """The best action. Of several it is always the same one, unless nothing is known of a way on."""
        return self._choose(self._checked(state), 0.0, learning=False)

    def learn(self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool) -> None:
        step = self._checked(state), self._checked(action, "action"), float(reward), self._checked(next_state)
        self._kernels.learn(self.knowledge, *step, flags_of(terminated, truncated))
        self._after_steps(terminated or truncated)

    def advance(self, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        if not (isinstance(world, TableWorld) and world.table.successors.shape == (self.states, self.actions)):
            super().advance(world, tape, stop)
            return
        tape.reserve(stop)
        columns = tape.states, tape.actions, tape.rewards, tape.flags
        tape.size = self._kernels.advance(
            self.knowledge, world.table, *columns, tape.size, stop, float(self.epsilon), self._dice
        )
        self._after_steps(tape.ended)

    def replay(self, steps: Batch) -> None:
        self._kernels.replay(self.knowledge, *checked_steps(steps, self.states, self.actions), steps.flags)
        if len(steps) and steps.flags[-1] & (TERMINATED | TRUNCATED):
            self.epsilon *= self.decay

    def successor(self, stored: Sequence[Self]) -> Self | None:
        if not self._inherit:
            return None
        heir = self.copy()
        heir.epsilon = self._first_epsilon
        return heir

    @abstractmethod
    def _choose(self, state: int, epsilon: float, *, learning: bool) -> int:
        """An action. Without `learning`, what the learner believes stays as it is."""

    def _after_steps(self, ended: bool) -> None:
        if ended:
            self.epsilon *= self.decay

    def _checked(self, number: int, name: str = "state") -> int:
        count = self.states if name == "state" else self.actions
        if not 0 <= number < count or number != int(number):
            raise InvalidInput(f"must be from 0 to {count - 1}, not {number!r}", name)
        return int(number)

    def _pairs(self, region: Region) -> list[tuple[int, int]]:
        cells = [cell for cell in region if "state" in cell]
        return [(self._checked(cell["state"]), self._checked(cell["action"], "action")) for cell in cells]

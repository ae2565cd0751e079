"""The flat tabular learners. States and actions are numbered from 0."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from enum import IntEnum
from types import ModuleType
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from scd.errors import InvalidInput
from scd.steps import TERMINATED, TRUNCATED, Batch, flags_of
from scd.verdicts import Region
from scd_client.grid.kernels import Floats, Ints, learning, q_learning, sweeping
from scd_client.grid.kernels.dice import new_dice
from scd_client.grid.kernels.model import NONE, Model, blank_model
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
    """Epsilon-greedy, with epsilon multiplied by `decay` after each episode. Values start at 0.

    With `inherit` a new context starts from what is known. Without, it starts from scratch, as in the paper.
    On a `TableWorld` a batch runs compiled. Copies draw from one source of random numbers, so none repeats another.
    """

    _kernels: ModuleType
    knowledge: Any
    """What the kernels work on."""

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

    @abstractmethod
    def value(self, state: int) -> float:
        """The best return that the learner expects from `state`."""

    def act(self, state: int) -> int:
        return self._choose(self._checked(state), self.epsilon, learning=True)

    def greedy(self, state: int) -> int:
        """The best action. Of several it is always the same one, unless nothing is known of a way on."""
        return self._choose(self._checked(state), 0.0, learning=False)

    def learn(self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool) -> None:
        step = self._checked(state), self._checked(action, "action"), float(reward), self._checked(next_state)
        self._kernels.learn(self.knowledge, *step, flags_of(terminated, truncated))
        if terminated or truncated:
            self._end_episode()

    def advance(self, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        if not (isinstance(world, TableWorld) and world.table.successors.shape == (self.states, self.actions)):
            super().advance(world, tape, stop)
            return
        tape.reserve(stop)
        columns = tape.states, tape.actions, tape.rewards, tape.flags
        tape.size = self._kernels.advance(
            self.knowledge, world.table, *columns, tape.size, stop, float(self.epsilon), self._dice
        )
        if tape.ended:
            self._end_episode()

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

    def _choose(self, state: int, epsilon: float, *, learning: bool) -> int:
        return int(self._kernels.choose(self.knowledge, state, float(epsilon), self._dice))

    def _end_episode(self) -> None:
        self.epsilon *= self.decay

    def _checked(self, number: int, name: str = "state") -> int:
        count = self.states if name == "state" else self.actions
        if not 0 <= number < count or number != int(number):
            raise InvalidInput(f"must be from 0 to {count - 1}, not {number!r}", name)
        return int(number)

    def _pairs(self, region: Region) -> list[tuple[int, int]]:
        cells = [cell for cell in region if "state" in cell]
        return [(self._checked(cell["state"]), self._checked(cell["action"], "action")) for cell in cells]


class QLearning(TabularLearner):
    _kernels = q_learning
    knowledge: q_learning.Values

    def __init__(
        self,
        states: int,
        actions: int,
        *,
        epsilon: float = 0.1,
        decay: float = 1.0,
        gamma: float = 0.999,
        alpha: float = 0.8,
        inherit: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(states, actions, epsilon, decay, gamma, inherit, seed)
        self.knowledge = q_learning.Values(np.zeros((states, actions)), float(alpha), gamma)

    def value(self, state: int) -> float:
        return float(self.knowledge.q[state].max())

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.knowledge = self.knowledge._replace(q=self.knowledge.q.copy())
        return twin

    def forget(self, region: Region) -> None:
        for pair in self._pairs(region):
            self.knowledge.q[pair] = 0


class Recovery(IntEnum):
    """What prioritized sweeping does about a world that has changed, beyond correcting the move that surprised it."""

    PLAIN = learning.PLAIN
    """Nothing, so remembered walls can trap it."""
    REPAIRING = learning.REPAIRING
    """When its model shows no way to a goal, it tries old walls again, or looks for the goal again if that is gone."""
    UNION = learning.UNION
    """As REPAIRING, and on a surprise it assumes that every move that ever worked works again, and every goal."""


class PrioritizedSweeping(TabularLearner):
    """Learns a model, and plans on it for about `budget` backups a step.

    A new context inherits the moves that worked in any stored one, and only tries the other walls again.
    """

    _kernels = sweeping
    _options_a_state: ClassVar[int] = 0
    knowledge: Model

    def __init__(
        self,
        states: int,
        actions: int,
        *,
        epsilon: float = 0.1,
        decay: float = 1.0,
        gamma: float = 0.999,
        budget: int = 100,
        recovery: Recovery = Recovery.REPAIRING,
        inherit: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(states, actions, epsilon, decay, gamma, inherit, seed)
        self.knowledge = blank_model(states, actions, self._options_a_state)
        mind = self.knowledge.mind
        mind["gamma"], mind["budget"], mind["recovery"] = gamma, budget, recovery

    @property
    def backups(self) -> int:
        return int(self.knowledge.mind["backups"][0])

    @property
    def steps_since_surprise(self) -> int:
        mind = self.knowledge.mind[0]
        return int(mind["clock"] - mind["surprised_at"])

    @property
    def moves(self) -> Any:
        """The model's links for single moves, by state and action."""
        return self.knowledge.links.reshape(self.states, -1)[:, : self.actions]

    def value(self, state: int) -> float:
        sweeping.refresh(self.knowledge)
        return float(self.knowledge.links.reshape(self.states, -1)["value"][self._checked(state)].max())

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.knowledge = Model(*(part.view(np.uint8).copy().view(part.dtype) for part in self.knowledge))
        return twin

    def forget(self, region: Region) -> None:
        """Try the region's moves again, and the wall on both sides of each: a door may have moved along it."""
        for state, action in self._pairs(region):
            self._doubt((self._along_the_wall(state, action), action))

    def successor(self, stored: Sequence[Self]) -> Self | None:
        heir = super().successor(stored)
        if heir is None:
            return None
        for other in stored:
            learning.borrow(heir.knowledge, other.knowledge)
        # Walls that have outlasted most others are taken for the world's frame.
        if 2 * heir._walls().sum() > self._walls().sum():
            heir._doubt(heir._walls())
        return heir

    def route(self, start: int) -> list[tuple[int, int, int]]:
        """The state, action and outcome of each greedy step to a goal, as the model has it. Empty if it has no way."""
        targets, ends, steps, state = self.moves["target"], self.knowledge.places["ends"], [], start
        visited = set()
        while not ends[state]:
            visited.add(state)
            action = self.greedy(state)
            steps.append((state, action, int(targets[state, action])))
            state = steps[-1][2]
            if state == NONE or state in visited:
                return []
        return steps

    def note_goals(self, stored: Iterable[Self]) -> None:
        """Should its own goal go missing, it looks first where the `stored` learners have theirs."""
        self.knowledge.places["rumoured"] = np.any([other.knowledge.places["ends"] for other in stored], axis=0)

    def retry(self, state: int, action: int) -> None:
        """Go and try this move again."""
        self._doubt((state, action))

    def restart(self) -> None:
        self.knowledge.mind["pursued"], self.knowledge.mind["stride"] = NONE, 0

    def _choose(self, state: int, epsilon: float, *, learning: bool) -> int:
        sweeping.refresh(self.knowledge)
        if learning:
            sweeping.mend(self.knowledge, state)
        return super()._choose(state, epsilon, learning=learning)

    def _doubt(self, moves: Any) -> None:
        self.moves["doubted"][moves] = self.knowledge.mind["stale"] = True

    def _walls(self) -> Any:
        return self.moves["target"] == np.arange(self.states)[:, None]

    def _along_the_wall(self, state: int, action: int) -> list[int]:
        """`state`, and the run of states from it in which `action` is blocked."""
        targets, run = self.moves["target"], [state]
        for member in run:
            neighbours = set(targets[member].tolist()).difference(run, [NONE])
            run.extend(each for each in neighbours if targets[each, action] == each)
        return run

"""Q-learning: a learner that does not plan."""

from typing import Any

from scd.verdicts import Region
from scd_client.grid.kernels import q_learning
from scd_client.grid.learners.base import TabularLearner


class QLearning(TabularLearner):
    """Where it has learned no value yet, it goes to the neighbour that it saw longest ago.

    With `starts_over` it drops all values when a goal goes missing. That suits a world in which the state entered
    decides whether the episode ends.
    """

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
        starts_over: bool = False,
        inherit: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(states, actions, epsilon, decay, gamma, inherit, seed)
        self.knowledge = q_learning.blank_values(states, actions, self._options_a_state)
        mind = self.knowledge.mind
        mind["alpha"], mind["gamma"], mind["starts_over"] = alpha, gamma, starts_over

    @property
    def moves(self) -> Any:
        return self.knowledge.moves

    def value(self, state: int) -> float:
        return q_learning.best(self.knowledge, self._checked(state))[0]

    def forget(self, region: Region) -> None:
        for pair in self._pairs(region):
            self.moves["value"][pair] = 0

    def _choose(self, state: int, epsilon: float, *, learning: bool) -> int:
        return q_learning.choose(self.knowledge, state, epsilon, self._dice)

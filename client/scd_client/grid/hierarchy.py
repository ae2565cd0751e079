"""The hierarchical learners. After each episode they look for doorways, and once the count of these is stable each
gets an option."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from scd_client.grid.kernels import Ints
from scd_client.grid.kernels.model import MOST_OPTIONS, NONE
from scd_client.grid.kernels.options import reassigned
from scd_client.grid.learners import PrioritizedSweeping, QLearning, TabularLearner
from scd_client.grid.subgoals import Survey


class _WithOptions(TabularLearner):
    _options_a_state = MOST_OPTIONS
    _survey = Survey()
    _adopted_at = 0

    @property
    def subgoals(self) -> set[int]:
        """The states of the doorways that have an option."""
        return set(np.flatnonzero(self.knowledge.places["doorway"] != NONE).tolist())

    def successor(self, stored: Sequence[Self]) -> Self | None:
        heir = super().successor(stored)
        if heir is not None:
            heir._survey = Survey()
            heir._adopt()
        return heir

    def _after_steps(self, ended: bool) -> None:
        super()._after_steps(ended)
        if ended:
            self._survey = self._survey.after_episode(self.moves["target"], int(self.knowledge.mind["revisions"][0]))
            if self._survey.stable and self._adopted_at != self._survey.revisions:
                self._adopt()

    def _adopt(self) -> None:
        self._adopted_at = self._survey.revisions
        doorways, besides = np.full(self.states, NONE), np.arange(self.states)
        for cells in map(sorted, self._survey.found):
            doorways[cells], besides[cells] = cells[0], np.roll(cells, 1)
        self._assign(doorways, besides)

    @abstractmethod
    def _assign(self, doorways: Ints, besides: Ints) -> None:
        """Take each state's doorway, and the next state in that doorway's ring."""


class Hierarchical(_WithOptions, PrioritizedSweeping):
    """The paper's Algorithm 1: prioritized sweeping over moves within a room, and over options between doorways."""

    @property
    def options_learned(self) -> int:
        """How often an option has been learned, for the first time or again."""
        return int(self.knowledge.mind["options_learned"][0])

    def _assign(self, doorways: Ints, besides: Ints) -> None:
        places = self.knowledge.places
        changed = np.flatnonzero((places["doorway"] != doorways) | (places["beside"] != besides))
        places["doorway"], places["beside"] = doorways, besides
        for state in changed.tolist():
            reassigned(self.knowledge, state)


class HierarchicalQ(_WithOptions, QLearning):
    """Q-learning with options, which it learns as it learns values: from each step once, with no planning."""

    def _assign(self, doorways: Ints, besides: Ints) -> None:
        self.knowledge.places["doorway"] = doorways
        ends: Any = self.knowledge.options["target"]
        ends[doorways[ends] == NONE] = NONE

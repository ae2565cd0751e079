"""The hierarchical learner of the paper's Algorithm 1."""

from collections.abc import Sequence
from statistics import pvariance
from typing import Any, Self

import gymnasium as gym
import networkx as nx
import numpy as np

from scd_client.grid.kernels.model import NONE
from scd_client.grid.kernels.options import outdate
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.grid.subgoals import Graph, find_subgoals
from scd_client.learners.tape import Tape

_COUNTS_KEPT = 3
_GROWTH = 0.05
_PATIENCE = 4


class Hierarchical(PrioritizedSweeping):
    """Prioritized sweeping over moves and options.

    After each episode it looks for subgoals, and once their count is stable each gets an option.
    """

    _options_a_state = 8

    def __init__(self, states: int, actions: int, **settings: Any) -> None:
        super().__init__(states, actions, **settings)
        self._found: set[int] = set()
        self._counts: tuple[int, ...] = ()
        self._searched_at = self._revisions_searched = self._reviewed_at = 0

    @property
    def subgoals(self) -> set[int]:
        """Those that have an option."""
        return set(np.flatnonzero(self.knowledge.places["subgoal"]).tolist())

    @property
    def options_learned(self) -> int:
        """How often an option has been learned, for the first time or again."""
        return int(self.knowledge.mind["options_learned"][0])

    def successor(self, stored: Sequence[Self]) -> Self | None:
        heir = super().successor(stored)
        if heir is not None:
            heir._adopt(set())
            heir._found, heir._counts, heir._revisions_searched = set(), (), 0
        return heir

    def advance(self, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        super().advance(world, tape, stop)
        # A long search comes upon rooms that the options leave out, and would lead away from.
        if self._counts and self.knowledge.mind["clock"][0] - self._reviewed_at >= self.states:
            self._review()

    def _end_episode(self) -> None:
        super()._end_episode()
        self._review()

    def _review(self) -> None:
        mind = self.knowledge.mind[0]
        self._reviewed_at = int(mind["clock"])
        # Betweenness is dear, and so small additions to the map wait for a search until some time has passed.
        revisions = mind["revisions"] - self._revisions_searched
        mended = mind["calm"] and self._searched_at < mind["rerouted_at"]
        overdue = self._reviewed_at - self._searched_at > _PATIENCE * self.states
        if revisions > (0 if mended or overdue else _GROWTH * self._revisions_searched):
            explored = np.flatnonzero((self.moves["target"] != NONE).all(axis=1))
            self._found = find_subgoals(self._graph(), set(explored.tolist()), self._found)
            self._searched_at, self._revisions_searched = self._reviewed_at, int(mind["revisions"])
        self._counts = (*self._counts, len(self._found))[-_COUNTS_KEPT:]
        if self._found != self.subgoals and len(self._counts) == _COUNTS_KEPT and pvariance(self._counts) < 1:
            self._adopt(self._found)
        mind["stale"] |= self.knowledge.places["outdated"].any()

    def _graph(self) -> Graph:
        """Joins two states if a move leads from one to the other. It leaves out the states that a move used to lead
        to and no longer does: they have been walled up, so nothing will correct the model's moves out of them."""
        targets, walls = self.moves["target"], self._walls()
        states, actions = np.nonzero((targets != NONE) & ~walls)
        graph: Graph = nx.Graph(list(zip(states.tolist(), targets[states, actions].tolist(), strict=True)))
        graph.remove_nodes_from(self.knowledge.moves["worked"][walls].tolist())
        return graph

    def _adopt(self, subgoals: set[int]) -> None:
        """Only the options in the rooms beside a subgoal that comes or goes are learned again."""
        places = self.knowledge.places
        for state in subgoals ^ self.subgoals:
            outdate(self.knowledge, state)
            places["subgoal"][state], places["outdated"][state] = state in subgoals, True

"""Prioritized sweeping: a learner that plans on a model of its own steps."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any, Self

import numpy as np

from scd.verdicts import Region
from scd_client.grid.kernels import habits, options, sweeping
from scd_client.grid.kernels.model import NONE, Model, blank_model
from scd_client.grid.learners.base import TabularLearner
from scd_client.grid.learners.retries import Retries, Shortcut


class Recovery(IntEnum):
    """What prioritized sweeping does about a world that has changed, beyond correcting the move that surprised it."""

    PLAIN = habits.PLAIN
    """Nothing, so remembered walls can trap it."""
    REPAIRING = habits.REPAIRING
    """When its model shows no way to a goal, it tries old walls again, or looks for the goal again if that is gone."""
    UNION = habits.UNION
    """Every habit that needs no verdict. Above all, on a surprise it assumes that all that ever worked works again."""


class PrioritizedSweeping(TabularLearner):
    """Learns a model, and plans on it for about `budget` backups a step. It expects the best reward that it has met
    from whatever it has not tried, and so searches in order even where steps are free.

    With `retrying`, UNION also tries closed shortcuts again now and then. A new context inherits the moves that worked
    in any stored one, and tries the other walls again while its way has a detour.
    """

    _kernels = sweeping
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
        recovery: Recovery = Recovery.UNION,
        retrying: bool = True,
        inherit: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(states, actions, epsilon, decay, gamma, inherit, seed)
        self.knowledge = blank_model(states, actions, self._options_a_state)
        mind = self.knowledge.mind
        mind["gamma"], mind["budget"], mind["recovery"] = gamma, budget, recovery
        self._retries = Retries() if retrying and recovery == Recovery.UNION else None

    @property
    def surprised(self) -> bool:
        """Whether the latest step went against what it had learned."""
        mind = self.knowledge.mind[0]
        return bool(0 < mind["clock"] == mind["corrected_at"])

    @property
    def moves(self) -> Any:
        return self.knowledge.links.reshape(self.states, -1)[:, : self.actions]

    def value(self, state: int) -> float:
        return sweeping.choose(self.knowledge, self._checked(state), 0.0, self._dice.copy(), False)[1]

    def forget(self, region: Region) -> None:
        """Try the region's moves again, and the wall on both sides of each: a door may have moved along it."""
        for state, action in self._pairs(region):
            self.retry(state, action)
            habits.doubt_wall(self.knowledge, state, action, int(self.knowledge.mind["clock"][0]) + 1)

    def successor(self, stored: Sequence[Self]) -> Self | None:
        heir = super().successor(stored)
        if heir is None:
            return None
        for other in stored:
            heir._borrow(other)
        # Walls that have outlasted most others are taken for the world's frame.
        if 2 * heir._walls().sum() > self._walls().sum():
            heir.knowledge.moves["postponed_at"][heir._walls()] = np.iinfo(np.int64).max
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
        self.knowledge.places["rumoured"] |= np.any([other.knowledge.places["ends"] for other in stored], axis=0)

    def retry(self, state: int, action: int) -> None:
        """Go and try this move again."""
        habits.doubt_move(self.knowledge, self._checked(state), self._checked(action, "action"))

    def _choose(self, state: int, epsilon: float, *, learning: bool) -> int:
        mending = learning and self.knowledge.mind["recovery"].item() != Recovery.PLAIN
        return sweeping.choose(self.knowledge, state, epsilon, self._dice, mending)[0]

    def _after_steps(self, ended: bool) -> None:
        super()._after_steps(ended)
        if self._retries is None:
            return
        if self.surprised:
            self._retries.note_change()
        if ended and (shortcut := self._retries.after_episode(self._hidden_shortcut)):
            self.retry(shortcut.state, shortcut.action)

    def _hidden_shortcut(self) -> Shortcut | None:
        """A move that used to work, and would shorten the route. There is no need to try it if the route has a move
        that used to fail: that one would show a change back."""
        start = int(self.knowledge.mind["start"][0])
        route = self.route(start)
        if not route or any(self.knowledge.moves["failed"][state, action] for state, action, _ in route):
            return None
        hopeful = self.copy()
        habits.reopen_moves(hopeful.knowledge)
        hopeful.moves["doubted"], hopeful.moves["value"] = False, -np.inf
        hopeful.knowledge.places["doubted"], hopeful.knowledge.mind["stale"] = False, True
        shorter = hopeful.route(start)
        for step, (state, action, outcome) in enumerate(shorter, 1):
            if self.moves["target"][state, action] != outcome and len(shorter) < len(route):
                detour = step + len(self.route(state)) - len(route)
                return Shortcut(state, action, len(route) - len(shorter), max(detour, 1))
        return None

    def _borrow(self, other: Self) -> None:
        """Take over the places and moves that are new here, and the moves that work there but not here."""
        model, places = self.knowledge, other.knowledge.places
        unseen = (model.places["seen_at"] == 0) & (places["seen_at"] > 0)
        for name, values in (("reward", places["reward"]), ("ends", places["ends"]), ("seen_at", 1)):
            model.places[name] = np.where(unseen, values, model.places[name])
        model.mind["endings"], model.mind["stale"] = model.places["ends"].sum(), True
        model.moves["failed"] |= other.knowledge.moves["failed"]
        mine, theirs = self.moves["target"], other.moves["target"]
        better = (theirs != NONE) & (theirs != mine) & ((mine == NONE) | self._walls())
        for state, action in np.argwhere(better).tolist():
            target = int(theirs[state, action])
            options.reroute(model, state, action, target)
            self.moves["doubted"][state, action] = False
            model.moves["worked"][state, action] = NONE if target == state else target

    def _walls(self) -> Any:
        return self.moves["target"] == np.arange(self.states)[:, None]

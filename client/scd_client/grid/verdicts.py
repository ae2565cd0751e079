"""A grid agent's side of the exchange with a detector that sees its transitions."""

from math import sqrt
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from scd.steps import Batch
from scd_client.agents.memory import is_merge
from scd_client.agents.sources import AnyDetector, Memory, Verdicts
from scd_client.grid.kernels.model import NONE
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.learners.tape import Tape, transitions

_SETTLING_EPISODES = 3
_SUSPICIOUS = 0.5


class Shortcut(NamedTuple):
    """A move that works in a stored context, and would shorten the route of the active one."""

    state: int
    action: int
    gain: int
    """Steps saved in each episode if it works."""
    cost: int
    """Steps lost by trying it if it does not."""


def hidden_shortcut(active: PrioritizedSweeping, stored: PrioritizedSweeping, start: int) -> Shortcut | None:
    """The shortcut of `stored`, if the world could turn into that context and the active route never notice."""
    if stored.value(start) <= active.value(start):
        return None
    mine, theirs, route = active.moves["target"], stored.moves["target"], active.route(start)
    if not route or not stored.knowledge.places["ends"][route[-1][2]]:
        return None
    if any(theirs[state, action] not in (outcome, NONE) for state, action, outcome in route):
        return None
    shorter = stored.route(start)
    for step, (state, action, outcome) in enumerate(shorter, 1):
        if mine[state, action] != outcome and len(shorter) < len(route):
            detour = step + len(active.route(state)) - len(route)
            return Shortcut(state, action, len(route) - len(shorter), max(detour, 1))
    return None


class Curious(Verdicts):
    """Follows the verdicts, and gathers the evidence that a settled policy never would.

    A pessimistic guess is never refuted: an agent that takes a door for closed does not go there. So of the stored
    contexts that still fit, it acts on the one that promises most, and now and then it tries their hidden shortcuts.
    """

    def __init__(self, detector: AnyDetector) -> None:
        super().__init__(detector)
        self._start, self._candidates = 0, list[int]()
        self._episode = self._tried_at = self._next_look = 0
        self._changes: list[int] = []

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        if tape.size == 0:
            self._start, self._episode = tape.state, self._episode + 1
            if self._changes and self._episode >= self._next_look and isinstance(memory.active, PrioritizedSweeping):
                self._look_for_shortcuts(memory)
        memory.active.advance(world, tape, stop)

    def hear(self, memory: Memory, steps: Batch) -> None:
        super().hear(memory, steps)
        report = self.report
        if events := [event for event in report.events if not is_merge(event)]:
            self._changes += [self._episode for event in events if event.revises is None]
            self._tried_at, self._next_look = self._episode, self._episode + _SETTLING_EPISODES
        elif report.score >= _SUSPICIOUS and isinstance(memory.active, PrioritizedSweeping):
            # In a young stream one contradiction may not be enough, and the learner would never make that move again.
            ago = memory.active.steps_since_surprise
            if ago < len(steps):
                step = list(transitions(steps))[-1 - ago]
                memory.active.retry(step.state, step.action)
        if report.events or report.candidates != self._candidates:
            self._candidates = report.candidates
            state = self._start if steps.flags[-1] or steps.next_states is None else steps.next_states[-1]
            fitting = [context for context in report.candidates if context in memory.learners]
            if report.context in fitting:
                memory.prefer(max(fitting, key=lambda context: memory.learners[context].value(state)))
            else:
                memory.prefer(None)
            if isinstance(memory.active, PrioritizedSweeping):
                memory.active.note_goals(memory.learners.values())

    def _look_for_shortcuts(self, memory: Memory) -> None:
        """In a stay of L episodes, a try every T costs L cost / T. If the shortcut's context comes next, which is a
        chance of one in those stored, finding out late costs T gain / 2. No change is awaited early in a stay."""
        stays = np.diff([0, *self._changes])
        others = [stored for stored in memory.learners.values() if stored is not memory.active]
        shortcuts = filter(None, (hidden_shortcut(memory.active, stored, self._start) for stored in others))
        best = max(shortcuts, key=lambda shortcut: shortcut.gain / shortcut.cost, default=None)
        if best is None:
            self._next_look = self._episode + round(stays.mean() / 2)
            return
        interval = sqrt(2 * stays.mean() * len(others) * best.cost / best.gain)
        self._next_look = round(max(self._tried_at + interval, self._changes[-1] + stays.min() / 2))
        if self._next_look <= self._episode:
            memory.active.retry(best.state, best.action)
            self._tried_at = self._episode

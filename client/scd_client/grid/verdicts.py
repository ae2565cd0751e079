"""A grid agent's side of the exchange with a detector that sees its transitions."""

from typing import Any

import gymnasium as gym

from scd.steps import Batch
from scd_client.agents.sources import AnyDetector, Memory, Verdicts
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.learners.tape import Tape


class Curious(Verdicts):
    """Follows the verdicts, and gathers the evidence that a settled policy never would.

    A pessimistic guess is never refuted: an agent that takes a door for closed does not go there. So of the stored
    contexts that still fit, it acts on the one that promises most. And every `retry_every` episodes it tries the
    shortcut of any stored context that its present route cannot rule out.
    """

    def __init__(self, detector: AnyDetector, retry_every: int = 10) -> None:
        super().__init__(detector)
        self._retry_every, self._quiet_episodes = retry_every, 0
        self._start, self._candidates = 0, list[int]()

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        if tape.size == 0:
            self._start, self._quiet_episodes = tape.state, self._quiet_episodes + 1
            if self._quiet_episodes % self._retry_every == 0 and isinstance(memory.active, PrioritizedSweeping):
                for stored in memory.learners.values():
                    memory.active.retry_shortcut(stored, self._start)
        memory.active.advance(world, tape, stop)

    def hear(self, memory: Memory, steps: Batch) -> None:
        super().hear(memory, steps)
        if self.report.events:
            self._quiet_episodes = 0
        if self.report.events or self.report.candidates != self._candidates:
            self._candidates = self.report.candidates
            state = self._start if steps.flags[-1] or steps.next_states is None else steps.next_states[-1]
            fitting = [context for context in self._candidates if context in memory.learners]
            if self.report.context in fitting:
                memory.prefer(max(fitting, key=lambda context: memory.learners[context].value(state)))
            else:
                memory.prefer(None)

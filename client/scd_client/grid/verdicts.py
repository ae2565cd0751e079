"""A grid agent's side of the exchange with a detector that sees its transitions, and the best that one could do."""

from typing import Any

import gymnasium as gym

from scd.steps import Batch
from scd_client.agents.memory import ContextMemory, L
from scd_client.agents.sending import AnyDetector
from scd_client.agents.sources import Memory, Oracle, Verdicts
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.learners.tape import Tape, transitions

_SUSPICIOUS = 0.5


class Curious(Verdicts):
    """Follows the verdicts, and gathers the evidence that a settled policy never would.

    A pessimistic guess is never refuted: an agent that takes a door for closed does not go there. So of the stored
    contexts that still fit, it acts on the one that promises most, even if the verdict names none: a context that has
    seen little of its world can be recognised only on its own route.
    """

    def __init__(self, detector: AnyDetector) -> None:
        super().__init__(detector)
        self._start, self._candidates = 0, list[int]()

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        self._start = tape.states.item(0)
        super().advance(memory, world, tape, stop)

    def hear(self, memory: Memory, steps: Batch) -> None:
        super().hear(memory, steps)
        report, learner = self.report, memory.active
        if (
            not report
            and report.score >= _SUSPICIOUS
            and isinstance(learner, PrioritizedSweeping)
            and learner.surprised
        ):
            # In a young stream one contradiction may not be enough, and the learner would never make that move again.
            (step,) = transitions(steps[-1:])
            learner.retry(step.state, step.action)
        if report or report.candidates != self._candidates:
            self._candidates = report.candidates
            state = self._start if steps.flags[-1] or steps.next_states is None else steps.next_states[-1]
            fitting = [context for context in report.candidates if context in memory.learners]
            memory.prefer(max(fitting, key=lambda context: memory.learners[context].value(state), default=None))
            if isinstance(memory.active, PrioritizedSweeping):
                memory.active.note_goals(memory.learners.values())


class LateOracle(Oracle):
    """Is told the truth on the first step that surprises its learner. No detector can speak sooner, or know more."""

    def memory_for(self, learner: L) -> ContextMemory[L]:
        return ContextMemory(learner, margin=0)

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        memory.active.advance(world, tape, stop)

    def hear(self, memory: Memory, steps: Batch) -> None:
        if memory.active.surprised:
            self.tell(memory)

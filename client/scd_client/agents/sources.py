"""Where an agent's verdicts come from."""

from typing import Any

import gymnasium as gym

from scd.steps import Batch
from scd.verdicts import Event, Region, Report, Verdict
from scd_client.agents.memory import ContextMemory, L
from scd_client.agents.sending import AnyDetector, Send
from scd_client.learners.tape import Tape
from scd_client.worlds.schedule import Scheduled

Memory = ContextMemory[Any]


class Source:
    """Gives no verdicts, so one learner serves every context. Other sources override what they need."""

    def memory_for(self, learner: L) -> ContextMemory[L]:
        """By default a verdict holds from now on, and no step is taken back."""
        return ContextMemory(learner, history=0)

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        """Take steps up to `stop`. A source may pick who acts, and may stop after any step to be heard at once."""
        memory.active.advance(world, tape, stop)

    def note(self, memory: Memory, steps: Batch) -> None:
        """Record the steps that `advance` took."""
        memory.note(steps)

    def hear(self, memory: Memory, steps: Batch) -> None:
        """Take the steps since the last call, and apply any verdicts to `memory`."""


def announce(
    memory: Memory, context: int, base: int | None = None, region: Region | None = None, *, at: int | None = None
) -> None:
    """Switch to `context`, in an event as a detector would give it. By default it was decided on the latest step."""
    if context in memory.learners:
        verdict, base, region = Verdict.KNOWN_CONTEXT, None, None
    else:
        verdict = Verdict.NEW_CONTEXT if base is None else Verdict.PARTIAL_CHANGE
    number, step = len(memory.events) + 1, memory.steps - 1 if at is None else at
    memory.apply(Event(number, verdict, step, step, context, memory.context, base, region or []))


class Oracle(Source):
    """Is told the true context before each step. With `partial`, also what a partial change leaves as it was."""

    def __init__(self, schedule: Scheduled, *, partial: bool = False) -> None:
        self._schedule, self._partial = schedule, partial
        self._numbers = {schedule.context: 0}

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        self.tell(memory)
        super().advance(memory, world, tape, stop)

    def tell(self, memory: Memory) -> None:
        context = self._numbers.setdefault(self._schedule.context, len(self._numbers))
        if context != memory.context:
            switch = self._schedule.switches[-1]
            base = self._numbers.get(switch.base) if self._partial and switch.base is not None else None
            announce(memory, context, base, None if base is None else switch.region, at=switch.step)


class Verdicts(Source):
    """Asks a detector, on a fresh stream. `report` is its latest answer."""

    def __init__(self, detector: AnyDetector, send: Send = "transitions") -> None:
        self.detector, self.send = detector, send
        self.report = Report(Verdict.NO_CHANGE, 0, 0, 0.0, False, [], [])

    def memory_for(self, learner: L) -> ContextMemory[L]:
        return ContextMemory(learner)

    def hear(self, memory: Memory, steps: Batch) -> None:
        if self.send == "actions":
            steps = Batch(steps.flags, actions=steps.actions)
        self.report = self.detector.feed(steps)
        memory.follow(self.report)


class Trying(Source):
    """Leaves it all to a memory that sends actions alone, and so tries the stored policies."""

    def __init__(self, detector: AnyDetector, check_every: int) -> None:
        self.detector, self._check_every = detector, check_every

    def memory_for(self, learner: L) -> ContextMemory[L]:
        return ContextMemory(learner, detector=self.detector, send="actions", check_every=self._check_every)

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        tape.play(world, stop, memory.act, memory.learn)

    def note(self, memory: Memory, steps: Batch) -> None:
        """`learn` has recorded them."""

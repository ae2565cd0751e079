"""The one loop that runs every agent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from scd.errors import InvalidInput
from scd.steps import TERMINATED
from scd.verdicts import Event
from scd_client.agents.sources import Memory, Source
from scd_client.learners.base import Learner
from scd_client.learners.tape import Tape
from scd_client.worlds.schedule import Scheduled, Switch

_LONGEST_STRIDE = 1 << 14  # room is made for a stride before it is taken, and `check_every` may be huge


@dataclass
class Run:
    """What happened to an agent."""

    episodes: list[dict[str, float]]
    """`episode`, `segment`, `context`, `steps`, `reward`, `success`, and whatever else the world's `outcome` gives."""
    events: list[Event]
    switches: list[Switch]
    extras: dict[str, Any] = field(default_factory=dict)
    """For an experiment's own measures and plots."""


class Agent:
    """A learner in a changing world, which asks its source for a verdict every `check_every` steps of an episode and
    at its end. If the world has an `outcome(steps)` method, its dictionary joins each episode's row."""

    def __init__(self, world: Scheduled, learner: Learner, source: Source, check_every: int) -> None:
        if check_every < 1:
            raise InvalidInput(f"must be at least 1, not {check_every}", "check_every")
        self.world, self.source, self.check_every = world, source, check_every
        self.memory: Memory = source.memory_for(learner)

    def run(self, seed: int, after_episode: Callable[[Run], None] | None = None) -> Run:
        """Play the whole schedule."""
        world = self.world
        outcome = getattr(world.unwrapped, "outcome", None)
        state, _ = world.reset(seed=seed)
        run = Run([], self.memory.events, world.switches)
        for episode in range(world.episodes):
            if episode:
                state, _ = world.reset()
            tape = Tape(state, world.action_space)
            self._play(tape)
            row = {
                "episode": episode,
                "segment": world.segment,
                "context": world.segments[world.segment].context,
                "steps": tape.size,
                "reward": float(tape.rewards[: tape.size].sum()),
                "success": tape.flags.item(tape.size - 1) & TERMINATED,
            }
            run.episodes.append(row | outcome(tape.since(0)) if outcome else row)
            if after_episode:
                after_episode(run)
        return run

    def _play(self, tape: Tape) -> None:
        world, source, memory = self.world, self.source, self.memory
        memory.active.restart()
        heard, ended = 0, False
        while not ended:
            start, check = tape.size, heard + self.check_every
            stop = min(check, start + world.steps_to_switch, start + _LONGEST_STRIDE)
            tape.reserve(stop)
            source.advance(memory, world.env, tape, stop)
            world.count(tape.size - start)
            steps, ended = tape.since(start), tape.ended
            source.note(memory, steps)
            # A batch that a switch cut short is not sent yet: its length would give the switch away.
            if ended or tape.size == check or tape.size < stop:
                source.hear(memory, steps if start == heard else tape.since(heard))
                heard = tape.size

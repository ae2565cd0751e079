"""A grid agent's side of the exchange with a detector that sees its actions alone."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym

from scd.steps import PROBING, TERMINATED, Batch
from scd.verdicts import Event, Verdict
from scd_client.agents.memory import ContextMemory, L
from scd_client.agents.sources import AnyDetector, Memory, Verdicts
from scd_client.learners.tape import Tape

SUSPICIOUS = 0.25
"""The score from which the agent helps the detector to make up its mind."""
_MOST_REPEATS = 8


class Route(NamedTuple):
    actions: list[int]
    found_at: int


class Probing(Verdicts):
    """Follows the verdicts, and takes the actions from which the detector can reach them. It never switches by itself.

    A context's route is its shortest episode. Replayed blindly, it ends the episode only if the way is still open.

    - Every `rehearse_every` episodes, and after a suspicious one, the agent replays its route. In a partial context
      it also probes the base's route now and then, since nothing else shows that a closed door has opened again.
    - While the score is suspicious or the verdict open, it probes the stored policies, each until it goes in circles.
      Otherwise it would have learned the world anew before the verdict came.
    - While the verdict is open, it starts each episode by probing the route of one of the `candidates`.
    """

    def __init__(self, detector: AnyDetector, rehearse_every: int = 5) -> None:
        super().__init__(detector, send="actions")
        self._rehearse_every, self._quiet_episodes = rehearse_every, 0
        self._routes: dict[int, list[Route]] = {}
        self._bases: dict[int, int] = {}
        self._replaying: int | None = None
        self._script: list[int] = []
        self._score_before = 0.0
        self._open = False
        self._replays = Counter[int]()
        self._stuck: set[int] = set()
        self._visits = Counter[tuple[int, int]]()

    def memory_for(self, learner: L) -> ContextMemory[L]:
        """A change may go unnoticed until the next rehearsal, so that many steps before it are taken back too."""
        return ContextMemory(learner, margin=100 * self._rehearse_every)

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        first = tape.size
        if first == 0:
            self._begin_episode(memory)
        if first < len(self._script):
            script = self._script
            tape.play(world, min(stop, len(script)), lambda _: script[tape.size], memory.active.learn)
            probing = self._replaying != memory.context or bool(tape.flags[0] & PROBING)
            if tape.ended != (tape.size == len(script)) and self._replaying is not None:
                self._stuck.add(self._replaying)
        elif probing := bool(policies := [context for context in self._rivals(memory) if context not in self._stuck]):
            self._try_policy(policies[0], memory, world, tape, stop)
        else:
            memory.active.advance(world, tape, stop)
        if probing:
            tape.flags[first : tape.size] |= PROBING
        if tape.ended:
            self._keep_if_shortest(memory, tape, memory.steps + tape.size - first)

    def hear(self, memory: Memory, steps: Batch) -> None:
        super().hear(memory, steps)
        for event in self.report.events:
            self._note(event)

    def _begin_episode(self, memory: Memory) -> None:
        self._visits.clear()
        self._replaying = self._next_replay(memory)
        self._script = self._routes[self._replaying][-1].actions if self._replaying in self._routes else []
        self._score_before = self.report.score

    def _next_replay(self, memory: Memory) -> int | None:
        """The context whose route the next episode starts with."""
        report, last = self.report, self._replaying
        if candidates := self._candidates():
            # A route that worked is kept to until the detector has had its say.
            worked = last in candidates and last not in self._stuck
            context = last if worked and last is not None else min(candidates, key=self._stuck.__contains__)
            self._stuck.discard(context)
            self._replays[context] += 1
            return context
        if report.score >= SUSPICIOUS:
            told = last is not None and report.score > self._score_before
            return last if told else memory.context
        self._stuck.clear()
        self._quiet_episodes = self._quiet_episodes + 1 if report.armed else 0
        turn, rest = divmod(self._quiet_episodes, self._rehearse_every)
        if turn and rest == 0:
            return memory.context
        return self._bases.get(memory.context) if turn % 2 and rest == 1 else None

    def _candidates(self) -> list[int]:
        """Those whose route has yet to be tried, or has worked. The shortest is first: a detour may fit two worlds."""
        untried = (
            context
            for context in self.report.candidates
            if self._replays[context] < (1 if context in self._stuck else _MOST_REPEATS)
        )
        return self._by_route(untried) if self._open else []

    def _rivals(self, memory: Memory) -> list[int]:
        if self.report.score >= SUSPICIOUS:
            return self._by_route(context for context in memory.learners if context != memory.context)
        return self._candidates()

    def _by_route(self, contexts: Iterator[int]) -> list[int]:
        routed = [context for context in contexts if self._routes.get(context)]
        return sorted(routed, key=lambda context: (len(self._routes[context][-1].actions), context))

    def _try_policy(self, context: int, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        while tape.size < stop and not tape.ended and context not in self._stuck:
            tape.play(world, tape.size + 1, memory.learners[context].greedy, memory.active.learn)
            self._visits[context, tape.state] += 1
            if self._visits[context, tape.state] == 3:  # twice may be a slip
                self._stuck.add(context)

    def _keep_if_shortest(self, memory: Memory, tape: Tape, now: int) -> None:
        flags = tape.flags[: tape.size]
        if flags[-1] & TERMINATED and not (flags & PROBING).any():
            routes = self._routes.get(memory.context, [])
            if not routes or tape.size < len(routes[-1].actions):
                self._routes[memory.context] = [*routes, Route(tape.actions[: tape.size].tolist(), now)]

    def _note(self, event: Event) -> None:
        self._open, self._quiet_episodes = event.verdict in (Verdict.NEW_CONTEXT, Verdict.PARTIAL_CHANGE), 0
        if event.revises is None:
            self._replays.clear()
            # Episodes since the change were not those of the context that they were credited to.
            if routes := [each for each in self._routes.pop(event.previous, []) if each.found_at <= event.changed_at]:
                self._routes[event.previous] = routes
        if event.base is not None:
            self._bases[event.context] = event.base
        for context in event.retired:
            self._routes.pop(context, None)

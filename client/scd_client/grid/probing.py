"""A grid agent's side of the exchange with a detector that sees its actions alone."""

from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from typing import Any

import gymnasium as gym

from scd.steps import PROBING, TERMINATED, Batch
from scd.verdicts import Verdict
from scd_client.agents.memory import ContextMemory, L, is_merge
from scd_client.agents.sources import AnyDetector, Memory, Verdicts
from scd_client.grid.kernels.model import NONE
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.learners.tape import Tape

SUSPICIOUS = 0.25
"""The score from which the agent helps the detector to make up its mind."""
_MOST_REPEATS = 8


class Probing(Verdicts):
    """Follows the verdicts, and takes the actions from which the detector can reach them. It never switches by itself.

    A context's route is its shortest episode. Replayed blindly, it ends the episode only if the way is still open.

    - Every `rehearse_every` episodes, and after a suspicious one, the agent replays its route. Half as often it probes
      the route of a context that could have returned unnoticed, as when a closed door opens again.
    - While the score is suspicious or the verdict open, it probes the stored policies, each until it goes in circles.
      Otherwise it would have learned the world anew before the verdict came.
    - While the verdict is open, it starts each episode by probing the route of one of the `candidates`.
    """

    def __init__(self, detector: AnyDetector, rehearse_every: int = 5) -> None:
        super().__init__(detector, send="actions")
        self._rehearse_every, self._quiet_episodes = rehearse_every, 0
        self._routes: dict[int, list[int]] = {}
        self._shorter: list[int] = []
        self._open = False
        self._left, self._replays = 0, Counter[int | None]()
        self._failed: set[int] = set()
        # The episode under way.
        self._replaying: int | None = None
        self._script: list[int] = []
        self._is_probe = False
        self._score_before = 0.0
        self._visits = Counter[tuple[int, int]]()

    def memory_for(self, learner: L) -> ContextMemory[L]:
        """A change may go unnoticed until the next rehearsal, so more steps than usual are taken back."""
        return ContextMemory(learner, margin=100 * self._rehearse_every)

    def advance(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        first = tape.size
        if first == 0:
            self._begin_episode(memory, tape.state)
        if first < len(self._script):
            probing = self._is_probe
            self._replay(memory, world, tape, stop)
        elif probing := bool(rivals := self._rivals(memory)):
            self._try_policy(rivals[0], memory, world, tape, stop)
        else:
            memory.active.advance(world, tape, stop)
        if probing:
            tape.flags[first : tape.size] |= PROBING
        if tape.flags[tape.size - 1] & TERMINATED and not (tape.flags[: tape.size] & PROBING).any():
            self._update_route(memory.context, tape.actions[: tape.size].tolist())

    def hear(self, memory: Memory, steps: Batch) -> None:
        super().hear(memory, steps)
        for event in filterfalse(is_merge, self.report.events):
            self._open = event.verdict in (Verdict.NEW_CONTEXT, Verdict.PARTIAL_CHANGE)
            self._quiet_episodes, self._shorter = 0, []
            if event.revises is None:
                # The route that was left gets one more try, unless it has just had it: the alarm may be false.
                self._left, self._replays = event.previous, Counter({self._replaying: _MOST_REPEATS})
                self._failed.add(self._left)

    def _begin_episode(self, memory: Memory, start: int) -> None:
        self._replaying = context = self._next_replay(memory, start)
        self._script = [] if context is None else self._routes.get(context, [])
        self._is_probe, self._score_before = context != memory.context, self.report.score
        self._visits.clear()

    def _next_replay(self, memory: Memory, start: int) -> int | None:
        """The context whose route the next episode starts with."""
        report, last = self.report, self._replaying
        if candidates := self._candidates():
            # A route that worked is kept to until the detector has had its say.
            context = min(candidates, key=lambda context: (context in self._failed, context != last))
            self._failed.discard(context)
            self._replays[context] += 1
            return context
        if report.score >= SUSPICIOUS:
            return last if last is not None and report.score > self._score_before else memory.context
        if last == memory.context and last in self._failed:
            self._rehearse_every *= 2  # it failed, and the detector thought little of it: this world is slippery
        self._failed.clear()
        self._quiet_episodes = self._quiet_episodes + 1 if report.armed else 0
        turn, rest = divmod(self._quiet_episodes, self._rehearse_every)
        if turn and rest == 0:
            return memory.context
        hidden = self._by_route(_hidden(memory, start)) if turn % 2 and rest == 1 else []
        return hidden[turn // 2 % len(hidden)] if hidden else None

    def _candidates(self) -> list[int]:
        """Those whose route has yet to be tried, or has worked."""
        contexts = {*self.report.candidates, self._left} if self._open else set()
        return self._by_route(context for context in contexts if self._replays[context] < _MOST_REPEATS)

    def _rivals(self, memory: Memory) -> list[int]:
        """The contexts whose policies are worth trying from here."""
        suspicious = self.report.score >= SUSPICIOUS
        if not (suspicious or (self._open and self.report.candidates)):
            return []
        contexts = self._by_route(memory.learners) if suspicious else self._candidates()
        return [context for context in contexts if context != memory.context and context not in self._failed]

    def _by_route(self, contexts: Iterable[int]) -> list[int]:
        """The shortest first: a detour also works in the world that has no need of it."""
        return sorted(filter(self._routes.get, contexts), key=lambda context: (len(self._routes[context]), context))

    def _replay(self, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        script = self._script
        tape.play(world, min(stop, len(script)), lambda _: script[tape.size], memory.active.learn)
        if tape.ended != (tape.size == len(script)) and self._replaying is not None:
            self._failed.add(self._replaying)
            self._replays[self._replaying] = _MOST_REPEATS

    def _try_policy(self, context: int, memory: Memory, world: gym.Env[Any, Any], tape: Tape, stop: int) -> None:
        while tape.size < stop and not tape.ended and context not in self._failed:
            tape.play(world, tape.size + 1, memory.learners[context].greedy, memory.active.learn)
            self._visits[context, tape.state] += 1
            if self._visits[context, tape.state] == 3:  # twice may be a slip
                self._failed.add(context)

    def _update_route(self, context: int, episode: list[int]) -> None:
        """A shorter episode may be a changed world's, so it waits until the old route has worked once more."""
        route = self._routes.setdefault(context, episode)
        if len(episode) < len(self._shorter or route):
            self._shorter = episode
        if self._shorter and (episode == route or not self.report.armed):
            self._routes[context], self._shorter = self._shorter, []


def _has_hidden_shortcut(active: PrioritizedSweeping, stored: PrioritizedSweeping, start: int) -> bool:
    """Whether `stored` has a shorter way, though the active route works there too."""
    theirs, route = stored.moves["target"], active.route(start)
    if not (0 < len(stored.route(start)) < len(route) and stored.knowledge.places["ends"][route[-1][2]]):
        return False
    return all(theirs[state, action] in (outcome, NONE) for state, action, outcome in route)


def _hidden(memory: Memory, start: int) -> list[int]:
    """The stored contexts that could return without stopping the active route. Lacking a model, any could."""
    active, planning = memory.active, isinstance(memory.active, PrioritizedSweeping)
    return [
        context
        for context, stored in memory.learners.items()
        if stored is not active
        and (_has_hidden_shortcut(active, stored, start) if planning else stored.value(start) > active.value(start))
    ]

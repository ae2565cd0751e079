"""Keeps a learner for each context, and applies verdicts to them."""

from collections import deque
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, get_args

from scd.errors import InvalidInput
from scd.steps import Batch
from scd.verdicts import Event, Report, Verdict
from scd_client.agents.sending import AnyDetector, Send, Sender
from scd_client.agents.trials import Trials
from scd_client.learners.base import Learner
from scd_client.learners.tape import Transition

L = TypeVar("L", bound=Learner)

_MOST_CHECKPOINTS = 8


@dataclass
class _Visit(Generic[L]):
    """A stay in one context, with what it takes to undo it in whole or in part."""

    context: int
    start: int
    before: L | None
    """What the context held before the visit."""
    checkpoints: list[tuple[int, L]]
    """The learner as it was before certain steps, oldest first."""


class ContextMemory(Generic[L]):
    """One learner a context.

    A verdict comes some steps after its change, and may be revised. So the memory keeps the latest `history` steps and
    a few copies of the active learner, one made every `checkpoint_every` steps. At each event it takes back what was
    taught to the wrong context, and teaches it to the right one. The `margin` steps before the estimated change are
    taken back too, as the estimate may be late. With `history=0` it only switches.

    `learner` is untrained. New contexts start as its copy, unless `seeding` is on and the learner has a `successor`.
    To join a stream that is under way, pass its `context` and `steps`, or its `detector`.

    Given a `detector`, embedded or remote, `learn` also sends the step and follows the verdicts: every `check_every`
    steps, and at each episode's end. With `send="actions"` the detector gets no state and no reward, and `act` now and
    then answers with a stored policy, so that the detector can see whether it works (`scd_client.agents.trials`).

    Examples:
        >>> from scd import Detector
        >>> class Latest(Learner):
        ...     reward = None
        ...
        ...     def act(self, state):
        ...         return 0
        ...
        ...     def learn(self, state, action, reward, next_state, terminated, truncated):
        ...         self.reward = reward
        >>> memory = ContextMemory(Latest(), detector=Detector())
        >>> for reward in [1] * 300 + [-1] * 300:
        ...     memory.learn(0, memory.act(0), reward, 0)
        >>> {context: learner.reward for context, learner in memory.learners.items()}
        {0: 1, 1: -1}
    """

    def __init__(
        self,
        learner: L,
        *,
        detector: AnyDetector | None = None,
        send: Send = "transitions",
        check_every: int = 1,
        context: int | None = None,
        steps: int | None = None,
        history: int = 100_000,
        margin: int = 100,
        checkpoint_every: int = 1000,
        seeding: bool = True,
    ) -> None:
        if send not in get_args(Send):
            raise InvalidInput(f'must be "transitions" or "actions", not {send!r}', "send")
        if send == "actions" and detector is None:
            raise InvalidInput('is needed with send="actions"', "detector")
        if context is None:
            context = detector.context if detector else 0
        if steps is None:
            steps = detector.steps if detector else 0
        self._sender = Sender(detector, send, check_every) if detector else None
        self._trials = Trials(detector.contexts) if detector and send == "actions" else None
        self.active = learner
        self.learners = {context: learner}
        self.steps = steps
        self.events: list[Event] = []
        self._blank = learner.copy()
        self._history, self._margin, self._checkpoint_every, self._seeding = history, margin, checkpoint_every, seeding
        self._journal: deque[tuple[int, Batch | Transition]] = deque()
        self._visit = _Visit(context, steps, None, [(steps, self._blank)])
        self._left: _Visit[L] | None = None
        self._verdict: Event | None = None
        self._retired: set[int] = set()

    @property
    def context(self) -> int:
        return self._visit.context

    def act(self, state: Any) -> Any:
        policy = self._trials.policy(self.context, self.learners) if self._trials else self.active.act
        return policy(state)

    def learn(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False, truncated: bool = False
    ) -> None:
        """Teach a step to the active learner. Pass every step that the detector gets."""
        step = Transition(copy(state), copy(action), reward, copy(next_state), terminated, truncated)
        self.active.learn(*step)
        self._record(step, 1)
        trial = self._trials.note(step, self.context) if self._trials else None
        if self._sender and (report := self._sender.send(step, trial)) is not None:
            self.follow(report)
            if self._trials:
                self._trials.hear(report)

    def note(self, steps: Batch) -> None:
        """Record steps that were taken without `learn`, as by `active.advance`."""
        self._record(steps, len(steps.flags))

    def follow(self, report: Report) -> None:
        for event in report.events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        """Switch to the event's context. An event that was already applied is ignored."""
        if self.events and event.id <= self.events[-1].id:
            return
        self.events.append(event)
        self._retired.update(event.retired)
        if event.is_merge:
            self._merge_into(event.context)
            return
        if event.revises is not None and self._left is not None:
            self._undo_visit()
        elif event.verdict != Verdict.NO_CHANGE or event.context != self.context:
            self._left = self._visit
            self._checkpoint(self.active)
        else:
            self._drop_retired()
            return
        self._verdict = event
        self._enter(event)

    def prefer(self, candidate: int | None) -> None:
        """While a verdict is open, act as if it had named the stored context `candidate`. None goes back to it."""
        event = self._verdict
        if event is None or (event.context if candidate is None else candidate) == self.context:
            return
        if candidate is not None and candidate != event.context:
            event = replace(event, verdict=Verdict.KNOWN_CONTEXT, context=candidate)
        self._undo_visit()
        self._enter(event)

    def _merge_into(self, context: int) -> None:
        """The learner of `context` is taught this visit's steps. If it has none, the active one takes its number."""
        stored = context in self.learners
        if not stored:
            self.prefer(None)
        if self._verdict is not None and self._verdict.context != context:
            self._verdict = replace(self._verdict, verdict=Verdict.KNOWN_CONTEXT, context=context)
        if stored:
            self.prefer(None)
        else:
            self.learners[context], self._visit.context = self.active, context
        self._drop_retired()

    def _undo_visit(self) -> None:
        if self._visit.before is None:
            self.learners.pop(self.context, None)
        else:
            self.learners[self.context] = self._visit.before

    def _enter(self, event: Event) -> None:
        """Close the visit that the change ended, and open one to the event's context. Both can be done again."""
        left = self._left
        assert left is not None
        start = min(event.changed_at, self.steps) if self._history else self.steps
        if event.context == left.context:
            # The context was never left, so it keeps every step.
            start, before = left.checkpoints[-1]
            self._visit = replace(left, checkpoints=list(left.checkpoints))
            learner = before.copy()
        else:
            # A short visit keeps at least half of its steps.
            self.learners[left.context] = self._rewind(left, max(start - self._margin, (left.start + start) // 2))
            learner = self._choose(event, self.learners[left.context])
            self._visit = _Visit(event.context, start, self.learners.get(event.context), [(start, learner.copy())])
        self._teach(learner, start, self.steps)
        self.active = self.learners[event.context] = learner
        self._drop_retired()

    def _drop_retired(self) -> None:
        for context in self._retired.intersection(self.learners):
            del self.learners[context]

    def _choose(self, event: Event, previous: L) -> L:
        if event.context in self.learners:
            return self.learners[event.context].copy()
        if self._trials:  # actions alone say how much changed only once the learner has found its way again
            return previous.copy()
        if event.verdict == Verdict.PARTIAL_CHANGE and event.base in self.learners:
            learner = self.learners[event.base].copy()
            learner.forget(event.region)
            return learner
        seeded = previous.successor(list(self.learners.values())) if self._seeding else None
        return self._blank.copy() if seeded is None else seeded

    def _rewind(self, visit: _Visit[L], step: int) -> L:
        """The visit's learner as it was before `step`, or as near to that as the history reaches."""
        oldest = self._journal[0][0] if self._journal else self.steps
        usable = [entry for entry in visit.checkpoints if entry[0] >= oldest] or visit.checkpoints[-1:]
        start, checkpoint = next((entry for entry in reversed(usable) if entry[0] <= step), usable[0])
        learner = checkpoint.copy()
        self._teach(learner, start, step)
        return learner

    def _teach(self, learner: L, start: int, stop: int) -> None:
        entries = []
        for entry in reversed(self._journal):
            if entry[0] < stop:
                entries.append(entry)
            if entry[0] <= start:
                break
        learner.restart()
        for first, steps in reversed(entries if start < stop else []):
            if isinstance(steps, Transition):
                learner.learn(*steps)
            else:
                learner.replay(steps[max(start - first, 0) : stop - first])

    def _record(self, steps: Batch | Transition, count: int) -> None:
        self.steps += count
        if not self._history:
            return
        self._journal.append((self.steps - count, steps))
        checkpoints = self._visit.checkpoints
        if self.steps - checkpoints[-1][0] < self._checkpoint_every:
            return
        self._checkpoint(self.active.copy())
        if len(checkpoints) > _MOST_CHECKPOINTS:
            del checkpoints[self._least_needed([step for step, _ in checkpoints])]

    def _checkpoint(self, learner: L) -> None:
        """Old steps are dropped only here, so those since the latest checkpoint are always at hand."""
        self._visit.checkpoints.append((self.steps, learner))
        while len(self._journal) > 1 and self._journal[1][0] <= self.steps - self._history:
            self._journal.popleft()

    def _least_needed(self, steps: list[int]) -> int:
        """Which checkpoint to drop, so that the gaps between them grow with their age."""
        if steps[1] <= self._journal[0][0]:
            return 0
        return min(range(1, len(steps) - 1), key=lambda i: (steps[i + 1] - steps[i - 1]) / (self.steps - steps[i]))

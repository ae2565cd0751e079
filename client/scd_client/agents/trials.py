"""Chooses whose policy acts, so that a detector which sees actions alone can tell what happened.

When a world returns, the learner still runs the last one's policy, and mends it as it goes. So its actions resemble
neither world's. A stored policy does not learn: it works in its own world, and fails again and again in another.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from scd.verdicts import ContextInfo, Event, Report, Verdict
from scd_client.agents.pace import Attempt, Pace, episodes_between_tries
from scd_client.learners.base import Learner
from scd_client.learners.tape import Transition

_REHEARSE_EVERY = 6  # episodes, and after any long one
_COPY_EVERY = 250  # steps, since a learner may be dear to copy
_AUDITIONS = 3  # episodes that a copy must finish
_MOST_FAILURES = 6  # after which a policy is left alone, whatever the detector makes of it
_MOST_TRIALS = 16  # of one policy for one verdict
_MOST_RESCUES = 2  # that a policy may fail at
_DETOURS, _LEAST_COST = 8, 0.05  # failed tries that show their cost, and the share of an episode that noise may hide


class Trials:
    """Never switches context: that is left to the detector's events."""

    def __init__(self, contexts: Callable[[], list[ContextInfo]]) -> None:
        self._ask_contexts = contexts
        self._contexts: dict[int, ContextInfo] = {}
        self._paces: defaultdict[int, Pace] = defaultdict(Pace)
        self._attempt: Attempt | None = None
        self._is_under_way = self._is_armed = False
        self._steps = self._began_at = 0
        self._failed_opener: int | None = None
        self._detours: defaultdict[tuple[int, int], deque[int]] = defaultdict(lambda: deque(maxlen=_DETOURS))
        """For a context and another, the lengths of the latest episodes that began with that one's failed trial."""
        self._candidates: list[int] = []
        self._context: int | None = None
        self._left: int | None = None
        """The context before an open verdict's. The alarm may have been false."""
        self._proven: dict[int, deque[Learner]] = {}
        """Each context's learner as it was at the latest two auditions that it passed: one may go in circles."""
        self._begin_stay()
        self._begin_search()

    def _begin_stay(self) -> None:
        self._understudy: Learner | None = None
        self._is_auditioning = False
        self._auditions = self._copied_at = self._since_rehearsal = self._since_shortcut = self._shortcuts = (
            self._failed_rehearsals
        ) = 0
        self._is_suspicious = False
        self._again: int | None = None

    def _begin_search(self) -> None:
        self._tries, self._failures, self._failed_rescues = Counter[int](), Counter[int](), Counter[int]()

    def policy(self, context: int, learners: Mapping[int, Learner]) -> Callable[[Any], Any]:
        """What chooses the next action."""
        if self._attempt is None:
            trial = self._rescuer(context, learners) if self._is_under_way else self._opener(context, learners)
            self._attempt = Attempt(trial, is_whole=not self._is_under_way)
        trial = self._attempt.trial
        if trial is not None:
            return (self._proven[trial][0] if trial in self._proven else learners[trial]).greedy
        return (self._understudy if self._is_auditioning and self._understudy else learners[context]).act

    def note(self, step: Transition, context: int) -> int | None:
        """Take the step that was made. Returns the context whose policy was on trial."""
        attempt = self._attempt = self._attempt or Attempt(None, is_whole=not self._is_under_way)
        attempt.note(step)
        self._steps, self._is_under_way = self._steps + 1, not (step.terminated or step.truncated)
        pace = self._paces[context if attempt.trial is None else attempt.trial]
        if attempt.trial is None:
            if self._is_auditioning and (not self._is_under_way or pace.has_failed(attempt)):
                self._end_audition(context, passed=step.terminated)
            if not self._is_under_way or (
                self._is_armed and pace.is_known and pace.is_overlong(attempt) and self._helpers(context)
            ):
                self._end_own(attempt, pace, finished=step.terminated)
        elif not self._is_under_way or pace.has_failed(attempt):
            self._end_trial(attempt, attempt.trial, context, finished=step.terminated)
        if not self._is_under_way:
            if self._failed_opener is not None and self._is_armed:
                self._detours[context, self._failed_opener].append(self._steps - self._began_at)
            self._began_at, self._failed_opener = self._steps, None
        return context if self._steps == 1 else attempt.trial  # the first tells the detector that this is a learner

    def hear(self, report: Report) -> None:
        self._is_armed = report.armed
        for event in report.events:
            self._follow(event)
        if report.events:
            self._contexts = {info.id: info for info in self._ask_contexts()}
        self._candidates = [] if self._left is None else report.candidates

    def _follow(self, event: Event) -> None:
        for context in event.retired:
            self._paces.pop(context, None)
            self._proven.pop(context, None)
        is_open = event.verdict in (Verdict.NEW_CONTEXT, Verdict.PARTIAL_CHANGE)
        if event.revises is None or not is_open or event.context != self._context:
            self._context = event.context
            if self._attempt and self._attempt.trial != event.context:  # to break that one off would be to fail it
                self._attempt = None
            self._begin_stay()
        if not is_open:
            self._begin_search()
        elif event.revises is None:
            self._tries, self._failures = Counter(), Counter({event.previous: 1})
        self._left = event.previous if is_open else None

    # Who acts

    def _opener(self, context: int, learners: Mapping[int, Learner]) -> int | None:
        """The context whose policy starts the episode. None is the learner itself."""
        if suspects := [suspect for suspect in self._suspects() if suspect in learners and suspect != context]:
            return self._next_suspect(suspects)
        if not (self._is_armed and self._paces[context].is_known):
            return None
        if self._again in learners:
            return self._again
        if self._understudy is None and self._steps - self._copied_at >= _COPY_EVERY:
            self._understudy, self._copied_at = learners[context].copy(), self._steps
            self._is_auditioning = context not in self._proven
        if self._is_auditioning:
            return None
        # After a failure the learner may look well again, but only because it has learned a changed world.
        is_due = self._is_suspicious or self._failed_rehearsals or self._since_rehearsal >= _REHEARSE_EVERY
        if context in self._proven and is_due:
            return context
        return self._shortcut(context, learners)

    def _suspects(self) -> list[int]:
        """The contexts that an open verdict may yet name."""
        allowed = dict.fromkeys(self._candidates, _MOST_FAILURES) | ({} if self._left is None else {self._left: 2})
        return [
            context
            for context, failures in allowed.items()
            if self._paces[context].is_known
            and self._failures[context] < failures
            and self._tries[context] < _MOST_TRIALS
        ]

    def _next_suspect(self, suspects: list[int]) -> int:
        """A detour also works in the world that has no need of it. So once one has, shorter ways get two chances."""
        suspects = sorted(suspects, key=lambda other: self._paces[other].on_trial)
        best = min(suspects, key=lambda other: self._failures[other] + min(self._failed_rescues[other], 1))
        has_worked = self._tries[best] > self._failures[best]
        return next(other for other in suspects if other == best or (has_worked and self._failures[other] < 2))

    def _shortcut(self, context: int, learners: Mapping[int, Learner]) -> int | None:
        """Now and then a context with a shorter route, which could return without getting in the learner's way.

        Until it is measured, a failed try is taken to cost half an episode.
        """
        length, paces = self._paces[context].typical, self._paces
        shorter = [
            other for other in learners if paces[other].is_known and paces[other].on_trial < paces[context].on_trial
        ]
        stays = [info.mean_stay for info in self._contexts.values() if info.mean_stay]
        if not (shorter and stays):
            return None
        info = self._contexts.get(context)
        stay = ((info.mean_stay if info else None) or sum(stays) / len(stays)) / length
        shorter = self._likeliest_first(context, shorter)
        other = shorter[self._shortcuts % len(shorter)]
        detours = self._detours[context, other]
        cost = max(fmean(detours) - length, _LEAST_COST * length) if detours else length / 2
        gain = paces[context].on_trial - paces[other].on_trial
        return other if self._since_shortcut >= episodes_between_tries(stay, cost, gain) else None

    def _helpers(self, context: int) -> list[int]:
        return [
            other
            for other, pace in self._paces.items()
            if (other != context or other in self._proven)
            and pace.is_known
            and self._failed_rescues[other] < _MOST_RESCUES
        ]

    def _rescuer(self, context: int, learners: Mapping[int, Learner]) -> int | None:
        """Who takes over an episode that has gone wrong."""
        if not (self._is_suspicious or self._suspects()):
            return None
        helpers = self._likeliest_first(context, [other for other in self._helpers(context) if other in learners])
        return min(helpers, key=lambda other: self._failed_rescues[other], default=None)

    def _likeliest_first(self, context: int, others: list[int]) -> list[int]:
        info = self._contexts.get(context)
        times = {successor.context: successor.times for successor in info.followed_by} if info else {}
        return sorted(others, key=lambda other: (-times.get(other, 0), self._paces[other].on_trial))

    # How it went

    def _end_own(self, attempt: Attempt, pace: Pace, *, finished: bool) -> None:
        self._attempt = None
        is_odd = not finished or attempt.steps > pace.long or pace.is_record(attempt)
        self._is_suspicious = self._is_armed and is_odd
        self._since_rehearsal, self._since_shortcut = self._since_rehearsal + 1, self._since_shortcut + 1
        if finished and attempt.is_whole:
            pace.note(attempt)

    def _end_trial(self, attempt: Attempt, trial: int, context: int, *, finished: bool) -> None:
        self._attempt = None
        finished = finished and not (attempt.is_whole and self._paces[trial].is_cut_short(attempt))
        if not finished and attempt.is_whole:
            self._failed_opener = trial
            self._proven.get(trial, deque()).rotate()
        if not attempt.is_whole:
            self._failed_rescues[trial] = 0 if finished else self._failed_rescues[trial] + 1
        elif trial == context:
            self._end_rehearsal(context, passed=finished)
            if finished:
                self._paces[context].note_rehearsal(attempt)
        elif trial in self._suspects():
            self._tries[trial] += 1
            self._failures[trial] += not finished
            self._failed_rescues[trial] = 0 if finished else self._failed_rescues[trial] + 1
        else:
            self._shortcuts, self._since_shortcut = self._shortcuts + 1, 0
            self._tries[trial] += 1
            pays = finished and attempt.steps <= self._paces[context].long and self._tries[trial] < _MOST_TRIALS
            self._again = trial if pays else None
            self._tries[trial] *= pays

    def _end_rehearsal(self, context: int, *, passed: bool) -> None:
        self._since_rehearsal, self._is_suspicious = 0, not passed
        self._failed_rehearsals = 0 if passed else self._failed_rehearsals + 1
        if passed:
            self._is_auditioning = self._understudy is not None  # it cannot have learned a changed world
            self._failed_rescues.clear()
        elif self._failed_rehearsals > _MOST_FAILURES:  # and still no alarm, so the copy is a poor one
            del self._proven[context]
            self._begin_stay()

    def _end_audition(self, context: int, *, passed: bool) -> None:
        """The detector takes auditions for the learner's own episodes, so a poor copy raises no alarm."""
        self._auditions += 1
        if passed and self._auditions < _AUDITIONS:
            return
        if passed and self._understudy:
            self._proven.setdefault(context, deque(maxlen=2)).appendleft(self._understudy)
        self._understudy, self._is_auditioning, self._auditions = None, False, 0

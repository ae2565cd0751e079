"""The model of continuous transitions, as the verdict logic sees it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scd.layout import Layout
from scd.limits import MAX_CONTEXTS
from scd.models.base import Floats, Model, Rules, State, Weighing
from scd.models.dynamics.context import CAPACITY, MEMORY, Context
from scd.models.dynamics.evidence import NEWS, NO_DETAILS, TRUSTED, Evidence, gather, replay
from scd.models.dynamics.history import History, link
from scd.models.dynamics.prediction import BIAS, FOLLOWED, Z
from scd.models.dynamics.regions import Difference, are_alike, difference, within
from scd.models.dynamics.rows import Rows
from scd.settings import Settings
from scd.steps import Batch
from scd.verdicts import Region

MOST_BYTES = 400_000_000
"""For all contexts together. Very wide streams therefore store fewer."""
MOST_BASES = 3
"""A partial change is sought against this many of the latest contexts."""


class DynamicsModel(Model):
    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._rows, self._states = Rows(layout), layout.state_width
        self._log_patience = math.log(settings.false_alarm_every)
        self._history = History(self._states, self._rows.inputs, len(self._rows.outputs))
        affordable = MOST_BYTES // (2 * CAPACITY * self._history.buffer[0].nbytes)
        # An alarm is weighed by the statistic that raised it, so the gate has little to add.
        self.rules = Rules(MEMORY, gate=0.2, contexts=min(MAX_CONTEXTS, affordable), first_review=12, review_growth=2.0)
        self._contexts = {0: Context(self._history)}
        self._number, self._active = 0, self._contexts[0]
        self._since = 0
        """The first step that the evidence rests on."""
        self._tend_at = self._active.next_check()
        self._score = np.zeros(1)
        self._watch_against(None)
        # These last only from one call of the verdict logic to its `activate`.
        self._alarmed = False
        self._dropped: Context | None = None
        self._differences: dict[int, Difference] = {}

    @property
    def armed(self) -> bool:
        return self._fit is not None

    def encode(self, batch: Batch) -> Floats:
        return self._rows.encode(batch)

    def watch(self, rows: Floats, start: int, stop: int, scores: Floats) -> int:
        while start < stop:
            count = min(stop - start, self._tend_at - self._history.steps)
            at = self._history.room(count)
            self._history.buffer[at : at + count] = rows[start : start + count]
            start += self._take(at, count, scores, start)
            if scores[start - 1] >= 1:
                break
        return start

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        at = self._history.room(1)
        row = self._history.buffer[at]
        if not self._rows.write(row, state, action, reward, next_state, terminated, truncated, probing):
            return None
        self._take(at, 1, self._score, 0)
        return self._score.item()

    def _take(self, at: int, count: int, scores: Floats, scored: int) -> int:
        """Take up to `count` rows that lie ready in the history's buffer, and return how many."""
        history, rows, states = self._history, self._history.buffer, self._states
        link(rows, at, at + count, history.first, states, history.inputs)
        if self._arrays:
            count = gather(rows, at, at + count, states, self._level, scores, scored, NO_DETAILS, 0, *self._arrays) - at
        else:
            scores[scored : scored + count] = 0
        history.steps = self._active.stop = history.steps + count
        if history.steps >= self._tend_at and (score := scores[scored + count - 1]) < 1:
            self._tend(score)
        return count

    def _tend(self, score: float) -> None:
        """Fit the active context again if it has enough to learn, unless that might hide a change."""
        context, evidence = self._active, self._evidence
        if evidence and not context.is_tentative:
            score = evidence.by_output().max() / self._level
        if (score < 0.5 or context.backlog >= MEMORY) and context.would_learn(evidence.counts[NEWS] if evidence else 0):
            context.absorb()
            self._follow_fit()
        elif context.backlog >= MEMORY + 512:
            context.pass_over(context.stop - MEMORY)
            if evidence:
                evidence.counts[NEWS] *= 0.8
        self._watch_against(self._evidence)
        self._tend_at = context.next_check()

    def _follow_fit(self) -> None:
        """Gather the evidence again from the steps that a new fit has not seen."""
        if (fit := self._active.fit) is not self._fit:
            self._since = max(self._since, self._active.waiting)
            rows = self._history.run(self._since, self._history.steps)
            self._watch_against(replay(fit, rows, self._states)[0] if fit else None)

    def _watch_against(self, evidence: Evidence | None) -> None:
        self._fit, self._evidence = self._active.fit, evidence
        self._arrays = ((*self._fit,), (*evidence,)) if self._fit and evidence else ()
        # The slack makes every challenger cautious, which pays for most of the price of their number.
        self._level = max(self._log_patience + 0.4 * evidence.price, evidence.price + 6) if evidence else math.inf
        self._level *= 3 if self._active.is_tentative else 1

    def place(self, earliest: int) -> int:
        assert self._fit and self._evidence
        self._alarmed, now = True, self._history.steps
        sums = np.append(self._evidence.sums, self._evidence.local_sums)
        for reach in (128, MEMORY):
            rows = self._history.run(max(earliest, self._since, now - reach), now)
            details = self._blank_details(rows)
            replay(self._fit, rows, self._states, details, int(np.argmax(sums.round(6))))
            totals = np.append(0, details[:, FOLLOWED, 0])
            if totals[-1] > 0.99 * sums.max():
                break
        return now - len(rows) + _onset(details, totals)

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        """Odds against a new context, which is taken to predict as well as any that the steps do not contradict."""
        known, partial = np.full(len(contexts), -3.0), np.full(len(contexts), -np.inf)
        replays = {}
        for index, number in enumerate(contexts):
            if fit := self._contexts[number].fit:
                # The first few steps may be from before the change, and must not count against a context that is back.
                rows = self._history.run(start + min((stop - start) // 8, 12) * (index > 0), stop)
                details = self._blank_details(rows) if index < MOST_BASES else NO_DETAILS
                evidence, sums = replay(fit, rows, self._states, details)
                known[index] = _support(evidence, sums)
                if len(details) and (against := evidence.by_output() - evidence.price).max() > 2:
                    replays[index] = rows, details, np.flatnonzero(against > min(4, against.max() / 2))
        self._differences = {}
        for index, (rows, details, changed) in replays.items() if known.max() < 0 else ():
            states, exemplars = rows[:, : self._states], self._contexts[contexts[index]].exemplars[:, : self._states]
            outputs = [self._rows.outputs[output] for output in changed]
            self._differences[contexts[index]] = found = difference(states, details[:, :, changed], exemplars, outputs)
            partial[index] = 0.0 if found.region else -np.inf
        return Weighing(known, partial, -8.0 if partial.max() == 0 else 0.0)

    def _blank_details(self, rows: Floats) -> Floats:
        return np.zeros((len(rows), NO_DETAILS.shape[1], len(self._rows.outputs)))

    def region(self, start: int, stop: int, base: int) -> Region | None:
        return (self._differences[base].region or None) if base in self._differences else None

    def same_region(self, one: Region, other: Region) -> bool:
        return are_alike(one, other)

    def stale(self, region: Region) -> Region:
        states = self._history.run(0, self._history.steps)[:, : self._states]
        return [box for box in region if not within([np.array([box["low"], box["high"]])], states).any()]

    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        """Nothing is inherited: what was not seen to be unchanged may differ, and a context is quickly relearned."""
        made, self._dropped = self._dropped, None
        if not (made and made.born == start and made.stop <= stop):  # else a review has upheld it: keep its fit
            made = Context(self._history, start)
        self._contexts[context] = made
        self.learn(context, made.stop, stop)
        made.is_patchy = any(found.is_patchy for found in self._differences.values())
        if base is not None:
            made.mark(self._differences[base].boxes)

    def learn(self, context: int, start: int, stop: int) -> None:
        learner = self._contexts[context]
        if learner.stop != start:
            learner.waiting = start
        learner.stop = stop
        if learner is not self._active and learner.would_learn(0):
            learner.absorb()

    def unlearn(self, context: int, start: int, stop: int) -> None:
        self._contexts[context].take_back(start)

    def drop(self, context: int) -> None:
        self._dropped = self._contexts.pop(context)

    def activate(self, context: int, *, afresh: bool) -> None:
        now, left = self._history.steps, self._active
        self._number, self._active = context, self._contexts[context]
        if left is not self._active and left in self._contexts.values() and left.backlog > left.fitted / 2:
            left.absorb()
        if afresh and self._active.stop != now:
            self._active.waiting = self._active.stop = now
        if afresh or self._alarmed:
            self._since = now
            self._watch_against(Evidence.against(self._active.fit) if self._active.fit else None)
        self._follow_fit()
        self._watch_against(self._evidence)
        self._tend_at = now + self._active.next_check() - self._active.stop
        self._alarmed, self._dropped, self._differences = False, None, {}

    @property
    def nbytes(self) -> int:
        return self._history.buffer.nbytes + sum(context.nbytes for context in self._contexts.values())

    def state(self) -> State:
        return {
            "symbols": list(self._rows.vocabulary.symbols),
            "history": self._history.state(),
            "contexts": {str(number): context.state() for number, context in self._contexts.items()},
            "evidence": self._evidence and {name: part.copy() for name, part in self._evidence._asdict().items()},
            "books": [self._number, self._since, self._tend_at, self._level if self._evidence else 0],
        }

    def restore(self, state: State) -> None:
        self._rows.restore(state["symbols"])
        self._history.restore(state["history"])
        self._contexts = {int(name): Context.restored(self._history, part) for name, part in state["contexts"].items()}
        self._number, self._since, self._tend_at, level = state["books"]
        self._active, parts = self._contexts[self._number], state["evidence"]
        self._watch_against(Evidence(**{name: np.array(part) for name, part in parts.items()}) if parts else None)
        self._level = level or math.inf


def _onset(details: Floats, totals: Floats) -> int:
    """The step at which a change began, given the sum that raised the alarm before each step and after the last.

    The sum may have left zero by chance. So a start that rose much slower, or far less starkly, is skipped.
    """
    first = int(np.flatnonzero(totals[:-1] == 0)[-1])
    rise, gains = totals[first:], np.diff(totals[first:])
    stark = ((np.abs(details[first:, Z]) - details[first:, BIAS]).max(axis=1) > 5) & (gains > 0)
    if gains[stark].sum() > 0.4 * rise[-1]:
        return first + int(np.argmax(stark))
    return first + int(np.argmin((rise - 0.3 * np.linspace(0, rise[-1], len(rise)))[:-1]))


def _support(evidence: Evidence, sums: Floats) -> float:
    """Log odds that a run came from a context rather than from a new one, given its replay."""
    against = evidence.by_output().max() - evidence.price
    # A clear contradiction fades slowly, since a change need not show everywhere.
    if (faded := np.max(sums - 0.05 * np.arange(len(sums))[::-1], initial=0) - evidence.price) > 4:
        against = max(against, faded)
    confirmation = min(0.3 * evidence.counts[TRUSTED], 16.0) * np.clip(1 - against / 4, 0, 1)
    return float(confirmation - 2 - max(against, 0.3 * against))

"""The model of continuous transitions, as the verdict logic sees it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scd.layout import Layout
from scd.models.base import Floats, Model, Rules, State, Weighing
from scd.models.dynamics.context import Context
from scd.models.dynamics.evidence import NEWS, NO_DETAILS, TRUSTED, Evidence, gather, replay
from scd.models.dynamics.history import History, link
from scd.models.dynamics.prediction import FOLLOWED
from scd.models.dynamics.regions import changed_boxes, are_alike
from scd.models.dynamics.rows import Rows
from scd.settings import Settings
from scd.steps import Batch
from scd.verdicts import Region


class Part(NamedTuple):
    region: Region
    boxes: Floats


MEMORY = 2048
MOST_BASES = 3
"""A partial change is sought against this many of the latest contexts."""


class DynamicsModel(Model):
    rules = Rules(memory=MEMORY, gate=0.2, first_review=12, review_growth=2.0)

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._rows = Rows(layout)
        self._states = layout.state_width
        self._log_patience = math.log(settings.false_alarm_every)
        self._history = History(self._states, self._rows.inputs, len(self._rows.outputs))
        self._contexts = {0: Context(self._history)}
        self._number, self._active = 0, self._contexts[0]
        self._since = 0
        """The first step that the evidence rests on."""
        self._tend_at = 8
        self._alarmed = False
        self._dropped: Context | None = None
        self._found: dict[int, Part] = {}
        self._score = np.zeros(1)
        self._watch_against(None)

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
        if not self._rows.write(
            self._history.buffer, at, state, action, reward, next_state, terminated, truncated, probing
        ):
            return None
        self._take(at, 1, self._score, 0)
        return self._score.item()

    def _take(self, at: int, count: int, scores: Floats, scored: int) -> int:
        history = self._history
        link(history.buffer, at, at + count, history.first, self._states, history.inputs)
        if self._arrays:
            stop = gather(
                history.buffer, at, at + count, self._states, self._level, scores, scored, NO_DETAILS, 0, *self._arrays
            )
            count = stop - at
        else:
            scores[scored : scored + count] = 0
        history.steps = self._active.stop = history.steps + count
        if history.steps >= self._tend_at and scores[scored + count - 1] < 1:
            self._tend()
        return count

    def _tend(self) -> None:
        """Fit the active context again if it has enough to learn, unless that might hide a change."""
        context, evidence = self._active, self._evidence
        waiting = context.stop - context.waiting
        news = evidence.counts[NEWS] if evidence else 0
        if evidence and evidence.by_output().max() > 0.5 * self._level and waiting < MEMORY:
            pass
        elif context.has_outgrown_fit() or (news >= min(32 + context.taught / 100, 200) and waiting >= 2 * context.lag):
            context.absorb()
            self._follow_fit()
        elif waiting >= MEMORY + 512:
            context.pass_over(context.stop - MEMORY)
            if evidence:
                evidence.counts[NEWS] *= 0.8
        self._schedule()

    def _schedule(self) -> None:
        context = self._active
        gap = min(max((context.taught + context.stop - context.waiting) // 6, 8), 256)
        self._tend_at = context.stop + gap

    def _follow_fit(self) -> None:
        """Gather the evidence again from the steps that a new fit has not seen."""
        if (fit := self._active.fit) is not self._fit:
            self._since = max(self._since, self._active.waiting)
            self._watch_against(
                fit and replay(fit, self._history.run(self._since, self._history.steps), self._states)[0]
            )

    def _watch_against(self, evidence: Evidence | None) -> None:
        self._fit, self._evidence = self._active.fit, evidence
        self._arrays = ((*self._fit,), (*evidence,)) if self._fit and evidence else ()
        self._level = max(self._log_patience + 0.4 * evidence.price, evidence.price + 6) if evidence else math.inf

    def place(self, earliest: int) -> int:
        assert self._fit and self._evidence
        now = self._history.steps
        sums = np.append(self._evidence.sums, self._evidence.local_sums)
        for reach in (128, MEMORY):
            rows = self._history.run(max(earliest, self._since, now - reach), now)
            details = np.zeros((len(rows), 4, len(self._rows.outputs)))
            replay(self._fit, rows, self._states, details, int(np.argmax(sums.round(6))))
            totals = np.append(0, details[:, FOLLOWED, 0])
            if totals[-1] > 0.99 * sums.max():
                break
        # The sum may have left zero by chance, before the change: skip a start that rose much slower than the rest.
        totals = totals[np.flatnonzero(totals[:-1] == 0)[-1] :]
        lagging = totals - 0.3 * np.linspace(0, totals[-1], len(totals))
        self._alarmed = True
        return now - len(totals) + 1 + int(np.argmin(lagging[:-1]))

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        """Bayes factors against a new context, which is taken to predict as well as any that is not contradicted."""
        rows = self._history.run(start, stop)
        known, partial = np.full(len(contexts), -3.0), np.full(len(contexts), -np.inf)
        self._found = {}
        for index, number in enumerate(contexts):
            if (fit := self._contexts[number].fit) is not None:
                evidence, sums = replay(fit, rows, self._states)
                against = evidence.by_output().max() - evidence.price
                if (faded := np.max(sums - 0.05 * np.arange(len(rows))[::-1], initial=0) - evidence.price) > 4:
                    against = max(against, faded)
                confirmation = min(0.3 * evidence.counts[TRUSTED], 16.0) * np.clip(1 - against / 4, 0, 1)
                known[index] = confirmation - 2 - max(against, 0.3 * against)
        if known.max() < 0:
            for index, number in enumerate(contexts[:MOST_BASES]):
                if known[index] < -6 and (part := self._part(rows, number)):
                    self._found[number], partial[index] = part, 0.0
        return Weighing(known, partial, -8.0 if self._found else 0.0)

    def _part(self, rows: Floats, base: int) -> Part | None:
        context = self._contexts[base]
        assert context.fit
        details = np.zeros((len(rows), 4, len(self._rows.outputs)))
        evidence, _ = replay(context.fit, rows, self._states, details)
        against = evidence.by_output() - evidence.price
        if against.max() < 2:
            return None
        changed = np.flatnonzero(against > min(4, against.max() / 2))
        states, exemplars = rows[:, : self._states], context.exemplars[:, : self._states]
        boxes = changed_boxes(states, details[:, :, changed], exemplars)
        if boxes is None and changed[0] < self._states:
            return None
        seen = np.vstack([states, exemplars])
        bounds = np.array([seen.min(axis=0), seen.max(axis=0)])
        outputs = [self._rows.outputs[output] for output in changed]
        clipped = [np.clip(box, *bounds).tolist() for box in boxes or [bounds]]
        region = [{"low": low, "high": high, "outputs": outputs} for low, high in clipped]
        return Part(region, np.reshape(boxes or [], (-1, *bounds.shape)))

    def region(self, start: int, stop: int, base: int) -> Region | None:
        return self._found[base].region if base in self._found else None

    def same_region(self, one: Region, other: Region) -> bool:
        return are_alike(one, other)

    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        """Nothing is inherited: what was not seen to be unchanged may differ, and a context is quickly relearned."""
        dropped, self._dropped = self._dropped, None
        if dropped and dropped.born == start and dropped.stop <= stop:
            # A review has upheld the context, which need not be fitted all over again.
            self._contexts[context] = dropped
            self.learn(context, dropped.stop, stop)
        else:
            self._contexts[context] = Context(self._history, start)
            self.learn(context, start, stop)
        if base is not None:
            self._contexts[context].mark(self._found[base].boxes)

    def learn(self, context: int, start: int, stop: int) -> None:
        learner = self._contexts[context]
        if learner.stop != start:
            learner.waiting = start
        learner.stop = stop
        if learner is not self._active and learner.has_outgrown_fit():
            learner.absorb()

    def unlearn(self, context: int, start: int, stop: int) -> None:
        self._contexts[context].take_back(start)

    def drop(self, context: int) -> None:
        self._dropped = self._contexts.pop(context)

    def activate(self, context: int, *, afresh: bool) -> None:
        now, left = self._history.steps, self._active
        self._number, self._active = context, self._contexts[context]
        if left is not self._active and left in self._contexts.values() and left.stop - left.waiting > left.fitted / 2:
            left.absorb()
        if afresh and self._active.stop != now:
            self._active.waiting = self._active.stop = now
        if afresh or self._alarmed:
            self._since = now
            self._watch_against(self._active.fit and Evidence.against(self._active.fit))
        self._follow_fit()
        self._alarmed, self._dropped = False, None
        self._schedule()

    @property
    def nbytes(self) -> int:
        return self._history.buffer.nbytes + sum(context.nbytes for context in self._contexts.values())

    def state(self) -> State:
        return {
            "symbols": self._rows.vocabulary.symbols,
            "history": self._history.state(),
            "contexts": {str(number): context.state() for number, context in self._contexts.items()},
            "evidence": self._evidence and {name: part.copy() for name, part in self._evidence._asdict().items()},
            "books": [self._number, self._since, self._tend_at],
        }

    def restore(self, state: State) -> None:
        self._rows.restore(state["symbols"])
        self._history.restore(state["history"])
        self._contexts = {int(name): Context.restored(self._history, part) for name, part in state["contexts"].items()}
        self._number, self._since, self._tend_at = state["books"]
        self._active = self._contexts[self._number]
        parts = state["evidence"]
        self._watch_against(Evidence(**{name: np.array(part) for name, part in parts.items()}) if parts else None)

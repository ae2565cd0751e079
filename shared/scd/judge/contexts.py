"""The stored contexts: for each its sample of steps, its record, and what the model has learned of it."""

import math
from collections import Counter

from scd.arrays import Floats
from scd.evidence.log import SCORE, Log
from scd.evidence.record import Record
from scd.evidence.samples import Sample
from scd.evidence.weighing import weighed
from scd.models.base import Difference, Evidence, Model, Past
from scd.saving.snapshot import kept
from scd.verdicts import Effect

_LAG = 64  # the latest steps teach no fit, since a change among them may not have shown yet
_SUSPICIOUS = 0.35  # the score from which no step of the excursion under way does


@kept
class Contexts:
    """Steps are counted from the stream's first. Between calls of the judge, each belongs to one context."""

    def __init__(self, model: Model, log: Log, false_alarm_every: int) -> None:
        self.model, self.log = model, log
        self.stored = {0: self._empty(Record(model.signals, false_alarm_every))}
        """The most recently active last."""
        self.active, self.record = 0, self.stored[0].record
        self.follows: Counter[tuple[int, int]] = Counter()
        """How often the stream went from one context to another."""
        self.due = 1
        """When the active context is next studied."""
        self._sampled = 0
        self.activate(0)

    def _empty(self, record: Record) -> Past:
        return Past(Sample(self.model.keeping, self.log.rows.shape[1]), record)

    @property
    def nbytes(self) -> int:
        return sum(context.sample.nbytes + context.record.banks.nbytes for context in self.stored.values())

    def catch_up(self) -> None:
        """Add the steps watched lately to the active context's sample. All other methods expect that this is done."""
        if self._sampled < self.log.now:
            self._sample(self.active, max(self._sampled, self.log.first), self.log.now)
            self._sampled = self.log.now

    def skip_to(self, step: int) -> None:
        """Go on at another step, as a stream does that is rebuilt from a part of its steps."""
        self.catch_up()
        self.due += step - self.log.now
        self.log.restart(step)
        self._sampled = step

    def _sample(self, context: int, start: int, stop: int) -> None:
        self.stored[context].sample.extend(self.log.run(start, stop))
        self.stored[context].steps += stop - start

    def give(self, context: int, start: int, stop: int) -> None:
        log = self.log
        self.model.learn(context, log.rows, start - log.first, stop - log.first)
        self._sample(context, start, stop)

    def take_back(self, context: int, start: int, stop: int) -> None:
        """The latest steps that a context was given."""
        log, stored = self.log, self.stored[context]
        self.model.unlearn(context, log.rows, start - log.first, stop - log.first)
        stored.sample.cut(start)
        stored.steps -= stop - start
        self.model.study(context, self.stored, start)

    def study_active(self) -> bool:
        """Returns whether the model has come to see all contexts anew."""
        log, steps = self.log, self.stored[self.active].steps
        lag = min(_LAG, steps // 4)
        if log.now > log.first and log.rows[log.now - 1 - log.first, SCORE] > _SUSPICIOUS:
            lag = max(lag, min(self.record.loudest().lasted, steps // 2))
        is_anew = self.model.rethink(self.stored, log.now - lag)
        self.due = log.now + self.model.study(self.active, self.stored, log.now - lag)
        return is_anew

    def create(self, context: int, previous: int, base: int | None, difference: Difference) -> None:
        """If the context is stored already, it starts again, with the record that it has."""
        like = previous if base is None else base
        if again := self.stored.get(context):
            self.model.drop(context, None)
        self.stored[context] = self._empty(again.record if again else self.stored[like].record.heir())
        if base is not None and self.model.inherits:
            self.stored[context].inherited = self.stored[base].experience
        self.model.create(context, like, None if base is None else difference)

    def drop(self, context: int, heir: int | None = None) -> None:
        dropped = self.stored.pop(context)
        self.model.drop(context, heir)
        self.follows = Counter({pair: count for pair, count in self.follows.items() if context not in pair})
        if heir is not None:
            merged = self.stored[heir]
            merged.record = dropped.record if dropped.steps > merged.steps else merged.record
            merged.sample.merge(dropped.sample)
            merged.steps += dropped.steps

    def log_prior(self, previous: int, context: int) -> float:
        """Up to a constant: the more often a context has come, above all after this one, the likelier it is."""
        visits = sum(count for (_, following), count in self.follows.items() if following == context)
        return math.log(0.5 + 0.5 * (visits + (context == 0)) + self.follows[previous, context])

    def activate(self, context: int) -> None:
        self.stored[context] = stored = self.stored.pop(context)
        stored.record.learn_from(self.record)
        self.active, self.record, self._sampled = context, stored.record, self.log.now
        others = [other for other in reversed(self.stored) if other != context]
        self.model.activate(context, sorted(others, key=lambda other: -self.follows[context, other]), stored)
        self.due = self.log.now + self.model.study(context, self.stored, self.log.now)
        self.record.restart()

    def rehearse(self, start: int, stop: int, most_alarms: float) -> None:
        """Enter the active context's steps from `start` on in its record, and dismiss their alarms before `stop`."""
        log = self.log
        self.record.note_false_alarm()
        start = max(start, log.now - log.memory, log.first)
        signals = self.model.predict(log.rows, start - log.first, log.now - log.first)
        rows, taken = log.run(start, log.now).copy(), 0
        while taken < len(rows):
            taken = self.record.take(signals[taken:], rows, taken)
            if start + taken <= stop and rows[taken - 1, SCORE] >= 1:
                if (most_alarms := most_alarms - 1) < 0:
                    self.record.restart()
                    return
                self.record.dismiss()

    def weigh(self, context: int, start: int, stop: int) -> Evidence:
        log = self.log
        return self.weigh_rows(context, log.rows, start - log.first, stop - log.first)

    def effects(self, context: int, start: int, stop: int) -> list[Effect]:
        log = self.log
        return self.model.effects(context, self.stored[context], log.rows, start - log.first, stop - log.first)

    def weigh_rows(self, context: int, rows: Floats, start: int, stop: int) -> Evidence:
        return weighed(self.model.replay(context, rows, start, stop), self.stored[context].record, self.record)

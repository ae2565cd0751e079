"""A stream that has begun. Each step is encoded, logged, predicted by the model, and heard by the judge if need be."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan
from typing import Any

from numpy.typing import NDArray

from scd.aftermath import Aftermath
from scd.evidence.curve import Curve
from scd.evidence.log import FLAGS, SCORE, Log
from scd.judge.contexts import Contexts
from scd.judge.judge import Judge
from scd.models.base import Model
from scd.saving.snapshot import kept
from scd.settings import Settings
from scd.steps import Batch
from scd.steps.clock import Clock
from scd.steps.encoding import Encoder
from scd.steps.layout import Layout
from scd.steps.times import moment_of


@kept
class Stream:
    def __init__(self, layout: Layout, settings: Settings, model: type[Model]) -> None:
        self.encoder = Encoder(layout)
        self.model = model(self.encoder, settings)
        self.log = Log(self.encoder.row_width + self.model.notes, self.model.memory)
        self.contexts = Contexts(self.model, self.log, settings.false_alarm_every)
        self.judge = Judge(self.contexts, settings.false_alarm_every)
        self.aftermath = Aftermath(self.contexts)
        self._curve, self._clock = Curve(), Clock()
        self.score = 0.0

    @property
    def nbytes(self) -> int:
        held = self.log.rows.nbytes + self._clock.nbytes + self.contexts.nbytes + self.model.nbytes
        return 20_000 + 500 * len(self.judge.events) + 150 * len(self.encoder.vocabulary) + held

    @property
    def curve(self) -> Curve:
        self.extend_curve()
        return self._curve

    def extend_curve(self) -> None:
        """By the scores that only the log holds so far."""
        curve, log = self._curve, self.log
        if curve.steps < log.now:
            curve.skip_to(start := max(curve.steps, log.first))
            curve.extend(log.run(start, log.now)[:, SCORE])

    def take(self, batch: Batch) -> None:
        (flags, columns), log, judge, taken = self.encoder.encode(batch), self.log, self.judge, 0
        while taken < len(batch):
            taken += (count := self.write(flags, columns, taken))
            if batch.times is not None and batch.zones is not None:
                moments = self._clock.ahead(log)[:count]
                moments[:, 0], moments[:, 1] = batch.times[taken - count : taken], batch.zones[taken - count : taken]
            stop = log.now + count
            while log.now < stop:
                self.watch(min(stop, judge.due))
                if self.score >= 1 or log.now >= judge.due:
                    self.attend()

    def attend(self) -> None:
        """Have the judge act on the step that was taken last, and put the times on its events."""
        events, text_at = self.judge.events, self._clock.text_at
        earlier = len(events)
        self.judge.attend(self.score)
        events[earlier:] = [
            replace(event, time=text_at(event.at), changed_time=text_at(event.changed_at)) for event in events[earlier:]
        ]
        self.aftermath.follow(events[earlier:], self.judge.due)

    def write(self, flags: NDArray[Any], columns: Sequence[NDArray[Any]], start: int) -> int:
        """As `Log.write`. Steps that it pushes out of the log are in the curve and a sample first."""
        if self.log.now == self.log.end:
            self.contexts.catch_up()
            self.extend_curve()
            self.log.memory = self.model.memory
            self.log.make_room(len(flags) - start)
        return self.log.write(flags, columns, start)

    def take_known(self, step: tuple[Any, ...], flags: int, time: Any) -> bool:
        """Take one step without the cost of a batch, if nothing in it needs checking. See `Encoder.copy_known`."""
        log, encoder = self.log, self.encoder
        now, cells = log.now, log.cells
        index = now - log.first
        row = index * log.width
        if now == log.end or not encoder.copy_known(step, cells, row):
            return False
        on_clock = nan
        if time is not None:
            self._clock.ahead(log)[0] = seconds, zone = moment_of(time)
            on_clock = seconds + (zone if zone == zone else 0)
        if encoder.clock is not None:
            cells[row + encoder.clock] = on_clock  # type: ignore[call-overload]
        if flags:
            cells[row + FLAGS] = flags
        self.model.watch(log.rows, index, index + 1, self.contexts.record)
        log.now, self.score = now + 1, cells[row + SCORE]
        return True

    def watch(self, stop: int) -> None:
        """Take the written steps before `stop`, or fewer: the first alarm is the last."""
        log = self.log
        taken = self.model.watch(log.rows, log.now - log.first, stop - log.first, self.contexts.record)
        log.now, self.score = log.first + taken, log.rows.item(taken - 1, SCORE)

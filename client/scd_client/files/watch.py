"""One stream of a source, and the detector that it feeds."""

import os
import pickle
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import IO, TYPE_CHECKING

import numpy as np

from scd.errors import ScdError
from scd.judge.history import spans
from scd.steps import VALUES
from scd.steps.layout import Layout
from scd.verdicts import Event, Report
from scd_client.files.column import Cells, as_text
from scd_client.files.options import SAMPLE_ROWS
from scd_client.files.plan import Plan
from scd_client.files.rows import Rows
from scd_client.files.steps import batch_of
from scd_client.files.survey import Survey

if TYPE_CHECKING:
    from scd_client.files.plot import Trace
    from scd_client.gym.feed import AnyDetector

_LABELS_KEPT = 100_000
"""How far back a change may be placed and still get its label."""


class Watch:
    plan: Plan
    detector: "AnyDetector | None" = None
    """With none, the rows are only checked."""
    trace: "Trace | None" = None
    has_begun = is_upset = False

    def __init__(self, group: str | None, survey: Survey, spool: IO[bytes], equip: Callable[["Watch"], None]) -> None:
        self.group, self._survey, self._spool, self._equip = group, survey, spool, equip
        self.events: list[Event] = []
        self.labels: dict[int, str] = {}
        """For the steps that events name."""
        self._recent: deque[tuple[int, list[Cells]]] = deque()
        self._waiting: list[int] = []
        self._layout: Layout | None = None

    def take(self, rows: Rows) -> None:
        """Rows wait in the spool until they are enough for a plan, or for the end if their times fall."""
        self._survey.add(rows)
        if self._survey.rows >= SAMPLE_ROWS and not self._review():
            return
        if self.has_begun and not self.plan.is_reversed:
            self._feed_waiting()
            self._feed(rows)
        else:
            self._waiting.append(self._spool.seek(0, os.SEEK_END))
            pickle.dump(rows, self._spool)

    def finish(self) -> None:
        self._survey.close()
        if self._review():
            self._feed_waiting()

    def outcome(self) -> tuple[Report, int]:
        """The report with all these rows' events, and how many of their changes stand."""
        assert self.detector is not None
        report, own = self.detector.report(), {event.id for event in self.events}
        if self.events:
            report.verdict, report.events = self.events[-1].verdict, self.events
        return report, sum(span.event.id in own for span in spans(self.detector.events(), 0) if span.event)

    def measured_events(self) -> list[Event]:
        """With the effects that the steps after each have shown."""
        assert self.detector is not None
        measured = defaultdict(list)
        for info in self.detector.contexts() if self.plan.is_table else ():
            for effect in info.effects:
                measured[effect["event"]].append(effect)
        return [replace(event, effects=measured.get(event.id, event.effects)) for event in self.events]

    def _review(self) -> bool:
        """Whether the plan still holds. Live input keeps its first, unless symbols prove to be measurements."""
        if not self.has_begun:
            self.plan, self.has_begun = self._survey.plan(), True
            self._equip(self)
        elif self._survey.reader.source.is_live:
            with suppress(ScdError):
                old, new = self.plan, self._survey.plan()
                numbers = {place for role in VALUES for place in old.roles.get(role, [])} - old.texts - new.texts
                self.is_upset = bool(numbers) and (old.kind, new.kind) == ("discrete", "continuous")
                late = {role: places for role, places in new.roles.items() if role not in (*VALUES, "times")}
                self.plan = replace(old, roles=late | old.roles, texts=old.texts | new.texts, titles=new.titles)
        else:
            old, self.plan = self.plan, self._survey.plan()
            self.is_upset |= old != self.plan
        return not self.is_upset

    def _feed_waiting(self) -> None:
        while self._waiting:
            self._spool.seek(self._waiting.pop(-1 if self.plan.is_reversed else 0))
            rows = pickle.load(self._spool)
            self._feed(rows.take(np.arange(len(rows.columns[0].rows))[::-1]) if self.plan.is_reversed else rows)

    def _feed(self, rows: Rows) -> None:
        with batch_of(rows, self.plan, as_written=self._survey.reader.reading.kind == "discrete") as batch:
            if self.detector is None:
                self._layout = self._layout or Layout.of(batch, self.plan.kind)
                self._layout = self._layout.after(self._layout.conform(batch))
                return
            report = self.detector.feed(batch)
        self.events += report.events
        if self.trace is not None:
            self.trace.add(report.steps - len(batch), batch)
        if self.plan.label:
            self._label(report.steps - len(batch), rows, report.events)

    def _label(self, first: int, rows: Rows, events: list[Event]) -> None:
        self._recent.append((first, [rows.columns[p].cells for p in self.plan.label if p < len(rows.columns)]))
        while len(self._recent) > 1 and self._recent[1][0] <= first - _LABELS_KEPT:
            self._recent.popleft()
        for step in {step for event in events for step in (event.at, event.changed_at)}:
            start, columns = next((entry for entry in reversed(self._recent) if entry[0] <= step), (0, []))
            texts = (as_text(cells.slice(step - start, 1))[0].as_py() or "" for cells in columns)
            self.labels[step] = " ".join(map(str.strip, texts))

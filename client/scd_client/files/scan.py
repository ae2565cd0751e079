"""Feeds a source to a detector, chunk by chunk."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from scd.errors import InvalidInput, ScdError
from scd.settings import Kind
from scd.steps import Batch
from scd.steps.layout import Layout
from scd.verdicts import Event, Report
from scd_client.files.cells import Mark, Numbers
from scd_client.files.chunks import Cells, Chunk, as_list
from scd_client.files.formats import open_table
from scd_client.files.plan import make_plan, meaning
from scd_client.files.source import Source
from scd_client.files.values import BatchReader, NotSymbols

if TYPE_CHECKING:
    from scd_client.gym.feed import AnyDetector

_LABELS_KEPT = 100_000
"""How far back a change may be placed and still get its label."""


@dataclass(frozen=True)
class Reading:
    """The options that say how to read a source."""

    columns: Mapping[str, str] = field(default_factory=dict)
    kind: Kind | None = None
    delimiter: str | None = None
    decimal: Mark | None = None


class Scan:
    """One pass over a source. `NotSymbols` ends it where a pass of the continuous kind is called for."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source = source
        with self._naming_source():
            glossary = partial(meaning, chosen=reading.columns)
            table = open_table(source, reading.delimiter, reading.decimal, glossary)
            plan = make_plan(table, reading.columns)
            self._reader = BatchReader(table, plan, reading.kind, Numbers(reading.decimal))
        self._chunks, self._label_column = table.chunks, plan.label
        self.kind = self._reader.kind
        self.watched = {role: list(map(table.title, columns)) for role, columns in self._reader.roles.items()}
        used = {plan.label, *(column for columns in self._reader.roles.values() for column in columns)}
        self.ignored = [name for column, name in enumerate(table.names or ()) if name and column not in used]
        self.has_labels = plan.label is not None
        self.detector: AnyDetector | None = None
        self.labels: dict[int, str] = {}
        """For the steps that events name."""
        self.events: list[Event] = []
        self._recent: deque[tuple[int, Cells]] = deque()

    def check(self) -> None:
        """Read to the end, and feed nothing."""
        layout = None
        for chunk, batch in self.batches():
            layout = layout or Layout.of(batch, self.kind)
            with self._naming_cell(chunk):
                layout.conform(batch)

    def run(self, open_detector: Callable[[Kind], "AnyDetector"], hear: Callable[[Report], None]) -> None:
        for chunk, batch in self.batches():
            detector = self.detector = self.detector or open_detector(self.kind)
            with self._naming_cell(chunk):
                report = detector.feed(batch)
            self._label(chunk, report)
            self.events += report.events
            hear(report)
        if self.detector is None:
            raise ScdError(f"{self._source.name}: holds no steps")

    def batches(self) -> Iterator[tuple[Chunk, Batch]]:
        with self._naming_source():
            for chunk in self._chunks:
                yield chunk, self._reader.read(chunk)

    def _label(self, chunk: Chunk, report: Report) -> None:
        if self._label_column is None:
            return
        first = report.steps - len(chunk.rows)
        self._recent.append((first, chunk.columns[self._label_column]))
        while len(self._recent) > 1 and self._recent[1][0] <= first - _LABELS_KEPT:
            self._recent.popleft()
        for step in {step for event in report.events for step in (event.at, event.changed_at)}:
            start, cells = next((entry for entry in reversed(self._recent) if entry[0] <= step), (0, None))
            for label in [] if cells is None else as_list(cells[step - start : step - start + 1]):
                self.labels[step] = "" if label is None else str(label).strip()

    @contextmanager
    def _naming_cell(self, chunk: Chunk) -> Iterator[None]:
        try:
            yield
        except InvalidInput as error:
            raise ScdError(f"{self._source.name}: {self._reader.locate(error, chunk)}") from None

    @contextmanager
    def _naming_source(self) -> Iterator[None]:
        try:
            yield
        except (ScdError, OSError, pa.ArrowException) as error:
            kind = NotSymbols if isinstance(error, NotSymbols) else ScdError
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise kind(f"{self._source.name}: {cause}") from None

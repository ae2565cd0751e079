"""Brings a stream back from its stored steps and events. A replay obeys the events, and never adds one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from scd.detector import Detector
from scd.errors import InvalidInput
from scd.models.base import State
from scd.saving import archive
from scd.saving.lasting import layout_of
from scd.settings import Settings
from scd.steps import Batch
from scd.steps.layout import Layout
from scd.verdicts import Event

BatchesFrom = Callable[[int], Iterable[Batch]]


def recover(
    settings: Settings,
    events: Sequence[Event],
    batches_from: BatchesFrom,
    snapshot: bytes | None = None,
    base: bytes | None = None,
) -> Detector:
    """The detector as it stood after the last stored batch.

    `batches_from(step)` yields the stored batches from that boundary on. `snapshot` only shortens the replay, and is
    ignored unless this version wrote it. `base` stands for the steps that were trimmed away.
    """
    trimmed, trimmed_memory = archive.unpack(base) if base else ({}, None)
    starts = [(trimmed, trimmed_memory)]
    if snapshot:
        with suppress(InvalidInput):
            starts.append(archive.unpack(snapshot))
    readable = [(record, memory) for record, memory in starts if memory is not None]
    record, memory = max(readable, key=lambda start: start[0].get("steps", 0), default=({}, None))
    if record.get("steps", 0) >= trimmed.get("steps", 0):
        detector = Detector.from_parts(record, memory) if record else Detector.from_settings(settings)
        if _replays_alike(detector, events, batches_from):
            return detector
    return _rebuilt(settings, events, batches_from, trimmed)


def _replays_alike(detector: Detector, events: Sequence[Event], batches_from: BatchesFrom) -> bool:
    for batch in batches_from(detector.steps):
        for event in detector.feed(batch).events:
            if event.id > len(events) or event != events[event.id - 1]:
                return False
    return len(detector.events()) == len(events)


def _rebuilt(settings: Settings, events: Sequence[Event], batches_from: BatchesFrom, trimmed: State) -> Detector:
    batches, detector = iter(batches_from(trimmed.get("steps", 0))), Detector.from_settings(settings)
    if "layout" in trimmed:
        detector.rebuild(layout_of(trimmed), events, trimmed, batches)
    else:
        first = next(filter(len, batches))
        detector.rebuild(Layout.of(first, settings.kind), events, {}, chain([first], batches))
    return detector

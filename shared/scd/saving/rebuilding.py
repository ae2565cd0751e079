"""Teaches a new stream the contexts of a record, and the steps that came after it. Events have the last word."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.evidence.log import DATA, FLAGS, STEP
from scd.judge.history import spans, stored_contexts, successions
from scd.judge.naming import NO_DIFFERENCE
from scd.models.base import NEVER, State
from scd.steps import Batch
from scd.steps.vocabulary import Vocabulary
from scd.stream import Stream
from scd.verdicts import Event


def rebuild(stream: Stream, events: Sequence[Event], record: State, batches: Iterable[Batch]) -> None:
    """`record` may be empty."""
    contexts, judge, steps = stream.contexts, stream.judge, record.get("steps", 0)
    stored = sorted(stored_contexts(events, NEVER), key=lambda info: info.last_seen)
    for info in stored:
        if info.id:
            contexts.create(info.id, 0, None, NO_DIFFERENCE)
    if all(info.id for info in stored):
        contexts.activate(stored[0].id)
        contexts.drop(0)
    if steps:
        _teach_record(stream, record)
    _teach_batches(stream, events, batches)
    contexts.catch_up()
    contexts.follows = successions(events)
    for info in stored:
        contexts.stored[info.id] = contexts.stored.pop(info.id)
    contexts.activate(stored[-1].id)
    judge.events, judge.next_context = list(events), 1 + max((event.context for event in events), default=0)
    judge.since, judge.due, stream.score = stream.log.now - 1, contexts.due, 0.0


def _teach_record(stream: Stream, record: State) -> None:
    contexts, width = stream.contexts, stream.encoder.row_width
    stream.encoder.vocabulary = Vocabulary(record["symbols"])
    stream.curve.skip_to(record["steps"])  # the record has its own
    with stream.model.adopting(record["counts"], contexts.stored):
        for context in record["contexts"]:
            rows = np.concatenate(context["rows"])
            rows = np.pad(rows, [(0, 0), (0, max(0, DATA + width - rows.shape[1]))], constant_values=np.nan)
            if context["id"] in contexts.stored and len(rows):
                for run in np.split(rows, np.flatnonzero(np.diff(rows[:, STEP]) != 1) + 1):
                    _go_to(stream, int(run[0, STEP]))
                    _teach(stream, context["id"], run[:, FLAGS], [run[:, DATA : DATA + width]], 0, len(run))
        _go_to(stream, record["steps"])
    stream.curve.__setstate__(record["curve"])


def _go_to(stream: Stream, step: int) -> None:
    """A step that follows the last keeps its past, such as its place in the episode."""
    if step != stream.log.now:
        stream.contexts.skip_to(step)


def _teach_batches(stream: Stream, events: Sequence[Event], batches: Iterable[Batch]) -> None:
    contexts, log, pending = stream.contexts, stream.log, spans(events, NEVER)
    span = next(pending)
    for batch in filter(len, batches):
        flags, columns = stream.encoder.encode(batch)
        first = log.now
        while log.now < first + len(batch):
            while span.stop <= log.now:
                span = next(pending)
            stop = min(span.stop, first + len(batch))
            if span.context in contexts.stored:
                _teach(stream, span.context, flags, columns, log.now - first, stop - first)
            else:
                stream.extend_curve()
                contexts.skip_to(stop)


def _teach(
    stream: Stream, context: int, flags: NDArray[Any], columns: list[NDArray[Any]], start: int, stop: int
) -> None:
    """Watch steps as a context's own, whatever their scores."""
    contexts, log = stream.contexts, stream.log
    if context != contexts.active:
        contexts.catch_up()
        contexts.activate(context)
    while start < stop:
        start += (count := stream.write(flags[:stop], columns, start))
        written = log.now + count
        while log.now < written:
            stream.watch(min(written, max(contexts.due, log.now + 1)))
            if stream.score >= 1:
                contexts.record.dismiss()
            if log.now >= contexts.due:
                contexts.catch_up()
                contexts.study_active()

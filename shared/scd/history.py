"""What a stream's events say about its past."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from scd.verdicts import ContextInfo, Event, Verdict


class Span(NamedTuple):
    start: int
    stop: int
    context: int
    event: Event | None


def spans(events: Sequence[Event], steps: int) -> Iterator[Span]:
    """Which context each step belongs to, going by the last word on each change."""
    revised = {event.revises for event in events}
    start, context, cause = 0, 0, None
    for event in events:
        if event.id not in revised and event.verdict is not Verdict.NO_CHANGE:
            yield Span(start, event.changed_at, context, cause)
            start, context, cause = event.changed_at, event.context, event
    yield Span(start, steps, context, cause)


def stored_contexts(events: Sequence[Event], steps: int) -> list[ContextInfo]:
    """Those not retired, by number."""
    found: dict[int, ContextInfo] = {}
    for start, stop, context, event in spans(events, steps):
        first = ContextInfo(
            context, False, start, start, 0, 0, event.base if event else None, event.region if event else []
        )
        info = found.get(context, first)
        last_seen = max(start, stop - 1)
        found[context] = replace(
            info, active=stop == steps, last_seen=last_seen, steps=info.steps + stop - start, visits=info.visits + 1
        )
    retired = {context for event in events for context in event.retired}
    return [found[context] for context in sorted(found.keys() - retired)]

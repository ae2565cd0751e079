"""What a stream's events say about its past."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from scd.verdicts import ContextInfo, Event, Successor, Verdict


class Span(NamedTuple):
    start: int
    stop: int
    context: int
    event: Event | None


def spans(events: Sequence[Event], steps: int) -> Iterator[Span]:
    """Which context each step belongs to, going by the last word on each change, and by merges."""
    revised = {event.revises for event in events}
    heirs: dict[int, int] = {}
    for event in reversed(events):
        if event.is_merge:
            heirs |= dict.fromkeys(event.retired, heirs.get(event.context, event.context))
    start, context, cause = 0, 0, None
    for event in events:
        coming = heirs.get(event.context, event.context)
        if event.id not in revised and event.verdict is not Verdict.NO_CHANGE and coming != context:
            yield Span(start, event.changed_at, context, cause)
            start, context, cause = event.changed_at, coming, event
    yield Span(start, steps, context, cause)


def successions(events: Sequence[Event]) -> Counter[tuple[int, int]]:
    """How often the stream went from one stored context to another."""
    retired = {context for event in events for context in event.retired}
    pairs = pairwise(span.context for span in spans(events, 0))
    return Counter(pair for pair in pairs if retired.isdisjoint(pair))


def stored_contexts(events: Sequence[Event], steps: int) -> list[ContextInfo]:
    """Those not retired, by number."""
    found: dict[int, ContextInfo] = {}
    for start, stop, context, event in spans(events, steps):
        base, region = (event.base, event.region) if event else (None, [])
        info = found.get(context) or ContextInfo(context, False, start, start, 0, 0, base, region)
        lived, visits = info.steps + stop - start, info.visits + 1
        found[context] = replace(
            info,
            active=stop == steps,
            last_seen=max(start, stop - 1),
            steps=lived,
            visits=visits,
            mean_stay=info.mean_stay if stop == steps else lived / visits,
        )
    for (context, following), times in successions(events).most_common():
        found[context].followed_by.append(Successor(following, times))
    retired = {context for event in events for context in event.retired}
    return [found[context] for context in sorted(found.keys() - retired)]

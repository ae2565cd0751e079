"""Marks a detector's alarms against a stream's truth."""

from bisect import bisect
from dataclasses import dataclass, field

import numpy as np

from scd import Detector


@dataclass
class Marks:
    steps: int = 0
    false_alarms: int = 0
    events: int = 0
    delays: list = field(default_factory=list)
    """To the first alarm that stood. A miss costs its whole segment."""
    right: list = field(default_factory=list)
    """Whether the last word on each change had the right verdict, context and base."""
    misplacements: list = field(default_factory=list)
    region_hits: list = field(default_factory=list)

    def add_alarms(self, stream, alarms):
        """Mark bare alarms, and return the index of the one that found each change, or None."""
        self.steps += len(stream)
        found = dict.fromkeys(range(1, len(stream.starts)))
        for index, at in enumerate(alarms):
            segment = bisect(stream.starts, at) - 1
            if segment and found[segment] is None:
                found[segment] = index
            else:
                self.false_alarms += 1
        stops = [*stream.starts[1:], len(stream)]
        for segment, index in found.items():
            self.delays.append((stops[segment] if index is None else alarms[index] + 1) - stream.starts[segment])
        return found

    def add_events(self, stream, events):
        chains = []
        for event in (event for event in events if not event.is_merge):
            chains += [[]] * (event.revises is None)
            chains[-1] = [*chains[-1], event]
        standing = [chain for chain in chains if chain[-1].verdict != "no_change"]
        self.events += len(events)
        self.false_alarms += len(chains) - len(standing)
        found = self.add_alarms(stream, [chain[0].at for chain in standing])
        names = {0: stream.plan[0]}
        for chain in standing:
            names.setdefault(chain[-1].context, stream.plan[bisect(stream.starts, chain[0].at) - 1])
        for segment, index in found.items():
            self.right.append(index is not None and self._check(stream, segment, standing[index][-1], names))

    def _check(self, stream, segment, event, names):
        name = stream.plan[segment]
        self.misplacements.append(abs(event.changed_at - stream.starts[segment]))
        if name in stream.plan[:segment]:
            return event.verdict == "known_context" and names[event.context] == name
        if name not in stream.regions:
            return event.verdict == "new_context"
        self.region_hits += [cell in stream.regions[name] for cell in event.region]
        return event.verdict == "partial_change" and names[event.base] == name.upper()

    @property
    def delay(self):
        return float(np.mean(self.delays)) if self.delays else np.nan

    @property
    def false_per_100k(self):
        return self.false_alarms / self.steps * 100_000


def mark_scd(streams, **settings):
    marks = Marks()
    for stream in streams:
        marks.add_events(stream, Detector(**settings).update_many(**stream.columns).events)
    return marks

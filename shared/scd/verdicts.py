"""What a detector answers. `to_dict` and `from_dict` give and take the wire form."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Self

Region = list[dict[str, Any]]
"""The changed part of a world, as JSON values: a tuple state is a list here."""

Effect = dict[str, Any]
"""How a channel changed: its name as `output`, the `kind` of change, and a number or null for `before` and `after`.

`after` rests on so many `readings`.

| kind | the two numbers | also |
|---|---|---|
| `level` | means | under a calendar `shift`, the move against what is usual at those hours |
| `spread` | standard deviations | |
| `trend` | slopes, a step | |
| `shape` | correlations of neighbouring readings | |
| `relation` | correlations with another channel | `with`, its name |
| `shares` | shares of the value that moved most | `value` |
| `order` | how often a value follows another | `value`, `follows` |
| `missing` | shares of gaps | |
"""


class Verdict(StrEnum):
    """What a change turned out to be. Each member equals its name in lower case.

    Examples:
        >>> Verdict.NEW_CONTEXT == "new_context"
        True
    """

    NO_CHANGE = "no_change"
    NEW_CONTEXT = "new_context"
    KNOWN_CONTEXT = "known_context"
    PARTIAL_CHANGE = "partial_change"

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, slots=True)
class Event:
    """A verdict on one change. A later event may supersede it, and names it in `revises`.

    The change is thought to have begun on the step `changed_at`, and was decided on the step `at`. It led from the
    context `previous` to `context`. A partial change equals `base` except in `region`. The contexts in `retired` no
    longer exist.

    Examples:
        >>> from scd import Detector
        >>> detector = Detector()
        >>> report = detector.update_many([0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 100)
        >>> event = report.events[-1]
        >>> event.previous, event.context, event.changed_at
        (0, 1, 400)
    """

    id: int
    verdict: Verdict
    at: int
    changed_at: int
    context: int
    previous: int
    base: int | None = None
    region: Region = field(default_factory=list)
    revises: int | None = None
    retired: list[int] = field(default_factory=list)
    time: str | None = None
    changed_time: str | None = None
    """The times of `at` and `changed_at` in ISO 8601, if those steps came with one."""
    effects: list[Effect] = field(default_factory=list)
    """In a series, one for each channel that differs from `previous`."""

    @property
    def is_merge(self) -> bool:
        """Whether it only says that the contexts in `retired` have proved to be `context`. That is no alarm."""
        return self.verdict == Verdict.NO_CHANGE and self.revises is None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        known: dict[str, Any] = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        known["verdict"] = Verdict(data["verdict"])
        return cls(**known)


TEMPORARY = "scd-temporary-"
"""Begins the name of a stream that holds one long question, and whose events stay out of the feed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedEvent(Event):
    """An event with its stream. A reader that has dealt with it can go on `after` its `position`."""

    stream: str
    stream_id: int
    position: int


@dataclass(slots=True)
class Report:
    """The answer to a batch. It is true when the batch gave events.

    `verdict` is that of the batch's last event. `score` is the evidence for a change, where 1 is an alarm. `armed` is
    false while the stream cannot be judged yet. `candidates` are the stored contexts that still fit an open verdict.

    Examples:
        >>> from scd import Detector
        >>> report = Detector().update_many([0, 1, 2, 3] * 100)
        >>> bool(report), report.verdict, report.steps, report.armed
        (False, 'no_change', 400, True)
    """

    verdict: Verdict
    context: int
    steps: int
    score: float
    armed: bool
    candidates: list[int]
    events: list[Event]

    def __bool__(self) -> bool:
        return bool(self.events)

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"events": [event.to_dict() for event in self.events]}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        known: dict[str, Any] = {name: data[name] for name in cls.__dataclass_fields__}
        known.update(verdict=Verdict(data["verdict"]), events=[Event.from_dict(event) for event in data["events"]])
        return cls(**known)


@dataclass(frozen=True, slots=True)
class Successor:
    context: int
    times: int


@dataclass(frozen=True, slots=True)
class ContextInfo:
    """A stored context. `stale` is the part of `region` that has not been visited lately.

    Examples:
        >>> from scd import Detector
        >>> detector = Detector()
        >>> report = detector.update_many([0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 100)
        >>> [(info.id, info.active, info.first_seen) for info in detector.contexts()]
        [(0, False, 0), (1, True, 400)]
    """

    id: int
    active: bool
    first_seen: int
    last_seen: int
    steps: int
    visits: int
    base: int | None = None
    region: Region = field(default_factory=list)
    stale: Region = field(default_factory=list)
    mean_stay: float | None = None
    """In steps, of the stays that are over."""
    followed_by: list[Successor] = field(default_factory=list)
    """The contexts that came straight after it, the commonest first."""
    effects: list[Effect] = field(default_factory=list)
    """Of the changes that led to it, measured again by the steps that followed. Each has the id of its `event`."""


@dataclass(frozen=True, slots=True)
class ScoreCurve:
    """The change score, thinned: `scores[i]` is its peak from step `steps[i]` until the next entry.

    Examples:
        >>> from scd import Detector
        >>> detector = Detector()
        >>> report = detector.update_many([0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 100)
        >>> max(detector.scores().scores) >= 1
        True
    """

    steps: list[int]
    scores: list[float]

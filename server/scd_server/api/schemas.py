"""The shapes that OpenAPI shows. Bodies are checked by `scd`, so that HTTP and Python give the same messages."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, Field

from scd import ContextInfo, Event, Settings
from scd.layout import Layout
from scd.limits import MAX_DIMENSIONS, MAX_SYMBOL_LENGTH
from scd.settings import FALSE_ALARM_RANGE, Kind, Method
from scd_server.limits import MAX_BATCH_STEPS, MAX_COUNT, MAX_NAME_LENGTH, MAX_PAGE


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")
    limit: int = Field(MAX_PAGE, ge=1, le=MAX_PAGE)


class StreamPaging(Paging):
    after: str = Field("", description="List the streams whose names sort after this one")


class EventPaging(Paging):
    after: int = Field(0, ge=0, le=MAX_COUNT, description="List the events whose ids are above this one")


@dataclass
class Stream:
    """`id` is never reused, `events` counts them, and the first `trimmed` steps are no longer stored."""

    name: str
    id: int
    settings: Settings
    layout: Layout | None
    steps: int
    events: int
    trimmed: int
    context: int
    score: float
    armed: bool
    candidates: list[int]
    created_at: datetime
    updated_at: datetime


@dataclass
class StreamPage:
    streams: list[Stream]
    next: str | None


@dataclass
class EventPage:
    events: list[Event]
    next: int | None


@dataclass
class Contexts:
    contexts: list[ContextInfo]


@dataclass
class Error:
    """`message` is `field[index]: cause`, as Python raises it. `expected_offset` comes with `offset_conflict`."""

    code: str
    message: str
    cause: str
    field: str | None
    index: int | None
    expected_offset: int | None


@dataclass
class Refusal:
    error: Error


def _column(entry: dict[str, Any], description: str) -> dict[str, Any]:
    return {"type": ["array", "null"], "items": entry, "maxItems": MAX_BATCH_STEPS, "description": description}


_NUMBER = {"type": "number"}
_VECTOR = {"type": "array", "items": _NUMBER, "minItems": 1, "maxItems": MAX_DIMENSIONS}
_VALUE = {"anyOf": [_NUMBER, {"type": "string", "maxLength": MAX_SYMBOL_LENGTH}, _VECTOR]}
_COLUMNS = {
    "states": _column(_VALUE, "Alone, a sensor series"),
    "actions": _column(_VALUE, "Alone, a sequence of symbols"),
    "next_states": _column(_VALUE, "With states and actions, the world's response"),
    "rewards": _column(_NUMBER, "Optional with next_states"),
    "terminated": _column({"type": "boolean"}, "The world ended the episode"),
    "truncated": _column({"type": "boolean"}, "A time limit ended the episode"),
    "probing": _column({"type": "boolean"}, "The agent is trying a stored policy"),
}
_PLACE = {
    "offset": {"type": ["integer", "null"], "minimum": 0, "description": "Steps sent before; makes a resend safe"},
    "writer": {
        "type": ["string", "null"],
        "maxLength": MAX_NAME_LENGTH,
        "description": "Tells a resend from another sender's equal batch at the same offset",
    },
}
_SETTINGS = {
    "kind": {"enum": [*get_args(Kind), None], "description": "Left out, the first step decides"},
    "false_alarm_every": {
        "type": ["integer", "null"],
        "minimum": FALSE_ALARM_RANGE[0],
        "maximum": FALSE_ALARM_RANGE[1],
        "default": Settings.false_alarm_every,
        "description": "The least mean number of steps between false alarms",
    },
    "method": {"enum": [*get_args(Method), None], "default": Settings.method},
    "learner": {"type": ["boolean", "null"], "description": "Whether actions alone come from a learning agent"},
}


def _body(properties: dict[str, Any], examples: dict[str, Any], required: bool = True) -> dict[str, Any]:
    content = {
        "schema": {"type": "object", "properties": properties, "additionalProperties": False},
        "examples": {summary: {"summary": summary, "value": value} for summary, value in examples.items()},
    }
    return {"requestBody": {"required": required, "content": {"application/json": content}}}


_MOVES = {"states": [4, 5], "actions": ["right", "right"], "next_states": [5, 5], "rewards": [-1, -1]}
STEPS_BODY = _body(
    _PLACE | _COLUMNS,
    {"Transitions": _MOVES, "The end of an episode": _MOVES | {"terminated": [False, True]}},
)
SETTINGS_BODY = _body(_SETTINGS, {"The default rate of false alarms": {"false_alarm_every": 100_000}}, required=False)
DETECT_BODY = _body(
    _COLUMNS | _SETTINGS,
    {
        "A cycle that reverses": {"actions": [0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 25},
        "Transitions": _MOVES,
        "A sensor with two channels": {"states": [[0.1, 20.5], [0.3, 20.4]], "false_alarm_every": 1_000_000},
    },
)

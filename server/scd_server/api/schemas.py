"""The one definition of each request and reply, for checking and for OpenAPI.

What a column's entries and a setting may be is left to `scd`, so that HTTP and Python give the same messages.
"""

import re
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WrapValidator,
    field_validator,
    model_validator,
)

from scd import ContextInfo, Event, InvalidInput, LimitExceeded, Settings
from scd.limits import MAX_DIMENSIONS, MAX_SYMBOL_LENGTH
from scd.settings import FALSE_ALARM_RANGE, Kind, Method
from scd.steps import Batch
from scd.steps.columns import describe
from scd.steps.layout import Layout
from scd.verdicts import FeedEvent
from scd_server.limits import (
    MAX_BATCH_STEPS,
    MAX_COUNT,
    MAX_NAME_LENGTH,
    MAX_PAGE,
    MAX_TRACE_CHANNELS,
    MAX_WAIT_SECONDS,
)
from scd_server.store.listing import Order

_LONGEST_TIME = 25  # characters that come before the name in a page's `next`
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def checked_text(text: object, field: str | None = None) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"must be a string, not {describe(text)}", field)
    if len(text) > MAX_NAME_LENGTH:
        raise LimitExceeded(f"is over the name length limit of {MAX_NAME_LENGTH} characters", field)
    if _CONTROL.search(text):
        raise InvalidInput("must be UTF-8 text without control characters", field)
    return text


def _whole(number: object) -> object:
    return int(number) if isinstance(number, float) and number.is_integer() else number


def _bulk(column: object, _check_each_entry: object) -> object:
    if isinstance(column, list) and len(column) > MAX_BATCH_STEPS:
        raise LimitExceeded(f"has {len(column):,} steps, over the limit of {MAX_BATCH_STEPS:,} steps in a batch")
    return column


def _bulk_states(states: object, check_each_entry: object) -> object:
    for column in states.values() if isinstance(states, dict) else [states]:
        _bulk(column, check_each_entry)
    return states


Text = Annotated[str, Field(max_length=MAX_NAME_LENGTH), BeforeValidator(lambda text: checked_text(text))]
Count = Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT), BeforeValidator(_whole)]
Vector = Annotated[list[float], Field(min_length=1, max_length=MAX_DIMENSIONS)]
Value = float | Annotated[str, Field(max_length=MAX_SYMBOL_LENGTH)] | Vector
Values = Annotated[list[Value], Field(max_length=MAX_BATCH_STEPS), WrapValidator(_bulk)]
Readings = Annotated[list[float | None], Field(min_length=1, max_length=MAX_DIMENSIONS)]
Cell = float | Annotated[str, Field(max_length=MAX_SYMBOL_LENGTH)] | bool | None
States = Annotated[dict[str, list[Cell]] | list[Cell | Readings | dict[str, Cell]], WrapValidator(_bulk_states)]
Times = Annotated[list[float | str | None], Field(max_length=MAX_BATCH_STEPS), WrapValidator(_bulk)]
Numbers = Annotated[list[float], Field(max_length=MAX_BATCH_STEPS), WrapValidator(_bulk)]
Flags = Annotated[list[bool], Field(max_length=MAX_BATCH_STEPS), WrapValidator(_bulk)]
Trials = Annotated[list[int | None], Field(max_length=MAX_BATCH_STEPS), WrapValidator(_bulk)]

_STREAM_ID = "Refuse the request unless the stream of this name has this id"


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _given(cls, document: object) -> dict[str, Any]:
        """Null counts as left out. The first unknown field ends the check, as there may be millions."""
        if not isinstance(document, dict):
            raise InvalidInput(f"the body must be a JSON object, not {describe(document)}")
        known = cls.model_fields
        for name in document:
            if name not in known:
                printable = name.encode(errors="backslashreplace").decode()  # pydantic fails on a lone surrogate
                raise InvalidInput(f"is not a field; the fields are {', '.join(known)}", printable)
        return {name: value for name, value in document.items() if value is not None}

    def table_shape(self) -> tuple[int, int]:
        """The steps and channels that its rows stand for, gaps included."""
        return 0, 0


class Columns(Body):
    states: States | None = Field(None, description="Alone, a series: it may be a table by name, with null for a gap")
    actions: Values | None = Field(None, description="Alone, a sequence of symbols")
    next_states: Values | None = Field(None, description="With states and actions, the world's response")
    rewards: Numbers | None = Field(None, description="Optional with next_states")
    terminated: Flags | None = Field(None, description="The world ended the episode")
    truncated: Flags | None = Field(None, description="A time limit ended the episode")
    probing: Flags | None = Field(None, description="The agent is trying a stored policy")
    trials: Trials | None = Field(None, description="The stored context whose policy chose the step, or null")
    times: Times | None = Field(None, description="Unix seconds or ISO 8601 text")

    def table_shape(self) -> tuple[int, int]:
        rows = self.states if isinstance(self.states, list) else []
        first = next((row for row in rows if row is not None), None)
        if isinstance(first, dict):
            channels = len({name for row in rows if isinstance(row, dict) for name in row})
        else:
            channels = len(first) if isinstance(first, list) else 1
        return len(rows), channels

    def batch(self) -> Batch:
        return Batch.parse({name: getattr(self, name) for name in self.model_fields_set & _COLUMNS})


_COLUMNS = set(Columns.model_fields)


class Steps(Columns):
    offset: Count | None = Field(None, description="Steps sent before; makes a resend safe")
    writer: Text | None = Field(None, description="Tells a resend from another sender's equal batch at the same offset")
    stream_id: Count | None = Field(None, description=_STREAM_ID)


class GivenSettings(Body):
    kind: Kind | None = Field(None, description="Left out, the first step decides")
    false_alarm_every: int | None = Field(
        Settings.false_alarm_every,
        ge=FALSE_ALARM_RANGE[0],
        le=FALSE_ALARM_RANGE[1],
        description="The least mean number of steps between false alarms",
    )
    method: Method | None = Settings.method
    learner: bool | None = Field(None, description="Whether actions alone come from a learning agent")

    @field_validator(*(field.name for field in fields(Settings)), mode="before")
    @classmethod
    def _as_in_python(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        return getattr(Settings(**{name: value}), name)

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in GivenSettings.model_fields if name in self.model_fields_set}


class Sequence(GivenSettings, Columns):
    pass


class Identity(BaseModel):
    stream_id: int | None = Field(None, ge=0, le=MAX_COUNT, description=_STREAM_ID)


class Range(Identity):
    start: int = Field(0, ge=0, le=MAX_COUNT, description="The first step")
    stop: int | None = Field(None, ge=0, le=MAX_COUNT, description="The step after the last; left out, the end")


class TraceRange(Range):
    model_config = ConfigDict(extra="forbid")
    stride: int | None = Field(None, ge=1, le=2**53, description="Steps in a bin; left out, a thousandth of the range")
    channel: list[str] = Field([], max_length=MAX_TRACE_CHANNELS, description="Left out, the first ones")


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")
    limit: int = Field(MAX_PAGE, ge=1, le=MAX_PAGE)


class StreamPaging(Paging):
    after: str = Field("", description="The `next` of the page before. In order of name, any name")
    order: Order = "name"
    search: Text = Field("", description="List the streams that have this in their name, in either case")

    @field_validator("after")
    @classmethod
    def _ends_in_a_name(cls, after: str) -> str:
        checked_text(after[:_LONGEST_TIME])
        checked_text(after[_LONGEST_TIME:])
        return after


class FeedPaging(Paging):
    after: int | Literal["now"] = Field(0, description="The `next` of the page before; `now` skips all so far")
    wait: float = Field(0, ge=0, description=f"Seconds to wait for an event, of which {MAX_WAIT_SECONDS} at most count")

    @field_validator("after", mode="before")
    @classmethod
    def _is_a_position(cls, after: object) -> object:
        if not re.fullmatch("now|[0-9]{1,19}", str(after)):
            raise InvalidInput('must be the `next` of a page, an event\'s `position`, 0 or "now"')
        return after


class EventPaging(Identity, Paging):
    after: int = Field(0, ge=0, le=MAX_COUNT, description="List the events whose ids are above this one")


class Stream(BaseModel):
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
    last_change_at: datetime | None


class StreamPage(BaseModel):
    streams: list[Stream]
    next: str | None


class EventPage(BaseModel):
    events: list[Event]
    next: int | None


class FeedPage(BaseModel):
    events: list[FeedEvent]
    next: int


class Contexts(BaseModel):
    contexts: list[ContextInfo]


class Health(BaseModel):
    status: str = "ok"


class Error(BaseModel):
    """`message` is `field[index]: cause`, as Python raises it. `expected_offset` comes with `offset_conflict`."""

    code: str
    message: str
    cause: str
    field: str | None
    index: int | None
    expected_offset: int | None


class Refusal(BaseModel):
    error: Error

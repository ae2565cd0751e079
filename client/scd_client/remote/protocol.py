"""What each client method asks of the server, and what it makes of the replies."""

import secrets
from asyncio import CancelledError
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from scd.errors import InvalidInput, ScdError
from scd.settings import Settings
from scd.steps import Batch
from scd.steps.codec import digest, encode_batch
from scd.steps.layout import Layout
from scd.verdicts import TEMPORARY, ContextInfo, Event, Report, ScoreCurve, Successor, Verdict
from scd_client.remote.bodies import encode, split
from scd_client.remote.connection import Connection, Operation, ServerError, Unavailable
from scd_client.remote.per_process import PerProcess

Record = TypeVar("Record", ContextInfo, Layout, ScoreCurve, Settings, Successor)

# No request is larger, as a default nginx would refuse it.
_PIECE_STEPS, _PIECE_BYTES = 100_000, 2**20


@dataclass(frozen=True)
class StreamInfo:
    """A stream on a server, as `Client.streams` lists it."""

    name: str
    settings: Settings
    steps: int
    context: int

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(data["name"], _record(Settings, data["settings"]), data["steps"], data["context"])


def list_streams(connection: Connection) -> Operation[list[StreamInfo]]:
    return [StreamInfo.from_dict(entry) for entry in (yield from _pages(connection, "/v1/streams", "streams", {}))]


def delete_stream(connection: Connection, name: str) -> Operation[None]:
    yield from connection.exchange("DELETE", _path(name))


def detect(connection: Connection, arguments: Mapping[str, Any]) -> Operation[Report]:
    given = {name: arguments[name] for name in Settings.__dataclass_fields__ if name in arguments}
    settings = Settings(**given)
    batch = Batch.parse({name: column for name, column in arguments.items() if name not in given})
    if len(batch):
        batch = Layout.of(batch, settings.kind).conform(batch)
    if len(batch) <= _PIECE_STEPS and len(body := encode(batch, asdict(settings))) <= _PIECE_BYTES:
        return Report.from_dict((yield from connection.exchange("POST", "/v1/detect", body)))
    stream = Stream(connection, scratch_name(), given)
    try:
        report = yield from stream.feed(batch)
    except (ScdError, KeyboardInterrupt, CancelledError) as error:
        if not isinstance(error, Unavailable):
            with suppress(ScdError):
                yield from delete_stream(connection, stream.name)
        raise
    yield from delete_stream(connection, stream.name)
    return report


def scratch_name() -> str:
    return TEMPORARY + secrets.token_hex(6)


class Stream:
    """A client's place in one stream."""

    def __init__(self, connection: Connection, name: str, settings: Mapping[str, Any]) -> None:
        self._connection, self.name, self._path = connection, name, _path(name)
        self.settings = Settings(**settings)
        self._given = {name: getattr(self.settings, name) for name in settings}
        self._writer = PerProcess(partial(secrets.token_hex, 6))
        self._identity: dict[str, int] = {}
        """Goes with every request, so that none reaches another stream of the same name."""
        self.layout: Layout | None = None
        self.steps = self.context = self._last_event = 0
        self._in_doubt = 0
        """How far an interrupted call may have taken the stream."""
        self._detour: tuple[bytes, int, int] | None = None
        """An unfinished batch that had to move: its digest, the offset it moved to, and the index it had reached."""

    @property
    def is_open(self) -> bool:
        return bool(self._identity)

    def open(self) -> Operation[None]:
        """Create the stream, or take it up where it stands."""
        if not self.is_open:
            state = yield from self._connection.exchange("PUT", self._path, msgspec.json.encode(self._given))
            self._learn_shape(state)
            self.steps, self.context, self._last_event = state["steps"], state["context"], state["events"]
            self._identity = {"stream_id": state["id"]}

    def feed(self, batch: Batch) -> Operation[Report]:
        yield from self.open()
        if not len(batch):
            return (yield from self.report())
        layout = self.layout or Layout.of(batch, self.settings.kind)
        batch = layout.conform(batch)
        # Our place moves only once the whole batch is in, so repeating a failed call repeats its requests.
        offset, done, events = self.steps, 0, []
        sender = {"writer": self._writer.get(), **self._identity}
        if self._detour is not None and self._detour[0] == digest(encode_batch(batch)):
            _, offset, done = self._detour
            events = yield from self._missed(offset)
        while done < len(batch):
            rest = batch[done:] if done else batch
            first = done
            try:
                for start, body in split(rest, offset, sender, _PIECE_STEPS, _PIECE_BYTES):
                    done = first + start
                    report = Report.from_dict((yield from self._post(body, done, offset + start, offset + len(rest))))
                    events += report.events
                done = len(batch)
            except ServerError as error:
                offset = self._offset_after(error, layout)
                self._detour = digest(encode_batch(batch)), offset, done
                events = yield from self._missed(offset)
        self.steps, self.context, self._in_doubt, self._detour = report.steps, report.context, 0, None
        if self.layout is None:
            self.settings = replace(self.settings, kind=layout.kind)
        self.layout = layout.after(batch)
        if events:
            self._last_event = events[-1].id
            report.verdict, report.events = events[-1].verdict, events
        return report

    def report(self) -> Operation[Report]:
        state = yield from self._get("")
        self._learn_shape(state)
        return Report.from_dict(state | {"verdict": Verdict.NO_CHANGE, "events": []})

    def events(self, after: int = 0) -> Operation[list[Event]]:
        yield from self.open()
        entries = yield from _pages(
            self._connection, f"{self._path}/events", "events", {"after": after, **self._identity}
        )
        return [Event.from_dict(entry) for entry in entries]

    def contexts(self) -> Operation[list[ContextInfo]]:
        reply = yield from self._get("/contexts")
        for entry in reply["contexts"]:
            entry["followed_by"] = [_record(Successor, successor) for successor in entry.get("followed_by", ())]
        return [_record(ContextInfo, entry) for entry in reply["contexts"]]

    def scores(self, start: int, stop: int | None) -> Operation[ScoreCurve]:
        bounds = {name: max(0, step) for name, step in [("start", start), ("stop", stop)] if step is not None}
        return _record(ScoreCurve, (yield from self._get("/scores", **bounds)))

    def _get(self, part: str, **query: int) -> Operation[Any]:
        yield from self.open()
        return (yield from self._connection.exchange("GET", f"{self._path}{part}?{urlencode(query | self._identity)}"))

    def _missed(self, offset: int) -> Operation[list[Event]]:
        return [event for event in (yield from self.events(self._last_event)) if event.at < offset]

    def _post(self, body: bytes, start: int, offset: int, end: int) -> Operation[Any]:
        """Send the piece at index `start` of a batch that is to end at step `end` of the stream."""
        before, self._in_doubt = self._in_doubt, max(self._in_doubt, end)
        try:
            return (yield from self._connection.exchange("POST", f"{self._path}/steps", body))
        except (InvalidInput, ServerError) as error:
            self._in_doubt = max(before, offset)
            if isinstance(error, InvalidInput) and error.index is not None:
                raise type(error)(error.cause, error.field, start + error.index) from None
            raise

    def _offset_after(self, error: ServerError, layout: Layout) -> int:
        """Where to go on after a refusal, if the stream has only moved ahead in a way that leaves our steps valid."""
        if (expected := error.expected_offset) is None:
            raise error
        if expected < self.steps:
            cause = "it was restored from a backup"
        elif layout.is_transitions or expected <= self._in_doubt:
            return expected
        else:
            cause = "another client writes to it, and each sequence needs a stream of its own"
        message = f"stream {self.name!r} has {expected:,} steps where this client left {self.steps:,}: {cause}"
        raise ServerError(message, error.code, expected) from None

    def _learn_shape(self, state: Mapping[str, Any]) -> None:
        self.settings = _record(Settings, state["settings"])
        if layout := state.get("layout"):
            self.layout = _record(Layout, layout)


def _path(name: str) -> str:
    # These names would change the route. The server judges all others.
    if not isinstance(name, str) or name in ("", ".", ".."):
        raise InvalidInput(f"must be text other than '', '.' and '..', not {name!r}", "name")
    if "\x1f" in name:
        raise InvalidInput("must be UTF-8 text without control characters", "name")
    # The server reads %1F as a slash. A proxy may decode %2F, and then merge slashes or resolve "..".
    return "/v1/streams/" + quote(name.replace("/", "\x1f"), safe="", errors="surrogatepass")


def _pages(connection: Connection, path: str, key: str, query: Mapping[str, Any]) -> Operation[list[Any]]:
    entries = []
    while True:
        page = yield from connection.exchange("GET", f"{path}?{urlencode(query)}")
        entries += page[key]
        if page["next"] is None:
            return entries
        query = {**query, "after": page["next"]}


def _record(kind: type[Record], data: Mapping[str, Any]) -> Record:
    """Fields that a newer server adds are passed over, and those that an older one lacks keep their defaults."""
    return kind(**{field.name: data[field.name] for field in fields(kind) if field.name in data})

"""What the routes ask of streams, in any number of servers at once. Call the plain methods from a worker thread."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import anyio

from scd import Report, Settings
from scd.detector import Detector
from scd.steps import Batch
from scd_server.errors import SettingsConflict, UnknownStream
from scd_server.store.appends import Appender
from scd_server.store.database import Database
from scd_server.store.listing import Order, page_of_streams
from scd_server.store.records import Moved, Store, StreamRow, persist
from scd_server.streams.appending import Appending
from scd_server.streams.cache import StreamCache
from scd_server.streams.feeding import feed
from scd_server.streams.following import Feed
from scd_server.streams.group_commit import GroupCommit
from scd_server.streams.live import LiveStream, Submission
from scd_server.streams.replay import settings_of
from scd_server.streams.shares import Capacity, Share
from scd_server.streams.trace import Trace, trace

log = logging.getLogger("scd")
Result = TypeVar("Result")

_THREADS = 128


class StreamService:
    def __init__(self, database: Database, memory_bytes: int) -> None:
        self._database, self._store, self._appender = database, Store(database), Appender(database)
        self.feed = Feed(database)
        self._cache = StreamCache(memory_bytes, partial(LiveStream, self._store))
        self._capacity = Capacity(memory_bytes)
        # Work that may be long has threads of its own, and leaves anyio's to what is always short.
        self._stream_threads, self._detect_threads = anyio.CapacityLimiter(_THREADS), anyio.CapacityLimiter(_THREADS)
        self._trace_threads = anyio.CapacityLimiter(2)
        self._group = GroupCommit(self._appender, self._stream_threads)

    def share(self) -> Share:
        return Share(self._capacity)

    async def append(self, name: str, parse: Callable[[], Submission], share: Share) -> bytes:
        """Take a batch, or know it for one already taken. The reply is a report, as JSON."""
        async with self._cache.borrow(name) as stream:
            return await Appending(self._store, self._appender, stream, parse, share).run(self._group)

    async def detect(self, parse: Callable[[], tuple[Batch, dict[str, Any]]], share: Share) -> Report:
        def judge() -> Report:
            batch, given = parse()
            return feed(Detector.from_settings(Settings(**given)), batch, share)

        return await anyio.to_thread.run_sync(judge, limiter=self._detect_threads)

    async def inspect(self, name: str, read: Callable[[Detector], Result], stream_id: int | None = None) -> Result:
        """Read from a stream's detector, once it has all the stored steps."""

        def attempt() -> Result:
            return read(stream.catch_up(self.find(name, stream_id), share))

        async with self._cache.borrow(name) as stream:
            with self.share() as share:
                return await anyio.to_thread.run_sync(persist, attempt, limiter=self._stream_threads)

    async def trace(
        self, name: str, start: int, stop: int | None, stride: int | None, channels: list[str], stream_id: int | None
    ) -> Trace:
        """From the stored steps alone, so that it holds up no writer."""

        def attempt() -> Trace:
            return trace(self._store, self.find(name, stream_id), start, stop, stride, channels)

        return await anyio.to_thread.run_sync(persist, attempt, limiter=self._trace_threads)

    async def delete(self, name: str) -> None:
        async with self._cache.borrow(name) as stream:
            stream.detector = None
            if not await anyio.to_thread.run_sync(self._store.delete, name, limiter=self._stream_threads):
                raise UnknownStream(name)
        log.info("stream %r: deleted", name)

    def create(self, name: str, given: dict[str, Any]) -> tuple[StreamRow, bool]:
        """The stream with the settings given, and whether it is new."""
        settings = Settings(**given)

        def attempt() -> tuple[StreamRow, bool]:
            created: set[int] = set()
            if (row := self._store.find(name)) is None:
                detector = Detector.from_settings(settings)
                append = LiveStream(self._store, name).describe(detector, detector.report())
                if created := self._appender.commit([append]):
                    log.info("stream %r: created", name)
                if (row := self._store.find(name)) is None:
                    raise Moved
            held = asdict(settings_of(row))
            for setting in given:
                if held[setting] != (wanted := getattr(settings, setting)):
                    has = "was left out when this stream was made" if held[setting] is None else f"is {held[setting]!r}"
                    raise SettingsConflict(f"{has}, and only a new stream can have {wanted!r}", setting)
            return row, row.id in created

        return persist(attempt)

    def find(self, name: str, stream_id: int | None = None) -> StreamRow:
        if (row := self._store.find(name)) is None or stream_id not in (None, row.id):
            raise UnknownStream(name, stream_id)
        return row

    def page(
        self, after: str, limit: int, order: Order = "name", search: str = ""
    ) -> tuple[list[StreamRow], str | None]:
        """Streams, and the following page's `after`."""
        return page_of_streams(self._database, after, limit, order, search)

    def events(self, name: str, after: int, limit: int, stream_id: int | None = None) -> tuple[list[bytes], int | None]:
        """Events as JSON, oldest first, and the following page's `after`."""

        def attempt() -> tuple[list[bytes], int | None]:
            row = self.find(name, stream_id)
            until = min(after + limit, row.events)
            return self._store.events(row.id, after, until), until if until < row.events else None

        return persist(attempt)

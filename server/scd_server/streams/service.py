"""What the routes ask of streams. Any number of threads, in any number of servers, may ask at once."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeVar

import msgspec

from scd import InvalidInput, Report, Settings
from scd.detector import Detector
from scd_server import metrics
from scd_server.errors import OffsetConflict, SettingsConflict, UnknownStream
from scd_server.store.appends import Append, Commit
from scd_server.store.records import Moved, Store, StreamRow, persist
from scd_server.streams.cache import StreamCache
from scd_server.streams.live import LiveStream, Submission, to_json
from scd_server.streams.replay import settings_of

log = logging.getLogger("scd")
Result = TypeVar("Result")


class StreamService:
    def __init__(self, store: Store, memory_bytes: int) -> None:
        self._store = store
        self._cache = StreamCache(memory_bytes)

    def append(self, name: str, submission: Submission) -> bytes:
        """Take a batch, or know it for one already taken. The reply is a report, as JSON."""
        stream = self._borrow(name)
        try:
            if stream.expects(submission):
                try:
                    return self._take(stream, submission, self._store.appender.commit)
                except (InvalidInput, Moved):
                    pass  # either may come of a detector that is behind the store
            return persist(lambda lost: self._append_checked(stream, submission, lost))
        finally:
            self._cache.put(stream)

    def append_together(self, submissions: dict[str, Submission]) -> dict[str, bytes]:
        """Take, in one commit, the batches that need no look at the store. Those left without a reply need `append`."""
        borrowed = [stream for name in submissions if (stream := self._cache.take(name))]
        try:
            fed = []
            for stream in borrowed:
                if stream.is_light and stream.expects(submissions[stream.name]):
                    with suppress(InvalidInput):
                        fed.append((stream, *stream.feed(submissions[stream.name])))
            ids = self._store.appender.commit_all([append for *_, append in fed]) if fed else []
            return {each[0].name: each[-1].reply for each, id_ in zip(fed, ids, strict=True) if _confirm(id_, *each)}
        finally:
            for stream in borrowed:
                self._cache.put(stream)

    def create(self, name: str, given: dict[str, Any]) -> tuple[StreamRow, bool]:
        """The stream with the settings given, and whether it is new."""
        settings = Settings(**given)

        def attempt(_: bool) -> tuple[StreamRow, bool]:
            created = None
            if (row := self._store.find(name)) is None:
                detector = Detector.from_settings(settings)
                append = LiveStream(self._store, name).describe(detector, detector.report(), 0)
                if created := self._store.appender.commit(append):
                    log.info("stream %r: created", name)
                if (row := self._store.find(name)) is None:
                    raise Moved
            held = asdict(settings_of(row))
            for setting in given:
                if held[setting] != (wanted := getattr(settings, setting)):
                    has = "was left out when this stream was made" if held[setting] is None else f"is {held[setting]!r}"
                    raise SettingsConflict(f"{has}, and only a new stream can have {wanted!r}", setting)
            return row, created == row.id

        return persist(attempt)

    def find(self, name: str) -> StreamRow:
        if (row := self._store.find(name)) is None:
            raise UnknownStream(name)
        return row

    def page(self, after: str, limit: int) -> tuple[list[StreamRow], str | None]:
        """Streams in order of name, and the following page's `after`."""
        rows = self._store.streams(after, limit + 1)
        return rows[:limit], rows[limit - 1].name if len(rows) > limit else None

    def events(self, name: str, after: int, limit: int) -> tuple[list[bytes], int | None]:
        """Events as JSON, oldest first, and the following page's `after`."""

        def attempt(_: bool) -> tuple[list[bytes], int | None]:
            row = self.find(name)
            until = min(after + limit, row.events)
            return self._store.events(row.id, after, until), until if until < row.events else None

        return persist(attempt)

    def inspect(self, name: str, read: Callable[[Detector], Result]) -> Result:
        """Read from a stream's detector, once it has all the stored steps."""
        stream = self._borrow(name)
        try:
            return persist(lambda _: read(stream.catch_up(self.find(name))))
        except UnknownStream:
            stream.detector = None
            raise
        finally:
            self._cache.put(stream)

    def delete(self, name: str) -> None:
        self._cache.take(name)
        if not self._store.delete(name):
            raise UnknownStream(name)
        log.info("stream %r: deleted", name)

    def _borrow(self, name: str) -> LiveStream:
        return self._cache.take(name) or LiveStream(self._store, name)

    def _append_checked(self, stream: LiveStream, submission: Submission, lost: bool) -> bytes:
        reply = self._prepare(stream, submission, may_write=True)
        if reply is not None or not lost:
            return reply or self._take(stream, submission, self._store.appender.commit)
        # The slow load is done. What little has come since is read under a lock, so this try cannot lose.
        with self._store.appender.alone(stream.name) as commit:
            return self._prepare(stream, submission, may_write=False) or self._take(stream, submission, commit)

    def _prepare(self, stream: LiveStream, submission: Submission, may_write: bool) -> bytes | None:
        """Ready the stream to take a batch, or give the reply if there is nothing to take."""
        row, offset = self._store.find(stream.name), submission.offset
        if row is None:
            if offset:
                raise OffsetConflict(f"{offset} leaves a gap, as there is no stream {stream.name!r}", 0)
            stream.begin(Settings())
        elif offset is not None and offset != row.steps:
            return self._first_reply(row, offset, submission.digest)
        elif submission.data is None:
            latest = {key: value for key, value in msgspec.json.decode(row.summary).items() if key in Report.__slots__}
            return to_json({"verdict": "no_change", "steps": row.steps, **latest, "events": []})
        else:
            stream.catch_up(row, may_write=may_write)
        return None

    def _first_reply(self, row: StreamRow, offset: int, digest: bytes) -> bytes:
        if offset > row.steps:
            raise OffsetConflict(f"{offset} leaves a gap", row.steps)
        if offset < row.trimmed:
            raise OffsetConflict(f"the steps before {row.trimmed} have been trimmed", row.steps)
        receipt = self._store.receipt(row.id, offset)
        if receipt is None or receipt[0] != digest:
            raise OffsetConflict(f"{offset} is already used by another batch", row.steps)
        metrics.RESENDS.inc()
        return receipt[1]

    def _take(self, stream: LiveStream, submission: Submission, commit: Commit) -> bytes:
        detector, report, append = stream.feed(submission)
        if not _confirm(commit(append), stream, detector, report, append):
            raise Moved
        return append.reply


def _confirm(stream_id: int | None, stream: LiveStream, detector: Detector, report: Report, append: Append) -> bool:
    """Act on what a commit gave. False if another server wrote first."""
    if stream_id is None:
        metrics.LOST_RACES.inc()
        stream.shared = True
        return False
    stream.confirm(stream_id, detector, append)
    _announce(append, report)
    return True


def _announce(append: Append, report: Report) -> None:
    metrics.BATCHES.inc()
    metrics.STEPS.inc(append.steps - append.start)
    if append.stream_id is None:
        log.info("stream %r: created", append.name)
    for event in report.events:
        metrics.EVENTS.labels(event.verdict).inc()
        log.info(
            "stream %r: event %d at step %d: %s, context %d",
            append.name,
            event.id,
            event.at,
            event.verdict,
            event.context,
        )

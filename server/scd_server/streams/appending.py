"""One batch's way into a stream that other servers may be writing too."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

import anyio
import msgspec

from scd import InvalidInput, Report, Settings
from scd_server import metrics
from scd_server.errors import OffsetConflict, Unavailable, UnknownStream
from scd_server.store.appends import Append, Appender
from scd_server.store.records import ATTEMPTS, KeptMoving, Moved, Store, StreamRow
from scd_server.streams.group_commit import GroupCommit
from scd_server.streams.live import LiveStream, Submission, to_json
from scd_server.streams.shares import WHOLE_BYTES, Share

log = logging.getLogger("scd")

_SPARE_SECONDS, _LONGEST_SECONDS = 1, 60  # of a reservation, which outlives a server that dies holding it
_POLL_SECONDS = 0.01


class _Reserved(Exception):
    """Another server is about to write to the stream."""


class Appending:
    """The batch is judged under no lock. If another server writes first, it reserves the stream and is judged again."""

    def __init__(
        self, store: Store, appender: Appender, stream: LiveStream, parse: Callable[[], Submission], share: Share
    ) -> None:
        self._store, self._appender = store, appender
        self._stream, self._parse, self._share = stream, parse, share
        self._seconds_to_reserve = 0.0
        self._reserved_id, self._reservation = 0, 0.0

    async def run(self, group: GroupCommit) -> bytes:
        """The reply: a report, as JSON."""
        try:
            for _ in range(ATTEMPTS):
                began = time.monotonic()
                try:
                    return await self._attempt(group)
                except Moved:
                    metrics.LOST_RACES.inc()
                    self._stream.shared = True
                    self._seconds_to_reserve = min(_SPARE_SECONDS + 3 * (time.monotonic() - began), _LONGEST_SECONDS)
            raise KeptMoving
        finally:
            if self._reservation:
                with suppress(Unavailable):  # it then runs out by itself
                    release = self._reserved_id, self._reservation, 0.0
                    await anyio.to_thread.run_sync(self._appender.move_reservation, *release)

    async def _attempt(self, group: GroupCommit) -> bytes:
        quick = self._share.body_bytes <= WHOLE_BYTES and self._stream.is_current
        while True:
            try:
                outcome = await group.run(self._judge, quick)
                break
            except _Reserved:
                await anyio.sleep(_POLL_SECONDS)
        if isinstance(outcome, bytes):
            return outcome
        self._reservation = 0.0
        _announce(outcome, self._stream.confirm(outcome))
        return outcome.reply

    def _judge(self) -> Append | bytes:
        stream, submission, share = self._stream, self._parse(), self._share
        share.check_wanted()
        if stream.detector is not None and stream.expects(submission):
            try:
                return stream.judge(stream.detector, submission, share)
            except InvalidInput:
                if stream.is_at(self._store.find(stream.name)):
                    raise

        row, offset = self._find(submission.offset), submission.offset
        if submission.stream_id not in (None, row and row.id):
            raise UnknownStream(stream.name, submission.stream_id)
        if row is None:
            if offset:
                raise OffsetConflict(f"{offset} leaves a gap, as there is no stream {stream.name!r}", 0)
            return stream.judge(stream.begin(Settings()), submission, share)
        if offset is not None and offset != row.steps:
            return self._first_reply(row, offset, submission.digest)
        if submission.data is None:
            latest = {key: value for key, value in msgspec.json.decode(row.summary).items() if key in Report.__slots__}
            return to_json({"verdict": "no_change", "steps": row.steps, **latest, "events": []})
        if not self._is_free(row):
            raise _Reserved
        append = stream.judge(stream.catch_up(row, share), submission, share)
        append.reservation = self._reservation
        return append

    def _find(self, offset: int | None) -> StreamRow | None:
        row = self._store.find(self._stream.name)
        # A batch with an offset has no second try to protect: once it has lost, its place is taken.
        if row and self._seconds_to_reserve and offset is None and self._is_free(row):
            until = time.time() + self._seconds_to_reserve
            if not self._appender.move_reservation(row.id, row.reserved_until, until):
                raise _Reserved
            self._reserved_id, self._reservation = row.id, until
            return self._store.find(self._stream.name)
        return row

    def _is_free(self, row: StreamRow) -> bool:
        return row.reserved_until < time.time() or row.reserved_until == self._reservation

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


def _announce(append: Append, report: Report) -> None:
    metrics.BATCHES.inc()
    metrics.STEPS.inc(append.steps - append.start)
    if append.creates:
        log.info("stream %r: created", append.name)
    for event in report.events:
        metrics.EVENTS.labels(event.verdict).inc()
        details = event.id, event.at, event.verdict, event.context
        log.info("stream %r: event %d at step %d: %s, context %d", append.name, *details)

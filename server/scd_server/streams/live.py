"""One stream's detector in memory, and when it is worth a snapshot."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from time import perf_counter, thread_time
from typing import Self

import msgspec

from scd import Report, ScdError, Settings, Verdict
from scd.detector import Detector
from scd.steps import Batch
from scd.steps.codec import digest, encode_batch
from scd_server import metrics
from scd_server.errors import Unavailable
from scd_server.store.appends import Append, new_stream_id
from scd_server.store.records import Store, StreamRow
from scd_server.streams.feeding import feed
from scd_server.streams.replay import Replay, stored_batches, stored_events
from scd_server.streams.shares import Share

log = logging.getLogger("scd")

REPLAY_SECONDS = 0.1
"""The most that a load should spend on replaying batches, unless snapshots are dear."""
REPLAY_PER_SNAPSHOT = 10
"""A snapshot must save this many times its own cost."""
_MAX_SNAPSHOT_BYTES = 900e6  # both databases refuse a value of 1 GB
_READ_SECONDS = 30e-6  # to fetch and decode a batch
_MAX_CATCH_UP_STEPS = 200_000


@dataclass(slots=True)
class Submission:
    """A batch as it was sent."""

    batch: Batch
    offset: int | None
    stream_id: int | None
    data: bytes | None
    digest: bytes

    @classmethod
    def of(cls, batch: Batch, offset: int | None, writer: str = "", stream_id: int | None = None) -> Self:
        if not len(batch):
            return cls(batch, offset, stream_id, None, b"")
        data = encode_batch(batch)
        return cls(batch, offset, stream_id, data, sha256(digest(data) + writer.encode()).digest()[:16])


class LiveStream:
    """Used by one thread at a time. `detector` is None whenever it might hold steps that the store does not."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name = store, name
        self.id: int | None = None
        self.steps = self.nbytes = 0
        self.detector: Detector | None = None
        self.shared = False
        """Whether another server has been seen to write to the stream."""
        self._unconfirmed: tuple[Detector, Report] | None = None
        self._last_event = 0
        self._replay_seconds = 0.0
        self._snapshot_seconds = 0.0

    @property
    def is_current(self) -> bool:
        """Whether the detector has all the stored steps, as far as this server knows."""
        return self.detector is not None and not self.shared

    def expects(self, submission: Submission) -> bool:
        """Whether the batch can be taken without a look at the store. The fence catches a wrong guess."""
        if not self.is_current or submission.data is None:
            return False
        return submission.offset in (None, self.steps) and submission.stream_id in (None, self.id)

    def is_at(self, row: StreamRow | None) -> bool:
        return row is not None and (row.id, row.steps) == (self.id, self.steps)

    def begin(self, settings: Settings) -> Detector:
        """Become a stream that is yet to be stored."""
        self.id, self.steps, self.detector = None, 0, None
        self._last_event, self._replay_seconds, self._snapshot_seconds = 0, 0.0, 0.0
        return Detector.from_settings(settings)

    def catch_up(self, row: StreamRow, share: Share) -> Detector:
        detector, self.detector, self._unconfirmed = self.detector, None, None
        if detector is None or self.id != row.id or not self._follow(detector, row):
            share.load(msgspec.json.decode(row.summary).get("nbytes", 0))
            detector = self._load(row)
        self.id, self.steps, self._last_event = row.id, row.steps, row.events
        self.detector, self.nbytes = detector, detector.nbytes
        return detector

    def judge(self, detector: Detector, submission: Submission, share: Share) -> Append:
        """Take a batch, and give up the detector until `confirm` says that the store has taken it too."""
        kept, self.detector, began = self.detector, None, thread_time()
        try:
            report = feed(detector, submission.batch, share)
        except ScdError:
            self.detector = kept if detector.steps == self.steps else None
            raise
        self._replay_seconds += thread_time() - began + _READ_SECONDS
        append = self.describe(detector, report)
        append.data, append.digest = submission.data, submission.digest
        if self._replay_seconds > max(REPLAY_SECONDS, REPLAY_PER_SNAPSHOT * self._snapshot_seconds):
            append.snapshot = self._take_snapshot(detector)
        self._unconfirmed = detector, report
        return append

    def describe(self, detector: Detector, report: Report) -> Append:
        self.nbytes = detector.nbytes
        summary = {
            "settings": detector.settings,
            "layout": detector.layout,
            "context": report.context,
            "score": report.score,
            "armed": report.armed,
            "candidates": report.candidates,
            "nbytes": self.nbytes,
        }
        return Append(
            name=self.name,
            stream_id=self.id or new_stream_id(),
            creates=self.id is None,
            start=self.steps,
            steps=report.steps,
            last_event=self._last_event + len(report.events),
            summary=to_json(summary),
            reply=to_json(report),
            events=[(event.id, to_json(event)) for event in report.events],
            has_change=any(event.verdict is not Verdict.NO_CHANGE for event in report.events),
        )

    def confirm(self, append: Append) -> Report:
        assert self._unconfirmed is not None
        (self.detector, report), self._unconfirmed = self._unconfirmed, None
        self.id, self.steps, self._last_event = append.stream_id, append.steps, append.last_event
        return report

    def _follow(self, detector: Detector, row: StreamRow) -> bool:
        """Feed the batches that other servers took. False if a fresh load is quicker, or the only way."""
        if detector.steps == row.steps:
            return True
        self.shared = True
        if not max(row.trimmed, row.steps - _MAX_CATCH_UP_STEPS) <= detector.steps < row.steps:
            return False
        began = thread_time()
        missed = stored_batches(self._store, row.id, detector.steps, row.steps)
        events = [event for batch in missed for event in detector.feed(batch).events]
        self._replay_seconds += thread_time() - began
        # A server of another version may have judged otherwise, and the stored events are the record.
        return events == stored_events(self._store, row, self._last_event)

    def _load(self, row: StreamRow) -> Detector:
        began, began_cpu, replay = perf_counter(), thread_time(), Replay(self._store, row, row.steps)
        detector = replay.run()
        # Counted many times over, as a stream that was loaded once is likely to be evicted and loaded again.
        self._replay_seconds = 10 * (thread_time() - began_cpu)
        metrics.LOAD_SECONDS.observe(perf_counter() - began)
        if detector.rebuilt:
            log.info("stream %r: contexts rebuilt along its %d events", self.name, row.events)
        if (detector.rebuilt or replay.was_long) and (snapshot := self._take_snapshot(detector)):
            with suppress(Unavailable):  # on a full disk, streams can still be read
                self._store.save_snapshot(row.id, row.steps, snapshot)
        return detector

    def _take_snapshot(self, detector: Detector) -> bytes | None:
        began = thread_time()
        snapshot = detector.to_bytes()
        self._replay_seconds, self._snapshot_seconds = 0.0, thread_time() - began
        return snapshot if len(snapshot) < _MAX_SNAPSHOT_BYTES else None


to_json = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode

"""One stream's detector in memory, and when it is worth a snapshot."""

import logging
from dataclasses import dataclass
from hashlib import sha256
from time import perf_counter, thread_time
from typing import Self

import msgspec

from scd import InvalidInput, Report, Settings
from scd.codec import digest, encode_batch
from scd.detector import Detector
from scd.steps import Batch
from scd_server import metrics
from scd_server.store.appends import Append
from scd_server.store.records import Store, StreamRow
from scd_server.streams.replay import detector_at, stored_batches, stored_events

log = logging.getLogger("scd")

REPLAY_SECONDS = 0.1
"""The most that a load should spend on replaying batches, unless snapshots are dear."""
REPLAY_PER_SNAPSHOT = 10
"""A snapshot must save this many times its own cost."""
_MAX_SNAPSHOT_BYTES = 900e6  # both databases refuse a value of 1 GB
_READ_SECONDS = 30e-6  # to fetch and decode a batch
_LIGHT_BYTES = 2**23
_MAX_CATCH_UP_STEPS = 200_000


@dataclass(slots=True)
class Submission:
    """A batch as it was sent."""

    batch: Batch
    offset: int | None
    data: bytes | None
    digest: bytes

    @classmethod
    def of(cls, batch: Batch, offset: int | None, writer: str = "") -> Self:
        if not len(batch):
            return cls(batch, offset, None, b"")
        data = encode_batch(batch)
        return cls(batch, offset, data, sha256(digest(data) + writer.encode()).digest()[:16])


class LiveStream:
    """Used by one thread at a time. `detector` is None whenever it might hold steps that the store does not."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name = store, name
        self.id: int | None = None
        self.detector: Detector | None = None
        self.shared = False
        """Whether another server has been seen to write to the stream."""
        self._last_event = 0
        self._replay_seconds = 0.0
        self._snapshot_seconds = 0.0

    @property
    def is_light(self) -> bool:
        """Whether a small batch is sure not to take long, even with a snapshot."""
        return self.detector is not None and self.detector.nbytes < _LIGHT_BYTES

    def expects(self, submission: Submission) -> bool:
        """Whether the batch can be taken without a look at the store. The fence catches a wrong guess."""
        if self.detector is None or self.shared or submission.data is None:
            return False
        return submission.offset is None or submission.offset == self.detector.steps

    def begin(self, settings: Settings) -> None:
        """Become a stream that is yet to be stored."""
        self.id, self.detector = None, Detector.from_settings(settings)
        self._last_event, self._replay_seconds, self._snapshot_seconds = 0, 0.0, 0.0

    def catch_up(self, row: StreamRow, *, may_write: bool = True) -> Detector:
        detector, self.detector = self.detector, None
        if detector is None or self.id != row.id or not self._follow(detector, row):
            detector = self._load(row, may_write)
        self.id, self.detector, self._last_event = row.id, detector, row.events
        return detector

    def feed(self, submission: Submission) -> tuple[Detector, Report, Append]:
        """Take a batch, and give up the detector until `confirm` says that the store has taken it too."""
        detector, self.detector = self.detector, None
        assert detector is not None
        start, began = detector.steps, thread_time()
        try:
            report = detector.feed(submission.batch)
        except InvalidInput:
            self.detector = detector if self.id is not None else None
            raise
        self._replay_seconds += thread_time() - began + _READ_SECONDS
        append = self.describe(detector, report, start)
        append.data, append.digest = submission.data, submission.digest
        if self._replay_seconds > max(REPLAY_SECONDS, REPLAY_PER_SNAPSHOT * self._snapshot_seconds):
            append.snapshot = self._take_snapshot(detector)
        return detector, report, append

    def describe(self, detector: Detector, report: Report, start: int) -> Append:
        summary = {
            "settings": detector.settings,
            "layout": detector.layout,
            "context": report.context,
            "score": report.score,
            "armed": report.armed,
            "candidates": report.candidates,
        }
        events = [(event.id, to_json(event)) for event in report.events]
        last_event = self._last_event + len(events)
        return Append(
            self.name, self.id, start, report.steps, last_event, to_json(summary), to_json(report), events=events
        )

    def confirm(self, stream_id: int, detector: Detector, append: Append) -> None:
        self.id, self.detector, self._last_event = stream_id, detector, append.last_event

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

    def _load(self, row: StreamRow, may_write: bool) -> Detector:
        began, began_cpu = perf_counter(), thread_time()
        detector = detector_at(self._store, row, row.steps)
        # Counted many times over, as a stream that was loaded once is likely to be evicted and loaded again.
        self._replay_seconds = 10 * (thread_time() - began_cpu)
        metrics.LOAD_SECONDS.observe(perf_counter() - began)
        if detector.rebuilt:
            log.info("stream %r: contexts rebuilt along its %d events", self.name, row.events)
            if may_write and (snapshot := self._take_snapshot(detector)):
                self._store.save_snapshot(row.id, row.steps, snapshot)
        return detector

    def _take_snapshot(self, detector: Detector) -> bytes | None:
        began = thread_time()
        snapshot = detector.to_bytes()
        self._replay_seconds, self._snapshot_seconds = 0.0, thread_time() - began
        return snapshot if len(snapshot) < _MAX_SNAPSHOT_BYTES else None


to_json = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode

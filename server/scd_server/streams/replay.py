"""Gets a stream's detector back from the store."""

import logging
from collections.abc import Iterator
from time import thread_time

import msgspec

from scd import Event, InvalidInput, ScdError, Settings
from scd.detector import Detector
from scd.saving.recovery import recover
from scd.steps import Batch
from scd.steps.codec import decode_batch
from scd_server.store.records import Moved, Store, StreamRow

log = logging.getLogger("scd")

LONG_SECONDS = 0.5


class Replay:
    """Recovers a stream's detector as it was at a boundary between batches."""

    def __init__(self, store: Store, row: StreamRow, step: int) -> None:
        self._store, self._row, self._step = store, row, step
        self.was_long = False

    def run(self) -> Detector:
        store, row, step = self._store, self._row, self._step
        try:
            return recover(
                settings_of(row),
                [event for event in stored_events(store, row, 0) if event.at < step],
                self._batches_from,
                snapshot=store.snapshot(row, step),
                base=store.base(row),
            )
        except InvalidInput as error:  # a fault in what is stored, which must not be blamed on the sender's batch
            raise ScdError(f"stream {row.name!r} cannot be loaded: {error}") from error

    def _batches_from(self, start: int) -> Iterator[Batch]:
        began = thread_time()
        for batch in stored_batches(self._store, self._row.id, start, self._step):
            yield batch
            if not self.was_long and thread_time() - began > LONG_SECONDS:
                self.was_long = True
                log.info(
                    "stream %r: replaying steps %d to %d",
                    self._row.name,
                    start,
                    self._step,
                )


def settings_of(row: StreamRow) -> Settings:
    return Settings(**msgspec.json.decode(row.summary)["settings"])


def stored_events(store: Store, row: StreamRow, after: int) -> list[Event]:
    return [Event.from_dict(msgspec.json.decode(data)) for data in store.events(row.id, after, row.events)]


def stored_batches(store: Store, stream_id: int, step: int, stop: int) -> Iterator[Batch]:
    for start, data in store.batches(stream_id, step, stop):
        if start != step:
            break
        yield (batch := decode_batch(data))
        step += len(batch)
    if step != stop:
        raise Moved

"""Gets a stream's detector back from the store."""

from collections.abc import Iterator
from functools import partial

import msgspec

from scd import Event, InvalidInput, ScdError, Settings
from scd.codec import decode_batch
from scd.detector import Detector
from scd.recovery import recover
from scd.steps import Batch
from scd_server.store.records import Moved, Store, StreamRow


def detector_at(store: Store, row: StreamRow, step: int) -> Detector:
    """The stream's detector as it was at a boundary between batches."""
    try:
        return recover(
            settings_of(row),
            [event for event in stored_events(store, row, 0) if event.at < step],
            partial(stored_batches, store, row.id, stop=step),
            snapshot=store.snapshot(row, step),
            base=store.base(row),
        )
    except InvalidInput as error:  # a fault in what is stored, which must not be blamed on the sender's batch
        raise ScdError(f"stream {row.name!r} cannot be loaded: {error}") from error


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

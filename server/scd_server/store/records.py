"""Reading streams back, and removing what is no longer wanted.

No transaction outlasts a few statements here. Stored batches and events never change, so a long replay can read
them a page at a time, and need only notice when a trim or a delete takes them from under it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, Table, bindparam, delete, func, select, update

from scd_server.errors import Unavailable
from scd_server.store.database import Database
from scd_server.store.schema import bases, batches, events, snapshots, streams

Result = TypeVar("Result")

ATTEMPTS = 8
_PAGE_ROWS, _PAGE_BYTES = 2_000, 8 * 2**20
_FIND = select(streams).where(streams.c.name == bindparam("name"))


class StreamRow(NamedTuple):
    id: int
    name: str
    steps: int
    events: int
    trimmed: int
    summary: bytes
    created_at: float
    updated_at: float
    reserved_until: float
    last_change_at: float


class Moved(Exception):
    """The stream is not as it was last read: another process has appended to it, trimmed it or deleted it."""


class KeptMoving(Unavailable):
    def __init__(self) -> None:
        super().__init__("a stream kept changing while it was read, or some of its stored rows are missing")


def persist(attempt: Callable[[], Result]) -> Result:
    """Try until no other server gets in the way."""
    for _ in range(ATTEMPTS):
        with suppress(Moved):
            return attempt()
    raise KeptMoving


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, name: str) -> StreamRow | None:
        with self._database.read() as connection:
            row = connection.execute(_FIND, {"name": name}).first()
        return None if row is None else StreamRow(*row)

    def names(self) -> list[str]:
        query = select(streams.c.name).where(streams.c.name.is_not(None)).order_by(streams.c.name)
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def events(self, stream_id: int, after: int, until: int) -> list[bytes]:
        """The events with ids above `after`, up to and including `until`."""
        if after >= until:
            return []
        query = select(events.c.data).where(events.c.stream_id == stream_id, events.c.id.between(after + 1, until))
        with self._database.read() as connection:
            found = list(connection.scalars(query.order_by(events.c.id)))
        if len(found) != until - after:
            raise Moved
        return found

    def receipt(self, stream_id: int, start: int) -> tuple[bytes, bytes] | None:
        """The digest of the batch that starts at a step, and the reply that it got."""
        query = select(batches.c.digest, batches.c.reply).filter_by(stream_id=stream_id, start=start)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return None if row is None else (row.digest, row.reply)

    def batches(self, stream_id: int, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
        """Each batch that starts in a range of steps, with its start."""
        while start < stop:
            with self._database.read() as connection:
                if (last := _end_of_page(connection, stream_id, start, stop)) is None:
                    return
                query = select(batches.c.start, batches.c.data).filter_by(stream_id=stream_id)
                page = connection.execute(query.where(batches.c.start.between(start, last)).order_by("start")).all()
            yield from ((row.start, row.data) for row in page)
            start = last + 1

    def boundary(self, stream_id: int, step: int) -> int:
        """The start of the batch that holds a step, or 0 if that batch is gone."""
        query = select(func.max(batches.c.start)).where(batches.c.stream_id == stream_id, batches.c.start <= step)
        with self._database.read() as connection:
            return connection.scalar(query) or 0

    def snapshot(self, row: StreamRow, until: int) -> bytes | None:
        return self._detector(snapshots, row.id, row.trimmed, until)

    def base(self, row: StreamRow) -> bytes | None:
        if not row.trimmed:
            return None
        if (base := self._detector(bases, row.id, row.trimmed, row.trimmed)) is None:
            raise Moved
        return base

    def save_snapshot(self, stream_id: int, steps: int, data: bytes) -> None:
        with self._database.write() as connection:
            if connection.scalar(select(streams.c.id).filter_by(id=stream_id).with_for_update()):
                self._put_detector(connection, snapshots, stream_id, steps, data)

    def trim(self, stream_id: int, step: int, base: bytes) -> None:
        """Have `base` stand in for the batches before a step."""
        mark = update(streams).where(streams.c.id == stream_id, streams.c.trimmed < step).values(trimmed=step)
        with self._database.write() as connection:
            if connection.execute(mark).rowcount:
                self._put_detector(connection, bases, stream_id, step, base)

    def delete(self, name: str) -> bool:
        with self._database.write() as connection:
            if (row := connection.execute(_FIND.with_for_update(), {"name": name}).first()) is None:
                return False
            connection.execute(update(streams).filter_by(id=row.id).values(name=None))
        self.sweep(StreamRow(*row), deleted=True)
        return True

    def deleted(self) -> list[StreamRow]:
        """Deleted streams whose sweep has not finished."""
        with self._database.read() as connection:
            return [StreamRow(*row) for row in connection.execute(select(streams).filter_by(name=None))]

    def sweep(self, row: StreamRow, *, deleted: bool = False) -> None:
        """Remove a stream's trimmed batches, or all of a deleted stream, in pieces that hold up no other writer."""
        stop = row.steps if deleted else row.trimmed
        while True:
            began = time.monotonic()
            with self._database.write() as connection:
                if (last := _end_of_page(connection, row.id, 0, stop)) is None:
                    connection.execute(delete(streams).filter_by(id=row.id, name=None))
                    return
                connection.execute(delete(batches).where(batches.c.stream_id == row.id, batches.c.start <= last))
            time.sleep(time.monotonic() - began)  # the write lock is not fair, so leave it free half of the time

    def _detector(self, table: Table, stream_id: int, least: int, most: int) -> bytes | None:
        query = select(table.c.data).where(table.c.stream_id == stream_id, table.c.steps.between(least, most))
        with self._database.read() as connection:
            data: bytes | None = connection.scalar(query)
        return data

    def _put_detector(self, connection: Connection, table: Table, stream_id: int, steps: int, data: bytes) -> None:
        put = self._database.backend.insert(table).values(stream_id=stream_id, steps=steps, data=data)
        connection.execute(put.on_conflict_do_update(index_elements=["stream_id"], set_=put.excluded))


def _end_of_page(connection: Connection, stream_id: int, start: int, stop: int) -> int | None:
    """Where the last batch starts, of a page that is bounded in rows and in bytes. None if the range is empty."""
    query = select(batches.c.start, func.length(batches.c.data)).filter_by(stream_id=stream_id)
    query = query.where(batches.c.start.between(start, stop - 1)).order_by("start").limit(_PAGE_ROWS)
    rows = connection.execute(query).all()
    sizes = accumulate(size for _, size in rows)
    full = (row.start for row, total in zip(rows, sizes, strict=True) if total >= _PAGE_BYTES)
    return next(full, rows[-1].start) if rows else None

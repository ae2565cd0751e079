"""Appending to streams, behind the fence that keeps servers from writing over each other."""

import secrets
import time
from contextlib import closing
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from sqlalchemy import bindparam, insert, or_, select, update

from scd_server import metrics
from scd_server.store.database import Database, driver_of
from scd_server.store.schema import batches, events, feed, snapshots, streams


@dataclass(slots=True)
class Append:
    """One batch and all that follows from it. Without `data`, it only creates the stream."""

    name: str
    stream_id: int
    creates: bool
    start: int
    steps: int
    last_event: int
    summary: bytes
    reply: bytes
    reservation: float = 0.0
    data: bytes | None = None
    digest: bytes = b""
    events: list[tuple[int, bytes]] = field(default_factory=list)
    has_change: bool = False
    snapshot: bytes | None = None


def new_stream_id() -> int:
    return 1 + secrets.randbelow(2**53 - 1)  # exact in JavaScript


class Appender:
    def __init__(self, database: Database) -> None:
        self._database = database

        # Compiled once and run on the driver's cursor: SQLAlchemy's execute would take as long as the sync itself.
        def compiled(statement: Any, *columns: str) -> str:
            return str(statement.compile(dialect=database.backend.engine.dialect, column_keys=list(columns) or None))

        upsert, reserved = database.backend.insert, streams.c.reserved_until
        self._create = compiled(upsert(streams).on_conflict_do_nothing())
        fence = (
            streams.c.id == bindparam("stream_id"),
            streams.c.name.is_not(None),
            streams.c.steps == bindparam("start"),
            or_(reserved < bindparam("now"), reserved == bindparam("reservation")),
        )
        moving = ("steps", "events", "summary", "updated_at", "reserved_until")
        self._advance = compiled(update(streams).where(*fence), *moving)
        self._add_batch = compiled(insert(batches))
        self._add_event = compiled(insert(events))
        self._note_change = compiled(update(streams).where(streams.c.id == bindparam("stream_id")), "last_change_at")
        self._take_positions = compiled(update(feed).values(last=feed.c.last + bindparam("count")))
        self._last_position = compiled(select(feed.c.last))
        snapshot = upsert(snapshots)
        self._put_snapshot = compiled(
            snapshot.on_conflict_do_update(index_elements=["stream_id"], set_=snapshot.excluded)
        )

    def commit(self, appends: list[Append]) -> set[int]:
        """Write in one transaction, and give the ids of the streams written.

        An append is left out if its stream is no longer where it starts, or is reserved for another.
        """
        with self._database.write() as connection, closing(driver_of(connection).cursor()) as cursor:
            # Every server locks rows in the same order, so none waits for another in a circle.
            in_order = sorted(appends, key=attrgetter("name"))
            written = [append for append in in_order if self._write(cursor, append)]
            self._write_events(cursor, written)
        metrics.COMMITS.inc()
        return {append.stream_id for append in written}

    def move_reservation(self, stream_id: int, old: float, new: float) -> bool:
        """Keep other servers' appends off a stream until the time `new`, unless one has just done the same."""
        move = update(streams).filter_by(id=stream_id, reserved_until=old).values(reserved_until=new)
        with self._database.write() as connection:
            return bool(connection.execute(move).rowcount)

    def _write(self, cursor: Any, append: Append) -> bool:
        row: dict[str, Any] = {
            "stream_id": append.stream_id,
            "start": append.start,
            "steps": append.steps,
            "events": append.last_event,
            "summary": append.summary,
            "now": (now := time.time()),
            "updated_at": now,
            "reservation": append.reservation,
            "reserved_until": 0.0,
            "last_change_at": now if append.has_change else 0.0,
            "digest": append.digest,
            "reply": append.reply,
            "data": append.data,
        }
        if append.creates:
            row |= {"id": append.stream_id, "name": append.name, "trimmed": 0, "created_at": now}
        if not cursor.execute(self._create if append.creates else self._advance, row).rowcount:
            return False
        if append.data is not None:
            cursor.execute(self._add_batch, row)
        if append.has_change:
            cursor.execute(self._note_change, row)
        if append.snapshot is not None:
            cursor.execute(self._put_snapshot, row | {"data": append.snapshot})
        return True

    def _write_events(self, cursor: Any, appends: list[Append]) -> None:
        """The feed's row stays locked until the commit, so positions appear in order. A sequence's would not.

        It is locked last, and only if there are events, so other writers seldom wait for it and never in a circle.
        """
        rows = [{"stream_id": one.stream_id, "id": id_, "data": data} for one in appends for id_, data in one.events]
        if rows:
            cursor.execute(self._take_positions, {"count": len(rows)})
            first = cursor.execute(self._last_position).fetchone()[0] - len(rows) + 1
            cursor.executemany(self._add_event, [row | {"position": at} for at, row in enumerate(rows, first)])

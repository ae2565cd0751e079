"""Appending to streams: the fence between servers, and the commit that concurrent batches share."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from sqlalchemy import bindparam, insert, select, update

from scd_server import metrics
from scd_server.store.database import Database, driver_of
from scd_server.store.schema import batches, events, snapshots, streams


@dataclass(slots=True)
class Append:
    """One batch and all that follows from it. Without `data`, it only creates the stream."""

    name: str
    stream_id: int | None
    """None for a stream that is to be created."""
    start: int
    steps: int
    last_event: int
    summary: bytes
    reply: bytes
    data: bytes | None = None
    digest: bytes = b""
    events: list[tuple[int, bytes]] = field(default_factory=list)
    snapshot: bytes | None = None


Commit = Callable[[Append], int | None]
"""Gives the stream's id, or None, with nothing written, if the stream is no longer where the append starts."""


class _Waiter:
    __slots__ = ("appends", "done", "error", "stream_ids", "wake")

    def __init__(self, appends: list[Append]) -> None:
        self.appends = appends
        self.done = False
        self.stream_ids: list[int | None] = [None] * len(appends)
        self.error: BaseException | None = None
        self.wake = threading.Lock()
        self.wake.acquire()


class Appender:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[_Waiter] = deque()
        self._guard = threading.Lock()
        self._leading = False

        # Compiled once and run on the driver's cursor: SQLAlchemy's execute would take as long as the sync itself.
        def compiled(statement: Any, *columns: str) -> str:
            return str(statement.compile(dialect=database.backend.engine.dialect, column_keys=list(columns) or None))

        upsert = database.backend.insert
        moving = ("steps", "events", "summary", "updated_at")
        create = upsert(streams).on_conflict_do_nothing().returning(streams.c.id)
        self._create = compiled(create, "name", "trimmed", "created_at", *moving)
        fence = (streams.c.id == bindparam("stream_id"), streams.c.steps == bindparam("start"))
        self._advance = compiled(update(streams).where(*fence, streams.c.name.is_not(None)), *moving)
        self._add_batch = compiled(insert(batches))
        self._add_event = compiled(insert(events))
        snapshot = upsert(snapshots)
        self._put_snapshot = compiled(
            snapshot.on_conflict_do_update(index_elements=["stream_id"], set_=snapshot.excluded)
        )

    def commit(self, append: Append) -> int | None:
        """A `Commit`."""
        return self.commit_all([append])[0]

    def commit_all(self, appends: list[Append]) -> list[int | None]:
        """The first caller writes; those who come meanwhile are written together by the next in line."""
        waiter = _Waiter(appends)
        with self._guard:
            self._waiting.append(waiter)
            follows, self._leading = self._leading, True
        if follows:
            waiter.wake.acquire()
        if not waiter.done:
            self._lead()
        if waiter.error:
            raise waiter.error
        return waiter.stream_ids

    @contextmanager
    def alone(self, name: str) -> Iterator[Commit]:
        """Hold a stream still, so that a server which lost a race for it cannot lose again."""
        with self._database.write() as connection:
            connection.execute(select(streams.c.id).where(streams.c.name == name).with_for_update()).all()

            def commit(append: Append) -> int | None:
                with closing(driver_of(connection).cursor()) as cursor:
                    stream_id = self._write(cursor, append)
                self._database.commit(connection)
                metrics.COMMITS.inc()
                return stream_id

            yield commit

    def _lead(self) -> None:
        with self._guard:
            group = list(self._waiting)
            self._waiting.clear()
        writes = [
            (append.name, append, waiter, index) for waiter in group for index, append in enumerate(waiter.appends)
        ]
        try:
            with self._database.write() as connection, closing(driver_of(connection).cursor()) as cursor:
                # Every server locks rows in the same order, so none waits for another in a circle.
                for _, append, waiter, index in sorted(writes, key=itemgetter(0)):
                    waiter.stream_ids[index] = self._write(cursor, append)
            metrics.COMMITS.inc()
        except BaseException as error:
            for waiter in group:
                waiter.error = error
        with self._guard:
            self._leading = bool(self._waiting)
            if self._waiting:
                self._waiting[0].wake.release()
        for waiter in group:
            waiter.done = True
            waiter.wake.release()

    def _write(self, cursor: Any, append: Append) -> int | None:
        row: dict[str, Any] = {
            "stream_id": append.stream_id,
            "start": append.start,
            "steps": append.steps,
            "events": append.last_event,
            "summary": append.summary,
            "updated_at": time.time(),
        }
        if append.stream_id is None:
            row |= {"name": append.name, "trimmed": 0, "created_at": row["updated_at"]}
            if not (created := cursor.execute(self._create, row).fetchall()):
                return None
            row["stream_id"] = created[0][0]
        elif not cursor.execute(self._advance, row).rowcount:
            return None
        if append.data is not None:
            cursor.execute(self._add_batch, row | {"digest": append.digest, "reply": append.reply, "data": append.data})
        if append.events:
            cursor.executemany(self._add_event, [row | {"id": id_, "data": data} for id_, data in append.events])
        if append.snapshot is not None:
            cursor.execute(self._put_snapshot, row | {"data": append.snapshot})
        return int(row["stream_id"])

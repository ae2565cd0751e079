"""Pages of streams, searched and sorted by the database."""

import re
from typing import Literal

from sqlalchemy import ColumnElement, Select, select

from scd import InvalidInput
from scd_server.store.database import Database
from scd_server.store.records import StreamRow
from scd_server.store.schema import streams

Order = Literal["name", "latest_change", "latest_step"]

_TIMES = {"latest_change": "last_change_at", "latest_step": "updated_at"}


def page_of_streams(
    database: Database, after: str, limit: int, order: Order = "name", search: str = ""
) -> tuple[list[StreamRow], str | None]:
    """Also gives the following page's `after`: a name, which follows a time in the orders by time."""
    query = select(streams).where(streams.c.name.is_not(None))
    if search:
        query = query.where(_has_in_name(search))
    time = _TIMES.get(order)
    query = _latest_first(query, time, after) if time else query.where(streams.c.name > after)
    with database.read() as connection:
        rows = [StreamRow(*row) for row in connection.execute(query.order_by(streams.c.name).limit(limit + 1))]
    if len(rows) <= limit:
        return rows, None
    last = rows[limit - 1]
    return rows[:limit], f"{getattr(last, time)!r} {last.name}" if time else last.name


def _latest_first(query: Select[tuple[object, ...]], time: str, after: str) -> Select[tuple[object, ...]]:
    column = streams.c[time]
    if after:
        seconds, _, name = after.partition(" ")
        try:
            query = query.where((column < float(seconds)) | ((column == float(seconds)) & (streams.c.name > name)))
        except ValueError:
            raise InvalidInput("must be the `next` of a page in the same order", "after") from None
    return query.order_by(column.desc())


def _has_in_name(text: str) -> ColumnElement[bool]:
    """In either case. Both databases' own `lower` would know only ASCII here."""
    spellings = (sorted({letter, letter.lower(), letter.upper()}) for letter in text)
    return streams.c.name.regexp_match("".join(f"(?:{'|'.join(map(re.escape, each))})" for each in spellings))

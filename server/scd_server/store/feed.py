"""Reading the events of all streams, in the order of their commits."""

from typing import NamedTuple

from sqlalchemy import select

from scd.verdicts import TEMPORARY
from scd_server.store.database import Database
from scd_server.store.schema import events, feed, streams


class FeedRow(NamedTuple):
    position: int
    stream: str
    stream_id: int
    data: bytes


def last_position(database: Database) -> int:
    """Every event up to this one is committed, and every later commit gets higher positions."""
    with database.read() as connection:
        last: int = connection.execute(select(feed.c.last)).scalar_one()
    return last


def events_between(database: Database, after: int, until: int, limit: int) -> list[FeedRow]:
    is_lasting = ~streams.c.name.startswith(TEMPORARY)  # nor deleted, which leaves a stream no name
    query = select(events.c.position, streams.c.name, streams.c.id, events.c.data).join_from(events, streams)
    query = query.where(events.c.position.between(after + 1, until), is_lasting)
    with database.read() as connection:
        return [FeedRow(*row) for row in connection.execute(query.order_by(events.c.position).limit(limit))]

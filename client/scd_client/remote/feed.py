"""The events of all of a server's streams."""

from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import urlencode

from scd.verdicts import FeedEvent
from scd_client.remote.connection import Connection, Operation

Position: TypeAlias = int | Literal["now"]

FOLLOW_WAIT_SECONDS = 25


@dataclass(frozen=True, slots=True)
class FeedPage:
    """Events of all streams, oldest first. Pass `next` as `after` to get the following page."""

    events: list[FeedEvent]
    next: int


def read_feed(connection: Connection, after: Position, limit: int, wait: float) -> Operation[FeedPage]:
    if after == "now" and wait:  # a request that is repeated must not mean a later now
        after = (yield from read_feed(connection, after, limit, 0)).next
    query = urlencode({"after": after, "limit": limit, "wait": wait})
    page = yield from connection.exchange("GET", f"/v1/events?{query}", held_for=wait)
    return FeedPage([FeedEvent.from_dict(event) for event in page["events"]], page["next"])

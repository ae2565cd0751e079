"""The events of all streams, for readers who wait for the next."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Literal

import anyio

from scd import InvalidInput
from scd_server.errors import Unavailable
from scd_server.limits import MAX_WAIT_SECONDS
from scd_server.store.database import Database
from scd_server.store.feed import FeedRow, events_between, last_position

# Any server may write the next event. SQLite cannot announce it, and nor can PostgreSQL behind a pooler.
_POLL_SECONDS = 0.025
_WATCH_SECONDS = 0.5  # between looks at whether a reader is still there


class Feed:
    """Only the event loop's thread may call this."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watches: dict[int, asyncio.Task[None]] = {}

    async def read(
        self, after: int | Literal["now"], limit: int, wait: float, is_over: Callable[[], Awaitable[bool]]
    ) -> tuple[list[FeedRow], int]:
        """Events, and the position to go on from. Waits for the first, until `is_over` or for `wait` seconds."""
        deadline = monotonic() + min(wait, MAX_WAIT_SECONDS)
        while True:
            rows, after = await anyio.to_thread.run_sync(self._page, after, limit)
            if rows or monotonic() >= deadline or await is_over():
                return rows, after
            if after not in self._watches:  # readers share one, so a thousand poll no more than one does
                self._watches[after] = asyncio.create_task(self._watch(after))
            await asyncio.wait([self._watches[after]], timeout=deadline - monotonic())

    def _page(self, after: int | Literal["now"], limit: int) -> tuple[list[FeedRow], int]:
        last = last_position(self._database)
        if after == "now" or after == last:
            return [], last
        if after > last:
            cause = f"{after} is past the last event, {last}; the database is another one, or was restored"
            raise InvalidInput(cause, "after")
        rows = events_between(self._database, after, last, limit)
        return rows, rows[-1].position if len(rows) == limit else last

    async def _watch(self, position: int) -> None:
        """Ends when the feed has moved on, or after a while."""
        try:
            with anyio.move_on_after(_WATCH_SECONDS), suppress(Unavailable):  # each reader then meets the failure
                while await anyio.to_thread.run_sync(last_position, self._database) == position:
                    await anyio.sleep(_POLL_SECONDS)
        finally:
            del self._watches[position]

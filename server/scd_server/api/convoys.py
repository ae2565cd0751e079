"""Takes small batches for many streams through one thread and one commit.

With a thread each, they would spend most of their time handing the GIL to one another.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fastapi import HTTPException

from scd import InvalidInput
from scd_server.api import bodies
from scd_server.api.workers import Workers
from scd_server.streams.service import StreamService

_SMALL_BYTES = 2**12
_PATIENCE_SECONDS = 0.02  # after this, those who wait for a slow convoy set out by themselves


class _Parcel(NamedTuple):
    name: str
    body: bytes
    reply: asyncio.Future[bytes | None]


class Convoys:
    def __init__(self, service: StreamService, workers: Workers) -> None:
        self._service, self._workers = service, workers
        self._waiting: list[_Parcel] = []
        self._under_way = 0
        self._timer: asyncio.TimerHandle | None = None

    async def append(self, name: str, body: bytes) -> bytes:
        if self._under_way and len(body) <= _SMALL_BYTES and self._workers.claim(name):
            loop = asyncio.get_running_loop()
            self._waiting.append(parcel := _Parcel(name, body, loop.create_future()))
            self._timer = self._timer or loop.call_later(_PATIENCE_SECONDS, self._set_out)
            if reply := await parcel.reply:
                return reply
        leads = len(body) <= _SMALL_BYTES and not self._under_way
        self._under_way += leads
        try:
            return await self._workers.run(lambda: self._service.append(name, bodies.submission(body)), name)
        finally:
            if leads:
                self._arrive()

    def _set_out(self) -> None:
        if self._timer:
            self._timer.cancel()
        parcels, self._waiting, self._timer = self._waiting, [], None
        self._under_way += 1
        self._workers.run(partial(self._carry, parcels)).add_done_callback(partial(self._deliver, parcels))

    def _carry(self, parcels: list[_Parcel]) -> dict[str, bytes]:
        submissions = {}
        for parcel in parcels:
            with suppress(InvalidInput, HTTPException):  # it is refused when it goes by itself
                submissions[parcel.name] = bodies.submission(parcel.body)
        return self._service.append_together(submissions)

    def _deliver(self, parcels: list[_Parcel], carried: asyncio.Future[dict[str, bytes]]) -> None:
        for parcel in parcels:
            self._workers.release(parcel.name)
            if parcel.reply.cancelled():
                continue
            if error := carried.exception():
                parcel.reply.set_exception(error)
            else:
                parcel.reply.set_result(carried.result().get(parcel.name))
        self._arrive()

    def _arrive(self) -> None:
        self._under_way -= 1
        if self._waiting:
            self._set_out()

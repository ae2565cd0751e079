"""The client for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from functools import partial
from typing import Any, Self

import httpx

from scd.steps import Batch
from scd.verdicts import ContextInfo, Event, FeedEvent, Report, ScoreCurve
from scd_client.remote import protocol
from scd_client.remote.base import BaseClient, BaseRemoteDetector
from scd_client.remote.connection import Operation, Result
from scd_client.remote.feed import FOLLOW_WAIT_SECONDS, FeedPage, Position, read_feed
from scd_client.remote.per_process import PerProcess


class AsyncClient(BaseClient):
    """As `Client`, with methods to await. Tasks may share a client and its streams.

    Examples:
        >>> async def main():
        ...     async with AsyncClient("http://127.0.0.1:8000") as client:
        ...         detector = await client.stream("rover-2")
        ...         return await detector.update_many(["left", "right"])
        >>> asyncio.run(main()).steps
        2
    """

    def stream(self, name: str, **settings: Any) -> "AsyncRemoteDetector":
        """The stream is created or resumed when this is awaited, or else on its first use."""
        return AsyncRemoteDetector(self, protocol.Stream(self._connection, name, settings))

    async def streams(self) -> list[protocol.StreamInfo]:
        return await self._run(protocol.list_streams(self._connection))

    async def delete(self, name: str) -> None:
        await self._run(protocol.delete_stream(self._connection, name))

    async def events(self, after: Position = 0, *, limit: int = 1000, wait: float = 0) -> FeedPage:
        return await self._run(read_feed(self._connection, after, limit, wait))

    async def follow(self, after: Position = 0) -> AsyncIterator[FeedEvent]:
        while True:
            page = await self.events(after, wait=FOLLOW_WAIT_SECONDS)
            for event in page.events:
                yield event
            after = page.next

    async def detect(self, **columns_and_settings: Any) -> Report:
        return await self._run(protocol.detect(self._connection, columns_and_settings))

    async def aclose(self) -> None:
        await self._http.get().aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _start(self) -> None:
        self._http = PerProcess(partial(self._connection.open, httpx.AsyncClient))

    async def _run(self, operation: Operation[Result]) -> Result:
        resume: Callable[[Any], httpx.Request | float] = operation.send
        outcome: object = None
        while True:
            try:
                task = resume(outcome)
            except StopIteration as finished:
                result: Result = finished.value
                return result
            try:
                resume, outcome = operation.send, await self._perform(task)
            except asyncio.CancelledError as interruption:  # the operation may have to clean up
                resume, outcome = operation.throw, interruption

    async def _perform(self, task: httpx.Request | float) -> httpx.Response | httpx.RequestError | None:
        if not isinstance(task, httpx.Request):
            await asyncio.sleep(task)
            return None
        try:
            return await self._http.get().send(task)
        except httpx.RequestError as failure:
            return failure


class AsyncRemoteDetector(BaseRemoteDetector):
    """As `RemoteDetector`, with methods to await. Calls that overlap are served in the order they were made."""

    def __init__(self, client: AsyncClient, stream: protocol.Stream) -> None:
        super().__init__(stream)
        self._client = client
        self._turn = PerProcess(asyncio.Lock)

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._run(self._stream.open()).__await__()
        return self

    async def update(
        self,
        action: Any = None,
        *,
        state: Any = None,
        reward: Any = None,
        next_state: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        probing: Any = False,
        trial: Any = None,
        time: Any = None,
    ) -> Report:
        step = state, action, next_state, reward
        return await self.feed(Batch.of_step(*step, terminated, truncated, probing, trial, time))

    async def update_many(self, actions: Any = None, **columns: Any) -> Report:
        return await self.feed(Batch.parse({"actions": actions, **columns}))

    async def feed(self, batch: Batch) -> Report:
        return await self._run(self._stream.feed(batch))

    async def report(self) -> Report:
        return await self._run(self._stream.report())

    async def events(self) -> list[Event]:
        return await self._run(self._stream.events())

    async def contexts(self) -> list[ContextInfo]:
        return await self._run(self._stream.contexts())

    async def scores(self, start: int = 0, stop: int | None = None) -> ScoreCurve:
        return await self._run(self._stream.scores(start, stop))

    async def _run(self, operation: Operation[Result]) -> Result:
        async with self._turn.get():
            return await self._client._run(operation)

"""The client whose methods wait for the server."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, Self
from weakref import WeakSet

import httpx

from scd.steps import Batch
from scd.verdicts import ContextInfo, Event, FeedEvent, Report, ScoreCurve
from scd_client.remote import protocol
from scd_client.remote.base import BaseClient, BaseRemoteDetector
from scd_client.remote.connection import Operation, Result, Unavailable
from scd_client.remote.feed import FOLLOW_WAIT_SECONDS, FeedPage, Position, read_feed
from scd_client.remote.per_process import PerProcess


class Queue(Protocol):
    """Holds steps that are yet to be sent."""

    def close(self) -> None: ...


class Client(BaseClient):
    """An SCD server. Threads and child processes may share a client and its streams.

    Examples:
        >>> with Client("http://127.0.0.1:8000") as client:
        ...     report = client.detect(actions=[0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 100)
        >>> report.verdict
        'new_context'
    """

    def stream(self, name: str, **settings: Any) -> "RemoteDetector":
        """Create the stream, or resume it. Settings that are given must match those of an existing one."""
        stream = protocol.Stream(self._connection, name, settings)
        self._run(stream.open())
        return RemoteDetector(self, stream)

    def streams(self) -> list[protocol.StreamInfo]:
        return self._run(protocol.list_streams(self._connection))

    def delete(self, name: str) -> None:
        self._run(protocol.delete_stream(self._connection, name))

    def events(self, after: Position = 0, *, limit: int = 1000, wait: float = 0) -> FeedPage:
        """A page of all streams' events, oldest first. If there is none yet, wait up to `wait` seconds for one."""
        return self._run(read_feed(self._connection, after, limit, wait))

    def follow(self, after: Position = 0) -> Iterator[FeedEvent]:
        """Each event of every stream, once and without end. "now" skips those before the iteration begins."""
        while True:
            page = self.events(after, wait=FOLLOW_WAIT_SECONDS)
            yield from page.events
            after = page.next

    def detect(self, **columns_and_settings: Any) -> Report:
        """Judge a whole sequence, and leave nothing on the server."""
        return self._run(protocol.detect(self._connection, columns_and_settings))

    def close(self) -> None:
        """Send the steps that wrappers still hold for this client's streams, and close its connections."""
        with ExitStack() as closing:
            closing.callback(self._http.get().close)
            while queues := self._queues.get():
                closing.callback(queues.pop().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Unavailable):
            self._queues.get().clear()  # the server has had its time, and the caller is being told
        self.close()

    def _start(self) -> None:
        self._http = PerProcess(partial(self._connection.open, httpx.Client))
        self._queues: PerProcess[WeakSet[Queue]] = PerProcess(WeakSet)

    def _run(self, operation: Operation[Result]) -> Result:
        resume: Callable[[Any], httpx.Request | float] = operation.send
        outcome: object = None
        while True:
            try:
                task = resume(outcome)
            except StopIteration as finished:
                result: Result = finished.value
                return result
            try:
                resume, outcome = operation.send, self._perform(task)
            except KeyboardInterrupt as interruption:  # the operation may have to clean up
                resume, outcome = operation.throw, interruption

    def _perform(self, task: httpx.Request | float) -> httpx.Response | httpx.RequestError | None:
        if not isinstance(task, httpx.Request):
            time.sleep(task)
            return None
        try:
            return self._http.get().send(task)
        except httpx.RequestError as failure:
            return failure


class RemoteDetector(BaseRemoteDetector):
    """A stream on a server, with the interface of `scd.Detector`.

    Examples:
        >>> with Client("http://127.0.0.1:8000") as client:
        ...     detector = client.stream("rover-1")
        ...     detector.update(state=4, action="right", next_state=5).steps
        1
    """

    def __init__(self, client: Client, stream: protocol.Stream) -> None:
        super().__init__(stream)
        self._run, self._queues = client._run, client._queues
        self._turn = PerProcess(threading.Lock)

    @property
    def queues(self) -> WeakSet[Queue]:
        """What the client empties before it closes."""
        return self._queues.get()

    def update(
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
        return self.feed(Batch.of_step(*step, terminated, truncated, probing, trial, time))

    def update_many(self, actions: Any = None, **columns: Any) -> Report:
        return self.feed(Batch.parse({"actions": actions, **columns}))

    def feed(self, batch: Batch) -> Report:
        with self._turn.get():
            return self._run(self._stream.feed(batch))

    def report(self) -> Report:
        return self._run(self._stream.report())

    def events(self) -> list[Event]:
        return self._run(self._stream.events())

    def contexts(self) -> list[ContextInfo]:
        return self._run(self._stream.contexts())

    def scores(self, start: int = 0, stop: int | None = None) -> ScoreCurve:
        return self._run(self._stream.scores(start, stop))

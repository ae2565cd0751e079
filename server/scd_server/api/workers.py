"""Runs blocking work off the event loop, so that a heavy batch or a kernel's first compile stalls nothing else."""

import asyncio
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Result = TypeVar("Result")
_Job = tuple[Callable[[], Any], str | None, asyncio.Future[Any]]
_Inbox = SimpleQueue[_Job]

MAX_THREADS = 128


class Workers:
    """Threads, directed from the event loop alone, so that no lock is needed.

    ThreadPoolExecutor would do, but for its cost: it doubles the time to hand over a small batch.
    """

    def __init__(self) -> None:
        self._threads = 0
        self._idle: list[_Inbox] = []
        self._ready: deque[_Job] = deque()
        self._behind: dict[str, deque[_Job]] = {}

    def run(self, work: Callable[[], Result], stream: str | None = None) -> asyncio.Future[Result]:
        """Work on one stream is done in order of arrival, and holds no thread while it waits."""
        future = asyncio.get_running_loop().create_future()
        if stream is None or self.claim(stream):
            self._ready.append((work, stream, future))
            self._dispatch()
        else:
            self._behind[stream].append((work, stream, future))
        return future

    def claim(self, stream: str) -> bool:
        """If no work is being done on a stream, make all further work on it wait for `release`."""
        if stream in self._behind:
            return False
        self._behind[stream] = deque()
        return True

    def release(self, stream: str) -> None:
        if self._behind[stream]:
            self._ready.append(self._behind[stream].popleft())
            self._dispatch()
        else:
            del self._behind[stream]

    def _dispatch(self) -> None:
        while self._ready and (self._idle or self._add_thread()):
            self._idle.pop().put(self._ready.popleft())  # the thread used last, whose caches are warm

    def _add_thread(self) -> bool:
        if self._threads == MAX_THREADS:
            return False
        inbox: _Inbox = SimpleQueue()
        try:
            Thread(target=self._serve, args=[inbox], daemon=True).start()
        except RuntimeError:  # the system allows no more, so those that we have must do
            return False
        self._threads += 1
        self._idle.append(inbox)
        return True

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            self._do(inbox, *inbox.get())

    def _do(self, inbox: _Inbox, work: Callable[[], Any], stream: str | None, future: asyncio.Future[Any]) -> None:
        result, error = None, None
        try:
            result = work()
        except Exception as raised:
            error = raised
        future.get_loop().call_soon_threadsafe(self._finish, inbox, stream, future, result, error)
        del error, future  # the error's traceback holds this frame, and the cycle would keep a large body in memory

    def _finish(
        self, inbox: _Inbox, stream: str | None, future: asyncio.Future[Any], result: Any, error: Exception | None
    ) -> None:
        if not future.cancelled():
            future.set_exception(error) if error else future.set_result(result)
        self._idle.append(inbox)
        if stream is not None:
            self.release(stream)
        self._dispatch()

"""Lets concurrent writers share a thread and a commit."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from typing import TypeVar

import anyio

from scd_server.store.appends import Append, Appender
from scd_server.store.records import Moved

Item = TypeVar("Item")
Judge = Callable[[], Append | bytes]
"""Gives what is to be written, or the reply if there is nothing."""
_Outcome = asyncio.Future[Append | bytes]
_Results = list[tuple[Append | bytes | Exception, _Outcome]]

_PATIENCE_SECONDS = 0.02


class GroupCommit:
    """Whichever thread finds nobody committing writes all that has been judged by then, in one transaction.

    Quick batches are also judged by one thread, as a thread each would spend its time handing over the GIL. If one
    proves slow, it keeps that thread, and the rest get another.
    """

    def __init__(self, appender: Appender, slow_threads: anyio.CapacityLimiter) -> None:
        self._appender, self._slow_threads = appender, slow_threads
        self._quick_threads = ThreadPoolExecutor(int(slow_threads.total_tokens))  # a third of the cost of anyio's
        self._quick: deque[tuple[Judge, _Outcome]] = deque()
        self._judged: deque[tuple[Append, _Outcome]] = deque()
        self._committing = threading.Lock()
        self._next_look: asyncio.Handle | None = None

    async def run(self, judge: Judge, quick: bool) -> Append | bytes:
        """What `judge` gave, once it is on disk. Raises `Moved` if another server wrote first."""
        loop = asyncio.get_running_loop()
        outcome: _Outcome = loop.create_future()
        if quick:
            self._quick.append((judge, outcome))
            self._next_look = self._next_look or loop.call_soon(self._look)
        else:
            await anyio.to_thread.run_sync(self._work, deque([(judge, outcome)]), limiter=self._slow_threads)
        return await outcome

    def _look(self) -> None:
        """Start a thread on whatever waits, and look again when there are results, or when patience runs out."""
        if self._next_look:
            self._next_look.cancel()
        self._next_look = None
        if self._quick or (self._judged and not self._committing.locked()):
            self._next_look = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._look)
            self._quick_threads.submit(self._work, self._quick)

    def _work(self, jobs: deque[tuple[Judge, _Outcome]]) -> None:
        for judge, outcome in _taken(jobs):
            try:
                if isinstance(result := judge(), Append):
                    self._judged.append((result, outcome))
                else:
                    self._hand_back([(result, outcome)])
            except Exception as error:
                self._hand_back([(error, outcome)])
        while self._judged and self._committing.acquire(blocking=False):
            try:
                results = self._commit(list(_taken(self._judged)))
            finally:
                self._committing.release()
            self._hand_back(results)

    def _commit(self, group: list[tuple[Append, _Outcome]]) -> _Results:
        try:
            written = self._appender.commit([append for append, _ in group]) if group else set()
        except Exception as error:
            # Each request adds its own frames to the traceback of what it raises.
            return [(copy(error).with_traceback(error.__traceback__), outcome) for _, outcome in group]
        return [(append if append.stream_id in written else Moved(), outcome) for append, outcome in group]

    def _hand_back(self, results: _Results) -> None:
        if results:
            results[0][1].get_loop().call_soon_threadsafe(self._settle, results)

    def _settle(self, results: _Results) -> None:
        for result, outcome in results:
            if not outcome.cancelled():
                outcome.set_exception(result) if isinstance(result, Exception) else outcome.set_result(result)
        self._look()


def _taken(queue: deque[Item]) -> Iterator[Item]:
    """The items that are there now, less those that other threads take meanwhile."""
    with suppress(IndexError):
        for _ in range(len(queue)):
            yield queue.popleft()

"""Shares out memory and processors, so that no request starves the others."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

import anyio

from scd import LimitExceeded
from scd_server.errors import Abandoned, Busy
from scd_server.limits import MAX_BODY_BYTES, MAX_BODY_VALUES

WHOLE_BYTES = 2**15
"""A body up to this size is fed whole, whatever its sender does. This much of a larger one makes the first slice."""
_LEAST_GROWTH_BYTES = 128 * 2**20  # so that a small --memory-mb refuses no ordinary batch
_CELL_BYTES = 8
_LONG_JOBS_AT_ONCE = 4
_POLL_SECONDS = 0.05


class Budget:
    """Bytes for requests in progress. Once they are spent, a request still gets up to an even share of them."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._held: dict[object, int] = {}

    def grant(self, holder: object, nbytes: int) -> bool:
        """Let `holder` have this much in all, if it may."""
        held = self._held | {holder: nbytes}
        if sum(held.values()) > self.nbytes and nbytes * len(held) > self.nbytes:
            return False
        self._held[holder] = nbytes
        return True

    def release(self, holder: object) -> None:
        self._held.pop(holder, None)


class Capacity:
    """What the requests in progress have between them."""

    def __init__(self, memory_bytes: int) -> None:
        self.bodies = Budget(4 * MAX_BODY_BYTES)
        self.detectors = Budget(max(memory_bytes, _LEAST_GROWTH_BYTES))
        self._running = threading.Semaphore(_LONG_JOBS_AT_ONCE)
        self._next_in_line = threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        with self._next_in_line:  # without it, a thread that has just had its turn would take the next one too
            self._running.acquire()
        try:
            yield
        finally:
            self._running.release()


class Share:
    """One request's part of the capacity, which it holds until the block ends."""

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.body_bytes = 0
        """As sent, or as much as its table takes if it leaves out the gaps."""
        self.has_hung_up: Callable[[], bool] = lambda: False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.capacity.bodies.release(self)
        self.capacity.detectors.release(self)

    def check_wanted(self) -> None:
        if self.body_bytes > WHOLE_BYTES and self.has_hung_up():
            raise Abandoned("the sender hung up")

    async def await_room(self, body_bytes: int) -> None:
        while not self.capacity.bodies.grant(self, body_bytes):
            await anyio.sleep(_POLL_SECONDS)

    def fill_table(self, steps: int, channels: int) -> None:
        """A gap takes as much memory as a reading, though a body need not spell it out."""
        if (cells := steps * channels) > MAX_BODY_VALUES:
            cause = f"{steps:,} steps of {channels} channels are over the limit of {MAX_BODY_VALUES:,} values"
            raise LimitExceeded(cause, "states")
        if cells > self.body_bytes:
            self._hold(self.capacity.bodies, cells * _CELL_BYTES)
            self.body_bytes = cells * _CELL_BYTES

    def load(self, nbytes: int) -> None:
        """Ask for the memory to load a detector. However large it is, it is granted on a quiet server."""
        self._hold(self.capacity.detectors, min(nbytes, self.capacity.detectors.nbytes // 2))

    def grow(self, nbytes: int) -> None:
        """Answer for what a detector has grown by during this request."""
        if nbytes > (most := self.capacity.detectors.nbytes):
            raise LimitExceeded(
                f"these steps need over the memory limit of {most // 2**20:,} MB for one request; "
                "send them to a stream in smaller batches, or raise the server's --memory-mb"
            )
        self._hold(self.capacity.detectors, nbytes)

    def _hold(self, budget: Budget, nbytes: int) -> None:
        if not budget.grant(self, nbytes):
            raise Busy("other requests hold the server's memory; send the same request again")

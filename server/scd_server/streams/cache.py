"""Keeps the most recently used streams in memory, and lends each to one request at a time."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import monotonic
from weakref import WeakValueDictionary

from scd_server import metrics
from scd_server.streams.live import LiveStream

log = logging.getLogger("scd")

MAX_STREAMS = 10_000
_LARGE_BYTES = 2**24
_SPARED_SECONDS_PER_BYTE = 0.1 / 2**20  # some fifty times as long as a load would take


class StreamCache:
    """Holds `max_bytes`, and up to twice that while it spares large streams that are in steady use.

    A stream on loan is out of the cache, so it is never evicted. Only the event loop's thread may call this.
    """

    def __init__(self, max_bytes: int, new_stream: Callable[[str], LiveStream]) -> None:
        self._max_bytes, self._new_stream = max_bytes, new_stream
        self._bytes = 0
        self._idle: OrderedDict[str, LiveStream] = OrderedDict()
        self._spared_until: dict[str, float] = {}
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        metrics.CACHED_STREAMS.set_function(lambda: len(self._idle))
        metrics.CACHED_BYTES.set_function(lambda: self._bytes)

    @asynccontextmanager
    async def borrow(self, name: str) -> AsyncIterator[LiveStream]:
        async with self._queues.setdefault(name, asyncio.Lock()):
            stream = self._remove(name) if name in self._idle else self._new_stream(name)
            try:
                yield stream
            finally:
                if stream.detector is not None:
                    self._put(stream)

    def _put(self, stream: LiveStream) -> None:
        self._idle[stream.name] = stream
        self._bytes += self._size(stream)
        if stream.nbytes > _LARGE_BYTES:
            self._spared_until[stream.name] = monotonic() + stream.nbytes * _SPARED_SECONDS_PER_BYTE
        if self._bytes > self._max_bytes or len(self._idle) > MAX_STREAMS:
            self._evict()

    def _evict(self) -> None:
        spared = [name for name, until in self._spared_until.items() if until > monotonic()]
        room = self._max_bytes + min(self._max_bytes, sum(self._size(self._idle[name]) for name in spared))
        while self._bytes > room or len(self._idle) > MAX_STREAMS:
            if (name := next((name for name in self._idle if name not in spared), None)) is None:
                name = next(iter(self._idle))
                log.warning("stream %r: left memory while in steady use; raise --memory-mb", name)
            self._remove(name)

    def _remove(self, name: str) -> LiveStream:
        stream = self._idle.pop(name)
        self._spared_until.pop(name, None)
        self._bytes -= self._size(stream)
        return stream

    def _size(self, stream: LiveStream) -> int:
        # A stream larger than the whole bound would otherwise be loaded again for every batch.
        return min(stream.nbytes, self._max_bytes * 3 // 4)

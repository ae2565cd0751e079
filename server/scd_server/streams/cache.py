"""Keeps the most recently used streams in memory."""

import threading
from collections import OrderedDict

from scd_server import metrics
from scd_server.streams.live import LiveStream

MAX_STREAMS = 10_000


class StreamCache:
    """A stream in use is out of the cache, so it is never evicted and no two threads hold it."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._idle: OrderedDict[str, tuple[LiveStream, int]] = OrderedDict()
        self._guard = threading.Lock()
        metrics.CACHED_STREAMS.set_function(lambda: len(self._idle))
        metrics.CACHED_BYTES.set_function(lambda: self._bytes)

    def take(self, name: str) -> LiveStream | None:
        with self._guard:
            return self._remove(name)

    def put(self, stream: LiveStream) -> None:
        if stream.detector is None:
            return
        # A stream larger than the whole bound would otherwise be loaded again for every batch.
        size = min(stream.detector.nbytes, self._max_bytes * 3 // 4)
        with self._guard:
            self._remove(stream.name)
            self._idle[stream.name] = stream, size
            self._bytes += size
            while self._bytes > self._max_bytes or len(self._idle) > MAX_STREAMS:
                self._remove(next(iter(self._idle)))

    def _remove(self, name: str) -> LiveStream | None:
        stream, size = self._idle.pop(name, (None, 0))
        self._bytes -= size
        return stream

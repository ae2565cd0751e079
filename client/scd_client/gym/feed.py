"""Carries transitions to a detector, and hands each of its events to the caller exactly once."""

import atexit
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np

import scd
from scd.errors import InvalidInput
from scd.steps.columns import describe
from scd.verdicts import Event, Report
from scd_client.gym.reports import step_report
from scd_client.remote.asynchronous import AsyncRemoteDetector
from scd_client.remote.blocking import RemoteDetector

if TYPE_CHECKING:
    AnyDetector = scd.Detector | RemoteDetector

Entry = tuple[Any, ...]
"""What one call of `step` gave, in the order of `_COLUMNS`: values, or arrays with a value per environment."""
Join = Callable[[Sequence[Any]], Any]

SEND_EVERY = 0.025
"""Seconds from the start of one background request to the next."""
QUEUE_LIMIT = 20_000
"""Transitions that may wait for the background thread before `add` waits with them."""

_GIVE_WAY_EVERY = 0.001
_COLUMNS = ("states", "actions", "next_states", "rewards", "terminated", "truncated")


def open_feed(detector: "AnyDetector | None", check_every: int | None, join: Join) -> "Feed":
    """`join` makes a column of one field of several entries."""
    if isinstance(detector, AsyncRemoteDetector):
        raise InvalidInput("an environment cannot await; pass a stream of Client, not of AsyncClient", "detector")
    if check_every is not None and not (isinstance(check_every, int | np.integer) and check_every > 0):
        raise InvalidInput(f"must be a whole number above 0, not {check_every!r}", "check_every")
    if isinstance(detector, RemoteDetector):
        return RemoteFeed(detector, check_every, join) if check_every else BackgroundFeed(detector, 1, join)
    if not (detector is None or hasattr(detector, "update_many")):
        raise InvalidInput(f"must be a Detector or Client(url).stream(name), not {describe(detector)}", "detector")
    return Feed(scd.Detector() if detector is None else detector, check_every or 1, join)


class Feed:
    """Sends every `check_every` entries, and waits for the answer."""

    def __init__(self, detector: "AnyDetector", check_every: int, join: Join) -> None:
        self.detector, self.check_every, self._join = detector, check_every, join
        self._queue: list[Any] = []
        """Entries, end to end."""
        self._outgoing: dict[str, Any] = {}
        """Kept until the detector has taken it, so that a failure loses nothing and the resend is the same batch."""
        self._unheard: list[Event] = []
        self.quiet = step_report(detector.report(), [])
        """The latest report, less its events."""

    def add(self, entry: Entry, count: int, ends_episode: bool = False) -> None:
        """Queue an entry that holds `count` transitions."""
        self._queue += entry
        if ends_episode or len(self._queue) >= self.check_every * len(_COLUMNS):
            self.drain()

    def drain(self) -> None:
        """Return once the detector has everything."""
        while self._outgoing or self._queue:
            self._send()

    def close(self) -> None:
        """As `drain`, but a refused transition is raised only after the others are in."""
        refusals = []
        while True:
            try:
                self.drain()
                break
            except InvalidInput as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]

    def take(self) -> Report:
        """The latest report, with the events that no earlier call has returned."""
        if not self._unheard:
            return self.quiet
        events, self._unheard = self._unheard, []
        return step_report(self.quiet, events)

    def record(self, report: Report) -> None:
        self._unheard += report.events
        self.quiet = step_report(report, [])

    def _send(self) -> None:
        if not self._outgoing:
            self._outgoing = self._columns(self._dequeue())
        try:
            report = self.detector.update_many(**self._outgoing)
        except InvalidInput as error:
            self._drop(error.index)
            step = None if error.index is None else self.detector.steps + error.index
            raise type(error)(error.cause, error.field, step) from None
        self._outgoing = {}
        self.record(report)

    def _dequeue(self) -> list[Any]:
        entries, self._queue = self._queue, []
        return entries

    def _columns(self, entries: list[Any]) -> dict[str, Any]:
        fields = ((name, entries[place :: len(_COLUMNS)]) for place, name in enumerate(_COLUMNS))
        return {name: self._join(field) for name, field in fields if name != "rewards" or field[0] is not None}

    def _drop(self, index: int | None) -> None:
        """Give up a refused transition, and keep those around it. With no index, the fault is in all of them."""
        if index is None or len(self._outgoing["states"]) == 1:
            self._outgoing = {}
        else:
            self._outgoing = {name: [*column[:index], *column[index + 1 :]] for name, column in self._outgoing.items()}


class RemoteFeed(Feed):
    """Its copy, by a fork or by pickle, writes to the same stream, so it leaves the queued steps to the original."""

    detector: RemoteDetector

    def __init__(self, detector: RemoteDetector, check_every: int, join: Join) -> None:
        super().__init__(detector, check_every, join)
        self.start_empty()
        _remote_feeds.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.detector, self.check_every, self._join)

    def start_empty(self) -> None:
        self._queue, self._outgoing = [], {}
        self.detector.queues.add(self)


class BackgroundFeed(RemoteFeed):
    """Sends from a thread that lives only while there is work, and that Python waits for at exit."""

    def start_empty(self) -> None:
        super().start_empty()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None
        self._hurry = threading.Event()
        self._waiting = 0
        self._give_way_at = math.inf

    def add(self, entry: Entry, count: int, ends_episode: bool = False) -> None:
        with self._lock:
            self._queue += entry
            self._waiting += count
        if self._waiting >= QUEUE_LIMIT:
            self.drain()
        elif self._thread is None:
            self._raise_failure()
            self._thread = threading.Thread(target=self._keep_sending, name="scd-sender")
            self._thread.start()
        elif time.monotonic() > self._give_way_at:
            # A request needs the interpreter lock back a dozen times, and a busy loop would hold it 5 ms each time.
            self._give_way_at = time.monotonic() + _GIVE_WAY_EVERY
            time.sleep(0)

    def drain(self) -> None:
        if (thread := self._thread) is not None:
            self._hurry.set()
            thread.join()
            self._hurry.clear()
        self._raise_failure()
        super().drain()

    def take(self) -> Report:
        with self._lock:
            return Feed.take(self)

    def record(self, report: Report) -> None:
        with self._lock:
            super().record(report)

    def _keep_sending(self) -> None:
        try:
            while not self._retire_if_idle():
                self._give_way_at = start = time.monotonic()
                self._send()
                self._give_way_at = due = start + SEND_EVERY
                self._hurry.wait(due - time.monotonic())
        except Exception as failure:
            atexit.register(self._log_failure)  # the program may end without another call that could raise it
            self._failure, self._thread = failure, None

    def _retire_if_idle(self) -> bool:
        with self._lock:
            if idle := not (self._outgoing or self._queue):
                self._thread = None
            return idle

    def _dequeue(self) -> list[Any]:
        with self._lock:
            self._waiting = 0
            return super()._dequeue()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            atexit.unregister(self._log_failure)
            raise failure

    def _log_failure(self) -> None:
        logging.getLogger("scd").error("scd: the last steps were not sent: %s", self._failure)


def _empty_after_fork() -> None:
    for feed in _remote_feeds:
        feed.start_empty()


_remote_feeds: WeakSet[RemoteFeed] = WeakSet()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_empty_after_fork)

"""Measures each change's effects again. A verdict has only the steps up to its alarm, which are few and extreme."""

from collections.abc import Iterable

from scd.judge.contexts import Contexts
from scd.saving.snapshot import kept
from scd.verdicts import Effect, Event

_STEPS = 512  # after a change, by which it is measured
_MOST_CHANGES = 256


@kept
class Aftermath:
    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts
        self._open: Event | None = None
        """The latest change, while its steps are still coming."""
        self._measured: dict[int, list[Effect]] = {}

    def follow(self, news: Iterable[Event], due: int) -> None:
        """`due` is the latest step at which it is called again."""
        for event in news:
            if event.revises is None:
                self._measured = self._until(event.changed_at)
            self._open = event if event.effects else None
        log = self._contexts.log
        if self._open and (log.now >= (start := self._open.changed_at) + _STEPS or due > start + log.memory):
            self._measured, self._open = self._until(log.now), None

    def effects(self) -> dict[int, list[Effect]]:
        """By the id of the event."""
        return self._until(self._contexts.log.now)

    def _until(self, stop: int) -> dict[int, list[Effect]]:
        contexts, event = self._contexts, self._open
        if not (event and event.previous in contexts.stored and event.changed_at >= contexts.log.oldest_kept):
            return self._measured
        if (stop := min(stop, event.changed_at + _STEPS)) <= event.at + 1:
            return self._measured
        latest = event.id, contexts.effects(event.previous, event.changed_at, stop)
        return dict([*self._measured.items(), latest][-_MOST_CHANGES:])

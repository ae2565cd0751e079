"""Keeps a model's weights and replay buffer for each context, and applies verdicts to them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from scd import Event
from scd_client.sb3.buffers import Replay
from scd_client.sb3.weights import Checkpoints, Weights


class ModelMemory:
    """The model holds the active context's weights and buffer, and the others wait here."""

    def __init__(self, model: Any, context: int, steps: int) -> None:
        self.context = context
        self._weights: dict[int, Weights] = {}
        self._replays: dict[int, Replay] = {}
        """Empty for an on-policy model."""
        self._experience: Counter[int] = Counter()
        """Calls of `env.step` in each context."""
        self._changed_at = steps
        self.resume(model, steps)

    @property
    def contexts(self) -> list[int]:
        return sorted({self.context, *self._weights})

    def resume(self, model: Any, steps: int) -> None:
        """Take `model` for the active context's, with whatever weights and buffer it has been given meanwhile."""
        self._model, self.steps = model, steps
        self._adopt_buffer()
        if self._experience:
            self.checkpoint()
        else:
            self._checkpoints = Checkpoints(steps, Weights(model))

    def note_step(self, steps: int) -> None:
        """Call before the model stores a step, with the stream's length after it."""
        self.steps = steps
        self._experience[self.context] += 1
        if self._replays:
            self._replays[self.context].stamp_next(steps)

    def checkpoint(self) -> None:
        self._checkpoints.add(self.steps, Weights(self._model))

    def apply(self, event: Event) -> bool:
        """Switch to the event's context, and drop what it retires. Returns whether the model left its weights."""
        is_merge = event.is_merge
        if is_merge and self._experience[self.context] > self._experience[event.context]:
            self._rename(event.context)
        leaves = event.context != self.context
        changed_at = event.at if is_merge else event.changed_at
        # A revision takes back all that the verdict before it gave to the active context.
        since = changed_at if event.revises is None else min(changed_at, self._changed_at)
        if leaves or (not is_merge and changed_at != self._changed_at):
            self._changed_at = changed_at
            if self._replays:
                self._deal_rows(since, changed_at, event.previous, event.context)
        if leaves:
            self._swap_weights(since, event.context, event.base)
        for context in event.retired:
            self._weights.pop(context, None)
            self._replays.pop(context, None)
        return leaves

    @contextmanager
    def using(self, context: int) -> Iterator[None]:
        active = self.context
        self._visit(context)
        try:
            yield
        finally:
            self._visit(active)

    def _rename(self, context: int) -> None:
        """Let the weights and buffer in use serve `context`, in place of its own."""
        self._weights.pop(context, None)
        self._experience[context] += self._experience.pop(self.context)
        if self._replays:
            self._replays[context] = self._replays.pop(self.context)
        self.context = context

    def _deal_rows(self, since: int, changed_at: int, previous: int, context: int) -> None:
        """Of the rows from step `since` on, give those before the change to `previous`, and the rest to `context`."""
        holders = [self._replays[key] for key in dict.fromkeys([previous, self.context]) if key in self._replays]
        rows = [np.concatenate(parts) for parts in zip(*(replay.take_since(since) for replay in holders), strict=True)]
        changed = rows[0] > changed_at
        holders[0].extend([part[~changed] for part in rows])
        self._mount_replay(context).extend([part[changed] for part in rows])

    def _swap_weights(self, since: int, context: int, base: int | None) -> None:
        """A context without weights starts from those of `base`, or else from the ones in use."""
        stored = self._weights.pop(context, None) or (None if base is None else self._weights.get(base))
        if stored is not None:
            stored.load_into(self._model)
        self._weights[self.context] = self._checkpoints.before(since)
        self._checkpoints = Checkpoints(self.steps, stored or Weights(self._model))
        self.context = context

    def _visit(self, context: int) -> None:
        self._adopt_buffer()
        self._weights[self.context] = Weights(self._model)
        if context in self._weights:
            self._weights.pop(context).load_into(self._model)
        if self._replays:
            self._mount_replay(context)
        self.context = context

    def _adopt_buffer(self) -> None:
        buffer, known = getattr(self._model, "replay_buffer", None), self._replays.get(self.context)
        if buffer is not None and (known is None or known.buffer is not buffer):
            self._replays[self.context] = Replay(buffer)

    def _mount_replay(self, context: int) -> Replay:
        if context not in self._replays:
            self._replays[context] = self._replays[self.context].blank()
        self._model.replay_buffer = self._replays[context].buffer
        return self._replays[context]

"""The model of a sensor series: each context keeps its latest steps, and is compared with others channel by channel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.layout import Layout
from scd.limits import MAX_CONTEXTS, MAX_MAGNITUDE
from scd.models.base import Floats, Model, Rules, State, Weighing
from scd.models.series.comparison import differences
from scd.models.series.tape import BLOCK, LENGTH
from scd.models.series.watcher import Watcher
from scd.settings import Settings
from scd.steps import PROBING, Batch
from scd.verdicts import Region

Rows = tuple[Floats, NDArray[np.bool_]]

_MEMORY = LENGTH
_ROOM = _MEMORY + 1024
_STORED_CHANNELS = 4096  # bounds the memory of all contexts together at 64 MiB
_SAME = 6.0
"""Nats of difference at which a stored context and a new one are equally likely. Equal stretches seldom show more."""
_WEIGHT = 2.0  # so that a verdict stands until the difference is half the margin away from _SAME
_PART = 2.0  # a context that explains most channels, against one that explains none


class SeriesModel(Model):
    """`weigh` gives Bayes factors against a new context: those of different runs do not add up."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        (self._column,) = layout.columns
        self._width = width = layout.state_width or layout.action_width
        contexts = min(MAX_CONTEXTS, _STORED_CHANNELS // width)
        self.rules = Rules(_MEMORY, gate=0.15, contexts=contexts, first_review=16, review_growth=2.0)
        self._watcher = Watcher(width, math.log(settings.false_alarm_every * width))
        self._recent, self._probing = np.zeros((_ROOM, width)), np.zeros(_ROOM, np.bool_)
        self._contexts = {0: np.zeros((0, width))}
        self._active = 0
        self._first = 0
        """The step in `_recent[0]`."""
        self._now = self._watched = self._taught = 0
        """Steps taken; those of them that the watcher has seen; and those that some context was given."""
        self._given = 0
        """How many steps a context was last given, if that was since the latest `activate`."""
        self._score = 0.0
        self._changed: dict[int, NDArray[np.intp]] = {}

    @property
    def armed(self) -> bool:
        return self._watcher.armed

    def encode(self, batch: Batch) -> Rows:
        return getattr(batch, self._column), batch.flag(PROBING)

    def watch(self, rows: Rows, start: int, stop: int, scores: Floats) -> int:
        values, probing = rows
        while start < stop:
            place = self._make_room()
            count = min(stop - start, _ROOM - place)
            self._recent[place : place + count] = values[start : start + count]
            self._probing[place : place + count] = probing[start : start + count]
            waiting = self._now - self._watched
            by_block = self._watcher.take(self._recent[place - waiting : place + count])
            self._watched += BLOCK * len(by_block)
            # A block's score holds from its last step until the next block's.
            held = np.concatenate(([self._score], by_block))
            self._score = float(held[-1])
            if self._score >= 1:
                count = self._watched - self._now
            scores[start : start + count] = held.repeat(BLOCK)[waiting + 1 : waiting + 1 + count]
            self._now += count
            start += count
            if self._score >= 1:
                break
        return start

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        value = action if state is None else state
        if isinstance(value, float):
            if self._width != 1 or not abs(value) <= MAX_MAGNITUDE:
                return None
        elif not _is_row(value, self._width):
            return None
        place = self._now - self._first
        if place == _ROOM:
            place = self._make_room()
        self._recent[place], self._probing[place] = value, probing
        self._now += 1
        if self._now - self._watched == BLOCK:
            self._watched = self._now
            self._score = float(self._watcher.take(self._recent[place + 1 - BLOCK : place + 1])[0])
        return self._score

    def _make_room(self) -> int:
        """Where the next step goes in `_recent`."""
        if self._now - self._first == _ROOM:
            self._teach_active()
            self._recent[:_MEMORY], self._probing[:_MEMORY] = self._recent[-_MEMORY:], self._probing[-_MEMORY:]
            self._first = self._now - _MEMORY
        return self._now - self._first

    def place(self, earliest: int) -> int:
        return max(earliest, self._watched - self._watcher.steps_since_change())

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        run = self._recent[start - self._first : stop - self._first]
        evidence = differences([self._contexts[context] for context in contexts], run) - math.log(self._width)
        self._changed = {context: np.flatnonzero(row > _SAME) for context, row in zip(contexts, evidence, strict=True)}
        is_part = [0 < 2 * len(channels) <= self._width for channels in self._changed.values()]
        return Weighing(_WEIGHT * (_SAME - evidence.max(axis=1).clip(0)), np.where(is_part, _PART, -np.inf), 0.0)

    def region(self, start: int, stop: int, base: int) -> Region | None:
        run = self._recent[start - self._first : stop - self._first]
        outputs = [f"{self._column[:-1]}[{channel}]" for channel in self._changed[base]]
        return [{"low": run.min(axis=0).tolist(), "high": run.max(axis=0).tolist(), "outputs": outputs}]

    def same_region(self, one: Region, other: Region) -> bool:
        return [entry["outputs"] for entry in one] == [entry["outputs"] for entry in other]

    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        self._contexts[context] = np.zeros((0, self._width))
        self.learn(context, start, stop)

    def learn(self, context: int, start: int, stop: int) -> None:
        self._given = len(lessons := self._lessons(start, stop))
        self._extend(context, lessons)

    def unlearn(self, context: int, start: int, stop: int) -> None:
        self._teach_active()
        kept = len(self._contexts[context]) - len(self._lessons(start, stop))
        self._contexts[context] = self._contexts[context][: max(kept, 0)]

    def drop(self, context: int) -> None:
        self._teach_active()
        del self._contexts[context]

    def activate(self, context: int, *, afresh: bool) -> None:
        self._teach_active()
        if context != self._active and self._active in self._contexts:
            self._contexts[self._active] = self._contexts[self._active][-LENGTH:].copy()
        self._active = context
        if afresh:
            self._watcher.start(self._contexts[context], self._given)
            self._watched, self._score = self._now, 0.0
        elif self._score >= 1:
            self._watcher.pause()
            self._score = 0.0
        self._given = 0

    def _teach_active(self) -> None:
        """The active context gets its steps only when they are needed, which keeps `watch` free of copies."""
        if self._taught < self._now:
            self._extend(self._active, self._lessons(self._taught, self._now))
            self._taught = self._now

    def _lessons(self, start: int, stop: int) -> Floats:
        span = slice(start - self._first, stop - self._first)
        return self._recent[span].compress(~self._probing[span], axis=0)

    def _extend(self, context: int, rows: Floats) -> None:
        self._contexts[context] = np.concatenate((self._contexts[context], rows))[-(LENGTH + _MEMORY) :]

    @property
    def nbytes(self) -> int:
        return self._watcher.nbytes + self._recent.nbytes + sum(rows.nbytes for rows in self._contexts.values())

    def state(self) -> State:
        held = self._now - self._first
        return {name: getattr(self, f"_{name}") for name in _COUNTERS} | {
            "recent": self._recent[:held].copy(),
            "probing": self._probing[:held].copy(),
            "contexts": {str(context): rows for context, rows in self._contexts.items()},
            "watcher": self._watcher.state(),
        }

    def restore(self, state: State) -> None:
        for name in _COUNTERS:
            setattr(self, f"_{name}", state[name])
        held = self._now - self._first
        self._recent[:held], self._probing[:held] = state["recent"], state["probing"]
        self._contexts = {int(context): rows for context, rows in state["contexts"].items()}
        self._watcher.restore(state["watcher"])


_COUNTERS = ("active", "first", "now", "watched", "taught", "score")


def _is_row(value: Any, width: int) -> bool:
    """Whether `value` is plainly `width` floats within the limits."""
    if type(value) is np.ndarray and value.ndim == 1:
        value = value.tolist()
    return (
        type(value) in (list, tuple)
        and len(value) == width
        and set(map(type, value)) == {float}
        and math.hypot(*value) <= MAX_MAGNITUDE
    )

"""Decides whose actions a stream with episodes carries, and holds the table's alarms back until that is clear."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from scd.models.routes.census import Census, census, divergence, is_aimless
from scd.models.tapes import KEPT, MEMORY, TapeModel

_LENGTHS = 64  # kept of the first episodes, and again of the latest
_OPENING = 2048  # steps that show whether the stream began aimlessly
_ABRUPT = 120  # a learner's drift takes the table more steps than this to find
_MARKED = 0.08  # nats a step: the table finds a drift long before it has gone this far
_PROVEN = 256  # episodes without a sign of learning after which the table keeps the stream


@dataclass
class Triage:
    """Steps are counted from the stream's start. The `log` passed in holds those after the `first` episode end."""

    first: int
    finding: Literal["open", "source", "learner"] = "open"
    trusted: bool = False
    """Whether the episodes so far look like a source's."""
    aimless: bool = False
    episodes: int = 0
    due: int = 1
    """The number of episodes at which to look again."""
    last_end: int = -1
    lengths: list[int] = field(default_factory=list)
    held_from: int | None = None
    """Where the table placed the change whose alarm is waiting."""
    held_episodes: int = 0

    def count(self, ends: list[int], terminated: list[bool]) -> None:
        for end, ended in zip(ends, terminated, strict=True):
            self.lengths.append((end - self.last_end) * (1 if ended else -1))
            self.last_end = end
        del self.lengths[_LENGTHS:-_LENGTHS]
        self.episodes += len(ends)

    def hear_alarm(self, log: TapeModel, changed_at: int) -> bool:
        """Whether an alarm of the table stands at once."""
        if self.held_from is not None:
            return False
        self.held_from, self.held_episodes = changed_at, self.episodes
        return self.look(log, abrupt=log.now - changed_at <= _ABRUPT)

    def look(self, log: TapeModel, *, abrupt: bool = False) -> bool:
        """Take a census of the episodes. True if it lets a waiting alarm sound."""
        now, held_from = log.now, self.held_from
        found = census(log.run(max(self.first + 1, now - KEPT), now), np.array(self.lengths))
        if now - self.first < MEMORY:
            self.aimless = is_aimless(
                log.run(self.first + 1, min(max(held_from or now, self.first + 256), self.first + _OPENING))
            )
        grown = self.episodes >= 8 or (self.episodes >= 3 and now >= _OPENING)
        self.trusted = found.fixed or (grown and not self.aimless and not found.may_be_learner)
        self.due = self.episodes + 1 + (self.episodes if held_from is None else self.episodes - self.held_episodes) // 8
        if found.is_learner:
            self.finding = "learner"
            return False
        if held_from is None:
            if self.trusted and self.episodes >= _PROVEN and not found.timed_out:
                self.finding = "source"
            return False

        if found.fixed or (abrupt and self.trusted):
            if self.episodes >= 8 and not (found.timed_out or found.fixed):
                self.finding = "source"
            return True
        if not self._has_waited(log, found, held_from):
            return False
        if found.may_be_learner:
            self.finding = "learner"
        return not found.may_be_learner

    def _has_waited(self, log: TapeModel, found: Census, held_from: int) -> bool:
        """Whether a learner would have shown itself by now. One whose exploration decays takes longest."""
        episodes, steps = self.episodes - self.held_episodes, log.now - held_from
        if episodes >= 128 or (steps >= KEPT and not self.aimless):
            return True
        if episodes < 8 or steps < 300 + 400 * self.aimless or found.shift > 2.5 or found.may_be_learner:
            return False
        if self.episodes >= 64 and not self.aimless:
            return True
        before, after = log.run(held_from - KEPT, held_from), log.run(held_from, held_from + 300)
        return self.held_episodes >= 8 and divergence(before, after) > _MARKED

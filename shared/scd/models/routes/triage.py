"""Decides whose actions a stream with episodes carries, and holds the table's alarms back until that is clear."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from scd.models.routes.census import census, is_aimless
from scd.models.tapes import KEPT, TapeModel

_LENGTHS = 64  # kept of the first episodes, and again of the latest
_OPENING = 2048  # steps that show whether the stream began aimlessly
_ABRUPT = 120  # a learner's drift takes the table more steps than this to find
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
        if now - self.first < KEPT:
            self.aimless = is_aimless(log.run(self.first + 1, min(held_from or now, self.first + _OPENING)))
        grown = self.episodes >= 8 or (self.episodes >= 3 and now >= _OPENING)
        self.trusted = found.fixed or (grown and not self.aimless and not found.may_be_learner)
        self.due = self.episodes + 1 + (self.episodes // 8 if held_from is None else 0)
        if found.is_learner:
            self.finding = "learner"
            return False
        if held_from is None:
            if self.trusted and self.episodes >= _PROVEN and not found.timed_out:
                self.finding = "source"
            return False

        waited, steps = self.episodes - self.held_episodes, now - held_from
        if waited >= 64 or steps >= KEPT:
            if found.may_be_learner:
                self.finding = "learner"
            return not found.may_be_learner
        calm = waited >= 8 and steps >= 400 and self.episodes >= 32 and found.shift < 2.5 and not found.may_be_learner
        if not (calm or found.fixed or (abrupt and self.trusted)):
            return False
        if self.episodes >= 8 and not found.timed_out and not found.fixed:
            self.finding = "source"
        return True

"""How long a context's episodes take, and so when a policy has had its chance."""

from collections import Counter, deque
from collections.abc import Hashable
from math import sqrt
from statistics import median
from typing import Any

import numpy as np

from scd_client.learners.tape import Transition

_LATEST, _FEWEST = 40, 8  # episodes
_OVERLONG = 1.4  # times the length that a fifth of them pass
_SHORT = 0.85  # times the shortest
_CIRCLES = 3  # more repeats of one move than is usual. Fewer may be slips


def episodes_between_tries(stay: float, cost: float, gain: float) -> float:
    """For a shorter way that may reopen unseen. `cost` is a failed try's in steps, and `gain` each episode's.

    In a stay of L episodes, a try every T costs L cost / T, and finding out late costs T gain / 2. This T costs least.
    """
    return sqrt(2 * stay * cost / gain)


class Attempt:
    """One policy's stretch of an episode."""

    def __init__(self, trial: int | None, *, is_whole: bool) -> None:
        self.trial, self.is_whole = trial, is_whole
        self.steps = self.repeats = 0
        self._moves = Counter[Hashable]()

    def note(self, step: Transition) -> None:
        self._moves[move := (_key(step.state), _key(step.action))] += 1
        self.steps, self.repeats = self.steps + 1, max(self.repeats, self._moves[move])


class Pace:
    def __init__(self) -> None:
        self._latest: deque[tuple[int, int]] = deque(maxlen=_LATEST)
        self._rehearsals: deque[int] = deque(maxlen=_LATEST)
        self.typical = self.long = self._repeats = 0
        """The median length, and the one that a fifth of the episodes pass."""

    @property
    def is_known(self) -> bool:
        return len(self._latest) >= _FEWEST

    @property
    def on_trial(self) -> float:
        """The median length of the policy's trials, which may explore less than the learner does."""
        return median(self._rehearsals) if self._rehearsals else self.typical

    def note_rehearsal(self, rehearsal: Attempt) -> None:
        self._rehearsals.append(rehearsal.steps)

    def note(self, episode: Attempt) -> None:
        self._latest.append((episode.steps, episode.repeats))
        lengths, repeats = map(sorted, zip(*self._latest, strict=True))
        middle = len(lengths) // 2
        self.typical, self.long, self._repeats = lengths[middle], lengths[4 * len(lengths) // 5], repeats[middle]

    def is_overlong(self, attempt: Attempt) -> bool:
        return attempt.steps > _OVERLONG * self.long + 2

    def is_record(self, episode: Attempt) -> bool:
        """Whether the learner was quicker than its policy has been lately. A goal may have moved onto the way."""
        return episode.steps < min(self._rehearsals, default=0)

    def is_cut_short(self, trial: Attempt) -> bool:
        return trial.steps < _SHORT * min(self._rehearsals, default=0)

    def has_failed(self, attempt: Attempt) -> bool:
        """A policy that does not learn will not get out of a circle."""
        return self.is_overlong(attempt) or attempt.repeats >= self._repeats + _CIRCLES


def _key(value: Any) -> Hashable:
    if isinstance(value, Hashable) and not isinstance(value, tuple):
        return value
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)

"""Compares the habits that a learner has settled into with a stored context's."""

from typing import NamedTuple

import numpy as np

from scd.models.base import Difference
from scd.models.episodes.habits import Habits

OTHER_ROUTE = 0.25
"""Of an episode's actions. A learner that finds its way again need not take the same one."""
_SAME_ROUTE, _PRECISE = 0.05, 0.1  # how far apart one route's counts may be, and the error under which that shows
_MANY = 100  # episodes, beyond which an error is the stream's own
_DOING_WITHOUT = 3.0  # a detour adds actions. It takes another goal, or another way altogether, to do without some


class Likeness(NamedTuple):
    apart: float
    """The L1 distance between the mean counts of actions, as a share of an episode."""
    error: float
    """The distance that chance alone gives."""
    is_longer: bool
    is_precise: bool

    @classmethod
    def of(cls, now: Habits, stored: Habits) -> "Likeness":
        more, size = now.means - stored.means, max(now.means.sum(), stored.means.sum())
        errors = sum(habits.counts.var(axis=0) / len(habits.counts) for habits in (now, stored))
        length_error = sum(habits.counts.sum(axis=1).var() / len(habits.counts) for habits in (now, stored)) ** 0.5
        error = float(np.sqrt(errors).sum() / size)
        is_precise = error <= _PRECISE or len(now.counts) >= _MANY
        return cls(float(np.abs(more).sum() / size), error, bool(more.sum() > length_error), is_precise)

    @property
    def is_same(self) -> bool:
        is_sharp = self.error <= _PRECISE / 2 or (self.is_precise and self.error > _PRECISE)
        return is_sharp and self.apart <= self.error + _SAME_ROUTE and not self.is_longer


def difference(now: Habits, base: Habits) -> Difference:
    more, places = now.means - base.means, _detour(now.route, base.route)
    share = float(np.where(more > 0, more, -_DOING_WITHOUT * more).sum() / base.means.sum())
    if not Likeness.of(now, base).is_longer:  # then only the order of the actions can tell
        share = max(share, len(places) / len(now.route))
    return Difference(min(share, 1.0), [{"step": place} for place in places], (0,))


def _detour(route: tuple[int, ...], base: tuple[int, ...]) -> range:
    """The places at which a route leaves another, and before which it joins it again."""
    shared = min(len(route), len(base)) - 1
    leaves = next((place for place in range(shared) if route[place] != base[place]), shared)
    joins = next((place for place in range(shared - leaves) if route[-1 - place] != base[-1 - place]), shared - leaves)
    return range(leaves, len(route) - joins)

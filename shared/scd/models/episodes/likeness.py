"""Compares the habits that a learner has settled into with a stored context's."""

from itertools import combinations, product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats
from scd.models.base import Difference
from scd.models.episodes.habits import Habits
from scd.models.episodes.routes import Overlap
from scd.models.episodes.tally import KINDS
from scd.verdicts import Region

# Shares of an episode's actions.
_OTHER_ROUTE = 0.25  # a learner that finds its way again need not take the same one
_OTHER_END = 0.17  # what is left of that once actions that undo one another are set off
_SAME_ROUTE, _PRECISE = 0.05, 0.1  # how far apart one route's counts may be, and the error under which that shows

_MANY = 100  # episodes, beyond which an error is the stream's own
_LEAST_VARIANCE = 0.02
_SAME_ORDER = 0.7  # of the overlap among a context's own routes
_BY_CHANCE = 5  # steps that unrelated routes may share
_ROOM_TO_REJOIN = 32  # steps. In a shorter route, one obstacle may well alter every step of the way to the same end


class Likeness(NamedTuple):
    apart: float
    """The L1 distance between the mean counts of actions, as a share of an episode."""
    error: float
    """The distance that chance alone gives."""
    is_longer: bool
    is_precise: bool
    ends_elsewhere: bool
    is_clear: bool
    """Whether it shows how much has changed."""
    keeps_order: bool
    detour: range
    """The places at which the route has left the stored one."""
    changed: float
    """How much of the route that is."""

    @classmethod
    def of(cls, now: Habits, stored: Habits) -> "Likeness":
        more, size = now.means - stored.means, max(now.means.sum(), stored.means.sum())
        errors = sum(habits.counts.var(axis=0) / len(habits.counts) for habits in (now, stored))
        length_error = sum(habits.counts.sum(axis=1).var() / len(habits.counts) for habits in (now, stored)) ** 0.5
        apart, error = float(np.abs(more).sum() / size), float(np.sqrt(errors).sum() / size)
        is_longer, is_precise = bool(more.sum() > length_error), error <= _PRECISE or len(now.counts) >= _MANY
        astray = float(np.abs(_unexplained(more, now, stored)).sum() / size)

        overlap = Overlap.best_of(product(now.routes, stored.routes))
        length = min(len(route) for route in (*now.routes, *stored.routes))
        has_routes = now.has_route and stored.has_route
        ends_elsewhere, ends_there = astray > _OTHER_END + error / 2, astray <= _OTHER_END - error / 2
        if not has_routes:
            changed = 1.0
        elif ends_there:
            changed = (length - sum(overlap)) / max(length, _ROOM_TO_REJOIN)
        else:
            changed = 1 - (sum(overlap) - _BY_CHANCE) / length
        leaves = min(overlap.lead, length - 1)
        return cls(
            apart,
            error,
            is_longer,
            is_precise,
            ends_elsewhere,
            is_clear=is_precise and has_routes and (ends_there or ends_elsewhere),
            keeps_order=not has_routes or sum(overlap) >= _SAME_ORDER * min(map(_own_overlap, (now, stored))),
            detour=range(leaves, max(min(map(len, now.routes)) - overlap.tail, leaves + 1)),
            changed=min(max(changed, 0.0), 1.0),
        )

    @property
    def is_same(self) -> bool:
        is_sharp = self.error <= _PRECISE / 2 or (self.is_precise and self.error > _PRECISE)
        return is_sharp and self.apart <= self.error + _SAME_ROUTE and self.keeps_order and not self.is_longer

    @property
    def is_other(self) -> bool:
        return self.ends_elsewhere or self.apart > _OTHER_ROUTE + self.error / 2

    @property
    def difference(self) -> Difference:
        region: Region = [{"step": place} for place in self.detour]
        # Its parts only count fifths, so that the base with the least change is chosen, and a step more is no news.
        return Difference(max(self.changed, 0.0), region, (0,) * int(2 + 5 * self.changed))


def _own_overlap(habits: Habits) -> float:
    return fmean(sum(Overlap.best_of([pair])) for pair in combinations(habits.routes, 2))


def _unexplained(more: Floats, now: Habits, stored: Habits) -> Floats:
    """Each count's difference, less its regression on the others'.

    Exploration shows which actions undo one another, such as left and right. Another way to the same end holds more or
    fewer of both, and leaves nothing unexplained.
    """
    precision = np.linalg.inv(np.cov(now.counts.T) + np.cov(stored.counts.T) + _LEAST_VARIANCE * np.eye(KINDS))
    unexplained: Floats = precision @ more / precision.diagonal()
    return unexplained

"""Tells a learner's episodes from the sessions of a stationary source, by the steps alone.

A learner changes its actions in order to change how its episodes end, and comes to follow a route. A source's sessions
keep their lengths, and their symbols depend on what came just before, not on the place.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.models.routes.gauge import Integers
from scd.models.routes.habits import BAND, LOST
from scd.models.routes.signature import episodes_of, first_order, others_alike
from scd.models.tapes import FLAG_BITS, Rows
from scd.steps import TERMINATED

_LATEST = 24  # episodes in which a route is looked for


class Census(NamedTuple):
    fixed: bool
    """Episodes end by themselves at one length, so the place in the episode is exact."""
    lost: bool
    """Some episodes took far longer than others. Routes that were known from the start stay with the table."""
    shift: float
    """How far the lengths have moved, in standard deviations."""
    route: float
    """Nats that the place in the episode tells of the latest episodes' actions, if their lengths are alike."""
    timed_out: float
    """The share of the episodes that a time limit cut short."""

    @property
    def is_learner(self) -> bool:
        return not self.fixed and self.lost and (self.shift > 4.2 or self.route > 10)

    @property
    def may_be_learner(self) -> bool:
        return not self.fixed and self.lost and (self.shift > 3 or self.route > 3 or 0 < self.timed_out < 1)


def census(rows: Rows, lengths: Integers) -> Census:
    """`rows` are the latest steps. `lengths` are negative for episodes that were cut short."""
    sizes, cut = np.abs(lengths), lengths < 0
    alike = np.diff(sizes[1:][-2 * _LATEST :]) == 0  # the stream may begin within an episode
    episodes = [episode >> FLAG_BITS for episode in episodes_of(rows)[-_LATEST:] if episode[-1] & TERMINATED]
    return Census(
        fixed=bool(len(alike) and alike.mean() >= 0.85 and not cut.any()),
        lost=bool(sizes.max() > LOST * sizes[1:].min(initial=sizes.max()) or 0 < cut.mean() < 1),
        shift=_shift(sizes),
        route=_route(episodes) if len(episodes) >= 6 else 0.0,
        timed_out=float(cut.mean()) if cut.any() and (sizes[cut] == sizes.max()).all() else 0.0,
    )


def is_aimless(rows: Rows) -> bool:
    """Whether all pairs of actions seem equally likely, as they are for a learner that has met no reward yet."""
    alphabet, codes = np.unique(rows >> FLAG_BITS, return_inverse=True)
    if not 1 < (cells := len(alphabet) ** 2) < len(codes) / 2:
        return False
    counts, expected = np.unique(codes[:-1] * len(alphabet) + codes[1:], return_counts=True)[1], len(codes) / cells
    misfit = ((counts - expected) ** 2).sum() / expected + (cells - len(counts)) * expected
    return bool(misfit < cells + 5 * math.sqrt(2 * cells))


def divergence(before: Rows, after: Rows) -> float:
    """Nats a step by which the later actions are better predicted from each other than with the earlier ones too."""
    if not (len(before) and len(after)):
        return 0.0
    before, after = before >> FLAG_BITS, after >> FLAG_BITS
    return float(np.log(first_order([after])[0] / first_order([before, after])[1]).mean())


def _shift(lengths: Integers) -> float:
    """The largest Mann-Whitney statistic over all splits into earlier and later (Pettitt, 1979)."""
    count, ordered = len(lengths), np.sort(lengths)
    ranks = np.searchsorted(ordered, lengths) + np.searchsorted(ordered, lengths, side="right") - count
    if not ranks.any():
        return 0.0
    earlier = np.arange(1, count)
    scores = np.abs(ranks.cumsum()[:-1]) / np.sqrt(ranks.var() * earlier * (count - earlier) / (count - 1))
    return float(scores[2:-2].max(initial=0))  # a few odd episodes at either end are no shift


def _route(episodes: list[Rows]) -> float:
    """Each action is predicted from all the others, by the one before it, with and without its rough place."""
    typical = np.median([len(episode) for episode in episodes])
    alike = [episode for episode in episodes if abs(len(episode) - typical) <= BAND * typical]
    if len(alike) < 0.6 * len(episodes):
        return 0.0
    stretches = np.concatenate([np.arange(len(episode)) // max(1, int(typical // 8)) for episode in alike])
    before = np.concatenate([np.append(0, episode[:-1] + 1) for episode in alike])
    cells, without = stretches << 48 | before << 24, np.concatenate(first_order(alike))
    with_place = (others_alike(cells | np.concatenate(alike)) + 4 * without) / (others_alike(cells) + 4)
    return float(np.log(with_place / without).sum())

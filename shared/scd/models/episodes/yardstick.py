"""A context's habits, in the form that the kernels bet on."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats
from scd.models.episodes.habits import Habits
from scd.models.episodes.tally import KINDS
from scd.saving.snapshot import kept

MEASURES = np.array([*range(KINDS), KINDS, KINDS])
"""What each bet on a costlier episode is about: the count of one kind of action, or after those the length."""
STAKES = np.array([*[0.5] * KINDS, 0.5, 1.2])
CLIP = 2.0
"""Deviations. No one episode counts for more."""
LEAST_SPREAD = 0.6
"""Steps."""

# A learner has setbacks of its own, which double a few episodes. A change that breaks its route costs far more.
_SETBACK, _SETBACK_WITHOUT_ROUTE = 0.5, 4.0  # the excess, over the knee
_FEW = 14  # steady episodes. With so few, learning may only have paused, and the excess is doubled
_WORTH, _WORTH_WITHOUT_ROUTE = 0.3, 0.6  # of an episode's cost: a learner may keep to a worse route for dozens of them
_OVERLONG = 1.3  # times the length that a tenth of the episodes pass
_SHORT = 0.8  # times the length that a tenth stay under. Learning seldom saves more at once
_SHORTEST = 0.85  # and times the shortest, for a trial
_SEASONED, _ALIKE = 120, 1.4  # it well may before so many steady episodes, unless their lengths are within this factor


@kept
class Yardstick(NamedTuple):
    lengths: Floats
    """Sorted."""
    knee: float
    """The length that a quarter of the episodes pass, and the steps beyond it that are worth about a nat."""
    excess: float
    longest: float
    """The context's policy has failed if it takes more steps than this, or fewer than `shortest`."""
    shortest: float
    short: float
    """A length, and the share of the episodes that are no longer."""
    short_share: float
    means: Floats
    spreads: Floats
    prices: Floats
    """For each of MEASURES. A price is the log of what the stake wins on average."""
    worth: float
    """The factor on those bets."""
    pace: float
    pace_spread: float
    """The least that the mean length of the context's own trials may be, and their deviation."""
    failure: float = 0.0
    success: float = 0.0
    """The nats that a trial of the context's policy is worth against it."""

    @classmethod
    def of(cls, habits: Habits) -> "Yardstick":
        lengths, knee, count = habits.lengths, habits.length(0.75), len(habits.counts)
        setback, worth = (_SETBACK, _WORTH) if habits.has_route else (_SETBACK_WITHOUT_ROUTE, _WORTH_WITHOUT_ROUTE)
        excess = knee * setback * (1 + (_FEW / count) ** 2)
        is_seasoned = count >= _SEASONED or habits.length(0.9) <= _ALIKE * habits.length(0.1)
        short = _SHORT * habits.length(0.1) * is_seasoned
        short_share = (int((lengths <= short).sum()) + 1) / (len(lengths) + 2)
        measures = np.column_stack([habits.counts, habits.counts.sum(axis=1)])[:, MEASURES]
        means, spreads = measures.mean(axis=0), np.maximum(measures.std(axis=0), LEAST_SPREAD)
        won = np.exp(STAKES * ((measures - means) / spreads).clip(-CLIP, CLIP)).sum(axis=0)
        won += (len(lengths) - count) * np.exp(STAKES * CLIP)  # by the strays
        prices = np.log(won / len(lengths))
        longest = _OVERLONG * habits.length(0.9) + 2
        shortest = float(lengths[0]) * max(1 - 1 / count**0.5, _SHORTEST * is_seasoned)
        pace = habits.length(0.1), float(spreads[-1])
        return cls(lengths, knee, excess, longest, shortest, short, short_share, means, spreads, prices, worth, *pace)

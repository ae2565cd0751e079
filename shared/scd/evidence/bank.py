"""Sums come in banks, which the processor takes at once: so many bets or scans, or the stakes on one score.

A bet's gain is the log of its payoff. A score x is staked at several sizes s, up and down, and gains s x - s^2 / 2:
the smaller the stake, the longer its sum remembers. A scan is a statistic already, and is its own sum.
"""

from typing import Any

import numpy as np

from scd.arrays import record, single
from scd.jit import inlined
from scd.jit.lanes import LANES, Lanes

STAKES = np.outer([1, -1], 3.0 / 1.62 ** np.arange(LANES // 2)).ravel().astype(np.float32)
SCAN_STEPS = 32
"""A scan reaches h at most once in so many times exp(h) steps, if the model is right."""
PERIOD = 16
"""Steps between looks at whether a sum's excursion is over."""

EXCURSION = (
    "height",
    "peak",
    "lasted",
    "period_total",
    "swing",  # the gains less their mean, smoothed
    "pending_steps",
    "pending_peak",
    "pending_total",
    "pending_squares",
    "pending_swings",
    "bar",  # a level that holds until it is over
)
"""A sum's latest steps. They stay out of its record until they have proved to be no change."""
PAST = (
    "lived",  # steps in this very context
    "exposure",  # steps that the record is worth, with those of the context before
    "mean",
    "variance",
    "long_variance",  # a step's share of the variance of long sums
    "highest",
    "second",  # highest peak
)
"""Its record, which fades, so that a young model's mistakes do not stay."""
_LEVEL = (
    "toll",
    "per_level",
    "caution",  # the factor on the level for want of experience
    "dispersion",  # the level over the theorem's
    "strayed",  # the same, by the record alone
)
_ROLE = (
    "is_sum",  # as opposed to a scan
    "log_weight",  # its share of the false alarms
    "youth",  # the exposure at which its caution is 2
)

BANK = record(
    *((name, "f4", LANES) for name in (*EXCURSION, *PAST, *_LEVEL, *_ROLE)),
    ("is_score", "i4"),
    ("signal", "i4"),  # its first
    ("typical", "u4"),  # the lane that scans go by
    ("heard", "f4"),  # steps of this period on which the signal said something
    ("pace", "f4"),  # their usual share
    ("wariness", "f4"),  # from 0 to 1, by how restless its sums have been
    ("shared_wariness", "f4"),  # and by other signs: those of all banks, or what the model sees
    ("per_experience", "f4"),
    ("slack", "f4"),
    ("margin", "f4"),  # a factor on the levels, which false alarms raise
    ("log_patience", "f4"),
    ("horizon", "f4"),  # the most exposure
)


@inlined
def staked(bank: Any, total: float, count: float, stake: Lanes) -> Lanes:
    """What a stake, or each of a bank's, gains on `count` scores."""
    return stake * (total - single(0.5) * stake * count) - abs(stake) * bank.slack * count

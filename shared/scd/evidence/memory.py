"""Enters each sum's excursions in its record, once they have proved to be no change."""

from typing import Any

import numpy as np

from scd.arrays import Records, float32_of, single
from scd.evidence.bank import LANES, PERIOD
from scd.evidence.levels import set_levels
from scd.jit import inlined, lean

MARGIN = 0.15
"""What a false alarm adds to the factor on every level. The promised steps without one take twice that away."""

_OVER, _CALM = single(0.25), single(0.3)  # of a sum's peak, and of the level of the loudest in its bank
_WORTH = single(0.35)  # of a step, in exposure: old steps fade, so the record's mean age is shorter than its life
_OWN_PRIOR = single(16)  # steps that the mean of the context before is worth
_PEAK_FADING = single(0.2)
_SCORE_WAIT, _LEAST_SCORE_WAIT, _BET_WAIT = single(0.5), single(64), single(0.25)  # shares of the steps lived
_SCAN_LOUDNESS = single(0.7)  # a scan is seldom near 0
_GROWN, _LOUD, _CLIMBING = single(1000), single(0.2), single(0.6)  # steps; and shares of its level, and of its peak


@inlined
def _longest_wait(bank: Any, lane: int, is_rising: float) -> float:
    """What outlasts a good part of a context's life is that context's way, unless it is still growing."""
    lived = bank.lived[lane]
    as_bet = _BET_WAIT * lived + is_rising * max(lived - _GROWN * bank.wariness * bank.is_sum[lane], single(0))
    steps: float = max(_SCORE_WAIT * lived, _LEAST_SCORE_WAIT) if bank.is_score else as_bet
    return steps


@inlined
def _add_period(bank: Any, lane: int, heard: float) -> None:
    """Only upward swings count toward the long-run variance, since only they raise alarms."""
    carried = single(1) - heard / single(4 * PERIOD)
    bank.lived[lane] += heard
    swing = carried * bank.swing[lane] + bank.period_total[lane] - heard * bank.mean[lane]
    bank.swing[lane] = swing = swing * single(bank.lived[lane] > single(PERIOD))
    upward = swing * max(swing, single(0)) / bank.caution[lane] ** 2
    bank.pending_swings[lane] += single(2) * (single(1) - carried * carried) * upward
    bank.pending_steps[lane] += heard
    bank.pending_total[lane] += bank.period_total[lane]
    bank.period_total[lane] = 0


@inlined
def _enter(bank: Any, lane: int, enters: float) -> None:
    """`enters` is 0 or 1. Without branches, the loop over lanes vectorises."""
    waits = single(1) - enters
    steps, total, mean = bank.pending_steps[lane], bank.pending_total[lane], bank.mean[lane]
    bank.exposure[lane] = exposure = min(bank.exposure[lane] + _WORTH * enters * steps, bank.horizon)
    per_step = enters / max(exposure, steps)
    per_own_step = enters / max(min(exposure, _WORTH * bank.lived[lane] + _OWN_PRIOR), steps)
    bank.mean[lane] = later_mean = mean + (total - steps * mean) * per_own_step
    squares = bank.pending_squares[lane] - (mean + later_mean) * total + steps * mean * later_mean
    bank.variance[lane] += (squares - steps * bank.variance[lane]) * per_step
    bank.long_variance[lane] += (bank.pending_swings[lane] - steps * bank.long_variance[lane]) * per_step
    peak, faded = enters * bank.pending_peak[lane], single(1) - _PEAK_FADING * steps * per_step
    bank.second[lane] = max(min(peak, faded * bank.highest[lane]), faded * bank.second[lane])
    bank.highest[lane] = max(peak, faded * bank.highest[lane])
    bank.pending_steps[lane] *= waits
    bank.pending_total[lane] *= waits
    bank.pending_squares[lane] *= waits
    bank.pending_swings[lane] *= waits
    bank.pending_peak[lane] *= waits


@lean
def remember(bank: Any) -> None:
    """End a period."""
    heard, bank.heard = bank.heard, 0
    bank.margin = max(bank.margin - single(PERIOD * 2 * MARGIN) / bank.horizon, single(1))
    bank.pace += (heard / PERIOD - bank.pace) * (0.5 if heard > bank.pace * PERIOD else 0.02)
    if not heard:
        for lane in range(LANES):
            bank.lasted[lane] += single(PERIOD) * (bank.height[lane] > 0)
        return
    loudest = rising = np.int32(0)
    for lane in range(LANES):
        loudness = (
            bank.height[lane] * bank.per_level[lane] * (_SCAN_LOUDNESS + (1 - _SCAN_LOUDNESS) * bank.is_sum[lane])
        )
        loudest = max(loudest, np.float32(loudness).view(np.int32))
        rising = max(
            rising, np.float32(loudness * single(bank.height[lane] > _CLIMBING * bank.peak[lane])).view(np.int32)
        )
    is_calm, is_rising = single(float32_of(loudest) < _CALM), single(float32_of(rising) > _LOUD)
    for lane in range(LANES):
        _add_period(bank, lane, heard)
        is_over = single(bank.height[lane] <= _OVER * bank.peak[lane])
        is_overdue = single(bank.pending_steps[lane] > _longest_wait(bank, lane, is_rising))
        bank.pending_peak[lane] = max(bank.pending_peak[lane], is_over * bank.peak[lane] / bank.caution[lane])
        _enter(bank, lane, max(is_over * is_calm, is_overdue, single(bank.bar[lane] > 0)))
        bank.peak[lane] += is_over * (bank.height[lane] - bank.peak[lane])
        bank.bar[lane] *= single(1) - is_over
        bank.lasted[lane] = (single(1) - is_over) * (bank.lasted[lane] + single(PERIOD))
    set_levels(bank)


@lean
def restart(banks: Records) -> None:
    """Begin every sum again. The excursions under way were a change, and stay out of the record."""
    for bank in banks:
        bank.heard = bank.loudness = 0
        for lane in range(LANES):
            bank.height[lane] = bank.peak[lane] = bank.bar[lane] = bank.lasted[lane] = bank.swing[lane] = 0
            bank.period_total[lane] = bank.pending_steps[lane] = bank.pending_total[lane] = 0
            bank.pending_squares[lane] = bank.pending_swings[lane] = bank.pending_peak[lane] = 0
        set_levels(bank)

"""Enters each sum's excursions in its record, once they have proved to be no change."""

from typing import Any

from scd.arrays import Records, single
from scd.evidence.bank import PERIOD
from scd.evidence.levels import set_levels
from scd.jit import inlined, lean
from scd.jit.lanes import Lanes, highest, laned, larger, smaller, where

MARGIN = 0.15
"""What a false alarm adds to the factor on every level. The promised steps without one take twice that away."""

_OVER, _CALM = 0.25, 0.3  # of a sum's peak, and of the level of the loudest in its bank
_WORTH = 0.35  # of a step, in exposure: old steps fade, so the record's mean age is shorter than its life
_OWN_PRIOR = 16  # steps that the mean of the context before is worth
_PEAK_FADING = 0.2
_SCORE_WAIT, _LEAST_SCORE_WAIT, _BET_WAIT = 0.5, 64, 0.25  # shares of the steps lived
_SCAN_LOUDNESS = 0.7  # a scan is seldom near 0
_GROWN, _LOUD, _CLIMBING = 1000, 0.2, 0.6  # steps; and shares of its level, and of its peak


@inlined
def _longest_wait(bank: Any, is_rising: bool) -> Lanes:
    """What outlasts a good part of a context's life is that context's way, unless it is still growing."""
    if bank.is_score:
        return larger(_SCORE_WAIT * bank.lived, _LEAST_SCORE_WAIT)
    return _BET_WAIT * bank.lived + is_rising * larger(bank.lived - _GROWN * bank.wariness * bank.is_sum, 0)


@inlined
def _add_period(bank: Any, heard: float, per_caution: Lanes) -> None:
    """Only upward swings count toward the long-run variance, since only they raise alarms."""
    carried = 1 - heard / (4 * PERIOD)
    bank.lived += heard
    bank.swing = swing = (carried * bank.swing + bank.period_total - heard * bank.mean) * (bank.lived > PERIOD)
    upward = larger(swing, 0) * per_caution
    bank.pending_swings += 2 * (1 - carried * carried) * upward * upward
    bank.pending_steps += heard
    bank.pending_total += bank.period_total
    bank.period_total = 0


@inlined
def _enter(bank: Any, enters: Lanes) -> None:
    """Move what is pending to the record, in the lanes where `enters` is 1."""
    steps, total, mean = bank.pending_steps, bank.pending_total, bank.mean
    bank.exposure = exposure = smaller(bank.exposure + _WORTH * enters * steps, bank.horizon)
    per_step = enters / larger(exposure, steps)
    per_own_step = enters / larger(smaller(exposure, _WORTH * bank.lived + _OWN_PRIOR), steps)
    bank.mean = later_mean = mean + (total - steps * mean) * per_own_step
    squares = bank.pending_squares - (mean + later_mean) * total + steps * mean * later_mean
    bank.variance += (squares - steps * bank.variance) * per_step
    bank.long_variance += (bank.pending_swings - steps * bank.long_variance) * per_step
    peak, faded = enters * bank.pending_peak, 1 - _PEAK_FADING * steps * per_step
    bank.second = larger(smaller(peak, faded * bank.highest), faded * bank.second)
    bank.highest = larger(peak, faded * bank.highest)
    _keep_pending(bank, 1 - enters)


@inlined
def _keep_pending(bank: Any, share: Lanes) -> None:
    bank.pending_steps *= share
    bank.pending_total *= share
    bank.pending_squares *= share
    bank.pending_swings *= share
    bank.pending_peak *= share


@lean
def remember(record: Any) -> None:
    """End a period."""
    bank = laned(record)
    heard, bank.heard = bank.heard, 0
    bank.margin = max(bank.margin - single(PERIOD * 2 * MARGIN) / bank.horizon, single(1))
    bank.pace += (heard / PERIOD - bank.pace) * (0.5 if heard > bank.pace * PERIOD else 0.02)
    if not heard:
        bank.lasted += PERIOD * (bank.height > 0)
        return
    loudness, per_caution = bank.height * bank.per_level * where(bank.is_sum, 1.0, _SCAN_LOUDNESS), 1 / bank.caution
    is_calm, is_rising = highest(loudness) < _CALM, highest(loudness * (bank.height > _CLIMBING * bank.peak)) > _LOUD
    _add_period(bank, heard, per_caution)
    is_over, is_overdue = bank.height <= _OVER * bank.peak, bank.pending_steps > _longest_wait(bank, is_rising)
    bank.pending_peak = larger(bank.pending_peak, is_over * bank.peak * per_caution)
    _enter(bank, larger(is_over * is_calm, larger(is_overdue, bank.bar > 0)))
    bank.peak = where(is_over, bank.height, bank.peak)
    bank.bar = where(is_over, 0, bank.bar)
    bank.lasted = where(is_over, 0, bank.lasted + PERIOD)
    set_levels(record)


@lean
def restart(banks: Records) -> None:
    """Begin every sum again. The excursions under way were a change, and stay out of the record."""
    for record in banks:
        bank = laned(record)
        bank.heard = bank.height = bank.peak = bank.bar = bank.lasted = bank.swing = bank.period_total = 0
        _keep_pending(bank, 0)
        set_levels(record)

"""Sets each sum's toll and alarm level by its record.

If E[exp(gain)] <= 1, and the gains average -d, a sum takes at least (exp(h) - h - 1) / d steps on average to reach h
(Khan, 1978). That gives the theorem's level. Real streams are burstier, so the record gives two more: that of a
Brownian motion with the sum's long-run variance, and that of an exponential tail through its highest peaks. The
largest holds. A toll keeps the gains' mean below 0, whatever the model's faults.
"""

import math
from typing import Any

from scd.arrays import Records, quick_log
from scd.evidence.bank import SCAN_STEPS
from scd.jit import inlined, lean
from scd.jit.lanes import Lanes, laned, larger, log, root, smaller, total, where

_LEAST_FALL = 0.002  # nats a step. A sum whose gains vary by less is idle
_FALL_BY_VARIANCE, _FALL_BY_ERROR = 0.18, 0.6  # the second in standard errors of the mean
_FALL_BY_MEAN = 0.4  # a bet that wins all the time wins more in some stretches than in others
_SPREAD_SHARE, _PEAK_SHARE = 0.7, 0.88  # of the two estimates, whose maximum would overshoot
_SPREAD_BY_PEAK = 0.75  # a bet that has never been high has no long tail, however its losses swing
_WARY_OF_ONE = 0.8  # how far wariness lets one peak, of a height that chance gives, count as a long tail
_BORROWED, _OWN_EXCURSIONS = 2.0, 10  # of the bank's restlessness, by a bet that has had so few excursions
_EXCESS_AGAIN = 0.35  # a record that passes the theorem has seen only a part of the tail
_BY_CHANCE = 0.4  # so far one sum may stray in a calm stream
_OVER_HIGHEST = 1.2
_RESTLESS_SCORE, _RESTLESS_BETS, _WARINESS_SLOPE = 1.08, 1.15, 4
_WARY_THEOREM, _WARY_RECORD, _WARY_SCAN = 0.1, 0.3, 0.5  # what wariness adds to each level
_FIT_STEPS, _FIT_NATS = 25, 18  # of experience, at which a fit's own error doubles a level


@inlined
def _restlessness(bank: Any) -> float:
    """The geometric mean of how far its busy sums have strayed."""
    is_busy = (bank.variance > _LEAST_FALL) * bank.is_sum
    return math.exp(total(is_busy * log(larger(bank.strayed, 1))) / (total(is_busy) + 1e-3))


@inlined
def _by_record(bank: Any, log_steps: Lanes, drift: Lanes, scale: Lanes) -> Lanes:
    """`scale` is the factor by which a sum's tail is longer than the theorem's."""
    by_spread = scale * larger(log_steps + log(drift) - log(scale), 4)
    peak = 0.5 * (bank.highest + bank.second)
    rate = where(bank.is_sum, drift / (0.5 * peak + drift), drift)  # excursions a step
    reach = larger(log_steps + log(rate), 3) / log(8 + bank.exposure * rate)
    return larger(by_spread, _PEAK_SHARE * reach * peak)


@inlined
def _longest_tail(bank: Any, excursions: Lanes) -> Lanes:
    """The most that a bet's peaks bear out. In a calm stream one peak may be a change, and low ones are chance."""
    doubt = 1 - _WARY_OF_ONE * max(bank.wariness, bank.shared_wariness)
    unproved = bank.highest - bank.second + log(1 + excursions)
    return 1 + _SPREAD_BY_PEAK * larger(bank.highest - doubt * unproved, 0)


@lean
def set_levels(record: Any) -> None:
    bank, typical = laned(record), record.typical
    is_sum, per_step, restless = bank.is_sum, 1 / (bank.exposure + 1), _restlessness(bank)
    calm = _RESTLESS_SCORE if bank.is_score else _RESTLESS_BETS
    bank.wariness = wariness = min(max(restless - calm, 0.0) * _WARINESS_SLOPE, 1.0)
    wary = max(wariness, bank.shared_wariness * bank.is_score)

    long_variance = is_sum * bank.long_variance
    least_fall = larger(_FALL_BY_VARIANCE * bank.variance, _FALL_BY_ERROR * root(long_variance * per_step))
    bank.toll = toll = is_sum * larger(bank.mean + larger(least_fall, _FALL_BY_MEAN * bank.mean), 0)
    fall = larger(toll - bank.mean, _LEAST_FALL)
    drift = where(is_sum, smaller(larger(fall, 0.5 * bank.variance), 1), 1 / SCAN_STEPS)
    overshoot = is_sum * smaller(root(larger(bank.variance, 0)), 1)
    log_steps = bank.log_patience + quick_log(max(min(2 * bank.pace, 1.0), 0.01)) - bank.log_weight - overshoot
    by_theorem = larger(log_steps + log(drift), 4)
    per_theorem = 1 / by_theorem

    scale = _SPREAD_SHARE / 2 * long_variance / fall
    least = 1 + wary * _WARY_THEOREM
    if not bank.is_score:
        excursions = bank.exposure * drift
        scale = smaller(scale, _longest_tail(bank, excursions))
        least += _BORROWED * max(restless - calm, 0.0) / (1 + excursions / _OWN_EXCURSIONS)
    scan_scale = record.is_sum[typical] * record.dispersion[typical] / max(record.caution[typical], 1) - _BY_CHANCE
    by_record = _by_record(bank, log_steps, drift, where(is_sum, larger(scale, 0.25), max(scan_scale, 1.0)))
    by_record += smaller(larger(by_record - _PEAK_SHARE * by_theorem, 0), _EXCESS_AGAIN * by_record)
    bank.strayed = larger(by_record * per_theorem, 1)
    by_record *= 1 + wary * (_WARY_RECORD + _WARY_SCAN * (1 - is_sum))
    level = larger(larger(_OVER_HIGHEST * bank.highest, by_theorem * least), by_record)

    bank.caution = 1 + bank.youth * per_step + bank.per_experience * (_FIT_STEPS + _FIT_NATS * restless / drift)
    level *= bank.margin * bank.caution
    bank.dispersion, bank.per_level = level * per_theorem, 1 / larger(level, bank.bar)


@lean
def raise_bars(banks: Records, factor: float) -> None:
    """Have each sum climb by this factor before it is an alarm."""
    for record in banks:
        bank = laned(record)
        bank.bar = larger(bank.bar, factor * bank.height)
        set_levels(record)


@lean
def mean_dispersion(banks: Records) -> float:
    summed = count = 1e-9
    for record in banks:
        bank = laned(record)
        is_busy = bank.variance > _LEAST_FALL
        summed, count = summed + total(is_busy * bank.dispersion / bank.caution), count + total(is_busy)
    return summed / count

"""Sets each sum's toll and alarm level by its record.

If E[exp(gain)] <= 1, and the gains average -d, a sum takes at least (exp(h) - h - 1) / d steps on average to reach h
(Khan, 1978). That gives the theorem's level. Real streams are burstier, so the record gives two more: that of a
Brownian motion with the sum's long-run variance, and that of an exponential tail through its highest peaks. The
largest holds. A toll keeps the gains' mean below 0, whatever the model's faults.
"""

from typing import Any

import numpy as np

from scd.arrays import Records, quick_log, single
from scd.evidence.bank import LANES, SCAN_STEPS
from scd.jit import inlined, lean

_LEAST_FALL = single(0.002)  # nats a step. A sum whose gains vary by less is idle
_FALL_BY_VARIANCE, _FALL_BY_ERROR = single(0.18), single(0.6)  # the second in standard errors of the mean
_SPREAD_SHARE, _PEAK_SHARE = single(0.7), single(0.88)  # of the two estimates, whose maximum would overshoot
_SPREAD_BY_PEAK = single(0.75)  # a bet that has never been high has no long tail, however its losses swing
_EXCESS_AGAIN = single(0.35)  # a record that passes the theorem has seen only a part of the tail
_BY_CHANCE = single(0.4)  # so far one sum may stray in a calm stream
_OVER_HIGHEST = single(1.2)
_RESTLESS_SCORE, _RESTLESS_BETS, _WARINESS_SLOPE = single(1.08), single(1.15), single(4)
_WARY_THEOREM, _WARY_RECORD, _WARY_SCAN = single(0.1), single(0.3), single(0.5)  # what wariness adds to each level
_FIT_STEPS, _FIT_NATS = single(25), single(18)  # of experience, at which a fit's own error doubles a level


@inlined
def _restlessness(bank: Any) -> float:
    """The geometric mean of how far its busy sums have strayed."""
    total = count = single(1e-3)
    for lane in range(LANES):
        weight = single(bank.variance[lane] > _LEAST_FALL) * bank.is_sum[lane]
        total, count = total + weight * quick_log(max(bank.strayed[lane], single(1))), count + weight
    mean: float = np.exp((total - single(1e-3)) / count)
    return mean


@inlined
def _by_record(bank: Any, lane: int, log_steps: float, drift: float, scale: float) -> float:
    """`scale` is the factor by which the sum's tail is longer than the theorem's."""
    by_spread = scale * max(log_steps + quick_log(drift / scale), single(4))
    peak = single(0.5) * (bank.highest[lane] + bank.second[lane])
    rate = drift / (single(0.5) * peak + drift) if bank.is_sum[lane] else drift  # excursions a step
    reach = max(log_steps + quick_log(rate), single(3)) / quick_log(single(8) + bank.exposure[lane] * rate)
    level: float = max(by_spread, _PEAK_SHARE * reach * peak)
    return level


@lean
def set_levels(bank: Any) -> None:
    zero, one = single(0), single(1)
    log_patience = bank.log_patience + quick_log(max(min(single(2) * bank.pace, one), single(0.01)))
    restless, typical = _restlessness(bank), bank.typical
    bank.wariness = min(
        max(restless - (_RESTLESS_SCORE if bank.is_score else _RESTLESS_BETS), zero) * _WARINESS_SLOPE, one
    )
    wary = max(bank.wariness, bank.shared_wariness * single(bank.is_score))
    scan_scale = max(
        bank.is_sum[typical] * bank.dispersion[typical] / max(bank.caution[typical], one) - _BY_CHANCE, one
    )
    for lane in range(LANES):
        is_sum, per_step = bank.is_sum[lane], one / (bank.exposure[lane] + one)
        mean, variance, long_variance = bank.mean[lane], bank.variance[lane], is_sum * bank.long_variance[lane]
        least_fall = max(_FALL_BY_VARIANCE * variance, _FALL_BY_ERROR * np.sqrt(long_variance * per_step))
        bank.toll[lane] = toll = is_sum * max(zero, mean + least_fall)
        fall = max(toll - mean, _LEAST_FALL)
        drift = min(max(fall, single(0.5) * variance), one) if is_sum else single(1 / SCAN_STEPS)
        overshoot = is_sum * min(one, np.sqrt(max(variance, zero)))
        log_steps = log_patience - bank.log_weight[lane] - overshoot

        by_theorem = max(log_steps + quick_log(drift), single(4))
        scale = _SPREAD_SHARE * long_variance / (single(2) * fall)
        scale = scale if bank.is_score else min(scale, one + _SPREAD_BY_PEAK * bank.highest[lane])
        scale = max(scale, single(0.25)) if is_sum else scan_scale
        by_record = _by_record(bank, lane, log_steps, drift, scale)
        by_record += min(max(by_record - _PEAK_SHARE * by_theorem, zero), _EXCESS_AGAIN * by_record)
        bank.strayed[lane] = max(by_record / by_theorem, one)
        by_record *= one + wary * (_WARY_RECORD + _WARY_SCAN * (one - is_sum))
        level = max(_OVER_HIGHEST * bank.highest[lane], by_theorem * (one + wary * _WARY_THEOREM), by_record)

        caution = one + bank.youth[lane] * per_step + bank.per_experience * (_FIT_STEPS + _FIT_NATS * restless / drift)
        level *= bank.margin * caution
        bank.caution[lane], bank.dispersion[lane] = caution, level / by_theorem
        bank.per_level[lane] = one / max(level, bank.bar[lane])


@lean
def raise_bars(banks: Records, factor: float) -> None:
    """Have each sum climb by this factor before it is an alarm."""
    for bank in banks:
        for lane in range(LANES):
            bank.bar[lane] = max(bank.bar[lane], factor * bank.height[lane])
        bank.loudness /= max(factor, 1.0)
        set_levels(bank)


@lean
def mean_dispersion(banks: Records) -> float:
    total = count = 1e-9
    for bank in banks:
        for lane in range(LANES):
            if bank.variance[lane] > _LEAST_FALL:
                total, count = total + bank.dispersion[lane] / bank.caution[lane], count + 1
    return total / count

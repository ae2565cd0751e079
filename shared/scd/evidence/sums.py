"""Page's cumulative sums of every signal, each with an alarm level that its own past sets.

    S <- max(0, S + gain - toll)

A bet's gain is the log of its payoff. A score x is staked at several sizes s, up and down, and gains s x - s^2 / 2:
the smaller the stake, the longer its sum remembers. A scan is a statistic already, and is its own sum.

If E[exp(gain)] <= 1, and the gains average -d, a sum takes at least (exp(h) - h - 1) / d steps on average to reach h
(Khan, 1978). That gives the theorem's level. Real streams are burstier, so each sum also keeps the moments of the peaks
that it has reached. An exponential tail through them gives the record's level, and the larger of the two holds.
"""

from typing import Any

import numpy as np

from scd.arrays import Floats, Records, Singles, float32_of, quick_log, record, signed, single, unsigned
from scd.evidence.log import SCORE, STEP
from scd.jit import inlined, lean

LANES = 16
"""Sums come in banks of this many, which the processor takes at once: so many bets or scans, or one score's stakes."""

STAKES = np.outer([1, -1], 3.0 / 1.62 ** np.arange(LANES // 2)).ravel().astype(np.float32)
SCAN_STEPS = 32
"""A scan reaches h at most once in so many times exp(h) steps, if the model is right."""
MARGIN = 0.15
PERIOD = 16
"""Steps between looks at whether a sum's excursion is over."""

_WORST_LOSS = single(-2)

BANK = record(
    *(
        (name, "f4", LANES)
        for name in (
            # The excursion under way, which stays out of the record until it is over.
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
            # The record. It fades, so that a young model's mistakes do not stay.
            "lived",  # steps in this very context
            "exposure",  # steps that the record is worth, with those of the context before
            "mean",
            "variance",
            "long_variance",  # a step's share of the variance of long sums
            "highest",
            "second",  # highest peak
            "youth",  # the exposure at which its caution is 2
            # What follows from the record.
            "toll",
            "per_level",
            "caution",
            "dispersion",  # the level over the theorem's
            "strayed",
            "is_sum",  # as opposed to a scan
            "log_weight",  # its share of the false alarms
        )
    ),
    ("is_score", "i4"),
    ("signal", "i4"),
    ("heard", "f4"),  # steps of this period on which the signal said something
    ("pace", "f4"),  # their usual share
    ("wariness", "f4"),
    ("shared_wariness", "f4"),
    ("loudness", "f4"),  # the highest sum over its level
    ("typical", "u4"),
    ("per_experience", "f4"),
    ("slack", "f4"),
    ("margin", "f4"),
    ("log_patience", "f4"),
    ("horizon", "f4"),
    ("tune", "f4", 30),
)


@inlined
def _add(bank: Any, lane: int, height: float, gain: float, noted: float) -> int:
    """Returns the sum over its level as bits, whose maximum vectorises as that of floats does not."""
    height = max(single(0), height + gain - bank.toll[lane])
    bank.height[lane], bank.peak[lane] = height, max(bank.peak[lane], height)
    bank.period_total[lane] += noted
    bank.pending_squares[lane] += noted * noted
    return np.float32(height * bank.per_level[lane]).view(np.int32)  # type: ignore[return-value]


@inlined
def take_bets(bank: Any, gains: Singles, first: int) -> float:
    """Add one step's gains, from `gains[first]` on, and return the highest sum over its level."""
    best = np.int32(0)
    bank.heard += 1
    for lane in range(LANES):
        gain = gains[unsigned(first + lane)]
        best = max(best, _add(bank, lane, bank.is_sum[lane] * bank.height[lane], gain, max(gain, _WORST_LOSS)))
    return float32_of(best)


@inlined
def _take_score(bank: Any, score: float) -> float:
    if score == score:
        best = np.int32(0)
        for lane in range(LANES):
            gain = _staked(bank, score, single(1), STAKES[lane])
            best = max(best, _add(bank, lane, bank.height[lane], gain, gain))
        bank.heard, bank.loudness = bank.heard + 1, float32_of(best)
    return float(bank.loudness)


@inlined
def _staked(bank: Any, total: float, count: float, stake: float) -> float:
    return stake * (total - single(0.5) * stake * count) - abs(stake) * bank.slack * count


@inlined
def ends_period(step: float) -> bool:
    return signed(step) % PERIOD == PERIOD - 1


@lean
def take(banks: Records, signals: Singles, rows: Floats, start: int) -> int:
    """Add the signals of the steps from `rows[start]` on, and note their scores, until one is an alarm."""
    for index in range(len(signals)):
        score, step = single(0), signals[index]
        for bank in banks:
            if bank.is_score:
                score = max(score, _take_score(bank, step[unsigned(bank.signal)]))
            else:
                score = max(score, take_bets(bank, step, bank.signal))
        rows[start + index, SCORE] = score
        if score >= 1:
            return start + index + 1
        if ends_period(rows[start + index, STEP]):
            wariness = single(0)
            for bank in banks:
                wariness += bank.wariness
            for bank in banks:
                bank.shared_wariness = min(single(2.5) * wariness / single(len(banks)), single(1))
                remember(bank)
    return start + len(signals)


@lean
def remember(bank: Any) -> None:
    """End a period. Each excursion that is over enters the record, and so does one that outlasts a part of it."""
    heard, bank.heard = bank.heard, 0
    bank.margin = max(bank.margin - single(PERIOD * 2 * MARGIN) / bank.horizon, single(1))
    bank.pace += (heard / PERIOD - bank.pace) * (0.5 if heard > bank.pace * PERIOD else 0.02)
    if not heard:
        for lane in range(LANES):
            bank.lasted[lane] += single(PERIOD) * (bank.height[lane] > 0)
        return
    loudest = np.int32(0)
    for lane in range(LANES):
        loudest = max(loudest, np.float32(bank.is_sum[lane] * bank.height[lane] * bank.per_level[lane]).view(np.int32))
    carried = single(1) - heard / single(4 * PERIOD)
    is_calm = single(float32_of(loudest) < bank.tune[24])
    for lane in range(LANES):
        bank.lived[lane] = lived = bank.lived[lane] + heard
        mean = bank.mean[lane]
        swing = carried * bank.swing[lane] + bank.period_total[lane] - heard * mean
        steps, total = bank.pending_steps[lane] + heard, bank.pending_total[lane] + bank.period_total[lane]
        knows_mean = single(lived > single(PERIOD))
        bank.swing[lane] = swing = knows_mean * swing
        swings = bank.pending_swings[lane] + single(2) * (single(1) - carried * carried) * swing * max(swing, single(0)) / bank.caution[lane] ** 2

        over = single(bank.height[lane] <= single(0.25) * bank.peak[lane])
        enters = max(over * is_calm, single(steps > (max(bank.tune[25] * lived, single(64)) if bank.is_score else bank.tune[11] * lived + bank.tune[26] * max(lived - bank.tune[27] * bank.is_sum[lane], single(0)) * single(bank.height[lane] * bank.per_level[lane] > bank.tune[28]) * single(bank.height[lane] > bank.tune[29] * bank.peak[lane]))), single(bank.bar[lane] > 0))
        entering, waits = enters * steps, single(1) - enters
        bank.exposure[lane] = exposure = min(bank.exposure[lane] + bank.tune[0] * entering, bank.horizon)
        per_step = enters / max(exposure, steps)
        per_own_step = enters / max(min(exposure, bank.tune[0] * lived + bank.tune[13]), steps)
        bank.mean[lane] = later_mean = mean + (total - steps * mean) * per_own_step
        squares = bank.pending_squares[lane] - (mean + later_mean) * total + steps * mean * later_mean
        bank.variance[lane] += (squares - steps * bank.variance[lane]) * per_step
        bank.long_variance[lane] += (swings - steps * bank.long_variance[lane]) * per_step
        fade = steps * per_step
        peak = max(bank.pending_peak[lane], over * bank.peak[lane] / bank.caution[lane])
        bank.pending_peak[lane], peak = waits * peak, enters * peak
        faded = single(1) - bank.tune[12] * fade
        bank.second[lane] = max(min(peak, faded * bank.highest[lane]), faded * bank.second[lane])
        bank.highest[lane] = max(peak, faded * bank.highest[lane])

        bank.pending_steps[lane], bank.pending_total[lane] = waits * steps, waits * total
        bank.pending_squares[lane], bank.pending_swings[lane] = waits * bank.pending_squares[lane], waits * swings
        bank.period_total[lane] = 0
        bank.peak[lane] += over * (bank.height[lane] - bank.peak[lane])
        bank.bar[lane] *= single(1) - over
        bank.lasted[lane] = (single(1) - over) * (bank.lasted[lane] + single(PERIOD))
    set_levels(bank)


@inlined
def _restlessness(bank: Any) -> float:
    total = count = single(1e-3)
    for lane in range(LANES):
        weight = single(bank.variance[lane] > bank.tune[2]) * bank.is_sum[lane]
        total, count = total + weight * quick_log(max(bank.strayed[lane], single(1))), count + weight
    return np.exp(total / count - single(1e-3) / count)


@lean
def set_levels(bank: Any) -> None:
    tune = bank.tune
    log_patience = bank.log_patience + quick_log(max(min(single(2) * bank.pace, single(1)), single(0.01)))
    restless = _restlessness(bank)
    bank.wariness = min(max(restless - tune[18], single(0)) * tune[16], single(1))
    wary = max(bank.wariness, bank.shared_wariness * single(bank.is_score))
    typical = max(bank.is_sum[bank.typical] * bank.dispersion[bank.typical] / max(bank.caution[bank.typical], single(1)), single(1))
    for lane in range(LANES):
        is_sum = bank.is_sum[lane]
        per_step = single(1) / (bank.exposure[lane] + single(1))
        mean, variance, long_variance = bank.mean[lane], bank.variance[lane], is_sum * bank.long_variance[lane]
        toll = is_sum * max(single(0), mean + max(tune[1] * variance, tune[3] * np.sqrt(long_variance * per_step)))
        fall = max(toll - mean, tune[2])
        drift = min(max(fall, single(0.5) * variance), single(1)) if is_sum else single(1 / SCAN_STEPS)
        log_steps = log_patience - bank.log_weight[lane] - is_sum * min(tune[15], np.sqrt(max(variance, single(0))))

        by_theorem = max(log_steps + quick_log(drift), single(4))
        scale = max(tune[6] * long_variance / (single(2) * fall), single(0.25)) if is_sum else typical
        by_spread = scale * max(log_steps + quick_log(drift / scale), single(4))
        peak = single(0.5) * (bank.highest[lane] + bank.second[lane])
        rate = drift / (single(0.5) * peak + drift) if is_sum else drift
        reach = max(log_steps + quick_log(rate), single(3)) / quick_log(single(8) + bank.exposure[lane] * rate)
        by_record = max(by_spread, tune[7] * reach * peak)
        by_record += tune[21] * min(max(by_record - tune[22] * by_theorem, single(0)), tune[23] * by_record)
        bank.strayed[lane] = max(by_record / by_theorem, single(1))
        level = bank.margin * max(single(1.2) * bank.highest[lane], by_theorem * (single(1) + wary * tune[19]), by_record * (single(1) + wary * (tune[17] + single(0.5) * (single(1) - is_sum))))

        caution = single(1) + bank.youth[lane] * per_step + bank.per_experience * (tune[5] + tune[8] * restless / drift)
        bank.toll[lane], bank.caution[lane], bank.dispersion[lane] = toll, caution, caution * level / by_theorem
        bank.per_level[lane] = single(1) / max(caution * level, bank.bar[lane])


@lean
def restart(banks: Records) -> None:
    """Begin every sum again. The excursions under way were a change, and stay out of the record."""
    for bank in banks:
        for lane in range(LANES):
            bank.height[lane] = bank.peak[lane] = bank.bar[lane] = bank.lasted[lane] = bank.swing[lane] = 0
            bank.heard = bank.loudness = 0
            bank.period_total[lane] = bank.pending_steps[lane] = bank.pending_total[lane] = 0
            bank.pending_squares[lane] = bank.pending_swings[lane] = bank.pending_peak[lane] = 0
        set_levels(bank)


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
            if bank.variance[lane] > bank.tune[2]:
                total, count = total + bank.dispersion[lane] / bank.caution[lane], count + 1
    return total / count


@lean
def loudest(banks: Records) -> tuple[int, int, int, int]:
    """The bank, lane and signal of the sum that is highest for its level, and the steps that its excursion has lasted."""
    best, found = -1.0, (0, 0, 0, 0)
    for index in range(len(banks)):
        bank = banks[index]
        for lane in range(LANES):
            if bank.height[lane] * bank.per_level[lane] > best:
                best, signal = bank.height[lane] * bank.per_level[lane], bank.signal + lane * (not bank.is_score)
                found = index, lane, signed(signal), signed(bank.lasted[lane])
    return found


@inlined
def _gain(bank: Any, lane: int, signals: Singles, index: int) -> float:
    if not bank.is_score:
        return float(signals[index, bank.signal + lane] - bank.toll[lane])
    score = signals[index, bank.signal]
    return float(_staked(bank, score, single(1), STAKES[lane]) - bank.toll[lane] if score == score else 0)


@lean
def onset(banks: Records, bank_number: int, lane: int, signals: Singles) -> int:
    """The step from which a sum's gains rise most, less a part of the pace at which they then rose.

    A sum may leave zero by chance, long before the change. That part of its climb is much slower than the rest.
    """
    bank, pace, start = banks[bank_number], 0.0, len(signals) - 1
    for _ in range(2):
        total, best = 0.0, -np.inf
        for index in range(len(signals) - 1, -1, -1):
            total += _gain(bank, lane, signals, index) - pace
            if total > best:
                best, start = total, index
        pace = bank.tune[9] * (pace + best / (len(signals) - start))
    return start


@inlined
def _nats(bank: Any, other: Any, lane: int, gained: float, steps: float) -> float:
    """A record that was cut short may not have seen how restless the stream is, so a longer one counts too."""
    longer = other.exposure[lane] > 2 * bank.exposure[lane]
    toll, dispersion = max(bank.toll[lane], longer * other.toll[lane]), max(bank.dispersion[lane], longer * other.dispersion[lane] / other.caution[lane])
    return float((gained - steps * toll) / dispersion)


@lean
def weigh(banks: Records, latest: Records, signals: Singles, nats: Floats) -> None:
    """For each signal, the evidence in a whole run of steps: what its best sum gained, by the record, less its odds."""
    steps = len(signals)
    for number in range(len(banks)):
        bank, other = banks[number], latest[number]
        if bank.is_score:
            total = count = 0.0
            for score in signals[:, bank.signal]:
                total, count = total + (score if score == score else 0), count + (score == score)
            # The model's own error does not average out over a long run.
            shared_error, best = 1 + count * bank.per_experience, -np.inf
            for lane in range(LANES):
                best = max(best, _nats(bank, other, lane, _staked(bank, total, count, STAKES[lane]), count) / shared_error + bank.log_weight[lane])
            nats[bank.signal] = best
        else:
            gains = nats[bank.signal : bank.signal + LANES]
            for lane in range(LANES):
                gains[lane] = 0
            for index in range(steps):
                for lane in range(LANES):
                    gain = signals[index, unsigned(bank.signal + lane)]
                    gains[lane] = bank.is_sum[lane] * gains[lane] + gain
            for lane in range(LANES):
                nats_won = _nats(bank, other, lane, gains[lane], float(steps)) + bank.log_weight[lane]
                gains[lane] = nats_won if gains[lane] else -np.inf

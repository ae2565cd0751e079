"""Looks back on a run of steps: which sum raised the alarm, when it began to climb, and what each signal gained."""

from typing import Any

import numpy as np

from scd.arrays import Floats, Records, Singles, signed, single, unsigned
from scd.evidence.bank import STAKES, staked
from scd.jit import inlined, lean
from scd.jit.lanes import LANES

_PACE_SHARE = 0.4


@lean
def loudest(banks: Records) -> tuple[int, int, int, int]:
    """The bank, lane and signal of the sum that is highest for its level, and how long its excursion is."""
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
    return float(staked(bank, score, single(1), STAKES[lane]) - bank.toll[lane] if score == score else 0)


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
        pace = _PACE_SHARE * (pace + best / (len(signals) - start))
    return start


@inlined
def _nats(bank: Any, other: Any, lane: int, gained: float, steps: float) -> float:
    """A record that was cut short may not have seen how restless the stream is, so a longer one counts too."""
    longer = other.exposure[lane] > 2 * bank.exposure[lane]
    toll = max(bank.toll[lane], longer * other.toll[lane])
    dispersion = max(bank.dispersion[lane], longer * other.dispersion[lane] / other.caution[lane])
    return float((gained - steps * toll) / dispersion)


@lean
def weigh(banks: Records, latest: Records, signals: Singles, nats: Floats) -> None:
    """For each signal, the evidence in a whole run: what its best sum gained, by the record, less its odds."""
    steps = len(signals)
    for number in range(len(banks)):
        bank, other = banks[number], latest[number]
        if bank.is_score:
            total = count = 0.0
            for score in signals[:, bank.signal]:
                total, count = total + (score if score == score else 0), count + (score == score)
            best = -np.inf
            for lane in range(LANES):
                # A fit's own error does not average out over a long run. Caution allows for it over a short one.
                shared_error = 1 + count * bank.per_experience / bank.caution[lane]
                nats_won = _nats(bank, other, lane, staked(bank, total, count, STAKES[lane]), count) / shared_error
                best = max(best, nats_won + bank.log_weight[lane])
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

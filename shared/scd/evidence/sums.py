"""Page's cumulative sums of every signal: S <- max(0, S + gain - toll). One that reaches its level is an alarm."""

from typing import Any

import numpy as np

from scd.arrays import Floats, Records, Singles, float32_of, signed, single, unsigned
from scd.evidence.bank import LANES, PERIOD, STAKES, staked
from scd.evidence.log import SCORE, STEP
from scd.evidence.memory import remember
from scd.jit import inlined, lean

_WORST_LOSS = single(-2)  # that the record notes: how much more a bet lost says nothing of its climbs
_CONTAGION = single(2.5)  # once one bank in so many is restless, all scores are wary


@inlined
def _add(bank: Any, lane: int, height: float, gain: float, noted: float) -> np.int32:
    """Returns the sum over its level as bits, whose maximum vectorises as that of floats does not."""
    height = max(single(0), height + gain - bank.toll[lane])
    bank.height[lane], bank.peak[lane] = height, max(bank.peak[lane], height)
    bank.period_total[lane] += noted
    bank.pending_squares[lane] += noted * noted
    return np.float32(height * bank.per_level[lane]).view(np.int32)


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
            gain = staked(bank, score, single(1), STAKES[lane])
            best = max(best, _add(bank, lane, bank.height[lane], gain, gain))
        bank.heard, bank.loudness = bank.heard + 1, float32_of(best)
    return float(bank.loudness)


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
                bank.shared_wariness = min(_CONTAGION * wariness / single(len(banks)), single(1))
                remember(bank)
    return start + len(signals)

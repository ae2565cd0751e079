"""Page's cumulative sums of every signal: S <- max(0, S + gain - toll). One that reaches its level is an alarm."""

from typing import Any

from scd.arrays import Floats, Records, Singles, signed, single, unsigned
from scd.evidence.bank import PERIOD, STAKES, staked
from scd.evidence.log import SCORE, STEP
from scd.evidence.memory import remember
from scd.jit import inlined, lean
from scd.jit.lanes import Lanes, highest, laned, larger, loaded

_WORST_LOSS = -2.0  # that the record notes: how much more a bet lost says nothing of its climbs
_CONTAGION = single(2.5)  # once one bank in so many is restless, all scores are wary


@inlined
def _add(bank: Any, gains: Lanes, noted: Lanes) -> None:
    bank.height = height = larger(bank.is_sum * bank.height + gains - bank.toll, 0)
    bank.peak = larger(bank.peak, height)
    bank.period_total += noted
    bank.pending_squares += noted * noted
    bank.heard += single(1)


@inlined
def _take(bank: Any, signals: Singles) -> Lanes:
    """Add one step's signals, and return each sum over its level."""
    score = signals[unsigned(bank.signal)]
    if not bank.is_score:
        return take_bets(bank, loaded(signals, bank.signal))
    if score == score:
        gains = staked(bank, score, single(1), loaded(STAKES, 0))
        _add(bank, gains, gains)
    return bank.height * bank.per_level


@inlined
def take_bets(bank: Any, gains: Lanes) -> Lanes:
    """The same for a laned bank of bets and scans. A model with a loop of its own calls this."""
    _add(bank, gains, larger(gains, _WORST_LOSS))
    return bank.height * bank.per_level


@inlined
def take_one(bank: Any, signals: Singles) -> float:
    """For a model with one bank and a loop of its own: add a step's signals, and return its score."""
    return highest(_take(laned(bank), signals))


@inlined
def ends_period(step: float) -> bool:
    return signed(step) % PERIOD == PERIOD - 1


@lean
def take(banks: Records, signals: Singles, rows: Floats, start: int) -> int:
    """Add the signals of the steps from `rows[start]` on, and note their scores, until one is an alarm."""
    for index in range(len(signals)):
        loudness = _take(laned(banks[0]), signals[index])
        for number in range(1, len(banks)):
            loudness = larger(loudness, _take(laned(banks[number]), signals[index]))
        rows[start + index, SCORE] = score = highest(loudness)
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

"""Bets on a learner's episodes. Learning only shortens them, so the bets are on episodes that cost more than usual."""

import math
from typing import NamedTuple

from scd.arrays import Floats, Singles, signed
from scd.evidence.log import DATA, FLAGS, STEP, TRIAL_SHIFT
from scd.jit import inlined, lean
from scd.models.episodes.habits import KINDS, PLACE, SINCE, Habits
from scd.saving.snapshot import kept
from scd.steps import PROBING, TERMINATED, TRUNCATED

LOST = 0
"""An episode goes on and on."""
LONGER, MUCH_LONGER = 1, 2
CUT_SHORT = 3
"""Most episodes end long before they used to."""
SHORTCUT = 5
"""A stored policy on trial gets there sooner than the context's own can."""
MORE_OF = 6
"""And the next: episodes hold more of one kind of action."""
WEIGHTS = (0.2, 0.1, 0.1, 0.05, 0.05, 0.2) + (0.02,) * KINDS + (0.01,) * 3

import os
T = [3.0, 0.4, 0.5, 0.6, 0.2, 0.12, 3.0]
for _pair in os.environ.get("ET", "").split():
    T[int(_pair.split("=")[0])] = float(_pair.split("=")[1])
_TAIL = T[0]  # the exponent of the Pareto tail that lengths are granted
_FOUND = math.log(0.4)  # what a lost learner is paid when it ends an episode after all
_SLACK, _CLIP = T[1], 3.0  # deviations
_COUNT_SLACK = T[2]
_SHORT, _SHORT_SHARE = T[3], 0.8
_LUCKY = 0.02  # the chance that a policy which does not suit the world beats one that does


@kept
class Yardstick(NamedTuple):
    """A context's habits, as the bets need them."""

    knee: float
    """The length that a quarter of its episodes pass, and by how much they do so on average."""
    excess: float
    log_length: float
    log_spread: float
    short: float
    """A length, and the share of its episodes that are no longer."""
    short_share: float
    best: float
    """A length that it next to never beats."""
    means: Floats
    spreads: Floats

    @classmethod
    def of(cls, habits: Habits) -> "Yardstick":
        lengths, knee, median = habits.lengths, habits.length(0.75), habits.length(0.5)
        excess = max(float((lengths[lengths >= knee] - knee).clip(0, 3 * knee).mean()), 0.05 * knee, 1.0)
        logs = [math.log(min(length, 3 * median)) for length in lengths]
        mean = sum(logs) / len(logs)
        spread = math.sqrt(sum((log - mean) ** 2 for log in logs) / len(logs) + 0.03**2)
        short_share = ((lengths <= _SHORT * median).sum() + 1.5) / (len(lengths) + 3)
        spreads = (habits.variances + 0.25) ** 0.5
        return cls(knee, excess, mean, spread, _SHORT * median, float(short_share), float(lengths[0]), habits.means, spreads)


@inlined
def _overrun(yardstick: Yardstick, steps: float) -> float:
    """Minus the log of the chance that an episode takes this many steps or more, given that it passes the knee."""
    return _TAIL * math.log1p(max(steps - yardstick.knee, 0.0) / (_TAIL * yardstick.excess))


@inlined
def _staked(deviations: float, slack: float, stake: float) -> float:
    return stake * (min(max(deviations, -_CLIP), _CLIP) - slack - stake / 2)


@lean
def write_notes(rows: Floats, start: int, stop: int) -> None:
    for index in range(start, stop):
        row, earlier = rows[index], rows[max(index - 1, 0)]
        goes_on = earlier[STEP] + 1 == row[STEP] and not signed(earlier[FLAGS]) & (TERMINATED | TRUNCATED)
        policy, earlier_policy = signed(row[FLAGS]) & ~0b11111011, signed(earlier[FLAGS]) & ~0b11111011
        row[PLACE] = earlier[PLACE] + 1 if goes_on else 0
        row[SINCE] = earlier[SINCE] + 1 if goes_on and policy == earlier_policy else 0


@lean
def settle(yardstick: Yardstick, rows: Floats, start: int, first: int, signals: Singles) -> None:
    """`signals` is zero. Rows before `first` belong to another context."""
    for offset in range(len(signals)):
        index, out = start + offset, signals[offset]
        flags, place = signed(rows[index, FLAGS]), signed(rows[index, PLACE])
        length, is_whole = place + 1, rows[index, SINCE] == place and index - place >= first
        if flags & PROBING:
            if flags >> TRIAL_SHIFT and is_whole and length <= yardstick.best:
                wins = flags & TERMINATED and yardstick.short < length < yardstick.best
                out[SHORTCUT] = -math.log(_LUCKY) if wins else -2.0 * (length == yardstick.best)
            continue
        steps = min(rows[index, SINCE], index - first) + 1
        out[LOST] = _overrun(yardstick, steps) - _overrun(yardstick, steps - 1) + _FOUND * (flags & TERMINATED)
        if not (flags & (TERMINATED | TRUNCATED) and is_whole):
            continue
        longer = (math.log(length) - yardstick.log_length) / yardstick.log_spread
        out[LONGER], out[MUCH_LONGER] = _staked(longer, _SLACK, 0.5), _staked(longer, _SLACK, 1.2)
        usual = min(yardstick.short_share, _SHORT_SHARE - 0.1)
        out[CUT_SHORT] = math.log(_SHORT_SHARE / usual if length <= yardstick.short else (1 - _SHORT_SHARE) / (1 - usual))
        for step in range(index - place, index + 1):
            out[MORE_OF + signed(rows[step, DATA]) % KINDS] += 1
        for kind in range(KINDS):
            more = (out[MORE_OF + kind] - yardstick.means[kind]) / yardstick.spreads[kind]
            out[MORE_OF + kind] = _staked(more, _COUNT_SLACK, 0.8)


@lean
def try_out(yardstick: Yardstick, rows: Floats, start: int, stop: int, context: int) -> tuple[float, int]:
    """Of the trials of a context's policy: the nats by which they overran, and how many ended as its episodes do."""
    nats, successes = 0.0, 0
    for index in range(start, stop):
        flags, steps = signed(rows[index, FLAGS]), rows[index, SINCE] + 1
        if flags >> TRIAL_SHIFT == context + 1:
            nats += _overrun(yardstick, steps) - _overrun(yardstick, steps - 1)
            if flags & TERMINATED and steps == rows[index, PLACE] + 1:
                is_usual = (steps > yardstick.short or yardstick.short_share > 0.1) and _overrun(yardstick, steps) < 2
                nats, successes = max(nats - 2, 0.0) if is_usual else nats + 1, successes + is_usual
    return nats, successes

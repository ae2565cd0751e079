"""Bets on a learner's episodes. Learning shortens them, so most bets are on episodes that cost more than usual."""

import math

from scd.arrays import Floats, Singles, clipped, signed
from scd.evidence.log import FLAGS
from scd.jit import inlined, lean
from scd.models.episodes.tally import ENDS, KINDS, PLACE, SINCE, count_actions
from scd.models.episodes.trials import FAIL, PASS, outcome, tried
from scd.models.episodes.yardstick import CLIP, MEASURES, STAKES, Yardstick
from scd.steps import PROBING, TERMINATED

LOST = 0
"""Episode after episode goes on and on, or the context's own policy fails on trial."""
CUT_SHORT = 1
"""Episodes end long before they used to."""
SHORTCUT = 2
"""Another context's policy on trial gets there sooner than the active context's does."""
FAILING = 3
"""The same without the long episodes. A learner that often strays in its own world raises the level of LOST alone."""
COSTLIER = 4
"""And the next, one for each of MEASURES: episodes hold more of it."""
WEIGHTS = (0.25, 0.05, 0.25, 0.25, *[0.2 / len(MEASURES)] * len(MEASURES))

_TAIL, _FAR_TAIL = 8.0, 3.0  # the exponents of the Pareto tails that lengths are granted
_STRAY, _STRAY_LENGTH = 6.0, 12.0  # any learner strays now and then: the most nats, for up to so many usual lengths
_REASSURED = 2.5  # a trial that passes also excuses the learner's own strays before it
_FOUND = -1.5  # nats, for ending an episode after all
_UNSEASONED = 50  # steady episodes. With so few, learning may only have paused, and the mean may be a deviation off
_SHORT_SHARE = 0.5
_SOONER_STAKE, _SOONER_CLIP = 1.2, 3.0  # in deviations. Lengths have a floor, so a Gaussian's tail is ample there


@inlined
def _overrun(yardstick: Yardstick, steps: float, most: float) -> float:
    """Minus the log of the chance that an episode takes this many steps or more, given that it passes the knee."""
    usual = _TAIL * math.log1p(max(steps - yardstick.knee, 0.0) / (_TAIL * yardstick.excess))
    return min(usual, most) + _FAR_TAIL * math.log(max(steps / (_STRAY_LENGTH * yardstick.knee), 1.0))


@inlined
def _shortcut(yardstick: Yardstick, length: float) -> float:
    deviations = clipped((yardstick.pace - length) / yardstick.pace_spread, _SOONER_CLIP)
    return _SOONER_STAKE * (deviations - _SOONER_STAKE / 2)


@inlined
def _bet_on_episode(yardstick: Yardstick, rows: Floats, end: int, stay: int, measures: Floats, gains: Singles) -> None:
    """After a change, a learner that hears no verdicts must settle again, however well the context is known."""
    steady = min(len(yardstick.lengths), 1 + stay / yardstick.knee / 2)
    drift = 1 / math.sqrt(len(yardstick.lengths)) + (_UNSEASONED / steady) ** 2
    for kind in range(KINDS):
        measures[kind] = 0
    count_actions(rows, end, measures)
    measures[KINDS] = length = rows[end, PLACE] + 1
    for bet in range(len(MEASURES)):
        deviations = (measures[MEASURES[bet]] - yardstick.means[bet]) / yardstick.spreads[bet]
        won = STAKES[bet] * (clipped(deviations, CLIP) - min(drift, CLIP))
        gains[COSTLIER + bet] = yardstick.worth * (won - yardstick.prices[bet])
    usual = min(yardstick.short_share, _SHORT_SHARE / 2)
    gains[CUT_SHORT] = math.log(_SHORT_SHARE / usual if length <= yardstick.short else (1 - _SHORT_SHARE) / (1 - usual))


@lean
def settle(
    yardstick: Yardstick, context: int, rows: Floats, start: int, first: int, measures: Floats, signals: Singles
) -> None:
    """`signals` is zero, and `measures` is room for an episode's. Rows before `first` belong to another context."""
    for offset in range(len(signals)):
        index, gains = start + offset, signals[offset]
        flags, place = signed(rows[index, FLAGS]), rows[index, PLACE]
        began_here = index - place >= first
        if began_here:
            found = outcome(yardstick, rows, index, context)
            gains[FAILING] = (found == FAIL) * yardstick.failure + (found == PASS) * _REASSURED * yardstick.success
        if not flags & PROBING:
            steps = min(place, index - first) + 1
            # A trial that went astray has been counted, and leaves the learner where it does not know its way either.
            was_tried = began_here and signed(rows[index - signed(place), FLAGS]) & PROBING
            most = _STRAY - yardstick.failure if was_tried else _STRAY
            gains[LOST] = _overrun(yardstick, steps, most) - _overrun(yardstick, steps - 1, most)
            if flags & ENDS and began_here and rows[index, SINCE] == place:
                _bet_on_episode(yardstick, rows, index, index - first, measures, gains)
            if flags & TERMINATED and steps <= yardstick.longest and rows[index, SINCE] == place:
                gains[FAILING] += _FOUND
        elif flags & TERMINATED and began_here and tried(rows, index) not in (-1, context):
            gains[SHORTCUT] = _shortcut(yardstick, place + 1)
        gains[LOST] += gains[FAILING]

"""What a settled learner's episodes are like: how long, and of which actions."""

import math
from typing import Any

from scd.jit import lean
from scd.models.routes.gauge import KINDS, Integers

WINDOW = 64
BAND = 0.3
"""An episode is ordinary if it terminates within this share of the typical length."""
LOST = 2.5
"""A learner has lost its way in an episode this many times as long."""
TAIL = 3.0
BET = 0.25
SHIFT = 1.5


@lean
def length_nats(gauge: Any, length: int, share: float) -> float:
    """The log of the e-value BET p^(BET - 1), where p is the chance of an episode this long: at most `share`.

    Past the usual lengths p has a Pareto tail, as a learner that strays into parts it hardly knows is lost for long.
    """
    surprise = -math.log(min(share, gauge.long_share) if length > (1 + BAND) * gauge.typical else share)
    if length > gauge.usual:
        surprise = max(surprise, math.log(4) + TAIL * math.log1p((length - gauge.usual) / (TAIL * gauge.spread)))
    return math.log(BET) + (1 - BET) * surprise


@lean
def settle(gauge: Any, lengths: Integers, terminated: bool, patience: float) -> None:
    """Take an episode's length. `lengths` holds the latest ones twice: in a ring, and in rising order."""
    length, ranked = gauge.own, lengths[1]
    size = min(gauge.episodes, WINDOW)
    median = ranked[size // 2]
    steady = terminated and size > 0 and abs(length - median) <= BAND * median
    needed = 6 + 30 / max(median, 1)  # short episodes are alike by chance
    gauge.calm = min(gauge.calm + 1, 2 * needed) if steady else max(gauge.calm - 1.3, 0.0)
    if gauge.calm == 0 and gauge.evidence == 0:
        gauge.armed = gauge.episodes = gauge.tallied = size = 0
    elif gauge.calm >= needed:
        gauge.armed = 1

    rank = size
    if size == WINDOW:
        rank = 0
        while ranked[rank] != lengths[0, gauge.episodes % WINDOW]:
            rank += 1
        while rank + 1 < size and ranked[rank + 1] < length:
            ranked[rank] = ranked[rank + 1]
            rank += 1
    while rank > 0 and ranked[rank - 1] > length:
        ranked[rank] = ranked[rank - 1]
        rank -= 1
    ranked[rank] = lengths[0, gauge.episodes % WINDOW] = length
    gauge.episodes += 1

    if gauge.evidence == 0:  # episodes under suspicion must not move the bar that they are held to
        size = min(gauge.episodes, WINDOW)
        quartile, excess = size * 3 // 4, 0.0
        for rank in range(quartile, size):
            excess += (ranked[rank] - ranked[quartile]) / (size - quartile)
        gauge.typical = ranked[size // 2]
        gauge.usual = ranked[quartile] + 0.1 * gauge.typical + 1
        gauge.spread = max(excess, 1 + 0.05 * gauge.typical) * (1 + 8 / size)
        long = 0
        while ranked[size - 1 - long] > (1 + BAND) * gauge.typical:
            long += 1
        gauge.long_share = max((long + 1) / (size + 1), 0.04)
        gauge.level = max(math.log(patience / gauge.typical), 3.0)


@lean
def tally(gauge: Any, judging: bool) -> None:
    """Take an ordinary episode's counts. Each has a CUSUM for a rise of SHIFT deviations, and one for such a fall."""
    gauge.tallied += 1
    weight, more, less = max(1 / gauge.tallied, 1 / 32), 0.0, 0.0
    for kind in range(KINDS):
        each = gauge.tallies[kind]
        deviation = each.count - each.mean
        score = max(-3.0, min(deviation / math.sqrt(each.variance * (1 + 4 * weight) + 0.2), 3.0)) * judging
        each.more = min(max(each.more + SHIFT * (score - SHIFT / 2), 0.0), gauge.level + 2)
        each.less = min(max(each.less - SHIFT * (score + SHIFT / 2), 0.0), gauge.level + 2)
        more, less = max(more, each.more), max(less, each.less)
        if gauge.exchange < 1:
            each.mean += weight * deviation
            each.variance += weight * (deviation * (each.count - each.mean) - each.variance)
    gauge.exchange = 1.25 * min(more, less)  # the other side bears it out
    gauge.exchanged *= gauge.exchange > 0

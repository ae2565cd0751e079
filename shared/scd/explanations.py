"""The explanations that compete for a run of steps, with their prior odds."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from scd.models.base import Weighing
from scd.verdicts import Verdict

# Given that something changed: the log of the prior chance of each kind of change.
_RETURN, _NEW, _PART_OF_PREVIOUS, _PART_OF_OTHER = map(math.log, (0.5, 0.2, 0.25, 0.05))
_TOSS_UP = 2.0  # nats


class Explanation(NamedTuple):
    verdict: Verdict
    context: int | None
    """The context that went on or came back, or the base of a partial change."""
    makes_context: bool


Odds = dict[Explanation, float]
"""Log likelihood plus log prior."""

NEW = Explanation(Verdict.NEW_CONTEXT, None, True)


@lru_cache(maxsize=1024)
def unchanged(context: int) -> Explanation:
    return Explanation(Verdict.NO_CHANGE, context, False)


@lru_cache(maxsize=1024)
def known(context: int) -> Explanation:
    return Explanation(Verdict.KNOWN_CONTEXT, context, False)


@lru_cache(maxsize=1024)
def part_of(base: int) -> Explanation:
    return Explanation(Verdict.PARTIAL_CHANGE, base, True)


def odds_of(weighing: Weighing, contexts: list[int], stays: Mapping[int, int], gate: float) -> Odds:
    """`contexts[0]` was active before the steps, and going on with it has a head start of `gate` nats.

    A context is expected back the more, the more `stays` it has had.
    """
    whole, in_part = weighing.known.tolist(), weighing.partial.tolist()
    odds = {unchanged(contexts[0]): whole[0] + gate, NEW: weighing.new + _NEW}
    # A part that nothing contradicts is no part: offering it would shield a false alarm from withdrawal.
    if in_part[0] > whole[0]:
        odds[part_of(contexts[0])] = in_part[0] + _PART_OF_PREVIOUS
    weights = [stays.get(context, 1) for context in contexts]
    total = sum(weights) - weights[0]
    for index in range(1, len(contexts)):
        share = math.log(weights[index] / total)
        odds[known(contexts[index])] = whole[index] + _RETURN + share
        if in_part[index] > whole[index]:
            odds[part_of(contexts[index])] = in_part[index] + _PART_OF_OTHER + share
    return odds


def best(odds: Odds) -> Explanation:
    return max(odds, key=odds.__getitem__)


def is_toss_up(odds: Odds) -> bool:
    """Whether the best explanation is barely ahead of another kind of change."""
    leader = best(odds)
    alike = (leader.verdict, Verdict.NO_CHANGE)
    return any(value > odds[leader] - _TOSS_UP for rival, value in odds.items() if rival.verdict not in alike)


def lead(odds: Odds, explanation: Explanation) -> float:
    """Nats ahead of the nearest rival.

    Partial changes shade into their base and into a new context, so no amount of data makes them distant rivals.
    """
    if explanation.makes_context:
        rivals = [value for rival, value in odds.items() if not rival.makes_context]
    else:
        rivals = [value for rival, value in odds.items() if rival.context != explanation.context]
    return odds[explanation] - max(rivals)


def fitting(odds: Odds, floor: float) -> list[int]:
    """The stored contexts whose return has at least these odds, likeliest first."""
    near = sorted(
        (-value, fit.context, fit.verdict) for fit, value in odds.items() if value >= floor and not fit.makes_context
    )
    return [context for _, context, verdict in near if verdict is Verdict.KNOWN_CONTEXT and context is not None]

"""The explanations that compete for a run of steps, with their prior odds."""

import math
from collections import Counter
from typing import NamedTuple

from scd.models.base import Weighing
from scd.verdicts import Verdict

# Given that something changed: the prior chance of each kind of change.
_RETURN, _NEW, _PART_OF_PREVIOUS, _PART_OF_OTHER = 0.5, 0.2, 0.25, 0.05
_TOSS_UP = 2.0  # nats


class Explanation(NamedTuple):
    verdict: Verdict
    context: int | None
    """The context that went on or came back, or the base of a partial change."""

    @property
    def makes_context(self) -> bool:
        return self.verdict in (Verdict.NEW_CONTEXT, Verdict.PARTIAL_CHANGE)


Odds = dict[Explanation, float]
"""Log likelihood plus log prior."""

NEW = Explanation(Verdict.NEW_CONTEXT, None)


def unchanged(context: int) -> Explanation:
    return Explanation(Verdict.NO_CHANGE, context)


def odds_of(weighing: Weighing, contexts: list[int], stays: Counter[int]) -> Odds:
    """`contexts[0]` was active before the steps. Going on with it carries no prior cost.

    A context is expected back the more, the more `stays` it has had.
    """
    known, partial = weighing.known.tolist(), weighing.partial.tolist()
    weights = [max(1, stays[context]) for context in contexts]
    others = sum(weights) - weights[0]
    odds = {unchanged(contexts[0]): known[0], NEW: weighing.new + math.log(_NEW)}
    for index, context in enumerate(contexts):
        if index:
            odds[Explanation(Verdict.KNOWN_CONTEXT, context)] = known[index] + math.log(
                _RETURN * weights[index] / others
            )
        # A part that nothing contradicts is no part: offering it would shield a false alarm from withdrawal.
        if partial[index] > known[index]:
            prior = _PART_OF_OTHER * weights[index] / others if index else _PART_OF_PREVIOUS
            odds[Explanation(Verdict.PARTIAL_CHANGE, context)] = partial[index] + math.log(prior)
    return odds


def best(odds: Odds) -> Explanation:
    return max(odds, key=odds.__getitem__)


def is_toss_up(odds: Odds) -> bool:
    """Whether the best explanation is barely ahead of one with another verdict."""
    leader = best(odds)
    return any(
        value > odds[leader] - _TOSS_UP
        for rival, value in odds.items()
        if rival.verdict not in (leader.verdict, Verdict.NO_CHANGE)
    )


def lead(odds: Odds, explanation: Explanation) -> float:
    """Nats ahead of the nearest rival.

    Partial changes shade into their base and into a new context, so no amount of data makes them distant rivals.
    """
    rivals = (
        value
        for rival, value in odds.items()
        if rival != explanation
        and not (rival.makes_context and explanation.makes_context)
        and rival != (Verdict.PARTIAL_CHANGE, explanation.context)
    )
    return odds[explanation] - max(rivals)

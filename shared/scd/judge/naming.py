"""The one rule that names a run of steps: a context that it does not contradict is known; one that it contradicts in
at most half is the base of a partial change; and otherwise it is new."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from scd.arrays import Floats
from scd.jit import direct, lean
from scd.judge.contexts import Contexts
from scd.models.base import Difference
from scd.saving.snapshot import kept
from scd.verdicts import Verdict

CONTRADICTED = 3.0
"""Nats. A context's own steps reach this once in twenty runs at most."""
CLEARED = 0.0
"""A context that was contradicted has to fall to this to be believed again."""
WITHDRAWN = -1.5
"""And to this if it is the one that raised the alarm, since a change that is withdrawn may never be found again."""
DECISIVE = 30.0
"""And beyond this it is not asked again, unless it is among those that fit best."""
_EXPLAINED = 0.25
_LONG_RUN, _GROWN = 64, 2000
_BEST_FEW = 2
_OTHER_BASE = 3.0  # nats by which another context must fit better than the previous one to be a base
NO_DIFFERENCE = Difference(1.0, [], ())


@kept
class Naming(NamedTuple):
    verdict: Verdict
    context: int | None
    """The context that went on or came back, or the base of a partial change."""
    difference: Difference
    candidates: list[int]
    """The stored contexts that the steps do not contradict, likeliest first."""
    plausible: list[int]
    """Those that further steps could still make the answer."""
    against_previous: float
    against_closest: float = -math.inf
    """The evidence against the other context that is least contradicted."""

    @classmethod
    def unchanged(cls, context: int, against: float = -math.inf) -> "Naming":
        return cls(Verdict.NO_CHANGE, context, NO_DIFFERENCE, [], [], against)

    @property
    def is_sure(self) -> bool:
        return min(self.against_previous, self.against_closest) > DECISIVE

    @property
    def is_no_return(self) -> bool:
        return self.makes_context and self.against_closest > 2 * CONTRADICTED

    def shares_candidate(self, other: "Naming") -> bool:
        """Without a return, the candidates are merely those that have no opinion."""
        return self.verdict is Verdict.KNOWN_CONTEXT and not set(self.candidates).isdisjoint(other.candidates)

    @property
    def makes_context(self) -> bool:
        return self.verdict in (Verdict.NEW_CONTEXT, Verdict.PARTIAL_CHANGE)


class Bars(NamedTuple):
    """The evidence over which the previous context is contradicted, and any other; and the share that is a part."""

    previous: float = CLEARED
    others: float = CONTRADICTED
    share: float = 0.5


def name(contexts: Contexts, start: int, stop: int, previous: int, others: Iterable[int], bars: Bars) -> Naming:
    """Name steps that none of these contexts holds."""
    before = contexts.weigh(previous, start, stop)
    evidence = {other: contexts.weigh(other, start, stop) for other in others}
    theirs = before.replay.fits.ravel()
    support = {other: direct(_support)(found.replay.fits.ravel(), theirs) for other, found in evidence.items()}
    odds = {other: support[other] + contexts.log_prior(previous, other) for other in evidence}
    ranked = sorted(evidence, key=lambda other: -odds[other])
    # A context may be too young to be contradicted, so it must also explain some of what went wrong.
    least = _EXPLAINED * min(before.against, DECISIVE / 3)

    def untried(other: int) -> bool:
        return stop - start < _LONG_RUN or contexts.stored[other].steps < _GROWN

    candidates = [
        other
        for other in ranked
        if evidence[other].against <= bars.others and not (-math.inf < support[other] < least and untried(other))
    ]
    plausible = [other for rank, other in enumerate(ranked) if rank < _BEST_FEW or evidence[other].against < DECISIVE]
    # So may the previous one, than another: that is evidence too.
    lead = support[candidates[0]] if candidates else -math.inf
    against = max(before.against, lead / contexts.stored[previous].record.restlessness - CONTRADICTED)
    if against <= bars.previous:
        return Naming.unchanged(previous, against)
    if lead > -math.inf:
        return Naming(Verdict.KNOWN_CONTEXT, candidates[0], NO_DIFFERENCE, candidates, plausible, against)

    bases = {previous: before} | {other: evidence[other] for other in ranked[:1] if support[other] > _OTHER_BASE}
    run = contexts.log.run(start, stop)
    differences = [(base, contexts.model.differ(base, run, found)) for base, found in bases.items()]
    closest = min((found.against for found in evidence.values()), default=math.inf)
    if partial := [(base, found) for base, found in differences if found.region and found.share <= bars.share]:
        base, difference = min(partial, key=lambda entry: len(entry[1].parts))
        return Naming(Verdict.PARTIAL_CHANGE, base, difference, candidates, plausible, against, closest)
    return Naming(Verdict.NEW_CONTEXT, None, NO_DIFFERENCE, candidates, plausible, against, closest)


@lean
def _support(fits: Floats, previous_fits: Floats) -> float:
    """By how much a context fits better than the previous one; -inf if it has no opinion on most of that one's misfit.

    To be uncontradicted is worth nothing in a context that has never been where the steps went.
    """
    gain = heard = unheard = 0.0
    for step in range(len(fits)):
        previous = previous_fits[step] if previous_fits[step] == previous_fits[step] else 0.0
        misfit = max(-previous, 0.0) + 0.01
        if fits[step] == fits[step]:
            gain, heard = gain + fits[step] - previous, heard + misfit
        else:
            unheard += misfit
    return gain if heard > unheard else -math.inf

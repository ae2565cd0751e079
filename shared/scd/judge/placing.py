"""Says at which step a change began."""

import numpy as np

from scd.arrays import Floats
from scd.judge.chain import Chain
from scd.judge.contexts import Contexts
from scd.judge.naming import CLEARED, CONTRADICTED, DECISIVE, NO_DIFFERENCE, WITHDRAWN, Bars, Naming, name
from scd.verdicts import Verdict

_STAND_IN = -1  # a context's number
_CALM = 1.5  # in a more restless context, any steps are like those that follow them
_NEAR_ENOUGH = 16  # steps, by which a start is not worth moving back
_JUST_BEFORE = 512  # steps, after which a context finds a change by itself


def first_start(contexts: Contexts, earliest: int) -> int:
    """After an alarm, the likeliest first step of the change."""
    log, model, alarm = contexts.log, contexts.model, contexts.record.loudest()
    earliest = min(log.now - 1, max(earliest, log.now - log.memory, log.first))
    if (row := model.onset(alarm.signal, log.rows, earliest - log.first, log.now - log.first)) is not None:
        return min(max(log.first + row, earliest), log.now - 1)
    start = max(earliest, log.now - alarm.lasted)
    return start + contexts.record.onset(alarm, model.predict(log.rows, start - log.first, log.now - log.first))


def later_start(contexts: Contexts, chain: Chain, review: Naming) -> int:
    """The start of a change that made a context, if further steps show that its first ones were the previous one's.

    That happens when a false alarm comes just before a true change.
    """
    now, earlier = contexts.log.now, chain.naming
    assert chain.made is not None
    # Evidence that has fallen may come from the first steps alone.
    if (half := (chain.start + now) // 2) > chain.alarm and review.against_closest < earlier.against_closest:
        later = name(contexts, half, now, chain.previous, review.plausible, Bars(DECISIVE, WITHDRAWN))
        if later.verdict is Verdict.KNOWN_CONTEXT and later.context is not None:
            start, _ = _overtaking(contexts, later.context, chain, half)
            if contexts.weigh(later.context, start, now).against <= CLEARED and _is_faint(contexts, chain, start):
                return start
    if earlier.against_previous <= min(DECISIVE, review.against_previous - CONTRADICTED):
        start, lead = _overtaking(contexts, chain.made, chain, now - contexts.model.shortest)
        if chain.alarm < start < chain.alarm + _JUST_BEFORE and lead > 2 * CONTRADICTED:
            has_faded = contexts.weigh(chain.previous, chain.start, start).against < 2 * CONTRADICTED
            return start if has_faded else chain.start
    return chain.start


def earlier_start(contexts: Contexts, chain: Chain) -> int:
    """The start of a change that made a context, if the steps before it fit that one better than the previous one.

    A bet that has to learn a change wins only some way into it. Neither of the two that judge those steps may have
    learned from them, so a stand-in learns the change afresh. That one also leads wherever it has merely seen
    more, so it must keep up with a second, which has the same steps on top of the previous context's.
    """
    log, model, start = contexts.log, contexts.model, chain.start
    first = max(2 * start - log.now, (chain.previous_since + start + 1) // 2, log.oldest_kept)
    has_room = len(contexts.stored) < model.most_contexts
    if not (model.relearns and has_room) or min(chain.alarm - start, start - first) <= _NEAR_ENOUGH:
        return start
    if contexts.stored[chain.previous].record.restlessness > _CALM:
        return start
    contexts.take_back(chain.previous, first, start)
    fits, pooled_fits = (_stand_in_fits(contexts, chain, base, first) for base in (None, chain.previous))
    leads, over_pooled = (
        np.cumsum(np.append(0, np.nan_to_num(fits - others)[::-1]))
        for others in (contexts.weigh(chain.previous, first, start).replay.fits, pooled_fits)
    )
    steps = int(leads.argmax())
    if steps > _NEAR_ENOUGH and leads[steps] > 2 * CONTRADICTED and over_pooled[steps] > 0:
        start -= steps
    if start > first:
        contexts.give(chain.previous, first, start)
    return start


def _stand_in_fits(contexts: Contexts, chain: Chain, base: int | None, first: int) -> Floats:
    """How well the steps just before a change fit a context that has learned those since, on top of any `base`."""
    contexts.create(_STAND_IN, chain.previous, base, NO_DIFFERENCE)
    contexts.give(_STAND_IN, chain.start, contexts.log.now)
    fits = contexts.weigh(_STAND_IN, first, chain.start).replay.fits
    contexts.drop(_STAND_IN)
    return fits


def _is_faint(contexts: Contexts, chain: Chain, stop: int) -> bool:
    """Whether the steps before `stop` say no more against the previous context than a false alarm does."""
    is_just_before = chain.start < stop < chain.alarm + _JUST_BEFORE
    return is_just_before and contexts.weigh(chain.previous, chain.start, stop).against < DECISIVE / 2


def _overtaking(contexts: Contexts, context: int, chain: Chain, stop: int) -> tuple[int, float]:
    """The step from which a context fits better than the previous one, and the lesser of their leads on either side."""
    fits, previous_fits = (contexts.weigh(which, chain.start, stop).replay.fits for which in (context, chain.previous))
    leads = np.cumsum(np.append(0, np.nansum((previous_fits - fits).reshape(len(fits), -1), axis=1)))
    return chain.start + int(leads.argmax()), float(leads.max() - max(leads[-1], 0))

"""Finds contexts that are one: twins, and those that were made for another context's texture."""

from typing import NamedTuple

import numpy as np

from scd.evidence.log import FLAGS
from scd.judge.contexts import Contexts
from scd.judge.naming import CONTRADICTED, WITHDRAWN
from scd.saving.snapshot import kept
from scd.steps import TERMINATED, TRUNCATED

BRIEF = 100
"""Steps. What comes and goes within so many, again and again, is texture."""
_AGAIN = 3
_LATELY = 5000  # steps within which brief visits count together
_MUCH_OLDER = 3
_GROWN = 1000  # steps, from which a context can judge any other
_GLANCE = 128  # steps that tell most contexts apart


@kept
class Stay(NamedTuple):
    context: int
    start: int
    is_brief: bool
    is_episode: bool
    """Whether it lasted about one episode. Levels that are drawn anew never come back."""


@kept
class Merger:
    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts
        self._stays: list[Stay] = []
        self._lasting: set[int] = set()
        """Contexts that have had a long stay."""
        self._distinct: dict[tuple[int, int], int] = {}
        """Pairs that were told apart, and the steps that they then had."""

    def note_stay(self, context: int, start: int, stop: int) -> None:
        log, is_episode = self._contexts.log, False
        if start >= log.oldest_kept and stop - start < _LATELY:
            ends = log.run(start, stop)[:, FLAGS].astype(int) & (TERMINATED | TRUNCATED)
            is_episode = int(np.count_nonzero(ends)) == 1
        if not (is_brief := stop - start <= BRIEF or is_episode):
            self._lasting.add(context)
        self._stays = [stay for stay in self._stays if stay.start >= stop - _LATELY and stay.start < start]
        self._stays.append(Stay(context, start, is_brief, is_episode))

    def texture(self, coming: int | None) -> tuple[set[int], int]:
        """Once a stay is over: the contexts that prove to be one, and since when. `coming` is back, if any is."""
        stays = [stay for stay in self._stays if stay.context in self._contexts.stored]
        if not stays or not stays[-1].is_brief:
            return set(), 0
        if coming is None:
            brief = stays[-_AGAIN:]
            is_texture = len(brief) == _AGAIN and all(stay.is_episode for stay in brief)
        else:
            # Since the last long stay in any other context.
            others = [stay.start for stay in stays if not stay.is_brief and stay.context != coming]
            brief = [stay for stay in stays if stay.is_brief and stay.start > max(others, default=-1)]
            is_texture = len(brief) >= _AGAIN or any(stay.context == coming for stay in brief)
        merged = {stay.context for stay in brief if stay.context not in self._lasting}
        merged |= set() if coming is None else {coming}
        if not (is_texture and stays[-1].context in merged and len(merged) > 1):
            return set(), 0
        self._stays = []
        return merged, brief[0].start

    def are_twins(self, one: int, other: int) -> bool:
        """Whether neither context's own steps contradict the other. A young one is no judge of a much older."""
        pair = min(one, other), max(one, other)
        steps = {context: self._contexts.stored[context].experience for context in pair}
        if sum(steps.values()) < _MUCH_OLDER * self._distinct.get(pair, 0):
            return False
        trials = [
            (judge, lived)
            for judge, lived in (pair, pair[::-1])
            if steps[judge] > min(steps[lived] / _MUCH_OLDER, _GROWN)
        ]
        if all(self._fits(*trial, latest, CONTRADICTED / 2) for latest in (_GLANCE, None) for trial in trials):
            return True
        self.note_distinct(*pair)
        return False

    def twins_anew(self, context: int) -> set[int]:
        """Its younger twins, whatever told them apart before."""
        stored, self._distinct = self._contexts.stored, {}
        younger = [other for other in stored if stored[other].steps < stored[context].steps]
        return {other for other in younger if self.are_twins(context, other)}

    def twins_on_leaving(self, context: int, coming: int | None) -> set[int]:
        """Among the context that is back, and those that were left before they knew their own ways."""
        stored = self._contexts.stored
        young = {other for other in stored if _MUCH_OLDER * stored[other].experience < stored[context].steps}
        return {other for other in stored if (other in young or other == coming) and self.are_twins(context, other)}

    def note_distinct(self, one: int, other: int) -> None:
        steps = sum(past.experience for context, past in self._contexts.stored.items() if context in (one, other))
        self._distinct[min(one, other), max(one, other)] = steps

    def outgrew(self, made: int, previous: int) -> bool:
        """Whether a new context is the one before it, grown up: that one was too young to know its own ways."""
        stored = self._contexts.stored
        return stored[made].steps >= _MUCH_OLDER * stored[previous].experience and self._fits(
            made, previous, None, WITHDRAWN
        )

    def _fits(self, judge: int, lived: int, latest: int | None, bar: float) -> bool:
        rows = self._contexts.stored[lived].sample.rows()[-(latest or self._contexts.model.keeping.latest) :]
        if not len(rows):  # a long stay that was taken back has pushed the earlier ones out
            return False
        evidence = self._contexts.weigh_rows(judge, rows, 0, len(rows))
        fits = evidence.replay.fits
        return evidence.against <= bar and 2 * np.isnan(fits).sum() < fits.size

    def forget(self, context: int) -> None:
        self._lasting.discard(context)
        self._distinct = {pair: steps for pair, steps in self._distinct.items() if context not in pair}

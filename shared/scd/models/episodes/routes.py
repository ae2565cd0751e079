"""How far episodes go the same way: from their first steps on, and back from their last."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers
from scd.jit import direct, lean

_OUT_OF_LINE = 3.0  # matching actions that pay for one that is not. With fewer, unrelated routes match by chance
_BAND = 12  # places by which exploration may put one route ahead of the other


class Overlap(NamedTuple):
    """In steps. Routes that are the same have all of theirs in both."""

    lead: int
    tail: int

    @classmethod
    def best_of(cls, pairs: Iterable[tuple[Integers, Integers]]) -> "Overlap":
        scores, together = np.empty(2 * _BAND + 2), direct(_together)
        found = [[together(one[::way].copy(), other[::way].copy(), scores) for way in (1, -1)] for one, other in pairs]
        return cls(*map(max, zip(*found, strict=True)))


@lean
def _together(route: Integers, other: Integers, scores: Floats) -> int:
    """The best score of an alignment of the two routes' starts (Needleman and Wunsch's, within a band)."""
    for lane in range(len(scores)):
        scores[lane] = -_OUT_OF_LINE * (lane - _BAND) if _BAND <= lane <= 2 * _BAND else -np.inf
    best = 0.0
    for place in range(len(route)):
        left = -np.inf
        for lane in range(2 * _BAND + 1):
            theirs = place + lane - _BAND
            matched = scores[lane] + 1 if 0 <= theirs < len(other) and route[place] == other[theirs] else -np.inf
            scores[lane] = left = max(matched, max(scores[lane + 1], left) - _OUT_OF_LINE)
            best = max(best, left)
    return int(best)

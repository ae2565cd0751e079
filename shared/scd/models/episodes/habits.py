"""What a learner's latest episodes are like: how long they take, and which actions they hold."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers
from scd.evidence.log import DATA, FLAGS, STEP
from scd.saving.snapshot import kept
from scd.steps import PROBING, TERMINATED, TRUNCATED

KINDS = 6
"""Actions are counted in so many kinds. Beyond that, several share a count."""
NOTES, SINCE, PLACE = 2, -2, -1
"""A row's notes: how many steps before it, in its episode, had the same policy; and how many came before it at all."""

WINDOW = 100
"""The most episodes that say what a learner's habits are now."""
_FEWEST = 10
_STILL_LEARNING = 1.25  # the older half's median length over the newer half's
_STRAY = 2.0  # times the median length


class Episodes(NamedTuple):
    """Whole episodes of the learner's own policy, by their last rows."""

    ends: Integers
    lengths: Integers

    @classmethod
    def among(cls, rows: Floats) -> "Episodes":
        flags = rows[:, FLAGS].astype(np.int64)
        ends = np.flatnonzero(flags & (TERMINATED | TRUNCATED))
        places = rows[ends, PLACE].astype(np.int64)
        whole = (places <= ends) & (rows[ends, STEP] - rows[(ends - places).clip(0), STEP] == places)
        own = whole & (rows[ends, SINCE] == places) & (flags[ends] & PROBING == 0)
        return cls(ends[own], places[own] + 1)


@kept
class Habits(NamedTuple):
    settled: bool
    episodes: int
    lengths: Floats
    """Sorted."""
    means: Floats
    variances: Floats
    """Of an episode's count of each kind of action."""
    pairs: Floats
    """Its mean count of each two kinds in a row."""
    route: tuple[int, ...]
    """The commonest episode, or failing that one of the shorter."""

    def length(self, share: float) -> float:
        return float(self.lengths[int(share * len(self.lengths))])


def habits_of(rows: Floats, share: float) -> Habits | None:
    """From the latest `share` of the episodes, since the earlier ones went into learning."""
    ends, lengths = Episodes.among(rows)
    if (count := min(WINDOW, int(share * len(ends)))) < _FEWEST:
        return None
    ends, lengths = ends[-count:], lengths[-count:]
    older, newer = (np.median(half) for half in np.array_split(lengths, 2))
    ended = rows[ends, FLAGS].astype(np.int64) & TERMINATED
    noise = 1 + 2 * lengths.std() / lengths.mean() / count**0.5
    settled = bool(older <= _STILL_LEARNING * min(noise, 1.2) * newer and ended.mean() > 0.7)
    usual = lengths <= _STRAY * np.median(lengths) + 2
    routes = [rows[end + 1 - length : end + 1, DATA].astype(np.int64) for end, length in zip(ends[usual], lengths[usual], strict=True)]
    kinds, owners = np.concatenate(routes) % KINDS, np.repeat(np.arange(len(routes)), lengths[usual])
    counts = np.bincount(owners * KINDS + kinds, minlength=len(routes) * KINDS).reshape(-1, KINDS)
    pairs = np.bincount((kinds[:-1] * KINDS + kinds[1:])[owners[:-1] == owners[1:]], minlength=KINDS**2) / len(routes)
    tally = Counter(tuple(route.tolist()) for route in routes)
    route = min(tally, key=lambda route: (-tally[route], abs(len(route) - np.quantile(lengths, 0.2))))
    return Habits(settled, count, np.sort(lengths).astype(float), counts.mean(axis=0), counts.var(axis=0), pairs, route)


def detour(route: tuple[int, ...], base: tuple[int, ...]) -> range:
    """The places at which a route leaves another, and before which it joins it again."""
    shared = min(len(route), len(base)) - 1
    leaves = next((place for place in range(shared) if route[place] != base[place]), shared)
    joins = next((place for place in range(shared - leaves) if route[-1 - place] != base[-1 - place]), shared - leaves)
    return range(leaves, len(route) - joins)

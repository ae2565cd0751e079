"""What a learner's episodes are like once it has settled: how long they take, and which actions they hold."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers
from scd.evidence.log import DATA, FLAGS, STEP
from scd.models.episodes.tally import KINDS, PLACE, Episodes
from scd.saving.snapshot import kept
from scd.steps import PROBING, TERMINATED

_FEWEST, _MOST = 8, 400  # episodes that make habits. More show slighter changes, and are slower to follow learning
_STEADY_SHARE = 0.3  # of all the episodes. A shorter stretch may be a pause in learning
_SHRINK = 0.75
_STILL_LEARNING = 1.5  # standard errors by which a stretch's older half is longer
_STILL_SHIFTING = 2.0  # and by which it holds more or less of some action
_STRAY = 1.5  # times the upper quartile of the lengths. Such an episode says nothing of the usual way
_ROUTES, _LIKE_THE_REST = 3, 0.6
_ENDED_SHARE = 0.7
_LEAST_ORDER = 0.25  # a learner that has found little reward yet acts nearly at random, and that is no habit


@kept
class Habits(NamedTuple):
    lengths: Floats
    """Sorted."""
    counts: Floats
    """Of each kind of action, in each episode that did not stray."""
    routes: tuple[Integers, ...]
    """The actions of a short episode from each part of the stretch, the latest last."""

    def length(self, share: float) -> float:
        return float(self.lengths[int(share * len(self.lengths))])

    @property
    def has_route(self) -> bool:
        """Whether short episodes stand for the rest. They do not where starts differ, or traps end some early."""
        return self.length(0.03) >= _LIKE_THE_REST * self.length(0.5)

    @property
    def means(self) -> Floats:
        means: Floats = self.counts.mean(axis=0)
        return means


def habits_of(rows: Floats) -> Habits | None:
    """From the latest episodes, as far back as they show no learning. None if the learner has not settled."""
    if not (rows[:, FLAGS].astype(np.int64) & PROBING).any():
        # Without stored policies, a world is learned again on each stay. Amid other stays, that would show no trend.
        rows = rows[np.flatnonzero(np.diff(rows[:, STEP], prepend=np.nan) != 1)[-1] :]
    ends, counts = Episodes.among(rows)
    lengths = counts.sum(axis=1)
    if not (steady := _steady_stretch(counts)):
        return None
    ends, counts, lengths = ends[-steady:], counts[-steady:], lengths[-steady:]
    if (rows[ends, FLAGS].astype(np.int64) & TERMINATED).mean() < _ENDED_SHARE:
        return None
    stretch = rows[ends[0] + 1 - int(lengths[0]) : ends[-1] + 1]
    kinds = stretch[:, DATA].astype(np.int64) % KINDS
    if _order_in(kinds) < _LEAST_ORDER and _order_by_place(kinds, stretch[:, PLACE].astype(np.int64)) < _LEAST_ORDER:
        return None
    order = lengths.argsort(kind="stable")
    usual = lengths <= _STRAY * lengths[order[3 * steady // 4]] + 2
    parts = np.array_split(np.arange(steady), _ROUTES)
    short = [part[lengths[part].argsort(kind="stable")[len(part) // 10]] for part in parts]
    routes = tuple(rows[ends[at] + 1 - int(lengths[at]) : ends[at] + 1, DATA].astype(np.int64) for at in short)
    return Habits(lengths[order], counts[usual], routes)


def _order_in(kinds: Integers) -> float:
    """Pearson's statistic for each step, less what chance gives: how far pairs of actions are from being even."""
    pairs = np.bincount(kinds[:-1] * KINDS + kinds[1:]) / (len(kinds) - 1)
    possible = max(len(np.unique(kinds)), 2) ** 2
    return float(possible * (pairs**2).sum() - 1 - 2 * possible / len(kinds))


def _order_by_place(kinds: Integers, places: Integers) -> float:
    """The same for the actions at each place in an episode. A fixed route may well hold every pair as often."""
    _, places = np.unique(places, return_inverse=True)
    counts = np.bincount(places * KINDS + kinds, minlength=(places.max() + 1) * KINDS).reshape(-1, KINDS)
    possible, squares = max(len(np.unique(kinds)), 2), ((counts**2).sum(axis=1) / counts.sum(axis=1)).sum()
    return float(possible * (squares - 2 * len(counts)) / len(kinds) - 1)


def _steady_stretch(counts: Floats) -> int:
    """How many of the latest episodes show no learning, by rank tests of the older ones against all; or 0."""
    lengths, count = counts.sum(axis=1), min(len(counts), _MOST)
    while count >= max(_FEWEST, _STEADY_SHARE * min(len(counts), _MOST / 2)):
        # The trend over the whole stretch, and its first episodes alone, where a learning curve ends.
        ranks, half = _ranks(lengths[-count:]), count // 2
        if all(_lead(ranks, part) <= _STILL_LEARNING for part in (half, count // 8 + 1)):
            # Where a poor policy ends its episodes soon too, learning shows only in the actions.
            shares = counts[-count:] / lengths[-count:, None]
            if all(abs(_lead(_ranks(share), half)) <= _STILL_SHIFTING for share in shares.T):
                return count
        count = int(_SHRINK * count)
    return 0


def _ranks(values: Floats) -> Floats:
    """From 0 to 1."""
    ordered = np.sort(values)
    ranks: Floats = (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(values))
    return ranks


def _lead(ranks: Floats, first: int) -> float:
    """In standard errors, how much higher the first ones are."""
    return float((ranks[:first].mean() - 0.5) * (12 * first) ** 0.5)

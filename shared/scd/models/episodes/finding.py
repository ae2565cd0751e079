"""Finds whether a stream's actions are a learner's. Later steps can overturn the finding either way.

A source of symbols has its ways from the start, and its episodes stay as long as they were. A learner starts without
any, or else shows a learning curve: episodes that fall to a fraction of their length, and to much the same one.
"""

from collections.abc import Iterable

import numpy as np

from scd.arrays import Floats, Integers
from scd.evidence.log import DATA, FLAGS, STEP, TRIAL_SHIFT
from scd.evidence.samples import Sample
from scd.models.base import NEVER
from scd.models.episodes.tally import PLACE
from scd.models.tables.views import saved_share
from scd.saving.snapshot import kept
from scd.steps import TERMINATED, TRUNCATED

_FIRST_STEPS = 512
_STRUCTURED = 0.15  # the share of a uniform source's entropy that some view saves
_PATIENCE = 6000  # steps after which episodes that have never changed their length are a source's
_FIRST_EPISODES, _LATEST_EPISODES = 64, 256
_SHIFTED = 2.3  # Kolmogorov and Smirnov's statistic, which chance reaches once in 20,000 looks
_FALL, _BEFORE, _AFTER = 2.5, 4, 24


@kept
class Finding:
    def __init__(self) -> None:
        self.is_learner, self.due = False, 32
        self._has_ways = self._has_shifted = self._has_learned = False
        self._first: Integers = np.zeros(0, np.int64)
        self._seen = 0

    def adopt(self, is_learner: bool) -> None:
        self.is_learner = self._has_shifted = is_learner
        self._has_ways, self.due = not is_learner, NEVER

    def look(self, sample: Sample, everywhere: Iterable[Sample], now: int) -> None:
        """`sample` is the active context's, and `everywhere` has those of all contexts."""
        self.due, latest = now + min(max(32, now // 4), 2048), sample.last()
        is_young, has_ended = (
            now <= 1.25 * _FIRST_STEPS,
            latest is not None and latest[PLACE] < latest[STEP] - self._seen,
        )
        self._seen = now
        if not (has_ended or is_young or self.is_learner):
            return
        rows = sample.rows()
        flags = rows[:, FLAGS].astype(np.int64)
        lengths = _lengths(_ends(rows))
        if is_young and now >= _FIRST_STEPS // 4 and not self._has_ways:
            self._has_ways = saved_share(rows[:_FIRST_STEPS], int(rows[:, DATA].max()) + 1) > _STRUCTURED
        if len(self._first) < _FIRST_EPISODES:
            # Alarms at a learner's first steps scatter its learning curve over contexts.
            self._first = _lengths(np.concatenate([_ends(each.rows()) for each in everywhere]))[:_FIRST_EPISODES]
        self._has_shifted |= _differ(self._first, lengths[len(self._first) :][-_LATEST_EPISODES:])
        self._has_shifted |= _differ(*np.array_split(lengths, 2))
        self._has_learned |= _shows_learning(self._first, lengths) or bool((flags >> TRIAL_SHIFT).any())
        is_open = (
            len(self._first) > 0
            and not self._has_ways
            and (self._has_shifted or now < _PATIENCE or len(self._first) < _FIRST_EPISODES)
        )
        self.is_learner = self._has_learned or is_open


def _ends(rows: Floats) -> Floats:
    ends: Floats = rows[rows[:, FLAGS].astype(np.int64) & (TERMINATED | TRUNCATED) > 0]
    return ends


def _lengths(ends: Floats) -> Integers:
    lengths: Integers = ends[ends[:, STEP].argsort(), PLACE].astype(np.int64) + 1
    return lengths


def _differ(early: Integers, late: Integers) -> bool:
    if not (len(early) and len(late)):
        return False
    values = np.union1d(early, late)
    early_shares, late_shares = (np.sort(part).searchsorted(values, "right") / len(part) for part in (early, late))
    return bool(np.abs(early_shares - late_shares).max() > _SHIFTED * (1 / len(early) + 1 / len(late)) ** 0.5)


def _shows_learning(first: Integers, lengths: Integers) -> bool:
    """Whether a context's latest episodes are alike, and far shorter than its earlier ones or the stream's first."""
    if len(lengths) < _BEFORE + _AFTER:
        return False
    low, median, high = np.quantile(lengths[-_AFTER:], [0.15, 0.5, 0.85])
    earlier = np.lib.stride_tricks.sliding_window_view(np.concatenate([first, lengths[:-_AFTER]]), _BEFORE)
    return bool(high < 2 * low and earlier.min(axis=1).max() > _FALL * median)

"""Finds whether a stream's actions are a learner's. Later steps can overturn the finding either way.

A source of symbols has its ways from the start, and its episodes stay as long as they were. A learner shows a learning
curve, or now reaches a goal and now a time limit. Or else it starts without any ways, and its episodes then change.
"""

import math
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
_STRUCTURED = 0.1  # the share of a uniform source's entropy that some view saves
_PATIENCE = 6000  # steps after which episodes that have never changed their length are a source's
_KEPT = 256  # episodes: of the first, and of the latest
_CURVE, _CLOSE_WATCH = 96, 32  # the episodes in which a curve is looked for, and the steps between those looks
_SEARCH, _FEW = 100, 12  # a first episode of so many steps may be a learner's search, until so many show no curve
_SHIFTED = 2.3  # Kolmogorov and Smirnov's statistic, which chance reaches once in 20,000 looks
_START_FALL, _START_ERRORS, _LEAST_SPREAD = 2.0, 4.0, 0.25  # a factor, standard errors, and a deviation of log lengths
_FALL, _BEFORE, _AFTER = 2.5, 4, 24


@kept
class Finding:
    def __init__(self) -> None:
        self.is_learner, self.due = False, _CLOSE_WATCH
        self._is_aimless = self._has_shifted = self._starts_with_curve = self._has_learned = False
        self._first: Integers = np.zeros(0, np.int64)
        self._latest = self._first
        """Lengths of episodes, in whatever context: alarms at a learner's first steps scatter its curve."""
        self._endings = self._seen = 0

    def adopt(self, is_learner: bool) -> None:
        self.is_learner = self._is_aimless = self._has_shifted = is_learner
        self.due, self._seen = NEVER, 0 if is_learner else _FIRST_STEPS

    def look(self, samples: Iterable[Sample], now: int, place: int) -> None:
        """`place` is the latest step's in its episode."""
        if self._seen < _FIRST_STEPS:
            rows = _since(samples, 0)
            if 2 * len(rows) >= _FIRST_STEPS:
                shown = min(len(rows) / _FIRST_STEPS, 1) ** 2  # a pattern saves little while it is being learned
                self._is_aimless |= saved_share(rows, int(rows[:, DATA].max()) + 1) < _STRUCTURED * shown
            self._note(rows[rows[:, STEP] >= self._seen])
            self._seen = now
        elif now - 1 - place > self._seen:
            self._note(_since(samples, self._seen))
            self._seen = now
        is_early = len(self._first) < _CURVE
        is_close = is_early and (len(self._first) or now < _FIRST_STEPS)
        self.due = NEVER if self._has_learned else now + (_CLOSE_WATCH if is_close else min(now // 4, 2048))
        is_open = self._is_aimless and len(self._first) > 0 and (self._has_shifted or is_early or now < _PATIENCE)
        is_open |= 0 < len(self._first) < _FEW and self._first[0] >= _SEARCH and now < _PATIENCE / 2
        self.is_learner = self._has_learned or self._starts_with_curve or is_open

    def _note(self, rows: Floats) -> None:
        flags = rows[:, FLAGS].astype(np.int64)
        self._has_learned |= bool((flags >> TRIAL_SHIFT).any())
        if not (ends := flags & (TERMINATED | TRUNCATED)).any():
            return
        self._endings |= int(np.bitwise_or.reduce(ends))
        self._has_learned |= self._endings == TERMINATED | TRUNCATED
        lengths, was_early = rows[ends > 0, PLACE].astype(np.int64) + 1, len(self._first) < _CURVE
        self._first = np.append(self._first, lengths)[:_KEPT]
        self._latest = latest = np.append(self._latest, lengths)[-2 * _KEPT :]
        if was_early:
            self._starts_with_curve = _starts_with_curve(self._first[:_CURVE])
        older, newer = np.array_split(latest, 2)
        self._has_shifted |= _differ(older, newer) or _differ(self._first[: len(older)], newer)
        self._has_learned |= _shows_learning(self._first[:_CURVE], latest)


def _since(samples: Iterable[Sample], step: int) -> Floats:
    rows = np.concatenate([piece[piece[:, STEP].searchsorted(step) :] for each in samples for piece in each.pieces()])
    ordered: Floats = rows[rows[:, STEP].argsort(kind="stable")]
    return ordered


def _differ(early: Integers, late: Integers) -> bool:
    if not (len(early) and len(late)):
        return False
    values = np.union1d(early, late)
    early_shares, late_shares = (np.sort(part).searchsorted(values, "right") / len(part) for part in (early, late))
    return bool(np.abs(early_shares - late_shares).max() > _SHIFTED * (1 / len(early) + 1 / len(late)) ** 0.5)


def _starts_with_curve(lengths: Integers) -> bool:
    """Whether a stream's first few episodes were far longer than the later half."""
    logs, half = np.log(lengths), (len(lengths) + 1) // 2
    if len(late := logs[half:]) < 3:
        return False
    spread = max(float(np.diff(np.quantile(late, [0.16, 0.84])).item()) / 2, _LEAST_SPREAD)
    return any(
        np.median(logs[:first]) - np.median(late)
        > max(math.log(_START_FALL), _START_ERRORS * spread * (1 / first + 1 / len(late)) ** 0.5)
        for first in (3, 6, 12, 24)
        if first <= half
    )


def _shows_learning(first: Integers, lengths: Integers) -> bool:
    """Whether the latest episodes are alike, and far shorter than some before them or the stream's first."""
    if len(lengths) < _BEFORE + _AFTER:
        return False
    low, median, high = np.quantile(lengths[-_AFTER:], [0.15, 0.5, 0.85])
    earlier = np.lib.stride_tricks.sliding_window_view(np.concatenate([first, lengths[:-_AFTER]]), _BEFORE)
    return bool(high < 2 * low and earlier.min(axis=1).max() > _FALL * median)

"""The model of a learner's actions. A context is the habits that the learner settles into there."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence.log import STEP
from scd.evidence.record import Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.models.base import NEVER, Difference, Evidence, Past, Replay, silence
from scd.models.episodes import bets, tally, trials
from scd.models.episodes.habits import Habits, habits_of
from scd.models.episodes.likeness import Likeness
from scd.models.episodes.yardstick import Yardstick
from scd.models.fitted import FittedModel
from scd.saving.snapshot import kept
from scd.settings import Settings
from scd.steps.encoding import Encoder

# What a run says against a context, in nats. A learner's next episodes can overturn it until its habits are ripe.
_RULES_OUT, _CONTRADICTS, _ALLOWS, _CONFIRMS = 40.0, 29.0, 0.5, -5.0
_UPHOLDS = 11.0  # too little for the judge to trade one verdict for another, while the learner has not settled
_RIPE = 300  # steady episodes
_PASSED, _FAILED = -3, 2  # a run's failed trials less its passed ones, by which they confirm a context or contradict it
_NEARNESS = 50.0  # nats of fit that a run loses if none of its actions are a context's
_LOYALTY = 0.2  # the share of a route by which another base must be nearer, or the change larger, to revise a verdict
_REFIT_EPISODES, _REFIT_STEPS = 20, 512  # between fits: once the learner has settled, and at most before that


@kept
class Fit(NamedTuple):
    habits: Habits
    yardstick: Yardstick


class EpisodesModel(FittedModel[Fit | None]):
    """A fit is None until the learner has settled."""

    signals = Signals(bets=bets.WEIGHTS, scans=1)
    notes = tally.NOTES
    memory = 1 << 16
    keeping = Keeping(latest=8192)
    fewest = fewest_with_kin = 32
    settle = 64
    fits_probing = True
    adds_up = False

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        self._studied = 0
        self._base: int | None = None
        """Of the latest context to be made."""
        self._weighed: tuple[tuple[float, ...], Habits | None] = (), None
        """The latest run that was replayed, and its habits: every stored context is held against the same one."""

    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit | None:
        habits = habits_of(rows)
        return Fit(habits, trials.yardstick_for(habits, rows, self._studied)) if habits else earlier

    def experience(self, fit: Fit | None) -> float:
        return 1.0

    def refit_after(self, fit: Fit | None, steps: int) -> int:
        return int(max(self.fewest, min(steps // 8, _REFIT_EPISODES * fit.habits.length(0.5) if fit else _REFIT_STEPS)))

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        self._studied = context
        wanted = super().study(context, pasts, until)
        self.armed = self.active in pasts and self.fit_of(self.active) is not None
        return min(wanted, 2 * _REFIT_STEPS)

    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        super().create(context, like, inherited)
        self._base = like if inherited else None

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        direct(tally.write_notes)(rows, start, stop)
        return super().predict(rows, start, stop)

    def assess(self, fit: Fit | None, rows: Floats, start: int, stop: int, first: int) -> Replay:
        replay = silence(self.signals, stop - start)
        if fit:
            direct(bets.settle)(
                fit.yardstick, self.active, rows, start, first, np.zeros(tally.KINDS + 1), replay.signals
            )
        return replay

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        """The evidence is one statistic of the whole run: the single steps of a learner that is lost say nothing."""
        signals, likeness, fit = np.zeros((1, self.signals.width), np.float32), None, math.nan
        if stored := self.fit_of(context):
            now = self._habits_of(rows, start, stop)
            passed, failed = direct(trials.count)(stored.yardstick, rows, start, stop, context)
            tried = failed - passed
            likeness = Likeness.of(now, stored.habits) if now else None
            if likeness and context == self._base:
                likeness = likeness._replace(changed=likeness.changed - _LOYALTY)
            weigh = _weigh_left if self.goes_on(context, rows[start]) else _weigh_stored
            signals[0, self.signals.first_scan], fit = weigh(tried, likeness)
            if now and len(now.lengths) >= _RIPE and signals[0, self.signals.first_scan] == _CONTRADICTS:
                signals[0, self.signals.first_scan] = _RULES_OUT
            if tried <= _PASSED:  # a detour also works in the world that has no need of it, so the shorter fits better
                fit = _NEARNESS * (1 + 1 / stored.habits.length(0.5))
        return Replay(signals, np.array([fit]), details=likeness)

    def _habits_of(self, rows: Floats, start: int, stop: int) -> Habits | None:
        if self._weighed[0] != (run := (rows.item(start, STEP), rows.item(stop - 1, STEP), stop - start)):
            self._weighed = run, habits_of(rows[start:stop])
        return self._weighed[1]

    def observations(self, run: Floats) -> int:
        return 1 + int(np.count_nonzero(run[:, tally.PLACE] == 0))

    def review_age(self, age: int) -> int:
        """Once the learner has long been settled, what it goes on to do says nothing more about the change."""
        fit = self.fit_of(self.active)
        is_ripe = fit and min(len(fit.habits.lengths), age / fit.habits.lengths.mean()) >= _RIPE
        return NEVER if is_ripe else age + max(16, age // 8)

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        likeness: Likeness | None = evidence.replay.details
        return likeness.difference if likeness else Difference(1.0, [], ())


def _weigh_left(tried: int, likeness: Likeness | None) -> tuple[float, float]:
    """The evidence against the context that raised the alarm, and its fit. The alarm stands until it is disproved."""
    if tried <= _PASSED or (tried < _FAILED and likeness is not None and likeness.is_same):
        return _CONFIRMS, -_NEARNESS * (likeness.apart if likeness else 1.0)
    return _CONTRADICTS if likeness and likeness.is_clear else _UPHOLDS, _fit_as_base(
        likeness
    ) if likeness else -_NEARNESS


def _weigh_stored(tried: int, likeness: Likeness | None) -> tuple[float, float]:
    """The same for any other context. Without a fit, it stays a candidate and is not named."""
    if tried <= _PASSED:
        return _CONFIRMS, math.nan
    if likeness is None or not likeness.is_precise:
        return _CONTRADICTS if tried >= _FAILED else _ALLOWS, math.nan
    if tried >= _FAILED or likeness.is_other:
        return _CONTRADICTS, _fit_as_base(likeness)
    return _ALLOWS, -_NEARNESS * likeness.apart


def _fit_as_base(likeness: Likeness) -> float:
    return -_NEARNESS * max(likeness.changed + likeness.apart / 2, likeness.apart)

"""The model of a learner's actions. A context is the habits that the learner settles into there."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence.log import FLAGS, TRIAL_SHIFT
from scd.evidence.record import Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.models.base import Difference, Evidence, Past, Replay, silence
from scd.models.episodes import bets
from scd.models.episodes.bets import WEIGHTS, T, Yardstick
from scd.models.episodes.habits import NOTES, Habits, detour, habits_of
from scd.models.fitted import FittedModel
from scd.saving.snapshot import kept

_OTHER_ROUTE = T[4]  # of an episode's actions. A learner that finds its way again need not take the same one
_SAME_WAY = 0.03
_MOST_NATS = 29.0  # a learner's next episodes can always overturn what these show
_SUCCESSES = 2
_DISTANCE = len(WEIGHTS)


@kept
class Fit(NamedTuple):
    habits: Habits | None
    """None until the learner has settled."""
    yardstick: Yardstick | None


class EpisodesModel(FittedModel[Fit]):
    signals = Signals(bets=WEIGHTS, scans=1, typical=4)
    notes = NOTES
    memory = 1 << 16
    keeping = Keeping(latest=8192)
    fewest = fewest_with_kin = 32
    settle = 64
    _on_trial = False

    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit:
        habits = habits_of(rows, 0.5)
        if habits is None or not (habits.settled or (earlier and earlier.habits)):
            return earlier or Fit(None, None)
        return Fit(habits, Yardstick.of(habits))

    def experience(self, fit: Fit) -> float:
        return 1.0

    def refit_after(self, fit: Fit, steps: int) -> int:
        return int(max(32, min(steps // 8, 20 * fit.habits.length(0.5) if fit.habits else 512)))

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        wanted = super().study(context, pasts, until)
        self.armed = bool((fit := self.fit_of(self.active) if self.active in pasts else None) and fit.habits)
        return min(wanted, 1024)

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        direct(bets.write_notes)(rows, start, stop)
        return super().predict(rows, start, stop)

    def assess(self, fit: Fit, rows: Floats, start: int, stop: int, first: int) -> Replay:
        replay = silence(self.signals, stop - start)
        if fit.yardstick:
            direct(bets.settle)(fit.yardstick, rows, start, first, replay.signals)
        return replay

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        """All the evidence is one statistic of the whole run: the steps of a learner that is lost say nothing more."""
        signals, fits = np.zeros((1, self.signals.width), np.float32), np.full(1, np.nan)
        if (fit := self.fit_of(context)) is None or not (fit.habits and fit.yardstick):
            return Replay(signals, fits)
        was_active, now = self.goes_on(context, rows[start]), self._habits_of(rows, start, stop)
        overrun, successes = direct(bets.try_out)(fit.yardstick, rows, start, stop, context)
        if successes >= _SUCCESSES and overrun < 1:
            nats, fits[0] = 0.0, -1e-3 * fit.habits.length(0.5)
        elif now:
            nats, fits[0] = _distance(now, fit.habits, was_active), -np.abs(now.means - fit.habits.means).sum()
            fits[0] -= 0.2 * np.abs(now.pairs - fit.habits.pairs).sum()
        elif was_active:
            nats = fits[0] = _MOST_NATS
        else:
            nats = overrun
        signals[0, _DISTANCE] = min(nats, _MOST_NATS) + 1e-3 - 0.5 * (nats < 1)
        return Replay(signals, -_MOST_NATS + 0 * fits if was_active and nats > 3 else fits, details=now)

    def _habits_of(self, rows: Floats, start: int, stop: int) -> Habits | None:
        """Of a run, if it has settled. Every stored context is held against the same run."""
        if self._looked_at[0] != (run := (*rows[[start, stop - 1], 0].tolist(), stop - start)):
            habits = habits_of(rows[start:stop], 1 / 3)
            self._looked_at = run, habits if habits and habits.settled else None
            flags = rows[max(start, stop - 2 * self._look_back) : stop, FLAGS].astype(np.int64)
            self._on_trial = stop - start < 4 * self._look_back or bool((flags >> TRIAL_SHIFT).any())
        return self._looked_at[1]

    _looked_at: tuple[tuple[float, ...], Habits | None] = ((), None)
    _look_back = 256

    def review_age(self, age: int) -> int:
        return age + (16 if self._on_trial else max(32, age // 8))

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        now, fit = evidence.replay.details, self.fit_of(context)
        if not (now and fit and fit.habits):
            return Difference(1.0, [], ())
        # A detour adds actions. It takes another goal, or another way altogether, to do without some.
        more = now.means - fit.habits.means
        share = float(np.where(more > 0, more, -T[6] * more).sum() / fit.habits.means.sum())
        places = detour(now.route, fit.habits.route)
        return Difference(share, [{"step": place} for place in places], (0,))


def _distance(now: Habits, habits: Habits, was_active: bool) -> float:
    """The nats by which a settled run's counts of actions lie further from a context's than learning explains."""
    apart, size = np.abs(now.means - habits.means).sum(), habits.means.sum()
    variance = (now.variances / now.episodes + habits.variances / habits.episodes).sum() + 0.02
    beyond = apart - variance**0.5 - size * (_SAME_WAY if was_active else _OTHER_ROUTE)
    if was_active:
        beyond = max(beyond, np.abs(now.pairs - habits.pairs).sum() / 2 - 3 * variance**0.5 - size * T[5])
    return float(max(beyond, 0) ** 2 / (2 * variance))

"""A context's record of how far its signals stray, which says when they have strayed too far."""

import copy
import math
import os
from typing import NamedTuple, Self

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence import sums
from scd.evidence.sums import BANK, LANES, PERIOD
from scd.jit import direct
from scd.saving.snapshot import kept

TUNE = [0.35, 0.18, 0.002, 0.6, 20.0, 25.0, 0.7, 0.88, 18.0, 0.4, 400, 0.25, 0.2, 16, 400, 1, 4, 0.3, 1.08, 0.1, 8.0, 1.0, 0.88, 0.35, 0.3, 0.5, 1, 1000, 0.2, 0.6]
for _pair in os.environ.get("TUNE", "").split():
    TUNE[int(_pair.split("=")[0])] = float(_pair.split("=")[1])
_INHERITED = TUNE[10]  # steps that a predecessor's record is worth
_AFTER_DISMISSAL = 1.5
_SCANS_WEIGHT, _STAKE_WEIGHT = 0.25, float(os.environ.get('SW', 0.04))
_UNUSED = -30.0
_PAST = ("lived", "exposure", "mean", "variance", "long_variance", "highest", "second")


@kept
class Signals(NamedTuple):
    """What a model says about each step. Its signals lie side by side, in this order, with padding before the scores."""

    bets: tuple[float, ...] = ()
    """Logs of payoffs that average 1 at most while the context holds, such as likelihood ratios: their weights."""
    scans: int = 0
    """Statistics of all the latest steps, in nats."""
    scores: int = 0
    """Numbers with mean 0 and variance 1 while the context holds. NaN says nothing."""
    typical: int = LANES - 1
    """A bet that strays as the scans and the parts do. Their own records are too thin to go by alone."""

    @property
    def first_scan(self) -> int:
        return len(self.bets)

    @property
    def first_score(self) -> int:
        return -(-(len(self.bets) + self.scans) // LANES) * LANES

    @property
    def width(self) -> int:
        return self.first_score + self.scores


class Alarm(NamedTuple):
    bank: int
    lane: int
    signal: int
    lasted: int
    """At most so many steps ago, the sum was low."""

    @property
    def is_sudden(self) -> bool:
        return self.lasted <= 3 * PERIOD


@kept
class Record:
    def __init__(self, signals: Signals, false_alarm_every: int) -> None:
        self.signals, self._false_alarm_every = signals, false_alarm_every
        packed = signals.first_score // LANES
        self.banks = banks = np.zeros(packed + signals.scores, BANK)
        banks["signal"] = [*range(0, signals.first_score, LANES), *range(signals.first_score, signals.width)]
        banks["typical"] = signals.typical
        banks["is_score"][packed:] = True
        lanes = np.arange(banks["is_sum"].size).reshape(-1, LANES)
        banks["is_sum"] = (lanes < signals.first_scan) | (lanes >= signals.first_score)
        banks["log_patience"], banks["horizon"] = math.log(false_alarm_every), min(max(false_alarm_every, 10**4), 10**7)
        banks["tune"], banks["youth"], banks["pace"], banks["margin"] = TUNE, TUNE[4], 1, 1
        scores = banks[packed:]
        scores["youth"], scores["exposure"], scores["mean"] = TUNE[20], 4, -0.5 * sums.STAKES**2
        scores["variance"] = scores["long_variance"] = sums.STAKES**2
        weights = np.full(banks["log_weight"].size, _UNUSED)
        weights[: len(signals.bets)] = np.log(signals.bets)
        weights[signals.first_scan :][: signals.scans] = math.log(_SCANS_WEIGHT / max(1, signals.scans))
        weights[signals.first_score :] = math.log(_STAKE_WEIGHT / max(1, signals.scores))
        banks["log_weight"] = weights.reshape(-1, LANES) - banks["is_score"][:, None] * np.abs(sums.STAKES)
        self.restart()

    def heir(self) -> Self:
        """The record that a new context starts from: a stream that was restless will be so again."""
        heir = copy.copy(self)
        heir.banks = banks = self.banks.copy()
        banks["lived"], banks["exposure"] = 0, np.minimum(banks["exposure"], _INHERITED)
        return heir

    def note_false_alarm(self) -> None:
        self.banks["margin"] += sums.MARGIN

    def forget(self, bet: int) -> None:
        """From now on, another bet takes this one's place."""
        for name in _PAST:
            self.banks[name][divmod(bet, LANES)] = 0
        self.banks["youth"][divmod(bet, LANES)] = TUNE[4] + TUNE[14] * max(0.0, self.restlessness - 1.15)

    def begin_again(self, signals: Signals) -> None:
        """The signals are others from now on, or mean something else."""
        Record.__init__(self, signals, self._false_alarm_every)

    def trust(self, experience: float | Floats, slack: float | Floats) -> None:
        """For all scores alike or each: how many independent steps it rests on, and how far its mean may be from 0."""
        banks = self.banks[self.signals.first_score // LANES :]
        banks["mean"] -= (slack - banks["slack"])[:, None] * np.abs(sums.STAKES)
        banks["per_experience"], banks["slack"] = 1 / experience, slack
        self.dismiss(0.0)

    def restart(self) -> None:
        direct(sums.restart)(self.banks)

    def take(self, signals: Singles, rows: Floats, start: int) -> int:
        """Add the signals of the steps from `rows[start]` on, until one is an alarm. Returns the first row not taken."""
        return direct(sums.take)(self.banks, signals, rows, start)

    def dismiss(self, factor: float = _AFTER_DISMISSAL) -> None:
        """After an alarm that did not stand. If the sums fall back, their peaks enter the record."""
        direct(sums.raise_bars)(self.banks, factor)

    def loudest(self) -> Alarm:
        bank, lane, signal, lasted = direct(sums.loudest)(self.banks)
        return Alarm(bank, lane, signal, lasted + 2 * PERIOD)

    def onset(self, alarm: Alarm, signals: Singles) -> int:
        """The index among the latest steps' signals at which the alarm's sum began its climb."""
        return direct(sums.onset)(self.banks, alarm.bank, alarm.lane, signals)

    def weigh(self, signals: Singles, latest: "Record") -> Floats:
        """The nats by which each signal speaks against the context, over a whole run of steps."""
        nats = np.empty(signals.shape[1])
        direct(sums.weigh)(self.banks, latest.banks, signals, nats)
        return nats

    @property
    def restlessness(self) -> float:
        """How many times further than the theorem allows the sums have strayed, on average."""
        return direct(sums.mean_dispersion)(self.banks)

    @property
    def exposure(self) -> float:
        return float(self.banks["exposure"][0, self.signals.typical])

    @property
    def dispersion(self) -> float:
        """How many times further than the theorem allows the typical bet has strayed."""
        return float(self.banks["dispersion"][0, self.signals.typical])

"""A context's record of how far its signals stray, which says when they have strayed too far."""

import copy
import math
from typing import NamedTuple, Self

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence import hindsight, levels, memory, sums
from scd.evidence.bank import BANK, PAST, PERIOD, STAKES
from scd.jit import direct
from scd.jit.lanes import LANES
from scd.saving.snapshot import kept

_INHERITED = 400  # steps that a predecessor's record is worth
_BET_YOUTH, _SCORE_YOUTH, _SCORE_PRIOR = 20, 8, 4  # steps
_CALM_DISPERSION = 1.15
_AFTER_DISMISSAL = 1.5
_SCANS_WEIGHT, _STAKE_WEIGHT = 0.25, 0.04
_UNUSED = -30.0  # the log weight of a lane without a signal


@kept
class Signals(NamedTuple):
    """What a model says about each step: side by side, in this order, with padding before the scores."""

    bets: tuple[float, ...] = ()
    """Logs of payoffs that average 1 at most while the context holds, such as likelihood ratios: their weights."""
    scans: int = 0
    """Statistics of all the latest steps, in nats."""
    scores: int = 0
    """Numbers with mean 0 and variance 1 while the context holds. NaN says nothing."""
    typical: int = LANES - 1
    """A bet that strays as the scans and the parts do. Their own records are too thin to go by alone."""
    rivals: tuple[int, ...] = ()
    """The bets that a stored context is back. They also win where it merely knows the same world better."""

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
        banks["log_patience"], banks["horizon"] = math.log(false_alarm_every), np.clip(false_alarm_every, 1e4, 1e7)
        banks["youth"], banks["pace"], banks["margin"] = _BET_YOUTH, 1, 1
        scores = banks[packed:]
        scores["youth"], scores["exposure"], scores["mean"] = _SCORE_YOUTH, _SCORE_PRIOR, -0.5 * STAKES**2
        scores["variance"] = scores["long_variance"] = STAKES**2
        weights = np.full(banks["log_weight"].size, _UNUSED)
        weights[: len(signals.bets)] = np.log(signals.bets)
        weights[signals.first_scan :][: signals.scans] = math.log(_SCANS_WEIGHT / max(1, signals.scans))
        weights[signals.first_score :] = math.log(_STAKE_WEIGHT / max(1, signals.scores))
        banks["log_weight"] = weights.reshape(-1, LANES) - banks["is_score"][:, None] * np.abs(STAKES)
        self.restart()

    def heir(self) -> Self:
        """The record that a new context starts from: a stream that was restless will be so again."""
        heir = copy.copy(self)
        heir.banks = banks = self.banks.copy()
        banks["lived"], banks["exposure"] = 0, np.minimum(banks["exposure"], _INHERITED)
        return heir

    def learn_from(self, latest: Self) -> None:
        """A context that was left in its youth has not seen how restless the stream is. Its bets go by `latest`."""
        is_short = self.exposure < min(_INHERITED, latest.exposure / 2)
        if is_short and latest.restlessness > self.restlessness:
            bets, theirs = self.banks["is_score"] == 0, latest.heir().banks
            for name in PAST:
                self.banks[name][bets] = theirs[name][bets]

    def note_false_alarm(self) -> None:
        self.banks["margin"] += memory.MARGIN

    def forget(self, bet: int) -> None:
        """From now on, another bet takes this one's place."""
        for name in PAST:
            self.banks[name][divmod(bet, LANES)] = 0
        self.banks["youth"][divmod(bet, LANES)] = _BET_YOUTH + _INHERITED * max(
            0.0, self.restlessness - _CALM_DISPERSION
        )

    def begin_again(self, signals: Signals) -> None:
        """The signals are others from now on, or mean something else."""
        Record.__init__(self, signals, self._false_alarm_every)

    def trust(self, experience: float | Floats, slack: float | Floats) -> None:
        """For all scores or each: how many independent steps it rests on, and how far its mean may be from 0."""
        banks = self.banks[self.signals.first_score // LANES :]
        banks["mean"] -= (slack - banks["slack"])[:, None] * np.abs(STAKES)
        banks["per_experience"], banks["slack"] = 1 / experience, slack
        self.dismiss(0.0)

    def restart(self) -> None:
        direct(memory.restart)(self.banks)

    def take(self, signals: Singles, rows: Floats, start: int) -> int:
        """Add the signals of the steps from `rows[start]` on, until an alarm. Returns the first row not taken."""
        return direct(sums.take)(self.banks, signals, rows, start)

    def dismiss(self, factor: float = _AFTER_DISMISSAL) -> None:
        """After an alarm that did not stand. If the sums fall back, their peaks enter the record."""
        direct(levels.raise_bars)(self.banks, factor)

    def loudest(self) -> Alarm:
        bank, lane, signal, lasted = direct(hindsight.loudest)(self.banks)
        return Alarm(bank, lane, signal, lasted + 2 * PERIOD)

    def onset(self, alarm: Alarm, signals: Singles) -> int:
        """The index among the latest steps' signals at which the alarm's sum began its climb."""
        return direct(hindsight.onset)(self.banks, alarm.bank, alarm.lane, signals)

    def weigh(self, signals: Singles, latest: "Record") -> Floats:
        """The nats by which each signal speaks against the context, over a whole run of steps."""
        nats = np.empty(signals.shape[1])
        direct(hindsight.weigh)(self.banks, latest.banks, signals, nats)
        return nats

    @property
    def restlessness(self) -> float:
        """How many times further than the theorem allows the sums have strayed, on average."""
        return direct(levels.mean_dispersion)(self.banks)

    @property
    def exposure(self) -> float:
        return float(self.banks["exposure"][0, self.signals.typical])

    @property
    def dispersion(self) -> float:
        """How many times further than the theorem allows the typical bet has strayed."""
        return float(self.banks["dispersion"][0, self.signals.typical])

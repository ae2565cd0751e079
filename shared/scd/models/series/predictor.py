"""One context's fit of all its channels, which turns steps into scores."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers, Records, Singles
from scd.evidence.log import DATA, STEP
from scd.jit import direct
from scd.models.series import features
from scd.models.series.calendar import EXCUSED, Calendar
from scd.models.series.features import ALONE, FAR, FEATURES, GROWTH, MISSING, OUTER, RARITY
from scd.models.series.fit import NUMBERS, TEXT, fit_channels, smoothness
from scd.models.series.innovations import REACH, track_for
from scd.models.series.robust import mean
from scd.models.series.texts import TEXT_FEATURES, Tally, codes_in, unseen_features
from scd.saving.snapshot import kept

_NORMAL_STEPS = 16  # what the features of Gaussian noise are worth, beside a context's own
_GROWN = 200  # steps from which it goes by its own alone
_LARGEST_SCORE = 3.5  # higher finds stark changes sooner, and takes a few wild readings for one
_PHASE = 300  # steps in which a smooth signal may have shown only one phase of a cycle
_YOUNG_DOUBT = 2.0  # of a young baseline that moves, or may. Stark changes still show as far readings
_FAR_DOUBT, _MOVING_FAR_DOUBT = 0.4, 1.5  # a range is learned sooner than a mean, unless its baseline moves
_SMOOTH_FAR_DOUBT = 3.0  # and a smooth young channel has been through only a part of its range
_RARITY_MEMORY = 0.4  # the power of their number by which a run of rare readings is discounted
_HANDICAP, _YOUNG_HANDICAP = 0.03, 10.0  # of a rival: nats a step, and shared among the steps of each channel's fit
_SKEW_DOUBT, _MOST_SKEW = 3.0, 2.0  # a skewed channel has shown few of the bursts that set its features' means
_SKEW_BY_CHANCE = 12.0  # its square, shared among the readings
_SKEW_SLACK = 0.05  # a unit of skew: its sums climb faster than those of Gaussian scores
_OUTER_SLACK = 0.2  # the height of a real cycle wanders
_TURBULENCE = 0.35  # the power of the spread's discount that other features take too
_BLOCKS, _LONGEST_BLOCK = 12, 32  # in which features are summed; the second in steps
_KEPT_ROWS = 1024


def features_each(channels: int) -> int:
    return len(FEATURES) if channels > 1 else ALONE


def adjusted(calendar: Calendar | None, rows: Floats, *, scaled: bool = True) -> Floats:
    return calendar.adjust(rows, scaled=scaled) if calendar else rows


def readings_in(rows: Floats) -> Floats:
    return rows[:, DATA:-1]


def numbers_in(rows: Floats, texts: Collection[int]) -> Floats:
    """A copy of the readings, with NaN for text and for what is excused."""
    numbers = np.where(readings_in(rows) == EXCUSED, np.nan, readings_in(rows))
    if texts:
        numbers[:, list(texts)] = np.nan
    return numbers


@kept
class Predictor(NamedTuple):
    channels: Records
    tallies: list[tuple[int, Tally]]
    """Each channel of text, with its tally."""
    calendar: Calendar | None
    means: Singles
    gains: Singles
    """These two turn each channel's features into scores."""
    steps: int
    latest: Floats
    """Its last rows."""

    @classmethod
    def of(
        cls, rows: Floats, texts: Collection[int], calendar: Calendar | None, kin: "Predictor | None", drifts: Integers
    ) -> "Predictor":
        calendar = calendar and calendar.about(rows)
        plain = adjusted(calendar, rows)
        gaps, read = (np.count_nonzero(test(readings_in(plain)), axis=0) for test in (np.isnan, np.isfinite))
        channels = fit_channels(numbers_in(plain, texts).T.copy(), rows[:, STEP], kin and kin.channels, drifts)
        channels["log_read"], channels["log_unread"] = np.log((np.array([read, gaps]) + 0.5) / (read + gaps + 1))
        codes = {channel: codes_in(plain, DATA + channel, 0, len(rows), 0) for channel in texts if read[channel]}
        channels["sort"][list(codes)], channels["count"] = TEXT, read

        zeros = np.zeros(len(channels) * features_each(len(channels)), np.float32)
        found = np.empty((len(rows), len(zeros)), np.float32)
        cls(channels, [], None, zeros, zeros + 1, 0, rows).score(plain, 0, 0, found)
        means, gains = _scaling(found.reshape(len(rows), len(channels), -1))
        for channel, pair in codes.items():
            means[channel, TEXT_FEATURES], gains[channel, TEXT_FEATURES] = _text_scaling(unseen_features(*pair))
        tallies = [(channel, Tally.of(*pair)) for channel, pair in codes.items()]
        scaling = means.astype(np.float32).ravel(), gains.astype(np.float32).ravel()
        return cls(channels, tallies, calendar, *scaling, len(rows), rows[-_KEPT_ROWS:].copy())

    def score(
        self,
        rows: Floats,
        start: int,
        first: int,
        signals: Singles,
        *,
        in_range: bool = False,
        rival: "Predictor | None" = None,
    ) -> Floats:
        """Fill in the scores, which end each row of `signals`, and return each step's log-likelihood.

        Rows before `first` belong to another context. With `in_range`, even a wandering channel is expected to be
        where it has been. The bet on a `rival` is the first signal.
        """
        channels, steps = self.channels, len(signals)
        if self.calendar:
            oldest = min(start, max(first, start - REACH))
            rows, start, first = adjusted(self.calendar, rows[oldest : start + steps]), start - oldest, first - oldest
            first = max(first, 0)
        track, innovations, fits = track_for(steps), np.empty((len(channels), steps)), np.zeros(steps)
        run = rows, start, first, track, innovations
        direct(features.describe)(channels, *run, in_range, self.means, self.gains, signals, fits)
        for channel, tally in self.tallies:
            found, text_fits = tally.describe(*codes_in(rows, DATA + channel, start, start + steps, first))
            places = np.add(TEXT_FEATURES, channel * features_each(len(channels)))
            signals[:, places - len(self.means)] = (found - self.means[places]) * self.gains[places]
            fits += text_fits
        if rival:
            handicap = _HANDICAP + len(channels) * _YOUNG_HANDICAP / self.steps
            direct(features.bet)(channels, rival.channels, *run, handicap, signals)
        return fits

    @property
    def moves(self) -> NDArray[np.bool_]:
        """Whether each channel's baseline does."""
        return np.asarray((self.channels["slope"] != 0) | (self.channels["averaged"] > 0))

    def experience(self) -> Floats:
        """How many independent steps each score rests on."""
        channels, each = self.channels, features_each(len(self.channels))
        counts = np.maximum(channels["count"], 1)
        young = 1 / (1 + (counts / _PHASE) ** 2)
        youth = 1 + (channels["smoothness"] - 1) * young
        youth = np.maximum(youth, youth.mean())  # one that looks calm among smooth ones may be too young to show it
        memory = np.repeat(youth, each).reshape(-1, each)
        memory[:, RARITY] = np.maximum(youth, channels["memory"])
        memory += channels["leaning"][:, None]
        doubt = 1 + _YOUNG_DOUBT * young[:, None] * np.outer(self.moves | (channels["leaning"] > 0), np.ones(each))
        doubt[:, FAR] = np.where(self.moves, _MOVING_FAR_DOUBT, np.where(channels["sort"] == NUMBERS, _FAR_DOUBT, 1))
        doubt[:, FAR] *= 1 + _SMOOTH_FAR_DOUBT * young * (1 - 1 / channels["smoothness"])
        doubt *= 1 + _SKEW_DOUBT * self._skew()[:, None] ** 2
        experience = counts[:, None] / (memory * doubt)
        experience[:, MISSING] = self.steps
        return np.asarray(experience.ravel())

    def slack(self) -> Floats:
        """How far from 0 each score's mean may lie while the context holds."""
        slack = np.outer(_SKEW_SLACK * self._skew(), np.ones(features_each(len(self.channels))))
        slack[:, OUTER] = _OUTER_SLACK
        return slack.ravel()

    def _skew(self) -> Floats:
        squares = self.channels["skew"] ** 2 - _SKEW_BY_CHANCE / np.maximum(self.channels["count"], 1)
        return np.asarray(np.sqrt(squares.clip(0, _MOST_SKEW**2)))


def _scaling(found: Singles) -> tuple[Floats, Floats]:
    """What gives each feature of each channel a mean of 0 and a variance of 1 at most."""
    counts, found = np.count_nonzero(found == found, axis=0) + _NORMAL_STEPS, np.where(found == found, found, 0)
    largest, normal_means, normal_variances = np.array(FEATURES[: found.shape[2]]).T
    share = np.where(counts < _GROWN, _NORMAL_STEPS / counts, 0)
    share[:, MISSING] = 0
    per_step = (1 - share) / np.maximum(counts - _NORMAL_STEPS, 1)
    means = found.sum(axis=0, dtype=float) * per_step + share * normal_means
    squares = np.einsum("ijk,ijk->jk", found, found) * per_step + share * (normal_variances + normal_means**2)
    gains = 1 / np.sqrt(np.maximum(squares - means**2, (largest / _LARGEST_SCORE) ** 2))
    discounts = np.sqrt(_bunching(found))
    # Where the spread comes in bunches, every feature of the innovations has wild stretches.
    discounts[:, :RARITY] *= discounts[:, [GROWTH]] ** _TURBULENCE
    # A smooth channel stays among its rare readings for many steps, which are then one piece of evidence.
    stays = smoothness(found[..., RARITY].T.astype(float)) ** _RARITY_MEMORY
    discounts[:, RARITY] = np.maximum(discounts[:, RARITY], stays)
    return means, gains / discounts


def _bunching(found: Singles) -> Floats:
    """How many steps of each feature are surely one piece of evidence, by how much its sums over blocks vary."""
    block = max(1, min(_LONGEST_BLOCK, len(found) // _BLOCKS))
    blocks = len(found) // block
    found = found[len(found) - blocks * block :]
    sums = found.reshape(blocks, block, *found.shape[1:]).sum(axis=1)
    by_chance = 1 + (2 / blocks) ** 0.5
    return np.asarray(np.maximum(sums.var(axis=0) / (by_chance * block * found.var(axis=0) + 1e-9), 1))


def _text_scaling(found: Floats) -> tuple[Floats, Floats]:
    """Likewise. A value that stays for some steps is one piece of evidence."""
    means = mean(found.T)
    variances = np.maximum(mean((found - means).T ** 2), _LARGEST_SCORE**-2)
    return means, 1 / np.sqrt(variances * smoothness(found.T))

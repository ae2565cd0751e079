"""One context's fit of all its channels, which turns steps into scores."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Records, Singles
from scd.evidence.log import DATA, STEP
from scd.jit import direct
from scd.models.series import features
from scd.models.series.calendar import EXCUSED, Calendar
from scd.models.series.doubts import Doubts
from scd.models.series.features import ALONE, FEATURES, GROWTH, MISSING, RARITY
from scd.models.series.fit import TEXT, fit_channels, smoothness
from scd.models.series.innovations import REACH, room_for
from scd.models.series.robust import count, mean
from scd.models.series.texts import TEXT_FEATURES, Tally, codes_in, unseen_features
from scd.saving.snapshot import kept

_NORMAL_STEPS = 16  # what the features of Gaussian noise are worth, beside a context's own
_GROWN = 200  # steps from which it goes by its own alone
_LARGEST_SCORE = 3.5  # higher finds stark changes sooner, and takes a few wild readings for one
_RARITY_MEMORY = 0.4  # the power of their number by which a run of rare readings is discounted
_TURBULENCE = 0.35  # the power of the spread's discount that other features take too
_BLOCKS, _LONGEST_BLOCK = 12, 32  # in which features are summed; the second in steps
_KEPT_ROWS = 1024
_NORMAL = np.array(FEATURES).T


def features_each(channels: int) -> int:
    return len(FEATURES) if channels > 1 else ALONE


def adjusted(calendar: Calendar | None, rows: Floats, *, scaled: bool = True) -> Floats:
    return calendar.adjust(rows, scaled=scaled) if calendar else rows


def readings_in(rows: Floats) -> Floats:
    return rows[:, DATA:-1]


def numbers_in(rows: Floats, texts: Collection[int]) -> Floats:
    """A copy of the readings, with NaN for text and for what is excused."""
    numbers = readings_in(rows).copy()
    numbers[numbers == EXCUSED] = np.nan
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
    doubts: Doubts
    steps: int
    latest: Floats
    """Its last rows."""

    @classmethod
    def of(
        cls, rows: Floats, texts: Collection[int], calendar: Calendar | None, kin: "Predictor | None", drifts: Integers
    ) -> "Predictor":
        calendar = calendar and calendar.about(rows)
        plain = adjusted(calendar, rows)
        gaps, read = (test(readings_in(plain).T, order="C").sum(axis=1) for test in (np.isnan, np.isfinite))
        channels = fit_channels(numbers_in(plain, texts).T.copy(), rows[:, STEP], kin and kin.channels, drifts)
        channels["log_read"], channels["log_unread"] = np.log((np.array([read, gaps]) + 0.5) / (read + gaps + 1))
        codes = {channel: codes_in(plain, DATA + channel, 0, len(rows), 0) for channel in texts if read[channel]}
        channels["sort"][list(codes)], channels["count"] = TEXT, read

        doubts = Doubts.of(channels, features_each(len(channels)), len(rows))
        zeros = np.zeros(len(channels) * features_each(len(channels)), np.float32)
        found = np.empty((len(rows), len(zeros)), np.float32)
        cls(channels, [], None, zeros, zeros + 1, doubts, 0, rows).score(plain, 0, 0, found)
        means, gains = _scaling(found.T.copy().reshape(len(channels), -1, len(rows)))
        for channel, pair in codes.items():
            means[channel, TEXT_FEATURES], gains[channel, TEXT_FEATURES] = _text_scaling(unseen_features(*pair))
        tallies = [(channel, Tally.of(*pair)) for channel, pair in codes.items()]
        scaling = means.astype(np.float32).ravel(), gains.astype(np.float32).ravel()
        return cls(channels, tallies, calendar, *scaling, doubts, len(rows), rows[-_KEPT_ROWS:].copy())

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
        run, fits = (rows, start, first, room_for(steps), np.empty((len(channels), steps))), np.zeros(steps)
        direct(features.describe)(channels, *run, in_range, self.means, self.gains, signals, fits)
        for channel, tally in self.tallies:
            found, text_fits = tally.describe(*codes_in(rows, DATA + channel, start, start + steps, first))
            places = np.add(TEXT_FEATURES, channel * features_each(len(channels)))
            signals[:, places - len(self.means)] = (found - self.means[places]) * self.gains[places]
            fits += text_fits
        if rival:
            direct(features.bet)(channels, rival.channels, *run, self.doubts.handicap, signals)
        return fits


def _scaling(found: Singles) -> tuple[Floats, Floats]:
    """What gives each feature of each channel a mean of 0 and a variance of 1 at most. The last axis is of steps."""
    counts = count(found) + _NORMAL_STEPS
    found[found != found] = 0
    largest, normal_means, normal_variances = _NORMAL[:, : found.shape[1]]
    share = np.where(counts < _GROWN, _NORMAL_STEPS / counts, 0)
    share[:, MISSING] = 0
    per_step = (1 - share) / np.maximum(counts - _NORMAL_STEPS, 1)
    means = found.sum(axis=2).astype(float) * per_step + share * normal_means
    squares = np.einsum("ijk,ijk->ij", found, found) * per_step + share * (normal_variances + normal_means**2)
    gains = 1 / np.sqrt(np.maximum(squares - means**2, (largest / _LARGEST_SCORE) ** 2))
    discounts = np.sqrt(_bunching(found))
    # Where the spread comes in bunches, every feature of the innovations has wild stretches.
    discounts[:, :RARITY] *= discounts[:, [GROWTH]] ** _TURBULENCE
    # A smooth channel stays among its rare readings for many steps, which are then one piece of evidence.
    stays = smoothness(found[:, RARITY].astype(float)) ** _RARITY_MEMORY
    discounts[:, RARITY] = np.maximum(discounts[:, RARITY], stays)
    return means, gains / discounts


def _bunching(found: Singles) -> Floats:
    """How many steps of each feature are surely one piece of evidence, by how much its sums over blocks vary."""
    block = max(1, min(_LONGEST_BLOCK, found.shape[2] // _BLOCKS))
    blocks = found.shape[2] // block
    found = found[..., -blocks * block :]
    found = (found - found.mean(axis=2, keepdims=True)).reshape(*found.shape[:2], blocks, block)
    sums = np.einsum("ijkl->ijk", found)
    of_sums, of_steps = np.einsum("ijk,ijk->ij", sums, sums), np.einsum("ijkl,ijkl->ij", found, found)
    by_chance = 1 + (2 / blocks) ** 0.5
    return np.asarray(np.maximum(of_sums / (by_chance * of_steps + 1e-9 * blocks), 1))


def _text_scaling(found: Floats) -> tuple[Floats, Floats]:
    """Likewise. A value that stays for some steps is one piece of evidence."""
    means = mean(found.T)
    variances = np.maximum(mean((found - means).T ** 2), _LARGEST_SCORE**-2)
    return means, 1 / np.sqrt(variances * smoothness(found.T))

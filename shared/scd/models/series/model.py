"""The model of a sensor series. Its parts are its channels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Records, Singles
from scd.evidence.log import DATA, STEP
from scd.evidence.record import Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.limits import MAX_CONTEXTS
from scd.models.base import Difference, Evidence, Past, Replay
from scd.models.fitted import FittedModel
from scd.models.series import features
from scd.models.series.features import ALONE, FAR, FEATURES, LEVEL, RARITY, work_for
from scd.models.series.fit import fit_channels
from scd.models.series.robust import mean
from scd.models.series.scanner import LENGTH, Scanner, shape_difference
from scd.saving.snapshot import kept
from scd.settings import Settings
from scd.steps.encoding import Encoder

import os
T = [float(x) for x in os.environ.get("ST", "16 3.5 1 2.5 1 0.8").split()]
_STORED_CHANNELS = 4096  # of all contexts together
_STORED_READINGS = 1 << 16
_STREAK = 3
_NORMAL_STEPS = 16  # what the features of Gaussian noise are worth, beside a context's own
_LARGEST_SCORE = T[1]
_CHANGED = 2.0  # nats
_DECISIVE = 8.0  # a score's distance from 0 in standard errors, beyond which the costly test of shapes adds nothing


@kept
class Fit(NamedTuple):
    channels: Records
    means: Singles
    gains: Singles
    """These two turn each channel's features into scores."""
    steps: int
    readings: Floats
    """The latest."""


class SeriesModel(FittedModel[Fit]):
    memory = LENGTH
    _judging = False
    fewest, fewest_with_kin = 15, 3
    shortest = 3

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        self._width = width = encoder.width
        self._features = len(FEATURES) if width > 1 else ALONE
        self.signals = Signals(scans=width, scores=width * self._features)
        self.most_contexts = min(MAX_CONTEXTS, _STORED_CHANNELS // width)
        self.keeping = Keeping(latest=min(4 * LENGTH, max(LENGTH, _STORED_READINGS // width)))
        self._streak: list[int] = []
        """The starts of new contexts that came in a row, each soon after the last and with no leap. That is drift."""
        self._scanner = Scanner(width)
        self._scanned = 0
        """The first step that the scanner has not had. It may be ahead of the record, after an alarm."""
        self._scans: list[tuple[int, Floats, Floats]] = []
        """The latest: from which step each holds, each channel's nats, and the step of each channel's cut."""

    def _readings(self, rows: Floats) -> Floats:
        return rows[:, DATA : DATA + self._width]

    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit:
        rows, known = rows[-self.keeping.latest :], earlier or kin
        streak = len(self._streak) * (len(rows) < LENGTH)
        channels = fit_channels(self._readings(rows).T.copy(), rows[:, STEP], known and known.channels, max(0, 1 + streak - _STREAK))
        zeros = np.zeros(self.signals.scores, np.float32)
        unscaled = Fit(channels, zeros, zeros + 1, len(rows), self._readings(rows[-LENGTH // 2 :]).copy())
        found = self.assess(unscaled, rows, 0, len(rows), 0).signals[:, self.signals.first_score :]
        counts, found = np.count_nonzero(found == found, axis=0) + _NORMAL_STEPS, np.nan_to_num(found)
        largest, normal_means, normal_variances = np.tile(np.array([f[1:] for f in FEATURES[: self._features]]).T, self._width)
        share = np.where(counts < 200, _NORMAL_STEPS / counts, 0)
        per_step = (1 - share) / np.maximum(counts - _NORMAL_STEPS, 1)
        means = found.sum(axis=0, dtype=float) * per_step + share * normal_means
        squares = np.einsum("ij,ij->j", found, found) * per_step + share * (normal_variances + normal_means**2)
        gains = 1 / np.sqrt(np.maximum(squares - means**2, (largest / _LARGEST_SCORE) ** 2))
        return unscaled._replace(means=means.astype(np.float32), gains=gains.astype(np.float32))

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        if (kin := self._kin.get(context)) and not self.goes_on(context, rows[start]) and start:
            after, before = (mean(self._readings(part).T) for part in (rows[start:stop][:8], rows[:start][-8:]))
            step = int(rows[start, STEP])
            is_near = (np.abs(after - before) < T[5] * np.maximum(kin.channels["margin"], kin.channels["noise"])).all()
            goes_on = is_near and kin.steps < LENGTH
            self._streak = [*(earlier for earlier in self._streak[-2 * _STREAK :] if earlier < step and goes_on), *[step] * bool(is_near)]
        super().learn(context, rows, start, stop)

    def experience(self, fit: Fit) -> Floats:
        # A smooth signal may so far have shown only one phase of a cycle.
        youth = 1 + (fit.channels["smoothness"] - 1) * T[2] / (1 + (fit.steps / 300) ** 2)
        memory = np.repeat(youth, self._features).reshape(self._width, -1)
        memory[:, RARITY] = np.maximum(youth, fit.channels["memory"])
        memory += fit.channels["leaning"][:, None]
        memory[:, FAR] *= np.where((fit.channels["slope"] != 0) | (fit.channels["averaged"] > 0), 1.5, 0.4)
        return np.asarray(fit.steps / memory.ravel())

    def refit_after(self, fit: Fit, steps: int) -> int:
        return max(2, steps // 3)

    def assess(self, fit: Fit, rows: Floats, start: int, stop: int, first: int) -> Replay:
        signals, fits = np.zeros((stop - start, self.signals.width), np.float32), np.zeros(stop - start)
        work = work_for(self._width, stop - start)
        direct(features.describe)(fit.channels, rows, DATA, start, first, self._judging, fit.means, fit.gains, work, signals, fits)
        return Replay(signals, fits)

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        signals, step = super().predict(rows, start, stop), int(rows[start, STEP])
        self._scanned = max(self._scanned, step)
        if (ahead := self._scanned - step) < stop - start:
            self._scans = [scan for scan in self._scans[:-1] if scan[0] > step - LENGTH // 8] + self._scans[-1:]
            scans = zip(*self._scanner.take(self._readings(rows[start + ahead : stop])), strict=True)
            self._scans += [(at - 1, nats, at - ages) for after, nats, ages in scans if (at := self._scanned + after)]
            self._scanned = step + stop - start
        for at, nats, _ in self._scans:
            signals[max(at - step, 0) :, : self._width] = nats
        return signals

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int | None:
        if signal >= self._width:
            return None
        return int(next(cuts[signal] for at, _, cuts in reversed(self._scans) if at <= rows[stop - 1, STEP]) - rows[0, STEP])

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        self._judging = True
        replay = super().replay(context, rows, start, stop)
        self._judging = False
        if fit := self.fit_of(context):
            scores = np.nan_to_num(replay.signals[:, self.signals.first_score :]).sum(axis=0).reshape(self._width, -1)
            in_doubt = np.flatnonzero(np.abs(scores).max(axis=1) < _DECISIVE * T[3] * (stop - start) ** 0.5)
            earlier = fit.readings
            if self.goes_on(context, rows[start]):
                earlier = self._readings(rows[max(self._first_row(context, rows), start - LENGTH) : start])
                earlier = np.concatenate([fit.readings, earlier]) if len(earlier) < min(fit.steps, 512) // 2 else earlier
            nats = shape_difference(earlier, self._readings(rows[start : min(stop, start + LENGTH)]), in_doubt)
            replay.signals[-1, in_doubt] = nats
            replay.fits[-1] -= T[4] * nats.sum()
        return replay

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        nats = evidence.by_signal[self.signals.first_score :].reshape(self._width, -1)
        alone = np.maximum(nats[:, :ALONE].max(axis=1), evidence.by_signal[: self._width])
        # A channel that changes by itself also upsets its relations.
        nats = alone if alone.max() >= min(_CHANGED, nats.max()) else nats.max(axis=1)
        changed = np.flatnonzero(nats >= min(_CHANGED, nats.max())).tolist()
        readings, (column,) = self._readings(run), self.encoder.layout.columns
        low, high = (np.nan_to_num(bound.reduce(readings)).tolist() for bound in (np.fmin, np.fmax))
        outputs = [f"{column[:-1]}[{channel}]" for channel in changed]
        return Difference(len(changed) / self._width, [{"low": low, "high": high, "outputs": outputs}], tuple(changed))

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        super().activate(context, others, past)
        rows = past.sample.rows()
        self._scanner.start(self._readings(rows), int((rows[:, STEP] >= self.since(context)).sum()))
        self._scanned, self._scans = int(rows[-1, STEP]) + 1 if len(rows) else 0, []

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._scanner.nbytes

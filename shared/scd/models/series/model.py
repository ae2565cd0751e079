"""The model of a sensor series. Its parts are its channels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Records, Singles
from scd.evidence.bank import LANES
from scd.evidence.log import DATA, STEP
from scd.evidence.record import Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.limits import MAX_CONTEXTS
from scd.models.base import Difference, Evidence, Past, Replay, silence
from scd.models.fitted import FittedModel
from scd.models.series import features
from scd.models.series.features import ALONE, FAR, FEATURES, PAST, RARITY, Work, work_for
from scd.models.series.fit import fit_channels, smoothness
from scd.models.series.robust import mean
from scd.models.series.scanner import LENGTH, Scanner, shape_difference
from scd.saving.snapshot import kept
from scd.settings import Settings
from scd.steps.encoding import Encoder

_STORED_CHANNELS = 4096  # of all contexts together
_STORED_READINGS = 1 << 16  # of one context

# Scores
_NORMAL_STEPS = 16  # what the features of Gaussian noise are worth, beside a context's own
_GROWN = 200  # steps from which it goes by its own alone
_LARGEST_SCORE = 3.5  # higher finds stark changes sooner, and takes a few wild readings for one
_PHASE = 300  # steps in which a smooth signal may have shown only one phase of a cycle
_YOUNG_DOUBT = 2.0  # of a young baseline that moves, or may. Stark changes still show as far readings
_FAR_DOUBT, _MOVING_FAR_DOUBT = 0.4, 1.5  # a range is learned sooner than a mean, unless its baseline moves

_RARITY_MEMORY = 0.4  # the power of their number by which a run of rare readings is discounted

# The bet on the stored context that is likeliest to come next
_BETS = (0.1, *[1e-9] * (LANES - 1))  # weights. The rest of its bank is idle, or it would raise the levels of scans
_HANDICAP, _YOUNG_HANDICAP = 0.03, 10.0  # nats a step, and shared among the steps of each channel's fit
_RIVAL_FROM = 200  # steps of the active fit. Any grown fit of a like world would beat a younger one

_STARK, _STARK_STEPS = 3.0, 32  # margins beyond the range, and the most steps that a fit waits for an alarm

# Drift
_STREAK = 3  # new contexts in a row, with no leap between them
_EDGE = 8  # readings that are compared on either side of a change
_NO_LEAP = 0.8  # of the margin

# Verdicts
_CHANGED = 2.0  # nats by which a channel is in the region
_DECISIVE = 20.0  # standard errors of a score, beyond which the costly test of shapes adds nothing
_SHAPE_STEPS = 256  # with fewer of a stay's own, shapes are compared with earlier stays' too


@kept
class Fit(NamedTuple):
    channels: Records
    means: Singles
    gains: Singles
    """These two turn each channel's features into scores."""
    steps: int
    readings: Floats
    """The latest."""


@kept
class Scan(NamedTuple):
    step: int
    """From which it holds."""
    nats: Floats
    cuts: Integers
    """These two have an entry for each channel."""


class SeriesModel(FittedModel[Fit]):
    memory = LENGTH
    fewest, fewest_with_kin = 15, 3
    shortest = 3

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        self._width = width = encoder.width
        self._features = len(FEATURES) if width > 1 else ALONE
        self.signals = Signals(bets=_BETS, scans=width, scores=width * self._features)
        self.most_contexts = min(MAX_CONTEXTS, _STORED_CHANNELS // width)
        self.keeping = Keeping(latest=min(4 * LENGTH, max(LENGTH, _STORED_READINGS // width)))
        self._streak: list[int] = []
        """The starts of new contexts that came in a row, each soon after the last and with no leap. That is drift."""
        self._rival: int | None = None
        self._scanner = Scanner(width)
        self._scanned = 0
        """The first step that the scanner has not had. It may be ahead of the record, after an alarm."""
        self._scans: list[Scan] = []
        """The latest."""

    @property
    def _scan_columns(self) -> slice:
        return slice(self.signals.first_scan, self.signals.first_scan + self._width)

    def _readings(self, rows: Floats) -> Floats:
        return rows[:, DATA : DATA + self._width]

    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit:
        rows, known = rows[-self.keeping.latest :], earlier or kin
        if earlier:
            rows = rows[: len(rows) - self._stark_tail(earlier, rows)]
        drifts = max(0, 1 + len(self._streak) - _STREAK) if len(rows) < LENGTH else 0
        channels = fit_channels(self._readings(rows).T.copy(), rows[:, STEP], known and known.channels, drifts)
        zeros = np.zeros(self.signals.scores, np.float32)
        unscaled = Fit(channels, zeros, zeros + 1, len(rows), self._readings(rows[-LENGTH // 2 :]).copy())
        means, gains = self._scaling(self.assess(unscaled, rows, 0, len(rows), 0).signals)
        return unscaled._replace(means=means.astype(np.float32), gains=gains.astype(np.float32))

    def _stark_tail(self, fit: Fit, rows: Floats) -> int:
        """How many of the last rows lie far beyond a fit. To learn them before the alarm comes would silence it."""
        channels, tail = fit.channels, rows[len(rows) - min(_STARK_STEPS, len(rows) // 2) :]
        distances = self._readings(tail) - channels["level"] - channels["slope"] * (tail[:, [STEP]] - channels["step"])
        beyond = np.maximum(distances - channels["high"], channels["low"] - distances) > _STARK * channels["margin"]
        return int((beyond & (channels["averaged"] == 0))[::-1].cumprod(axis=0).sum(axis=0).max())

    def _scaling(self, signals: Singles) -> tuple[Floats, Floats]:
        """What gives each feature a mean of 0 and a variance of 1 at most."""
        found = signals[:, self.signals.first_score :]
        counts, found = np.count_nonzero(found == found, axis=0) + _NORMAL_STEPS, np.nan_to_num(found)
        normal = np.array(FEATURES[: self._features])
        largest, normal_means, normal_variances = np.tile(normal.T, self._width)
        share = np.where(counts < _GROWN, _NORMAL_STEPS / counts, 0)
        per_step = (1 - share) / np.maximum(counts - _NORMAL_STEPS, 1)
        means = found.sum(axis=0, dtype=float) * per_step + share * normal_means
        squares = np.einsum("ij,ij->j", found, found) * per_step + share * (normal_variances + normal_means**2)
        gains = 1 / np.sqrt(np.maximum(squares - means**2, (largest / _LARGEST_SCORE) ** 2))
        # A smooth channel stays among its rare readings for many steps, which are then one piece of evidence.
        rarities = found[:, RARITY :: self._features].T.astype(float)
        gains[RARITY :: self._features] /= smoothness(rarities) ** _RARITY_MEMORY
        return means, gains

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        if (kin := self._kin.get(context)) and not self.goes_on(context, rows[start]) and start:
            self._note_change(kin, rows[:start], rows[start:stop])
        super().learn(context, rows, start, stop)

    def _note_change(self, kin: Fit, before: Floats, after: Floats) -> None:
        """Lengthen the streak, begin another, or end it."""
        jump = mean(self._readings(after[:_EDGE]).T) - mean(self._readings(before[-_EDGE:]).T)
        step, margin = int(after[0, STEP]), np.maximum(kin.channels["margin"], kin.channels["noise"])
        if (np.abs(jump) < _NO_LEAP * margin).all():
            earlier = self._streak[-2 * _STREAK :] if kin.steps < LENGTH else []
            self._streak = [*(start for start in earlier if start < step), step]
        else:
            self._streak = []

    def experience(self, fit: Fit) -> Floats:
        channels, young = fit.channels, 1 / (1 + (fit.steps / _PHASE) ** 2)
        youth = 1 + (channels["smoothness"] - 1) * young
        memory = np.repeat(youth, self._features).reshape(self._width, -1)
        memory[:, RARITY] = np.maximum(youth, channels["memory"])
        memory += channels["leaning"][:, None]
        moves = (channels["slope"] != 0) | (channels["averaged"] > 0)
        doubt = 1 + _YOUNG_DOUBT * young * np.outer(moves | (channels["leaning"] > 0), np.ones(self._features))
        doubt[:, FAR] = np.where(moves, _MOVING_FAR_DOUBT, _FAR_DOUBT)
        return np.asarray(fit.steps / (memory * doubt).ravel())

    def refit_after(self, fit: Fit, steps: int) -> int:
        return max(2, steps // 3)

    def assess(self, fit: Fit, rows: Floats, start: int, stop: int, first: int) -> Replay:
        return self._describe(fit, rows, start, first, work_for(self._width, stop - start), in_range=False)

    def _describe(self, fit: Fit, rows: Floats, start: int, first: int, work: Work, *, in_range: bool) -> Replay:
        """With `in_range`, even a wandering channel is expected to be where it has been."""
        steps, describe = len(work.unbroken) - PAST, direct(features.describe)
        signals, fits = np.zeros((steps, self.signals.width), np.float32), np.zeros(steps)
        describe(fit.channels, rows, DATA, start, first, in_range, fit.means, fit.gains, work, signals, fits)
        return Replay(signals, fits)

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        signals, step = self._scores_and_bet(rows, start, stop), int(rows[start, STEP])
        self._scanned = max(self._scanned, step)
        if (ahead := self._scanned - step) < stop - start:
            self._scan(self._readings(rows[start + ahead : stop]), step)
        for scan in self._scans:
            signals[max(scan.step - step, 0) :, self._scan_columns] = scan.nats
        return signals

    def _scores_and_bet(self, rows: Floats, start: int, stop: int) -> Singles:
        if (fit := self.fit_of(self.active)) is None:
            return silence(self.signals, stop - start).signals
        work = work_for(self._width, stop - start)
        signals = self._describe(fit, rows, start, self._first_row(self.active, rows), work, in_range=False).signals
        if fit.steps >= _RIVAL_FROM and self._rival in self._fits and (rival := self.fit_of(self._rival)):
            handicap = _HANDICAP + self._width * _YOUNG_HANDICAP / fit.steps
            direct(features.bet)(fit.channels, rival.channels, rows, DATA, start, work, handicap, signals)
        return signals

    def _scan(self, readings: Floats, now: int) -> None:
        self._scans = [scan for scan in self._scans[:-1] if scan.step > now - LENGTH // 8] + self._scans[-1:]
        for after, nats, ages in zip(*self._scanner.take(readings), strict=True):
            self._scans.append(Scan(self._scanned + after - 1, nats, self._scanned + after - ages))
        self._scanned += len(readings)

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int | None:
        if not 0 <= (channel := signal - self.signals.first_scan) < self._width:
            return None
        latest = next(scan for scan in reversed(self._scans) if scan.step <= rows[stop - 1, STEP])
        return int(latest.cuts[channel] - rows[0, STEP])

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        if (fit := self.fit_of(context)) is None:
            return silence(self.signals, stop - start)
        first = self.past_from(context, rows, start)
        replay = self._describe(fit, rows, start, first, work_for(self._width, stop - start), in_range=True)
        scores = np.nansum(replay.signals[:, self.signals.first_score :], axis=0).reshape(self._width, -1)
        in_doubt = np.flatnonzero(np.abs(scores).max(axis=1) < _DECISIVE * (stop - start) ** 0.5)
        earlier = fit.readings
        if self.goes_on(context, rows[start]):
            own = self._readings(rows[max(first, start - LENGTH) : start])
            earlier = np.concatenate([earlier, own]) if len(own) < min(fit.steps // 2, _SHAPE_STEPS) else own
        nats = shape_difference(earlier, self._readings(rows[start : min(stop, start + LENGTH)]), in_doubt)
        replay.signals[-1, self.signals.first_scan + in_doubt] = nats
        replay.fits[-1] -= nats.sum()
        return replay

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        nats = evidence.by_signal[self.signals.first_score :].reshape(self._width, -1)
        alone = np.maximum(nats[:, :ALONE].max(axis=1), evidence.by_signal[self._scan_columns])
        # A channel that changes by itself also upsets its relations.
        nats = alone if alone.max() >= min(_CHANGED, nats.max()) else nats.max(axis=1)
        changed = np.flatnonzero(nats >= min(_CHANGED, nats.max())).tolist()
        readings, names = self._readings(run), self.encoder.layout.outputs
        low, high = (np.nan_to_num(bound.reduce(readings)).tolist() for bound in (np.fmin, np.fmax))
        outputs = [names[channel] for channel in changed]
        return Difference(len(changed) / self._width, [{"low": low, "high": high, "outputs": outputs}], tuple(changed))

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        super().activate(context, others, past)
        rows, self._rival = past.sample.rows(), others[0] if others else None
        self._scanner.start(self._readings(rows), int((rows[:, STEP] >= self.since(context)).sum()))
        self._scanned, self._scans = int(rows[-1, STEP]) + 1 if len(rows) else 0, []

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._scanner.nbytes

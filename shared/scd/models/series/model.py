"""The model of a sensor series, or of a table of numbers and text. Its parts are its channels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from scd.arrays import Floats, Integers, Singles
from scd.evidence.log import DATA, STEP
from scd.evidence.record import Record, Signals
from scd.evidence.samples import Keeping
from scd.jit.lanes import LANES
from scd.limits import MAX_CONTEXTS
from scd.models.base import Difference, Evidence, Past, Replay, State, silence
from scd.models.fitted import FittedModel
from scd.models.series.calendar import Calendar, calendar_of
from scd.models.series.diary import Diary
from scd.models.series.doubts import moving
from scd.models.series.effects import Change
from scd.models.series.features import ALONE
from scd.models.series.fit import NUMBERS
from scd.models.series.predictor import Predictor, adjusted, features_each, numbers_in
from scd.models.series.robust import mean
from scd.models.series.scanner import LENGTH, SHORTEST, Scanner, shape_difference
from scd.settings import Settings
from scd.steps.encoding import Encoder
from scd.verdicts import Effect

_STORED_CHANNELS = 4096  # of all contexts together
_STORED_READINGS = 1 << 16  # of one context

# The bet on the stored context that is likeliest to come next
_BETS = (0.1, *[1e-9] * (LANES - 1))  # weights. The rest of its bank is idle, or it would raise the levels of scans
_RIVAL_FROM = 200  # steps of the active fit. Any grown fit of a like world would beat a younger one

_STARK, _STARK_STEPS = 3.0, 32  # margins beyond the range, and the most steps that a fit waits for an alarm
_IMPATIENCE = 3.0  # units of noise that the range widens by in as many steps as the fit has

# Drift
_STREAK = 3  # new contexts in a row that a channel has made, each soon after the last and with no leap
_EDGE = 8  # readings that are compared on either side of a change
_NO_LEAP = 0.8  # of the margin

# The calendar is learned again on the day after a change, or once the timed steps have grown by a share
_CALENDAR_GROWTH, _LONGEST_CALENDAR_WAIT = 0.25, 16_384
_LOOKS_A_DAY, _SHORTEST_LOOK = 4, 64  # for whether a new day has begun; the second in steps

# Verdicts
_CHANGED = 2.0  # nats by which a channel is in the region
_DECISIVE = 20.0  # standard errors of a score, beyond which the costly test of shapes adds nothing
_RECALLED = 256  # earlier steps of a context that is back, by which its effects are completed
_SHAPE_STEPS = 256  # with fewer of a stay's own, shapes are compared with earlier stays' too


class SeriesModel(FittedModel[Predictor]):
    memory = LENGTH
    fewest, fewest_with_kin = 15, 3
    shortest = 3

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        self._width = width = encoder.width
        self.signals = Signals(bets=_BETS, scans=width, scores=width * features_each(width))
        self.most_contexts = min(MAX_CONTEXTS, _STORED_CHANNELS // width)
        self.keeping = Keeping(latest=min(4 * LENGTH, max(LENGTH, _STORED_READINGS // width)))
        self._streaks: list[tuple[int, Integers]] = []
        """The starts of the latest new contexts, with each channel's streak. The last may be made again."""
        self._differing: tuple[int, ...] = ()
        """The channels in which the latest new context differs from its kin."""
        self._rival: int | None = None
        self._scanner = Scanner(width)
        self._diary = Diary(width)
        self._calendar: Calendar | None = None
        """Centred on the active context when the scanner began."""
        self._calendar_day = self._calendar_due = 0
        """The day on which it was learned, and the timed steps from which another day makes it old."""
        self._is_adopting = False
        """Whether it is taught stored samples, which the diary has had."""

    @property
    def _scan_columns(self) -> slice:
        return slice(len(_BETS), len(_BETS) + self._width)

    def _numbers(self, calendar: Calendar | None, rows: Floats) -> Floats:
        return numbers_in(adjusted(calendar, rows), self.encoder.texts)

    # Learn

    def fit(self, rows: Floats, earlier: Predictor | None, kin: Predictor | None) -> Predictor:
        rows = rows[-self.keeping.latest :]
        if earlier:
            rows = rows[: len(rows) - self._stark_tail(earlier, rows)]
        drifts = np.maximum(1 + self._streak() - _STREAK, 0)
        return Predictor.of(rows, self.encoder.texts, self._calendar, earlier or kin, drifts)

    def _stark_tail(self, fit: Predictor, rows: Floats) -> int:
        """How many of the last rows lie beyond a fit's range. To learn them before the alarm comes would silence it."""
        channels, tail = fit.channels, rows[len(rows) - min(_STARK_STEPS, max(len(rows) // 2, len(rows) - fit.steps)) :]
        line = channels["level"] + channels["slope"] * (tail[:, [STEP]] - channels["step"])
        distances = self._numbers(fit.calendar, tail) - line
        # A smooth channel has to learn readings somewhat beyond its range, since it is still exploring.
        allowed = channels["noise"] + _STARK * channels["margin"] * (1 - 1 / channels["smoothness"]) ** 2
        # And the longer readings have raised no alarm, the likelier it is that a young fit was wrong.
        allowed = allowed + np.arange(len(tail))[::-1, None] * _IMPATIENCE * channels["noise"] / fit.steps
        beyond = np.maximum(distances - channels["high"], channels["low"] - distances) - allowed
        has_range = (channels["sort"] == NUMBERS) & (channels["averaged"] == 0)
        gains = np.where(has_range & (beyond == beyond), np.minimum(beyond, channels["noise"]), 0)
        return int(np.vstack([np.zeros(self._width), gains[::-1]]).cumsum(axis=0).argmax(axis=0).max())

    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        super().create(context, like, inherited)
        self._differing = inherited.parts if inherited else tuple(range(self._width))

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        if (kin := self._kin.get(context)) and not self.goes_on(context, rows[start]) and start:
            self._note_change(kin, rows[:start], rows[start:stop])
        super().learn(context, rows, start, stop)

    def _streak(self) -> Integers:
        return self._streaks[-1][1] if self._streaks else np.zeros(self._width, np.int64)

    def _note_change(self, kin: Predictor, before: Floats, after: Floats) -> None:
        """Lengthen each channel's streak, begin another, or end it."""
        sides = [self._numbers(kin.calendar, rows).T for rows in (before[-_EDGE:], after[:_EDGE])]
        step, margin = int(after[0, STEP]), np.maximum(kin.channels["margin"], kin.channels["noise"])
        is_read = np.isfinite(sides[0]).any(axis=1) & np.isfinite(sides[1]).any(axis=1)
        is_gradual = is_read & (np.abs(mean(sides[1]) - mean(sides[0])) < _NO_LEAP * margin)
        self._streaks = [streak for streak in self._streaks[-_STREAK:] if streak[0] < step]
        lengths = self._streak() * (kin.steps < LENGTH) + np.isin(np.arange(self._width), self._differing)
        self._streaks.append((step, lengths * is_gradual))

    def experience(self, fit: Predictor) -> Floats:
        return fit.doubts.experience

    def slack(self, fit: Predictor) -> Floats:
        return fit.doubts.slack

    def refit_after(self, fit: Predictor, steps: int) -> int:
        # A full sample has no more to teach, and is only kept fresh.
        return steps if steps >= self.keeping.latest else max(2, steps // 3)

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        wanted, diary = super().study(context, pasts, until), self._diary
        next_look = max(_SHORTEST_LOOK, diary.steps_a_day // _LOOKS_A_DAY, self._calendar_due - diary.timed)
        return min(wanted, next_look) if diary.timed else wanted

    def rethink(self, pasts: Mapping[int, Past], until: int) -> bool:
        diary, earlier = self._diary, self._calendar
        is_old = diary.today != self._calendar_day and diary.timed >= self._calendar_due
        if not (earlier if diary.has_lapsed else is_old):
            return False
        self._learn_calendar()
        if not (earlier or self._calendar):
            return False
        for context in pasts:
            self.outdate(context)
            self.study(context, pasts, until)
        self._start_scanner(pasts[self.active])
        return True

    def _learn_calendar(self) -> None:
        diary, pages = self._diary, self._diary.pages()
        self._calendar, self._calendar_day = pages and calendar_of(pages, self.encoder.texts), diary.today
        self._calendar_due = diary.timed + min(int(_CALENDAR_GROWTH * diary.timed), _LONGEST_CALENDAR_WAIT)

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        super().activate(context, others, past)
        self._rival, self._calendar_due = others[0] if others else None, 0
        self._start_scanner(past)

    def _start_scanner(self, past: Past) -> None:
        rows = past.sample.rows()[-LENGTH:]
        if self._calendar and len(rows):
            self._calendar = self._calendar.about(rows)
        self._scanner.start(self._numbers(self._calendar, rows), rows[:, STEP], self.since(self.active))

    # Predict

    def watch(self, rows: Floats, start: int, stop: int, record: Record) -> int:
        taken = super().watch(rows, start, stop, record)
        if not self._is_adopting:
            self._diary.note(rows, DATA, start, taken)
        return taken

    def assess(self, fit: Predictor, rows: Floats, start: int, stop: int, first: int) -> Replay:
        signals = np.zeros((stop - start, self.signals.width), np.float32)
        return Replay(signals, fit.score(rows, start, first, signals, in_range=True))

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        signals = self._scores_and_bet(rows, start, stop)
        self._scanner.scan(adjusted(self._calendar, rows[start:stop]), self.encoder.texts, signals, len(_BETS))
        return signals

    def _scores_and_bet(self, rows: Floats, start: int, stop: int) -> Singles:
        if (fit := self.fit_of(self.active)) is None:
            return silence(self.signals, stop - start).signals
        signals = np.zeros((stop - start, self.signals.width), np.float32)
        rival = self.fit_of(self._rival) if fit.steps >= _RIVAL_FROM and self._rival in self._fits else None
        fit.score(rows, start, self._first_row(self.active, rows), signals, rival=rival)
        return signals

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int | None:
        if not 0 <= (channel := signal - self.signals.first_scan) < self._width:
            return None
        return self._scanner.cut(channel, int(rows[stop - 1, STEP])) - int(rows[0, STEP])

    # Compare

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        replay = super().replay(context, rows, start, stop)
        if (fit := self.fit_of(context)) is None or stop - start < SHORTEST:
            return replay
        scores = np.nansum(replay.signals[:, self.signals.first_score :], axis=0).reshape(self._width, -1)
        if not len(in_doubt := np.flatnonzero(np.abs(scores).max(axis=1) < _DECISIVE * (stop - start) ** 0.5)):
            return replay
        runs = self._rows_before(context, fit, rows, start), rows[start : min(stop, start + LENGTH)]
        earlier, later = (self._numbers(fit.calendar, run) for run in runs)
        nats = [shape_difference(earlier[:, channel], later[:, channel]) for channel in in_doubt]
        replay.signals[-1, self.signals.first_scan + in_doubt] = nats
        replay.fits[:] -= sum(nats) / (stop - start)  # evenly, or the first steps would seem to fit
        return replay

    def _rows_before(self, context: int, fit: Predictor, rows: Floats, start: int) -> Floats:
        """The context's rows that a run is compared with."""
        if not self.goes_on(context, rows[start]):
            return fit.latest
        own = rows[max(self._first_row(context, rows), start - LENGTH) : start]
        return np.concatenate([fit.latest, own]) if len(own) < min(fit.steps // 2, _SHAPE_STEPS) else own

    def _changed(self, by_signal: Floats) -> list[int]:
        nats = by_signal[self.signals.first_score :].reshape(self._width, -1)
        alone = np.maximum(nats[:, :ALONE].max(axis=1), by_signal[self._scan_columns])
        # A channel that changes by itself also upsets its relations.
        nats = alone if alone.max() >= min(_CHANGED, nats.max()) else nats.max(axis=1)
        return np.flatnonzero(nats >= min(_CHANGED, nats.max())).tolist()

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        changed, numbers = self._changed(evidence.by_signal), self._numbers(None, run)
        low, high = (np.nan_to_num(bound.reduce(numbers)).tolist() for bound in (np.fmin, np.fmax))
        outputs = [self.encoder.layout.outputs[channel] for channel in changed]
        return Difference(len(changed) / self._width, [{"low": low, "high": high, "outputs": outputs}], tuple(changed))

    def effects(self, context: int, past: Past, rows: Floats, start: int, stop: int) -> list[Effect]:
        if (fit := self.fit_of(context)) is None:
            return []
        step, before = rows[start, STEP], past.sample.rows()
        before = before[: before[:, STEP].searchsorted(step)][-LENGTH:]
        if not len(before):
            return []

        def measure(rows: Floats, start: int, stop: int) -> dict[int, Effect]:
            by_signal = past.record.weigh(self.replay(context, rows, start, stop).signals, past.record)
            nats = by_signal[self.signals.first_score :].reshape(self._width, -1)
            change, of_shapes = Change.of(fit, before, rows[start:stop], self.encoder), by_signal[self._scan_columns]
            return {it: change.effect(it, nats[it], of_shapes[it]) for it in self._changed(by_signal)}

        found = measure(rows, start, stop)
        # A return is told before all its channels have shown it. The context's earlier steps speak for the others.
        known = self.fit_of(self.active) if self.since(self.active) == step and len(found) < self._width else None
        if known and stop - start < _RECALLED and len(recalled := known.latest[known.latest[:, STEP] < step]):
            recalled = recalled[-_RECALLED:]
            recalled[:, STEP] = step + np.arange(len(recalled))
            holds = ~(moving(fit.channels) | moving(known.channels))
            found = {it: effect for it, effect in measure(recalled, 0, len(recalled)).items() if holds[it]} | found
        return [found[channel] for channel in sorted(found)]

    # Last

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._scanner.nbytes + self._diary.cells.nbytes

    def counts(self) -> State:
        diary = self._diary
        return {"diary": {"cells": diary.cells, "days": diary.days, "cursor": diary.cursor}} if diary.timed else {}

    @contextmanager
    def adopting(self, counts: State, pasts: Mapping[int, Past]) -> Iterator[None]:
        vars(self._diary).update(counts.get("diary", {}))
        self._learn_calendar()
        self._is_adopting = True
        yield
        self._is_adopting = False

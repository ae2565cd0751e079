"""Says in a channel's own units how it changed."""

import math
from typing import Any, NamedTuple

import numpy as np

from scd.arrays import Floats
from scd.evidence.log import DATA, STEP
from scd.models.series.features import ALONE, FAR, GROWTH, LEVEL, MISSING, OUTER, RARITY, SHRINKING, STUCK
from scd.models.series.predictor import Predictor, adjusted, numbers_in
from scd.models.series.robust import Ranks
from scd.models.series.texts import SHARE_FEATURES
from scd.steps.encoding import Encoder
from scd.steps.vocabulary import UNLISTED
from scd.verdicts import Effect

_TELLING = 0.4  # of a channel's strongest evidence, from which a plainer kind of change is named in its place
_APART = 1.5  # spreads between two levels. A stark step shows as growth first
_SURE = 12.0  # or standard errors
_OTHER_SHAPE = 0.1  # the least move of a correlation that says how a shape changed
_OTHER_SPREAD = 1.25  # the least ratio
_RAMP_LEAD, _STEP_LEAD = 4.0, 1.5  # nats by which either must beat the other: in a level channel, in a sloping one
_STARTS = 7  # that are tried for either
_FIRSTS = 16  # the commonest values, whose successors are compared
_TINY, _PRECISION = 1e-300, 1e-12
_RECENT = 8  # readings that say where a wandering channel was

_Measure = tuple[str, float, float, dict[str, Any]]
"""An effect's kind, its two numbers, and further fields. An `error` is the standard error of a level."""


class Change(NamedTuple):
    """The rows of a context, and those that followed it."""

    fit: Predictor
    before: Floats
    after: Floats
    numbers: tuple[Floats, Floats]
    """Of each, without what the calendar explains."""
    encoder: Encoder

    @classmethod
    def of(cls, fit: Predictor, before: Floats, after: Floats, encoder: Encoder) -> "Change":
        was, now = (numbers_in(adjusted(fit.calendar, rows, scaled=False), encoder.texts) for rows in (before, after))
        return cls(fit, before, after, (was, now), encoder)

    def effect(self, channel: int, nats: Floats, of_shapes: float) -> Effect:
        """`nats` has the evidence of each of the channel's features."""
        kind, before, after, further = self._measure(channel, nats, max(nats[:ALONE].max(), of_shapes))
        readings = np.count_nonzero(~np.isnan(self.after[:, DATA + channel]) | (kind == "missing"))
        error = further.pop("error", math.inf)
        numbers = {"before": before, "after": after} | ({"shift": further.pop("shift")} if "shift" in further else {})
        resolution = min(2 * error, abs(numbers.get("shift", after - before)) / 2)
        told = {"output": self.encoder.layout.outputs[channel], "kind": kind, "readings": int(readings)}
        return told | {name: _rounded(number, resolution) for name, number in numbers.items()} | further

    def _measure(self, channel: int, nats: Floats, alone: float) -> _Measure:
        was, now = (rows[:, DATA + channel] for rows in (self.before, self.after))
        if nats[MISSING] >= alone or np.isnan(was).all() or np.isnan(now).all():
            return "missing", np.isnan(was).mean(), np.isnan(now).mean(), {}
        tells = nats >= min(alone, _TELLING * alone)
        if channel in self.encoder.texts:
            keeps_shares = not tells[SHARE_FEATURES].any() and nats[FAR] <= 0
            return (keeps_shares and self._order(was, now)) or self._shares(was, now)
        if nats[ALONE:].max(initial=-np.inf) > max(alone, alone / _TELLING):
            return self._relation(channel)
        steps, before = _read(self.before, self.numbers[0][:, channel])
        later_steps, after = _read(self.after, self.numbers[1][:, channel])
        means = _tame(was[was == was]).mean(), _tame(now[now == now]).mean()
        if not (len(before) and len(after)):
            return "level", *means, {}
        fit = self.fit.channels[channel]
        slope = _slope(steps, before) if fit["averaged"] else fit["slope"]
        # A wandering channel was and is only where its nearest readings are.
        near, ages = _RECENT if fit["averaged"] else len(before) + len(after), later_steps - later_steps[0]
        start = np.mean(before[-near:] + slope * (later_steps[0] - steps[-near:]))
        moved = after - start - slope * ages
        spreads = np.std(before - slope * (steps - steps[0])), np.std(moved)
        apart = min(_APART, _SURE * math.sqrt(fit["memory"] / len(moved)))
        if tells[[LEVEL, FAR]].any() or abs(moved.mean()) > apart * max(spreads):
            lead_in = slice(-max(len(after), _RECENT), None)
            lead_ages = steps[lead_in] - later_steps[0]
            distances = np.append(before[lead_in] - start - slope * lead_ages, moved)
            ramp_lead, turn = _ramp(np.append(lead_ages, ages), distances)
            if ramp_lead > (-_STEP_LEAD if fit["slope"] else _RAMP_LEAD):
                return "trend", slope, slope + turn, {}
            shift, readings = moved[:near].mean(), len(moved[:near])
            further = {"readings": readings, "error": max(spreads) / math.sqrt(readings)}
            if self.fit.calendar and channel in self.fit.calendar.columns["channel"]:
                return "level", *means, further | {"shift": shift}
            return "level", start, start + shift, further
        if tells[[GROWTH, SHRINKING, STUCK, RARITY, OUTER]].any() and max(spreads) > _OTHER_SPREAD * min(spreads):
            return "spread", *spreads, {}
        old, new = (_correlation(readings[:-1], readings[1:]) for readings in (before, after))
        return ("shape", old, new, {}) if abs(new - old) > _OTHER_SHAPE else ("shape", math.nan, math.nan, {})

    def _shares(self, before: Floats, after: Floats) -> _Measure:
        code, was, now = _moved_most(before[before == before], after[after == after])
        return "shares", was, now, {"value": self._text(code)}

    def _order(self, before: Floats, after: Floats) -> _Measure | None:
        """The value that has most surely come to follow another more often, or less."""
        shared, counts = np.unique(after[:-1][np.isin(after[:-1], before[:-1])], return_counts=True)
        found = []
        for first in shared[np.argsort(-counts, kind="stable")[:_FIRSTS]]:
            nexts = [codes[1:][(codes[:-1] == first) & ~np.isnan(codes[1:])] for codes in (before, after)]
            if fewest := min(map(len, nexts)):
                code, was, now = _moved_most(*nexts)
                found.append((abs(now - was) * math.sqrt(fewest), was, now, code, first))
        if not found:
            return None
        _, was, now, code, first = max(found)
        return "order", was, now, {"value": self._text(code), "follows": self._text(first)}

    def _text(self, code: float) -> Any:
        return None if code == UNLISTED else self.encoder.vocabulary.plain(int(code))

    def _relation(self, channel: int) -> _Measure:
        was, now = (
            np.array([_correlation(numbers[:, channel], other) for other in numbers.T]) for numbers in self.numbers
        )
        # A short run's correlations are noisy, so the channel that the fit relied on comes first.
        fit, moves = self.fit.channels[channel], np.nan_to_num(np.abs(now - was))
        moves[channel] = -1
        other = int(fit["partner"] if fit["correlation"] else moves.argmax())
        return "relation", was[other], now[other], {"with": self.encoder.layout.outputs[other]}


def _rounded(number: float, resolution: float) -> float | None:
    """To the first digit of `resolution`, but with two digits of its own at least."""
    if not (number and math.isfinite(number)):
        return None if number else 0.0
    unit = max(min(abs(number) / 10, resolution), _PRECISION * abs(number), _TINY)
    return round(float(number), -math.floor(math.log10(unit)))


def _moved_most(before: Floats, after: Floats) -> tuple[float, float, float]:
    """A code, and its two shares. Of two that moved as far, the one that grew."""
    codes, places = np.unique(np.concatenate([before, after]), return_inverse=True)
    was, now = (np.bincount(part, minlength=len(codes)) / len(part) for part in np.split(places, [len(before)]))
    moved = np.lexsort([now > was, np.abs(now - was).round(9)])[-1]
    return codes[moved], was[moved], now[moved]


def _read(rows: Floats, readings: Floats) -> tuple[Floats, Floats]:
    return rows[readings == readings, STEP], _tame(readings[readings == readings])


def _tame(readings: Floats) -> Floats:
    if not len(readings):
        return readings
    (low,), (high,) = Ranks.of(readings[None]).range()
    return np.asarray(readings.clip(2 * low - high, 2 * high - low))


def _slope(steps: Floats, readings: Floats) -> float:
    times = steps - steps.mean()
    return float((times * (readings - readings.mean())).sum() / max((times * times).sum(), 1e-9))


def _ramp(ages: Floats, distances: Floats) -> tuple[float, float]:
    """The nats by which a ramp from the old line fits better than a step near age 0, and its slope.

    A ramp is noticed late, so it may start earlier.
    """
    edges, starts = ages[np.argsort(np.abs(ages), kind="stable")[:_STARTS]], np.linspace(ages[0], -1, _STARTS)
    shapes = np.vstack([ages >= edges[:, None], np.maximum(ages - starts[:, None], 0)])
    sizes = (shapes * distances).sum(axis=1) / (shapes * shapes).sum(axis=1)
    errors = ((distances - sizes[:, None] * shapes) ** 2).sum(axis=1) + _TINY
    best = len(edges) + errors[len(edges) :].argmin()
    return len(ages) / 2 * (math.log(errors[: len(edges)].min()) - math.log(errors[best])), sizes[best]


def _correlation(one: Floats, other: Floats) -> float:
    both = (one == one) & (other == other)
    if not both.any():
        return math.nan
    one, other = one[both] - one[both].mean(), other[both] - other[both].mean()
    size = math.sqrt((one * one).sum()) * math.sqrt((other * other).sum())
    return float((one * other).sum() / size) if size else math.nan

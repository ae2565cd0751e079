"""What is watched in each channel: bounded features of its readings, and of their innovations under a fit."""

import math
from typing import Any, NamedTuple

import numpy as np

from scd.arrays import Floats, Records, Singles, quick_log, single, unsigned
from scd.evidence.log import STEP
from scd.jit import inlined, lean
from scd.models.series.fit import BASELINES, BINS, CLIP, LEAP_LAGS, ORDER


class Feature(NamedTuple):
    largest: float
    """How far it can lie from its mean."""
    mean: float = 0.0
    variance: float = 0.0
    """These two are for Gaussian noise."""


FEATURES = (
    Feature(3, 0, 1),  # the innovation
    Feature(8, 0.995, 1.9),  # its square, which shows growth
    Feature(0.63, 0.631, 0.118),  # its size up to 1, which shows shrinking
    *[Feature(1.5, 0, 0.185)] * 3,  # its products with those of _LAGS steps ago
    Feature(2, 0.06, 0.06),  # how rare such a reading is
    Feature(1),  # whether it is far from all that the context has shown, or from those just before it
    Feature(1),  # whether it is missing
    Feature(1),  # whether it equals the last, as a stuck sensor's does
    Feature(8, 0.995, 1.9),  # the square of what the partner's innovation leaves unexplained
    Feature(1.5, 0, 0.185),  # the innovation's product with those of all other channels
)
LEVEL, GROWTH, SHRINKING, LAGGED, _, _, RARITY, FAR, MISSING, STUCK, UNEXPLAINED, TOGETHER = range(len(FEATURES))
ALONE = UNEXPLAINED
"""So many features need no other channel."""

_LAGS = (1, 2, 4)
PAST = 1 + _LAGS[-1] + ORDER + BASELINES[-1][0] * BASELINES[-1][1]
"""How many earlier steps a feature can depend on."""
_LONG_LEAP_LAGS, _LONG_LEAP = (48, 64), 1.4  # a larger leap counts for longer, which a young context needs
_PAIR_CLIP = 0.5
_FAR_COST = 6.0  # nats
_USUAL_LOSS = 0.5  # of an innovation
_MOST_WON = 1.5  # nats a step, by a rival
_RAREST = 2.0  # nats
_PARTNER_WEIGHT = 0.5  # in the log-likelihood, since each of a pair counts their relation
_HEADING = 0.25  # mean innovation, in units of noise, of a wandering channel that is on its way elsewhere
_HUGE = 1e9  # its square is still safe in single precision


class Work(NamedTuple):
    """Each has entries for PAST steps and then for those in hand. The first two have a row for each channel."""

    distances: Floats
    innovations: Floats
    steady: Floats
    tame: Floats
    """Distances, with NaN for a single wild reading: it says nothing of those after it."""
    unbroken: Floats
    """How many of the context's steps came straight before."""


def work_for(channels: int, steps: int) -> Work:
    room = np.empty((2 * channels + 3, PAST + steps))
    return Work(room[:channels], room[channels:-3], room[-3], room[-2], room[-1])


@inlined
def _clipped(value: float, bound: float) -> float:
    return -bound if value < -bound else bound if value > bound else value  # NaN stays


@inlined
def _earlier(values: Floats, at: int, lag: int, unbroken: float) -> float:
    return float(values[unsigned(at - lag)]) if lag <= unbroken else math.nan


@lean
def _innovate(fit: Any, rows: Floats, column: int, first_row: int, work: Work, channel: int) -> None:
    """Fill in a channel's distances from its line, and its innovations in units of its noise."""
    distances, innovations = work.distances[channel], work.innovations[channel]
    steady, tame, unbroken = work.steady, work.tame, work.unbroken
    first_steady = PAST - _LAGS[-1] - fit.order
    first = first_steady - 1 - (max(fit.averaged * fit.stride, _LONG_LEAP_LAGS[-1]) if fit.averaged else 0)
    for at in range(first, len(steady)):
        distances[at] = math.nan
        if unbroken[at] >= 0:
            row = rows[unsigned(first_row + at)]
            ahead = row[STEP] - fit.step
            distances[at] = row[unsigned(column)] - fit.level - fit.slope * ahead * (ahead < fit.horizon)
    wild = fit.high - fit.low + fit.margin
    for at in range(first + 1, len(steady) - 1):
        rise, fall = distances[at] - distances[at - 1], distances[at] - distances[at + 1]
        tame[at] = math.nan if (abs(rise) > wild) & (abs(fall) > wild) & (rise * fall > 0) else distances[at]
    for at in range(first_steady, len(steady)):
        total = count = 0.0
        for which in range(fit.averaged):
            earlier = _earlier(tame, at, 1 + which * fit.stride, unbroken[at])
            total, count = total + (earlier if earlier == earlier else 0), count + (earlier == earlier)
        steady[at] = distances[at] - (total / count if fit.averaged else 0)
    for at in range(PAST - _LAGS[-1], len(steady)):
        innovation = steady[at] - fit.offset
        for lag in range(fit.order):
            is_tame = not math.isnan(_earlier(tame, at, lag + 1, unbroken[at]))
            innovation -= fit.weights[lag] * steady[unsigned(at - lag - 1)] if is_tame else math.nan
        innovations[at] = innovation / fit.noise


@inlined
def _leap(distances: Floats, at: int, unbroken: float, lags: tuple[int, int], least: float) -> int:
    """Against two earlier readings, so that neither can be a wild one."""
    nearer = distances[at] - _earlier(distances, at, lags[0], unbroken)
    further = distances[at] - _earlier(distances, at, lags[1], unbroken)
    return int((nearer > least) & (further > least)) - int((nearer < -least) & (further < -least))


@inlined
def _is_far(fit: Any, distances: Floats, at: int, unbroken: float, in_range: bool) -> float:
    """1 above, -1 below, or 0. A wandering channel is bound to leave its range, but not by a leap."""
    distance = distances[at]
    if fit.averaged:
        leap = _leap(distances, at, unbroken, LEAP_LAGS, fit.leap)
        if not leap:
            leap = _leap(distances, at, unbroken, _LONG_LEAP_LAGS, _LONG_LEAP * fit.leap)
        if leap or not in_range or abs(fit.offset) > _HEADING * fit.noise:
            return float(leap)
    return float((distance > fit.high + fit.margin) - (distance < fit.low - fit.margin))


@inlined
def _dies_away(fit: Any, distance: float, innovation: float) -> bool:
    """Whether a far reading is nearer to the echo of one shock than to a new level."""
    pull = 1.0
    for lag in range(fit.order):
        pull -= fit.weights[lag]
    return bool(innovation * math.copysign(1.0, distance) < 0.5 * pull * abs(distance) / fit.noise - 1)


@inlined
def _loss(innovation: float) -> float:
    """Minus the log-likelihood under Student's t on 4 degrees of freedom."""
    size = abs(innovation)
    return 2.5 * quick_log(single(1 + size * size / 4)) if size < _HUGE else 5 * math.log(size / 2)


@lean
def describe(
    channels: Records,
    rows: Floats,
    column: int,
    start: int,
    first: int,
    in_range: bool,
    means: Singles,
    gains: Singles,
    work: Work,
    scores: Singles,
    fits: Floats,
) -> None:
    """Fill in the last columns of `scores` with (feature - mean) gain, channel by channel, and add to `fits`.

    The first channel is in `column`. With `in_range`, a wandering channel that leaves its range is far.
    """
    count, features, unbroken = len(channels), len(means) // len(channels), -1
    for at in range(len(work.unbroken)):
        index = start - PAST + at
        goes_on = index > first and at > 0 and rows[unsigned(index), STEP] == rows[unsigned(index - 1), STEP] + 1
        work.unbroken[at] = unbroken = -1 if index < first else (unbroken + 1) * goes_on
    for channel in range(count):
        _innovate(channels[channel], rows, column + channel, start - PAST, work, channel)
    for offset in range(len(scores)):
        out, at, total = scores[offset, scores.shape[1] - len(means) :], PAST + offset, 0.0
        for channel in range(count * (features > ALONE)):
            innovation = _clipped(work.innovations[channel, at], CLIP)
            total += innovation if innovation == innovation else 0.0
        for channel in range(count):
            fit, mine, innovations = channels[channel], out[channel * features :], work.innovations[channel]
            raw, distance = innovations[at], work.distances[channel, at]
            innovation, is_read = _clipped(raw, CLIP), distance == distance
            mine[LEVEL], mine[GROWTH], mine[SHRINKING] = innovation, innovation * innovation, abs(_clipped(raw, 1.0))
            for which in range(len(_LAGS)):
                earlier = _earlier(innovations, at, _LAGS[which], work.unbroken[at])
                mine[LAGGED + which] = innovation * _clipped(earlier, _PAIR_CLIP)
            mine[RARITY] = mine[FAR] = mine[STUCK] = math.nan
            mine[MISSING], loss = not is_read, -fit.log_unread
            if is_read:
                if work.unbroken[at] > 0:
                    row = unsigned(start + offset)
                    mine[STUCK] = rows[row, column + channel] == rows[row - unsigned(1), column + channel]
                mine[FAR] = far = _is_far(fit, work.distances[channel], at, work.unbroken[at], in_range)
                loss = (_loss(raw) if raw == raw else _USUAL_LOSS) + fit.log_noise - fit.log_read + _FAR_COST * abs(far)
                if far and not fit.averaged and _dies_away(fit, distance, raw):
                    mine[FAR] = math.nan
                if not fit.averaged:
                    place = BINS * (distance - fit.low) / (fit.high - fit.low) + 1
                    rarity = fit.rarity[unsigned(min(max(place, 0.0), BINS + 1.0))]
                    mine[RARITY] = excess = min(max(rarity - fit.rare, 0.0), _RAREST)
                    loss += excess - means[channel * features + RARITY]
            fits[offset] -= loss
            if features > ALONE:
                alike = fit.correlation
                left = (raw - alike * work.innovations[fit.partner, at]) / math.sqrt(1 - alike * alike)
                mine[UNEXPLAINED] = _clipped(left, CLIP) ** 2 if alike else math.nan
                mine[TOGETHER] = innovation * _clipped((total - innovation) / math.sqrt(count - 1), _PAIR_CLIP)
                if alike and left == left:
                    fits[offset] -= _PARTNER_WEIGHT * (_loss(left) - _loss(raw) + 0.5 * math.log1p(-alike * alike))
        for feature in range(len(means)):
            out[feature] = (out[feature] - means[feature]) * gains[feature]


@lean
def bet(
    own: Records, rival: Records, rows: Floats, column: int, start: int, work: Work, handicap: float, gains: Singles
) -> None:
    """Fill in the first column of `gains` with a rival fit's log-likelihood ratios. `work` is as `describe` left it."""
    for channel in range(len(own)):
        innovations, fit = work.innovations[channel], rival[channel]
        for offset in range(len(gains)):
            gains[offset, 0] += 0.5 * _clipped(innovations[PAST + offset], CLIP) ** 2 + own[channel].log_noise
        _innovate(fit, rows, column + channel, start - PAST, work, channel)
        for offset in range(len(gains)):
            distance = work.distances[channel, PAST + offset]
            is_far = distance > fit.high + fit.margin or distance < fit.low - fit.margin
            loss = min(0.5 * innovations[PAST + offset] ** 2, _HUGE) + fit.log_noise
            gains[offset, 0] -= loss + _FAR_COST * is_far
    for offset in range(len(gains)):
        gain = gains[offset, 0] - handicap
        gains[offset, 0] = min(max(gain, -_FAR_COST), _MOST_WON) if gain == gain else 0

"""What is watched in each channel: bounded features of its readings, and of their innovations under a fit."""

import math
from typing import Any, NamedTuple

from scd.arrays import Floats, Records, Singles, clipped, quick_log, single, unsigned
from scd.evidence.log import DATA
from scd.jit import inlined, lean
from scd.models.series.fit import BINS, CLIP, LEAP_LAGS, NUMBERS, UNKNOWN
from scd.models.series.innovations import LAGS, LONG_LEAP_LAGS, PAST, REACH, Track, earlier, innovate, track_in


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
    *[Feature(0.75, 0, 0.144)] * 3,  # its products with those of LAGS steps ago
    Feature(2, 0.06, 0.06),  # how rare such a reading is
    Feature(1, 0.5, 0.25),  # whether it lies in the outer half of a smooth channel's readings
    Feature(1),  # whether it is far from all that the context has shown, or from those just before it
    Feature(1),  # whether it is missing
    Feature(1),  # whether it equals the last, as a stuck sensor's does
    Feature(8, 0.995, 1.9),  # the square of what the partner's innovation leaves unexplained
    Feature(1.5, 0, 0.185),  # the innovation's product with those of all other channels
)
LEVEL, GROWTH, SHRINKING, LAGGED, _, _, RARITY, OUTER, FAR, MISSING, STUCK, UNEXPLAINED, TOGETHER = range(len(FEATURES))
ALONE = UNEXPLAINED
"""So many features need no other channel."""

_LONG_LEAP = 1.4  # a larger leap counts for longer, which a young context needs
_PAIR_CLIP, _LAGGED_CLIP = 0.5, 1.5  # so that a burst or a step is not also evidence of another spectrum
_FAR_COST = 6.0  # nats
_USUAL_LOSS = 0.5  # of an innovation
_MOST_WON = 1.5  # nats a step, by a rival
_RAREST = 2.0  # nats
_PARTNER_WEIGHT = 0.5  # in the log-likelihood, since each of a pair counts their relation
_HEADING = 0.25  # mean innovation, in units of noise, of a wandering channel that is on its way elsewhere
_HUGE = 1e9  # its square is still safe in single precision


@inlined
def _leap(track: Track, at: int, lags: tuple[int, int], least: float) -> int:
    """Against two earlier readings, so that neither can be a wild one."""
    if track.unbroken[at] < lags[1] or track.places[at] - track.places[at - lags[1]] > REACH:
        return 0
    distances = track.distances
    nearer, further = distances[at] - distances[at - lags[0]], distances[at] - distances[at - lags[1]]
    return int((nearer > least) & (further > least)) - int((nearer < -least) & (further < -least))


@inlined
def _is_far(fit: Any, track: Track, at: int, in_range: bool) -> float:
    """1 above, -1 below, or 0. A wandering channel is bound to leave its range, but not by a leap."""
    distance = track.distances[at]
    if fit.averaged:
        leap = _leap(track, at, LEAP_LAGS, fit.leap)
        if not leap:
            leap = _leap(track, at, LONG_LEAP_LAGS, _LONG_LEAP * fit.leap)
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


@inlined
def _note_gap(fit: Any, reading: float, mine: Singles) -> float:
    """Returns the loss. An infinite reading is one that the calendar has excused."""
    if math.isinf(reading):
        return 0.0
    mine[MISSING] = math.isnan(reading)
    if math.isnan(reading):
        return float(-fit.log_unread)
    # With no fit, a reading's size stands in for its noise, so that units play no part in comparing contexts.
    return float((math.log(abs(reading)) + _FAR_COST if reading and fit.sort == UNKNOWN else 0.0) - fit.log_read)


@inlined
def _describe_reading(fit: Any, track: Track, at: int, in_range: bool, usual_rarity: float, mine: Singles) -> float:
    """Returns the loss."""
    raw, distance = track.innovations[at], track.distances[at]
    innovation = clipped(raw, CLIP)
    mine[LEVEL], mine[GROWTH], mine[SHRINKING] = innovation, innovation * innovation, abs(clipped(raw, 1.0))
    for which in range(len(LAGS)):
        before = earlier(track.innovations, at, LAGS[which], track.unbroken[at])
        mine[LAGGED + which] = clipped(raw, _LAGGED_CLIP) * clipped(before, _PAIR_CLIP)
    mine[FAR] = far = _is_far(fit, track, at, in_range)
    loss = (_loss(raw) if raw == raw else _USUAL_LOSS) + fit.log_noise + _FAR_COST * abs(far)
    if not fit.averaged:
        if far and _dies_away(fit, distance, raw):
            mine[FAR] = math.nan
        if fit.outer:
            mine[OUTER] = abs(distance) > fit.outer
        place = BINS * (distance - fit.low) / (fit.high - fit.low) + 1
        rarity = fit.rarity[unsigned(min(max(place, 0.0), BINS + 1.0))]
        mine[RARITY] = excess = min(max(rarity - fit.rare, 0.0), _RAREST)
        loss += excess - usual_rarity
    return float(loss)


@inlined
def _relate(channels: Records, innovations: Floats, offset: int, out: Singles) -> float:
    """Fill in one step's features of several channels, and return the loss."""
    total = loss = 0.0
    for channel in range(len(channels)):
        innovation = clipped(innovations[channel, offset], CLIP)
        total += innovation if innovation == innovation else 0.0
    for channel in range(len(channels)):
        fit, mine, raw = channels[channel], out[channel * len(FEATURES) :], innovations[channel, offset]
        innovation, alike = clipped(raw, CLIP), fit.correlation
        mine[TOGETHER] = innovation * clipped((total - innovation) / math.sqrt(len(channels) - 1), _PAIR_CLIP)
        if alike:
            left = (raw - alike * innovations[fit.partner, offset]) / math.sqrt(1 - alike * alike)
            mine[UNEXPLAINED] = clipped(left, CLIP) ** 2
            if left == left:
                loss += _PARTNER_WEIGHT * (_loss(left) - _loss(raw) + 0.5 * math.log1p(-alike * alike))
    return loss


@lean
def describe(
    channels: Records,
    rows: Floats,
    start: int,
    first: int,
    room: Floats,
    innovations: Floats,
    in_range: bool,
    means: Singles,
    gains: Singles,
    scores: Singles,
    fits: Floats,
) -> None:
    """Fill in the last columns of `scores` with (feature - mean) gain, channel by channel, and add to `fits`.

    `innovations` gets a row for each channel. With `in_range`, a wandering channel that leaves its range is far.
    """
    features, first_score, track = len(means) // len(channels), scores.shape[1] - len(means), track_in(room)
    for offset in range(len(scores)):
        out = scores[offset, first_score:]
        for feature in range(len(means)):
            out[feature] = math.nan
    for channel in range(len(channels)):
        fit, column, place = channels[channel], DATA + channel, first_score + channel * features
        for offset in range(len(scores)):
            innovations[channel, offset] = math.nan
            fits[offset] -= _note_gap(fit, rows[unsigned(start + offset), column], scores[offset, place:])
        end = innovate(fit, rows, column, start, first, track) if fit.sort == NUMBERS else PAST
        for at in range(PAST, end):
            row, offset = unsigned(track.places[at]), unsigned(track.places[at] - start)
            mine, innovations[channel, offset] = scores[offset, place:], track.innovations[at]
            fits[offset] -= _describe_reading(fit, track, at, in_range, means[channel * features + RARITY], mine)
            if track.unbroken[at]:
                mine[STUCK] = rows[row, column] == rows[unsigned(track.places[at - 1]), column]
    for offset in range(len(scores)):
        out = scores[offset, first_score:]
        if features > ALONE:
            fits[offset] -= _relate(channels, innovations, offset, out)
        for feature in range(len(means)):
            out[feature] = (out[feature] - means[feature]) * gains[feature]


@lean
def bet(
    own: Records,
    rival: Records,
    rows: Floats,
    start: int,
    first: int,
    room: Floats,
    innovations: Floats,
    handicap: float,
    gains: Singles,
) -> None:
    """Fill in the first column of `gains` with a rival fit's log-likelihood ratios. `innovations` are the own fit's."""
    track = track_in(room)
    for channel in range(len(own)):
        fit = rival[channel]
        end = innovate(fit, rows, DATA + channel, start, first, track) if fit.sort == NUMBERS else PAST
        for at in range(PAST, end):
            offset, distance = unsigned(track.places[at] - start), track.distances[at]
            is_far = distance > fit.high + fit.margin or distance < fit.low - fit.margin
            loss = min(0.5 * track.innovations[at] ** 2, _HUGE) + fit.log_noise + _FAR_COST * is_far
            gain = 0.5 * clipped(innovations[channel, offset], CLIP) ** 2 + own[channel].log_noise - loss
            gains[offset, 0] += gain if gain == gain else 0
    for offset in range(len(gains)):
        gains[offset, 0] = min(max(gains[offset, 0] - handicap, -_FAR_COST), _MOST_WON)

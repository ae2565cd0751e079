"""What a fit does not predict in one channel. Each reading follows the channel's last, whatever gaps lie between."""

import math
from typing import Any, NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, unsigned
from scd.evidence.log import STEP
from scd.jit import inlined, lean
from scd.models.series.fit import BASELINES, ORDER

LAGS = (1, 2, 4)
"""Of the earlier innovations that a feature uses."""
LONG_LEAP_LAGS = (48, 64)
PAST = 1 + LAGS[-1] + ORDER + BASELINES[-1][0] * BASELINES[-1][1]
"""How many earlier readings a feature can depend on."""
REACH = 1024
"""And among how many earlier steps they lie."""


class Track(NamedTuple):
    """Each has entries for PAST readings of a channel, and then for those in hand."""

    places: Integers
    """Their rows."""
    unbroken: Integers
    """How many of the context's readings came straight before."""
    distances: Floats
    """From the channel's line."""
    tame: Floats
    """The same, with NaN for a single wild reading: it says nothing of those after it."""
    steady: Floats
    """From its baseline."""
    innovations: Floats
    """In units of its noise."""


def room_for(steps: int) -> Floats:
    return np.empty((len(Track._fields), PAST + steps))


@inlined
def track_in(room: Floats) -> Track:
    """Made in the kernel, since each array that is handed to one costs a single step dear."""
    return Track(room[0].view(np.int64), room[1].view(np.int64), room[2], room[3], room[4], room[5])


@inlined
def earlier(values: Floats, at: int, lag: int, unbroken: int) -> float:
    return float(values[unsigned(at - lag)]) if lag <= unbroken else math.nan


@inlined
def _gather(fit: Any, rows: Floats, column: int, start: int, first: int, track: Track) -> tuple[int, int]:
    places, oldest, end = track.places, PAST, PAST
    needed = 1 + LAGS[-1] + fit.order + fit.averaged * fit.stride
    for row in range(start - 1, max(first, start - REACH) - 1, -1):
        if oldest == (0 if fit.averaged else PAST - needed):
            break
        if math.isfinite(rows[unsigned(row), column]):
            oldest -= 1
            places[oldest] = row
    for row in range(start, start + len(places) - PAST):
        places[unsigned(end)] = row
        end += math.isfinite(rows[unsigned(row), column])
    # A longer gap cuts the past off, so that what a feature needs is within reach wherever a batch begins.
    longest_gap, unbroken, last_row, last_step = REACH // needed, 0, -REACH, 0.0
    for at in range(oldest, end):
        row = places[unsigned(at)]
        step = rows[unsigned(row), STEP]
        goes_on = (last_row >= first) & (row - last_row <= longest_gap) & (step - last_step == row - last_row)
        track.unbroken[unsigned(at)] = unbroken = (unbroken + 1) * goes_on
        ahead, last_row, last_step = step - fit.step, row, step
        line = fit.slope * ahead * (ahead < fit.horizon)
        track.distances[unsigned(at)] = rows[unsigned(row), column] - fit.level - line
    return oldest, end


@lean
def innovate(fit: Any, rows: Floats, column: int, start: int, first: int, track: Track) -> int:
    """Fill in the track of the rows from `start` on, and return where it ends. Those before `first` are no past."""
    oldest, end = _gather(fit, rows, column, start, first, track)
    distances, tame, steady, unbroken = track.distances, track.tame, track.steady, track.unbroken
    wild = fit.high - fit.low + fit.margin
    for at in range(oldest, end - 1):
        rise, fall = distances[at] - earlier(distances, at, 1, unbroken[at]), distances[at] - distances[at + 1]
        tame[at] = math.nan if (abs(rise) > wild) & (abs(fall) > wild) & (rise * fall > 0) else distances[at]
    for at in range(max(oldest, PAST - LAGS[-1] - fit.order), end):
        total = count = 0.0
        for which in range(fit.averaged):
            before = earlier(tame, at, 1 + which * fit.stride, unbroken[at])
            total, count = total + (before if before == before else 0), count + (before == before)
        steady[at] = distances[at] - (total / count if fit.averaged else 0)
    for at in range(max(oldest, PAST - LAGS[-1]), end):
        innovation = steady[at] - fit.offset
        for lag in range(fit.order):
            is_tame = not math.isnan(earlier(tame, at, lag + 1, unbroken[at]))
            innovation -= fit.weights[lag] * steady[unsigned(at - lag - 1)] if is_tame else math.nan
        track.innovations[at] = innovation / fit.noise
    return end

"""Stochastic learning weak estimators (Oommen and Rueda, 2006), and the distance between a fast and a slow one.

    p <- lambda p, and then p[cell] <- p[cell] + 1 - lambda

A cell is the latest one, two or three symbols: their frequencies, and their first and second order dependencies. The
distance is half the L1 norm, which is the sum of fast - slow over the cells where fast leads. A step costs O(1): a cell
decays only when it is read, and the step at which it will stop leading is known when it is written.
"""

import math
from typing import Any

import numpy as np

from scd.arrays import Floats, Integers, Records, Singles, signed, unsigned
from scd.evidence.log import DATA, FLAGS, SCORE, STEP
from scd.evidence.memory import remember
from scd.evidence.sums import ends_period, take_one
from scd.jit import inlined, lean
from scd.steps import PROBING

ESTIMATORS = ((0, 0.98, 0.998), (1, 0.98, 0.998), (1, 0.995, 0.9995), (2, 0.995, 0.9995))
"""An order, with its fast and slow lambda. More cells need a longer memory to stand out from their noise."""

CELLS = 2039
BASES = (1, 45, 12)  # beyond 45 symbols some pairs share a cell, and beyond 12 some triples
HORIZON = 1024  # no cell leads for longer than log((1 - fast) / (1 - slow)) / log(slow / fast), or 511 steps
LEAST_SPREAD = 0.005
_FORGETTING = 4.0  # the power of its age by which a distance fades, so that a learner's first steps set no level
_EXCURSION, _HEEDED = 2.0, 0.1  # deviations beyond which a distance counts only so much
_HEAVY_TAIL = 0.8  # a distance is skewed upwards, so it earns only this share of a Gaussian's nats

POWERS = np.array([rates[1:] for rates in ESTIMATORS])[:, None, :] ** np.arange(1 << 15)[:, None]
"""By estimator and exponent: the fast and the slow lambda to that power."""

CELL = np.dtype([("fast", "f8"), ("slow", "f8"), ("written", "i8"), ("leads_until", "i8")])
TRACK = np.dtype(
    [
        ("order", "i8"),
        ("closing", "f8"),  # by how much the log of fast over slow falls in a step
        ("clock", "i8"),
        ("last", "i8"),
        ("before_last", "i8"),
        ("fast", "f8"),  # these two are sums over the leading cells
        ("slow", "f8"),
        ("leaving", "f8", (HORIZON, 2)),  # what each of the next steps takes from those sums
        ("mean", "f8"),  # of the distance
        ("variance", "f8"),
        ("above", "i8"),  # steps since the distance was last under its mean
    ]
)


@inlined
def _count(track: Any, powers: Floats, fast: float, slow: float, steps: int) -> None:
    track.fast += fast
    track.slow += slow
    track.leaving[(track.clock + steps) & (HORIZON - 1), 0] += fast * powers[steps, 0]
    track.leaving[(track.clock + steps) & (HORIZON - 1), 1] += slow * powers[steps, 1]


@inlined
def _distance_after(track: Any, powers: Floats, cell: Any) -> float:
    track.clock += 1
    clock, fast_rate, slow_rate = track.clock, powers[1, 0], powers[1, 1]
    slot, age = clock & (HORIZON - 1), min(clock - cell.written, len(powers) - 1)
    track.fast = track.fast * fast_rate - track.leaving[slot, 0]
    track.slow = track.slow * slow_rate - track.leaving[slot, 1]
    track.leaving[slot, 0] = track.leaving[slot, 1] = 0.0

    fast, slow = cell.fast * powers[age, 0], cell.slow * powers[age, 1]
    if cell.leads_until > clock:
        _count(track, powers, -fast, -slow, cell.leads_until - clock)
    cell.fast, cell.slow, cell.written, cell.leads_until = fast + 1 - fast_rate, slow + 1 - slow_rate, clock, 0
    if cell.fast > cell.slow:
        steps = int(math.log(cell.fast / cell.slow) / track.closing) + 1
        cell.leads_until = clock + steps
        _count(track, powers, cell.fast, cell.slow, steps)
    return float(track.fast - track.slow)


@inlined
def _deviations(track: Any, powers: Floats, cells: Records, code: int) -> float:
    """By how many of its own deviations the distance lies above its mean so far."""
    order, base = track.order, BASES[track.order]
    key = code + (order > 0) * base * (track.last + (order > 1) * base * track.before_last)
    track.before_last, track.last = track.last, code
    excess = _distance_after(track, powers, cells[unsigned(key) % unsigned(CELLS)]) - track.mean
    weight = max(_FORGETTING / (track.clock + _FORGETTING), 1e-4)
    youth = 1 + 2 * weight / (1 - powers[1, 0])  # a spread from few memories' worth of steps is rough
    spread = max(math.sqrt(track.variance), LEAST_SPREAD) * youth
    # A change must not raise the alarm level: neither its own, nor the next one's if it was missed.
    weight *= _HEEDED if excess > _EXCURSION * spread else 1.0
    track.mean += weight * excess
    track.variance += weight * (min(excess * excess, 4 * spread * spread) - track.variance)
    track.above *= excess > 0
    return float(excess / spread)


@lean
def follow(
    tracks: Records,
    cells: Records,
    powers: Floats,
    banks: Records,
    gains: Singles,
    scan: int,
    rows: Floats,
    start: int,
    stop: int,
) -> int:
    """As `Model.watch`. The one signal is the largest of the distances, in the nats of a Gaussian tail."""
    for index in range(start, stop):
        row, largest = rows[index], 0.0
        for estimator in range(len(tracks)):
            tracks[estimator].above += 1
            if not signed(row[FLAGS]) & PROBING:
                largest = max(
                    largest, _deviations(tracks[estimator], powers[estimator], cells[estimator], signed(row[DATA]))
                )
        gains[scan] = _HEAVY_TAIL * largest * largest / 2
        row[SCORE] = take_one(banks[0], gains)
        if row[SCORE] >= 1:
            return index + 1
        if ends_period(row[STEP]):
            remember(banks[0])
    return stop


def codes_of(rows: Floats) -> Integers:
    codes: Integers = rows[rows[:, FLAGS].astype(np.int64) & PROBING == 0, DATA].astype(np.int64)
    return codes


def converged(codes: Integers) -> tuple[Records, Records]:
    """Tracks and cells whose estimates, fast and slow alike, are the frequencies in `codes`."""
    tracks, cells = np.zeros(len(ESTIMATORS), TRACK), np.zeros((len(ESTIMATORS), CELLS), CELL)
    padded = np.append([0, 0], codes)
    for track, table, (order, fast, slow) in zip(tracks, cells, ESTIMATORS, strict=True):
        track["order"], track["closing"] = order, math.log(slow / fast)
        keys = np.sum([padded[2 - age : len(padded) - age] * BASES[order] ** age for age in range(order + 1)], axis=0)
        table["fast"] = table["slow"] = np.bincount(keys % CELLS, minlength=CELLS) / max(len(codes), 1)
    return tracks, cells

"""Stochastic learning weak estimators (Oommen and Rueda, 2006), and the distance between a fast and a slow one.

    p <- lambda p, and then p[cell] <- p[cell] + 1 - lambda

A cell is the latest one, two or three symbols: their frequencies, and their first and second order dependencies. The
distance is half the L1 norm, which is the sum of fast - slow over the cells where fast leads. A step costs O(1): a cell
decays only when it is read, and the step at which it will stop leading is known when it is written.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.jit import lean
from scd.models.base import Floats
from scd.models.tapes import FLAG_BITS, Rows
from scd.steps import PROBING

FAST, SLOW = 0.98, 0.998
ORDERS = 3
CELLS = 2039
BASES = (1, 45, 12)  # beyond 45 symbols some pairs share a cell, and beyond 12 some triples
HORIZON = 256  # no cell leads for longer than log((1 - FAST) / (1 - SLOW)) / log(SLOW / FAST), or 127 steps
LEAST_SPREAD = 0.01

_FORGOTTEN = 1 << 14
_FAST_POWERS, _SLOW_POWERS = FAST ** np.arange(2048), SLOW ** np.arange(_FORGOTTEN)

CELL = np.dtype([("fast", "f8"), ("slow", "f8"), ("written", "i8"), ("leads_until", "i8")])
TRACK = np.dtype(
    [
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


@lean
def distance_after(track: Any, cells: NDArray[Any], key: int) -> float:
    track.clock += 1
    clock, cell = track.clock, cells[key]
    leaving = track.leaving[clock % HORIZON]
    track.fast, track.slow = track.fast * FAST - leaving[0], track.slow * SLOW - leaving[1]
    leaving[0] = leaving[1] = 0.0

    fast = cell.fast * _FAST_POWERS[min(clock - cell.written, len(_FAST_POWERS) - 1)]
    slow = cell.slow * _SLOW_POWERS[min(clock - cell.written, _FORGOTTEN - 1)]
    if cell.leads_until > clock:
        _count(track, -fast, -slow, cell.leads_until - clock)
    cell.fast, cell.slow, cell.written, cell.leads_until = fast + 1 - FAST, slow + 1 - SLOW, clock, 0
    if cell.fast > cell.slow:
        steps = int(math.log(cell.fast / cell.slow) / math.log(SLOW / FAST)) + 1
        cell.leads_until = clock + steps
        _count(track, cell.fast, cell.slow, steps)
    return float(track.fast - track.slow)


@lean
def _count(track: Any, fast: float, slow: float, steps: int) -> None:
    track.fast += fast
    track.slow += slow
    leaving = track.leaving[(track.clock + steps) % HORIZON]
    leaving[0] += fast * _FAST_POWERS[steps]
    leaving[1] += slow * _SLOW_POWERS[steps]


@lean
def follow(rows: Rows, scores: Floats, tracks: NDArray[Any], cells: NDArray[Any], deviations: float) -> int:
    """Take rows until one scores 1, and return how many.

    The score is the largest of the three distances, each over its own alarm level: `deviations` standard deviations
    above its mean so far.
    """
    for index in range(len(rows)):
        code, score = rows[index] >> FLAG_BITS, 0.0
        for order in range(ORDERS):
            track = tracks[order]
            track.above += 1
            if rows[index] & PROBING:
                continue
            key = code + (order > 0) * BASES[order] * (track.last + (order > 1) * BASES[order] * track.before_last)
            track.before_last, track.last = track.last, code
            distance = distance_after(track, cells[order], key % CELLS)
            excess, weight = distance - track.mean, max(1 / track.clock, 1e-4)
            spread = max(math.sqrt(track.variance), LEAST_SPREAD) * (1 + 200 * weight)  # a young estimate is rough
            score = max(score, distance / (track.mean + deviations * spread))
            track.mean += weight * excess
            track.variance += weight * (excess * excess - track.variance)
            track.above *= excess > 0
        scores[index] = score
        if score >= 1:
            return index + 1
    return len(rows)


def keys_of(codes: NDArray[np.int64], order: int) -> NDArray[np.int64]:
    """The cell of each symbol, as `follow` finds it."""
    padded = np.append([0, 0], codes)
    keys: NDArray[np.int64] = sum(padded[2 - age : len(padded) - age] * BASES[order] ** age for age in range(order + 1))  # type: ignore[assignment]
    return keys % CELLS

"""The error map: what a fit's errors were on the nearest steps that it has seen, and how far it has seen at all.

A fit is wrong in some places more than in others, and a run that lingers in one of them looks like a change.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Integers, Singles, signed, unsigned
from scd.jit import inlined, lean
from scd.models.dynamics.head import Head
from scd.saving.snapshot import kept

NEIGHBOURS = 6
MOST_EXEMPLARS = 2048
WRAP = 0.85
"""Of a state's range: a move so long is that of an angle which comes round."""

Keys = NDArray[np.int32]

_FINALISTS = 24
_PLAIN_SQUARE, _PLAIN_MEAN = 2.5, 1.0  # in scales. Noise alone passes each in about one place of fifty
_DOUBT = 2.0  # squared standard errors, at which half of the neighbours' mean error is believed
_AGREEMENT = 3.0  # times the neighbours' variance, which so few of them may understate
_LOCAL = 0.1  # the squared distance at which a correction may be wholly wrong
_PROBES, _APART = 48, 16  # steps closer in time than that are neighbours for that reason alone
_USUALLY, _TRACK, _NEAR = 0.8, 2.0, 1.5  # a share of the steps; and factors on their distances
_EDGE = 0.02  # of a state's range


@kept
class ErrorMap(NamedTuple):
    inputs: Singles
    """By input and exemplar."""
    errors: Singles
    """By exemplar and output."""
    reach: float
    """The distance from an exemplar within which a step is familiar."""
    bounds: Singles
    """The lowest and the highest of each input."""

    @classmethod
    def empty(cls) -> "ErrorMap":
        none = np.zeros((0, 0), np.float32)
        return cls(none, none, 1.0, none)

    @classmethod
    def of(cls, inputs: Singles, errors: Singles, steps: Integers) -> "ErrorMap":
        bounds = np.array([inputs.min(axis=0), inputs.max(axis=0)])
        some = np.linspace(0, len(steps) - 1, min(len(steps), MOST_EXEMPLARS)).astype(int)
        inputs, steps, probes = inputs[some], steps[some], slice(None, None, len(some) // _PROBES + 1)
        squares, apart = (inputs * inputs).sum(axis=1), np.abs(steps[probes, None] - steps)
        distances = squares[probes, None] + squares - 2 * inputs[probes] @ inputs.T
        across = np.where(apart < min(_APART, len(steps) / 4), np.inf, distances).min(axis=1)
        # A lone pass vouches for little more than its own track, however far the next one is.
        along = _TRACK**2 * np.where(apart == 0, np.inf, distances).min(axis=1)
        usual = np.sort(np.minimum(across, along))[int(_USUALLY * len(distances))]
        return cls(inputs.T.copy(), errors[some], _NEAR * math.sqrt(max(float(usual), 0.0) + 1e-4), bounds)


@lean
def find_nearest(inputs: Singles, point: Singles, distances: Singles, keys: Keys) -> float:
    """Leave about the nearest exemplars' numbers at the start of `keys`, and return the least squared distance.

    `keys` is a view of `distances`. Each holds a number in its last bits, so that halves can be compared at once.
    """
    count = unsigned(inputs.shape[1])
    for exemplar in range(count):
        distances[exemplar] = 0
    for axis in range(len(inputs)):
        value, others = point[axis], inputs[axis]
        for exemplar in range(count):
            distances[exemplar] += (others[exemplar] - value) * (others[exemplar] - value)
    for exemplar in range(count):
        keys[exemplar] = np.int32(keys[exemplar] & -MOST_EXEMPLARS) | np.int32(exemplar)
    while count > _FINALISTS:
        half = count >> unsigned(1)
        count -= half
        upper = keys[count:]
        for exemplar in range(half):
            keys[exemplar] = min(keys[exemplar], upper[exemplar])
    for rank in range(NEIGHBOURS):
        best = keys[rank]
        for other in range(rank + 1, signed(count)):
            best, keys[other] = min(best, keys[other]), max(best, keys[other])
        keys[rank] = best
    least = float(distances[0])
    for rank in range(NEIGHBOURS):
        keys[rank] &= MOST_EXEMPLARS - 1
    return least


@inlined
def beyond(mapped: ErrorMap, point: Singles, squared_distance: float) -> float:
    """How far a step lies from all that is familiar."""
    farthest = max(0.0, math.sqrt(squared_distance) - mapped.reach)
    for axis in range(len(mapped.inputs)):
        farthest = max(farthest, mapped.bounds[0, axis] - point[axis], point[axis] - mapped.bounds[1, axis])
    return farthest


@inlined
def meets_limit(mapped: ErrorMap, state: int, began: float, move: float, error: float) -> bool:
    """Whether a state wrapped around, or ended on the edge of its range and short of its prediction, as at a wall."""
    low, high = mapped.bounds[0, state], mapped.bounds[1, state]
    room = high - began - move if error < 0 else began + move - low
    has_wrapped = WRAP * (high - low) < abs(move) and abs(2 * (began + move) - low - high) < (high - low) / WRAP
    return bool(room < _EDGE * (high - low) or has_wrapped)


@inlined
def correction(
    mapped: ErrorMap, nearest: Keys, squared_distance: float, head: Head, output: int, scale: float
) -> tuple[float, float]:
    """What to add to the mean, and the scale that is left. A wide one narrows if the neighbours agree."""
    total = squares = 0.0
    for rank in range(NEIGHBOURS):
        theirs = mapped.errors[nearest[rank], output]
        total, squares = total + theirs, squares + theirs * theirs
    mean = total / NEIGHBOURS
    if squares < NEIGHBOURS * _PLAIN_SQUARE * scale * scale and abs(mean) < _PLAIN_MEAN * scale:
        return 0.0, min(scale, math.sqrt(squares + math.exp(2 * head.least_log_scales[output])))
    variance = max(squares - total * mean, 0.0) / (NEIGHBOURS - 1)
    variance = max(variance, min(scale * scale, head.scales[output] ** 2 + _AGREEMENT * variance))
    shift = mean**3 / (mean**2 + _DOUBT * variance / NEIGHBOURS)
    return shift, math.sqrt(variance + shift * shift * min(squared_distance / _LOCAL, 1))

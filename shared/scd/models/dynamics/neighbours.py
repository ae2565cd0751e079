"""The error map: what the network's errors were on the nearest steps that it has seen.

A network is wrong in some places more than in others, and a run that lingers in one of them looks like a change.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Integers, Singles, single, unsigned
from scd.jit import inlined, lean
from scd.saving.snapshot import kept

NEIGHBOURS = 6
MOST_EXEMPLARS = 3072

_DOUBT = 2.0  # squared standard errors, at which half of the neighbours' mean error is believed
_AGREEMENT = 3.0  # times the neighbours' variance, which so few of them may understate
_PROBES, _APART = 48, 16  # steps closer in time than that are neighbours for that reason alone
_USUALLY = 0.8


@kept
class ErrorMap(NamedTuple):
    inputs: Singles
    """By input and exemplar."""
    errors: Singles
    """By exemplar and output."""
    reach: float
    """The squared distance within which an exemplar usually has a neighbour."""

    @classmethod
    def empty(cls) -> "ErrorMap":
        return cls(np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32), 1.0)

    @classmethod
    def of(cls, inputs: Singles, errors: Singles, steps: Integers) -> "ErrorMap":
        some = np.linspace(0, len(steps) - 1, min(len(steps), MOST_EXEMPLARS)).astype(int)
        inputs, steps, probes = inputs[some], steps[some], slice(None, None, len(some) // _PROBES + 1)
        squares = (inputs * inputs).sum(axis=1)
        distances = squares[probes, None] + squares - 2 * inputs[probes] @ inputs.T
        distances[np.abs(steps[probes, None] - steps) < min(_APART, len(steps) / 4)] = np.inf
        reach = np.sort(distances.min(axis=1))[int(_USUALLY * len(distances))]
        return cls(inputs.T.copy(), errors[some], max(float(reach), 0.0) + 1e-4)


@lean
def find_nearest(inputs: Singles, point: Singles, distances: Singles, nearest: Integers) -> float:
    """Fill in `nearest`, and return the least squared distance."""
    count = unsigned(inputs.shape[1])
    for exemplar in range(count):
        distances[exemplar] = 0
    for axis in range(len(inputs)):
        value, others = point[axis], inputs[axis]
        for exemplar in range(count):
            distances[exemplar] += (others[exemplar] - value) * (others[exemplar] - value)
    distances[count] = bound = single(math.inf)
    for rank in range(NEIGHBOURS):
        nearest[rank] = count
    for exemplar in range(count):
        if distances[exemplar] < bound:
            rank = NEIGHBOURS - 1
            while rank and distances[exemplar] < distances[nearest[rank - 1]]:
                nearest[rank], rank = nearest[rank - 1], rank - 1
            nearest[rank] = exemplar
            bound = distances[nearest[NEIGHBOURS - 1]]
    return float(distances[nearest[0]])


@inlined
def correction(errors: Singles, nearest: Integers, output: int, scale: float, usual: float) -> tuple[float, float]:
    """What to add to the mean, and the scale that is left. A wide one narrows if the neighbours agree."""
    total = squares = 0.0
    for rank in range(NEIGHBOURS):
        theirs = errors[nearest[rank], output]
        total, squares = total + theirs, squares + theirs * theirs
    mean = total / NEIGHBOURS
    variance = max(squares - total * mean, 0.0) / (NEIGHBOURS - 1)
    variance = max(variance, min(scale * scale, usual * usual + _AGREEMENT * variance))
    return mean**3 / (mean**2 + _DOUBT * variance / NEIGHBOURS), math.sqrt(variance)

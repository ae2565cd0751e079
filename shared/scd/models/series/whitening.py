"""Takes what is predictable out of one channel, with a short autoregression that outliers cannot spoil.

The tests in `moments` hold for any filter. A good one makes them quick.
"""

import math

import numpy as np
from numpy.typing import NDArray

from scd.jit import lean

Floats = NDArray[np.float64]

ORDER = 4
TAPS = ORDER + 1  # one more for a series that is fitted by its differences
OFFSET, GAIN, CENTRE, DEPENDENT, PLAIN = range(TAPS, TAPS + 5)
FIT_SIZE = TAPS + 5
"""A fit holds the coefficients, the residuals' mean, one over their spread, the values' mean, whether the
steps clearly depend on each other, and whether they are plain noise: independent, and without pulses."""

CLIP = 3.0
_SAMPLE = 31
_WIDE, _TIGHT = 2.5, 1.0  # what counts as an outlier, in ranges of the middle five sixths
_GOLDEN = 0.6180339887498949
_DEPENDENCE = 14.0  # chi-squared, on ORDER degrees of freedom
_NO_PULSES = 0.77  # mean over standard deviation, which is 0.80 for Gaussian noise
_UNIT_ROOT = 20.0  # a squared Dickey-Fuller statistic that a random walk next to never reaches


@lean
def fit_filter(values: Floats, fit: Floats, scratch: Floats) -> None:
    """Fit `values` into `fit`. `scratch` has three rows, each as long as they are."""
    size = len(values)
    work, backward, sample = scratch[0, :size], scratch[1, :size], scratch[2, :_SAMPLE]
    for t in range(size):
        work[t] = values[t]
    centre, spread = _winsorise(work, sample, _WIDE)
    unexplained = _burg(work, backward, fit)
    pull = 1.0
    for lag in range(ORDER):
        pull -= fit[lag]
    if pull * pull * size < _UNIT_ROOT * unexplained:
        for t in range(size - 1):
            work[t] = values[t + 1] - values[t]
        _winsorise(work[:-1], sample, _WIDE)
        _burg(work[:-1], backward[:-1], fit)
        for lag in range(ORDER, 0, -1):
            fit[lag] -= fit[lag - 1]
        fit[0] += 1.0
    fit[CENTRE], fit[DEPENDENT] = centre, (1.0 - unexplained) * size > _DEPENDENCE
    for t in range(TAPS, size):
        work[t] = _residual(values, t, fit)
    fit[OFFSET], noise = _winsorise(work[TAPS:], sample, _TIGHT)
    deviation = 0.0
    for t in range(TAPS, size):
        deviation += abs(work[t])
    fit[PLAIN] = not fit[DEPENDENT] and deviation >= _NO_PULSES * spread * (size - TAPS)
    # Without a floor, the rounding errors of a noiseless signal would be watched as if they were data.
    fit[GAIN] = 1.0 / max(noise, 2e-3 * spread, 1e-13 * abs(centre), 1e-150)


@lean
def whiten(values: Floats, fit: Floats, residuals: Floats, start: int, stop: int) -> None:
    """Residuals in units of their spread, clipped."""
    for t in range(start, min(TAPS, stop)):
        residuals[t] = 0.0
    for t in range(max(start, TAPS), stop):
        residuals[t] = min(max((_residual(values, t, fit) - fit[OFFSET]) * fit[GAIN], -CLIP), CLIP)


@lean
def _residual(values: Floats, t: int, fit: Floats) -> float:
    residual: float = values[np.uint64(t)] - fit[CENTRE]
    for lag in range(TAPS):
        residual -= fit[lag] * (values[np.uint64(t - 1 - lag)] - fit[CENTRE])
    return residual


@lean
def _winsorise(values: Floats, sample: Floats, width: float) -> tuple[float, float]:
    """Pull outliers in, subtract the mean, and return that mean and the standard deviation."""
    size = len(values)
    for i in range(_SAMPLE):
        value = values[int(i * _GOLDEN % 1.0 * size)]  # spread evenly, and in step with no period
        while i and sample[i - 1] > value:
            sample[i] = sample[i - 1]
            i -= 1
        sample[i] = value
    median = sample[_SAMPLE // 2]
    reach = width * (sample[-3] - sample[2]) or math.inf
    total = squares = 0.0
    for t in range(size):
        values[t] = min(max(values[t] - median, -reach), reach)
        total += values[t]
        squares += values[t] ** 2
    mean = total / size
    for t in range(size):
        values[t] -= mean
    return median + mean, math.sqrt(max(squares / size - mean * mean, 0.0))


@lean
def _burg(forward: Floats, backward: Floats, fit: Floats) -> float:
    """Burg's autoregression, of the order that BIC picks. Returns the share of the variance left unexplained."""
    size = len(forward)
    for t in range(size):
        backward[t] = forward[t]
    for lag in range(TAPS):
        fit[lag] = 0.0
    unexplained = 1.0
    for order in range(ORDER):
        ahead = forward[order + 1 :]
        cross = power = 0.0
        for t in range(len(ahead)):
            cross += ahead[t] * backward[t]
            power += ahead[t] ** 2 + backward[t] ** 2
        reflection = 2.0 * cross / power if power else 0.0
        if reflection**2 * size < math.log(size) + 2.0 or unexplained < 1e-8:
            reflection = 0.0
        for t in range(len(ahead)):
            ahead[t], backward[t] = ahead[t] - reflection * backward[t], backward[t] - reflection * ahead[t]
        for lag in range((order + 1) // 2):
            near, far = fit[lag], fit[order - 1 - lag]
            fit[lag], fit[order - 1 - lag] = near - reflection * far, far - reflection * near
        fit[order] = reflection
        unexplained *= 1.0 - reflection**2
    return unexplained

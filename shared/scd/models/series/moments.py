"""Tests one channel for a change of level, spread or spectrum.

Each step gives a few bounded features of its residual. `sums[i]` holds their totals over the first `i` blocks of
steps, so the two sides of any split are compared in constant time.
"""

import math

import numpy as np

from scd.jit import inlined, lean
from scd.models.series.whitening import CENTRE, CLIP, GAIN, OFFSET, Floats

FEATURES = 8
STUCK = 3
"""The features before this one measure level and spread."""
VALUE, SQUARE = FEATURES, FEATURES + 1
COLUMNS = FEATURES + 2
"""The features, then the raw value and its square."""

_PAIR_CLIP = 1.5
_LAGS = (1, 2, 4, 8)
LOWEST = np.array([-CLIP, 0.0, 0.0, 0.0] + [-(_PAIR_CLIP**2)] * len(_LAGS))
HIGHEST = np.array([CLIP, CLIP**2, 1.0, 1.0] + [_PAIR_CLIP**2] * len(_LAGS))
_BY_LEVEL = np.array([0.0, 1.0, 0.25, 0.0] + [0.75] * len(_LAGS))
"""How much each feature grows with the square of the level."""
_SHARED = np.array([1.0, 1.0, 1.0, 2.0] + [1.0] * len(_LAGS))  # one odd reading is unlike both its neighbours

JUMP_STEPS = 16
_JUMP_AFTER = 96  # steps needed to know the range
_BURST = 32  # steps over which a feature's short-range dependence is measured
_SURE = 3.0  # wandering is multiplied by caution, so chance must not pass for it
LEAST_VARIANCE = 0.005  # features are of order 1, and far smaller differences are beneath notice


@lean
def tally(
    values: Floats, residuals: Floats, fit: Floats, sums: Floats, squares: Floats, start: int, stop: int, block: int
) -> None:
    """Add blocks `start` to `stop` to `sums`, and the squares of their features to `squares`."""
    if start == 0:
        for column in range(COLUMNS):
            sums[0, column] = 0.0
        for column in range(FEATURES):
            squares[column] = 0.0
    for index in range(start, stop):
        row = sums[index + 1]
        for column in range(COLUMNS):
            row[column] = sums[index, column]
        for t in range(index * block, (index + 1) * block):
            features = _features(values, residuals, t)
            for column in range(FEATURES):
                row[column] += features[column]
                squares[column] += features[column] ** 2
            value = values[np.uint64(t)] - fit[CENTRE]
            row[VALUE] += value
            row[SQUARE] += value * value


@inlined
def _features(values: Floats, residuals: Floats, t: int) -> tuple[float, ...]:
    """Level, a spread that shows growth, one that shows shrinking, a stuck reading, and four autocorrelations."""
    now, paired = residuals[np.uint64(t)], _paired(residuals, t)
    return (
        now,
        now * now,
        min(abs(now), 1.0),
        1.0 if values[np.uint64(t)] == values[np.uint64(max(t - 1, 0))] else 0.0,
        paired * _paired(residuals, t - _LAGS[0]),
        paired * _paired(residuals, t - _LAGS[1]),
        paired * _paired(residuals, t - _LAGS[2]),
        paired * _paired(residuals, t - _LAGS[3]),
    )


@inlined
def _paired(residuals: Floats, t: int) -> float:
    return float(min(max(residuals[np.uint64(max(t, 0))], -_PAIR_CLIP), _PAIR_CLIP))


@lean
def contrast(
    sums: Floats, squares: Floats, fit: Floats, split: int, stop: int, block: int, at_least: float, caution: float
) -> tuple[float, int]:
    """The nats by which the blocks from `split` differ from those before, and the feature that shows it best.

    Evidence that seems to be under `at_least` is not worked out, and counts as 0. `caution` multiplies the variance
    of any slow wandering.
    """
    before, after = split * block, (stop - split) * block
    per_step, pairs = 1.0 / (before + after), 1.0 / before + 1.0 / after
    best, feature, by_level = 0.0, 0, -1.0
    for column in range(FEATURES):
        mean = sums[stop, column] * per_step
        variance = squares[column] * per_step - mean * mean + LEAST_VARIANCE
        excess = sums[stop, column] - sums[split, column] - after * mean
        if excess * excess * pairs <= 2.0 * variance * max(at_least, best):
            continue
        if by_level < 0.0:
            # What a wandering level does to the other features is no evidence either.
            moved = abs(((sums[stop, 0] - sums[split, 0]) / after) ** 2 - (sums[split, 0] / before) ** 2) / pairs
            by_level = moved * (1.0 - 1.0 / _dispersion(sums, squares, fit, 0, split, stop, block, caution))
        excess = math.copysign(max(abs(excess) - _BY_LEVEL[column] * by_level, 0.0), excess)
        evidence = surprise(excess, before, after, mean, variance, column) / _SHARED[column]
        if evidence > max(at_least, best):
            evidence /= _dispersion(sums, squares, fit, column, split, stop, block, caution)
            if evidence > best:
                best, feature = evidence, column
    return best, feature


@lean
def _dispersion(
    sums: Floats, squares: Floats, fit: Floats, column: int, split: int, stop: int, block: int, caution: float
) -> float:
    """How many times more the two sides' means would differ, in variance, than those of independent steps."""
    steps, pairs = stop * block, (1.0 / split + 1.0 / (stop - split)) / block
    variance = squares[column] / steps - (sums[stop, column] / steps) ** 2 + LEAST_VARIANCE
    wander = _wander(sums, column, 0, split, stop - split, block, variance, _SURE)
    if stop > 3 * split:
        wander = max(wander, _wander(sums, column, split, stop, split, block, variance, _SURE))
    if column == 0:  # a level that has been moving is expected to change its pace, as in a slow cycle
        wander += (fit[OFFSET] * fit[GAIN]) ** 2
    bursts = _wander(sums, column, 0, split, _BURST // block, block, variance, 1.0) * _BURST * pairs
    return float(1.0 + max(caution * wander, bursts) / (variance * pairs))


@lean
def is_gradual(sums: Floats, column: int, split: int, stop: int) -> bool:
    """Whether a straight line through all blocks fits a feature about as well as a step at `split`."""
    mean = sums[stop, column] / stop
    moment = 0.0
    for index in range(stop):
        moment += index * mean - sums[index, column]
    by_step = (split * mean - sums[split, column]) ** 2 * (1.0 / split + 1.0 / (stop - split))
    return bool(moment * moment * 12.0 / stop**3 > 0.9 * by_step)


@lean
def surprise(excess: float, before: int, after: int, mean: float, variance: float, column: int) -> float:
    """Minus the log of a bound on the chance that independent steps put `excess` more than its share after a split."""
    up, down = HIGHEST[column] - mean, mean - LOWEST[column]
    if excess < 0.0:
        up, down = down, up
    return after * _rate(abs(excess) / after, variance, up) + before * _rate(abs(excess) / before, variance, down)


@inlined
def _rate(shift: float, variance: float, bound: float) -> float:
    """Hoeffding's (1963, theorem 3) exponent: it holds for any distribution with this variance and upper bound."""
    bound = max(bound, 1e-9)
    share = (variance + bound * min(shift, bound)) / (variance + bound * bound)
    return share * math.log1p(bound * shift / variance) + (1.0 - share) * math.log(max(1.0 - shift / bound, 1e-12))


@lean
def _wander(
    sums: Floats, column: int, first: int, last: int, length: int, block: int, variance: float, doubt: float
) -> float:
    """By how much the mean of `length` blocks varied from `first` to `last`, beyond that of independent steps.

    `variance` is that of one step, and `doubt` scales the allowance for having few stretches to go by.
    """
    length = max(min(length, (last - first) // 6), 1)
    mean = (sums[last, column] - sums[first, column]) / (last - first)
    total, count = 0.0, 0
    for stop in range(last, first + length - 1, -((length + 1) // 2)):
        total += (sums[stop, column] - sums[stop - length, column] - length * mean) ** 2
        count += 1
    steps = length * block
    return max(total / count / steps - variance * (1.0 + doubt / math.sqrt(count)), 0.0) / steps


@lean
def jump(values: Floats, sums: Floats, fit: Floats, split: int, block: int) -> float:
    """The nats by which the first steps from block `split` lie outside the range of those before.

    To the filter of a smooth series, a jump is one outlier. This test finds it.
    """
    earlier = split - JUMP_STEPS // block  # a jump that came just before the split must not widen the range
    count = earlier * block
    if count < _JUMP_AFTER:
        return 0.0
    mean = sums[earlier, VALUE] / count
    variance = max(sums[earlier, SQUARE] / count - mean * mean, 0.0) + fit[GAIN] ** -2
    low, high = math.inf, -math.inf
    for value in values[split * block : split * block + JUMP_STEPS]:
        low, high = min(low, value), max(high, value)
    gap = max(low - fit[CENTRE] - mean, fit[CENTRE] + mean - high, 0.0)
    if gap * gap < variance:
        return 0.0
    wander = _wander(sums, VALUE, 0, earlier, JUMP_STEPS // block, block, 0.0, 0.0)
    return float(min(gap * gap / max(3.5 * wander, variance / 2.5), 50.0))

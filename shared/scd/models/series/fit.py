"""Fits every channel of a series: a baseline, and an autoregression of what the baseline leaves.

The baseline is a line; or, for a channel that wanders, the mean of its latest readings. Gaps are closed up first, so
that a reading follows the channel's last.
"""

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers, Records, record
from scd.models.series.robust import Ranks, count, deviation, lagged, mean, running_totals

ORDER = 4
BASELINES = ((1, 1), (16, 1), (16, 4))
"""How many earlier readings a wandering channel's baseline may average, and how many steps apart."""
LEAP_LAGS = (12, 24)
BINS = 24

UNKNOWN, NUMBERS, TEXT = range(3)
"""The sorts of channel. The first has had too few readings for a fit."""

CHANNEL = record(
    ("sort", "i8"),
    ("count", "i8"),  # of its readings
    ("level", "f8"),  # of the line, at `step`
    ("step", "f8"),
    ("slope", "f8"),
    ("horizon", "f8"),  # steps after `step` at which a slope that is in doubt is no longer applied
    ("low", "f8"),  # the range of distances from the line
    ("high", "f8"),
    ("margin", "f8"),  # by which a far reading lies outside it
    ("outer", "f8"),  # the median distance, or 0 if the innovations show how wide it swings
    ("leap", "f8"),  # a distance that is far from the readings of LEAP_LAGS steps ago
    ("rarity", "f8", BINS + 2),  # minus the log of the share of readings in each part of the range, and on either side
    ("averaged", "i8"),  # one of BASELINES, or zeros
    ("stride", "i8"),
    ("order", "i8"),
    ("weights", "f8", ORDER),
    ("offset", "f8"),  # of the innovations
    ("noise", "f8"),
    ("log_noise", "f8"),
    ("rare", "f8"),  # the rarity that a tenth of the readings pass
    ("log_read", "f8"),  # the chances that a reading is there, and that it is missing
    ("log_unread", "f8"),
    ("partner", "i8"),  # the channel whose innovations are most like its own
    ("correlation", "f8"),
    ("memory", "f8"),  # steps that count as one, about the line
    ("smoothness", "f8"),  # and with it
    ("skew", "f8"),
    ("leaning", "f8"),  # how far a young line may be from the trend that it hints at
    ("creep", "f8"),  # how far that trend goes in the fit's steps, if the baseline leaves it out
)

_TINY = 1e-300
_FEWEST = 8  # readings of a channel that has more gaps than readings
_YOUNG = 150  # steps
_SMOOTHEST = 0.92  # correlation of neighbouring readings. Higher would leave a smooth young context blind

# Trend, in standard errors of the slope
_HINTED_TREND, _LIKELY_TREND, _SURE_TREND = 1.5, 3.2, 5.0
_MOST_LEANING = 3.0
_SAME_TREND, _KIN_TREND = 2.5, 300  # the second is the readings until which the slope before is taken over
_FEW = 15  # readings, with which a standard error is itself in doubt. Fewer make no line

# Wandering
_BLOCKS = 12
_WANDERING = 0.3  # the share of the variance that the means of so many blocks keep
_BY_CHANCE = 2.5  # and what noise keeps besides, times a block's length
_FEWEST_SWINGS = 12  # independent readings in a channel that stays put: about where a unit root is rejected
_CYCLING = 0.1  # of the variance. Blocks that keep less hold whole cycles, however smooth these are
_SURE = 2.3  # standard errors of a correlation
_SETTLED = 2048  # steps, after which a channel that was taken to drift may prove to have come to rest
_NOISY = 4.0  # steps that count as one. A smoother channel's local level may be the turn of a slow cycle
_LOCAL = BASELINES[1][0]  # readings whose mean is a local level
_FEWEST_FORECASTS = 6 * _LOCAL  # by which it is judged. With fewer, a step that has not shown yet would pass for one

# Far readings
_FAR = 3.0  # deviations
_MARGIN, _WANDERING_MARGIN = 0.5, 1.25  # of the range
_LEAP = 2.5  # times the largest so far

# Noise
_RESOLUTION = 2e-3  # of the spread. Without it, a noiseless signal's rounding errors would be watched as data
_PRECISION = 1e-13  # of the level
_UNSEEN_SWING = 0.6  # noise over spread, below which innovations say little of how wide a channel swings
_KIN_STEPS = 8  # what the noise of the context before is worth
_KIN_NOISE = 3.0  # times a context's own, at most
_LAG_COST, _YOUNG_LAG_COST = 2.0, 100.0  # beyond BIC's; the second is shared among the readings
_READINGS_A_LAG = 4  # at least. So many weights would fit nearly as few readings exactly

_SKEW_CLIP = 8.0  # spreads. A few wild readings are no skew

_RARE = 0.1
_SMOOTHING = 7.0  # bins, for a single reading
_RAREST = 1e-3

# A partner
_LEAST_SHARED, _SHARED_BY_CHANCE = 0.1, 25.0  # of the variance; the second is shared among the readings
_MOST_ALIKE = 0.995
CLIP = 3.0
"""Of innovations, in units of noise."""


def fit_channels(values: Floats, steps: Floats, kin: Records | None, drifts: Integers) -> Records:
    """`values` has a row for each channel. The more surely one `drifts`, the closer its baseline follows it."""
    channels, ranks = np.zeros(len(values), CHANNEL), Ranks.of(values)
    channels["sort"] = np.where(ranks.counts >= min(_FEWEST, len(steps) // 2 + 1), NUMBERS, UNKNOWN)
    order = np.argsort(values == values, axis=1, kind="stable")  # the gaps first
    values, unbroken = np.take_along_axis(values, order, axis=1), _unbroken(steps, order)
    median, (low, high) = ranks.quantile(0.5), ranks.range()
    reach = (high - low) / 2
    left = np.clip(values - median[:, None], (low - reach - median)[:, None], (high + reach - median)[:, None])
    channels["smoothness"] = smoothness(left)
    if kin is not None:
        channels["smoothness"] = np.maximum(channels["smoothness"], kin["smoothness"] * (ranks.counts < _YOUNG))
    left, wanders = _detrend(left, steps[order], unbroken, channels, kin, drifts > 0)
    ranks = Ranks.of(left)
    middle, (low, high) = ranks.quantile(0.5), ranks.range()
    left -= middle[:, None]
    floor = np.maximum(_PRECISION * np.abs(median), _TINY**0.5)
    spread = np.maximum(deviation(left), floor)
    centred = np.clip(left / spread[:, None], -_SKEW_CLIP, _SKEW_CLIP)
    centred -= mean(centred)[:, None]
    channels["skew"] = mean(centred * centred * centred) / (mean(centred * centred) + _TINY**0.5) ** 1.5
    channels["level"], channels["low"], channels["high"] = median + middle, low - middle - floor, high - middle + floor

    steady = left.copy()
    if wanders.any():
        steady[wanders], averaged, stride = _unwander(left[wanders], unbroken[wanders], drifts[wanders])
        channels["averaged"][wanders], channels["stride"][wanders] = averaged, stride
        leaps = Ranks.of(np.abs(left - lagged(left, LEAP_LAGS[-1], unbroken)))
        channels["leap"] = np.where(leaps.counts > LEAP_LAGS[-1], _LEAP * leaps.range()[1] + _FAR * floor, np.inf)
    innovations = _autoregress(steady / spread[:, None], unbroken, channels) * spread[:, None]
    channels["offset"] = Ranks.of(innovations).quantile(0.5)
    innovations -= channels["offset"][:, None]
    noise = deviation(innovations)
    if kin is not None:
        share = _KIN_STEPS / (_KIN_STEPS + ranks.counts) * (kin["sort"] == NUMBERS)
        noise = np.sqrt((1 - share) * noise**2 + share * np.minimum(kin["noise"], _KIN_NOISE * noise) ** 2)
    channels["noise"] = noise = np.maximum(noise, np.maximum(_RESOLUTION * spread, floor))
    channels["outer"] = Ranks.of(np.abs(left)).quantile(0.5) * (noise < _UNSEEN_SWING * spread)
    margin = (high - low) * np.where(wanders, _WANDERING_MARGIN, _MARGIN)
    channels["margin"] = np.maximum(margin, _FAR * np.maximum(spread, noise)) + channels["creep"] / 2

    channels["log_noise"] = np.log(noise)
    _tally(left, ranks.counts, channels)
    if len(values) > 1:
        np.put_along_axis(innovations, order, np.clip(innovations / noise[:, None], -CLIP, CLIP), axis=1)
        _pair(innovations, channels)
    return channels


def _unbroken(steps: Floats, order: Integers) -> Integers:
    """How many of a channel's readings came before each, with no step of another context between."""
    runs, places = np.cumsum(np.diff(steps, prepend=0) != 1)[order], np.arange(len(steps))
    return np.asarray(places - np.maximum.accumulate(places * (np.diff(runs, prepend=-1) != 0), axis=1))


def smoothness(values: Floats) -> Floats:
    """How many of each row's steps count as one, by how alike neighbours surely are."""
    centred = values - mean(values)[:, None]
    alike = mean(centred[:, 1:] * centred[:, :-1]) / (mean(centred**2) + _TINY)
    return _memory(np.clip(alike - np.maximum(count(values), 1) ** -0.5, 0, _SMOOTHEST))


def _memory(alike: Floats) -> Floats:
    """How many steps of an AR(1) count as one."""
    return (1 + alike) / (1 - alike)


def _detrend(
    values: Floats, steps: Floats, unbroken: Integers, channels: Records, kin: Records | None, drifts: NDArray[np.bool_]
) -> tuple[Floats, NDArray[np.bool_]]:
    """What each channel's slope leaves, and whether that wanders."""
    counts, middle, last = count(values).astype(float) + 1e-9, steps[0].mean(), steps.max()
    times = np.where(values == values, steps - middle, np.nan)
    centred_times, centred = times - mean(times)[:, None], values - mean(values)[:, None]
    span = mean(centred_times**2) + 1e-9
    slope = mean(centred_times * centred) / span
    left = centred - slope[:, None] * centred_times
    variance = mean(left * left) + _TINY
    channels["memory"], wanders = _persistence(left, variance, counts)
    per_error = np.sqrt(counts * span / channels["memory"]) / np.sqrt(variance)
    certainty = np.abs(slope) * per_error
    goes_on = kin is not None and (kin["averaged"] > 0) & (certainty > _SURE_TREND)  # and will turn again
    wanders = wanders | (drifts & ((steps.shape[1] < _SETTLED) | goes_on))
    if (asked := (channels["smoothness"] < _NOISY) & ~wanders & (counts > _FEWEST_FORECASTS)).any():
        wanders[asked] = _has_local_level(centred[asked], left[asked], variance[asked], unbroken[asked])

    # A young context has to act on a slope sooner, since it looks further ahead for its age.
    needed = _LIKELY_TREND + counts / _YOUNG + _FEW / counts
    leans = (certainty > _HINTED_TREND) & (counts < _YOUNG)
    channels["leaning"] = np.where(leans, np.minimum(certainty, _MOST_LEANING) ** 2, 0)
    as_before = 0 if kin is None else np.where(np.abs(slope - kin["slope"]) * per_error < _SAME_TREND, kin["slope"], 0)
    as_before *= counts < _KIN_TREND
    creep = np.abs(slope) * steps.shape[1]
    is_trend = (certainty > np.minimum(_SURE_TREND, needed)) & (counts >= _FEW)
    slope = np.where(wanders, 0, np.where(is_trend, slope, as_before))
    channels["creep"] = creep * (leans & ~wanders & (slope == 0))
    channels["slope"], channels["step"] = slope, middle
    channels["horizon"] = np.where(certainty > _SURE_TREND, np.inf, last - middle + 2 * steps.shape[1])
    return values - slope[:, None] * times, wanders


def _persistence(centred: Floats, variance: Floats, counts: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """How many steps count as one, by neighbours or by the means of blocks; and whether so many that it wanders."""
    block = np.maximum(1, counts.astype(int) // _BLOCKS)
    ages = block[:, None] * np.arange(2 * _BLOCKS)
    totals = running_totals(centred[:, ::-1])
    edges = np.where(ages < counts[:, None], np.take_along_axis(totals, np.minimum(ages, centred.shape[1]), 1), np.nan)
    kept = mean((np.diff(edges) / block[:, None]) ** 2) / variance
    alike = np.clip(mean(centred[:, 1:] * centred[:, :-1]) / variance, 0, 0.99)
    memory = np.maximum(_memory(alike), (kept * block - 1) / (1 - np.minimum(kept, 0.9)))
    is_slow = (kept > _WANDERING + _BY_CHANCE / block) | ((memory > counts / _FEWEST_SWINGS) & (kept > _CYCLING))
    return memory, is_slow & (alike * alike * counts > _SURE**2)


def _has_local_level(centred: Floats, left: Floats, variance: Floats, unbroken: Integers) -> NDArray[np.bool_]:
    """Whether the mean of the latest readings predicts better than an autoregression of what a line has `left`.

    Noise can hide a wandering level from `_persistence`, which goes by its share of the variance.
    """
    centred, left = np.array([centred, left]) / np.sqrt(variance)[:, None]
    totals = running_totals(centred)[:, :-1]
    errors = centred - (totals - lagged(totals, _LOCAL, unbroken)) / _LOCAL
    forecasts = np.count_nonzero(is_forecast := errors == errors, axis=1)
    local = mean(errors**2) * (1 - ORDER / np.maximum(forecasts, 1))  # for the weights that the other has fitted
    found = (forecasts >= _FEWEST_FORECASTS) & (local < 1)
    if found.any():
        innovations = _autoregress(left[found], unbroken[found], np.zeros(found.sum(), CHANNEL))
        found[found] = local[found] < mean(np.where(is_forecast[found], innovations, np.nan) ** 2)
    return np.asarray(found)


def _unwander(values: Floats, unbroken: Integers, drifts: Integers) -> tuple[Floats, Floats, Floats]:
    """What the baseline that follows each channel best leaves, and that baseline."""
    left = []
    for averaged, stride in BASELINES:
        earlier = np.array([lagged(values, 1 + stride * which, unbroken) for which in range(averaged)])
        counts = np.add.reduce(is_read := earlier == earlier, axis=0, dtype=np.int8)
        left.append(values - np.add.reduce(earlier, axis=0, where=is_read) / np.where(counts, counts, np.nan))
    # As if the channel had turned round: a baseline that lags far behind would make a change of each turn.
    errors = np.array([mean(np.abs(part + mean(part)[:, None])) for part in left])
    errors[1:][np.arange(1, len(BASELINES))[:, None] + drifts >= len(BASELINES)] = np.inf
    best = errors.argmin(axis=0)
    return np.array(left)[best, np.arange(len(values))], *np.array(BASELINES)[best].T


def _autoregress(values: Floats, unbroken: Integers, channels: Records) -> Floats:
    """Least squares, of the order that BIC picks. Returns the innovations."""
    design = np.stack([lagged(values, lag, unbroken) for lag in (*range(1, ORDER + 1), 0)], axis=1)
    whole = ~np.isnan(design.sum(axis=1))
    counts, known = whole.sum(axis=1) + 1.0, np.where(whole[:, None], design - mean(values)[:, None, None], 0)
    products = known @ known.transpose(0, 2, 1)
    products += (1e-9 * products.max(axis=(1, 2), keepdims=True) + 1e-30) * np.eye(ORDER + 1)
    # The Cholesky factor's last row says how much each further lag explains.
    explained = np.linalg.cholesky(products)[:, -1] ** 2
    unexplained = explained[:, ::-1].cumsum(axis=1)[:, ::-1]
    lag_cost = np.log(counts) + _LAG_COST + _YOUNG_LAG_COST / counts
    costs = counts[:, None] * np.log(unexplained) + np.arange(ORDER + 1) * lag_cost[:, None]
    costs[counts[:, None] <= _READINGS_A_LAG * np.arange(ORDER + 1)] = np.inf
    channels["order"] = orders = costs.argmin(axis=1)
    used = np.arange(ORDER) < orders[:, None]
    system = np.where(used[:, None] & used[:, :, None], products[:, :-1, :-1], np.eye(ORDER))
    channels["weights"] = weights = np.linalg.solve(system, (products[:, :-1, -1] * used)[..., None])[..., 0]
    return np.asarray(values - (weights[:, :, None] * np.where(used[:, :, None], design[:, :-1], 0)).sum(axis=1))


def _tally(values: Floats, counts: Integers, channels: Records) -> None:
    """Fill in the rarities, from a histogram that is smoothed the more, the fewer readings it has."""
    places = (values - channels["low"][:, None]) / ((channels["high"] - channels["low"]) / BINS)[:, None]
    bins = np.fmin((places + 1).clip(0, BINS + 1), BINS + 2).astype(int)  # the last is for gaps
    bins += (BINS + 3) * np.arange(len(places))[:, None]
    tallies = np.bincount(bins.ravel(), minlength=(BINS + 3) * len(places)).reshape(len(places), -1)[:, :-1]
    apart = np.subtract.outer(np.arange(BINS + 2), np.arange(BINS + 2))
    smoothing = np.exp(-0.5 * (apart * places.shape[1] ** 0.3 / _SMOOTHING) ** 2)
    smoothed = tallies @ (smoothing / smoothing.sum(axis=1, keepdims=True))
    shares = (smoothed + 0.5) / (counts[:, None] + 0.5 * (BINS + 2)) + _RAREST
    channels["rarity"] = -np.log(shares)
    rarest = np.sort(shares, axis=1)
    channels["rare"] = -np.log(rarest[np.arange(len(values)), (rarest.cumsum(axis=1) > _RARE).argmax(axis=1)])


def _pair(innovations: Floats, channels: Records) -> None:
    is_read = (innovations == innovations).astype(float)
    innovations, shared = np.where(is_read, innovations, 0), is_read @ is_read.T
    sizes = np.sqrt(innovations**2 @ is_read.T) + 1e-9  # over the steps that the other has too
    correlations = innovations @ innovations.T / (sizes * sizes.T)
    correlations[correlations**2 <= _LEAST_SHARED + _SHARED_BY_CHANCE / np.maximum(shared, 1)] = 0
    np.fill_diagonal(correlations, 0)
    channels["partner"] = partners = np.abs(correlations).argmax(axis=1)
    strongest = correlations[np.arange(len(channels)), partners]
    channels["correlation"] = strongest.clip(-_MOST_ALIKE, _MOST_ALIKE)

"""Finds what repeats with the day or the week in arrays by day, slot and column.

Each day is split into Haar's bands: the means of ever shorter stretches, each less that of the stretch around it. A
coefficient is kept if most days agree on it, by more than days differ in its band. So a sharp edge stays sharp, noise
is left out, and one odd day or a drift teaches nothing. What the days leave is then searched weekday by weekday.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers
from scd.models.series.robust import Ranks, median

WEEK = 7
_LEAST_SHARE = 0.05  # of a column's variance, that a cycle has to explain
_SURE = 2.0  # standard errors beyond the largest that chance gives in a band
_FEW = 6.0  # differences, from which a band's noise is so unsure that the bar doubles
_SLIPPING = 2.2  # times the variance of differences. A slipping wave has 4, and a wandering cycle 2 at most
_ODD = 3.0  # deviations, at which a day's coefficient is clipped
_MEDIAN_DIFFERENCE = 0.954  # of two standard normal numbers


class Cycles(NamedTuple):
    expected: Floats
    """For each of the days, learned without it; then for any other day, by its number modulo 7."""
    found: NDArray[np.bool_]
    """By column."""


def cycles_in(cells: Floats, days: Integers) -> Cycles:
    """`cells` has no gaps."""
    expected, flat = np.zeros((len(days) + WEEK, *cells.shape[1:])), without_trend(cells, days)
    flat -= _weeks_level(flat.mean(axis=1), days)[:, None]
    if len(hinted := np.flatnonzero(_hints_at_cycle(flat, days))):
        expected[..., hinted] = _daily_and_weekly(flat[..., hinted], days)
        sizes = (flat**2).sum(axis=1)
        explained = (sizes - ((flat - expected[: len(days)]) ** 2).sum(axis=1)).mean(axis=0)
        expected *= explained > _LEAST_SHARE * median(sizes)
    return Cycles(expected, np.asarray(expected.any(axis=(0, 1))))


def filled(cells: Floats) -> Floats:
    """With lines across the gaps, and without wild values."""
    columns = cells.reshape(-1, cells.shape[2]).T.copy()
    low, high = Ranks.of(columns).range()
    columns = columns.clip((1.5 * low - 0.5 * high)[:, None], (1.5 * high - 0.5 * low)[:, None])
    for column, gaps in zip(columns, np.isnan(columns), strict=True):
        if gaps.any():
            column[gaps] = 0 if gaps.all() else np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), column[~gaps])
    return columns.T.reshape(cells.shape)


def rise_a_day(levels: Floats, days: Integers) -> Floats:
    """The lesser of two: a weekly cycle can pass for a rise from day to day, and one step for one from week to week."""
    daily, (earlier, later) = median(np.diff(levels, axis=0) / np.diff(days)[:, None]), _pairs(days, WEEK)
    if len(earlier) < WEEK // 2:
        return daily
    weekly = median(levels[later] - levels[earlier]) / WEEK
    return np.asarray(weekly.clip(np.minimum(daily, 0), np.maximum(daily, 0)))


def without_trend(cells: Floats, days: Integers) -> Floats:
    times = (days - days[0])[:, None] + np.arange(cells.shape[1]) / cells.shape[1]
    return np.asarray(cells - times[..., None] * rise_a_day(cells.mean(axis=1), days))


def _pairs(days: Integers, apart: int) -> tuple[Integers, Integers]:
    earlier, later = np.nonzero(days[:, None] + apart == days)
    return earlier, later


def _weeks_level(levels: Floats, days: Integers) -> Floats:
    """For each day, the median of the seven around it."""
    firsts = np.maximum(np.minimum(np.arange(len(days)) - WEEK // 2, len(days) - WEEK), 0)
    return median(levels[firsts + np.arange(min(WEEK, len(days)))[:, None]])


def _hints_at_cycle(cells: Floats, days: Integers) -> NDArray[np.bool_]:
    """A quick look, which spares most columns the search: whether days are like the next, or the next week's."""
    hinted, sizes = np.zeros(cells.shape[2], bool), np.einsum("dsc,dsc->dc", cells, cells)
    for earlier, later in (_pairs(days, 1), _pairs(days, WEEK)):
        products = np.einsum("dsc,dsc->dc", cells[earlier], cells[later])
        alike = 2 * products > (_LEAST_SHARE + cells.shape[1] ** -0.5) * (sizes[earlier] + sizes[later])
        hinted |= 2 * alike.sum(axis=0) > len(earlier)
        hinted |= products.sum(axis=0) > _LEAST_SHARE * (1 + _FEW / len(days)) * sizes.sum(axis=0) * (len(earlier) > 0)
    return np.asarray(hinted & sizes.any(axis=0))


def _daily_and_weekly(cells: Floats, days: Integers) -> Floats:
    count, weekdays = len(days), days % WEEK
    expected, within_day = np.zeros((count + WEEK, *cells.shape[1:])), cells - cells.mean(axis=1, keepdims=True)
    bands = _bands(within_day)
    daily = _agreed(within_day, bands, _noises(bands, np.arange(count - 1), np.arange(1, count)))
    daily *= _keeps_time(within_day, days, 1)
    expected[:count], expected[count:] = daily[:-1], daily[-1]
    left = cells - expected[:count]
    bands, (earlier, later) = _bands(left), _pairs(days, WEEK)
    noises = _noises(bands, earlier, later) if len(earlier) else []
    weekly, odd_days = np.zeros_like(expected), 0
    for weekday in range(WEEK if noises else 0):
        if len(own := np.flatnonzero(weekdays == weekday)) > 1:
            weekly[[*own, count + weekday]] = _agreed(left[own], [band[own] for band in bands], noises)
            odd_days += weekly[count + weekday].any(axis=0)
    # Until a third week shows whether it slips, a cycle is the week's only if a few days alone are odd.
    is_weekly = _keeps_time(cells, days, WEEK) if days[-1] - days[0] >= 2 * WEEK else odd_days <= WEEK // 2
    return np.asarray(expected + weekly * is_weekly)


def _keeps_time(cells: Floats, days: Integers, period: int) -> NDArray[np.bool_]:
    """A wave of another period may nearly fit this one. But it slips: twice as far in two periods as in one."""
    pairs = [_pairs(days, apart) for apart in (period, 2 * period)]
    if not all(len(earlier) for earlier, _ in pairs):
        return np.ones(cells.shape[2], bool)
    near, far = (np.quantile(np.var(cells[later] - cells[earlier], axis=1), 0.25, axis=0) for earlier, later in pairs)
    return np.asarray(far <= _SLIPPING * near)


def _bands(cells: Floats) -> list[Floats]:
    """The coarsest first, which is the day's mean."""
    bands, slots = list[Floats](), cells.shape[1]
    around = np.zeros_like(cells[:, :1])
    for level in range((slots - 1).bit_length(), -1, -1):
        starts = np.arange(0, slots, 1 << level)
        means = np.add.reduceat(cells, starts, axis=1) / np.diff(starts, append=slots)[:, None]
        bands.append(means - around.repeat(2, axis=1)[:, : len(starts)])
        around = means
    return bands


def _noises(bands: list[Floats], earlier: Integers, later: Integers) -> list[Floats]:
    """By how much like days differ in each coefficient, as some hours are noisier, or else in its whole band."""
    noises = []
    for band in bands:
        sizes = np.abs(band[later] - band[earlier])
        pooled = median(sizes.reshape(-1, band.shape[2])) * (1 + _FEW / (len(sizes) * band.shape[1]))
        noises.append(np.maximum(pooled, median(sizes)) / _MEDIAN_DIFFERENCE)
    return noises


def _agreed(cells: Floats, bands: list[Floats], noises: list[Floats]) -> Floats:
    """What like days have in common: for each of them without itself, and then for all."""
    count, common = len(cells), np.zeros((len(cells) + 1, 1, cells.shape[2]))
    for band, noise in zip(bands, noises, strict=True):
        ordered = np.sort(band, axis=0)
        low, high = ordered[(count - 1) // 2], ordered[count // 2]
        bar = (_SURE + np.sqrt(2 * np.log(WEEK * band.shape[1]))) * noise / np.sqrt(count)
        clipped = band.clip(low - _ODD * noise, high + _ODD * noise) * ((low > bar) | (high < -bar))
        total = clipped.sum(axis=0, keepdims=True)
        means = np.concatenate([(total - clipped) / (count - 1), total / count])
        common = common.repeat(2, axis=1)[:, : band.shape[1]] + means
    helps = ((cells - common[:-1]) ** 2).sum(axis=1) < (1 - _LEAST_SHARE) * (cells**2).sum(axis=1)
    return np.asarray(common * (2 * helps.sum(axis=0) > count))

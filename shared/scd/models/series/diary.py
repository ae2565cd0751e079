"""A stream's latest four weeks, five minutes at a time, whatever their contexts. The calendar is learned from it."""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers
from scd.jit import direct, inlined, lean
from scd.saving.snapshot import kept

DAY, DAYS, SLOTS = 86_400, 28, 288
_TOTAL, _COUNT, _LAST = range(3)
_EARLY = 30  # seconds by which slots start before the round time, around which a logger's clock jitters
_SLOT_WIDTHS = (1, 2, 3, 6, 12, 24, 48, 96, SLOTS)
_FILLED = 0.8  # of the slots, which are widened until so many have a step
_FEWEST_DAYS = 3
_LAPSED = 256  # steps in a row without a time, after which the stream has none
_TODAY, _TIMED, _UNTIMED, _TIMED_AT_DAWN, _STEPS_A_DAY = range(5)


class Pages(NamedTuple):
    """The whole days of a diary. The last three are by day, slot and channel, with NaN where nothing was read."""

    days: Integers
    """Counted from 1970."""
    hours: Floats
    """The usual second of the day of each slot's steps."""
    means: Floats
    lasts: Floats
    gaps: Floats
    """Their share."""


@kept
class Diary:
    def __init__(self, channels: int) -> None:
        self._channels = channels
        self.cells = np.zeros((0, SLOTS, channels + 1, 3))
        """By day, slot and channel: the total, count and last of the readings. The last channel is the time of day."""
        self.days = np.zeros(DAYS + 1, np.int64)
        """Which day each page holds."""
        self.cursor = np.zeros(5, np.int64)

    @property
    def today(self) -> int:
        return int(self.cursor[_TODAY])

    @property
    def timed(self) -> int:
        """How many steps had a time."""
        return int(self.cursor[_TIMED])

    @property
    def steps_a_day(self) -> int:
        return int(max(self.cursor[_STEPS_A_DAY], self.cursor[_TIMED] - self.cursor[_TIMED_AT_DAWN]))

    @property
    def has_lapsed(self) -> bool:
        return bool(self.cursor[_UNTIMED] >= _LAPSED)

    def note(self, rows: Floats, column: int, start: int, stop: int) -> None:
        """The first channel is in `column`, and the clock follows the last."""
        if (start := direct(_note)(self.cells, self.days, self.cursor, rows, column, start, stop)) < stop:
            self.cells = np.zeros((DAYS + 1, *self.cells.shape[1:]))
            self.note(rows, column, start, stop)

    def pages(self) -> Pages | None:
        if not self.timed or self.has_lapsed:
            return None
        visited = np.count_nonzero(self.cells[:, :, -1, _COUNT], axis=1)
        over = np.flatnonzero((self.days < self.today) & (self.days >= self.today - DAYS) & (visited > 0))
        whole = over[2 * visited[over] > np.median(visited[over])] if len(over) else over
        if len(whole) < _FEWEST_DAYS:
            return None
        whole = whole[self.days[whole].argsort()]
        visits = self.cells[whole, :, -1, _COUNT]
        used = np.flatnonzero(visits.any(axis=0))
        for width in _SLOT_WIDTHS:
            starts = np.flatnonzero(np.diff(used // width, prepend=-1))
            if np.mean(np.add.reduceat(visits[:, used], starts, axis=1) > 0) >= _FILLED:
                break
        cells = self.cells[whole[:, None], used]
        totals, counts, lasts = cells[..., _TOTAL], cells[..., _COUNT], cells[..., :-1, _LAST][:, starts]
        lasts[counts[:, starts, :-1] == 0] = np.nan
        if width > 1:
            totals, counts = (np.add.reduceat(part, starts, axis=1) for part in (totals, counts))
        hours = totals[..., -1].sum(axis=0) / counts[..., -1].sum(axis=0)
        with np.errstate(invalid="ignore"):
            means, read = totals[..., :-1] / counts[..., :-1], counts[..., :-1] / counts[..., -1:]
        return Pages(self.days[whole], hours, means, lasts, 1 - read)


@inlined
def day_and_second(clock: float) -> tuple[int, float]:
    day = math.floor((clock + _EARLY) / DAY)
    return day, clock + _EARLY - day * DAY


@inlined
def slot_of(second: float) -> int:
    return min(int(second * (SLOTS / DAY)), SLOTS - 1)


@lean
def _note(cells: Floats, days: Integers, cursor: Integers, rows: Floats, column: int, start: int, stop: int) -> int:
    """Returns the first row that it has no room for."""
    channels = cells.shape[2] - 1
    for row in range(start, stop):
        clock = rows[row, column + channels]
        if math.isnan(clock):
            cursor[_UNTIMED] += 1
            continue
        if not len(cells):
            return row
        day, second = day_and_second(clock)
        if day != cursor[_TODAY]:
            cursor[_STEPS_A_DAY], cursor[_TIMED_AT_DAWN] = cursor[_TIMED] - cursor[_TIMED_AT_DAWN], cursor[_TIMED]
        cursor[_TODAY], cursor[_TIMED], cursor[_UNTIMED] = day, cursor[_TIMED] + 1, 0
        page = day % len(days)
        if days[page] != day:
            days[page] = day
            for slot in range(SLOTS):
                for channel in range((channels + 1) * (cells[page, slot, channels, _COUNT] > 0)):
                    cells[page, slot, channel, _TOTAL] = cells[page, slot, channel, _COUNT] = 0
        cell = cells[page, slot_of(second)]
        for channel in range(channels + 1):
            reading = rows[row, column + channel] if channel < channels else second
            if reading == reading:
                cell[channel, _TOTAL] += reading
                cell[channel, _COUNT] += 1
                cell[channel, _LAST] = reading
    return stop

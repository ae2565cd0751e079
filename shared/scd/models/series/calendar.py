"""What each channel does at each hour of the week. Contexts are fitted to what that leaves of the readings."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers, Records, record
from scd.evidence.log import DATA
from scd.jit import direct, lean
from scd.models.series.cycles import WEEK, cycles_in, filled, rise_a_day
from scd.models.series.diary import DAY, DAYS, SLOTS, Pages, day_and_second, slot_of
from scd.models.series.robust import Ranks, deviation, median
from scd.saving.snapshot import kept

EXCUSED = math.inf
"""In place of a reading that says nothing at its hour. It is no gap either."""
_AS_USUAL = -2.0  # in place of the code of the text that belongs to the hour
_COMMON_TEXTS = 4
_EDGE = 5.0  # usual moves from slot to slot. So sharp an edge may come a little early or late
_QUIETEST = 0.1  # of a channel's mean spread
_STEADY = 4.0  # spreads that a channel may drift in the diary's days, and still be scaled about one centre

_HOUR = record(
    ("expected", "f8"),  # the distance from the centre, or the usual code
    ("scale", "f4"),
    ("rests", "?"),  # whether it usually has a gap, or its resting value
    ("is_edge", "?"),
)
_COLUMN = record(("channel", "i8"), ("is_text", "?"), ("resting", "f8"), ("centre", "f8"))


@kept
class Calendar(NamedTuple):
    columns: Records
    """The channels that follow it."""
    table: Records
    """By page, slot and column. Each day that it was learned from has a page, and then each weekday has one."""
    first_day: int
    pages: Integers
    """Of the days from the first on."""
    hours: Floats
    slots: Integers
    """The nearest to each of the diary's."""

    def adjust(self, rows: Floats, *, scaled: bool = True) -> Floats:
        """A copy of a series' rows, which end with the clock, without what repeats."""
        adjusted = rows.copy()
        direct(_adjust)(*self, adjusted, scaled)
        return adjusted

    def about(self, rows: Floats) -> "Calendar":
        """Centred on a context's rows."""
        readings, columns = self.adjust(rows, scaled=False)[:, DATA + self.columns["channel"]], self.columns.copy()
        columns["centre"] = Ranks.of(np.where(readings == EXCUSED, np.nan, readings).T).quantile(0.5)
        return self._replace(columns=columns)


def calendar_of(pages: Pages, texts: Collection[int]) -> Calendar | None:
    """None if nothing repeats."""
    days, (_, slots, width) = pages.days, pages.means.shape
    table, columns = np.zeros((len(days) + WEEK, slots, width), _HOUR), np.zeros(width, _COLUMN)
    columns["channel"], columns["resting"], table["scale"] = np.arange(width), np.nan, 1
    found = np.zeros(width, bool)
    if numbers := [channel for channel in range(width) if channel not in texts]:
        found[numbers] = _learn_numbers(filled(pages.means[..., numbers]), days, table, numbers)
        columns["resting"][numbers] = [_commonest(pages.lasts[..., channel], 1)[0] for channel in numbers]
    for channel in texts:
        if (usual := _usual_texts(pages.lasts[..., channel], days)) is not None:
            table["expected"][..., channel], columns["is_text"][channel], found[channel] = usual, True, True
    idle = np.where(pages.lasts == columns["resting"], 1, pages.gaps)
    if len(some := np.flatnonzero((idle > 0.5).any(axis=(0, 1)))):
        shares, repeats = _shares(filled(idle[..., some]), days)
        table["rests"][..., some] = rests = (shares > 0.5) & repeats
        found[some] |= rests.any(axis=(0, 1))
    if not found.any():
        return None
    by_day = len(days) + np.arange(days[0], days[-1] + 1) % WEEK
    by_day[days - days[0]] = np.arange(len(days))
    nearest = np.abs((np.arange(SLOTS)[:, None] + 0.5) * DAY / SLOTS - pages.hours).argmin(axis=1)
    nearest[(pages.hours * SLOTS / DAY).astype(int)] = np.arange(slots)
    return Calendar(columns[found], table[..., found].copy(), int(days[0]), by_day, pages.hours, nearest)


def _learn_numbers(cells: Floats, days: Integers, table: Records, channels: list[int]) -> NDArray[np.bool_]:
    """Fill in the levels, edges and scales. Returns which channels have any."""
    expected, found = cycles_in(cells, days)
    if cells.shape[1] == 1:
        table["expected"][..., channels] = expected
        return found
    if found.any():
        moves = deviation(np.diff(cells, axis=1).reshape(-1, len(channels)).T)
        edges = np.pad(np.abs(np.diff(expected, axis=1)) > _EDGE * moves, [(0, 0), (1, 1), (0, 0)])
        table["expected"][..., channels], table["is_edge"][..., channels] = expected, edges[:, 1:] | edges[:, :-1]
    left = cells - expected[: len(days)]
    levels = left.mean(axis=1)
    sizes = np.abs(left - levels[:, None])
    spread = median(sizes.mean(axis=1))
    stays = median(np.abs(np.diff(levels, axis=0))) < spread
    if len(steady := np.flatnonzero(stays & (DAYS * np.abs(rise_a_day(levels, days)) < _STEADY * spread))):
        logs, varies = cycles_in(np.log(sizes[..., steady] / spread[steady] + _QUIETEST), days)
        table["scale"][..., np.array(channels)[steady[varies]]] = np.exp(logs[..., varies])
        found[steady] |= varies
    return found


def _commonest(values: Floats, count: int) -> Floats:
    """NaN for want of values that come more than once a day."""
    found, counts = np.unique(values[values == values], return_counts=True)
    order = np.argsort(-counts, kind="stable")[:count]
    return np.append(found[order][counts[order] > len(values) / WEEK], [np.nan] * count)[:count]


def _shares(indicators: Floats, days: Integers) -> tuple[Floats, NDArray[np.bool_]]:
    expected, found = cycles_in(indicators, days)
    return expected + median((indicators - expected[: len(days)]).mean(axis=1)), found


def _usual_texts(codes: Floats, days: Integers) -> Floats | None:
    common = _commonest(codes, _COMMON_TEXTS)
    shares, _ = _shares(filled(np.where(np.isnan(codes)[..., None], np.nan, codes[..., None] == common)), days)
    usual = shares.argmax(axis=2)
    return common[usual] if usual.min() < usual.max() else None


@lean
def _adjust(
    columns: Records,
    table: Records,
    first_day: int,
    pages: Integers,
    hours: Floats,
    slots: Integers,
    rows: Floats,
    scaled: bool,
) -> None:
    for row in rows:
        if math.isnan(row[-1]):
            for column in columns:
                row[DATA + column.channel] = EXCUSED
            continue
        day, second = day_and_second(row[-1])
        page = table[pages[day - first_day] if 0 <= day - first_day < len(pages) else len(table) - WEEK + day % WEEK]
        slot = slots[slot_of(second)]
        other = min(max(slot + (1 if second > hours[slot] else -1), 0), len(hours) - 1)
        toward = (second - hours[slot]) / (hours[other] - hours[slot]) if other != slot else 0.0
        for index in range(len(columns)):
            column, hour = columns[index], page[slot, index]
            reading = row[DATA + column.channel]
            if hour.is_edge or (hour.rests and (math.isnan(reading) or reading == column.resting)):
                reading = EXCUSED
            elif column.is_text:
                reading = _AS_USUAL if reading == hour.expected else reading
            else:
                reading -= hour.expected + toward * (page[other, index].expected - hour.expected)
                if scaled and hour.scale != 1:
                    reading = column.centre + (reading - column.centre) / hour.scale
            row[DATA + column.channel] = reading

"""Dates and clock times. dateutil reads each different hour once, and Arrow the minutes and seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from scd.arrays import Floats
from scd.steps.times import moment_of
from scd_client.files import names
from scd_client.files.column import Column, as_text, joined

_DAY, _EPOCH = 86_400, datetime(1970, 1, 1)
_UNIX_SECONDS = range(10**9, 4 * 10**9)  # the years 2001 to 2096
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(rf"\d[-/]\d\d?[-/]\d|\d\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d|^\d{{4}}-[01]\d$|\b({_MONTH}).+\d", re.I)
_CLOCK = r"^(?P<hour>.*?\d):(?P<minutes>\d\d)(?::(?P<seconds>\d\d(?:[.,]\d+)?))?(?P<rest>[^:\d].*)?$"
_YEAR_LAST = re.compile(r"(?<![-/.\d])(\d\d?)([-/.])(\d\d?)\2\d\d")


class Clock:
    """Finds a table's times, in one column or in a date and a clock time, and reads them."""

    def __init__(self, day_first: bool | None) -> None:
        self._day_first, self.columns, self.found = day_first, list[int](), list[int]()
        self.doubtful: str | None = None
        """A date that could have its day or its month first, until another shows which."""

    def find(self, candidates: dict[int, Column], label: list[int]) -> None:
        """At the first rows. Of all the columns `found` to hold times, `columns` are those to go by."""
        forms = {place: _form(column) for place, column in candidates.items()}
        ranks = {place: (place not in label, not names.is_about_time(candidates[place].name)) for place in forms}
        self.found = found = sorted(filter(forms.get, forms), key=ranks.__getitem__)
        halves = [next((place for place in found if forms[place] == form), -1) for form in ("date", "clock")]
        self.columns = halves if -1 not in halves and found[0] in halves else found[:1]
        self._form, self._latest = forms[found[0]] if len(self.columns) == 1 else "both", np.zeros(0)

    def read(self, columns: Sequence[Column]) -> Floats:
        """A row of seconds and zone for each row, as in `scd.steps.times`. What is no time is NaN."""
        first = columns[self.columns[0]]
        if self._form == "unix":
            return np.column_stack([first.readable / _unit(first), np.zeros(len(first.rows))])
        texts = (
            joined([columns[place] for place in self.columns], " ").cells if self.columns[1:] else as_text(first.cells)
        )
        with suppress(pa.ArrowInvalid):
            seconds = texts.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6
            return np.column_stack([seconds, np.full(len(seconds), np.nan)])
        hour, minutes, seconds, rest = pc.extract_regex(texts, _CLOCK).flatten()
        on_the_hour = pc.coalesce(pc.binary_join_element_wise(hour, rest, ":00"), texts)
        hours, codes = Column("", "", on_the_hour, first.rows).distinct
        self._settle_day_first(hours)
        moments: Floats = np.array([_moment(text, bool(self._day_first)) for text in hours])[codes]
        for cells, unit in (minutes, 60), (pc.replace_substring(seconds, ",", "."), 1):
            moments[:, 0] += unit * pc.utf8_lpad(cells.fill_null(""), 1, "0").cast(pa.float64()).to_numpy()
        if self._form == "clock":  # which starts again at midnight
            known = ~np.isnan(moments[:, 0])
            unwrapped = np.unwrap(np.concatenate([self._latest, moments[known, 0]]), period=_DAY)
            moments[known, 0], self._latest = unwrapped[len(self._latest) :], unwrapped[-1:]
        return moments

    def _settle_day_first(self, texts: list[str]) -> None:
        for date in filter(None, map(_YEAR_LAST.search, texts)):
            if self._day_first is None and (date[2] == "." or max(int(date[1]), int(date[3])) > 12):
                self._day_first = int(date[3]) <= 12
            self.doubtful = (self.doubtful or date.string.split()[0]) if self._day_first is None else None


def _form(column: Column) -> str | None:
    if names.is_about_time(column.name) and _unit(column):
        return "unix"
    sample = column.sample[:: len(column.sample) // 9 + 1]
    for form, is_dated, is_clocked in ("both", True, True), ("date", True, False), ("clock", False, True):
        texts = [text for text in sample if (bool(_DATE.search(text)), ":" in text) == (is_dated, is_clocked)]
        if 2 * sum(not np.isnan(_moment(text, False)[0]) for text in texts) > len(sample):
            return form
    return None


def _unit(column: Column) -> int:
    """How many of its numbers make a second, if they are Unix times."""
    digits = re.match(r"\d+(?=$|[.,]\d*$)", column.sample[0]) if column.sample else None
    units = (unit for unit in (1, 10**3, 10**6, 10**9) if digits and int(digits[0][:30]) // unit in _UNIX_SECONDS)
    return next(units, 0)


@lru_cache(1024)
def _moment(text: str, day_first: bool) -> tuple[float, float]:
    with suppress(ValueError):
        return moment_of(text)
    with suppress(ValueError, OverflowError):
        text = re.sub(r"(?<=/\d{4}):", " ", text.strip("[]"))  # as web servers write them
        day_first &= bool(_YEAR_LAST.search(text))
        return moment_of(parser.parse(text, default=_EPOCH, dayfirst=day_first, tzinfos=lambda _, zone: zone))
    return np.nan, np.nan

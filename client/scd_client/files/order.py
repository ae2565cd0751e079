"""What the times say of a file's rows: which way they run, and whether they are one stream."""

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats
from scd.errors import ScdError
from scd_client.files.column import Column
from scd_client.files.options import SAMPLE_ROWS

_CLOCK_CHANGE = 3600
_SMALL_SHARE = 1 / 20
"""A step back by less than this share of all the time covered is small."""
_OR_KEEP = "or give --keep-order to take the rows as they stand"


class Order:
    """Counts the steps forward and back within each chunk."""

    def __init__(self) -> None:
        self._counts, self._totals = {1: 0, -1: 0}, {1: 0.0, -1: 0.0}
        self._longest = {1: (0.0, 0), -1: (0.0, 0)}
        self._earliest, self._latest = np.inf, -np.inf

    def add(self, seconds: Floats, rows: NDArray[np.int64]) -> None:
        if len(known := np.flatnonzero(~np.isnan(seconds))) < 2:
            return
        self._earliest, self._latest = min(self._earliest, np.nanmin(seconds)), max(self._latest, np.nanmax(seconds))
        for sign in self._counts:
            steps = np.maximum(sign * np.diff(seconds[known]), 0)
            self._counts[sign] += int(np.count_nonzero(steps))
            self._totals[sign] += float(steps.sum())
            self._longest[sign] = max(self._longest[sign], (steps.max(), rows[known[steps.argmax() + 1]]))

    @property
    def is_reversed(self) -> bool:
        return self._counts[-1] > self._counts[1] and self._totals[-1] > self._totals[1]

    def check(self, title: str) -> None:
        back, small = 1 if self.is_reversed else -1, _SMALL_SHARE * (self._latest - self._earliest)
        count, (longest, row) = self._counts[back], self._longest[back]
        if 3 * count > max(self._counts[-back], SAMPLE_ROWS) and self._totals[back] / count > min(small, _CLOCK_CHANGE):
            raise ScdError(f"the times in {title} are in no order; sort the rows by time, {_OR_KEEP}")
        if count and longest > max(small, _CLOCK_CHANGE):
            cures = "sort the rows by time, give --by COLUMN if they are several streams"
            raise ScdError(f"row {row}: the times in {title} jump against their order; {cures}, {_OR_KEEP}")


def check_one_stream(seconds: Floats, column: Column) -> None:
    """Refuses a column whose values each report at a steady rate of their own, over the same time."""
    values, codes = column.distinct
    grouped = np.argsort(codes, kind="stable")
    own_steps = np.abs(np.diff(seconds[grouped]))[np.diff(codes[grouped]) == 0]
    starts_again = np.nansum(own_steps) > 1.5 * np.ptp(seconds[~np.isnan(seconds)])
    steps = np.abs(np.diff(seconds))
    is_interleaved, is_stacked = not _is_steady(steps), np.count_nonzero(np.diff(codes)) < len(values)
    if 2 * len(own_steps) >= len(codes) and starts_again and _is_steady(own_steps) and (is_interleaved or is_stacked):
        raise ScdError(f"holds a stream for each value of {column.title!r}; give --by {column.title!r}, {_OR_KEEP}")


def _is_steady(steps: Floats) -> bool:
    usual = np.median(np.nan_to_num(steps))
    return bool(np.mean(np.abs(steps - usual) < usual / 4) > 0.8)

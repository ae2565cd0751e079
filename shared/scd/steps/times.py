"""Times of steps. Each is held as Unix seconds, with the seconds by which its zone is ahead of UTC.

A time that names no zone is counted as if it were UTC, has NaN for its zone, and is told back without one.
"""

import math
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput
from scd.steps.columns import NUMBERS, Column, as_numbers, describe, entries_of, is_missing

Floats = NDArray[np.float64]

_EPOCH = datetime(1970, 1, 1)
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2, 9999))
_FORMS = "Unix seconds, ISO 8601 text or a datetime"


def times_in_index(column: Any) -> Any:
    """The index of a pandas frame or series if it holds times, or else None."""
    index = getattr(column, "index", None)
    return index if getattr(getattr(index, "dtype", None), "kind", None) == "M" else None


def time_entries(values: Any) -> Any:
    """A column of times in a form that keeps their zone, which NumPy's type for them has no room for."""
    if getattr(getattr(values, "dtype", None), "time_zone", None):  # Polars
        values = values.to_list()
    elif hasattr(values, "__array__") and (values := np.asanyarray(values)).dtype.kind == "M" and values.ndim == 1:
        return values
    return entries_of("times", values)


def time_columns(entries: list[Any] | Column) -> tuple[Floats, Floats]:
    """Seconds and zones. A missing time is NaN."""
    if isinstance(entries, np.ndarray) and entries.dtype.kind == "M":
        seconds, zones = _seconds_of(entries), np.full(len(entries), np.nan)
    elif type(entries[0]) is not bool and (numbers := as_numbers(entries)) is not None and numbers.ndim == 1:
        seconds, zones = numbers.astype(np.float64), np.zeros(len(entries))
    else:
        seconds, zones = np.array([moment_of(entry, index) for index, entry in enumerate(entries)]).T.copy()
    if (beyond := np.flatnonzero((seconds < _EARLIEST) | (seconds > _LATEST))).size:
        moment_of(seconds[beyond[0]], int(beyond[0]))
    return seconds, zones


def moment_of(entry: Any, index: int = 0) -> tuple[float, float]:
    """One time's seconds and zone."""
    if isinstance(entry, str):
        try:
            entry = datetime.fromisoformat(entry)
        except ValueError:
            raise InvalidInput(f"must be {_FORMS}, not {describe(entry)}", "times", index) from None
    elif is_missing(entry):
        return math.nan, math.nan
    if isinstance(entry, datetime):
        ahead = entry.utcoffset()
        seconds = (entry - _EPOCH).total_seconds() if ahead is None else entry.timestamp()
        zone = math.nan if ahead is None else ahead.total_seconds()
    elif isinstance(entry, date | np.datetime64):
        seconds, zone = _seconds_of(np.array(entry, "datetime64[us]")).item(), math.nan
    elif isinstance(entry, NUMBERS) and not isinstance(entry, bool | np.bool_):
        seconds, zone = entry, 0.0  # type: ignore[assignment]
    else:
        raise InvalidInput(f"must be {_FORMS}, not {describe(entry)}", "times", index)
    if seconds < _EARLIEST or seconds > _LATEST:
        cause = f"{describe(entry)} is outside the years 2 to 9998; a number counts seconds, not milliseconds"
        raise InvalidInput(cause, "times", index)
    return float(seconds), zone


def iso_text(seconds: float, zone: float) -> str | None:
    if math.isnan(seconds):
        return None
    if math.isnan(zone):
        return (_EPOCH + timedelta(seconds=seconds)).isoformat()
    ahead = timedelta(seconds=zone)
    return (_EPOCH + timedelta(seconds=seconds) + ahead).replace(tzinfo=timezone(ahead)).isoformat()


def plain_times(seconds: Floats, zones: Floats) -> list[Any]:
    """As JSON values that parse to the same times."""
    if zones[seconds == seconds].any():
        return list(map(iso_text, seconds.tolist(), zones.tolist()))
    return np.where(np.isnan(seconds), np.array(None), seconds).tolist()  # type: ignore[no-any-return]


def _seconds_of(times: Column) -> Floats:
    return np.where(np.isnat(times), np.nan, times.astype("datetime64[us]").view(np.int64) / 1e6)

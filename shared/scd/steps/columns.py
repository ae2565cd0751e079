"""Turns whatever a user passes as one column into an array, or says which entry is wrong."""

import math
import struct
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput, LimitExceeded
from scd.limits import MAX_DIMENSIONS, MAX_MAGNITUDE, MAX_SYMBOL_LENGTH

Column = NDArray[Any]
"""int64 or float64, with one entry or one row a step; or objects: strings, numbers and tuples of numbers."""

NO_TRIAL = -1
"""In a column of trials: the agent followed its own policy."""

_MOST_CONTEXT_NUMBER = 2**31 - 1
NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_EXACT_IN_FLOAT = 2.0**53
_MISSING_TYPES = ("NAType", "NaTType", "MaskedConstant")  # pandas' and NumPy's


def entries_of(field: str, values: Any) -> list[Any] | NDArray[Any]:
    if isinstance(values, list):
        return values
    if hasattr(values, "__array__") and (array := _plain_array(values)).ndim:
        if array.dtype.kind in "Mm":  # nanoseconds would be listed as integers
            array = array.astype(f"{array.dtype.kind}8[us]")
        return array if array.dtype.kind in "biuf" else array.tolist()
    if isinstance(values, str | bytes | Mapping | Set | np.ndarray) or not isinstance(values, Iterable):
        raise InvalidInput(f"must be a list with one entry a step, not {describe(values)}", field)
    return list(values)


def value_column(field: str, entries: list[Any] | NDArray[Any], *, gaps: bool = False) -> Column:
    """States or actions. With `gaps`, a number may be missing, and is then NaN."""
    numbers = as_numbers(entries, gaps=gaps)
    if numbers is not None:
        if numbers.ndim > 2 or (numbers.ndim == 2 and not 0 < numbers.shape[1] <= MAX_DIMENSIONS):
            _entry(field, 0, numbers[0], gaps)
        return checked_numbers(field, numbers, gaps=gaps)
    if not (set(map(type, entries)) == {str} and _are_sound_texts(set(entries))):
        gaps = gaps and not any(isinstance(entry, str) for entry in entries)
        entries = [_entry(field, index, entry, gaps) for index, entry in enumerate(entries)]
        if gaps and (filled := _filled(entries)) is not None:
            return filled
    return np.fromiter(entries, dtype=object, count=len(entries))


def reward_column(field: str, entries: list[Any] | NDArray[Any]) -> NDArray[np.float64]:
    numbers = as_numbers(entries)
    if numbers is None or numbers.ndim != 1:
        numbers = np.array([number_of(field, index, _unwrapped(entry)) for index, entry in enumerate(entries)], float)
    return checked_numbers(field, numbers).astype(np.float64, copy=False)


def flag_column(field: str, entries: list[Any] | NDArray[Any]) -> NDArray[np.bool_]:
    if isinstance(entries, np.ndarray) and entries.dtype == bool and entries.ndim == 1:
        return entries
    numbers = as_numbers(entries)
    if numbers is None or numbers.ndim != 1 or ((numbers != 0) & (numbers != 1)).any():
        for index, entry in enumerate(entries):
            if not (isinstance(entry, NUMBERS) and entry in (0, 1)):
                raise InvalidInput(f"must be true or false, not {describe(entry)}", field, index)
    return np.asarray(entries if numbers is None else numbers, dtype=bool)


def trial_column(field: str, entries: list[Any] | NDArray[Any]) -> NDArray[np.int64]:
    """None means NO_TRIAL."""
    if isinstance(entries, np.ndarray):
        entries = entries.tolist()
    for index, entry in enumerate(entries):
        is_number = isinstance(entry, NUMBERS) and not isinstance(entry, bool | np.bool_)
        if not (entry is None or (is_number and NO_TRIAL <= entry <= _MOST_CONTEXT_NUMBER and entry == int(entry))):
            raise InvalidInput(f"must be a context's number or null, not {describe(entry)}", field, index)
    return np.array([NO_TRIAL if entry is None else entry for entry in entries], np.int64)


def is_missing(entry: Any) -> bool:
    if isinstance(entry, float | np.floating):
        return math.isnan(entry)
    return entry is None or type(entry).__name__ in _MISSING_TYPES


def holds_float(entry: Any) -> bool:
    entry = _unwrapped(entry)
    return any(map(holds_float, entry)) if isinstance(entry, list | tuple) else isinstance(entry, float | np.floating)


def whole_numbers(column: Column) -> Column | None:
    """The same values as int64, if a float column holds nothing else."""
    if not (np.abs(column) <= _EXACT_IN_FLOAT).all():
        return None
    whole = column.astype(np.int64)
    return whole if (whole == column).all() else None


def describe(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | float | bool) or (isinstance(value, int) and abs(value) < 2**64):
        text = repr(value)
        return text if len(text) <= 40 else f"{text[:37]}..."
    return f"a value of type {type(value).__name__}"


def _plain_array(values: Any) -> NDArray[Any]:
    """Masked entries become None, as np.asarray would give the filler that lies under the mask."""
    if type(values) is not np.ndarray and isinstance(values, np.ndarray) and np.ma.is_masked(values):
        return np.array(values.tolist(), object)
    return np.asarray(values)


def _unwrapped(entry: Any) -> Any:
    """An array of any library, such as a row of a data frame or a tensor, as a list or a number."""
    return _plain_array(entry).tolist() if hasattr(entry, "__array__") and not isinstance(entry, np.generic) else entry


def as_numbers(entries: list[Any] | NDArray[Any], *, gaps: bool = False) -> Column | None:
    """The quick way, for entries that are all numbers or equally long vectors of them."""
    if not isinstance(entries, np.ndarray):
        if type(entries[0]) is int:
            with suppress(TypeError, ValueError):
                return np.frombuffer(bytearray(entries), np.uint8).astype(np.int64)
            with suppress(TypeError, struct.error):
                return np.frombuffer(bytearray(struct.pack(f"{len(entries)}q", *entries)), np.int64)
        kinds = set(map(type, entries))
        if all(issubclass(kind, list | tuple) for kind in kinds):
            kinds = {type(number) for entry in entries for number in entry}
        has_gaps = gaps and type(None) in kinds
        if not all(
            kind is np.ndarray or issubclass(kind, NUMBERS) for kind in kinds - ({type(None)} if gaps else set())
        ):
            return None
        try:
            array = np.array(entries, dtype=np.float64 if has_gaps else np.int64 if kinds == {int} else None)
        except (ValueError, TypeError, OverflowError):
            return None
        has_integers = any(issubclass(kind, int | np.integer) for kind in kinds)
        if has_integers and array.dtype.kind == "f" and (np.abs(array) >= _EXACT_IN_FLOAT).any():
            return None
        entries = array
    if entries.dtype.kind == "f":
        return entries.astype(np.float64, copy=False)
    if entries.dtype.kind not in "biu" or (entries.dtype == np.uint64 and (entries >> 63).any()):
        return None
    return entries.astype(np.int64, copy=False)


def checked_numbers(field: str, numbers: Column, *, gaps: bool = False) -> Column:
    if numbers.dtype.kind == "f":
        unsound = np.abs(numbers) > MAX_MAGNITUDE if gaps else ~(np.abs(numbers) <= MAX_MAGNITUDE)
        if unsound.any():
            place = tuple(np.argwhere(unsound)[0])
            number_of(field, int(place[0]), numbers[place])
    return numbers


def _filled(entries: list[Any]) -> Column | None:
    """Readings as an array, if some are missing and the others are alike. A missing vector is missing throughout."""
    shapes = {np.shape(entry) for entry in entries if not is_missing(entry)} or {()}
    if len(shapes) > 1 or not any(np.isnan(np.array(entry, float)).any() for entry in entries):
        return None
    gap = np.full(shapes.pop(), np.nan)
    return np.array([gap if is_missing(entry) else entry for entry in entries], np.float64)


def _are_sound_texts(texts: set[str]) -> bool:
    return max(map(len, texts)) <= MAX_SYMBOL_LENGTH and _is_unicode("".join(texts))


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def checked_text(field: str, index: int | None, text: str) -> str:
    if len(text) > MAX_SYMBOL_LENGTH:
        raise LimitExceeded(f"is over the symbol length limit of {MAX_SYMBOL_LENGTH:,} characters", field, index)
    if not _is_unicode(text):
        raise InvalidInput("holds a lone surrogate, which is not Unicode text", field, index)
    return str.__str__(text)


def _entry(field: str, index: int, entry: Any, gaps: bool) -> Any:
    entry = _unwrapped(entry)
    if isinstance(entry, str):
        return checked_text(field, index, entry)
    if gaps and is_missing(entry):
        return math.nan
    if not isinstance(entry, list | tuple):
        if not isinstance(entry, NUMBERS):
            raise InvalidInput(f"must be a number, a string or a list of numbers, not {describe(entry)}", field, index)
        return number_of(field, index, entry)
    if len(entry) > MAX_DIMENSIONS:
        raise LimitExceeded(f"has {len(entry):,} dimensions, over the limit of {MAX_DIMENSIONS}", field, index)
    if not len(entry) or not all(isinstance(number, NUMBERS) or (gaps and is_missing(number)) for number in entry):
        raise InvalidInput("a vector must be a flat list of one or more numbers", field, index)
    return tuple(math.nan if gaps and is_missing(number) else number_of(field, index, number) for number in entry)


def number_of(field: str, index: int, entry: Any) -> int | float:
    if not isinstance(entry, NUMBERS):
        raise InvalidInput(f"must be a number, not {describe(entry)}", field, index)
    if not isinstance(entry, float | np.floating):
        if not -(2**63) <= (whole := int(entry)) < 2**64:
            raise LimitExceeded("is an integer over the limit of 64 bits", field, index)
        return whole
    if not math.isfinite(entry):
        raise InvalidInput(f"must be finite, not {describe(entry)}", field, index)
    if abs(float(entry)) > MAX_MAGNITUDE:
        raise LimitExceeded(f"is over the magnitude limit of {MAX_MAGNITUDE:g}", field, index)
    return float(entry)

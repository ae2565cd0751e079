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
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_EXACT_IN_FLOAT = 2.0**53


def entries_of(field: str, values: Any) -> list[Any] | NDArray[Any]:
    if isinstance(values, list):
        return values
    if hasattr(values, "__array__") and (array := _plain_array(values)).ndim:
        return array if array.dtype.kind in "biuf" else array.tolist()
    if isinstance(values, str | bytes | Mapping | Set | np.ndarray) or not isinstance(values, Iterable):
        raise InvalidInput(f"must be a list with one entry a step, not {describe(values)}", field)
    return list(values)


def value_column(field: str, entries: list[Any] | NDArray[Any]) -> Column:
    """States or actions."""
    numbers = _as_numbers(entries)
    if numbers is not None:
        if numbers.ndim > 2 or (numbers.ndim == 2 and not 0 < numbers.shape[1] <= MAX_DIMENSIONS):
            _entry(field, 0, numbers[0])
        return _finite(field, numbers)
    if not (set(map(type, entries)) == {str} and _are_sound_texts(set(entries))):
        entries = [_entry(field, index, entry) for index, entry in enumerate(entries)]
    return np.fromiter(entries, dtype=object, count=len(entries))


def reward_column(field: str, entries: list[Any] | NDArray[Any]) -> NDArray[np.float64]:
    numbers = _as_numbers(entries)
    if numbers is None or numbers.ndim != 1:
        numbers = np.array([_number(field, index, _unwrapped(entry)) for index, entry in enumerate(entries)], float)
    return _finite(field, numbers).astype(np.float64, copy=False)


def flag_column(field: str, entries: list[Any] | NDArray[Any]) -> NDArray[np.bool_]:
    if isinstance(entries, np.ndarray) and entries.dtype == bool and entries.ndim == 1:
        return entries
    numbers = _as_numbers(entries)
    if numbers is None or numbers.ndim != 1 or ((numbers != 0) & (numbers != 1)).any():
        for index, entry in enumerate(entries):
            if not (isinstance(entry, _NUMBERS) and entry in (0, 1)):
                raise InvalidInput(f"must be true or false, not {describe(entry)}", field, index)
    return np.asarray(entries if numbers is None else numbers, dtype=bool)


def trial_column(field: str, entries: list[Any] | NDArray[Any]) -> NDArray[np.int64]:
    """None means NO_TRIAL."""
    if isinstance(entries, np.ndarray):
        entries = entries.tolist()
    for index, entry in enumerate(entries):
        is_number = isinstance(entry, _NUMBERS) and not isinstance(entry, bool | np.bool_)
        if not (entry is None or (is_number and NO_TRIAL <= entry <= _MOST_CONTEXT_NUMBER and entry == int(entry))):
            raise InvalidInput(f"must be a context's number or null, not {describe(entry)}", field, index)
    return np.array([NO_TRIAL if entry is None else entry for entry in entries], np.int64)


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


def _as_numbers(entries: list[Any] | NDArray[Any]) -> Column | None:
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
        if not all(kind is np.ndarray or issubclass(kind, _NUMBERS) for kind in kinds):
            return None
        try:
            array = np.array(entries, dtype=np.int64 if kinds == {int} else None)
        except (ValueError, OverflowError):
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


def _finite(field: str, numbers: Column) -> Column:
    if numbers.dtype.kind == "f" and not (sound := np.abs(numbers) <= MAX_MAGNITUDE).all():
        place = tuple(np.argwhere(~sound)[0])
        _number(field, int(place[0]), numbers[place])
    return numbers


def _are_sound_texts(texts: set[str]) -> bool:
    return max(map(len, texts)) <= MAX_SYMBOL_LENGTH and _is_unicode("".join(texts))


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _entry(field: str, index: int, entry: Any) -> Any:
    entry = _unwrapped(entry)
    if isinstance(entry, str):
        if len(entry) > MAX_SYMBOL_LENGTH:
            raise LimitExceeded(f"is over the symbol length limit of {MAX_SYMBOL_LENGTH:,} characters", field, index)
        if not _is_unicode(entry):
            raise InvalidInput("holds a lone surrogate, which is not Unicode text", field, index)
        return str.__str__(entry)
    if not isinstance(entry, list | tuple):
        if not isinstance(entry, _NUMBERS):
            raise InvalidInput(f"must be a number, a string or a list of numbers, not {describe(entry)}", field, index)
        return _number(field, index, entry)
    if len(entry) > MAX_DIMENSIONS:
        raise LimitExceeded(f"has {len(entry):,} dimensions, over the limit of {MAX_DIMENSIONS}", field, index)
    if not len(entry) or not all(isinstance(number, _NUMBERS) for number in entry):
        raise InvalidInput("a vector must be a flat list of one or more numbers", field, index)
    return tuple(_number(field, index, number) for number in entry)


def _number(field: str, index: int, entry: Any) -> int | float:
    if not isinstance(entry, _NUMBERS):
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

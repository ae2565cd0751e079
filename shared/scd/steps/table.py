"""States that come as a table: columns by name, each of numbers or of text, with gaps."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from scd.errors import InvalidInput, LimitExceeded
from scd.limits import MAX_DIMENSIONS
from scd.steps.columns import (
    NUMBERS,
    Column,
    as_numbers,
    checked_numbers,
    checked_text,
    describe,
    entries_of,
    is_missing,
    number_of,
)

TRUTHS = {True: "true", False: "false"}
"""A column of these is one of text."""


class Table(NamedTuple):
    names: tuple[str, ...]
    numbers: Column
    """A column for each name, with NaN for a gap and for text."""
    texts: dict[str, Column]
    """The columns of text, with None for a gap."""


def field_of(name: str) -> str:
    return f"states.{name}"


def named_columns(states: Any) -> Mapping[Any, Any] | None:
    """The columns of a mapping, of a data frame that has names or text, or of a list of steps that are mappings."""
    if isinstance(states, Mapping):
        return states
    if hasattr(states, "columns"):
        keys = list(getattr(states, "column_names", states.columns))
        is_unnamed = keys == list(range(len(keys)))
        if is_unnamed and np.asarray(states).dtype != object:
            return None
        names = [f"state[{key}]" if is_unnamed else str(key) for key in keys]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InvalidInput(f"has two columns named {describe(repeated[0])}", "states")
        return {name: _categories_as_text(states[key]) for name, key in zip(names, keys, strict=True)}
    if not (isinstance(states, list | tuple) and states and _is_named_step(states[0])):
        return None
    seen: dict[Any, None] = {}
    for index, step in enumerate(states):
        if not _is_named_step(step):
            raise InvalidInput(f"must map names to values, as the first does, not {describe(step)}", "states", index)
        seen |= dict.fromkeys(step.keys())
        _check_count(len(seen))
    return {name: [step.get(name) for step in states] for name in seen}


def table_of(columns: Mapping[Any, Any]) -> Table:
    _check_count(len(columns))
    if not columns:
        raise InvalidInput("a table needs at least one column", "states")
    for name in columns:
        if not isinstance(name, str):
            raise InvalidInput(f"a column's name must be text, not {describe(name)}", "states")
    entries = {checked_text("states", None, name): entries_of(field_of(name), columns[name]) for name in columns}
    first, length = next((name, len(column)) for name, column in entries.items())
    for name, column in entries.items():
        if len(column) != length:
            raise InvalidInput(f"has {len(column)} entries, but {first} has {length}", field_of(name))
    numbers, texts = np.empty((len(entries), length)), {}
    for place, name in enumerate(entries if length else ()):
        cells = _cells(field_of(name), entries[name])
        numbers[place] = np.nan if cells.dtype == object else cells
        if cells.dtype == object:
            texts[name] = cells
    return Table(tuple(entries), numbers.T, texts)


def _categories_as_text(column: Any) -> Any:
    """Numbers in a pandas column of categories, such as HTTP statuses, name things and measure nothing."""
    is_coded = str(getattr(column, "dtype", "")) == "category" and column.cat.categories.dtype.kind in "iuf"
    return column.cat.rename_categories(lambda code: str(code).removesuffix(".0")) if is_coded else column


def _check_count(columns: int) -> None:
    if columns > MAX_DIMENSIONS:
        raise LimitExceeded(f"has {columns:,} columns, over the limit of {MAX_DIMENSIONS}", "states")


def _is_named_step(step: Any) -> bool:
    """A mapping, or a data frame's row."""
    return isinstance(step, Mapping) or (hasattr(step, "keys") and all(isinstance(key, str) for key in step.keys()))  # noqa: SIM118


def _cells(field: str, entries: list[Any] | Column) -> Column:
    if isinstance(entries, np.ndarray):
        if entries.ndim == 1 and entries.dtype.kind in "iuf":
            return checked_numbers(field, entries.astype(np.float64, copy=False), gaps=True)
        entries = entries.tolist()
    kinds = set(map(type, entries))
    if kinds <= {int, float, np.float64, type(None)} and (numbers := as_numbers(entries, gaps=True)) is not None:
        return checked_numbers(field, numbers, gaps=True)
    if kinds <= {str, type(None)} and str in kinds:
        for text in dict.fromkeys(entries):
            try:
                checked_text(field, None, text or "")
            except InvalidInput as error:
                raise type(error)(error.cause, field, entries.index(text)) from None
        return np.fromiter(entries, object, len(entries))
    cells = [_cell(field, index, entry) for index, entry in enumerate(entries)]
    is_text = isinstance(next((cell for cell in cells if cell is not None), None), str)
    for index, cell in enumerate(cells):
        if cell is not None and isinstance(cell, str) != is_text:
            raise InvalidInput(wrong_sort(is_text, entries[index]), field, index)
    return np.array(cells, object if is_text else np.float64)


def wrong_sort(is_text: bool, entry: Any) -> str:
    return f"this column holds {'text' if is_text else 'numbers'}, not {describe(entry)}; send null for a gap"


def _cell(field: str, index: int, entry: Any) -> str | float | None:
    entry = float(entry) if isinstance(entry, Decimal) and not entry.is_snan() else entry
    if is_missing(entry):
        return None
    if isinstance(entry, bool | np.bool_):
        return TRUTHS[bool(entry)]
    if isinstance(entry, str):
        return checked_text(field, index, entry)
    if isinstance(entry, NUMBERS):
        return number_of(field, index, entry)
    hint = "; send it as times" if hasattr(entry, "isoformat") else ""
    raise InvalidInput(f"must be a number, text or null, not {describe(entry)}{hint}", field, index)

"""What a stream's first step fixes for its life: its columns, its kind and the length of its vectors."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scd.errors import InvalidInput
from scd.saving.snapshot import kept
from scd.settings import Kind
from scd.steps.batch import VALUES, Batch
from scd.steps.columns import Column, describe, whole_numbers


@kept
@dataclass(frozen=True)
class Layout:
    kind: Kind
    columns: tuple[str, ...]
    state_width: int = 0
    """Numbers in a continuous stream's state; 0 in any other."""
    action_width: int = 0
    """Numbers in a continuous stream's action; 0 in any other, and where actions are strings."""

    @classmethod
    def of(cls, batch: Batch, kind: Kind | None = None) -> Self:
        """From a batch's first step."""
        first = {name: column[0] for name, column in batch.data().items()}
        if kind is None:
            numeric_series = list(first) == ["states"] and not isinstance(first["states"], str)
            kind = "continuous" if batch.starts_with_float or numeric_series else "discrete"
        if kind == "discrete":
            return cls(kind, tuple(first))
        widths = {name: int(np.size(entry)) for name, entry in first.items()}
        if "states" in first and isinstance(first.get("actions"), str):
            del widths["actions"]
        return cls(kind, tuple(first), widths.get("states", 0), widths.get("actions", 0))

    @property
    def is_transitions(self) -> bool:
        return "next_states" in self.columns

    def conform(self, batch: Batch) -> Batch:
        """Check a batch against the stream, and put it in the form that models take.

        Discrete columns come back free of fractions. Continuous ones come back as float64, one row a step, save
        for actions that are strings.
        """
        data = batch.data()
        if tuple(data) != self.columns:
            odd = min(set(data) ^ set(self.columns))
            raise InvalidInput(f"this stream takes {', '.join(self.columns)}; got {', '.join(data)}", odd)
        changed: dict[str, Any] = {}
        for name in VALUES:
            if (column := data.get(name)) is not None:
                width = self.action_width if name == "actions" else self.state_width
                checked = _symbols(name, column) if self.kind == "discrete" else _vectors(name, column, width)
                if checked is not column:
                    changed[name] = checked
        return replace(batch, **changed) if changed else batch


def _symbols(field: str, column: Column) -> Column:
    if column.dtype == np.int64:
        return column
    if column.dtype != object and (whole := whole_numbers(column)) is not None:
        return whole
    entries = column.tolist()
    if set(map(type, entries)) <= {str, int}:
        return column
    return np.fromiter((_symbol(field, index, entry) for index, entry in enumerate(entries)), object, len(entries))


def _symbol(field: str, index: int, entry: Any) -> Any:
    if isinstance(entry, list | tuple):
        return tuple(_symbol(field, index, number) for number in entry)
    if isinstance(entry, float):
        if not (entry.is_integer() and -(2**63) <= entry < 2**64):
            cause = f'{entry!r} is no symbol, and this stream\'s kind is "discrete"; start one with kind="continuous"'
            raise InvalidInput(cause, field, index)
        return int(entry)
    return entry


def _vectors(field: str, column: Column, width: int) -> Column:
    if column.dtype != object and column[0].size == width:
        return np.ascontiguousarray(column, np.float64).reshape(len(column), width)
    for index, entry in enumerate(column):
        if isinstance(entry, str) == bool(width):
            wanted = "numbers" if width else "strings"
            raise InvalidInput(
                f'this stream\'s kind is "continuous" and takes {wanted}, not {describe(entry)}', field, index
            )
        if width and np.size(entry) != width:
            raise InvalidInput(f"has {np.size(entry)} numbers, but this stream's have {width}", field, index)
    return np.array([np.ravel(entry) for entry in column], np.float64) if width else column

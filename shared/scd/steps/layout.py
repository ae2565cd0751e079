"""What a stream's first step fixes for its life: its columns, its kind, the length of its vectors and their names."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scd.errors import InvalidInput
from scd.saving.snapshot import kept
from scd.settings import Kind
from scd.steps.batch import VALUES, Batch
from scd.steps.columns import Column, describe, whole_numbers
from scd.steps.table import field_of, wrong_sort


@kept
@dataclass(frozen=True)
class Layout:
    kind: Kind
    columns: tuple[str, ...]
    state_width: int = 0
    """Numbers in a continuous stream's state; 0 in any other."""
    action_width: int = 0
    """Numbers in a continuous stream's action; 0 in any other, and where actions are strings."""
    names: tuple[str, ...] = ()
    """Of a table's columns, in the order in which they first came."""
    texts: tuple[str, ...] = ()
    """Those that hold text."""
    unread: tuple[str, ...] = ()
    """Those that have had only gaps. A column's first value says whether it holds numbers or text."""

    def __post_init__(self) -> None:
        for name in ("columns", "names", "texts", "unread"):  # JSON has only lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @classmethod
    def of(cls, batch: Batch, kind: Kind | None = None) -> Self:
        """From a batch's first step."""
        first = {name: column[0] for name, column in batch.data().items()}
        if kind is None:
            numeric_series = list(first) == ["states"] and not isinstance(first["states"], str)
            kind = "continuous" if batch.starts_with_float or numeric_series else "discrete"
        if kind == "discrete":
            return cls(kind, tuple(first)).after(batch)
        widths = {name: int(np.size(entry)) for name, entry in first.items()}
        if "states" in first and isinstance(first.get("actions"), str):
            del widths["actions"]
        return cls(kind, tuple(first), widths.get("states", 0), widths.get("actions", 0)).after(batch)

    def after(self, batch: Batch) -> Self:
        """The layout once it has taken a batch that conforms. A table gives its names to a stream without any."""
        if not batch.names or batch.states is None or (self.names and not self.unread):
            return self
        read = {name for name, column in batch.texts.items() if any(text is not None for text in column)}
        texts, names = read.union(self.texts), self.names or batch.names
        read.update(name for name, column in zip(batch.names, batch.states.T, strict=True) if (column == column).any())
        unread = tuple(name for name in (self.unread if self.names else names) if name not in read)
        return replace(self, names=names, texts=tuple(name for name in names if name in texts), unread=unread)

    @property
    def is_series(self) -> bool:
        return self.kind == "continuous" and not self.is_transitions

    @property
    def outputs(self) -> tuple[str, ...]:
        """What a series' channels are called."""
        width = self.state_width or self.action_width
        return self.names or tuple(f"{self.columns[0][:-1]}[{channel}]" for channel in range(width))

    @property
    def is_transitions(self) -> bool:
        return "next_states" in self.columns

    def conform(self, batch: Batch) -> Batch:
        """Check a batch against the stream, and put it in the form that models take.

        Discrete columns come back free of fractions. Continuous ones come back as float64, one row a step, save
        for actions that are strings. A table comes back in the stream's order, with gaps for the columns that it lacks.
        """
        data = batch.data()
        if tuple(data) != self.columns:
            odd = min(set(data) ^ set(self.columns))
            raise InvalidInput(f"this stream takes {', '.join(self.columns)}; got {', '.join(data)}", odd)
        if batch.names or self.names:
            data = (batch := self._arranged(batch)).data()
        changed: dict[str, Any] = {}
        for name in VALUES:
            if (column := data.get(name)) is not None:
                width = self.action_width if name == "actions" else self.state_width
                checked = _symbols(name, column) if self.kind == "discrete" else _vectors(name, column, width)
                if checked is not column:
                    changed[name] = checked
        return replace(batch, **changed) if changed else batch

    def _arranged(self, batch: Batch) -> Batch:
        assert batch.states is not None
        if not batch.names:
            if self.texts or self.unread:
                raise InvalidInput(f"this stream takes a table with the columns {', '.join(self.names)}", "states")
            return batch
        names = self.names or batch.names
        for name, column in zip(batch.names, batch.states.T, strict=True):
            if name not in names:
                raise InvalidInput(f"is not a column of this stream, which has {', '.join(names)}", field_of(name))
            if name in batch.texts and self.kind == "discrete":
                raise InvalidInput('a table with text is a series; leave out kind="discrete"', field_of(name))
            if name not in self.unread and (name in batch.texts) != (name in self.texts):
                cells = batch.texts.get(name, column)
                for index in np.flatnonzero(np.not_equal(cells, np.array(None)) & (cells == cells))[:1].tolist():
                    raise InvalidInput(wrong_sort(name in self.texts, cells[index]), field_of(name), index)
        if names == batch.names:
            return batch
        states = np.full((len(batch), len(names)), np.nan)
        states[:, [names.index(name) for name in batch.names]] = batch.states
        return replace(batch, states=states, names=names)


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
        if entry != entry:
            raise InvalidInput(
                'is missing, and this stream\'s kind is "discrete"; only a series has gaps', field, index
            )
        if not (entry.is_integer() and -(2**63) <= entry < 2**64):
            cause = f'{entry!r} is no symbol, and this stream\'s kind is "discrete"; start one with kind="continuous"'
            raise InvalidInput(cause, field, index)
        return int(entry)
    return entry


def _vectors(field: str, column: Column, width: int) -> Column:
    if column.dtype != object and column[0].size == width:
        return np.asarray(column, np.float64).reshape(len(column), width)
    if width and column.dtype == np.float64 and column.ndim == 1 and np.isnan(column).all():
        return np.full((len(column), width), np.nan)
    for index, entry in enumerate(column):
        if isinstance(entry, str) == bool(width):
            wanted = "numbers" if width else "strings"
            raise InvalidInput(
                f'this stream\'s kind is "continuous" and takes {wanted}, not {describe(entry)}', field, index
            )
        if width and np.size(entry) != width:
            raise InvalidInput(f"has {np.size(entry)} numbers, but this stream's have {width}", field, index)
    return np.array([np.ravel(entry) for entry in column], np.float64) if width else column

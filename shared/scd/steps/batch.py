"""A batch of steps, checked and held as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput
from scd.steps.columns import (
    NO_TRIAL,
    Column,
    entries_of,
    flag_column,
    holds_float,
    reward_column,
    trial_column,
    value_column,
)
from scd.steps.table import named_columns, table_of
from scd.steps.times import plain_times, time_columns, time_entries, times_in_index

TERMINATED, TRUNCATED, PROBING = 1, 2, 4
FLAGS = {"terminated": TERMINATED, "truncated": TRUNCATED, "probing": PROBING}
VALUES = ("states", "actions", "next_states")
DATA = (*VALUES, "rewards")
COLUMNS = (*DATA, *FLAGS, "trials", "times")

_ARRAYS = (*DATA, "flags", "trials", "times", "zones")
_FORMS = ({"actions"}, {"states"}, set(VALUES), set(DATA))


def flags_of(terminated: bool, truncated: bool, probing: bool = False) -> int:
    return (TERMINATED if terminated else 0) | (TRUNCATED if truncated else 0) | (PROBING if probing else 0)


@dataclass(frozen=True, slots=True)
class Batch:
    """Columns of equal length. They may share memory with the arrays that were passed in."""

    flags: NDArray[np.uint8]
    """TERMINATED, TRUNCATED and PROBING, or-ed together."""
    states: Column | None = None
    actions: Column | None = None
    next_states: Column | None = None
    rewards: NDArray[np.float64] | None = None
    starts_with_float: bool = False
    """Whether the first step's state or action was written as a float, or held one."""
    trials: NDArray[np.int64] | None = None
    """The stored context whose policy chose each step, or NO_TRIAL. A step on trial is flagged PROBING too."""
    names: tuple[str, ...] = ()
    """Of the columns of `states`, if they came as a table. A gap is NaN there, and so is all text."""
    texts: Mapping[str, Column] = field(default_factory=dict)
    """The table's columns of text. A gap is None."""
    times: NDArray[np.float64] | None = None
    zones: NDArray[np.float64] | None = None
    """These two are as in `scd.steps.times`."""

    @classmethod
    def parse(cls, columns: Mapping[str, Any]) -> Self:
        """Check columns that are named as on the wire. A column that is None counts as left out."""
        for name in columns:
            if name not in COLUMNS:
                raise InvalidInput(f"is not a column; the columns are {', '.join(COLUMNS)}", name)
        given = {name: columns[name] for name in COLUMNS if columns.get(name) is not None}
        sent = [name for name in DATA if name in given]
        if sent and "times" not in given and (times := times_in_index(given[sent[0]])) is not None:
            given["times"] = times
        is_series, data = sent == ["states"], dict[str, Any]()
        if is_series and (named := named_columns(given["states"])) is not None:
            data["names"], given["states"], data["texts"] = table_of(named)
        elif isinstance(given.get("states"), Mapping):
            raise InvalidInput(f"a table of states comes alone, not with {', '.join(sent[1:])}", "states")
        entries = {name: time_entries(got) if name == "times" else entries_of(name, got) for name, got in given.items()}
        if set(sent) not in _FORMS:
            raise InvalidInput(
                "send actions alone, states alone, or states, actions and next_states with optional rewards; "
                f"got {', '.join(sent) or 'none of these'}",
                next(name for name in VALUES if name not in entries),
            )
        length = len(entries[sent[0]])
        for name, column in entries.items():
            if len(column) != length:
                raise InvalidInput(f"has {len(column)} entries, but {sent[0]} has {length}", name)
        if not length:
            return cls(np.zeros(0, np.uint8), **{name: np.zeros(0) for name in sent})  # type: ignore[arg-type]
        for name in filter(entries.__contains__, VALUES):
            data[name] = entries[name] if "names" in data else value_column(name, entries[name], gaps=is_series)
        if "times" in entries:
            data["times"], data["zones"] = time_columns(entries["times"])
        if "rewards" in entries:
            data["rewards"] = reward_column("rewards", entries["rewards"])
        flags = np.zeros(length, np.uint8)
        for name, bit in FLAGS.items():
            if name in entries:
                flags |= flag_column(name, entries[name]).view(np.uint8) * np.uint8(bit)
        if "trials" in entries:
            data["trials"] = trial_column("trials", entries["trials"])
            flags[data["trials"] != NO_TRIAL] |= PROBING
        floating = any(holds_float(entries[name][0]) for name in ("states", "actions") if name in entries)
        return cls(flags, **data, starts_with_float=floating)

    @classmethod
    def of_step(cls, *entries: Any) -> Self:
        """One step, given as an entry or None for each of COLUMNS. Those at the end may be left out."""
        return cls.parse({name: [entry] for name, entry in zip(COLUMNS, entries, strict=False) if entry is not None})

    def __len__(self) -> int:
        return len(self.flags)

    def __getitem__(self, span: slice) -> "Batch":
        arrays: dict[str, Any] = {name: column[span] for name in _ARRAYS if (column := getattr(self, name)) is not None}
        return replace(self, texts={name: column[span] for name, column in self.texts.items()}, **arrays)

    def data(self) -> dict[str, Column]:
        """The columns that were sent, without the flags."""
        return {name: column for name in DATA if (column := getattr(self, name)) is not None}

    def flag(self, bit: int) -> NDArray[np.bool_]:
        return (self.flags & bit).astype(bool)

    def to_columns(self) -> dict[str, Any]:
        """The steps as JSON values, named as on the wire: what `parse` takes. A gap is None."""
        columns = {name: _plain(column) for name, column in self.data().items() if not self.names}
        if self.names and self.states is not None:
            table = zip(self.names, self.states.T, strict=True)
            columns["states"] = {name: _plain(self.texts.get(name, column)) for name, column in table}
        if raised := int(np.bitwise_or.reduce(self.flags)):
            columns |= {name: self.flag(bit).tolist() for name, bit in FLAGS.items() if raised & bit}
        if self.trials is not None:
            columns["trials"] = [None if trial == NO_TRIAL else trial for trial in self.trials.tolist()]
        if self.times is not None and self.zones is not None:
            columns["times"] = plain_times(self.times, self.zones)
        return columns


def _plain(column: Column) -> Any:
    if column.dtype.kind == "f":
        column = column[:, 0] if column.shape[1:] == (1,) else column
        column = np.where(gaps, np.array(None), column) if (gaps := np.isnan(column)).any() else column
    return column.tolist()

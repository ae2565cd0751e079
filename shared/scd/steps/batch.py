"""A batch of steps, checked and held as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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

TERMINATED, TRUNCATED, PROBING = 1, 2, 4
FLAGS = {"terminated": TERMINATED, "truncated": TRUNCATED, "probing": PROBING}
VALUES = ("states", "actions", "next_states")
DATA = (*VALUES, "rewards")
COLUMNS = (*DATA, *FLAGS, "trials")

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

    @classmethod
    def parse(cls, columns: Mapping[str, Any]) -> Self:
        """Check columns that are named as on the wire. A column that is None counts as left out."""
        for name in columns:
            if name not in COLUMNS:
                raise InvalidInput(f"is not a column; the columns are {', '.join(COLUMNS)}", name)
        entries = {name: entries_of(name, columns[name]) for name in COLUMNS if columns.get(name) is not None}
        sent = [name for name in DATA if name in entries]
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
        data: dict[str, Any] = {name: value_column(name, entries[name]) for name in VALUES if name in entries}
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
        """One step, given as an entry or None for each of COLUMNS."""
        return cls.parse({name: [entry] for name, entry in zip(COLUMNS, entries, strict=True) if entry is not None})

    def __len__(self) -> int:
        return len(self.flags)

    def __getitem__(self, span: slice) -> "Batch":
        data: dict[str, Any] = {name: column[span] for name, column in self.data().items()}
        trials = None if self.trials is None else self.trials[span]
        return replace(self, flags=self.flags[span], trials=trials, **data)

    def data(self) -> dict[str, Column]:
        """The columns that were sent, without the flags."""
        return {name: column for name in DATA if (column := getattr(self, name)) is not None}

    def flag(self, bit: int) -> NDArray[np.bool_]:
        return (self.flags & bit).astype(bool)

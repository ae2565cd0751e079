"""Rows of any format, held by column."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Cells = Any
"""One column: an Arrow array, a NumPy array or a list."""

SAMPLE_ROWS = 50
"""Rows that are looked at before any is read. Live input waits for this many."""


class Meaning(IntEnum):
    """How surely a piece of text is a column's name."""

    NONE = 0
    KNOWN = 1
    WATCHED = 2


Glossary = Callable[[str], Meaning]


@dataclass(frozen=True)
class Chunk:
    columns: list[Cells]
    rows: NDArray[np.int64]
    """Each entry's row, counted from 1 as an editor or a spreadsheet shows it."""


@dataclass(frozen=True)
class Table:
    names: list[str] | None
    """None where there is no header."""
    sample: list[list[Any]]
    """The first cells of each column."""
    chunks: Iterator[Chunk]
    is_text: bool = False
    """Whether numbers are written out as text, like everything else."""

    def title(self, column: int) -> str:
        return (self.names[column] if self.names else "") or str(column + 1)


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, list):
        return cells
    values: list[Any] = cells.tolist()
    return values

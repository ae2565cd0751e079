"""The options that say how to read a source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from scd.settings import Kind

Mark = Literal[".", ","]

SAMPLE_ROWS = 50
"""Rows that are looked at before any is read. Live input waits for this many."""


@dataclass(frozen=True)
class Reading:
    columns: Mapping[str, str] = field(default_factory=dict)
    """What the user chose, by role, or as "label" or "by"."""
    kind: Kind | None = None
    delimiter: str | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    keep_order: bool = False
    sheet: str | None = None

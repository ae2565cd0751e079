"""Turns columns of cells into a batch of steps, or names the row and column that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scd.errors import InvalidInput, ScdError
from scd.limits import MAX_DIMENSIONS
from scd.steps import FLAGS, VALUES, Batch
from scd.steps.table import TRUTHS, field_of
from scd_client.files.column import Column
from scd_client.files.plan import Plan
from scd_client.files.rows import Rows


@contextmanager
def batch_of(rows: Rows, plan: Plan, as_written: bool) -> Iterator[Batch]:
    """Whatever refuses the batch is answered in the file's terms."""
    data: dict[str, Any] = {}
    lines = rows.columns[0].rows
    unwritten = (Column(title, title, pa.nulls(len(lines)), lines) for title in plan.titles[len(rows.columns) :])
    rows = Rows([*rows.columns, *unwritten], rows.moments)  # JSON may first write a key late
    origins = {role: rows.columns[places[0]] for role, places in plan.roles.items()}
    for role, places in plan.roles.items():
        if len(places) > (MAX_DIMENSIONS if role in (*VALUES, "times") else 1):
            raise ScdError(f"{len(places):,} columns are too many for {role}")
        if role == "states" and plan.is_table:
            channels = [channel for place in places for channel in _channels(rows.columns[place], place in plan.texts)]
            is_named = any(column.name for column in rows.columns)
            for index, (name, cells, column) in enumerate(channels):
                name = name if is_named else f"state[{index}]"
                data.setdefault(role, {})[name], origins[field_of(name)] = cells, column
        elif role != "times":
            parts = [_values(rows.columns[place], role, plan, as_written or place in plan.texts) for place in places]
            if len(parts) > 1 and any(part.dtype == object for part in parts):
                parts = [rows.columns[place].numbers() for place in places]
            data[role] = parts[0] if len(parts) == 1 else np.column_stack(parts)
    try:
        batch = Batch.parse(data)
        if rows.moments is not None and "times" in plan.roles:
            batch = replace(batch, times=rows.moments[:, 0], zones=rows.moments[:, 1])
        yield batch
    except InvalidInput as error:
        if error.index is None or error.field not in origins:
            raise
        raise origins[error.field].fault(error.index, error.cause) from None


def _channels(column: Column, is_text: bool) -> list[tuple[str, NDArray[Any], Column]]:
    cells = column.each(_category) if is_text else column.numbers(may_lack=True)
    if cells.ndim == 1:
        return [(column.title, cells, column)]
    return [(f"{column.title}[{part}]", numbers, column) for part, numbers in enumerate(cells.T)]


def _category(text: str) -> str | None:
    """Spreadsheets write TRUE, and Python True. pandas writes 404.0 where a column has gaps."""
    if text.removesuffix(".0").isdigit():
        return text.removesuffix(".0")
    return text.lower() if text.lower() in TRUTHS.values() else text or None


def _values(column: Column, role: str, plan: Plan, as_written: bool) -> NDArray[Any]:
    if role in FLAGS:
        return column.flags()
    if plan.kind == "discrete" and role != "rewards":
        return column.symbols(as_written)
    if role == "actions" and "states" in plan.roles and not plan.texts.isdisjoint(plan.roles[role]):
        return column.symbols(as_written=True).astype(str)
    return column.numbers(may_lack="next_states" not in plan.roles)

"""The arrays behind a table model, and the hash index over its cells and (cell, outcome) pairs.

Cells and pairs are numbered as they first appear, so memory follows what was seen. Each stored context has a slot: a
column of `counts` and `rows`, and an entry of `slots`. Slot 0 is scratch space.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.jit import direct, inlined, lean
from scd.limits import MAX_CONTEXTS

MEMORY = 1 << 14
LANES, LOCAL_LANES, TRACKERS = 7, 3, 2
ECHOES = 1 << 12
BUCKETS = 16
EXACT_REWARDS = 6
SCRATCH, NOBODY = 0, -1

TRANSITIONS, PLACE = -1, 4
"""Views, beside 0 to 3: that many preceding symbols make the cell."""

NEWCOMER = 32
"""A flag on a symbol whose cell the active context had only just met."""
SEAM, STRAY = 8, 16
"""Flags on steps that train no context, beside PROBING. SEAM is set for the length of one call only."""

CODE_BITS = 21
CODE_MASK = (1 << CODE_BITS) - 1

Records = NDArray[Any]

# Casts for kernels. numba checks no unsigned index for being negative, and compiles a kernel once for each constant
# or integer width that it is given.
unsigned: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]


def _record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


HEAD = _record(
    ("steps", "i8"),
    ("cells", "i8"),
    ("pairs", "i8"),
    ("cell_view", "i8"),
    ("active", "u4"),
    ("rival_count", "u4"),
    ("rivals", "u4", MAX_CONTEXTS),  # the other stored contexts' slots
    ("rival_strangeness", "f8", MAX_CONTEXTS),
    ("rival_evidence", "f8", MAX_CONTEXTS),
    ("history", "i8"),  # the episode's last three symbols, packed
    ("place", "i8"),
    ("epoch", "i8"),  # evidence from an earlier epoch counts as cleared
    ("review_at", "i8"),  # of the view
    ("growing", "i8"),  # whether a full table can still be enlarged
    ("quiet_at", "i8"),  # the latest step before the evidence began to mount
    ("suspect_from", "i8"),
    ("held_from", "i8"),  # if not 0, an alarm is due for the steps from here on
    ("log_patience", "f8"),
    ("temper", "f8"),
    ("toll", "f8"),  # the share of its evidence that a challenger keeps from step to step
    ("most_ratio", "f8"),
    ("evidence", "f8"),
    ("alarm_level", "f8"),
    ("rival_weight", "f8"),
    ("lane_weight", "f8"),
    ("lanes", "f8", LANES),
    ("wandering", "f8"),
    ("last_pair", "i8"),
    ("pair_before", "i8"),
    ("echo", "f8"),
    ("echo_level", "f8"),
    ("echo_excess", "f8"),
    ("echo_chances", "f8"),
    ("novelty_before", "f8", BUCKETS * BUCKETS),  # scratch
    ("echoes", "u4", ECHOES),
    ("echoed", "u1", ECHOES),
)
CELL = _record(
    ("key", "i8"),
    ("last_step", "i8"),
    ("clock", "i8"),  # visits, which age the trackers
    ("epoch", "i8"),
    ("quiet_at", "i8"),
    ("lanes", "f8", LOCAL_LANES),
    ("tracked", "f8", TRACKERS),
    ("run_gain", "f8"),  # what a learner that started afresh `run` visits ago has won since
    ("run", "i4"),
    ("outcomes", "i4"),  # distinct ones seen here under any context
    ("mark", "i4"),  # scratch: 1 + its index among the cells of a run of steps
)
PAIR = _record(
    ("key", "i8"), ("outcome", "i8"), ("clock", "i8"), ("tracked", "f8", TRACKERS), ("run", "i4"), ("cell", "u4")
)
ROW = _record(
    ("total", "f8"),
    ("squares", "f8"),
    ("kinds", "i4"),
    ("born", "f8"),  # the context's age at the first visit
    # The rest follows from those three, and spares the loop its divisions.
    ("bucket", "u4"),
    ("scale", "f8"),
    ("floor", "f8"),
    ("per_visit", "f8"),
    ("escape", "f4"),  # as of the latest visit
    ("per_kind", "f4"),
    ("restart_prior", "f4"),
)
SLOT = _record(
    ("stored", "i8"),
    ("age", "f8"),  # steps learned
    ("visited", "f8"),  # cells
    ("strange", "f8"),  # escapes to an outcome that no context had seen
    ("familiar", "f8"),  # escapes to one that another context had
    ("updates", "i8", BUCKETS),
    ("novel", "f8", BUCKETS * BUCKETS),
    ("exposure", "f8", BUCKETS * BUCKETS),
    ("novelty", "f8", BUCKETS * BUCKETS),
)
STEP = _record(
    ("chance", "f8"),  # as the active context predicted it
    ("pair", "i4"),  # -1 if the table had no room for it
    ("outcomes", "i4"),  # of its cell, before it
    ("symbol", "i4"),
    ("owner", "i2"),
    ("flags", "u1"),
    ("strange", "u1"),
)
MOVE = _record(
    ("values", "f8", EXACT_REWARDS),
    ("classes", "i2", EXACT_REWARDS),
    ("mean", "f8"),
    ("squares", "f8"),
    ("place", "i8"),
    ("samples", "i2"),
    ("exact", "i2"),
    ("repeated", "u1"),
    ("timed", "u1"),
)


class Table(NamedTuple):
    head: Records
    cells: Records
    pairs: Records
    lookup: NDArray[np.int32]  # open addressing: row 0 for cells, row 1 for pairs; 1 + the number, or 0
    counts: NDArray[np.float64]  # (pair, slot)
    rows: Records  # (cell, slot)
    slots: Records
    ring: Records
    moves: Records  # by pair; empty without rewards


def empty_table(cells: int, pairs: int, slots: int, *, rewards: bool) -> Table:
    """`pairs` is a power of two."""
    return Table(
        np.zeros(1, HEAD),
        np.zeros(cells, CELL),
        np.zeros(pairs, PAIR),
        np.zeros((2, 2 * pairs), np.int32),
        np.zeros((pairs, slots)),
        np.zeros((cells, slots), ROW),
        np.zeros(slots, SLOT),
        np.zeros(MEMORY, STEP),
        np.zeros(pairs if rewards else 0, MOVE),
    )


def filled_parts(table: Table) -> dict[str, Records]:
    """All that the table holds, without its spare room or its lookup."""
    steps, cells, pairs = table.head[["steps", "cells", "pairs"]].item()
    used = {"cells": cells, "rows": cells, "pairs": pairs, "counts": pairs, "moves": pairs, "ring": steps}
    return {name: array[: used.get(name)] for name, array in table._asdict().items() if name != "lookup"}


def table_of(parts: dict[str, Records], cells: int, pairs: int, slots: int, *, rewards: bool) -> Table:
    table = empty_table(cells, pairs, slots, rewards=rewards)
    for name, part in parts.items():
        # As bytes, since NumPy copies records field by field.
        source, target = part.view(f"V{part.itemsize}"), getattr(table, name).view(f"V{part.itemsize}")
        target[tuple(map(slice, part.shape))] = source
    direct(_index_all)(table)
    return table


@inlined
def mix(key: int, outcome: int) -> int:
    mixed = (key * 0x2545F4914F6CDD1D + outcome) * 0x5851F42D4C957F2D
    return (mixed >> 32) ^ (mixed >> 49)


@inlined
def _cell_entry(table: Table, key: int) -> int:
    mask: int = table.lookup.shape[1] - 1
    entry = mix(key, 0) & mask
    while table.lookup[0, entry] and table.cells[table.lookup[0, entry] - 1].key != key:
        entry = (entry + 1) & mask
    return entry


@inlined
def pair_entry(table: Table, key: int, outcome: int) -> int:
    """Where the index holds this pair, or would."""
    mask = table.lookup.shape[1] - 1
    entry = unsigned(mix(key, outcome) & mask)
    while table.lookup[1, entry]:
        pair = table.pairs[unsigned(table.lookup[1, entry] - 1)]
        if pair.key == key and pair.outcome == outcome:
            break
        entry = unsigned((entry + 1) & mask)
    return entry


@inlined
def is_full(table: Table) -> bool:
    head = table.head[0]
    return bool(head.pairs == len(table.pairs) or head.cells == len(table.cells))


@lean
def add_pair(table: Table, key: int, outcome: int) -> int:
    """Number a pair that is not in the table; -1 if there is no room."""
    if is_full(table):
        return -1
    head, entry = table.head[0], _cell_entry(table, key)
    if not table.lookup[0, entry]:
        table.cells[head.cells].key = key
        head.cells += 1
        table.lookup[0, entry] = head.cells
    pair = table.pairs[head.pairs]
    pair.key, pair.outcome, pair.cell = key, outcome, table.lookup[0, entry] - 1
    table.cells[pair.cell].outcomes += 1
    head.pairs += 1
    table.lookup[1, pair_entry(table, key, outcome)] = head.pairs
    return int(head.pairs - 1)


@lean
def _index_all(table: Table) -> None:
    for cell in range(table.head[0].cells):
        table.lookup[0, _cell_entry(table, table.cells[cell].key)] = cell + 1
    for pair in range(table.head[0].pairs):
        table.lookup[1, pair_entry(table, table.pairs[pair].key, table.pairs[pair].outcome)] = pair + 1

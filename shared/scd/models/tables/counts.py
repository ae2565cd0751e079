"""A table's counts as plain arrays: to outlast this version's layout, and to make room in a table that is full.

| name | for each distinct (cell, outcome) pair |
|---|---|
| `cell` | state << 21 | action; or 1 + each earlier symbol, 21 bits each, the latest lowest; or the place, by `view` |
| `outcome` | the symbol or next state << 10 | terminated << 9 | the class of reward |
| `counts` | by context, in the order of `contexts` |
| `rewards` | for a pair whose class is 0, the fields by which `scd.models.tables.rewards` classes its rewards |
"""

from collections.abc import Mapping

import numpy as np

from scd.arrays import Floats, Integers
from scd.jit import direct, lean
from scd.models.base import State
from scd.models.tables import contexts
from scd.models.tables.arrays import MOVE, Table, add_pair, empty_table, raw

_FORGOTTEN = 0.625  # of the pairs. Fewer would have the table rebuilt more often


def exported(table: Table, slot_of: Mapping[int, int]) -> State:
    pairs = table.head["pairs"].item()
    return {
        "view": table.head["cell_view"].item(),
        "cell": table.pairs["key"][:pairs],
        "outcome": table.pairs["outcome"][:pairs],
        "contexts": list(slot_of),
        "counts": table.tallies["count"][list(slot_of.values()), :pairs],
        "rewards": {name: table.moves[name][:pairs] for name in MOVE.names or () if len(table.moves)},
    }


def with_pairs(like: Table, counts: State, room: int = 0) -> Table:
    """A table with these pairs and no visits, and with room for more. Its contexts are otherwise those of `like`."""
    cells, outcomes = np.ascontiguousarray(counts["cell"]), np.ascontiguousarray(counts["outcome"])
    room = room or max(256, 1 << (len(cells) + 2).bit_length())
    table = empty_table(room, room, len(like.slots), rewards=len(like.moves) > 0)
    raw(table.head)[:], raw(table.slots)[:] = raw(like.head), raw(like.slots)
    table.head["cell_view"], table.slots["age"], table.slots["inherited"] = counts["view"], 0, 0
    for name in ("cells", "pairs", "echoes", "last_pair", "pair_before", "loudest", "loudest_cell"):
        table.head[name] = 0
    direct(_add_pairs)(table, cells, outcomes)
    for name, values in counts["rewards"].items():
        table.moves[name][: len(cells)] = values
    return table


def set_counts(table: Table, slot: int, counts: Floats) -> None:
    """Those of the table's first pairs. None of them is a newcomer."""
    tallies = table.tallies[slot, : len(counts)]
    direct(contexts.add_counts)(table, slot, counts - tallies["count"])
    tallies["born"] = -1.0 * (counts > 0)


def without_least_seen(table: Table) -> Table:
    """Whole cells go where that can be: those whose outcomes have least often come again, the oldest first."""
    counts = exported(table, {slot: slot for slot in range(len(table.slots))})
    visits, pairs = counts["counts"].sum(axis=0), table.pairs[: len(counts["cell"])]
    cells = pairs["cell"]
    repeats = (np.bincount(cells, visits) / np.maximum(np.bincount(cells), 1))[cells]
    stays = np.zeros(len(visits), bool)
    stays[np.lexsort((visits, cells, repeats))[int(_FORGOTTEN * len(visits)) :]] = True
    stays[pairs["move"][stays]] = True
    rewards = {name: values[stays] for name, values in counts["rewards"].items()}
    kept = counts | {"cell": counts["cell"][stays], "outcome": counts["outcome"][stays], "rewards": rewards}
    smaller = with_pairs(table, kept, len(table.pairs))
    for slot, its_counts in enumerate(counts["counts"]):
        set_counts(smaller, slot, its_counts[stays])
    return smaller


@lean
def _add_pairs(table: Table, cells: Integers, outcomes: Integers) -> None:
    for pair in range(len(cells)):
        add_pair(table, cells[pair], outcomes[pair])

"""The arrays behind a table model, and the hash index over its cells and (cell, outcome) pairs.

Cells and pairs are numbered as they first appear, so memory follows what was seen. Each stored context has a slot: a
row of `tallies` and of `rows`, and an entry of `slots`. Slot 0 holds no context: replays count in it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Records, record, unsigned
from scd.jit import direct, inlined, lean
from scd.saving.snapshot import kept

RIVALS = 3
TRACKERS, LOCAL_BETS = 2, 3
ECHOES = 1 << 12
CODE_BITS = 21
CODE_MASK = (1 << CODE_BITS) - 1
SYMBOLS = 128
"""Beyond so many, several symbols share a count."""
BUCKETS = 16
EXACT_REWARDS, CLASS_BITS = 6, 9
NEWCOMERS, REPEATS, ECHOED, QUOTED = range(HABITS := 4)
"""Shares of a context's steps: pairs only lately met; and copies: of the cell's last outcome, of what
followed the same history, and of that where the last few steps were such copies too."""

HEAD = record(
    ("cells", "i8"),
    ("pairs", "i8"),
    ("cell_view", "i8"),
    ("active", "u8"),
    ("rivals", "i8", RIVALS),  # slots, or -1
    ("epoch", "i8"),  # challengers from an earlier epoch start afresh
    ("epochs", "i8"),  # so far
    ("last_pair", "i8"),
    ("pair_before", "i8"),
    ("echoed_run", "i8"),  # steps in a row
    ("stuck_run", "i8"),  # likewise
    ("echoes", "u4", 2 * ECHOES),  # the pair that last followed each history: as watched, then as replayed
    ("replaying", "i8"),
    ("ordered_from", "i8"),  # before this step, places in episodes are in doubt
    ("recent", "f8", (2, SYMBOLS + 2)),  # watched, then replayed: faded counts, their total, the next one's weight
    ("loudest_cell", "i8"),
    ("loudest", "f8"),  # its evidence
    ("tolls", "f8", LOCAL_BETS),  # factors on the scan's payoffs, for a context that is restless
)
CELL = record(
    ("key", "i8"),
    ("clock", "i8"),  # visits, which age the trackers
    ("epoch", "i8"),
    ("tracked", "f8", TRACKERS),
    ("doubt", "f8"),  # the odds that this cell has changed
    ("evidence", "f8", LOCAL_BETS),  # Shiryaev-Roberts statistics of this cell alone
    ("low_at", "i8", LOCAL_BETS),  # the latest step at which each was low
    ("run_gain", "f8"),  # what a learner that started afresh `run` visits ago has won since
    ("run", "i4"),
    ("last_pair", "i4"),
    ("outcomes", "i4"),  # distinct ones seen here under any context
    ("mark", "i4"),  # during a replay: 1 + its index among the run's cells
)
PAIR = record(
    ("key", "i8"),  # its cell's
    ("outcome", "i8"),
    ("clock", "i8"),  # its cell's, at its latest visit
    ("tracked", "f8", TRACKERS),
    ("move", "u4"),  # the pair that is the same but for the reward's class, which is 0 there
    ("run", "i4"),  # its visits among the cell's `run`
    ("cell", "u4"),
    ("symbol", "u4"),  # where it counts among SYMBOLS
)
TALLY = record(
    ("count", "f8"),
    ("born", "f8"),  # the context's age when it first saw the pair; negative if its base knew it
    ("as_move", "f8"),  # the counts of the pairs whose move this is
)
ROW = record(
    ("total", "f8"),
    ("squares", "f8"),
    ("move_squares", "f8"),
    ("kinds", "i4"),
    ("moves", "i4"),  # its distinct outcomes, whatever their rewards
    ("inherited", "f4"),  # of the total, during a partial change's first stay
    # The rest follows from those, and spares the loop its divisions.
    ("bucket", "u4"),
    ("scale", "f8"),
    ("floor", "f8"),
    ("per_visit", "f8"),
    ("escape", "f4"),  # as of the latest visit
    ("per_kind", "f4"),
    ("restart_prior", "f4"),
)
SLOT = record(
    ("age", "f8"),  # steps learned
    ("inherited", "f8"),  # those of them that were its base's
    ("next_step", "f8"),
    ("stuck_runs", "f8"),
    ("stuck_steps", "f8"),
    ("habits", "f8", HABITS),
    ("information", "f8", HABITS),  # Fisher's, on each share of copies
    ("copied", "f8", HABITS),  # that times the share's estimate
    ("symbols", "f8", SYMBOLS + 1),  # how often its own steps chose each, and their total
    ("updates", "i8", BUCKETS),
    ("novel", "f8", BUCKETS * BUCKETS),
    ("exposure", "f8", BUCKETS * BUCKETS),
    ("novelty", "f8", BUCKETS * BUCKETS),
)
MOVE = record(
    ("values", "f8", EXACT_REWARDS),
    ("classes", "i2", EXACT_REWARDS),
    ("mean", "f8"),
    ("squares", "f8"),
    ("place", "i8"),
    ("samples", "i2"),
    ("exact", "i2"),
    ("repeated", "u1"),
    ("timed", "u1"),  # whether the time taken may still explain its rewards
    ("varied", "u1"),  # whether it has had to
    ("ties", "u1"),  # with the first reward, before it varied and while places were in doubt
)


@kept
class Table(NamedTuple):
    head: Records
    cells: Records
    pairs: Records
    lookup: NDArray[np.int32]  # open addressing: row 0 for cells, row 1 for pairs; 1 + the number, or 0
    tallies: Records  # by slot and pair
    rows: Records  # by slot and cell
    slots: Records
    moves: Records  # by pair; empty without rewards


def empty_table(cells: int, pairs: int, slots: int, *, rewards: bool) -> Table:
    """`pairs` is a power of two."""
    return Table(
        np.zeros(1, HEAD),
        np.zeros(cells, CELL),
        np.zeros(pairs, PAIR),
        np.zeros((2, 2 * pairs), np.int32),
        np.zeros((slots, pairs), TALLY),
        np.zeros((slots, cells), ROW),
        np.zeros(slots, SLOT),
        np.zeros(pairs if rewards else 0, MOVE),
    )


def enlarged(table: Table, cells: int, pairs: int, slots: int) -> Table:
    larger = empty_table(cells, pairs, slots, rewards=len(table.moves) > 0)
    for old, new in zip(table, larger, strict=True):
        if new is not larger.lookup:
            raw(new)[tuple(map(slice, old.shape))] = raw(old)
    direct(index_all)(larger)
    return larger


def raw(records: Records) -> Records:
    """As bytes, since NumPy copies records field by field."""
    return records.view(f"V{records.itemsize}")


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
def _pair_entry(table: Table, key: int, outcome: int) -> int:
    """Where the index holds this pair, or would."""
    mask = table.lookup.shape[1] - 1
    entry = mix(key, outcome) & mask
    while table.lookup[1, unsigned(entry)]:
        pair = table.pairs[unsigned(table.lookup[1, unsigned(entry)] - 1)]
        if pair.key == key and pair.outcome == outcome:
            break
        entry = (entry + 1) & mask
    return int(entry)


@inlined
def find_pair(table: Table, key: int, outcome: int) -> int:
    """Its number, or -1."""
    return int(table.lookup[1, unsigned(_pair_entry(table, key, outcome))] - 1)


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
    symbol = outcome >> CLASS_BITS + 1
    pair.symbol = 0 if key & CODE_MASK == symbol + 1 else 1 + symbol % (SYMBOLS - 1)  # a run of one symbol counts once
    move = find_pair(table, key, outcome >> CLASS_BITS << CLASS_BITS)
    pair.move = head.pairs if move < 0 else move
    table.cells[pair.cell].outcomes += 1
    head.pairs += 1
    table.lookup[1, _pair_entry(table, key, outcome)] = head.pairs
    return int(head.pairs - 1)


@lean
def index_all(table: Table) -> None:
    for cell in range(table.head[0].cells):
        table.lookup[0, _cell_entry(table, table.cells[cell].key)] = cell + 1
    for pair in range(table.head[0].pairs):
        table.lookup[1, _pair_entry(table, table.pairs[pair].key, table.pairs[pair].outcome)] = pair + 1

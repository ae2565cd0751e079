"""How a context predicts and learns.

In a cell with n visits and t distinct outcomes, the chance of an escape, an outcome not among the t, is

    novelty / (n + novelty)

where novelty is learned for each (t, n) bucket from the context's own escapes. So it is near 0 in a world that has
been deterministic, and stays large where rows have long tails. The t outcomes share the rest by their counts, shrunk
toward equal shares by as much as chance could explain their spread (James and Stein, 1961).

Learning only adds to sums, so that steps can be taken back.
"""

import math
from typing import Any

import numpy as np

from scd.jit import inlined, lean
from scd.models.table.arrays import BUCKETS, MEMORY, NOBODY, PLACE, SEAM, STRAY, Table, signed, unsigned
from scd.steps import PROBING

_KIND_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, 256, 1024, 4096])
_KIND_BUCKETS = (
    (np.searchsorted(_KIND_EDGES, np.arange(_KIND_EDGES[-1] + 1), side="right") - 1).clip(0).astype(np.uint8)
)
_REPEAT_BUCKETS = np.log2(np.arange(1, 2 ** (BUCKETS - 1) + 1)).astype(np.uint8)
_FIRST_NOVELTY = 0.5 + 0.5 * _KIND_EDGES
# The exposure after which rows without any escape are more likely closed than merely lucky.
_CLOSED_AFTER = 40.0
_STALE_AFTER = 128  # steps taken back
_DOUBTFUL_STEPS = 32


@inlined
def escape_chance(slot: Any, row: Any) -> float:
    novelty = slot.novelty[row.bucket]
    return float(novelty / (row.total + novelty))


@inlined
def strangeness(slot: Any) -> float:
    """How often an escape goes to an outcome that no context has seen in its cell, when it need not."""
    return float((slot.strange + 0.5) / (slot.strange + slot.familiar + 1))


@inlined
def escape_share(to_strange: float, row: Any, outcomes: int, strange: bool) -> float:
    """The part of an escape that goes to one outcome. Those that no context has seen here count as one."""
    elsewhere = outcomes - row.kinds
    if strange:
        return to_strange if elsewhere > 0 else 1.0
    return float((1 - to_strange) / max(elsewhere, 1))


@inlined
def predict(slot: Any, row: Any, count: float, outcomes: int, strange: bool) -> float:
    escape = escape_chance(slot, row)
    if count > 0:
        return float((1 - escape) * (count * row.scale + row.floor))
    return escape * escape_share(strangeness(slot), row, outcomes, strange)


@inlined
def newcomer_chance(slot: Any) -> float:
    """A generous bound on the chance that a sequence stays among cells which the context has only just met.

    Rows alone cannot tell when a sequence moves on to other symbols, since they have no opinion on new cells.
    """
    return float(0.5 + 0.5 * min(1.0, 4 * (slot.visited + 1) / (slot.age + 1)))


@inlined
def tally(slot: Any, row: Any, count: float, change: int) -> None:
    """Add or take back one visit to a row, of an outcome that has `count` others."""
    if row.total == 0:
        slot.visited, row.born = slot.visited + 1, slot.age
    slot.age += change
    row.total = total = row.total + change
    row.squares += change * (2 * count + 1)
    if count == 0:
        row.kinds += change
        if row.kinds == 0:
            slot.visited -= 1
            row.bucket = row.per_visit = 0
            return
        row.per_kind, row.restart_prior = 1 / row.kinds, 1 + 0.5 * math.sqrt(row.kinds)
    kinds, per_visit = row.kinds, 1 / total
    repeats = unsigned(min(int(total) - kinds, len(_REPEAT_BUCKETS) - 1))
    row.bucket = _KIND_BUCKETS[unsigned(min(kinds, len(_KIND_BUCKETS) - 1))] * BUCKETS + _REPEAT_BUCKETS[repeats]
    expected, spread = (kinds - 1) * (total - kinds), kinds * row.squares - total * total
    shrink = min(1.0, (expected + 1e-9) / (spread + 1e-9))
    row.scale, row.floor, row.per_visit = (1 - shrink) * per_visit, shrink * row.per_kind, per_visit
    row.escape = escape_chance(slot, row)


@inlined
def note_escape(slot: Any, row: Any, step: Any, change: int) -> None:
    if step.outcomes > row.kinds:
        if step.strange:
            slot.strange = max(0.0, slot.strange + change)
        else:
            slot.familiar = max(0.0, slot.familiar + change)


@inlined
def note_visit(slot: Any, row: Any, escaped: bool, change: int) -> None:
    """Count a visit to a row, as it stood before that visit, toward the novelty of rows like it."""
    if row.total > 0:
        if escaped:
            slot.novel[row.bucket] += change
        else:
            slot.exposure[row.bucket] += change * row.per_visit
        kinds = unsigned(row.bucket // BUCKETS)
        slot.updates[kinds] += 1
        if escaped or (slot.updates[kinds] < 1024 and slot.updates[kinds] & 7 == 0) or slot.updates[kinds] & 127 == 0:
            refresh_novelty(slot, signed(kinds))


@lean
def refresh_novelty(slot: Any, kinds: int) -> None:
    """Each bucket's estimate is the prior of the next, whose rows have had twice the visits."""
    novelty, novel, exposure = _FIRST_NOVELTY[kinds], 0.0, 0.0
    for bucket in range(kinds * BUCKETS, (kinds + 1) * BUCKETS):
        novelty = (max(0.0, slot.novel[bucket]) + 1) / (max(0.0, slot.exposure[bucket]) + 1 / novelty)
        slot.novelty[bucket] = novelty
        novel, exposure = novel + slot.novel[bucket], exposure + slot.exposure[bucket]
    if novel <= 0:
        for bucket in range(kinds * BUCKETS, (kinds + 1) * BUCKETS):
            slot.novelty[bucket] = novelty * (_CLOSED_AFTER / (_CLOSED_AFTER + max(0.0, exposure))) ** 2


@inlined
def teach(table: Table, owner: int, step: Any) -> None:
    pair, owner = unsigned(step.pair), unsigned(owner)
    slot, row, count = table.slots[owner], table.rows[table.pairs[pair].cell, owner], table.counts[pair, owner]
    note_visit(slot, row, count == 0, 1)
    if count == 0:
        note_escape(slot, row, step, 1)
    tally(slot, row, count, 1)
    table.counts[pair, owner] = count + 1


@inlined
def trains(step: Any) -> bool:
    return bool(step.pair >= 0 and not step.flags & (PROBING | SEAM | STRAY))


@inlined
def seam_length(table: Table) -> int:
    """After a change, this many symbols follow symbols of the old context, and may fit neither."""
    view = table.head[0].cell_view
    return int(view) if 0 < view < PLACE else 0


@lean
def _doubt_first_visits(table: Table, change: int) -> None:
    """A change shows only in cells that were visited before, so it may have begun some first visits earlier."""
    for time in range(max(0, change - _DOUBTFUL_STEPS, table.head[0].steps - MEMORY), change):
        step = table.ring[time % MEMORY]
        if step.owner != NOBODY and trains(step) and table.rows[table.pairs[step.pair].cell, step.owner].total == 1:
            unlearn(table, signed(step.owner), time, time + 1)
            step.flags |= STRAY


@lean
def learn(table: Table, owner: int, start: int, stop: int) -> None:
    seam = 0
    if owner != table.head[0].active:
        seam = seam_length(table)
        _doubt_first_visits(table, start)
    for time in range(start, stop):
        step = table.ring[time % MEMORY]
        step.owner = owner
        if time < start + seam:
            step.flags |= STRAY
        if trains(step):
            teach(table, owner, step)


@lean
def unlearn(table: Table, owner: int, start: int, stop: int) -> None:
    slot = table.slots[owner]
    for time in range(stop - 1, start - 1, -1):
        step = table.ring[time % MEMORY]
        step.owner = NOBODY
        if trains(step) and table.counts[step.pair, owner] > 0:
            row, count = table.rows[table.pairs[step.pair].cell, owner], table.counts[step.pair, owner] - 1
            table.counts[step.pair, owner] = count
            tally(slot, row, count, -1)
            if count == 0:
                note_escape(slot, row, step, -1)
            note_visit(slot, row, count == 0, -1)
    if stop - start > _STALE_AFTER:
        for kinds in range(BUCKETS):
            refresh_novelty(slot, kinds)


@lean
def inherit(table: Table, owner: int, base: int) -> None:
    """Make `owner` a copy of `base`, save for the marked cells, whose marks are cleared. Scratch stands for nothing."""
    table.slots[owner] = table.slots[base]
    table.slots[owner].stored = 1
    for pair in range(table.head[0].pairs):
        table.counts[pair, owner] = 0 if table.cells[table.pairs[pair].cell].mark else table.counts[pair, base]
    for cell in range(table.head[0].cells):
        table.rows[cell, owner] = table.rows[cell, 0 if table.cells[cell].mark else base]
        table.cells[cell].mark = 0


@lean
def reset_scratch(table: Table) -> None:
    """Scratch holds no counts between calls, so this makes it a context that knows nothing."""
    slot = table.slots[0]
    slot.strange = slot.familiar = slot.age = slot.visited = 0
    slot.stored = 0
    for kinds in range(BUCKETS):
        slot.updates[kinds] = 0
        for bucket in range(kinds * BUCKETS, (kinds + 1) * BUCKETS):
            slot.novel[bucket] = slot.exposure[bucket] = 0
            slot.novelty[bucket] = _FIRST_NOVELTY[kinds]

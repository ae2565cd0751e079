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

from scd.arrays import Floats, signed, unsigned
from scd.evidence.log import FLAGS, STEP
from scd.jit import inlined, lean
from scd.models.tables.arrays import BUCKETS, NEWCOMERS, SYMBOLS, Table
from scd.models.tables.habits import habit_pace, own_age
from scd.models.tables.keys import BY_PLACE, pair_of
from scd.steps import PROBING

STRAY = 8
"""A flag on a step that trains no context, since it may depend on the steps of another."""

_KIND_EDGES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 64, 128, 256, 1024, 4096])
_KIND_BUCKETS = (
    (np.searchsorted(_KIND_EDGES, np.arange(_KIND_EDGES[-1] + 1), side="right") - 1).clip(0).astype(np.uint8)
)
_REPEAT_BUCKETS = np.log2(np.arange(1, 2 ** (BUCKETS - 1) + 1)).astype(np.uint8)
_FIRST_NOVELTY = 0.5 + 0.5 * _KIND_EDGES
_CLOSED_AFTER = 40.0  # the exposure after which rows without any escape are more likely closed than merely lucky
_STALE_AFTER = 128  # steps taken back
_DOUBTFUL_STEPS = 32  # before a change
_NEWCOMER_STEPS, _NEWCOMER_AGE = 1024, 0.25  # a pair is new for so many steps, or this share of a shorter life
_YOUNG_UPDATES, _YOUNG_PERIOD, _PERIOD = 1024, 8, 128  # visits between estimates of novelty: at first, and later


@inlined
def escape_chance(slot: Any, row: Any) -> float:
    novelty = slot.novelty[row.bucket]
    return float(novelty / (row.total + novelty))


@inlined
def chance_of(row: Any, count: float, escape: float, outcomes: int) -> float:
    """An escape is shared among the `outcomes` that only other contexts have seen in the cell, and one more."""
    if_seen, if_not = (1 - escape) * (count * row.scale + row.floor), escape / (outcomes - row.kinds + 1)
    return float(if_seen if count > 0 else if_not)


@inlined
def odds_of(slot: Any, row: Any, count: float, outcomes: int) -> float:
    """One over that chance, by one division, for which all else in a step waits."""
    novelty = slot.novelty[row.bucket]
    weight = row.total * (count * row.scale + row.floor) if count > 0 else novelty / (outcomes - row.kinds + 1)
    return float((row.total + novelty) / weight)


@inlined
def is_new(slot: Any, counted: Any, visitors_from: float) -> bool:
    """Whether a context has only just met a pair, if at all. From the age `visitors_from` it has only had visitors."""
    lately = min(visitors_from - 1, slot.age - min(_NEWCOMER_STEPS, _NEWCOMER_AGE * own_age(slot)))
    return bool((counted.born >= 0) & ((counted.count == 0) | (counted.born > lately)))


@inlined
def tally(table: Table, owner: int, pair: int, change: float) -> None:
    """Add or take back visits to a pair."""
    symbols, chosen = table.slots[owner].symbols, change * (table.rows[owner, table.pairs[pair].cell].kinds != 1)
    symbols[table.pairs[pair].symbol] += chosen
    symbols[SYMBOLS] += chosen
    _recount(table, owner, pair, change)


@inlined
def _recount(table: Table, owner: int, pair: int, change: float) -> None:
    slot, counted, row = table.slots[owner], table.tallies[owner, pair], table.rows[owner, table.pairs[pair].cell]
    count = counted.count
    counted.count, row.total = count + change, row.total + change
    row.squares += change * (2 * count + change)
    if count == 0 or counted.count == 0:
        counted.born = slot.age if counted.born >= 0 else counted.born
        row.kinds += 1 if count == 0 else -1
        row.per_kind, row.restart_prior = 1 / max(row.kinds, 1), 1 + 0.5 * math.sqrt(row.kinds)
    if len(table.moves):
        move = table.tallies[owner, table.pairs[pair].move]
        row.moves += (move.as_move == 0) - (move.as_move + change == 0)
        row.move_squares += change * (2 * move.as_move + change)
        move.as_move += change
    slot.age += change
    kinds, total = row.kinds, max(row.total, 1.0)
    repeats = unsigned(min(int(total) - kinds, len(_REPEAT_BUCKETS) - 1))
    row.bucket = _KIND_BUCKETS[unsigned(min(kinds, len(_KIND_BUCKETS) - 1))] * BUCKETS + _REPEAT_BUCKETS[repeats]
    expected, spread = (kinds - 1) * (total - kinds), kinds * row.squares - total * total
    shrink, row.per_visit = min(1.0, (expected + 1e-9) / (spread + 1e-9)), 1 / total
    row.scale, row.floor, row.escape = (1 - shrink) * row.per_visit, shrink * row.per_kind, escape_chance(slot, row)


@inlined
def _note_visit(table: Table, owner: int, pair: int, change: float) -> None:
    """Count a visit toward the novelty of rows like this one, as it stood before that visit."""
    slot, row = table.slots[owner], table.rows[owner, table.pairs[pair].cell]
    if row.total > 0:
        escaped = table.tallies[owner, pair].count == 0
        if escaped:
            slot.novel[row.bucket] += change
        else:
            slot.exposure[row.bucket] += change * row.per_visit
        kinds = unsigned(row.bucket // BUCKETS)
        slot.updates[kinds] += 1
        period = _YOUNG_PERIOD if slot.updates[kinds] < _YOUNG_UPDATES else _PERIOD
        if escaped or slot.updates[kinds] & (period - 1) == 0:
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


@lean
def refresh_all(table: Table, owner: int) -> None:
    for kinds in range(BUCKETS):
        refresh_novelty(table.slots[owner], kinds)


@inlined
def teach(table: Table, owner: int, pair: int) -> None:
    _note_visit(table, owner, pair, 1.0)
    tally(table, owner, pair, 1.0)


@inlined
def trains(rows: Floats, index: int) -> bool:
    return not signed(rows[unsigned(index), FLAGS]) & (PROBING | STRAY)


@inlined
def trained_pair(table: Table, rows: Floats, index: int) -> int:
    return pair_of(table, rows, index) if trains(rows, index) else -1


@inlined
def seam_length(table: Table) -> int:
    """After a change, this many symbols follow symbols of the old context, and may fit neither."""
    view = table.head[0].cell_view
    return int(view) if 0 < view < BY_PLACE else 0


@lean
def learn(table: Table, owner: int, rows: Floats, start: int, stop: int) -> None:
    slot = table.slots[owner]
    seam = seam_length(table) if slot.next_step != rows[start, STEP] else 0
    for index in range(start, stop):
        if index < start + seam:
            rows[index, FLAGS] = signed(rows[index, FLAGS]) | STRAY
        pair = trained_pair(table, rows, index)
        if pair >= 0:
            surplus = is_new(slot, table.tallies[owner, pair], math.inf) - slot.habits[NEWCOMERS]
            slot.habits[NEWCOMERS] += surplus * habit_pace(slot)
            teach(table, unsigned(owner), unsigned(pair))
    slot.next_step = rows[stop - 1, STEP] + 1


@lean
def unlearn(table: Table, owner: int, rows: Floats, start: int, stop: int, doubting: bool) -> None:
    """A change shows only in cells that were visited before. So, if `doubting`, the first visits just before go too."""
    for index in range(stop - 1, max(0, start - _DOUBTFUL_STEPS * doubting) - 1, -1):
        pair = trained_pair(table, rows, index)
        if pair < 0:
            continue
        is_first = table.rows[owner, table.pairs[pair].cell].total == 1
        if table.tallies[owner, pair].count > 0 and (index >= start or is_first):
            tally(table, unsigned(owner), unsigned(pair), -1.0)
            _note_visit(table, unsigned(owner), unsigned(pair), -1.0)
            if index < start:
                rows[index, FLAGS] = signed(rows[index, FLAGS]) | STRAY
    table.slots[owner].next_step = rows[start, STEP]
    if stop - start > _STALE_AFTER:
        refresh_all(table, owner)


@lean
def add_counts(table: Table, owner: int, counts: Floats) -> None:
    """Give a context so many more visits to each pair, or fewer, without a lesson on novelty or shares."""
    for pair in range(len(counts)):
        if counts[pair]:
            _recount(table, unsigned(owner), unsigned(pair), counts[pair])

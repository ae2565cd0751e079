"""The loops over steps: for new ones, and for a run that is replayed under any context."""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Records, Singles, signed, unsigned
from scd.evidence.log import SCORE, STEP
from scd.evidence.memory import remember
from scd.evidence.sums import ends_period, take_bets
from scd.jit import inlined, lean
from scd.jit.lanes import highest, laned, store
from scd.models.tables.arrays import LOCAL_BETS, SYMBOLS, Table
from scd.models.tables.challengers import FAST, SLOW, settle
from scd.models.tables.contexts import seam_length, tally, teach, trains
from scd.models.tables.habits import learn_copies
from scd.models.tables.keys import pair_of, write_notes

WARM_UP = 48
"""The stream's first steps, which only teach."""
_DISPERSION_TOLL = 0.02  # what a cell's scan pays a visit, for each unit by which the slow tracker strays too far

# In a replay, each cell is also learned afresh, by a mixture of learners. Each has a prior worth so many visits, and
# so many more for each outcome that the context knows. It is spread over equal shares, escapes, and the context itself.
_PRIORS = np.array(
    [
        [0.02, 0.0, 0.3, 0.7, 0.0],  # one outcome only
        [0.5, 0.25, 0.6, 0.4, 0.0],  # a few
        [1.0, 0.0, 0.1, 0.9, 0.0],  # a few others
        [0.0, 2.0, 0.95, 0.05, 0.0],  # all that it had
        [2.0, 1.5, 0.1, 0.1, 0.8],  # much as before
        [0.0, 15.0, 0.15, 0.0, 0.85],  # nearly as before
    ]
)
LEARNERS = len(_PRIORS)
VISITS, NATS = LEARNERS, LEARNERS + 1
"""Columns that follow the learners' shares of the mixture."""


class Aside(NamedTuple):
    """Room for what the challengers know of the watched steps, while they are lent to a replay."""

    cells: Records
    pairs: Records
    numbers: Integers
    """Of those pairs."""


@lean
def watch(table: Table, banks: Records, rows: Floats, start: int, stop: int) -> int:
    """`Model.watch` in one loop, since a table learns from each step. It also stops when the table is full."""
    head, bank = table.head[0], banks[0]
    owner, slot = head.active, table.slots[head.active]
    for index in range(start, stop):
        if head.pairs + 2 > len(table.pairs) or head.cells + 2 > len(table.cells):
            return index
        write_notes(table, rows, index)
        row, score = rows[unsigned(index)], 0.0
        slot.next_step = row[STEP] + 1
        pair = pair_of(table, rows, index)
        if pair >= 0:
            gains = settle(table, owner, unsigned(pair), signed(row[STEP]), math.inf)[0]
            if trains(rows, index):
                teach(table, owner, unsigned(pair))
            if row[STEP] >= WARM_UP:
                row[SCORE] = score = highest(take_bets(laned(bank), gains))
                if score >= 1:
                    return index + 1
                if ends_period(row[STEP]):
                    remember(bank)
                    bank.shared_wariness = learn_copies(slot)
                    for bet in range(LOCAL_BETS):
                        head.tolls[bet] = 1 / (
                            1 + bank.toll[FAST + bet] + _DISPERSION_TOLL * (bank.dispersion[SLOW] - 1)
                        )
    return stop


@inlined
def _learn_afresh(
    mixture: Floats, count: int, kinds: int, odds: float, flat: float, escaped: float, fresh: float
) -> None:
    total = 0.0
    for learner in range(LEARNERS):
        prior = _PRIORS[learner]
        weight, payoff = prior[0] + prior[1] * kinds, prior[2] * flat + prior[3] * escaped + prior[4]
        share = mixture[learner] if mixture[VISITS] else 1 / LEARNERS
        mixture[learner] = share * (fresh * (count * odds + weight * payoff) / (mixture[VISITS] + weight) + 1 - fresh)
        total += mixture[learner]
    for learner in range(LEARNERS):
        mixture[learner] = max(mixture[learner] / total, 1e-30)
    mixture[VISITS] += 1
    mixture[NATS] += math.log(total)


@lean
def replay(
    table: Table,
    owner: int,
    rows: Floats,
    start: int,
    is_own: bool,
    signals: Singles,
    fits: Floats,
    cells: Integers,
    mixtures: Floats,
    aside: Aside,
) -> int:
    """Fill in the signals and fits of steps that the context does not hold. It learns from them as it goes.

    If they are its own, it keeps them. Otherwise it forgets them again, and each cell that it has an opinion on gets an
    entry of `cells` and a row of `mixtures`, which was zero. Returns the number of those.
    """
    head, slot, found = table.head[0], table.slots[owner], 0
    watched = head.epoch, head.loudest, head.loudest_cell, head.last_pair, head.pair_before, head.echoed_run
    head.epochs += 1
    head.epoch, head.replaying, head.loudest, head.echoed_run, met = head.epochs, 1, 0, 0, 0
    stuck_run, head.stuck_run = head.stuck_run, 0
    for entry in range(SYMBOLS + 2):
        head.recent[1, entry] = 0
    visitors_from, first = (math.inf, 0) if is_own else (slot.age, seam_length(table))
    seen, symbols = table.tallies[0], table.slots[0].symbols
    for entry in range(SYMBOLS + 1):
        symbols[entry] = slot.symbols[entry]
    for offset in range(len(signals)):
        pair = pair_of(table, rows, start + offset) if offset >= first else -1
        fits[offset] = math.nan
        if pair < 0:
            continue
        cell = table.cells[table.pairs[pair].cell]
        row = table.rows[owner, table.pairs[pair].cell]
        if not is_own and not seen[pair].count:
            aside.pairs[met], aside.numbers[met], met = table.pairs[pair], pair, met + 1
            if not cell.mark:
                aside.cells[found] = cell
        gains, odds, flat, escaped, fresh = settle(
            table, unsigned(owner), unsigned(pair), signed(rows[start + offset, STEP]), visitors_from
        )
        store(signals[offset], 0, gains)
        if is_own:
            if trains(rows, start + offset):
                teach(table, unsigned(owner), unsigned(pair))
            continue
        if not cell.mark:
            cells[found] = table.pairs[pair].cell if odds else -1 - signed(table.pairs[pair].cell)
            found += 1
            cell.mark = found
        if cells[cell.mark - 1] >= 0:
            fits[offset] = math.log((cell.outcomes + 1) / odds)
            _learn_afresh(mixtures[cell.mark - 1], seen[pair].count, row.kinds, odds, flat, escaped, fresh)
        seen[pair].count += 1
        tally(table, unsigned(owner), unsigned(pair), 1.0)
    head.replaying = 0
    if is_own:
        slot.next_step = rows[start + len(signals) - 1, STEP] + 1
        return 0
    head.epoch, head.loudest, head.loudest_cell, head.last_pair, head.pair_before, head.echoed_run = watched
    head.stuck_run = stuck_run
    for index in range(met):
        pair = aside.numbers[index]
        tally(table, unsigned(owner), unsigned(pair), -seen[pair].count)
        seen[pair].count, table.pairs[pair] = 0, aside.pairs[index]
    for entry in range(SYMBOLS + 1):
        slot.symbols[entry] = symbols[entry]
    known = 0
    for index in range(found):
        number = cells[index] if cells[index] >= 0 else -1 - cells[index]
        aside.cells[index].outcomes = table.cells[number].outcomes
        table.cells[number] = aside.cells[index]
        if cells[index] >= 0:
            cells[known] = cells[index]
            for column in range(NATS + 1):
                mixtures[known, column] = mixtures[index, column]
            known += 1
    return known

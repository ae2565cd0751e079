"""Challengers bet against a context p, step by step. One that predicts q is paid q(x) / p(x), which averages 1."""

import math
from typing import Any

import numpy as np

from scd.arrays import signed, unsigned
from scd.evidence.bank import SCAN_STEPS
from scd.jit import inlined
from scd.jit.lanes import LANES, Lanes, loaded, log, replaced
from scd.models.tables.arrays import ECHOED, LOCAL_BETS, NEWCOMERS, QUOTED, REPEATS, RIVALS, Table
from scd.models.tables.cells import recall, restart, scan, stake_by_doubt, track, visit
from scd.models.tables.contexts import chance_of, escape_chance, is_new, odds_of
from scd.models.tables.habits import (
    QUOTE_STEPS,
    echo_excess,
    habit_pace,
    habit_payoff,
    note_copy,
    repeat_excess,
    shares_payoff,
    stuck_payoff,
)
from scd.models.tables.keys import TRANSITIONS

FLAT = 0
"""All outcomes that the cell has had are equally likely."""
WILD = 1
"""Mostly that, or an escape."""
MILD = 2
"""Mostly the context, with a little of both."""
FAST, SLOW = 3, 4
"""The cell's recent frequencies, by weak estimators at two rates."""
RESTARTING = 5
"""A learner of the cell that starts afresh whenever it is behind."""
SOME_CELLS = 6
"""That learner, in each cell as far as the cell's own evidence goes."""
NEWCOMER = 7
"""A sequence stays among pairs that the context has only just met."""
AGAIN = 8
"""It is stuck among them: each cell is followed by what followed it last time."""
ECHO = 9
"""A sequence does what it did the last time that it had this longer history."""
SHARES = 10
"""Its symbols come in their recent shares, whatever came before them, in the cells that leave a choice."""
FLATTER_MOVES, SURER_MOVES = ECHO, SHARES
"""In their place, for transitions with rewards: the next states' chances, rewards aside, even out or part."""
RIVAL = 11
"""And the next few: a stored context."""
ONE_CELL = RIVAL + RIVALS
"""A scan for the one cell in which FAST, SLOW and RESTARTING have won most."""

WEIGHTS = (0.1, 0.05, 0.1, 0.02, 0.05, 0.08, 0.1, 0.02, 0.02, 0.02, 0.02) + (0.5,) * RIVALS

_WILD, _MILD = (0.1, 0.5, 0.4), (0.85, 0.12, 0.03)  # stakes on the context, on equal shares, and on an escape
_FAST = (0.8, 0.2)  # on the tracker, and on equal shares
_RESTARTING = (0.75, 0.25)  # its prior: on equal shares, and on an escape
_TRACKER_TOLL = 0.2  # of the row's regret. More hides changes in rows with many outcomes
_FLAT_TOLL = 0.6  # likewise. Where outcomes are equally likely, these bets are the truth
_RIVAL_TOLL = 0.7  # likewise
_LEAST_PAYOFF = 1e-9
_NEWCOMER_SHARE = 0.9  # of the steps
_MOST_ECHO = 3.0  # a few rare words that come again are no new habit
_RECALLED = 0.6  # of the repeats in a table of one cell, which are of any recent outcome rather than of the last
_EVEN = np.ones(LANES, np.float32)
_TOLLS = (np.arange(LANES) == FLAT) * np.float32(_FLAT_TOLL)
# Where phrases come again, they do so in bursts and by topic, which these bets take for a change.
_BURSTS = np.zeros(LANES, np.float32)
_BURSTS[[FAST, ECHO]], _BURSTS[[SLOW, ONE_CELL]], _BURSTS[RIVAL:ONE_CELL] = 20, 6, 3
_MORE_COPIES = 0.5  # of the steps that the context does not take for copies


@inlined
def settle(
    table: Table, owner: int, number: int, step: int, visitors_from: float
) -> tuple[Lanes, float, float, float, float]:
    """The log of each challenger's payoff for a pair.

    `visitors_from` is the context's age when a replay of another's steps began, and infinite for its own steps.
    Also returns 1 / p(x), the payoffs of equal shares and of an escape, and the chance that the step is no copy. The
    first three are 0 if the context has not been in the cell.
    """
    head, pair, slot = table.head[0], table.pairs[number], table.slots[owner]
    cell, row, count = table.cells[pair.cell], table.rows[owner, pair.cell], table.tallies[owner, number].count
    payoffs, odds, flat, escaped, fresh, mild = loaded(_EVEN, 0), 0.0, 0.0, 0.0, 1.0, 1.0
    is_own = visitors_from == math.inf
    if row.total > 0:
        age, escape = visit(cell, pair, head.epoch), escape_chance(slot, row)
        odds = odds_of(slot, row, count, cell.outcomes)
        flat, escaped = ((1 - escape) * row.per_kind * odds, 0.0) if count > 0 else (1.0, 1 / escape)
        fresh, echo = _copies(table, owner, number, (odds, recall(cell, pair, age, odds)))
        payoffs, local = _bet_on_cell(cell, pair, age, row, (odds, flat, escaped), fresh)
        if is_own:
            scan(head, cell, signed(pair.cell), step, local)
            payoffs = _bet_on_rivals(payoffs, table, number, row, odds)
        payoffs = fresh * payoffs + (1 - fresh)  # a copy says nothing about the table
        payoffs = replaced(replaced(payoffs, SOME_CELLS, stake_by_doubt(cell, local[2])), ECHO, echo)
        mild += fresh * (_blend(_MILD, flat, escaped) - 1)
        if len(table.moves):
            payoffs = _bet_on_moves(payoffs, row, table.tallies[owner, pair.move].as_move)
    payoffs = replaced(payoffs, ONE_CELL, (is_own * head.loudest + 1) * (1 / (LOCAL_BETS * SCAN_STEPS)))
    if head.cell_view != TRANSITIONS:
        is_newcomer, pace = is_new(slot, table.tallies[owner, number], visitors_from), is_own * habit_pace(slot)
        payoffs = replaced(payoffs, NEWCOMER, habit_payoff(slot, NEWCOMERS, is_newcomer, _NEWCOMER_SHARE, pace))
        payoffs = replaced(payoffs, AGAIN, stuck_payoff(head, slot, is_newcomer & (cell.last_pair == number), is_own))
        by_shares = shares_payoff(head.recent[head.replaying], slot, pair.symbol) if row.kinds != 1 else 1.0
        by_shares = min(by_shares, odds) if odds else by_shares  # no bet is surer than certain
        payoffs = replaced(payoffs, SHARES, by_shares * (0.5 + 0.5 * mild))
    cell.last_pair = number
    # Copies make steps depend on each other.
    tempering = (1 + slot.habits[REPEATS] + slot.habits[ECHOED]) * (1 + loaded(_BURSTS, 0) * slot.habits[ECHOED])
    return log(payoffs) * (1 / tempering), odds, flat, escaped, fresh


@inlined
def _blend(stakes: tuple[float, float, float], flat: float, escaped: float) -> float:
    return stakes[0] + stakes[1] * flat + stakes[2] * escaped


@inlined
def _copies(table: Table, owner: int, number: int, paid: tuple[float, float]) -> tuple[float, float]:
    """The chance that the step was drawn from the table rather than copied, and the payoff of ECHO."""
    head, slot, cell, (odds, recalled) = table.head[0], table.slots[owner], table.pairs[number].cell, paid
    has_choice, echoes = table.rows[owner, cell].kinds > 1, QUOTED if head.echoed_run >= QUOTE_STEPS else ECHOED
    repeated = repeat_excess(table, owner, table.cells[cell], number, odds) if has_choice else 0.0
    if repeated and head.cell_view == 0:  # among several cells, recent outcomes reach further back than a burst lasts
        repeated += _RECALLED * (recalled - 1 - repeated)
    echoed = echo_excess(table, owner, number, odds) * has_choice if head.cell_view != TRANSITIONS else 0.0
    repeat_share, echo_share = slot.habits[REPEATS], slot.habits[echoes]
    blend = 1 + repeat_share * repeated + echo_share * echoed
    per_blend = 1 / blend
    fresh = min(1.0, (1 - repeat_share * (repeated != 0) - echo_share * (echoed != 0)) * per_blend)
    echo = 1 + _MORE_COPIES * (echoes == ECHOED) * (1 - echo_share - repeat_share) * echoed * per_blend
    if not head.replaying:
        note_copy(slot, signed(REPEATS), repeated, blend)
        note_copy(slot, echoes, echoed, blend)
    return fresh, min(echo, _MOST_ECHO)


@inlined
def _bet_on_cell(
    cell: Any, pair: Any, age: int, row: Any, paid: tuple[float, float, float], fresh: float
) -> tuple[Lanes, tuple[float, float, float]]:
    """The payoffs up to RESTARTING, and what the last three win as far as the step is fresh."""
    odds, flat, escaped = paid
    fast = _FAST[0] * track(cell, pair, signed(0), age, odds) + _FAST[1] * flat
    slow = track(cell, pair, signed(1), age, odds) + _LEAST_PAYOFF
    sudden = restart(cell, pair, age, odds, row.restart_prior, _RESTARTING[0] * flat + _RESTARTING[1] * escaped)
    payoffs = replaced(replaced(loaded(_EVEN, 0), FLAT, flat), WILD, _blend(_WILD, flat, escaped))
    payoffs = replaced(replaced(payoffs, MILD, _blend(_MILD, flat, escaped)), FAST, fast)
    payoffs = replaced(replaced(payoffs, SLOW, slow), RESTARTING, sudden)
    # In a thin row a tracker wins a little by the context's own errors, which adds up over a large world's cells.
    tolls = replaced(
        replaced(loaded(_TOLLS, 0), FAST, _TRACKER_TOLL * cell.tracked[0]), SLOW, _TRACKER_TOLL * cell.tracked[1]
    )
    local = 1 + fresh * (fast - 1), 1 + fresh * (slow - 1), 1 + fresh * (sudden - 1)
    return payoffs / (1 + tolls * _regret(row, row.kinds)), local


@inlined
def _bet_on_moves(payoffs: Lanes, row: Any, visits: float) -> Lanes:
    """With one visit added to each move, SURER_MOVES squares their chances, and FLATTER_MOVES half evens them."""
    surer = (visits + 1) * (row.total + row.moves) / (row.move_squares + 2 * row.total + row.moves)
    flatter = 0.5 + 0.5 * (row.total + row.moves) / (row.moves * (visits + 1)) if visits else 1.0
    flatter /= 1 + _FLAT_TOLL * _regret(row, row.moves)
    return replaced(replaced(payoffs, SURER_MOVES, surer), FLATTER_MOVES, flatter)


@inlined
def _bet_on_rivals(payoffs: Lanes, table: Table, pair: int, row: Any, odds: float) -> Lanes:
    cell = table.pairs[pair].cell
    for which in range(RIVALS):
        rival = table.head[0].rivals[which]
        if rival < 0:
            continue
        theirs, count = table.rows[unsigned(rival), cell], table.tallies[unsigned(rival), pair].count
        if theirs.total > 0:
            payoff = odds * chance_of(theirs, count, theirs.escape, table.cells[cell].outcomes)
            # Nothing is won by the context's own errors, which a base shares, or by having seen more of this cell.
            regret = _regret(row, max(row.kinds, theirs.kinds))
            by_error = min(_RIVAL_TOLL * regret, 0.5 * (payoff - 1) * (payoff - 1))
            toll = max(by_error, regret - _regret(theirs, theirs.kinds))
            payoffs = replaced(payoffs, RIVAL + which, payoff / (1 + toll))
    return payoffs


@inlined
def _regret(row: Any, kinds: int) -> float:
    """Roughly the nats a step that a row loses by not yet knowing its chances."""
    return float((kinds - 1) * row.per_visit + 0.5 * row.escape)

"""Challengers bet against a context p, step by step. One that predicts q is paid q(x) / p(x), which averages 1."""

import math
from typing import Any

import numpy as np

from scd.arrays import quick_log, signed, single, unsigned
from scd.evidence.sums import LANES, SCAN_STEPS
from scd.jit import inlined
from scd.models.tables.arrays import ECHOED, ECHOES, LOCAL_BETS, NEWCOMERS, QUOTED, REPEATS, STUCK, SYMBOLS, RIVALS, TRACKERS, Table, mix
from scd.models.tables.contexts import chance_of, escape_chance, is_new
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
"""Its symbols come in their recent shares, whatever came before them."""
FLATTER_MOVES, SURER_MOVES = ECHO, SHARES
"""In their place, for transitions with rewards: the next states' chances, whatever the rewards, are more alike, or less."""
RIVAL = 11
"""And the next few: a stored context."""
ONE_CELL = RIVAL + RIVALS
"""A scan for the one cell in which FAST, SLOW and RESTARTING have won most."""

WEIGHTS = (0.1, 0.05, 0.1, 0.02, 0.05, 0.08, 0.1, 0.02, 0.02, 0.02, 0.1) + (0.5,) * RIVALS

_KEEP = np.array([0.9, 0.988])  # each tracker's forgetting factor, per visit to its cell
_FORGOTTEN = 1023
_AGES = np.arange(_FORGOTTEN + 1)[:, None]
_DECAY = _KEEP**_AGES * (_AGES < _FORGOTTEN)
_LONGEST_RUN = 64
_HAZARD = 0.03
_LOW, _MOST_EVIDENCE = 20.0, 1e36
_MOST_DOUBT = 1e6
_NEWCOMER_SHARE, _AGAIN_SHARE, _MORE_COPIES = 0.9, 0.98, 0.5
_MOST_COPIES, _MOST_QUOTES, _QUOTE = 0.45, 0.9, 2
_SHARES_GROWTH, _SHARES_STAKE = 1 + 1 / 110, 0.7


@inlined
def _track(cell: Any, pair: Any, tracker: int, age: int, odds: float) -> float:
    """Update one tracker, and return its payoff. Where it has seen too little, the context fills in."""
    recent, mass = pair.tracked[tracker] * _DECAY[age, tracker], cell.tracked[tracker]
    pair.tracked[tracker] = recent * _KEEP[tracker] + (1 - _KEEP[tracker])
    cell.tracked[tracker] = mass * _KEEP[tracker] + (1 - _KEEP[tracker])
    return float(recent * odds + (1 - mass))


@inlined
def _restart(cell: Any, pair: Any, age: int, odds: float, prior: float, prior_payoff: float) -> float:
    run, count = cell.run, pair.run * (age < cell.run)
    payoff = (count * odds + prior * prior_payoff) / (run + prior)
    gain = cell.run_gain * payoff
    goes_on = (gain > 1) & (run < _LONGEST_RUN)
    cell.run_gain, cell.run, pair.run = min(gain * goes_on + (1 - goes_on), 1e30), (run + 1) * goes_on, count + 1
    return float(payoff)


@inlined
def _scan(table: Table, number: int, step: int, payoffs: tuple[float, float, float]) -> None:
    """R <- (R + 1) payoff, in each cell by itself. Their sum grows by 1 a step on average (Roberts, 1966)."""
    head, cell, total = table.head[0], table.cells[number], 0.0
    for bet in range(LOCAL_BETS):
        earlier = cell.evidence[bet]
        cell.low_at[bet] = step if earlier < _LOW else cell.low_at[bet]
        grown = min(earlier + 1, max(earlier, SCAN_STEPS))
        cell.evidence[bet] = evidence = min(grown * payoffs[bet] * head.tolls[bet], _MOST_EVIDENCE)
        total += evidence
    if total > head.loudest or number == head.loudest_cell:
        head.loudest, head.loudest_cell = total, number


@inlined
def _regret(row: Any, kinds: int) -> float:
    """Roughly the nats a step that a row loses by not yet knowing its chances."""
    return float((kinds - 1) * row.per_visit + 0.5 * row.escape)


@inlined
def _rival_payoff(table: Table, rival: int, pair: int, row: Any, odds: float) -> float:
    cell = table.pairs[pair].cell
    theirs = table.rows[rival, cell]
    if theirs.total == 0:
        return 1.0
    chance = chance_of(theirs, table.tallies[rival, pair].count, theirs.escape, table.cells[cell].outcomes)
    # A context that has merely seen more of this cell gains no evidence by that.
    return chance * odds / (1 + max(0.0, _regret(row, max(row.kinds, theirs.kinds)) - _regret(theirs, theirs.kinds)))


@inlined
def _habit_payoff(slot: Any, habit: int, happened: bool, share: float, pace: float) -> float:
    """For a bet that something happens in this share of the steps, more often than is the context's habit."""
    usual = min(slot.habits[habit] + 1 / (slot.age + 2), share)
    slot.habits[habit] += (happened - slot.habits[habit]) * pace
    return float((share if happened else 1 - share) / (usual if happened else 1 - usual))


@inlined
def _shares_payoff(recent: Any, slot: Any, symbol: int) -> float:
    """Rather than fade every count, each step weighs more than the last."""
    total, weight = recent[SYMBOLS], recent[SYMBOLS + 1] + 1
    usual = (slot.symbols[symbol] + 0.5) / (slot.age + 1)
    payoff = 1 + _SHARES_STAKE * (_SHARES_GROWTH - 1) * (recent[symbol] - total * usual) / (weight * usual)
    recent[symbol], recent[SYMBOLS], recent[SYMBOLS + 1] = recent[symbol] + weight, total + weight, weight * _SHARES_GROWTH - 1
    if weight > 1e100:
        for entry in range(SYMBOLS + 2):
            recent[entry] *= 1e-90
    return float(payoff)


@inlined
def _echo_excess(table: Table, owner: int, pair: int, odds: float) -> float:
    """What a bet on the pair that last followed this history wins, less its stake."""
    head, cell = table.head[0], table.pairs[pair].cell
    history = mix(head.last_pair << 32 | head.pair_before, (head.replaying * head.epoch << 32) + signed(cell))
    entry = unsigned(head.replaying * ECHOES + (history & (ECHOES - 1)))
    last_time, head.echoes[entry] = head.echoes[entry], pair
    head.pair_before, head.last_pair = head.last_pair, pair
    head.echoed_run = (head.echoed_run + 1) * (last_time == pair)
    if table.pairs[last_time].cell != cell or table.tallies[owner, last_time].count == 0:
        return 0.0
    return float((last_time == pair) * odds - 1)


@inlined
def _learn_copies(slot: Any, habit: int, surplus: float, most: float) -> None:
    """A Newton step toward the likeliest share of copies."""
    surplus /= 1 + 0.25 * max(surplus, 0.0)
    slot.copy_chances[habit] += min(surplus * surplus, 25.0)
    share = slot.habits[habit] + surplus / (slot.copy_chances[habit] + 60)
    slot.habits[habit] = min(max(share, 0.0), most)


@inlined
def settle(table: Table, owner: int, number: int, step: int, visitors_from: float) -> tuple[float, float, float, float]:
    """Put the log of each challenger's payoff for a pair in `table.payoffs`.

    Returns 1 / p(x), and the payoffs of equal shares and of an escape; zeros if the context has not been in the cell.
    """
    head, pair, payoffs, slot = table.head[0], table.pairs[number], table.payoffs, table.slots[owner]
    cell, row, counted = table.cells[pair.cell], table.rows[owner, pair.cell], table.tallies[owner, number]
    for lane in range(LANES):
        payoffs[lane] = 1
    odds = flat = escaped = 0.0
    fresh = 1.0
    is_own = visitors_from == math.inf
    if row.total > 0:
        if cell.epoch != head.epoch:
            cell.epoch, cell.clock, cell.run, cell.run_gain = head.epoch, cell.clock + _FORGOTTEN, 0, 1
            cell.last_pair = -1
            for which in range(TRACKERS):
                cell.tracked[which] = 0
            for which in range(LOCAL_BETS):
                cell.evidence[which] = cell.doubt = 0
        age = unsigned(min(cell.clock - pair.clock, _FORGOTTEN))
        cell.clock = pair.clock = cell.clock + 1

        escape = escape_chance(slot, row)
        odds = 1 / chance_of(row, counted.count, escape, cell.outcomes)
        flat, escaped = ((1 - escape) * row.per_kind * odds, 0.0) if counted.count > 0 else (1.0, 1 / escape)
        repeated = (cell.last_pair == number) * odds - 1 if row.kinds > 1 and cell.last_pair >= 0 and table.tallies[owner, cell.last_pair].count > 0 else 0.0
        echoes = QUOTED if head.echoed_run >= _QUOTE else ECHOED
        echoed = _echo_excess(table, owner, number, odds) * (row.kinds > 1) if head.cell_view != TRANSITIONS else 0.0
        per_blend = 1 / (1 + slot.habits[REPEATS] * repeated + slot.habits[echoes] * echoed)
        fresh = min(1.0, (1 - slot.habits[REPEATS] * (repeated != 0) - slot.habits[echoes] * (echoed != 0)) * per_blend)
        payoffs[FLAT] = flat
        payoffs[WILD] = 0.1 + 0.5 * flat + 0.4 * escaped
        payoffs[MILD] = 0.85 + 0.12 * flat + 0.03 * escaped
        payoffs[FAST] = fast = 0.8 * _track(cell, pair, 0, age, odds) + 0.2 * flat
        payoffs[SLOW] = slow = _track(cell, pair, 1, age, odds) + 1e-9
        payoffs[RESTARTING] = sudden = _restart(cell, pair, age, odds, row.restart_prior, 0.75 * flat + 0.25 * escaped)
        fast, slow, sudden = 1 + fresh * (fast - 1), 1 + fresh * (slow - 1), 1 + fresh * (sudden - 1)
        doubt = cell.doubt + _HAZARD
        if is_own:
            _scan(table, signed(pair.cell), step, (fast, slow, sudden))
        for which in range(RIVALS * is_own):
            if head.rivals[which] >= 0:
                payoffs[RIVAL + which] = _rival_payoff(table, unsigned(head.rivals[which]), number, row, odds)
        for lane in range(LANES):
            payoffs[lane] = single(fresh) * payoffs[lane] + single(1 - fresh)
        payoffs[SOME_CELLS], cell.doubt = (1 + doubt * sudden) / (1 + doubt), min(doubt * sudden, _MOST_DOUBT)
        payoffs[ECHO] = 1 + _MORE_COPIES * (echoes == ECHOED) * (1 - slot.habits[ECHOED] - slot.habits[REPEATS]) * echoed * per_blend
        if len(table.moves):
            visits = table.tallies[owner, pair.move].as_move
            payoffs[SURER_MOVES] = (visits + 1) * (row.total + row.moves) / (row.move_squares + 2 * row.total + row.moves)
            payoffs[FLATTER_MOVES] = 0.5 + 0.5 * (row.total + row.moves) / (row.moves * (visits + 1)) if visits else 1.0
        if is_own:
            _learn_copies(slot, REPEATS, repeated * per_blend, min(_MOST_COPIES, _MOST_QUOTES - slot.habits[QUOTED]))
            _learn_copies(slot, echoes, echoed * per_blend, _MOST_COPIES if echoes == ECHOED else _MOST_QUOTES - slot.habits[REPEATS])
    payoffs[ONE_CELL] = (is_own * head.loudest + 1) / (LOCAL_BETS * SCAN_STEPS)
    if head.cell_view != TRANSITIONS:
        is_newcomer = is_new(slot, counted, visitors_from)
        pace = is_own * min(1.0, 2 / (slot.age + 1))
        payoffs[NEWCOMER] = _habit_payoff(slot, NEWCOMERS, is_newcomer, _NEWCOMER_SHARE, pace)
        payoffs[AGAIN] = _habit_payoff(slot, STUCK, is_newcomer & (cell.last_pair == number), _AGAIN_SHARE, pace)
        payoffs[SHARES] = _shares_payoff(head.recent[head.replaying], slot, pair.symbol) * (0.5 + 0.5 * payoffs[MILD])
    cell.last_pair = number
    tempering = single(1 / (1 + slot.habits[REPEATS] + slot.habits[ECHOED]))
    for lane in range(LANES):
        payoffs[lane] = tempering * quick_log(payoffs[lane])
    return odds, flat, escaped, fresh

"""What a context does beyond its table: it copies itself, meets new pairs, and favours some symbols for a while.

Real streams do all this without having changed. So a context learns how much it does, and only more is evidence.
"""

from typing import Any

from scd.arrays import signed, unsigned
from scd.jit import inlined
from scd.models.tables.arrays import ECHOED, ECHOES, QUOTED, REPEATS, SYMBOLS, Table, mix

QUOTE_STEPS = 2  # so many echoes in a row make a quotation, which is far likelier to go on
_MOST_COPIES, _MOST_QUOTES = 0.45, 0.9  # a context that copied without limit would explain any cycle
_COPY_PRIOR = 60.0  # the information that a share of copies starts with: more is steadier, and slower
_COPY_DAMPING, _MOST_INFORMATION = 0.25, 25.0  # so that one copy of a rare outcome does not settle the share
_FEW_COPIES, _MANY_MORE = 0.08, 0.125  # shares: as many as a change may feign, and as no change does
_SHARES_GROWTH = 1 + 1 / 110  # one over the steps for which a symbol is recent
_SHARES_STAKE = 0.7  # the rest stays on the usual shares
_BURSTS = 2.0  # times its usual share, which a habit often reaches for a while
_UNSTUCK = 0.005  # the chance that this bet gives to the end of a run
_HEAVIEST, _LIGHTER = 1e100, 1e-90


@inlined
def own_age(slot: Any) -> float:
    return float(max(slot.age - slot.inherited, 0.0))


@inlined
def habit_pace(slot: Any) -> float:
    """Step n weighs as n does, so that a context's first steps, in which all is new, fade."""
    return float(min(1.0, 2 / (own_age(slot) + 1)))


@inlined
def habit_payoff(slot: Any, habit: int, happened: bool, share: float, pace: float) -> float:
    """For a bet that something happens in this share of the steps, more often than is the context's habit."""
    usual = min(_BURSTS * slot.habits[habit] + 1 / (slot.age + 2), share)
    slot.habits[habit] += (happened - slot.habits[habit]) * pace
    return float((share if happened else 1 - share) / (usual if happened else 1 - usual))


@inlined
def stuck_payoff(head: Any, slot: Any, is_stuck: bool, is_own: bool) -> float:
    """For a bet that a sequence that is stuck stays so. Only runs that have ended say how long they usually last."""
    run, head.stuck_run = head.stuck_run, (head.stuck_run + 1) * is_stuck
    ends = (slot.stuck_runs + 1) / (slot.stuck_steps + 2)
    if is_own and run and not is_stuck:
        slot.stuck_runs, slot.stuck_steps = slot.stuck_runs + 1, slot.stuck_steps + run
    return float(1.0 if not run else (1 - _UNSTUCK) / (1 - ends) if is_stuck else _UNSTUCK / ends)


@inlined
def shares_payoff(recent: Any, slot: Any, symbol: int) -> float:
    """For a bet on the symbols' recent shares. Rather than fade every count, each step weighs more than the last."""
    total, weight = recent[SYMBOLS], recent[SYMBOLS + 1] + 1
    usual = (max(slot.symbols[symbol], 0.0) + 0.5) / (max(slot.symbols[SYMBOLS], 0.0) + 1)
    payoff = 1 + _SHARES_STAKE * (_SHARES_GROWTH - 1) * (recent[symbol] - total * usual) / (weight * usual)
    recent[symbol] += weight
    recent[SYMBOLS], recent[SYMBOLS + 1] = total + weight, weight * _SHARES_GROWTH - 1
    if weight > _HEAVIEST:
        for entry in range(SYMBOLS + 2):
            recent[entry] *= _LIGHTER
    return float(payoff)


@inlined
def repeat_excess(table: Table, owner: int, cell: Any, pair: int, odds: float) -> float:
    """What a bet on the cell's last outcome wins, less its stake."""
    if cell.last_pair < 0 or table.tallies[owner, cell.last_pair].count == 0:
        return 0.0
    return float((cell.last_pair == pair) * odds - 1)


@inlined
def echo_excess(table: Table, owner: int, pair: int, odds: float) -> float:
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
def note_copy(slot: Any, habit: int, excess: float, blend: float) -> None:
    """A term of Newton's method. The step's log-likelihood has the slope excess / blend in this share."""
    slope = excess / (blend + _COPY_DAMPING * max(excess, 0.0))
    information = min(slope * slope, _MOST_INFORMATION)
    slot.information[habit] += information
    slot.copied[habit] += slope + information * slot.habits[habit]


@inlined
def learn_copies(slot: Any) -> float:
    """Estimate the shares of copies again. Returns how sure they make it that the context is restless, from 0 to 1."""
    for habit in (REPEATS, ECHOED, QUOTED):
        most = _MOST_QUOTES - slot.habits[REPEATS] if habit == QUOTED else _MOST_COPIES
        slot.habits[habit] = min(max(slot.copied[habit] / (slot.information[habit] + _COPY_PRIOR), 0.0), most)
    return float(min(max(slot.habits[REPEATS] + slot.habits[ECHOED] - _FEW_COPIES, 0.0) / _MANY_MORE, 1.0))

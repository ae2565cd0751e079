"""What the challengers remember of each cell: its recent outcomes, and its own evidence against the context."""

from typing import Any

import numpy as np

from scd.arrays import unsigned
from scd.evidence.bank import SCAN_STEPS
from scd.jit import inlined
from scd.models.tables.arrays import LOCAL_BETS, TRACKERS

_KEEP = np.array([0.9, 0.988])  # each tracker's forgetting factor, per visit to its cell
_FORGOTTEN = 1023  # visits
_AGES = np.arange(_FORGOTTEN + 1)[:, None]
_DECAY = _KEEP**_AGES * (_AGES < _FORGOTTEN)
_LONGEST_RUN = 64  # visits, after which the slow tracker does as well
_HAZARD = 0.03  # the odds, at each visit, that a cell has just changed
_LOW = 2.0 * SCAN_STEPS  # evidence that chance often gives: a change is placed where it was last below this
_MOST_GAIN, _MOST_EVIDENCE, _MOST_DOUBT = 1e30, 1e36, 1e6


@inlined
def visit(cell: Any, pair: Any, epoch: int) -> int:
    """Returns the visits to the cell since the pair's last. What an earlier epoch left there is forgotten."""
    if cell.epoch != epoch:
        cell.epoch, cell.clock, cell.run, cell.run_gain = epoch, cell.clock + _FORGOTTEN, 0, 1
        cell.last_pair, cell.doubt = -1, 0
        for tracker in range(TRACKERS):
            cell.tracked[tracker] = 0
        for bet in range(LOCAL_BETS):
            cell.evidence[bet] = 0
    age = unsigned(min(cell.clock - pair.clock, _FORGOTTEN))
    cell.clock = pair.clock = cell.clock + 1
    return age


@inlined
def recall(cell: Any, pair: Any, age: int, odds: float) -> float:
    """What the fast tracker would be paid, without updating it."""
    return float(pair.tracked[0] * _DECAY[age, 0] * odds + (1 - cell.tracked[0]))


@inlined
def track(cell: Any, pair: Any, tracker: int, age: int, odds: float) -> float:
    """Update one tracker, and return its payoff. Where it has seen too little, the context fills in."""
    recent, mass = pair.tracked[tracker] * _DECAY[age, tracker], cell.tracked[tracker]
    pair.tracked[tracker] = recent * _KEEP[tracker] + (1 - _KEEP[tracker])
    cell.tracked[tracker] = mass * _KEEP[tracker] + (1 - _KEEP[tracker])
    return float(recent * odds + (1 - mass))


@inlined
def restart(cell: Any, pair: Any, age: int, odds: float, prior: float, prior_payoff: float) -> float:
    """The payoff of a learner that starts afresh whenever it is behind, with a prior worth so many visits."""
    run, count = cell.run, pair.run * (age < cell.run)
    payoff = (count * odds + prior * prior_payoff) / (run + prior)
    gain = cell.run_gain * payoff
    goes_on = (gain > 1) & (run < _LONGEST_RUN)
    cell.run_gain = min(gain * goes_on + (1 - goes_on), _MOST_GAIN)
    cell.run, pair.run = (run + 1) * goes_on, count + 1
    return float(payoff)


@inlined
def stake_by_doubt(cell: Any, payoff: float) -> float:
    """The payoff of a bet that is staked as far as it has lately won in this cell."""
    doubt = cell.doubt + _HAZARD
    cell.doubt = min(doubt * payoff, _MOST_DOUBT)
    return float((1 + doubt * payoff) / (1 + doubt))


@inlined
def scan(head: Any, cell: Any, number: int, step: int, payoffs: tuple[float, float, float]) -> None:
    """R <- (R + 1) payoff, in each cell by itself. Their sum grows by 1 a step on average (Roberts, 1966)."""
    total = 0.0
    for bet in range(LOCAL_BETS):
        earlier = cell.evidence[bet]
        cell.low_at[bet] = step if earlier < _LOW else cell.low_at[bet]
        grown = min(earlier + 1, max(earlier, SCAN_STEPS))
        cell.evidence[bet] = evidence = min(grown * payoffs[bet] * head.tolls[bet], _MOST_EVIDENCE)
        total += evidence
    is_loudest = (total > head.loudest) | (number == head.loudest_cell)  # too hard to guess for a branch
    head.loudest = total * is_loudest + head.loudest * (1 - is_loudest)
    head.loudest_cell += is_loudest * (number - head.loudest_cell)

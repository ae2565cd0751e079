"""Challengers bet against the active context, step by step.

Each challenger q keeps a Shiryaev-Roberts statistic against the active context p,

    R <- (R + 1) q(x) / p(x)

While p is right, a weighted mean of them takes at least A steps on average to reach A. The challengers are the stored
contexts; blends of p with equal shares, with escapes, with recent frequencies (SLWE trackers) and with a learner that
restarts; such blends for each cell by itself; and one that bets on each cell as far as that cell's own evidence goes.
"""

from typing import Any

import numpy as np

from scd.jit import inlined, lean
from scd.models.table.arrays import LANES, LOCAL_LANES, MEMORY, NEWCOMER, TRACKERS, Table, unsigned
from scd.models.table.contexts import escape_share, newcomer_chance, strangeness

_KEEP = np.array([0.9, 0.988])  # each tracker's forgetting factor, per visit to its cell
_FORGOTTEN = 1023
_AGES = np.arange(_FORGOTTEN + 1)[:, None]
_DECAY = _KEEP**_AGES * (_AGES < _FORGOTTEN)
_LONGEST_RUN = 64
_NEWCOMER_STEPS = 200
_LOCAL_HAZARD = 0.05
_HEAD_START = 256.0  # steps that tell nothing add no more than this to a statistic, so that quiet scores stay low
_QUIET = 1.5 * _HEAD_START


@inlined
def _grown(evidence: float, ratio: float) -> float:
    return min(evidence + 1, max(evidence, _HEAD_START)) * ratio


@inlined
def _track(cell: Any, pair: Any, tracker: int, age: int, odds: float) -> float:
    """Update one tracker, and return its q(x) / p(x). Where it has seen too little, p fills in."""
    recent, mass = pair.tracked[tracker] * _DECAY[age, tracker], cell.tracked[tracker]
    pair.tracked[tracker] = recent * _KEEP[tracker] + (1 - _KEEP[tracker])
    cell.tracked[tracker] = mass * _KEEP[tracker] + (1 - _KEEP[tracker])
    return float(recent * odds + (1 - mass))


@inlined
def _restart(cell: Any, pair: Any, age: int, odds: float, prior: float, prior_ratio: float) -> float:
    """The q(x) / p(x) of a learner of this cell that starts afresh whenever it is behind."""
    run, count = cell.run, pair.run * (age < cell.run)
    ratio = (count * odds + prior * prior_ratio) / (run + prior)
    gain = cell.run_gain * ratio
    goes_on = (gain > 1) & (run < _LONGEST_RUN)
    cell.run_gain, cell.run, pair.run = min(gain * goes_on + (1 - goes_on), 1e30), (run + 1) * goes_on, count + 1
    return float(ratio)


@inlined
def _regret(row: Any, kinds: int) -> float:
    """Roughly the nats a step that a row loses by not yet knowing its chances."""
    return float((kinds - 1) * row.per_visit + 0.5 * row.escape)


@inlined
def stored_evidence(table: Table, step: Any, pair: int, cell: int, row: Any, odds: float) -> float:
    """Settle the stored contexts' bets, and return their summed evidence."""
    head, total = table.head[0], 0.0
    scale, most, outcomes, strange = odds * head.toll, head.most_ratio, step.outcomes, step.strange
    for index in range(head.rival_count):
        rival = head.rivals[index]
        theirs, count, evidence = table.rows[cell, rival], table.counts[pair, rival], head.rival_evidence[index]
        if theirs.total > 0:
            # Both are worked out, since which one applies is too hard to guess for a branch.
            if_seen = (1 - theirs.escape) * (count * theirs.scale + theirs.floor)
            if_not = theirs.escape * escape_share(head.rival_strangeness[index], theirs, outcomes, strange)
            chance = if_not + (count > 0) * (if_seen - if_not)
            # A context that has merely seen more of this cell gains no evidence by that.
            head_start = max(0.0, _regret(row, max(row.kinds, theirs.kinds)) - _regret(theirs, theirs.kinds))
            evidence = head.rival_evidence[index] = _grown(evidence, min(chance * scale / (1 + head_start), most))
        total += evidence
    return total


@inlined
def wandering_evidence(head: Any, slot: Any, row: Any, step: Any) -> float:
    """Settle a bet that a sequence has left the cells that the active context knows."""
    step.flags &= ~NEWCOMER
    if row.total > 0 and slot.age - row.born > min(_NEWCOMER_STEPS, slot.age / 4):
        head.wandering *= 0.1
        return 0.0
    step.flags |= NEWCOMER
    chance = newcomer_chance(slot)
    head.wandering = _grown(head.wandering, (0.9 + 0.1 * chance) / chance)
    if head.wandering * head.lane_weight > _QUIET:
        head.suspect_from = head.steps - 32
    return float(head.wandering * head.lane_weight)


@inlined
def challenge(table: Table, step: Any, pair_number: int, row: Any, count: float, escape: float, odds: float) -> float:
    """Settle every bet on a step in a cell that the active context has visited, and return the weighted evidence."""
    head, pair = table.head[0], table.pairs[pair_number]
    cell, toll = table.cells[pair.cell], head.toll
    if cell.epoch != head.epoch:
        cell.epoch, cell.clock, cell.run, cell.run_gain = head.epoch, cell.clock + _FORGOTTEN, 0, 1
        for lane in range(LOCAL_LANES):
            cell.lanes[lane] = 0
        for tracker in range(TRACKERS):
            cell.tracked[tracker] = 0
    age = unsigned(min(cell.clock - pair.clock, _FORGOTTEN))
    cell.clock = pair.clock = cell.clock + 1

    flat, escaped = ((1 - escape) * row.per_kind * odds, 0.0) if count > 0 else (1.0, 1 / escape)
    recent = 0.8 * _track(cell, pair, 0, age, odds) + 0.2 * flat
    slow = _track(cell, pair, 1, age, odds)
    sudden = _restart(cell, pair, age, odds, row.restart_prior, 0.75 * flat + 0.25 * escaped)
    doubt = _LOCAL_HAZARD * (cell.lanes[0] + 1)
    ratios = (
        sudden,
        recent,
        slow,
        flat,
        0.1 + 0.5 * flat + 0.4 * escaped,
        0.85 + 0.12 * flat + 0.03 * escaped,
        (1 + doubt * sudden) / (1 + doubt),
    )
    everywhere = here = here_before = 0.0
    for lane in range(LANES):
        head.lanes[lane] = evidence = _grown(head.lanes[lane], ratios[lane] * toll)
        everywhere += evidence
    for lane in range(LOCAL_LANES):
        here_before += cell.lanes[lane]
        cell.lanes[lane] = evidence = min(_grown(cell.lanes[lane], ratios[lane] * toll), 1e100)
        here += evidence

    weight = head.lane_weight
    everywhere = (
        everywhere * weight + stored_evidence(table, step, pair_number, pair.cell, row, odds) * head.rival_weight
    )
    if everywhere < _QUIET:
        head.quiet_at = head.steps
    if here_before * weight < _QUIET:
        cell.quiet_at = head.steps
    head.suspect_from = min(head.quiet_at, cell.quiet_at)
    return float(everywhere + here * weight)


@lean
def clear_evidence(table: Table) -> None:
    head = table.head[0]
    _scale_evidence(head, 0.0)
    head.epoch += 1
    head.quiet_at, head.held_from, head.evidence = head.steps, 0, 0.0


@lean
def activate(table: Table, active: int, afresh: bool, share: float) -> None:
    """Unless `afresh`, keep the evidence; but after an alarm, fall back to this `share` of the alarm level."""
    head = table.head[0]
    if afresh:
        clear_evidence(table)
    elif 1 + head.evidence >= head.alarm_level:
        factor, head.evidence = share * head.alarm_level / head.evidence, 0.0
        _scale_evidence(head, factor)
        cell = table.cells[table.pairs[table.ring[(head.steps - 1) % MEMORY].pair].cell]
        for lane in range(LOCAL_LANES):
            cell.lanes[lane] *= factor
    head.active, head.rival_count = active, 0
    for slot in range(len(table.slots)):
        if table.slots[slot].stored and slot != active:
            head.rivals[head.rival_count] = slot
            head.rival_strangeness[head.rival_count] = strangeness(table.slots[slot])
            head.rival_count += 1
    head.rival_weight = 0.5 / max(1, head.rival_count)
    head.lane_weight = (0.5 if head.rival_count else 1.0) / (LANES + LOCAL_LANES + 1)


@inlined
def _scale_evidence(head: Any, factor: float) -> None:
    head.wandering *= factor
    for lane in range(LANES):
        head.lanes[lane] *= factor
    for index in range(len(head.rivals)):
        head.rival_evidence[index] *= factor

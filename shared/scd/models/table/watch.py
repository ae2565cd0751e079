"""The per-step loop: challengers bet against the active context.

Each challenger q keeps a Shiryaev-Roberts statistic against the active context p,

    R <- (R + 1) q(x) / p(x)

While p is right, a weighted mean of them takes at least A steps on average to reach A. The challengers are the stored
contexts; blends of p with equal shares, with escapes, and with recent frequencies (SLWE trackers); such blends for
each cell by itself; and one that bets on each cell as far as that cell's own evidence goes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, lean
from scd.models.table.arrays import (
    CODE_BITS,
    ECHOES,
    LANES,
    LOCAL_LANES,
    MEMORY,
    PLACE,
    TRACKERS,
    TRANSITIONS,
    Table,
    add_pair,
    is_full,
    mix,
    pair_entry,
)
from scd.models.table.contexts import escape_chance, predict, teach, trains
from scd.models.table.rewards import CLASS_BITS, reward_class, start_move
from scd.steps import TERMINATED, TRUNCATED

LAST_PLACE = 1 << 12
WARM_UP = 48

_KEEP = np.array([0.9, 0.988])  # each tracker's forgetting factor, per visit to its cell
_FORGOTTEN = 1023
_DECAY = (_KEEP ** np.arange(_FORGOTTEN + 1)[:, None] * (np.arange(_FORGOTTEN + 1) < _FORGOTTEN)[:, None]).copy()
_LANE_WEIGHT = 1 / (LANES + LOCAL_LANES)
_LONGEST_RUN = 64
_LOCAL_HAZARD = 0.05
_HEAD_START = 256.0  # steps that tell nothing add no more than this to a statistic, so that quiet scores stay low
_QUIET = 1.5 * _HEAD_START
_ROBUST_RATIO = 1.0  # in a bursty stream one rare word may not carry the day
_DRIFT = 0.2
_ECHO_BET = 0.15
_ECHO_KEEP = 1 - 1 / 256  # per 64 steps


@inlined
def _grown(evidence: float, ratio: float) -> float:
    return (evidence + (evidence < _HEAD_START)) * ratio


@inlined
def cell_key(view: int, history: int, place: int) -> int:
    return min(place, LAST_PLACE) if view == PLACE else history & ((1 << CODE_BITS * view) - 1)


@inlined
def next_history(history: int, symbol: int, flags: int) -> int:
    return 0 if flags & (TERMINATED | TRUNCATED) else (history & ((1 << 2 * CODE_BITS) - 1)) << CODE_BITS | symbol + 1


@inlined
def _find_pair(table: Table, step: Any, key: int, outcome: int, reward: float) -> None:
    pair = table.index[1, pair_entry(table, key, outcome)] - 1
    if len(table.moves) and pair >= 0:
        kind = reward_class(table.moves[pair], reward, table.head[0].place)
        if kind:
            outcome += kind
            pair = table.index[1, pair_entry(table, key, outcome)] - 1
    step.strange = pair < 0
    if pair < 0:
        pair = add_pair(table, key, outcome)
        if len(table.moves) and pair >= 0:
            start_move(table.moves[pair], reward, table.head[0].place, step.flags & TERMINATED > 0)
    step.pair = pair


@inlined
def _track(cell: Any, pair: Any, tracker: int, chance: float) -> float:
    """Update one tracker, and return its q(x) / p(x). Where it has seen too little, p fills in."""
    recent = pair.tracked[tracker] * _DECAY[min(cell.clock - pair.clock, _FORGOTTEN), tracker]
    ratio = recent / chance + 1 - cell.tracked[tracker]
    pair.tracked[tracker] = recent * _KEEP[tracker] + (1 - _KEEP[tracker])
    cell.tracked[tracker] = cell.tracked[tracker] * _KEEP[tracker] + (1 - _KEEP[tracker])
    return float(max(ratio, 0.0))


@inlined
def _challenge(table: Table, step: Any) -> float:
    """Settle every bet on a step, and return the weighted evidence."""
    head, pair = table.head[0], table.pairs[step.pair]
    cell, active, row = table.cells[pair.cell], table.slots[head.active], table.rows[pair.cell, head.active]
    count, chance = table.counts[step.pair, head.active], step.chance
    if cell.epoch != head.epoch:
        cell.epoch, cell.clock, cell.run = head.epoch, cell.clock + _FORGOTTEN, 0
        for lane in range(LOCAL_LANES):
            cell.lanes[lane] = 0
        for tracker in range(TRACKERS):
            cell.tracked[tracker] = 0
    medium, slow = _track(cell, pair, 0, chance), _track(cell, pair, 1, chance)
    if cell.clock - pair.clock >= cell.run:
        pair.run = 0
    cell.clock += 1
    pair.clock = cell.clock

    stored = 0.0
    for other in range(1, head.slots):
        slot, other_row = table.slots[other], table.rows[pair.cell, other]
        if slot.stored and other != head.active:
            if row.total > 0 and other_row.total > 0:
                theirs = predict(slot, other_row, table.counts[step.pair, other], step.outcomes, step.strange)
                # A context that has merely seen more of this cell gains no evidence by that.
                head_start = max(0.0, 0.5 * (other_row.kinds - 1) * (other_row.total - row.total))
                experience = row.total * other_row.total
                slot.evidence = _grown(
                    slot.evidence,
                    min(theirs * head.toll * experience / (chance * (experience + head_start)), head.most_ratio),
                )
            stored += slot.evidence
    if row.total == 0:
        return 0.0

    escape = escape_chance(active, row)
    flat = (1 - escape) / (row.kinds * chance) if count > 0 else 1.0
    escaped = 0.0 if count > 0 else 1 / escape
    prior = 1 + 0.5 * math.sqrt(row.kinds)
    sudden = (pair.run / chance + prior * (0.75 * flat + 0.25 * escaped)) / (cell.run + prior)
    cell.run_gain = min(cell.run_gain * sudden, 1e30) if cell.run else sudden
    cell.run = cell.run + 1 if cell.run_gain > 1 and cell.run < _LONGEST_RUN else 0
    pair.run += 1
    doubt = _LOCAL_HAZARD * (cell.lanes[0] + 1)
    ratios = (
        flat,
        0.63 + 0.35 * flat + 0.02 * escaped,
        0.1 + 0.5 * flat + 0.4 * escaped,
        0.91 + 0.06 * flat + 0.03 * escaped,
        sudden,
        0.8 * medium + 0.2 * flat,
        slow,
        (1 + doubt * sudden) / (1 + doubt),
    )
    local_ratios = (sudden, ratios[5], 0.5 * slow + 0.5 * ratios[1])
    everywhere = here = here_before = 0.0
    for lane in range(LANES):
        head.lanes[lane] = _grown(head.lanes[lane], ratios[lane] * head.toll)
        everywhere += head.lanes[lane]
    for lane in range(LOCAL_LANES):
        here_before += cell.lanes[lane]
        cell.lanes[lane] = min(_grown(cell.lanes[lane], local_ratios[lane] * head.toll), 1e30)
        here += cell.lanes[lane]

    lane_weight = _LANE_WEIGHT * (0.5 if head.stored_weight else 1.0)
    everywhere = everywhere * lane_weight + stored * head.stored_weight
    if everywhere < _QUIET:
        head.quiet_at = head.steps
    if here_before * lane_weight < _QUIET:
        cell.quiet_at = head.steps
    head.suspect_from = min(head.quiet_at, cell.quiet_at)
    return float(everywhere + here * lane_weight)


@inlined
def _listen_for_echoes(table: Table, step: Any) -> None:
    """Does the outcome repeat what followed the same two steps last time, more often than the context expects?

    Then the view misses a dependency, and steps are not the independent evidence that they seem to be.
    """
    head, cell = table.head[0], table.pairs[step.pair].cell
    entry = mix(head.recent_pairs[0] << 32 | head.recent_pairs[1], cell) & (ECHOES - 1)
    last_time, total = head.echoes[entry] - 1, table.rows[cell, head.active].total
    if last_time >= 0 and table.pairs[last_time].cell == cell and table.counts[last_time, head.active] > 0:
        again, expected = last_time == step.pair, table.counts[last_time, head.active] / total
        head.echo = (head.echo + 1) * (1 - _ECHO_BET + again * _ECHO_BET / step.chance)
        head.echo_excess += again - expected
        head.echo_chances += 1 - expected
    head.echoes[entry] = step.pair + 1
    head.recent_pairs[1], head.recent_pairs[0] = head.recent_pairs[0], step.pair


@lean
def _measure_temper(head: Any) -> None:
    """If a share e of steps are copies, a sum of evidence varies (1 + e) / (1 - e) times as much as it should."""
    copies = max(0.0, head.echo_excess - math.sqrt(head.echo_chances)) / (head.echo_chances + 20)
    head.temper = (1 + min(copies, 0.6)) / (1 - min(copies, 0.6))
    head.most_ratio = 1 + _ROBUST_RATIO / copies**2 if copies > 0.1 else math.inf
    head.toll = 1 - _DRIFT * copies
    head.echo_excess *= _ECHO_KEEP
    head.echo_chances *= _ECHO_KEEP
    head.echo = min(head.echo, 1e100)


@inlined
def _take(table: Table, state: int, action: int, next_state: int, reward: float, flags: int) -> float:
    head = table.head[0]
    step = table.ring[head.steps % MEMORY]
    step.symbol, step.flags, step.owner = action, flags, head.active
    if head.cell_view == TRANSITIONS:
        key, symbol = state << CODE_BITS | action, next_state
    else:
        key, symbol = cell_key(head.cell_view, head.history, head.place), action
    _find_pair(table, step, key, (symbol << 1 | flags & TERMINATED) << CLASS_BITS, reward)

    head.evidence = 0.0
    if step.pair >= 0:
        cell = table.pairs[step.pair].cell
        table.cells[cell].last_step = head.steps
        step.outcomes = table.cells[cell].outcomes - step.strange
        slot, row, count = table.slots[head.active], table.rows[cell, head.active], table.counts[step.pair, head.active]
        step.chance = predict(slot, row, count, step.outcomes, step.strange)
        head.evidence = _challenge(table, step)
        _listen_for_echoes(table, step)
        if trains(step):
            teach(table, head.active, step)

    head.history = next_history(head.history, action, flags)
    head.place = 0 if flags & (TERMINATED | TRUNCATED) else head.place + 1
    head.steps += 1
    if head.steps % 64 == 0:
        _measure_temper(head)
    if head.steps <= WARM_UP:
        clear_evidence(table)
    if head.held_from:
        head.suspect_from, head.held_from = head.held_from, 0
        return 1.0
    return math.log(1 + head.evidence) / (head.log_patience * head.temper)


@inlined
def _wants_care(table: Table) -> bool:
    """Whether the model must make room or reconsider its view before the next step."""
    head = table.head[0]
    return bool(head.steps >= head.review_at or head.echo > head.echo_level or (head.growing and is_full(table)))


@lean
def watch(
    table: Table,
    codes: NDArray[np.int32],
    rewards: NDArray[np.float64],
    flags: NDArray[np.uint8],
    start: int,
    stop: int,
    scores: NDArray[np.float64],
) -> int:
    """`codes` has one row for a sequence, and three for transitions: actions, states and next states."""
    state_row, next_row = (1, 2) if len(codes) > 1 else (0, 0)
    for index in range(start, stop):
        if _wants_care(table):
            return index
        state, action, next_state = codes[state_row, index], codes[0, index], codes[next_row, index]
        reward = rewards[index] if len(rewards) else 0.0
        scores[index] = _take(
            table, np.int64(state), np.int64(action), np.int64(next_state), reward, np.int64(flags[index])
        )
        if scores[index] >= 1:
            return index + 1
    return stop


@lean
def watch_step(table: Table, state: int, action: int, next_state: int, reward: float, flags: int) -> float:
    """The step's score; or -1, with nothing taken, if the table wants care first."""
    return -1.0 if _wants_care(table) else _take(table, state, action, next_state, reward, flags)


@lean
def clear_evidence(table: Table) -> None:
    head = table.head[0]
    _scale_evidence(table, 0.0)
    head.epoch += 1
    head.quiet_at, head.held_from, head.evidence = head.steps, 0, 0.0


@lean
def lower_evidence(table: Table, share: float) -> None:
    """After an alarm, fall back to this share of the alarm level."""
    head = table.head[0]
    level = math.exp(head.log_patience * head.temper)
    if 1 + head.evidence >= level * 0.999:
        factor, head.evidence = share * level / head.evidence, 0.0
        _scale_evidence(table, factor)
        cell = table.cells[table.pairs[table.ring[(head.steps - 1) % MEMORY].pair].cell]
        for lane in range(LOCAL_LANES):
            cell.lanes[lane] *= factor


@inlined
def _scale_evidence(table: Table, factor: float) -> None:
    for lane in range(LANES):
        table.head[0].lanes[lane] *= factor
    for other in range(len(table.slots)):
        table.slots[other].evidence *= factor

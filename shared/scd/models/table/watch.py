"""The per-step loop: find the step's cell, let the challengers bet, and teach the active context."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.jit import brief, inlined, lean
from scd.models.table import echoes
from scd.models.table.arrays import (
    CODE_BITS,
    MEMORY,
    PLACE,
    TRANSITIONS,
    Table,
    add_pair,
    is_full,
    pair_entry,
    signed,
    unsigned,
)
from scd.models.table.challengers import challenge, clear_evidence, wandering_evidence
from scd.models.table.contexts import escape_chance, predict, teach, trains
from scd.models.table.rewards import CLASS_BITS, reward_class, start_move
from scd.steps import TERMINATED, TRUNCATED

LAST_PLACE = 1 << 12
WARM_UP = 48


@inlined
def cell_key(view: int, history: int, place: int) -> int:
    return min(place, LAST_PLACE) if view == PLACE else history & ((1 << CODE_BITS * view) - 1)


@inlined
def next_history(history: int, symbol: int, flags: int) -> int:
    return 0 if flags & (TERMINATED | TRUNCATED) else (history & ((1 << 2 * CODE_BITS) - 1)) << CODE_BITS | symbol + 1


@inlined
def _find_pair(table: Table, step: Any, key: int, outcome: int, reward: float) -> None:
    pair = table.lookup[1, pair_entry(table, key, outcome)] - 1
    if len(table.moves) and pair >= 0:
        kind = reward_class(table.moves[pair], reward, table.head[0].place)
        if kind:
            outcome += kind
            pair = table.lookup[1, pair_entry(table, key, outcome)] - 1
    step.strange = pair < 0
    if pair < 0:
        pair = add_pair(table, key, outcome)
        if len(table.moves) and pair >= 0:
            start_move(table.moves[pair], reward, table.head[0].place, step.flags & TERMINATED > 0)
    step.pair = pair


@inlined
def _rough_log(value: float) -> int:
    """Rises with the logarithm, exactly at powers of two and evenly between them, for the price of a subtraction."""
    return int(np.float64(value).view(np.int64) - np.float64(1.0).view(np.int64))


@inlined
def _take(table: Table, state: int, action: int, next_state: int, reward: float, flags: int) -> float:
    head = table.head[0]
    step = table.ring[unsigned(head.steps & (MEMORY - 1))]
    step.symbol, step.flags, step.owner = action, flags, head.active
    if head.cell_view == TRANSITIONS:
        key, symbol = state << CODE_BITS | action, next_state
    else:
        key, symbol = cell_key(head.cell_view, head.history, head.place), action
    _find_pair(table, step, key, (symbol << 1 | flags & TERMINATED) << CLASS_BITS, reward)

    evidence = 0.0
    if step.pair >= 0:
        pair = unsigned(step.pair)
        cell = table.pairs[pair].cell
        table.cells[cell].last_step = head.steps
        step.outcomes = table.cells[cell].outcomes - step.strange
        slot, row, count = table.slots[head.active], table.rows[cell, head.active], table.counts[pair, head.active]
        escape = escape_chance(slot, row)
        step.chance = chance = predict(slot, row, count, step.outcomes, step.strange)
        if row.total > 0:
            evidence = challenge(table, step, pair, row, count, escape, 1 / chance)
        if head.cell_view > 0:
            evidence += wandering_evidence(head, slot, row, step)
        echoes.listen(table, pair, cell, row, 1 / chance)
        if trains(step):
            teach(table, head.active, step)

    head.history = next_history(head.history, action, flags)
    head.place = 0 if flags & (TERMINATED | TRUNCATED) else head.place + 1
    head.steps += 1
    head.evidence = evidence
    if head.steps & (echoes.MEASURE_EVERY - 1) == 0:
        echoes.measure(table)
    if head.steps <= WARM_UP:
        clear_evidence(table)
    if head.held_from:
        head.suspect_from, head.held_from = head.held_from, 0
        return 1.0
    return _rough_log(1 + head.evidence) / _rough_log(head.alarm_level)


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
    for index in range(unsigned(start), unsigned(stop)):
        if _wants_care(table):
            return signed(index)
        state, action, next_state = codes[state_row, index], codes[0, index], codes[next_row, index]
        reward = rewards[index] if len(rewards) else 0.0
        scores[index] = _take(table, signed(state), signed(action), signed(next_state), reward, signed(flags[index]))
        if scores[index] >= 1:
            return signed(index) + 1
    return stop


@brief
def watch_step(table: Table, state: int, action: int, next_state: int, reward: float, flags: int) -> float:
    """The step's score; or -1, with nothing taken, if the table wants care first."""
    return -1.0 if _wants_care(table) else _take(table, state, action, next_state, reward, flags)

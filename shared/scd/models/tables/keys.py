"""Reads a row of the log as a cell and an outcome.

A row holds a symbol, or a state, an action, a next state and perhaps a reward. Two notes follow: the class of its
reward, and its place in the episode.
"""

from scd.arrays import Floats, Integers, signed, unsigned
from scd.evidence.log import DATA, FLAGS, STEP
from scd.jit import inlined, lean
from scd.models.tables.arrays import CLASS_BITS, CODE_BITS, Table, add_pair, find_pair
from scd.models.tables.rewards import NO_PLACE, reward_class, start_move
from scd.steps import TERMINATED, TRUNCATED

TRANSITIONS, BY_PLACE = -1, 4
"""Views, beside 0 to 3: that many preceding symbols make the cell."""
STATE, ACTION, NEXT_STATE, REWARD = range(DATA, DATA + 4)
NOTES, CLASS, PLACE = 2, -2, -1
SAME_POLICY = CLASS
"""In a sequence that note is the episode model's, which may yet take these rows over."""

LAST_PLACE = 1 << 12
_DOUBTFUL_STEPS = 1024  # after one that did not start where the last had ended


@inlined
def cell_key(view: int, rows: Floats, index: int) -> int:
    """-1 if the symbols before the step are not at hand."""
    row = rows[unsigned(index)]
    if view == TRANSITIONS:
        return signed(row[STATE]) << CODE_BITS | signed(row[ACTION])
    key, place = 0, signed(row[PLACE])
    if view == BY_PLACE:
        return min(place, LAST_PLACE)
    depth = min(view, place)
    if depth > index or rows[unsigned(index - depth), STEP] != row[STEP] - depth:
        return -1
    for age in range(depth):
        key |= signed(rows[unsigned(index - 1 - age), DATA]) + 1 << CODE_BITS * age
    return key


@inlined
def _outcome(view: int, row: Floats) -> int:
    """Without the reward's class."""
    symbol = signed(row[NEXT_STATE if view == TRANSITIONS else DATA])
    return (symbol << 1 | signed(row[FLAGS]) & TERMINATED) << CLASS_BITS


@inlined
def pair_of(table: Table, rows: Floats, index: int) -> int:
    """The number of a step's pair, which is added if it is new; -1 if it has none, or there is no room."""
    view, row = table.head[0].cell_view, rows[unsigned(index)]
    key = cell_key(view, rows, index)
    if key < 0:
        return -1
    outcome = _outcome(view, row) + (signed(row[CLASS]) if len(table.moves) else 0)
    pair = find_pair(table, key, outcome)
    return pair if pair >= 0 else add_pair(table, key, outcome)


@inlined
def write_notes(table: Table, rows: Floats, index: int) -> None:
    """For a new step. The table has room for a pair."""
    row = rows[unsigned(index)]
    goes_on = index > 0 and not signed(rows[unsigned(index - 1), FLAGS]) & (TERMINATED | TRUNCATED)
    row[PLACE] = rows[unsigned(index - 1)][PLACE] + 1 if goes_on else 0
    if not len(table.moves):
        row[SAME_POLICY] = row[PLACE]
    else:
        # Episodes that are interleaved, shuffled or joined late do not show how long they took.
        head = table.head[0]
        if (goes_on and row[STATE] != rows[unsigned(index - 1), NEXT_STATE]) or (index == 0 and row[STEP] > 0):
            head.ordered_from = signed(row[STEP]) + _DOUBTFUL_STEPS
        place = signed(row[PLACE]) if row[STEP] >= head.ordered_from else NO_PLACE
        key, outcome = cell_key(head.cell_view, rows, index), _outcome(head.cell_view, row)
        move = find_pair(table, key, outcome)
        if move < 0:
            move = add_pair(table, key, outcome)
        if table.moves[move].samples:
            row[CLASS] = reward_class(table.moves[move], row[REWARD], place)
        else:
            start_move(table.moves[move], row[REWARD], place, signed(row[FLAGS]) & TERMINATED > 0)


@lean
def cell_keys(view: int, rows: Floats, keys: Integers) -> None:
    for index in range(len(rows)):
        keys[index] = cell_key(view, rows, index)

"""Cuts a run of steps into episodes, and counts each one's actions."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, signed
from scd.evidence.log import DATA, FLAGS, STEP
from scd.jit import inlined, lean
from scd.steps import PROBING, TERMINATED, TRUNCATED

NOTES, SINCE, PLACE = 2, -2, -1
"""A row's notes: how many steps before it, in its episode, had the same policy; and how many came before it at all."""
ENDS = TERMINATED | TRUNCATED
KINDS = 6
"""Actions are counted in so many kinds. Beyond that, several share a count."""


class Episodes(NamedTuple):
    """Whole episodes of the learner's own policy."""

    ends: Integers
    """Their last rows."""
    counts: Floats
    """By episode and kind of action."""

    @classmethod
    def among(cls, rows: Floats) -> "Episodes":
        flags = rows[:, FLAGS].astype(np.int64)
        ends = np.flatnonzero(flags & ENDS)
        places = rows[ends, PLACE].astype(np.int64)
        whole = (places <= ends) & (rows[ends, STEP] - rows[(ends - places).clip(0), STEP] == places)
        ends = ends[whole & (rows[ends, SINCE] == places) & (flags[ends] & PROBING == 0)]
        counts = np.zeros((len(ends), KINDS))
        _count_all(rows, ends, counts)
        return cls(ends, counts)


@inlined
def count_actions(rows: Floats, end: int, counts: Floats) -> None:
    for index in range(end - signed(rows[end, PLACE]), end + 1):
        counts[signed(rows[index, DATA]) % KINDS] += 1


@lean
def _count_all(rows: Floats, ends: Integers, counts: Floats) -> None:
    for episode in range(len(ends)):
        count_actions(rows, ends[episode], counts[episode])


@lean
def write_notes(rows: Floats, start: int, stop: int) -> None:
    for index in range(start, stop):
        row, earlier = rows[index], rows[max(index - 1, 0)]
        goes_on = earlier[STEP] + 1 == row[STEP] and not signed(earlier[FLAGS]) & ENDS
        same_policy = signed(row[FLAGS]) & ~ENDS == signed(earlier[FLAGS]) & ~ENDS
        row[PLACE] = earlier[PLACE] + 1 if goes_on else 0
        row[SINCE] = earlier[SINCE] + 1 if goes_on and same_policy else 0

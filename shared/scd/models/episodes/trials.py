"""Judges the trials of a context's policy by that context's own episodes.

Only a trial from an episode's first step counts: a policy need not know the way from wherever another has strayed.
"""

import math

from scd.arrays import Floats, signed
from scd.evidence.log import FLAGS, TRIAL_SHIFT
from scd.jit import inlined, lean
from scd.models.episodes.tally import ENDS, PLACE, SINCE
from scd.models.episodes.yardstick import Yardstick
from scd.steps import TERMINATED

_FAILS_AT_HOME, _FAILS_ELSEWHERE = 0.05, 0.85
FAILURE = math.log(_FAILS_ELSEWHERE / _FAILS_AT_HOME)
SUCCESS = math.log((1 - _FAILS_ELSEWHERE) / (1 - _FAILS_AT_HOME))
"""The nats that each is worth against the context."""


@inlined
def tried(rows: Floats, index: int) -> int:
    """The context whose policy has been on trial since the episode began, or -1."""
    return (signed(rows[index, FLAGS]) >> TRIAL_SHIFT) - 1 if rows[index, SINCE] == rows[index, PLACE] else -1


@inlined
def outcome(yardstick: Yardstick, rows: Floats, index: int, context: int) -> float:
    """FAILURE or SUCCESS if this step decides a trial of the context, and otherwise 0."""
    flags, length = signed(rows[index, FLAGS]), rows[index, PLACE] + 1
    if length - 1 > yardstick.longest:
        return 0.0  # it was decided before
    if tried(rows, index) != context:
        is_given_up = length > 1 and index > 0 and tried(rows, index - 1) == context
        return FAILURE * is_given_up
    if length > yardstick.longest:
        return FAILURE
    if not flags & ENDS:
        return 0.0
    return SUCCESS if flags & TERMINATED and length >= yardstick.shortest else FAILURE


@lean
def against(yardstick: Yardstick, rows: Floats, start: int, stop: int, context: int) -> float:
    """The nats by which a run's trials speak against the context."""
    nats = 0.0
    for index in range(start, stop):
        nats += outcome(yardstick, rows, index, context)
    return nats

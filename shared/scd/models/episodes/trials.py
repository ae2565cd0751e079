"""Judges the trials of a context's policy by that context's own episodes.

Only a trial from an episode's first step counts: a policy need not know the way from wherever another has strayed.
"""

import math

import numpy as np

from scd.arrays import Floats, signed
from scd.evidence.log import FLAGS, TRIAL_SHIFT
from scd.jit import direct, inlined, lean
from scd.models.episodes.habits import Habits
from scd.models.episodes.tally import ENDS, PLACE, SINCE
from scd.models.episodes.yardstick import LEAST_SPREAD, Yardstick
from scd.steps import PROBING, TERMINATED

_FAILS_ELSEWHERE = 0.85
_CLUSTERED, _PRIOR_TRIALS = 2.0, 6.0  # one failure counts for more, since they come together
# The failures among those trials, and the most nats for one. Without a route, a policy may know only some starts.
_WITH_ROUTE, _WITHOUT_ROUTE = (0.2, 4.0), (2.5, 2.0)
_REHEARSALS = 32  # the latest, which show the policy's pace
_CHECKED = 3.0  # a stray says so much sooner that the world has changed, where the next trial would excuse a setback
PASS, FAIL = -1, 1


@inlined
def tried(rows: Floats, index: int) -> int:
    """The context whose policy has been on trial since the episode began, or -1."""
    return (signed(rows[index, FLAGS]) >> TRIAL_SHIFT) - 1 if rows[index, SINCE] == rows[index, PLACE] else -1


@inlined
def outcome(yardstick: Yardstick, rows: Floats, index: int, context: int) -> int:
    """FAIL or PASS if this step decides a trial of the context, and otherwise 0."""
    flags, length = signed(rows[index, FLAGS]), rows[index, PLACE] + 1
    if length - 1 > yardstick.longest:
        return 0  # it was decided before
    if tried(rows, index) != context:
        is_given_up = length > 1 and index > 0 and tried(rows, index - 1) == context
        return FAIL * is_given_up
    if length > yardstick.longest:
        return FAIL
    if not flags & ENDS:
        return 0
    return PASS if flags & TERMINATED and length >= yardstick.shortest else FAIL


@lean
def count(yardstick: Yardstick, rows: Floats, start: int, stop: int, context: int) -> tuple[int, int]:
    """How many trials of the context a run holds that passed, and that failed."""
    passed = failed = 0
    for index in range(start, stop):
        found = outcome(yardstick, rows, index, context)
        passed, failed = passed + (found == PASS), failed + (found == FAIL)
    return passed, failed


def yardstick_for(habits: Habits, rows: Floats, context: int) -> Yardstick:
    """The habits' yardstick, with how the context's policy has fared in its own world since the learner settled."""
    yardstick, settled = Yardstick.of(habits), max(0, len(rows) - int(habits.lengths.sum()))
    ends = settled + np.flatnonzero(rows[settled:, FLAGS] == (context + 1 << TRIAL_SHIFT) + PROBING + TERMINATED)
    lengths = rows[ends, PLACE][rows[ends, SINCE] == rows[ends, PLACE]] + 1
    if len(lengths := lengths[lengths <= yardstick.longest][-_REHEARSALS:]):
        # A few rehearsals may be alike by chance, so the learner's own spread counts until there are more.
        variance = lengths.var() + (yardstick.pace_spread / len(lengths)) ** 2
        yardstick = yardstick._replace(
            excess=yardstick.excess / _CHECKED,
            shortest=yardstick.shortest * min(lengths.min() / yardstick.lengths[0], 1.0),
            pace=lengths.mean() - (variance / len(lengths)) ** 0.5,
            pace_spread=max(variance**0.5, LEAST_SPREAD),
        )
    passed, failed = direct(count)(yardstick, rows, settled, len(rows), context)
    prior_failures, most = _WITH_ROUTE if habits.has_route else _WITHOUT_ROUTE
    at_home = min((_CLUSTERED * failed + prior_failures) / (passed + failed + _PRIOR_TRIALS) + 0.01, 0.4)
    failure = min(math.log(_FAILS_ELSEWHERE / at_home), most)
    return yardstick._replace(failure=failure, success=math.log((1 - _FAILS_ELSEWHERE) / (1 - at_home)))

"""Holds one step against a fitted context: how far off is each output, and how much does that mean?"""

import math
from typing import NamedTuple

from scd.jit import inlined
from scd.models.base import Floats
from scd.models.dynamics.features import (
    CENTRE,
    COLUMN,
    FARTHEST_TARGET,
    GAIN,
    HIGH,
    IS_LISTED,
    LOW,
    PERIOD,
    Indices,
    set_factors,
    unwound,
)
from scd.models.dynamics.history import BACK, REACH
from scd.models.dynamics.patches import HELPS, MEAN, MISFIT, PLAIN, SCALE, SPACING, SPREAD, SQUARE, consult, locate
from scd.models.dynamics.regression import innovate

LEEWAY = 4
"""A row of `Fit.inputs`, below its scales: how many times its range an input may span before nothing is judged."""
IDLE_LEEWAY = 3.0
"""That of a state which nothing else depends on. Its own change is still judged only within its range."""
ECHO, LEAST, SLACK, LOCAL_SLACK, DECAY, IS_STEADY, STEEPNESS = 2, 3, 4, 5, 6, 7, 8
"""Rows of `Fit.outputs`, below its scales.

LEAST is a variance that is always allowed. SLACK is a bias that is never held against the context, in deviations, and
LOCAL_SLACK is added within a patch. DECAY is what an ordinary step takes from the evidence for rare outliers.
IS_STEADY is 1 for plain noise of one size everywhere, where smaller errors too mean a change. STEEPNESS is how
fast the regression may go wrong away from the exemplars, in the output's deviations per half range of input.
"""
Z, BIAS, TRUST, FOLLOWED = 0, 1, 2, 3
"""Rows of a step's assessment, by output: its error and the slack for it, in deviations; how well the context knows
the place, from 0 to 1; and room for the caller."""
ERROR, PRECISION, IS_SURGE = 0, 1, 2
"""What a step hands to the one that continues it."""
SURGE_PATCHES = 16
"""A context with fewer patches errs too easily for a surge of errors to mean a change."""


class Fit(NamedTuple):
    """Arrays alone, so that a kernel can take it. The last four are `Patches`."""

    inputs: Floats
    outputs: Floats
    marks: Floats
    terms: Indices
    weights: Floats
    """From the terms to (whitened terms, outputs)."""
    axes: Indices
    """The inputs along which patches are cut."""
    directions: Floats
    """Scales that standardise each axis."""
    splits: Floats
    points: Floats
    residuals: Floats
    errors: Floats


@inlined
def assess(
    fit: Fit, rows: Floats, at: int, states: int, taken: int, carried: Floats, work: Floats, assessment: Floats
) -> tuple[int, bool]:
    """Assess `rows[at]`, which follows `taken` others. Returns its patch, and whether a new fit would learn from it.

    `work` is scratch space, whose first row is left holding the step's place along the axes.
    """
    count, size = fit.outputs.shape[1], len(fit.terms)
    point, distances, found = work[0, : len(fit.axes)], work[1, : fit.points.shape[2]], work[2:5]
    factors, mapped, moves = work[5], work[6], work[7]
    set_factors(factors, rows, at, fit.inputs, fit.marks)
    leverage = _predict(fit, factors, mapped)

    for i in range(len(point)):
        point[i] = factors[1 + fit.axes[i]]
    for member in range(len(distances)):
        distances[member] = 0.0
    patch = locate(fit.splits, point)
    distance, spacing = (
        consult(fit.points, fit.residuals, patch, point, distances, found),
        fit.errors[patch, SPACING, 0],
    )
    beyond = max(0.0, distance - 1.5 * spacing)
    strangeness = max(0.0, min(distance / (spacing + 0.02), 4.0) ** 2 - 1)

    for j in range(count):
        move = rows[at, fit.inputs.shape[1] + j]
        moves[j] = unwound(move - rows[at, j], fit.inputs[PERIOD, j]) if j < states else move
    exempt = _is_exempt(fit, rows, at, states, patch, factors, mapped[size:], moves)
    reach = state_reach = 0.0
    for i in range(fit.inputs.shape[1]):
        reach = max(reach, abs(factors[1 + i]) / fit.inputs[LEEWAY, i])
        state_reach = reach if i < states else state_reach

    back = int(rows[at, BACK])
    slot, before, linked = taken % REACH, (taken - back) % REACH, 0 < back <= taken
    # Past the edge of what was seen anything may happen, so there only a surge that began well inside still counts.
    inside = reach <= 1.001 and _knows_action(fit.marks, rows, at)
    surging = linked and carried[before, 0, IS_SURGE] > 0
    is_news, worst = not inside, 0.0
    for j in range(count):
        target = min(max((moves[j] - fit.outputs[CENTRE, j]) * fit.outputs[GAIN, j], -FARTHEST_TARGET), FARTHEST_TARGET)
        last_error, last_precision = carried[before, j, ERROR], carried[before, j, PRECISION] * linked
        error, precision = innovate(target - mapped[size + j], fit.outputs[ECHO, j], last_error, last_precision)
        plain, helps = fit.errors[patch, PLAIN, j], fit.errors[patch, HELPS, j]
        carried[slot, j, ERROR] = error
        carried[slot, j, PRECISION] = 0.0 if exempt or error * error > 16 * plain else precision

        spread = max(found[SPREAD if helps else SQUARE, j], plain)
        misfit = max(fit.errors[patch, MISFIT, j], 1 - plain / spread)
        familiar = fit.errors[patch, SCALE, j] * spread * (1 + leverage + misfit * strangeness) + fit.outputs[LEAST, j]
        misfit += (1 - misfit) * (fit.outputs[LEAST, j] / familiar) ** 2
        doubt = (fit.outputs[STEEPNESS, j] * beyond) ** 2
        z = (error * math.sqrt(precision) - helps * found[MEAN, j]) / math.sqrt(familiar + doubt)
        known, settled = familiar / (familiar + doubt), 1 / (1 + leverage)
        slack = fit.outputs[SLACK, j] + 1.5 * math.sqrt(1 - settled + 2 * (misfit + 1 - known))
        strayed = j < states and fit.inputs[LEEWAY, j] == IDLE_LEEWAY and abs(factors[1 + j]) > 1.001
        judged = (inside or surging) and not (exempt or strayed)
        # An episode may hover at the brink of its end for many steps, which is one surprise.
        judged = judged and not (j == count - 1 and linked and max(error, last_error) < -0.3)
        assessment[Z, j], assessment[BIAS, j], assessment[TRUST, j] = z, slack, known * settled * judged
        is_news |= known * settled < 0.3
        worst = max(worst, (abs(z) - slack) * judged)
    carried[slot, 0, IS_SURGE] = worst > 2.5 and (surging or state_reach < 0.85) and len(fit.splits) >= SURGE_PATCHES
    return patch, is_news or worst > 4


@inlined
def _predict(fit: Fit, factors: Floats, mapped: Floats) -> float:
    """Fill in `mapped`, and return the step's leverage."""
    terms, (size, width) = fit.terms, fit.weights.shape
    for k in range(width):
        mapped[k] = 0.0
    for p in range(size):
        term = factors[terms[p, 0]] * factors[terms[p, 1]] * factors[terms[p, 2]] * factors[terms[p, 3]]
        for k in range(width):
            mapped[k] += term * fit.weights[p, k]
    leverage = 0.0
    for k in range(size):
        leverage += mapped[k] ** 2
    return leverage


@inlined
def _knows_action(marks: Floats, rows: Floats, at: int) -> bool:
    unmatched, column = 0, -1
    for mark in range(len(marks)):
        if marks[mark, IS_LISTED]:
            unmatched += marks[mark, COLUMN] != column
            column = int(marks[mark, COLUMN])
            unmatched -= rows[at, column] == marks[mark, LOW]
    return unmatched == 0


@inlined
def _is_exempt(
    fit: Fit, rows: Floats, at: int, states: int, patch: int, factors: Floats, predicted: Floats, moves: Floats
) -> bool:
    """Whether the step meets a break that no fit can place exactly: a limit, a wrap-around or a region's edge."""
    exempt = False
    for j in range(states):
        exempt |= abs(rows[at, fit.inputs.shape[1] + j] - rows[at, j]) > abs(moves[j])
        # At a limit, a state ends on the edge of its range and short of a prediction beyond it.
        reached = factors[1 + j] + moves[j] * fit.inputs[GAIN, j]
        if abs(reached) > 0.9 and fit.inputs[LEEWAY, j] < IDLE_LEEWAY:
            shortfall = predicted[j] - (moves[j] - fit.outputs[CENTRE, j]) * fit.outputs[GAIN, j]
            beyond = abs(reached + shortfall / fit.outputs[GAIN, j] * fit.inputs[GAIN, j]) > 1
            exempt |= beyond and shortfall * reached > 0 and shortfall**2 > 2 * fit.errors[patch, PLAIN, j]
    for mark in range(len(fit.marks)):
        i, low, high = int(fit.marks[mark, COLUMN]), fit.marks[mark, LOW], fit.marks[mark, HIGH]
        exempt |= i < states and min(abs(rows[at, i] - low), abs(rows[at, i] - high)) * fit.inputs[GAIN, i] < 0.04
    return exempt

"""Turns steps into the terms of a regression.

A step's factors are 1, each input scaled to [-1, 1] by its range, their squares, and marks: whether an action has a
certain value, or how often an angle wrapped around. A term is a product of four factors.
"""

from functools import lru_cache
from itertools import combinations, combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, kernel
from scd.models.base import Floats

Indices = NDArray[np.int64]

CENTRE, GAIN = 0, 1
"""Rows of a table of scales: a value becomes (value - centre) * gain."""
COLUMN, VALUE, IS_WRAP = 0, 1, 2
"""Columns of a table of marks. VALUE is an action's value, or a state's period."""
FARTHEST = 1e6
"""Scaled values are clipped here, so that their products stay finite."""
MOST_LEVELS = 18
MOST_SQUARED, MOST_PAIRED, MOST_CURVED, MOST_QUARTIC = 64, 14, 8, 4
"""How many inputs, the most important first, take part in each family of terms."""


def ranges(values: Floats) -> Floats:
    """Scales that take each column to [-1, 1]. A constant one gets a range as narrow as rounding allows."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.array([(low + high) / 2, 2 / np.maximum(high - low, 1e-13 * np.abs(high) + 1e-100)])


def action_marks(inputs: Floats, states: int) -> list[tuple[float, float, float]]:
    """A mark for each value of a discrete action, whose number may mean nothing."""
    marks = []
    for column in range(states, inputs.shape[1]):
        values, counts = np.unique(inputs[:, column], return_counts=True)
        if 2 < len(values) <= len(inputs) / 4 and (counts > 1).mean() > 0.7:
            commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
            marks += [(column, value, 0.0) for value in values[commonest]]
    return marks[: 2 * MOST_LEVELS]


def wrap_marks(moves: Floats, spans: Floats) -> list[tuple[float, float, float]]:
    """A mark for each state that either creeps or jumps across its whole range, as an angle does.

    The range falls a little short of the period, and the mark's weight in the regression makes up the rest.
    """
    sizes = np.abs(moves) / spans
    jumps, strides = (sizes > 0.7).sum(axis=0), (sizes > 0.3).sum(axis=0)
    wraps = (jumps > 0.8 * strides) & (strides < len(moves) / 2)
    return [(float(column), spans[column], 1.0) for column in np.flatnonzero(wraps)]


@lru_cache(maxsize=64)
def dictionary(inputs: int, marks: int, ranked: tuple[int, ...]) -> Indices:
    """The terms on offer. The constant and the linear ones come first, then the marks."""

    def term(*powers: int) -> list[int]:
        factors = []
        for column in sorted(set(powers)):
            squares, odd = divmod(powers.count(column), 2)
            factors += [1 + inputs + column] * squares + [1 + column] * odd
        return factors + [0] * (4 - len(factors))

    curved = ranked[:MOST_CURVED]
    terms = [term(), *map(term, range(inputs))]
    terms += [[1 + 2 * inputs + mark, 0, 0, 0] for mark in range(marks)]
    terms += [term(column, column) for column in ranked[:MOST_SQUARED]]
    terms += [term(*pair) for pair in combinations(ranked[:MOST_PAIRED], 2)]
    terms += [term(*triple) for triple in combinations_with_replacement(curved, 3)]
    terms += [term(*[column] * power) for column in curved for power in range(4, 9)]
    if inputs <= MOST_QUARTIC:
        terms += [term(a, *[b] * power) for a in curved for b in curved if a != b for power in (3, 4)]
    return np.array(terms, np.int64)


@inlined
def set_factors(factors: Floats, rows: Floats, at: int, scales: Floats, marks: Floats) -> None:
    inputs = scales.shape[1]
    factors[0] = 1.0
    for i in range(inputs):
        scaled = min(max((rows[at, i] - scales[CENTRE, i]) * scales[GAIN, i], -FARTHEST), FARTHEST)
        factors[1 + i], factors[1 + inputs + i] = scaled, scaled * scaled
    for mark in range(len(marks)):
        column = int(marks[mark, COLUMN])
        if marks[mark, IS_WRAP]:
            turns = np.rint((rows[at, inputs + column] - rows[at, column]) / marks[mark, VALUE])
            factors[1 + 2 * inputs + mark] = min(max(turns, -1.0), 1.0)
        else:
            factors[1 + 2 * inputs + mark] = rows[at, column] == marks[mark, VALUE]


@kernel
def design(rows: Floats, scales: Floats, marks: Floats, terms: Indices) -> Floats:
    """Each term's value (a row) at each step (a column)."""
    one_step = np.empty(1 + 2 * scales.shape[1] + len(marks))
    factors = np.empty((len(one_step), len(rows)))
    for at in range(len(rows)):
        set_factors(one_step, rows, at, scales, marks)
        for i in range(len(one_step)):
            factors[i, at] = one_step[i]
    values = np.empty((len(terms), len(rows)))
    for p in range(len(terms)):
        a, b, c, d, out = (
            factors[terms[p, 0]],
            factors[terms[p, 1]],
            factors[terms[p, 2]],
            factors[terms[p, 3]],
            values[p],
        )
        for at in range(len(rows)):
            out[at] = a[at] * b[at] * c[at] * d[at]
    return values

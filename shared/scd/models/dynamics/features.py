"""Turns steps into the terms of a regression.

A step's factors are 1, each input scaled to [-1, 1] by its range, their squares, and marks, which are 1 for one
value of a discrete action or inside a changed region. A term is a product of four factors.
"""

from functools import lru_cache
from itertools import combinations, combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, kernel
from scd.models.base import Floats

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

CENTRE, GAIN, PERIOD, LIMIT = 0, 1, 2, 3
"""Rows of a table of scales: a value becomes (value - centre) * gain, clipped at the limit.

The period is 0 unless the value is an angle.
"""
COLUMN, LOW, HIGH, NARROWS, IS_LISTED = 0, 1, 2, 3, 4
"""Columns of a table of marks. One that NARROWS also needs the mark before it. An action IS_LISTED if each of its
values has a mark."""
FARTHEST = 1e6
"""The usual limit, which keeps products of scaled values finite."""
FARTHEST_TARGET = 30.0
"""Outputs are clipped at this many deviations, so that a glitch is an outlier like any other."""
MOST_LEVELS, MOST_EXTENDED = 18, 32
MOST_SQUARED, MOST_PAIRED, MOST_CURVED, MOST_QUARTIC = 64, 14, 8, 4
"""How many inputs, the most important first, take part in each family of terms."""


def bulk(values: Floats) -> tuple[Floats, Floats]:
    """The bounds of each row without its few most extreme values, as columns."""
    few = 1 + values.shape[1] // 400
    ordered = np.sort(values, axis=1)
    return ordered[:, few, None], ordered[:, -1 - few, None]


def scales_of(inputs: Floats, moves: Floats) -> Floats:
    """Scales that take each input to [-1, 1]. A constant one gets a range as narrow as rounding allows."""
    low, high, periods = inputs.min(axis=1), inputs.max(axis=1), np.zeros(len(inputs))
    spans = np.maximum(high - low, 1e-13 * np.abs(high) + 1e-100)
    # An angle either creeps, or jumps across its whole range.
    sizes = np.abs(moves) / spans[: len(moves), None]
    jumps, strides = np.count_nonzero(sizes > 0.7, axis=1), np.count_nonzero(sizes > 0.3, axis=1)
    for angle in np.flatnonzero((jumps > 0.8 * strides) & (strides < sizes.shape[1] / 2)):
        turns = np.sign(moves[angle]) * (sizes[angle] > 0.5)
        terms = np.vstack([turns, np.ones(len(turns)), (inputs - low[:, None]) / spans[:, None]])
        period = np.linalg.lstsq(terms @ terms.T, terms @ moves[angle], rcond=1e-10)[0][0]
        if not 0.8 < period / spans[angle] < 1.25:
            continue
        # Its range is the circle without the widest gap. A flag that flips, however noisy, covers next to none of it.
        around = np.sort((inputs[angle] - low[angle]) % period)
        gaps = np.diff(around, append=period)
        widest = np.argmax(gaps)
        arc = period - gaps[widest]
        if arc > min(period / 2, 8 * np.std(moves[angle] - period * turns) + 1e-6 * period):
            periods[angle], spans[angle] = period, arc
            low[angle] += around[widest] + gaps[widest]
            high[angle] = low[angle] + arc
    return np.array([(low + high) / 2, 2 / spans, periods, np.full(len(spans), FARTHEST)])


def marks_of(inputs: Floats, states: int, boxes: Floats) -> Floats:
    """Marks for the edges of `boxes`, and for each value of a discrete action, whose number may mean nothing."""
    marks = []
    for box in boxes:
        marks += [
            (column, *box[:, column], k > 0, 0) for k, column in enumerate(np.flatnonzero(np.isfinite(box).any(0)))
        ]
    for column in range(states, len(inputs)):
        values, counts = np.unique(inputs[column], return_counts=True)
        room = min(MOST_LEVELS, 2 * MOST_LEVELS - len(marks))
        if 1 < len(values) <= inputs.shape[1] / 4 and (counts > 1).mean() > 0.7:
            commonest = values[np.argsort(-counts, kind="stable")[:room]]
            marks += [(column, value, value, 0, len(values) <= room) for value in commonest]
    return np.array(marks, np.float64).reshape(-1, 5)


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
    terms += [[1 + 2 * inputs + mark, 1 + column, 0, 0] for mark in range(min(marks, 6)) for column in curved]
    terms += [term(column, column) for column in ranked[:MOST_SQUARED]]
    terms += [term(*pair) for pair in combinations(ranked[:MOST_PAIRED], 2)]
    terms += [term(*triple) for triple in combinations_with_replacement(curved, 3)]
    terms += [term(*[column] * power) for column in curved for power in range(4, 9)]
    if inputs <= MOST_QUARTIC:
        terms += [term(a, *[b] * power) for a in curved for b in curved if a != b for power in (3, 4)]
    return np.array(terms, np.int64)


def extended(terms: Indices, inputs: int, ranked: Indices) -> Indices:
    """`terms`, followed by the first curved ones among them times each of the most important inputs."""
    products = dict.fromkeys(map(tuple, terms.tolist()))
    for term in terms[1 + inputs : 1 + inputs + MOST_EXTENDED].tolist():
        for column in ranked[:MOST_CURVED].tolist():
            factors = [factor for factor in term if factor not in (0, 1 + column)]
            factors.append(1 + column + inputs * (1 + column in term))
            if len(factors) <= 4:
                products[(*sorted(factors), 0, 0, 0)[:4]] = None
    return np.array(list(products), np.int64)


@inlined
def unwound(difference: float, period: float) -> float:
    return difference - period * np.rint(difference / period) if period else difference


@inlined
def set_factors(factors: Floats, rows: Floats, at: int, scales: Floats, marks: Floats) -> None:
    inputs = scales.shape[1]
    factors[0] = 1.0
    for i in range(inputs):
        scaled = unwound(rows[at, i] - scales[CENTRE, i], scales[PERIOD, i]) * scales[GAIN, i]
        scaled = min(max(scaled, -scales[LIMIT, i]), scales[LIMIT, i])
        factors[1 + i], factors[1 + inputs + i] = scaled, scaled * scaled
    for mark in range(len(marks)):
        inside = marks[mark, LOW] <= rows[at, int(marks[mark, COLUMN])] <= marks[mark, HIGH]
        factors[1 + 2 * inputs + mark] = inside * (factors[2 * inputs + mark] if marks[mark, NARROWS] else 1.0)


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

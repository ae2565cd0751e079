"""Stepwise least squares, which leaves out each output's outliers."""

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, unsigned
from scd.jit import direct, lean
from scd.models.dynamics.robust import quantile, spread

_STEPS_A_TERM = 5
_EXACT = 0.001  # of an output's spread: the least that a term must explain
_RIDGE = 1e-8
_WILD, _LEAST_WILD = 5.0, 0.05  # deviations; and spreads
_PASSES, _SETTLED = 3, 0.003  # the second is the share of steps that may yet change sides


def selected(terms: Floats, targets: Floats, errors: Floats, prices: Floats, most: int) -> Floats:
    """Weights by output and term, with at `most` so many that have a price. The arguments have a column for each step.

    A term's price is the variances that it must explain. An earlier fit's `errors` tell the likely outliers.
    """
    gram, count = terms @ terms.T, terms.shape[1]
    sizes = np.sqrt(gram.diagonal()) + 1e-9
    weights, errors = np.zeros((len(targets), len(terms))), errors - quantile(errors.T, 0.5)[:, None]
    table, is_wild = np.empty((len(terms) + 1, len(terms) + 1)), np.ones(targets.shape, bool)
    for _ in range(_PASSES):
        was_wild, is_wild = is_wild, np.abs(errors) > np.maximum(_WILD * spread(errors.T), _LEAST_WILD)[:, None]
        for output in np.flatnonzero((is_wild != was_wild).mean(axis=1) > _SETTLED):
            left_out, tame = terms[:, is_wild[output]], targets[output] * ~is_wild[output]
            table[:-1, :-1] = (gram - left_out @ left_out.T) / np.outer(sizes, sizes) + _RIDGE * np.eye(len(gram))
            table[-1, :-1] = table[:-1, -1] = terms @ tame / sizes
            table[-1, -1], is_in = tame @ tame, np.zeros(len(terms), bool)
            direct(_stepwise)(table, prices, is_in, count, min(most, count // _STEPS_A_TERM))
            weights[output] = table[:-1, -1] * is_in / sizes
        errors = targets - weights @ terms
    return weights


@lean
def _sweep(table: Floats, pivot: int, sign: float) -> None:
    """Take a term into the regression, or out again (Goodnight, 1979)."""
    per_pivot, theirs = 1 / table[pivot, pivot], table[pivot]
    for row in range(len(table)):
        if row != pivot:
            share, mine = table[row, pivot] * per_pivot, table[row]
            for column in range(unsigned(len(table))):
                mine[column] -= share * theirs[column]
            mine[pivot] = sign * share
    for column in range(len(table)):
        theirs[column] *= sign * per_pivot
    theirs[pivot] = -per_pivot


@lean
def _stepwise(table: Floats, prices: Floats, is_in: NDArray[np.bool_], steps: int, most: int) -> None:
    """Efroymson's (1960): drop a term that no longer earns its price, or else add the one that earns most.

    `table` holds the terms' products with each other, and last with the output. Those without a price are always in.
    """
    for term in range(len(prices) - 1, -1, -1):
        if prices[term] == 0:
            _sweep(table, term, 1.0)
            is_in[term], steps = True, steps - 1
    taken = 0
    for _ in range(3 * most):
        variance, best, best_gain, worst, worst_gain = table[-1, -1] / max(steps - taken, 1), -1, 1.0, -1, 1.0
        for term in range(len(prices)):
            if prices[term] and abs(table[term, term]) > 100 * _RIDGE:
                gain = table[term, -1] ** 2 / abs(table[term, term]) / max(variance * prices[term], _EXACT**2 * steps)
                if is_in[term] and gain < worst_gain:
                    worst, worst_gain = term, gain
                elif not is_in[term] and gain > best_gain and taken < most:
                    best, best_gain = term, gain
        if (term := worst if worst >= 0 else best) < 0:
            return
        sign = -1 if is_in[term] else 1
        _sweep(table, term, float(sign))
        is_in[term], taken = not is_in[term], taken + sign

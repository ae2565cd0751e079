"""Sparse least squares that rare outliers and sensor noise do not bias. Steps run along the last axis."""

import math
from typing import NamedTuple

import numpy as np

from scd.jit import inlined, kernel
from scd.models.base import Floats
from scd.models.dynamics.features import Indices, Mask

RIDGE = 1e-7
"""Per step. Keeps collinear terms solvable, and gives a step that breaks the collinearity a huge leverage."""
MOST_CHOSEN = 120
MOST_REFITTED = 8
"""Up to this many outputs at a time get a solution of their own. More would cost too much."""
RUNS, FOLDS = 12, 4
"""Neighbours on a trajectory share their errors, so steps are dealt to the folds in a few long runs."""
OUTLIER = 5.0
"""In robust deviations."""
ECHOES = (0.45, 0.78)
"""The shares of one step's error that the next may be found to undo."""


class Regression(NamedTuple):
    chosen: Indices
    weights: Floats
    """One row for each chosen term, one column for each output."""
    whitener: Floats
    """Upper triangular. The squared length of terms @ whitener is a step's leverage."""
    echoes: Floats
    deviations: Floats
    """Of each output's errors, without outliers."""
    residuals: Floats
    """Each step's error under the weights that the other folds give."""


def regress(terms: Floats, targets: Floats, forced: int, floors: Floats, continues: Floats) -> Regression:
    """Fit all outputs on the first `forced` terms and whichever others earn their place."""
    steps = targets.shape[1]
    gram = _gram(terms)
    cleaned = targets
    for _ in range(3):
        products = terms @ cleaned.T
        squares = np.einsum("ij,ij->i", cleaned, cleaned)
        chosen = select(gram, products, squares, floors**2 * steps, steps, forced, 2 * math.log(products.size) + 4)
        values, chosen_gram = terms[chosen], gram[chosen][:, chosen]
        whitener = _whitener(chosen_gram)
        weights = whitener @ (whitener.T @ products[chosen])
        fitted = weights.T @ values
        wild, deviations = _outliers(targets - fitted, floors)
        harm = np.einsum("ij,ij,ij->i", wild, cleaned - fitted, cleaned - fitted) / (steps * deviations**2)
        harmed = [output for output in np.argsort(-harm)[:MOST_REFITTED] if harm[output] > 0.5]
        for output in harmed:
            left_out = values[:, wild[output]]
            rest = products[chosen, output] - left_out @ cleaned[output, wild[output]]
            fitted[output] = np.linalg.solve(chosen_gram - left_out @ left_out.T, rest) @ values
        if harmed:
            wild &= _outliers(targets - fitted, floors)[0]
        cleaned = np.where(wild, fitted, targets)
        if not harmed:
            break

    # Noise on a sensor is in one step's target and, negated, in the next one's input. That biases least squares by
    # an amount that depends on the policy, unless the echo is cancelled first.
    residuals, echoes = targets - cleaned, _echoes(cleaned - fitted, continues) * (deviations > floors)
    for echo in set(echoes):
        group = echoes == echo
        inputs, outputs = values, cleaned[group]
        if echo:
            inputs, outputs = cancel_echo(inputs, continues, echo), cancel_echo(outputs, continues, echo)
        weights[:, group], errors = _cross_validate(inputs, outputs, forced, floors[group])
        residuals[group] += errors
    return Regression(chosen, weights, whitener, echoes, deviations, residuals)


def _outliers(errors: Floats, floors: Floats) -> tuple[Mask, Floats]:
    """Which errors are wild, and each output's deviation without them."""
    sizes = np.abs(errors)
    sample = np.sort(sizes[:, :: 1 + sizes.shape[1] // 256], axis=1)
    deviations = np.maximum(sample[:, sample.shape[1] * 4 // 5] / 1.28, floors)
    return sizes > OUTLIER * np.maximum(deviations, 0.01)[:, None], deviations


def _cross_validate(terms: Floats, targets: Floats, forced: int, floors: Floats) -> tuple[Floats, Floats]:
    """The least-squares weights, and each step's error under the weights from the other folds."""
    count, steps = terms.shape
    inputs, outputs = (
        part.reshape(len(part), RUNS // FOLDS, FOLDS, -1).transpose(1, 2, 0, 3) for part in (terms, targets)
    )
    grams, products = np.zeros((1 + FOLDS, count, count)), np.zeros((1 + FOLDS, count, len(targets)))
    grams[1:], products[1:] = (
        (inputs @ inputs.swapaxes(2, 3)).sum(axis=0),
        (inputs @ outputs.swapaxes(2, 3)).sum(axis=0),
    )
    grams, products = grams.sum(axis=0) - grams + RIDGE * steps * np.eye(count), products.sum(axis=0) - products
    if len(targets) > MOST_REFITTED:
        weights = np.linalg.solve(grams, products)
    else:
        # Each output keeps only the terms that it needs itself, as the others would spoil it in new places.
        weights = np.zeros_like(products)
        for j, (target, floor) in enumerate(zip(targets, floors, strict=True)):
            own = select(
                grams[0],
                products[0, :, j, None].copy(),
                np.array([target @ target]),
                np.array([floor**2 * steps]),
                steps,
                forced,
                10.0,
            )
            weights[:, own, j] = np.linalg.solve(grams[:, own][:, :, own], products[:, own, j, None])[..., 0]
    errors = outputs - weights[1:].swapaxes(1, 2) @ inputs
    return weights[0], errors.transpose(2, 0, 1, 3).reshape(targets.shape)


def _echoes(residuals: Floats, continues: Floats) -> Floats:
    """For each output, the likeliest of ECHOES, or 0 if none is clearly likelier than no echo."""
    steps = len(continues)
    costs = [0.95 * math.exp(-10 / steps) * np.einsum("ij,ij->i", residuals, residuals)]
    for echo in ECHOES:
        innovations = cancel_echo(residuals, continues, echo)
        restarts = (1 + echo**2) ** (1 - continues.mean())
        costs.append(restarts * np.einsum("ij,ij->i", innovations, innovations))
    return np.asarray(np.take([0, *ECHOES], np.argmin(costs, axis=0)))


def whitener_of(terms: Floats) -> Floats:
    return _whitener(_gram(terms))


def _whitener(gram: Floats) -> Floats:
    return np.asarray(np.linalg.inv(np.linalg.cholesky(gram)).T)


def _gram(terms: Floats) -> Floats:
    gram = terms @ terms.T
    gram.flat[:: len(gram) + 1] += RIDGE * terms.shape[1]
    return gram


@kernel
def select(
    gram: Floats, products: Floats, squares: Floats, floors: Floats, steps: int, forced: int, price: float
) -> Indices:
    """Forward selection by a pivoted Cholesky factorisation: take the term that most improves some output.

    A term's gain for an output is the fall in its residual sum of squares, over its residual variance plus its floor.
    It must exceed `price`.
    """
    count, outputs = products.shape
    most = min(count, forced + min(MOST_CHOSEN, max(0, steps - forced) // 5, 30 + steps // 25))
    chosen, factor = np.empty(most, np.int64), np.empty((most, count))
    norms, products, squares = np.empty(count), products.copy(), squares.copy()
    for p in range(count):
        norms[p] = gram[p, p]
    for k in range(most):
        best = k
        if k >= forced:
            best, gain = -1, price
            for j in range(outputs):
                variance = (max(squares[j], 0.0) + floors[j]) / (steps - k)
                for p in range(forced, count):
                    if norms[p] > 100 * RIDGE * steps and products[p, j] ** 2 > gain * variance * norms[p]:
                        best, gain = p, products[p, j] ** 2 / (variance * norms[p])
            if best < 0:
                return chosen[:k]
        chosen[k] = best
        row, pivot = factor[k], math.sqrt(norms[best])
        for p in range(count):
            row[p] = gram[best, p] / pivot
        for earlier in range(k):
            other, share = factor[earlier], factor[earlier, best] / pivot
            for p in range(count):
                row[p] -= share * other[p]
        for p in range(count):
            norms[p] -= row[p] ** 2
        for j in range(outputs):
            explained = products[best, j] / pivot
            squares[j] -= explained**2
            for p in range(count):
                products[p, j] -= explained * row[p]
    return chosen


@inlined
def innovate(error: float, echo: float, last_error: float, last_precision: float) -> tuple[float, float]:
    """One step of the exact filter for error[t] = e[t] - echo * e[t-1]: the innovation and its relative precision.

    A trajectory starts with `last_precision` 0.
    """
    return error + echo * last_precision * last_error, 1 / (1 + echo * echo * (1 - last_precision))


@kernel
def cancel_echo(values: Floats, continues: Floats, echo: float) -> Floats:
    """Each row's innovations, scaled to one variance."""
    out, gains, scales = np.empty(values.shape), np.empty(len(continues)), np.empty(len(continues))
    precision = 0.0
    for at in range(len(continues)):
        gains[at], precision = innovate(0.0, echo, 1.0, precision * continues[at])
        scales[at] = math.sqrt(precision)
    for p in range(len(values)):
        last = 0.0
        for at in range(len(continues)):
            last = values[p, at] + gains[at] * last
            out[p, at] = last * scales[at]
    return out

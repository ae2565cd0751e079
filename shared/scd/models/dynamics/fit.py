"""Fits a context to its exemplars: what it predicts, how well, and where it knows nothing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.models.base import Floats
from scd.models.dynamics import features
from scd.models.dynamics.features import COLUMN, GAIN, PERIOD, Indices
from scd.models.dynamics.history import BOOKS, STEP, continues
from scd.models.dynamics.patches import MISFIT, SCALE, survey
from scd.models.dynamics.regression import FOLDS, RUNS, Regression, regress

ROLE = 3
"""A row of `Fit.inputs`: what it means when this input leaves the range that was seen."""
COUPLED, LONER, CLOCK = 0, 1, 2
"""Nothing can be judged; only the input's own change cannot be; it always does, so nothing."""
ECHO, SLACK, IS_STEADY, LEAST, DECAY = 2, 3, 4, 5, 6
"""Rows of `Fit.outputs`. SLACK is a bias that is never held against a context, in deviations of the noise."""
MOST_AXES = 8
SETTLED = 256
"""With fewer exemplars, every input is taken to matter."""
FLOOR = 0.001
"""The least error that is expected of an output, as a share of its deviation."""


class Fit(NamedTuple):
    """Arrays alone, so that a kernel can take it apart."""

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


def fit_to(rows: Floats, states: int, inputs: int, boxes: Floats) -> Fit:
    """`boxes` hold states where the world may behave otherwise than just outside."""
    rows = rows[len(rows) % RUNS :]
    columns = np.ascontiguousarray(rows.T)
    targets = columns[inputs:-BOOKS].copy()
    targets[:states] -= columns[:states]
    scales, marks = (
        features.scales_of(columns[:inputs], targets[:states]),
        features.marks_of(columns[:inputs], states, boxes),
    )
    for angle in np.flatnonzero(periods := scales[PERIOD]):
        targets[angle] -= periods[angle] * np.rint(targets[angle] / periods[angle])

    centres = targets.mean(axis=1)
    targets -= centres[:, None]
    rounding = 1e-13 * np.abs(rows[0, inputs:-BOOKS]) + 1e-12 * np.abs(centres) + 1e-100
    rounding[:states] += 2e-6 / scales[GAIN, :states]
    deviations = np.maximum(np.sqrt(np.mean(targets**2, axis=1)), rounding / FLOOR)
    deviations[-1] = 1.0
    targets /= deviations[:, None]
    floors = np.full(len(targets), FLOOR)
    floors[-1] = 0.15  # termination is 0 or 1, which no smooth fit follows closely
    linked, folds = continues(rows), np.arange(len(rows)) * RUNS // len(rows) % FOLDS

    def solve(ranked: list[int]) -> tuple[Indices, Floats, Regression]:
        offered = features.dictionary(inputs, len(marks), tuple(ranked))
        values = features.design(rows, scales, marks, offered)
        regression = regress(values, targets, 1 + inputs, floors, linked)
        return offered[regression.chosen], values[regression.chosen], regression

    clocks, drifters = _slow_inputs(columns[:inputs], targets[:states], columns[STEP])
    ranked = np.arange(inputs)
    if inputs - drifters.sum() > features.MOST_CURVED:
        ranked = _by_importance(_couplings(*solve([]), marks, states, inputs))
    terms, values, regression = solve(ranked[~drifters[ranked]].tolist())

    couplings = _couplings(terms, values, regression, marks, states, inputs)
    scaled = values[1 : 1 + inputs]
    means, spreads = scaled.mean(axis=1), scaled.std(axis=1)
    roles = np.select([clocks, (couplings == 0) & (len(rows) >= SETTLED)], [CLOCK, LONER], COUPLED)
    axes = _by_importance(couplings)
    if (couplings[:states] > 0).any():
        axes = axes[couplings[axes] > 0]
    axes = np.sort(axes[roles[axes] != CLOCK][:MOST_AXES])

    residuals = regression.residuals
    patches, wildness = survey(scaled[axes], np.where(axes < states, 1.0, 0.15), residuals, folds, linked, floors)
    # Noise on the states leaks into every output, by an amount that depends on where the agent spends its time.
    slack = np.where(regression.echoes > 0, 0.5, 0.7 if regression.echoes.any() else 0.1) + max(
        0, 400 / len(rows) - 0.15
    )
    least = np.maximum(np.minimum(4 * np.sqrt(np.mean(residuals**2, axis=1)), 0.012), floors)
    noisy = (patches.errors[:, MISFIT].mean(axis=0) < 0.15) & (least**2 < 0.1 * np.mean(residuals**2, axis=1))
    patience = np.where(noisy, np.minimum(0.03 + 25 * wildness, 0.25), 0.25)
    return Fit(
        np.vstack([scales, roles]),
        np.array(
            [
                centres,
                1 / deviations,
                regression.echoes,
                slack,
                _is_steady(residuals, patches.errors),
                least**2,
                patience,
            ]
        ),
        marks,
        terms,
        np.ascontiguousarray(np.hstack([regression.whitener, regression.weights])),
        axes,
        np.array([means[axes], 1 / np.maximum(spreads[axes], 0.01)]),
        *patches,
    )


def _couplings(
    terms: Indices, values: Floats, regression: Regression, marks: Floats, states: int, inputs: int
) -> Floats:
    """How strongly each input is tied to the rest of the world: 0 for a state that only follows itself, linearly."""
    weights = regression.weights
    doubt = np.sum(regression.whitener**2, axis=1)[:, None] * np.mean(regression.residuals**2, axis=1)
    effects = np.abs(weights) * values.std(axis=1)[:, None]
    effects = np.minimum(effects, 1) * ((weights**2 > 25 * doubt) & (effects > 0.03))
    effects[1 + np.arange(states), np.arange(states)] = 0
    owners = np.concatenate([[-1], np.arange(inputs), np.arange(inputs), marks[:, COLUMN]]).astype(np.int64)
    couplings = np.zeros(inputs + 1)
    np.add.at(couplings, owners[terms], effects.sum(axis=1)[:, None])
    couplings[:states] += 0.01 * effects[:, :states].sum(axis=0)
    couplings[states:] += 0.01
    return couplings[:inputs]


def _slow_inputs(inputs: Floats, moves: Floats, steps: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The states that run one way, like a clock; and those with the ones that wander by themselves.

    Neither passes a place often enough to show whether it matters there, so any curve would fit them by chance.
    """
    clocks, drifters, count = np.zeros(len(inputs), bool), np.zeros(len(inputs), bool), len(steps)
    centred = inputs - inputs.mean(axis=1, keepdims=True)
    standard = centred / (np.sqrt(np.mean(centred**2, axis=1, keepdims=True)) + 1e-100)
    slowness = np.mean(standard.reshape(len(inputs), RUNS, -1).mean(axis=2) ** 2, axis=1)
    for state in np.flatnonzero(slowness[: len(moves)] > 0.6) if count >= SETTLED else ():
        if np.count_nonzero(np.diff(inputs[state])) > count / 2:
            clocks[state] = abs(standard[state] @ (steps - steps.mean())) > 0.95 * steps.std() * count
            drivers = np.abs(np.delete(standard, state, axis=0) @ moves[state]) / count
            drifters[state] = clocks[state] or drivers.max() < 0.25
    return clocks, drifters


def _by_importance(couplings: Floats) -> Indices:
    return np.argsort(-couplings.round(4), kind="stable")


def _is_steady(residuals: Floats, errors: Floats) -> Floats:
    """Whether an output's errors are plain noise of one size everywhere, so that smaller ones mean a change."""
    squares = residuals**2
    light_tails = np.mean(squares**2, axis=1) < 3.6 * np.mean(squares, axis=1) ** 2
    even = errors[:, SCALE].max(axis=0) < 3 * errors[:, SCALE].min(axis=0)
    return np.asarray(light_tails & even & (errors[:, MISFIT].mean(axis=0) < 0.1) & (residuals.shape[1] >= 200), float)

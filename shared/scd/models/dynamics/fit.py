"""Fits a context to its exemplars: what it predicts, how well, and where it knows nothing."""

from typing import NamedTuple

import numpy as np

from scd.models.base import Floats
from scd.models.dynamics import features
from scd.models.dynamics.features import COLUMN, GAIN, PERIOD, Indices
from scd.models.dynamics.history import BOOKS, STEP, continues
from scd.models.dynamics.patches import MISFIT, SCALE, survey
from scd.models.dynamics.regression import Regression, deal, regress

ROLE = 3
"""A row of `Fit.inputs`: what it means when this input leaves the range that was seen."""
COUPLED, LONER, CLOCK = 0, 1, 2
"""Nothing can be judged; only the input's own change cannot be; it always does, so nothing."""
ECHO, SLACK, IS_STEADY, LEAST = 2, 3, 4, 5
"""Rows of `Fit.outputs`. SLACK is a bias that is never held against a context, in deviations of the noise."""
MOST_AXES = 8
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


def fit_to(rows: Floats, states: int, inputs: int) -> Fit:
    columns = np.ascontiguousarray(rows.T)
    targets = columns[inputs:-BOOKS].copy()
    targets[:states] -= columns[:states]
    scales, marks = features.scales_of(columns[:inputs], targets[:states]), features.marks_of(columns[:inputs], states)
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
    linked, folds = continues(rows), deal(len(rows))

    def solve(ranked: list[int]) -> tuple[Indices, Floats, Regression]:
        offered = features.dictionary(inputs, len(marks), tuple(ranked))
        values = features.design(rows, scales, marks, offered)
        regression = regress(values, targets, 1 + inputs, floors, folds, linked)
        return offered[regression.chosen], values[regression.chosen], regression

    ranked = list(range(inputs))
    if inputs > features.MOST_CURVED:
        ranked = _by_importance(_couplings(*solve([]), marks, states, inputs)).tolist()
    terms, values, regression = solve(ranked)

    couplings = _couplings(terms, values, regression, marks, states, inputs)
    scaled = values[1 : 1 + inputs]
    means, spreads = scaled.mean(axis=1), scaled.std(axis=1)
    roles = np.full(inputs, COUPLED)
    if len(rows) >= 256:
        roles[couplings == 0] = LONER
        time = columns[STEP] - columns[STEP].mean()
        roles[np.abs(scaled @ time) > 0.95 * np.maximum(spreads, 0.1) * time.std() * len(rows)] = CLOCK
    axes = _by_importance(couplings)
    if (couplings[:states] > 0).any():
        axes = axes[couplings[axes] > 0]
    axes = np.sort(axes[roles[axes] != CLOCK][:MOST_AXES])

    residuals = regression.residuals
    patches = survey(scaled[axes], residuals, folds, linked, floors)
    # Noise on the states leaks into every output, by an amount that depends on where the agent spends its time.
    slack = np.where(regression.echoes > 0, 0.3, 0.7 if regression.echoes.any() else 0.1) + max(
        0, 400 / len(rows) - 0.15
    )
    least = np.maximum(np.minimum(4 * np.sqrt(np.mean(residuals**2, axis=1)), 0.008), floors)
    return Fit(
        np.vstack([scales, roles]),
        np.array([centres, 1 / deviations, regression.echoes, slack, _is_steady(residuals, patches.errors), least**2]),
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


def _by_importance(couplings: Floats) -> Indices:
    return np.argsort(-couplings.round(4), kind="stable")


def _is_steady(residuals: Floats, errors: Floats) -> Floats:
    """Whether an output's errors are plain noise of one size everywhere, so that smaller ones mean a change."""
    squares = residuals**2
    light_tails = np.mean(squares**2, axis=1) < 3.6 * np.mean(squares, axis=1) ** 2
    even = errors[:, SCALE].max(axis=0) < 3 * errors[:, SCALE].min(axis=0)
    return np.asarray(light_tails & even & (errors[:, MISFIT].mean(axis=0) < 0.1) & (residuals.shape[1] >= 200), float)

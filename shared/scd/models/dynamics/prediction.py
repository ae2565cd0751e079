"""Predicts one step after another, so that no result depends on a batch's size."""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles, single, unsigned
from scd.evidence.log import DATA
from scd.jit import inlined, kernel, lean
from scd.models.dynamics.fit import Fit
from scd.models.dynamics.inputs import PRODUCT_GAIN, REACH, Inputs
from scd.models.dynamics.neighbours import MOST_EXEMPLARS, NEIGHBOURS, correction, find_nearest
from scd.models.dynamics.network import MOST_LOG_SCALE, Network, activated

_LATELY, _LEAST_MOTION = 6, 0.15  # steps; and what a step counts that stays in its place
_FAMILIAR = 1.5  # the leverage, over the usual, up to which a step counts in full
_TILT = 0.05  # the variance that even a plane's predictions gain with leverage
_UNSEEN = 50.0  # the leverage that comes of a direction in which the steps never varied, as under a fixed policy


class Predictions(NamedTuple):
    """By step, and all but the last three by output, state or action."""

    errors: Singles
    """In scales."""
    means: Singles
    log_scales: Singles
    states: Singles
    actions: Singles
    """Both in the fit's own units."""
    ending: Singles
    """The chance of termination."""
    motion: Singles
    """From 0 to 1, by how far the state has lately moved. In one place, a fit's own error repeats."""
    trust: Singles
    """From 0 to 1, by how familiar the step is."""


def predictions_for(steps: int, outputs: int, states: int, actions: int) -> Predictions:
    shapes = [(steps, outputs)] * 3 + [(steps, states), (steps, actions), (steps,), (steps,), (steps,)]
    return Predictions(*(np.empty(shape, np.float32) for shape in shapes))


@lean
def _product(vector: Singles, matrix: Singles, out: Singles) -> None:
    """Adds to `out`."""
    rows, columns = matrix.shape
    for row in range(0, rows - 3, 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        for column in range(unsigned(columns)):
            first = a * matrix[row, column] + b * matrix[row + 1, column]
            out[column] += first + (c * matrix[row + 2, column] + d * matrix[row + 3, column])
    for row in range(rows - rows % 4, rows):
        for column in range(unsigned(columns)):
            out[column] += vector[row] * matrix[row, column]


@inlined
def _apply(inputs: Inputs, values: Floats, features: Singles) -> bool:
    """As `Inputs.applied`, into zeros. Returns whether the action is one that the fit knows."""
    count, is_known = len(inputs.heeded), len(inputs.choices) == 0
    for index in range(count):
        value = (values[index] - inputs.units.centres[index]) / inputs.units.spreads[index]
        features[index] = min(max(value, -REACH), REACH) * inputs.heeded[index]
    for choice in range(len(inputs.choices)):
        features[count + choice] = is_chosen = values[count - 1] == inputs.choices[choice]
        is_known |= is_chosen
    at = count + inputs.slots
    for left in range(count * inputs.has_products):
        for right in range(left, count):
            features[at], at = single(PRODUCT_GAIN) * features[left] * features[right], at + 1
    features[at] = 1
    return is_known


@inlined
def _forward(network: Network, features: Singles, hidden: Singles, predicted: Singles) -> None:
    width, units = network.first.shape
    _product(features, network.first, hidden)
    for unit in range(units):
        hidden[unit], features[width + unit] = activated(hidden[unit]), network.bias[0, unit]
    _product(hidden, network.second, features[width:])
    for unit in range(units):
        features[width + unit] = activated(features[width + unit])
    _product(features, network.head, predicted)


@inlined
def _motion(inputs: Inputs, values: Floats, earlier: Floats, states: int) -> float:
    squares = 0.0
    for index in range(states):
        squares += ((values[index] - earlier[index]) / inputs.units.spreads[index] * inputs.heeded[index]) ** 2
    return min(_LEAST_MOTION + squares, 1.0)


@kernel
def predict(fit: Fit, rows: Floats, start: int, found: Predictions) -> None:
    """A row holds a state, an action, a next state, and perhaps a reward."""
    inputs, outputs, error_map = len(fit.inputs.heeded), len(fit.outputs.centres), fit.errors
    states = found.states.shape[1]
    features, whitened = np.empty(len(fit.network.head), np.float32), np.empty(len(fit.network.head), np.float32)
    hidden, predicted = np.empty(len(fit.network.second), np.float32), np.empty(2 * outputs + 1, np.float32)
    distances, nearest = np.empty(MOST_EXEMPLARS + 1, np.float32), np.empty(NEIGHBOURS, np.int64)
    for step in range(len(found.trust)):
        values = rows[start + step, DATA:]
        features[:] = hidden[:] = whitened[:] = predicted[:] = 0
        is_known = _apply(fit.inputs, values, features)
        _forward(fit.network, features, hidden, predicted)
        _product(features, fit.head.whitening, whitened)
        leverage, remoteness = 0.0, 1.0
        for value in whitened:
            leverage += float(value * value)
        excess = max(0.0, leverage / _FAMILIAR - 1)
        variance = (1 + fit.head.exposure * excess) ** 2 + _TILT * excess + (excess / _UNSEEN) ** 4
        found.trust[step] = is_known / variance
        motion = _motion(fit.inputs, values, rows[max(start + step - _LATELY, 0), DATA:], states)
        found.motion[step] = 1 - fit.head.exposure * (1 - motion)
        found.ending[step] = 1 / (1 + math.exp(-predicted[-1]))
        for state in range(states):
            found.states[step, state] = features[state]
        for action in range(states, inputs):
            found.actions[step, action - states] = features[action]
        if len(error_map.errors):
            distance = find_nearest(error_map.inputs, features, distances, nearest)
            remoteness += math.sqrt(fit.head.exposure) * max(0.0, math.sqrt(distance / error_map.reach) - 1)
        for output in range(outputs):
            target = values[inputs + output] - (values[output] if output < states else 0.0)
            target = (target - fit.outputs.centres[output]) / fit.outputs.spreads[output]
            log_scale = min(max(predicted[outputs + output], fit.head.least_log_scales[output]), MOST_LOG_SCALE)
            error, scale = target - predicted[output], math.exp(log_scale)
            if len(error_map.errors):
                shift, scale = correction(error_map.errors, nearest, output, scale, fit.head.scales[output])
                error, scale = error - shift, scale * remoteness
                log_scale = math.log(scale)
            error = min(max(error / scale, -1e9), 1e9)
            found.errors[step, output], found.means[step, output] = error, predicted[output]
            found.log_scales[step, output] = log_scale

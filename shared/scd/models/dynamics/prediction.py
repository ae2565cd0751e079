"""Predicts one step after another, so that no result depends on a batch's size."""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles, clipped, single, unsigned
from scd.evidence.log import DATA
from scd.jit import inlined, kernel, lean
from scd.models.dynamics.head import Head
from scd.models.dynamics.inputs import PRODUCT_GAIN, Inputs
from scd.models.dynamics.neighbours import MOST_EXEMPLARS, Keys, beyond, correction, find_nearest, meets_limit
from scd.models.dynamics.network import MOST_LOG_SCALE, Network, activated
from scd.models.dynamics.places import Places, place_of
from scd.models.dynamics.predictor import Predictor
from scd.models.dynamics.regions import MOST_BOXES

_LATELY, _LEAST_MOTION = 6, 0.15  # steps; and what a step counts that stays in its place
_FAMILIAR = 1.5  # the leverage, over the usual, up to which a step counts in full
_STRANGE = 10.0  # that leverage's excess, up to which a network's errors grow only with its root
_TILT = 0.05  # the variance that even a plane's predictions gain with leverage
_UNSEEN = 50.0  # the leverage that comes of a direction in which the steps never varied, as under a fixed policy
_HALF_KNOWN = 0.4  # the leverage in its place at which a step counts half
_BLUR = 0.05  # spreads around a box's sides, which no steps can place exactly
_STOPPED = 2.0  # scales by which a limit must show


class Predictions(NamedTuple):
    """By step, and all but the last three by output, state or action."""

    errors: Singles
    """In scales."""
    means: Singles
    log_scales: Singles
    clarity: Singles
    """The share of an error's variance that is the usual one. The rest is the fit's own, and does not average out."""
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
    by_output, by_step = np.empty((4, steps, outputs), np.float32), np.empty((3, steps), np.float32)
    inputs = np.empty((steps, states), np.float32), np.empty((steps, actions), np.float32)
    return Predictions(
        by_output[0], by_output[1], by_output[2], by_output[3], *inputs, by_step[0], by_step[1], by_step[2]
    )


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
    """As `features_of`, into zeros. Returns whether the fit knows the action, and on which side of each box it is."""
    count, is_known = len(inputs.heeded), len(inputs.choices) == 0
    for index in range(count):
        value = (values[index] - inputs.units.centres[index]) / inputs.units.spreads[index]
        features[index] = clipped(value, inputs.reach) * inputs.heeded[index]
    for choice in range(len(inputs.choices)):
        features[count + choice] = is_chosen = values[count - 1] == inputs.choices[choice]
        is_known |= is_chosen
    at = count + inputs.slots + MOST_BOXES
    for number, box in enumerate(inputs.boxes):
        depth = math.inf
        for state in range(box.shape[1]):
            room = min(values[state] - box[0, state], box[1, state] - values[state])
            depth = min(depth, room / inputs.units.spreads[state])
        features[at - MOST_BOXES + number] = depth >= 0
        is_known &= abs(depth) > _BLUR
    for term in inputs.terms:
        product = single(PRODUCT_GAIN)
        for factor in term:
            if factor < 0:
                break
            product *= features[factor]
        features[at], at = product, at + 1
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
def _squared(vector: Singles) -> float:
    total = 0.0
    for value in vector:
        total += float(value) * float(value)
    return total


@inlined
def _correct(places: Places, head: Head, features: Singles, local: Singles, predicted: Singles) -> float:
    """Move the means and scales by the plane of the step's place. Returns from 0 to 1 how well that knows the step."""
    place, outputs, local[:] = place_of(places, features), len(head.scales), 0
    _product(features, places.planes[place], local)
    for output in range(outputs):
        log_scale = _log_scale(head, predicted, output)
        predicted[output] += local[output] * math.exp(log_scale)
        predicted[outputs + output] = log_scale + places.log_widenings[place, output]
    return 1 / (1 + (_squared(local[outputs:]) / _HALF_KNOWN) ** 2)


@inlined
def _log_scale(head: Head, predicted: Singles, output: int) -> float:
    return float(min(max(predicted[len(head.scales) + output], head.least_log_scales[output]), MOST_LOG_SCALE))


@inlined
def _motion(inputs: Inputs, values: Floats, earlier: Floats, states: int) -> float:
    squares = 0.0
    for index in range(states):
        squares += ((values[index] - earlier[index]) / inputs.units.spreads[index] * inputs.heeded[index]) ** 2
    return min(_LEAST_MOTION + squares, 1.0)


@inlined
def _write_errors(
    predictor: Predictor,
    values: Floats,
    features: Singles,
    predicted: Singles,
    nearest: Keys,
    squared_distance: float,
    strangeness: float,
    found: Predictions,
    step: int,
) -> float:
    """Returns from 0 to 1 how well the fit knows the place, for the output that it knows best."""
    head, mapped, units = predictor.head, predictor.errors, predictor.outputs
    inputs, outputs, states = len(predictor.inputs.heeded), len(units.centres), found.states.shape[1]
    remoteness, known, is_free = beyond(mapped, features, squared_distance), 0.0, True
    for output in range(outputs):
        target = values[inputs + output] - (values[output] if output < states else 0.0)
        error = (target - units.centres[output]) / units.spreads[output] - predicted[output]
        expected = scale = math.exp(_log_scale(head, predicted, output))
        if len(mapped.errors):
            shift, scale = correction(mapped, nearest, squared_distance, head, output, scale)
            error -= shift
        variance = strangeness * scale * scale
        doubted = variance + (head.steepness[output] * remoteness) ** 2
        known, scale = max(known, variance / doubted), math.sqrt(doubted)
        if len(mapped.errors) and output < states and abs(error) > _STOPPED * scale and predictor.inputs.heeded[output]:
            move = target / predictor.inputs.units.spreads[output]
            is_free &= not meets_limit(mapped, output, features[output], move, error)
        found.errors[step, output] = clipped(error / scale, 1e9)
        found.means[step, output], found.log_scales[step, output] = predicted[output], math.log(scale)
        found.clarity[step, output] = min(expected * expected / doubted, 1)
    return known * is_free


@kernel
def predict(predictor: Predictor, rows: Floats, start: int, found: Predictions) -> None:
    """A row holds a state, an action, a next state, and perhaps a reward."""
    inputs, network, head, states = predictor.inputs, predictor.network, predictor.head, found.states.shape[1]
    features, predicted = np.empty(len(network.head), np.float32), np.empty(network.head.shape[1], np.float32)
    hidden, whitened = np.empty(len(network.second), np.float32), np.empty(head.whitening.shape[1], np.float32)
    distances, local = np.empty(MOST_EXEMPLARS, np.float32), np.empty(predictor.places.planes.shape[2], np.float32)
    nearest = distances.view(np.int32)
    for step in range(len(found.trust)):
        values = rows[start + step, DATA:]
        features[:] = hidden[:] = whitened[:] = predicted[:] = 0
        is_known = _apply(inputs, values, features)
        _forward(network, features, hidden, predicted)
        _product(features, head.whitening, whitened)
        excess = max(0.0, _squared(whitened) / _FAMILIAR - 1)
        known = _correct(predictor.places, head, features, local, predicted) if len(local) else 1.0
        distance = (
            find_nearest(predictor.errors.inputs, features, distances, nearest) if len(predictor.errors.errors) else 0.0
        )
        strangeness = 1 + head.exposure * excess
        known *= _write_errors(predictor, values, features, predicted, nearest, distance, strangeness, found, step)
        if len(local):  # the place has discounted the step already, and a second discount would hide slight changes
            found.clarity[step] = 1
        distrust = (head.exposure * excess / _STRANGE) ** 4 + _TILT * excess + (excess / _UNSEEN) ** 4
        found.trust[step] = is_known * known / (1 + distrust)
        motion = _motion(inputs, values, rows[max(start + step - _LATELY, 0), DATA:], states)
        found.motion[step] = 1 - head.exposure * (1 - motion)
        found.ending[step] = min(1 / (1 + math.exp(-predicted[-1])), head.surest_ending)
        for state in range(states):
            found.states[step, state] = features[state]
        for action in range(states, len(inputs.heeded)):
            found.actions[step, action - states] = features[action]

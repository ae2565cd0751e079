"""Predicts one step after another, so that no result depends on a batch's size, and turns the errors into signals."""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles, quick_log, single, unsigned
from scd.evidence.log import DATA, FLAGS
from scd.jit import inlined, kernel, lean
from scd.models.dynamics.fit import CHOICES, CLIP, OUTLIER, REACH, Fit, T
from scd.models.dynamics.network import FREEDOM, LEAST_LOG_SCALE, activated
from scd.steps import TERMINATED

WIDER, JOLTS, NARROWER = range(BETS := 3)
"""Each output's bets: that its errors are larger; that some are far larger; that they are smaller."""
SHIFT, GAIN, BY_ACTION = range(3)
"""Each output's scores: its error; that times its predicted mean; and that times each action, or group of actions."""

_WIDER, _JOLT, _JOLT_SHARE, _NARROWER = 2.5, 10.0, 0.15, 0.25
_LEAST_CAP, _MOST_GAIN = 0.2, 4.0  # nats a step
_FAMILIAR = T[7]  # the leverage, over the usual, up to which a step counts in full
_MISFIT_WIDENING = T[12]
_LEAST_TRUST = 0.1


class Errors(NamedTuple):
    z: Singles
    """By step and output, in scales."""
    raw: Singles
    trust: Singles


@lean
def _product(vector: Singles, matrix: Singles, out: Singles) -> None:
    """Adds to `out`."""
    rows, columns = matrix.shape
    for row in range(0, rows - 3, 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        for column in range(unsigned(columns)):
            out[column] += (a * matrix[row, column] + b * matrix[row + 1, column]) + (c * matrix[row + 2, column] + d * matrix[row + 3, column])
    for row in range(rows - rows % 4, rows):
        for column in range(unsigned(columns)):
            out[column] += vector[row] * matrix[row, column]


@inlined
def _log_density(z: float, scale: float) -> float:
    """Of Student's t, less a constant."""
    return -single((FREEDOM + 1) / 2) * quick_log(single(1) + z * z * single(1 / (FREEDOM * scale * scale))) - single(math.log(scale))


@kernel
def assess(
    fit: Fit, rows: Floats, start: int, states: int, groups: int, log_spreads: Floats, signals: Singles, fits: Floats, errors: Errors
) -> None:
    """A row holds a state, an action, a next state, and perhaps a reward. The last score is that of termination."""
    network, inputs, outputs = fit.network, len(fit.inputs.centres), len(fit.outputs.centres)
    width, units, scores = len(network.first), len(network.second), BY_ACTION + groups
    features, hidden, whitened = np.empty(width + units, np.float32), np.empty(units, np.float32), np.empty(width + units, np.float32)
    predicted, actions = np.empty(2 * outputs + 1, np.float32), np.empty(groups, np.float32)
    first_score = signals.shape[1] - outputs * scores - 1
    for step in range(len(signals)):
        row, out = rows[start + step], signals[step]
        features[:] = hidden[:] = whitened[:] = predicted[:] = actions[:] = 0
        is_known = len(fit.choices) == 0
        for index in range(inputs):
            value = (row[DATA + index] - fit.inputs.centres[index]) / fit.inputs.spreads[index]
            features[index] = min(max(value, -REACH), REACH) * fit.heeded[index]
            if index >= states:
                actions[(index - states) % groups] += features[index] * math.sqrt(groups / (inputs - states))
        for choice in range(min(len(fit.choices), CHOICES)):
            features[inputs + choice] = is_chosen = row[DATA + inputs - 1] == fit.choices[choice]
            is_known |= is_chosen
        features[width - 1] = 1
        _product(features, network.first, hidden)
        for unit in range(units):
            hidden[unit], features[width + unit] = activated(hidden[unit]), network.bias[0, unit]
        _product(hidden, network.second, features[width:])
        for unit in range(units):
            features[width + unit] = activated(features[width + unit])
        _product(features, network.head, predicted)
        _product(features, fit.whitening, whitened)
        leverage = 0.0
        for value in whitened:
            leverage += value * value
        errors.trust[step] = trust = single(is_known / max(1.0, leverage / _FAMILIAR) ** 2)

        total, shrunk, weight = 0.0, trust ** fit.powers[0], trust ** fit.powers[1]
        for output in range(outputs):
            target = row[DATA + inputs + output] - (row[DATA + output] if output < states else 0.0)
            target = (target - fit.outputs.centres[output]) / fit.outputs.spreads[output]
            log_scale = min(max(predicted[outputs + output], LEAST_LOG_SCALE), 3.0)
            raw = single(min(max((target - predicted[output]) * math.exp(-log_scale), -1e9), 1e9))
            widening = fit.optimism[output] * (1 + _MISFIT_WIDENING * fit.misfit[output] ** 3)
            errors.raw[step, output], errors.z[step, output] = raw, raw / widening
            total += _log_density(raw / fit.optimism[output], 1.0) - min(max(log_scale + quick_log(fit.optimism[output]) + log_spreads[output], -8.0), 8.0)
            z = single(raw / widening * shrunk)
            usual, bets = _log_density(z, 1.0), out[output * BETS :]
            jolt = math.exp(min(_log_density(z, _JOLT) - usual, 20.0))
            sharpness, tempering, cap = fit.sharpness[output], fit.tempering[output], fit.caps[output]
            clip = CLIP / 2 * (1 + sharpness)
            bets[WIDER] = weight * min(tempering * (_log_density(z, _WIDER) - usual), cap)
            bets[JOLTS] = weight * min(tempering * quick_log(single(1 - _JOLT_SHARE + _JOLT_SHARE * jolt)), cap)
            is_noise = sharpness > 0.5 and fit.misfit[output] < 0.2 and log_scale > LEAST_LOG_SCALE + 1.5
            bets[NARROWER] = tempering * (_log_density(raw, _NARROWER) - _log_density(raw, 1.0) - 0.45 if is_noise else -0.5)
            z = single(raw / widening * math.sqrt(trust))
            error = math.sqrt(trust * fit.tempering[output]) * min(max(z, -clip), clip) * (abs(z) < OUTLIER) if trust > _LEAST_TRUST else math.nan
            reach = 0.9 + 0.5 * sharpness
            mine = out[first_score + output * scores :]
            effect = (predicted[output] - fit.effects[0, output]) * fit.effects[1, output]
            mine[SHIFT], mine[GAIN] = error, error * min(max(effect, -reach), reach)
            for group in range(groups):
                mine[BY_ACTION + group] = error * min(max(actions[group], -1.5), 1.5)
        chance, ended = 1 / (1 + math.exp(-predicted[-1])), int(row[FLAGS]) & TERMINATED
        out[-1] = trust * (ended - chance) / math.sqrt(chance * (1 - chance) + 0.1) if trust > _LEAST_TRUST else math.nan
        fits[step] = total + math.log(0.02 + (chance if ended else 1 - chance)) if trust > _LEAST_TRUST or total > 0.5 * outputs else math.nan

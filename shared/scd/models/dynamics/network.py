"""A small network that gives each output a mean and a scale, and the chance of termination; and its training.

Two hidden layers and the inputs themselves feed one linear head. The loss is that of Student's t, which lets contacts
and other rare jolts be outliers. Matrix products round differently by shape, so these are used for training alone.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Singles, single, unsigned
from scd.jit import direct, inlined, lean
from scd.saving.snapshot import kept

FREEDOM = 4.0
LEAST_LOG_SCALE = -5.0  # of an output's spread. Below it, rounding and the network's own ripples would be watched
MOST_LOG_SCALE = 3.0
MINIBATCH = 128

_MOMENTUM, _SMOOTHING = 0.9, 0.99  # Adam's (Kingma and Ba, 2015)


@kept
class Network(NamedTuple):
    """The last input is a constant 1. `head` has a column for each mean, each log scale, and termination's log odds."""

    first: Singles
    second: Singles
    bias: Singles
    head: Singles

    @property
    def outputs(self) -> int:
        return int(self.head.shape[1] // 2)


def untrained(inputs: int, hidden: int, outputs: int, random: np.random.Generator) -> Network:
    first, second = (random.standard_normal((rows, hidden), np.float32) / math.sqrt(rows) for rows in (inputs, hidden))
    first[-1] = random.standard_normal(hidden, np.float32)
    head = np.zeros((inputs + hidden, 2 * outputs + 1), np.float32)
    head[inputs - 1, -1] = -4
    return Network(first, second, np.zeros((1, hidden), np.float32), head)


@inlined
def activated(value: float) -> float:
    """Squareplus (Barron, 2021), moved to pass through 0: a smooth bend that needs no exponential."""
    bent: float = single(0.5) * (value + np.sqrt(value * value + single(1))) - single(0.5)
    return bent


@lean
def _activate(sums: Singles, bias: Singles, values: Singles, slopes: Singles) -> None:
    """Into the last columns of `values`."""
    first = unsigned(values.shape[1] - sums.shape[1])
    for row in range(len(sums)):
        for unit in range(unsigned(sums.shape[1])):
            total = sums[row, unit] + bias[0, unit]
            values[row, first + unit] = activated(total)
            slopes[row, unit] = single(0.5) + single(0.5) * total / np.sqrt(total * total + single(1))


class Pass(NamedTuple):
    hidden: Singles
    features: Singles
    """What the head sees."""
    slopes: Singles


def forward(network: Network, inputs: Singles) -> Pass:
    units = network.second.shape[0]
    hidden, slopes = np.empty((len(inputs), units), np.float32), np.empty((2, len(inputs), units), np.float32)
    features = np.empty((len(inputs), len(network.head)), np.float32)
    features[:, :-units] = inputs
    direct(_activate)(inputs @ network.first, 0 * network.bias, hidden, slopes[0])
    direct(_activate)(hidden @ network.second, network.bias, features, slopes[1])
    return Pass(hidden, features, slopes)


@lean
def _loss_slopes(predicted: Singles, per_scale: Singles, targets: Singles) -> None:
    """Replace each prediction by the loss's slope there.

    A mean's slope is weighed by the root of its scale (Seitzer and others, 2022), or the outputs and places that are
    known best already would have the network to themselves.
    """
    outputs = unsigned(predicted.shape[1] // 2)
    for row in range(len(predicted)):
        for output in range(outputs):
            z = (targets[row, output] - predicted[row, output]) * per_scale[row, output]
            pull = single(FREEDOM + 1) * z / (single(FREEDOM) + z * z)
            is_floored = predicted[row, outputs + output] < single(LEAST_LOG_SCALE)
            predicted[row, output] = -pull * np.sqrt(per_scale[row, output]) * single(0.4)
            slope = single(0.2) * (single(1) - pull * z)
            predicted[row, outputs + output] = min(slope, single(0)) if is_floored else slope
        predicted[row, -1] = single(1) / (single(1) + np.exp(-predicted[row, -1])) - targets[row, -1]


@lean
def _adam(weights: Singles, slopes: Singles, first: Singles, second: Singles, rate: float, share: float) -> None:
    for index in range(len(weights)):
        first[index] += single(1 - _MOMENTUM) * (slopes[index] - first[index])
        second[index] += single(share) * (slopes[index] * slopes[index] - second[index])
        weights[index] -= single(rate) * first[index] / (np.sqrt(second[index]) + single(1e-6))


@lean
def _shrink(weights: Singles, amount: float) -> None:
    """The group lasso, by which an input that explains nothing loses all its weights."""
    for row in weights:
        squares = single(1e-12)
        for weight in row:
            squares += weight * weight
        factor = single(max(0.0, 1 - amount / math.sqrt(squares / len(row))))
        for unit in range(len(row)):
            row[unit] *= factor


def _flat_like(network: Network) -> tuple[Singles, Network]:
    """Zeros of a network's shape, and the one array of which they are views."""
    flat = np.zeros(sum(part.size for part in network), np.float32)
    views = np.split(flat, np.cumsum([part.size for part in network])[:-1])
    return flat, Network(*(view.reshape(part.shape) for view, part in zip(views, network, strict=True)))


def trained(network: Network, inputs: Singles, targets: Singles, rate: float, decay: float) -> Network:
    """After a step of Adam on each of these minibatches, at a rate that falls to 0."""
    (weights, trainee), (slopes, by_part) = _flat_like(network), _flat_like(network)
    weights[:] = np.concatenate([part.ravel() for part in network])
    first, second = np.zeros((2, len(weights)), np.float32)
    outputs, units = network.outputs, len(network.second)
    for step, (some_inputs, some_targets) in enumerate(zip(inputs, targets, strict=True)):
        hidden, features, bends = forward(trainee, some_inputs)
        errors = features @ trainee.head
        per_scale = np.exp(-errors[:, outputs:-1].clip(LEAST_LOG_SCALE, MOST_LOG_SCALE))
        direct(_loss_slopes)(errors, per_scale, some_targets)
        np.matmul(features.T, errors, out=by_part.head)
        errors = errors @ trainee.head[-units:].T
        errors *= bends[1]
        np.matmul(hidden.T, errors, out=by_part.second)
        np.matmul(some_inputs[:, -1:].T, errors, out=by_part.bias)
        errors = errors @ trainee.second.T
        errors *= bends[0]
        np.matmul(some_inputs.T, errors, out=by_part.first)
        now = rate * (1 - step / len(inputs))
        direct(_adam)(weights, slopes, first, second, now, max(1 / (step + 1), 1 - _SMOOTHING))
        direct(_shrink)(trainee.first[:-1], decay * now)
    return trainee

"""Fits a context: trains its network a little further, and then solves for the head's means exactly."""

import math
import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Singles
from scd.models.dynamics.network import LEAST_LOG_SCALE, MINIBATCH, Network, forward, trained, untrained
from scd.saving.snapshot import kept

T = [80, 0.014, 64, 3072, 150, 4.0, 0.0, 1.5, 1e-4, 6, 0.04, 0.45, 8.0, 0.015, 1.7, 4.0, 0.7, 48, 0.8, 2.5, 0.25, 0.5, 1.5]
for _pair in os.environ.get("DT", "").split():
    T[int(_pair.split("=")[0])] = float(_pair.split("=")[1])
CHOICES = 8
"""So many values of a single action each have an input of their own."""
REACH = 8.0
"""Spreads from its centre, beyond which an input is held."""
OUTLIER, CLIP = 8.0, 3.0
"""Scales from the mean. An error counts in full up to CLIP, and not at all beyond OUTLIER."""

_MINIBATCHES, _RATE = int(T[0]), T[1]
_LEAST_SCALE = math.exp(LEAST_LOG_SCALE)
_BLOCKS, _LEAST_BLOCK = 12, 40
_SOLVED_ROWS = int(T[3])
_KIN_STEPS = 1000  # what the centres and spreads of the context before are worth
_NORMAL_QUANTILE, _QUANTILE = 1.2816, 0.8


class Steps(NamedTuple):
    inputs: Floats
    """States and actions."""
    outputs: Floats
    """Changes of state, and rewards if there are any."""
    terminated: Floats
    states: int


@kept
class Units(NamedTuple):
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, values: Floats, before: "Units | None") -> "Units":
        ordered = np.sort(values[:: len(values) // 1024 + 1], axis=0)
        wild = len(ordered) // 200
        tame = ordered.clip(ordered[wild], ordered[-1 - wild])
        centres, spreads = tame.mean(axis=0), tame.std(axis=0)
        spreads = np.where(spreads > 1e-13 * np.abs(centres), spreads, ordered.std(axis=0))
        if before is not None:
            share = len(values) / (len(values) + _KIN_STEPS)
            centres, spreads = (share * own + (1 - share) * other for own, other in zip((centres, spreads), before, strict=True))
        return cls(centres, np.maximum(spreads, np.maximum(1e-12 * np.abs(centres), 1e-140)))

    def applied(self, values: Floats, reach: float) -> Singles:
        return ((values - self.centres) / self.spreads).clip(-reach, reach).astype(np.float32)


@kept
class Fit(NamedTuple):
    inputs: Units
    outputs: Units
    heeded: Singles
    """For each input, 0 if it is left out, as a clock is: it never comes back to a value, and nothing depends on it."""
    needed: NDArray[np.bool_]
    """Whether something has been found to depend on it."""
    choices: Floats
    """The values of a single action, if it has few."""
    network: Network
    whitening: Singles
    """Turns the head's features into a vector whose squared length is the step's leverage, over the usual."""
    effects: Singles
    """The centre of each output's predicted mean, and one over its spread."""
    sharpness: Singles
    """For each output, 1 if it has had no outliers, falling toward 0 with their share."""
    rarity: Singles
    cluster: Singles
    steps: int
    minibatches: int
    """That the network has been trained on."""
    optimism: Singles = np.zeros(0, np.float32)
    """For each output, its errors on new steps over its scale."""
    misfit: Singles = np.zeros(0, np.float32)
    """And the share of those errors that is the network's own, and so comes again in the same place."""
    tempering: Singles = np.zeros(0, np.float32)
    caps: Singles = np.zeros(0, np.float32)
    powers: Floats = np.zeros(0)
    until: int = 0
    exemplars: Floats = np.zeros((0, 0))
    """Some of its states."""


def _network_inputs(inputs: Floats, units: Units, choices: Floats, has_choices: bool) -> Singles:
    chosen = np.zeros((len(inputs), CHOICES * has_choices + 1), np.float32)
    chosen[:, : len(choices)], chosen[:, -1] = inputs[:, -1:] == choices, 1
    return np.hstack([units.applied(inputs, REACH), chosen])


def fit_to(steps: Steps, before: Fit | None, *, has_choices: bool) -> Fit:
    """Go on from the fit `before`: this context's, or that of the context before it."""
    count = len(steps.inputs)
    random = np.random.default_rng(before.minibatches if before else 0)
    input_units, output_units = Units.of(steps.inputs, before and before.inputs), Units.of(steps.outputs, before and before.outputs)
    states = min(len(input_units.spreads) - 1, len(output_units.spreads), steps.states)
    output_units.spreads[:states] = np.maximum(output_units.spreads[:states], 1e-4 * input_units.spreads[:states])
    choices = np.zeros(0)
    if has_choices:
        choices = np.array([*dict.fromkeys([*(before.choices if before else ()), *np.unique(steps.inputs[:, -1])[: CHOICES + 1]])])
        choices = choices[: len(choices) * (len(choices) <= CHOICES)]
    inputs = _network_inputs(steps.inputs, input_units, choices, has_choices)
    needed = before.needed if before else np.zeros(steps.inputs.shape[1], bool)
    heeded = before.heeded if before else np.ones(len(needed), np.float32)
    if count >= _BLOCKS * _LEAST_BLOCK:
        heeded = (needed | ~_wanders(inputs[:, : len(needed)])).astype(np.float32)
    unheeded = inputs[:, : len(needed)] * (1 - heeded)
    inputs[:, : len(needed)] *= heeded
    targets = np.column_stack([output_units.applied(steps.outputs, 1e4), steps.terminated.astype(np.float32)])

    hidden = int(T[2]) if inputs.shape[1] > 16 else int(T[17])
    network = before.network if before else untrained(inputs.shape[1], hidden, targets.shape[1] - 1, random)
    minibatches = before.minibatches if before else 0
    solved = np.sort(random.permutation(count)[:_SOLVED_ROWS])
    if not before:
        network, *_ = _solved(network, inputs[solved], targets[solved])
    # Half of each minibatch is from the latest quarter, where a policy that drifts has got to.
    size = min(MINIBATCH, count)
    picks = random.integers([0, count * 3 // 4] * (size // 2), count, (min(_MINIBATCHES, count // 4), size // 2 * 2))
    network = trained(network, inputs[picks], targets[picks], _RATE / (1 + minibatches / 2000) ** 0.5)
    network, whitening, effects, sharpness, errors = _solved(network, inputs[solved], targets[solved], count / len(solved))
    if not heeded.all():
        needed = needed | _explains(unheeded[solved], errors)
    return Fit(input_units, output_units, heeded, needed, choices, network, whitening, effects, *sharpness, count, minibatches + len(picks))


def _solved(network: Network, inputs: Singles, targets: Singles, thinning: float = 1.0) -> tuple[Network, Singles, Singles, Singles, Singles]:
    """Gradient steps leave each mean a little off, and that is just what the signals look for.

    So take steps of weighted least squares, with one Gram matrix for all outputs, and weights of at most 1.
    """
    features, head, outputs = forward(network, inputs).features, network.head.copy(), network.outputs
    gram = (features.T @ features).astype(float)
    gram += (T[8] * len(features) * 0.01 + T[4] * len(gram) / len(features) * 0.1) * np.eye(len(gram))
    root = np.linalg.inv(np.linalg.cholesky(gram)).astype(np.float32)
    whitened = features @ root.T
    predicted = features @ head
    errors, scales = targets[:, :-1] - predicted[:, :outputs], np.exp(predicted[:, outputs:-1].clip(LEAST_LOG_SCALE, 3))
    weights = np.minimum(1, _quantile(scales, 0.3) / scales) ** 2
    varies = _quantile(targets[:, :-1], 0.9) > _quantile(targets[:, :-1], 0.1)
    shift = np.zeros((len(head), outputs), np.float32)
    for _ in range(3):
        bound = scales * np.maximum(_quantile(np.abs(errors) / scales, _QUANTILE) / _NORMAL_QUANTILE, 1e-3)
        share, cluster = _outliers(np.abs(errors) > 4.5 * np.maximum(bound, _LEAST_SCALE), thinning)
        sharpness = (varies / (1 + (share * (cluster - 1) / T[13]) ** 2)).astype(np.float32)
        clip = bound * (CLIP / 2) * (1 + sharpness)
        pulls = np.where(np.abs(errors) < OUTLIER * bound, errors.clip(-clip, clip), 0) * weights
        step = whitened.T @ pulls / np.maximum(weights.mean(axis=0), 0.7)
        shift += step
        errors -= whitened @ step
    head[:, :outputs] += root.T @ shift
    leverages = np.einsum("ij,ij->i", whitened, whitened)
    # An error is smaller on a step that the fit has seen, by its leverage.
    unseen = np.abs(errors) / scales / np.maximum(1 - leverages, 0.1)[:, None]
    head[inputs.shape[1] - 1, outputs:-1] += np.log(np.maximum(_quantile(unseen, _QUANTILE) / _NORMAL_QUANTILE, 1e-3))
    means = targets[:, :-1] - errors
    effects = np.array([means.mean(axis=0), 1 / (means.std(axis=0) + 1e-3)], np.float32)
    return network._replace(head=head), np.ascontiguousarray(root.T / np.sqrt(leverages.mean())), effects, np.array([sharpness, -np.log(share + 1 / len(errors)), cluster], np.float32), (errors / bound).clip(-CLIP, CLIP)


def _outliers(is_outlier: NDArray[np.bool_], thinning: float) -> tuple[Floats, Floats]:
    """For each output: the share of steps that are outliers, and the size of the cluster that one comes in."""
    counts = is_outlier[len(is_outlier) % 16 :].reshape(-1, 16, is_outlier.shape[1]).sum(axis=1)
    share = counts.mean(axis=0) / 16
    return share, 1 + thinning * np.maximum((counts * (counts - 1)).sum(axis=0) / (counts.sum(axis=0) + 1) - 15 * share, 0)


def _wanders(inputs: Singles) -> NDArray[np.bool_]:
    blocks = inputs[len(inputs) % _BLOCKS :].reshape(_BLOCKS, -1, inputs.shape[1])
    return np.asarray(blocks.mean(axis=1).var(axis=0) > 2 * blocks.var(axis=1).mean(axis=0))


def _explains(inputs: Singles, errors: Singles) -> NDArray[np.bool_]:
    """Whether each input goes with some output's errors."""
    inputs = inputs - inputs.mean(axis=0)
    sizes = np.outer((inputs * inputs).sum(axis=0), np.maximum((errors * errors).sum(axis=0), len(errors) / 2))
    return np.asarray(((inputs.T @ errors) ** 2 > 0.05 * sizes).any(axis=1))


def _quantile(values: Singles, share: float) -> Singles:
    some = np.sort(values[:: len(values) // 768 + 1].T)
    return some[:, int(share * some.shape[1])]

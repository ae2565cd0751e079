"""Gradient steps leave each mean a little off, and that is just what the signals look for. So solve for the head.

It takes steps of weighted least squares, with one Gram matrix for all outputs, and weights of at most 1.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Singles
from scd.models.dynamics.network import LEAST_LOG_SCALE, MOST_LOG_SCALE, Network, forward
from scd.saving.snapshot import kept

OUTLIER = 8.0
"""Scales from the mean, beyond which an error moves no mean."""

_CLIP = 2.5
_LEAST_SCALE = math.exp(LEAST_LOG_SCALE)
_NORMAL_QUANTILE, _QUANTILE = 1.2816, 0.8
_EXPOSURE_BY_BEND = 0.5
_QUIET_KNOWN = 3000  # steps, which can show that a place has half the usual scale


@kept
class Head(NamedTuple):
    whitening: Singles
    """Turns the head's features into a vector whose squared length is the step's leverage, over the usual."""
    exposure: float
    """How fast errors grow with leverage, up to 1. A plane holds far beyond the steps that it was fitted to."""
    bends: Singles
    """How many scales of each output's mean a plane cannot explain. Some share of that is wrong in rare places."""
    effects: Singles
    """The centre of each output's predicted mean, and one over its spread."""
    scales: Singles
    """Each output's usual."""
    least_log_scales: Singles
    """Few steps cannot show that a place is much quieter than the rest."""
    varies: Singles
    """0 for an output that is nearly always the same."""


def solved(
    network: Network, inputs: Singles, targets: Singles, ridge: float, steps: int
) -> tuple[Network, Head, Singles, Singles]:
    """On some of a context's `steps`. Also returns each step's errors and scales."""
    features, head, outputs, targets = (
        forward(network, inputs).features,
        network.head.copy(),
        network.outputs,
        targets[:, :-1],
    )
    gram = (doubles := features.astype(float)).T @ doubles
    ridges = np.full(len(gram), ridge * len(gram) / len(features))
    # Under a fixed policy the inputs never vary in some direction, and a step that way must stand out.
    ridges[: inputs.shape[1]] *= min(1.0, 4 * inputs.shape[1] / len(features))
    gram += np.diag(4e-6 * gram.diagonal() + 1e-6 * len(features) + ridges)
    root = np.linalg.inv(np.linalg.cholesky(gram)).astype(np.float32)
    whitened, predicted = features @ root.T, features @ head
    errors = targets - predicted[:, :outputs]
    scales = np.exp(predicted[:, outputs:-1].clip(LEAST_LOG_SCALE, MOST_LOG_SCALE))
    weights = np.minimum(1, quantile(scales, 0.3) / scales) ** 2
    for _ in range(3):
        bounds = scales * deviation(errors / scales)
        pulls = np.where(np.abs(errors) < OUTLIER * bounds, errors.clip(-_CLIP * bounds, _CLIP * bounds), 0) * weights
        step = whitened.T @ pulls / np.maximum(weights.mean(axis=0), 0.7)
        head[:, :outputs] += root.T @ step
        errors -= whitened @ step
    leverages = np.einsum("ij,ij->i", whitened, whitened)
    # An error is smaller on a step that the fit has seen, by its leverage.
    factors = deviation(errors / scales / np.maximum(1 - leverages, 0.1)[:, None])
    head[inputs.shape[1] - 1, outputs:-1] += np.log(factors)
    scales, means = np.maximum(scales * factors, _LEAST_SCALE), targets - errors
    usual = quantile(scales, 0.5)
    least = np.maximum(usual * np.float32(_QUIET_KNOWN / (_QUIET_KNOWN + steps)), np.float32(_LEAST_SCALE))
    # The whitened features start with the inputs, so the others hold what those do not explain.
    bend = np.sqrt(((whitened[:, inputs.shape[1] :].T @ means) ** 2).sum(axis=0) / len(means)) / usual
    found = Head(
        np.ascontiguousarray(root.T / np.sqrt(leverages.mean())),
        min(1.0, _EXPOSURE_BY_BEND * float(bend.max()) ** 2),
        bend.astype(np.float32),
        np.array([means.mean(axis=0), 1 / (means.std(axis=0) + 1e-3)], np.float32),
        usual,
        np.log(least),
        (quantile(targets, 0.9) > quantile(targets, 0.1)).astype(np.float32),
    )
    return network._replace(head=head), found, errors, np.maximum(scales, least)


def quantile(values: Singles, share: float) -> Singles:
    some = np.sort(values[:: len(values) // 768 + 1].T)
    return some[:, int(share * some.shape[1])]


def deviation(errors: Singles) -> Singles:
    return (quantile(np.abs(errors), _QUANTILE) / np.float32(_NORMAL_QUANTILE)).clip(1e-3)

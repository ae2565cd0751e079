"""Gradient steps leave each mean a little off, and that is just what the signals look for. So solve for the head.

It takes steps of weighted least squares, with one Gram matrix for all outputs, and weights of at most 1.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles
from scd.models.dynamics.network import LEAST_LOG_SCALE, MOST_LOG_SCALE, Network, forward
from scd.models.dynamics.robust import deviation, quantile
from scd.saving.snapshot import kept

OUTLIER = 8.0
"""Scales from the mean, beyond which an error moves no mean."""
TOLERANCE = 0.012
"""Of an output's spread: the error that a curved polynomial is always allowed."""

_CLIP = 2.5
_RIDGE = 60.0  # how far the head stays with what gradient steps gave it
_LEAST_SCALE = math.exp(LEAST_LOG_SCALE)
_EXPOSURE_BY_BEND = 0.5
_QUIET_KNOWN = 3000  # steps, which can show that a place has half the usual scale
_EVEN = 0.3  # of a deviation. Normal errors are smaller on under a quarter of the steps


@kept
class Head(NamedTuple):
    """What a fit's last layer says of itself. Arrays are by output, but for the first."""

    whitening: Singles
    """Turns the head's features into a vector whose squared length is the step's leverage, over the usual."""
    effects: Singles
    """The centre of the predicted mean, and one over its spread."""
    scales: Singles
    """The usual."""
    least_log_scales: Singles
    """Few steps cannot show that a place is much quieter than the rest."""
    varies: Singles
    """0 for an output that is nearly always the same."""
    is_even: Singles
    """0 if many of its errors are far below their scale."""
    wildness: Singles
    """The share of its errors that are outliers."""
    ending_rate: float
    surest_ending: float
    """Few terminations cannot show that one is certain."""
    exposure: float
    """How fast a network's errors grow with leverage, up to 1. A plane holds far beyond the steps that it has seen."""
    bends: Singles
    """How many scales of a network's mean a plane cannot explain. Some share of that is wrong in rare places."""
    tolerances: Singles
    """The part of a polynomial's scale that allows for its own error."""
    steepness: Singles
    """How fast a fit may go wrong away from its error map, in the output's spreads for each of the inputs'."""

    @classmethod
    def of(
        cls, whitening: Floats | Singles, targets: Singles, errors: Singles, scales: Singles, least: Singles
    ) -> "Head":
        """Of a fit that is exact. `scales` are by output, or by step as well."""
        ended, targets, z = targets[:, -1], targets[:, :-1], errors / scales
        means, none = targets - errors, np.zeros(errors.shape[1], np.float32)
        return cls(
            whitening.astype(np.float32, order="C"),
            np.array([means.mean(axis=0), 1 / (means.std(axis=0) + 1e-3)], np.float32),
            quantile(np.atleast_2d(scales), 0.5).copy(),
            np.log(least),
            (quantile(targets, 0.9) > quantile(targets, 0.1)).astype(np.float32),
            (quantile(np.abs(z), _EVEN) > _EVEN * deviation(z)).astype(np.float32),
            (np.abs(z) > OUTLIER).mean(axis=0, dtype=np.float32),
            float(ended.mean()),
            float((ended.sum() + 1) / (ended.sum() + 2)),
            0.0,
            none,
            none,
            none,
        )


def solved(network: Network, inputs: Singles, targets: Singles, steps: int) -> tuple[Network, Head, Singles, Singles]:
    """On some of a context's `steps`. Also returns each step's errors and scales."""
    features, head, outputs = forward(network, inputs).features, network.head.copy(), network.outputs
    gram = (doubles := features.astype(float)).T @ doubles
    ridges = np.full(len(gram), _RIDGE * len(gram) / len(features))
    # Under a fixed policy the inputs never vary in some direction, and a step that way must stand out.
    ridges[: inputs.shape[1]] *= min(1.0, 4 * inputs.shape[1] / len(features))
    gram += np.diag(4e-6 * gram.diagonal() + 1e-6 * len(features) + ridges)
    root = np.linalg.inv(np.linalg.cholesky(gram)).astype(np.float32)
    whitened, predicted = features @ root.T, features @ head
    errors = targets[:, :-1] - predicted[:, :outputs]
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
    scales, means = np.maximum(scales * factors, _LEAST_SCALE), targets[:, :-1] - errors
    usual = quantile(scales, 0.5)
    least = np.maximum(usual * np.float32(_QUIET_KNOWN / (_QUIET_KNOWN + steps)), np.float32(_LEAST_SCALE))
    # The whitened features start with the inputs, so the others hold what those do not explain.
    bend = np.sqrt(((whitened[:, inputs.shape[1] :].T @ means) ** 2).sum(axis=0) / len(means)) / usual
    found = Head.of(root.T / np.sqrt(leverages.mean()), targets, errors, scales, least)._replace(
        exposure=min(1.0, _EXPOSURE_BY_BEND * float(bend.max()) ** 2), bends=bend.astype(np.float32)
    )
    return network._replace(head=head), found, errors, np.maximum(scales, least)

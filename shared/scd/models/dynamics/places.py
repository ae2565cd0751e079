"""With many inputs, a network is corrected place by place: for a robot on its feet, on its back, and so on.

In a rare place a small network may get even the sign of an action's effect wrong, and a run may stay there for long.
So each place has a plane through the network's errors, by ridge regression. Its leverage tells how well it is known.
"""

from typing import NamedTuple

import numpy as np

from scd.arrays import Integers, Singles
from scd.jit import inlined
from scd.saving.snapshot import kept

_MOST_PLACES, _STEPS_AN_INPUT = 16, 4  # the second is what a place needs, on average
_SLOWEST = 20.0  # usual moves in a spread, lest a state that hardly moves decide alone
_PROBES, _ROUNDS = 512, 4
_PRIOR_STEPS = 30.0  # that speak for the network as it is, in every place
_CLIP = 3.0  # scales


@kept
class Places(NamedTuple):
    """All but the first are by place."""

    weights: Singles
    """Of each state in a distance. Places differ in the slow ones, since a run soon leaves any value of the others."""
    centres: Singles
    planes: Singles
    """From the inputs to each output's error in scales, and then to a vector whose squared length is the leverage."""
    log_widenings: Singles
    """Of each output's scale."""

    @classmethod
    def none(cls) -> "Places":
        none = np.zeros((0, 0), np.float32)
        return cls(none.ravel(), none, none.reshape(0, 0, 0), none)

    @classmethod
    def of(cls, inputs: Singles, errors: Singles, slowness: Singles, exposure: float) -> "Places":
        """The inputs start with the states, and end with a constant 1. A flat world, without `exposure`, needs none."""
        (steps, width), weights = inputs.shape, np.minimum(slowness, np.float32(_SLOWEST)) ** 2
        if (count := min(_MOST_PLACES, round(exposure * steps / (_STEPS_AN_INPUT * width)))) < 2:
            return cls.none()
        points = inputs[:, : len(weights)] * weights
        centres = _centres(points[:: steps // _PROBES + 1], count)
        nearest, usual = _nearest(points, centres), (errors.clip(-_CLIP, _CLIP) ** 2).mean(axis=0) + 1e-6
        fitted = [_plane(inputs[nearest == place], errors[nearest == place], usual) for place in range(len(centres))]
        planes, widenings = (np.array(part, np.float32) for part in zip(*fitted, strict=True))
        return cls(weights, centres, planes, np.log(widenings))


def _nearest(points: Singles, centres: Singles) -> Integers:
    return np.asarray(((centres * centres).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1))


def _centres(points: Singles, count: int) -> Singles:
    """By k-means, from points that lie far apart, so that a rare place gets one."""
    starts, distances = [points.mean(axis=0)], np.full(len(points), np.inf)
    for _ in range(count - 1):
        distances = np.minimum(distances, ((points - starts[-1]) ** 2).sum(axis=1))
        starts.append(points[distances.argmax()])
    centres = np.array(starts)
    for _ in range(_ROUNDS):
        members = (_nearest(points, centres) == np.arange(len(centres))[:, None]).astype(np.float32)
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres


def _plane(inputs: Singles, errors: Singles, usual: Singles) -> tuple[Singles, Singles]:
    """For one place's steps; and its widenings, by how far the errors that are left exceed their `usual` squares."""
    prior = np.eye(inputs.shape[1])
    prior[-1, :-1] = inputs[:, :-1].sum(axis=0) / max(len(inputs), 1)  # so that its level is held at their centre
    gram = inputs.T @ inputs + _PRIOR_STEPS * prior.T @ prior
    root = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
    whitened = inputs @ root
    first = whitened @ (whitened.T @ errors.clip(-_CLIP, _CLIP))
    slopes = whitened.T @ (first + (errors - first).clip(-_CLIP, _CLIP))
    # An error is smaller on a step that the plane has seen, by its leverage.
    left = (errors - whitened @ slopes) / (1 - np.einsum("ij,ij->i", whitened, whitened))[:, None]
    squares = ((left.clip(-_CLIP, _CLIP) ** 2).sum(axis=0) / usual + _PRIOR_STEPS) / (len(inputs) + _PRIOR_STEPS)
    return np.hstack([root @ slopes, root]), np.sqrt(np.maximum(squares, 1))


@inlined
def place_of(places: Places, features: Singles) -> int:
    nearest, least = 0, np.inf
    for place, centre in enumerate(places.centres):
        distance = 0.0
        for state, weight in enumerate(places.weights):
            distance += (features[state] * weight - centre[state]) ** 2
        if distance < least:
            nearest, least = place, distance
    return nearest

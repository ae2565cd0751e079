"""Finds the part of the world in which a run of steps differs from a context: some outputs, in some boxes of states.

A box is two rows, low and high, which are infinite where it is unbounded.
"""

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Singles

Mask = NDArray[np.bool_]

MOST_BOXES, MOST_SIDES = 2, 4
SIDE_PRICE, BOX_PRICE = 6.0, 10.0
"""Nats that bounding one more dimension, and adding one more box, must gain."""
MOST_INSIDE = 0.4
"""The largest share of a context's exemplars that a part can hold."""
_MOST_GAIN = 2.4  # nats a step
LEAST_CONFIRMED = 40
"""Steps outside a part that must have been found unchanged."""


def changed_boxes(states: Floats, z: Singles, trust: Singles, exemplars: Floats) -> tuple[list[Floats], float]:
    """The boxes in which a run's errors `z` are large, if there are such, and their share of a context's states."""
    if len(states) <= LEAST_CONFIRMED or not z.size:
        return [], 0.0
    gains = np.minimum(0.45 * np.maximum(np.abs(z).max(axis=1) - 0.3, 0).astype(float) ** 2 - 1.0, _MOST_GAIN) * trust
    boxes = _boxes(states, gains, exemplars) if (gains > 0).mean() < 0.6 else []
    if boxes and _rest_is_unchanged(boxes, states[trust > 0.5], z[trust > 0.5], exemplars):
        return boxes, float(within(boxes, exemplars).mean())
    return [], 0.0


def _boxes(states: Floats, gains: Floats, exemplars: Floats) -> list[Floats]:
    """The few small boxes that hold most of the gains, if there are such."""
    order, price = np.argsort(states, axis=0), BOX_PRICE
    boxes: list[Floats] = []
    while True:
        box = _best_box(states, order, gains * ~within(boxes, states))
        gain = gains[within([box], states) & ~within(boxes, states)].sum()
        if gain < price:
            return boxes
        boxes.append(box)
        price = max(price, gain / 4)
        if len(boxes) > MOST_BOXES or within(boxes, exemplars).mean() > MOST_INSIDE:
            return []


def _best_box(states: Floats, order: NDArray[np.intp], gains: Floats) -> Floats:
    """Bound one dimension after another, and each time set the earlier bounds again."""
    box = np.repeat([[-np.inf], [np.inf]], states.shape[1], axis=1)
    bounded: list[int] = []
    for _ in range(MOST_SIDES):
        inside = gains * within([box], states)
        rises = _rises(inside[order]).max(axis=0).round(6)
        if rises.max() < inside.sum() + SIDE_PRICE:
            break
        bounded = [int(np.argmax(rises)), *bounded]
        for axis in bounded * min(2, len(bounded)):
            box[:, axis] = -np.inf, np.inf
            box[:, axis] = _best_interval(states[order[:, axis], axis], (gains * within([box], states))[order[:, axis]])
    return box


def _best_interval(values: Floats, gains: Floats) -> tuple[float, float]:
    """Of sorted values. Each bound lies halfway to the nearest step that speaks against it."""
    rises = _rises(gains)
    stop = int(np.argmax(rises.round(6)))
    start = int(np.flatnonzero(rises[: stop + 1] == 0)[-1])
    below, above = values[:start][gains[:start] < 0], values[stop:][gains[stop:] < 0]
    low = (below[-1] + values[start]) / 2 if len(below) else -np.inf
    return low, (above[0] + values[stop - 1]) / 2 if len(above) else np.inf


def _rises(gains: Floats) -> Floats:
    """For each number of leading rows, the greatest sum of gains in a run that ends there."""
    totals = np.concatenate([np.zeros_like(gains[:1]), np.cumsum(gains, axis=0)])
    return np.asarray(totals - np.minimum.accumulate(totals, axis=0))


def _rest_is_unchanged(boxes: list[Floats], states: Floats, z: Singles, exemplars: Floats) -> bool:
    outside = ~within(boxes, states)
    # A change that fades out, rather than ending at an edge, is one of the whole world.
    if outside.sum() < LEAST_CONFIRMED or not _look_unchanged(z[outside]):
        return False
    # A run that has kept to one corner says nothing about the rest.
    seen = np.array([states[outside].min(axis=0), states[outside].max(axis=0)])
    seen[:, ~np.isfinite(boxes).any(axis=(0, 1))] = [[-np.inf], [np.inf]]
    return bool((within([seen], exemplars) & ~within(boxes, exemplars)).mean() > MOST_INSIDE)


def _look_unchanged(z: Singles) -> bool:
    return bool(np.minimum(z**2, 6).mean(axis=0).max() < 1.4 + 2 / np.sqrt(len(z)))


def within(boxes: list[Floats], states: Floats) -> Mask:
    found = np.zeros(len(states), bool)
    for box in boxes:
        inside = np.ones(len(states), bool)
        for axis in np.flatnonzero(np.isfinite(box).any(axis=0)):
            inside &= (box[0, axis] <= states[:, axis]) & (states[:, axis] <= box[1, axis])
        found |= inside
    return found

"""Finds the part of the world in which a run of steps differs from a context: some outputs, in some boxes of states.

A box is two rows, low and high, which are infinite where it is unbounded.
"""

from typing import Any, NamedTuple

import numpy as np

from scd.models.base import Floats
from scd.models.dynamics.evidence import CAP
from scd.models.dynamics.features import Indices, Mask
from scd.models.dynamics.prediction import BIAS, TRUST, Z
from scd.verdicts import Region

MOST_BOXES, MOST_SIDES = 2, 4
SIDE_PRICE, BOX_PRICE = 6.0, 10.0
"""Nats that bounding one more dimension, and adding one more box, must gain."""
MOST_INSIDE = 0.4
"""The largest share of a context's exemplars that a part can hold."""
LEAST_CONFIRMED = 40
"""Steps outside a part that must have been found unchanged."""


class Difference(NamedTuple):
    region: Region
    """Empty if the difference is too widespread to be called a part."""
    boxes: Floats
    is_patchy: bool
    """Whether the steps showed either no difference or a stark one, and mostly none."""


def difference(states: Floats, details: Floats, exemplars: Floats, outputs: list[str]) -> Difference:
    """`details` are the run's, for the `outputs` that differ. `exemplars` are the context's states."""
    ratios = 0.45 * np.maximum(np.abs(details[:, Z]) - details[:, BIAS], 0).max(axis=1) ** 2 - 1.0
    trust = details[:, TRUST].mean(axis=1)
    gains = np.where(ratios > 0, np.minimum(ratios, CAP) * (trust > 0), ratios * trust)
    share = (gains > 0).mean()
    boxes = _boxes(states, gains, exemplars) if share < 0.6 and len(states) > LEAST_CONFIRMED else []
    if boxes and not _rest_is_unchanged(boxes, states[trust > 0.5], details[trust > 0.5, Z], exemplars):
        boxes = []
    region: Region = []
    if boxes or not outputs[0].startswith("state"):
        seen = np.vstack([states, exemplars])
        bounds = np.array([seen.min(axis=0), seen.max(axis=0)])
        clipped = (np.clip(box, *bounds).tolist() for box in boxes or [bounds])
        region = [{"low": low, "high": high, "outputs": outputs} for low, high in clipped]
    stark = (ratios > 3) & (trust > 0)
    is_patchy = boxes or (0 < stark.mean() < 0.5 and _look_unchanged(details[~stark, Z]))
    return Difference(region, np.reshape(boxes, (-1, 2, states.shape[1])), bool(is_patchy))


def are_alike(one: Region, other: Region) -> bool:
    """Whether each box has a twin with the same outputs that overlaps it by half or more in every dimension."""

    def twins(a: dict[str, Any], b: dict[str, Any]) -> bool:
        lows, highs = np.sort([a["low"], b["low"]], axis=0), np.sort([a["high"], b["high"]], axis=0)
        return bool(a["outputs"] == b["outputs"] and (2 * (highs[0] - lows[1]) >= highs[1] - lows[0]).all())

    return len(one) == len(other) and all(any(twins(a, b) for b in other) for a in one)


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


def _best_box(states: Floats, order: Indices, gains: Floats) -> Floats:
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


def _rest_is_unchanged(boxes: list[Floats], states: Floats, z: Floats, exemplars: Floats) -> bool:
    outside = ~within(boxes, states)
    # A change that fades out, rather than ending at an edge, is one of the whole world.
    if outside.sum() < LEAST_CONFIRMED or not _look_unchanged(z[outside]):
        return False
    # A run that has kept to one corner says nothing about the rest.
    seen = np.array([states[outside].min(axis=0), states[outside].max(axis=0)])
    seen[:, ~np.isfinite(boxes).any(axis=(0, 1))] = [[-np.inf], [np.inf]]
    return bool((within([seen], exemplars) & ~within(boxes, exemplars)).mean() > MOST_INSIDE)


def _look_unchanged(z: Floats) -> bool:
    return bool(np.minimum(z**2, 6).mean(axis=0).max() < 1.2 + 2 / np.sqrt(len(z)))


def within(boxes: list[Floats], states: Floats) -> Mask:
    found = np.zeros(len(states), bool)
    for box in boxes:
        inside = np.ones(len(states), bool)
        for axis in np.flatnonzero(np.isfinite(box).any(axis=0)):
            inside &= (box[0, axis] <= states[:, axis]) & (states[:, axis] <= box[1, axis])
        found |= inside
    return found

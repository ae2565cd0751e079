"""Finds the boxes of states in which a run of steps differs from a context."""

from typing import Any

import numpy as np

from scd.models.base import Floats
from scd.models.dynamics.evidence import CAP
from scd.models.dynamics.features import Indices, Mask
from scd.models.dynamics.prediction import BIAS, TRUST, Z
from scd.verdicts import Region

MOST_BOXES = 2
SIDE_PRICE = 6.0
"""Nats that bounding one more dimension must gain."""
BOX_PRICE = 10.0
MOST_INSIDE = 0.4
"""The largest share of a context's exemplars that a part can hold."""
LEAST_CONFIRMED = 40
"""Steps outside a part that must have been found unchanged."""


def changed_boxes(states: Floats, details: Floats, exemplars: Floats) -> list[Floats] | None:
    """Boxes as rows (low, high), infinite where unbounded. None unless the rest of the world is seen to be unchanged.

    `details` are the run's, for the outputs that differ. `exemplars` are the context's states.
    """
    gains = _gains(details)
    if (gains > 0).mean() > 0.6:
        return None
    order = np.argsort(states, axis=0, kind="stable")
    boxes: list[Floats] = []
    outside, covered = np.ones(len(states), bool), np.zeros(len(exemplars), bool)
    while True:
        box = _best_box(states, order, gains * outside)
        inside = _within(box, states)
        if gains[inside & outside].sum() < BOX_PRICE:
            break
        boxes.append(box)
        outside &= ~inside
        covered |= _within(box, exemplars)
        if len(boxes) > MOST_BOXES or covered.mean() > MOST_INSIDE:
            return None
    confirmed = outside & (details[:, TRUST].mean(axis=1) > 0.5)
    if not boxes or confirmed.sum() < LEAST_CONFIRMED or gains[outside].mean() > -0.3:
        return None
    # A run that has kept to one corner says nothing about the rest.
    seen = np.array([states[confirmed].min(axis=0), states[confirmed].max(axis=0)])
    bounded = np.isfinite(boxes).any(axis=(0, 1))
    seen[:, ~bounded] = [[-np.inf], [np.inf]]
    return boxes if (_within(seen, exemplars) & ~covered).mean() > MOST_INSIDE else None


def are_alike(one: Region, other: Region) -> bool:
    """Whether each box has a twin with the same outputs that overlaps it by half or more in every dimension."""

    def twins(a: dict[str, Any], b: dict[str, Any]) -> bool:
        lows, highs = np.sort([a["low"], b["low"]], axis=0), np.sort([a["high"], b["high"]], axis=0)
        return bool(a["outputs"] == b["outputs"] and (2 * (highs[0] - lows[1]) >= highs[1] - lows[0]).all())

    return len(one) == len(other) and all(any(twins(a, b) for b in other) for a in one)


def _gains(details: Floats) -> Floats:
    """Each step's log-likelihood ratio of "changed here" over "unchanged", for the kind of change that fits best."""
    z, slack, trust = details[:, Z], details[:, BIAS], details[:, TRUST]
    excess = np.maximum(np.abs(z) - slack, 0)
    if (excess > 3).any(axis=1).sum() > 3 + len(z) / 200:
        ratios = 0.45 * excess.max(axis=1) ** 2 - 1.2
    else:
        strongest = np.argmax(np.abs(z.sum(axis=0)))
        ratios = z[:, strongest] * np.sign(z[:, strongest].sum()) - np.clip(slack[:, strongest], 0.5, 1.5)
    weight = trust.mean(axis=1)
    return np.asarray(np.where(ratios > 0, np.minimum(ratios, CAP) * (weight > 0), ratios * weight))


def _best_box(states: Floats, order: Indices, gains: Floats) -> Floats:
    """Narrow one dimension at a time, to the interval with the greatest sum of gains."""
    box = np.repeat([[-np.inf], [np.inf]], states.shape[1], axis=1)
    for _ in range(4):
        inside = _within(box, states)
        totals = np.vstack([np.zeros(states.shape[1]), np.cumsum((gains * inside)[order], axis=0)])
        rises = totals - np.minimum.accumulate(totals, axis=0)
        stop, axis = np.unravel_index(np.argmax(rises.round(6)), rises.shape)
        if rises[stop, axis] < totals[-1, 0] + SIDE_PRICE:
            break
        start = stop - np.argmin(totals[stop::-1, axis])
        values, counted = states[order[:, axis], axis], (inside & (gains < 0))[order[:, axis]]
        if len(below := values[:start][counted[:start]]):
            box[0, axis] = (below[-1] + values[start]) / 2
        if len(above := values[stop:][counted[stop:]]):
            box[1, axis] = (above[0] + values[stop - 1]) / 2
    return box


def _within(box: Floats, states: Floats) -> Mask:
    bounded = np.flatnonzero(np.isfinite(box).any(axis=0))
    return np.asarray(((box[0, bounded] <= states[:, bounded]) & (states[:, bounded] <= box[1, bounded])).all(axis=1))

"""Cuts the inputs into patches, and records in each what the regression leaves unexplained there.

The patches are the leaves of a k-d tree. Node 1 is the root, and node n has the children 2n and 2n + 1.
"""

from typing import NamedTuple

import numpy as np

from scd.jit import kernel
from scd.models.base import Floats
from scd.models.dynamics.features import Indices

MOST_NODES = 256
AXIS, CUT = 0, 1
"""Columns of a table of splits. A leaf's axis is -1."""
VARIANCE, MISFIT = 0, 1
"""MISFIT is the share of the variance that is the model's own error, and so does not average out."""
THINNEST = 0.02
"""A patch reaches at least this far along every axis."""


class Patches(NamedTuple):
    splits: Floats
    """By node."""
    leaves: Indices
    """By node: the number of its patch."""
    maps: Floats
    """By patch: its centre, then the matrix from an offset to (whitened offset, correction of each output)."""
    errors: Floats
    """By patch, VARIANCE or MISFIT, and output."""


def survey(points: Floats, residuals: Floats, floors: Floats, persistence: Floats) -> Patches:
    """`points` and `residuals` have a row for each step. `persistence` is the least share of misfit in each output."""
    axes, outputs = points.shape[1], residuals.shape[1]
    splits, nodes = grow(points, 24 + 4 * axes)
    is_leaf = np.bincount(nodes, minlength=2) > 0
    leaves = np.cumsum(is_leaf) - 1
    sums, squares = moments(np.column_stack([np.ones(len(points)), points, residuals]), leaves[nodes], 1 + axes)
    counts = sums[:, 0, :1]
    means = sums[:, 0, 1:] / counts
    scatter = sums[:, 1:, 1:] - counts[:, None] * means[:, :axes, None] * means[:, None]
    covariance = scatter[:, :, :axes] / counts[:, None] + THINNEST**2 * np.eye(axes)
    whitener = np.linalg.inv(np.linalg.cholesky(covariance)).transpose(0, 2, 1)
    slopes = whitener.transpose(0, 2, 1) @ scatter[:, :, axes:] / counts[:, None]
    offsets = means[:, axes:]

    # A linear correction is kept as far as it explains more than chance would.
    explained = counts * (offsets**2 + np.sum(slopes**2, axis=1))
    freedom = np.maximum(counts - axes - 1, 1)
    chance = (axes + 1) * (np.maximum(squares - explained, 0) / freedom + floors**2)
    kept = np.maximum(0, 1 - 2.5 * chance / (explained + 1e-300))
    variance = np.maximum(squares - explained * kept * (2 - kept), 0) / freedom
    typical = np.sort(variance, axis=0)[len(variance) // 2]
    variance = np.maximum(variance, (variance + typical) / 2)
    misfit = np.maximum((kept + kept.mean(axis=0)) / 2, persistence)

    maps = np.empty((len(counts), 1 + axes, axes + outputs))
    maps[:, 0, :axes], maps[:, 0, axes:] = means[:, :axes], offsets * kept
    maps[:, 1:, :axes], maps[:, 1:, axes:] = whitener, whitener @ slopes * kept[:, None]
    errors = np.stack([variance + floors**2, (misfit * variance + floors**2) / (variance + floors**2)], axis=1)
    return Patches(splits[: len(leaves)].copy(), leaves, maps, errors)


@kernel
def grow(points: Floats, least: int) -> tuple[Floats, Indices]:
    """Halve each node at the mean of its widest axis while both halves keep `least` points: splits, and points' nodes."""
    count, axes = points.shape
    splits, nodes = np.empty((MOST_NODES, 2)), np.empty(count, np.int64)
    for node in range(MOST_NODES):
        splits[node, AXIS], splits[node, CUT] = -1, 0
    for at in range(count):
        nodes[at] = 1
    sizes, sums, squares = np.zeros(MOST_NODES), np.zeros((MOST_NODES, axes)), np.zeros((MOST_NODES, axes))
    below = np.zeros((MOST_NODES, axes))
    level = 1
    while 2 * level < MOST_NODES:
        for at in range(count):
            node = nodes[at]
            if node >= level:
                sizes[node] += 1
                for i in range(axes):
                    sums[node, i] += points[at, i]
                    squares[node, i] += points[at, i] ** 2
        for at in range(count):
            node = nodes[at]
            if node >= level:
                for i in range(axes):
                    below[node, i] += points[at, i] * sizes[node] < sums[node, i] - 1e-6
        for node in range(level, 2 * level):
            widest = 1e-6
            for i in range(axes):
                spread = squares[node, i] - sums[node, i] ** 2 / sizes[node]
                if least <= below[node, i] <= sizes[node] - least and spread > widest * 1.001:
                    widest = spread
                    splits[node, AXIS], splits[node, CUT] = i, (sums[node, i] - 1e-6) / sizes[node]
        for at in range(count):
            node = nodes[at]
            if node >= level and splits[node, AXIS] >= 0:
                nodes[at] = 2 * node + (points[at, int(splits[node, AXIS])] >= splits[node, CUT])
        level *= 2
    return splits, nodes


@kernel
def moments(values: Floats, groups: Indices, leading: int) -> tuple[Floats, Floats]:
    """For each group of rows: the products of the `leading` columns with all, and the squares of the others."""
    count, width = 0, values.shape[1]
    for group in groups:
        count = max(count, group + 1)
    products, squares = np.zeros((count, leading, width)), np.zeros((count, width - leading))
    for at in range(len(values)):
        for i in range(leading):
            for j in range(width):
                products[groups[at], i, j] += values[at, i] * values[at, j]
        for j in range(leading, width):
            squares[groups[at], j - leading] += values[at, j] ** 2
    return products, squares

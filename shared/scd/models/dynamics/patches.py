"""Cuts the inputs into patches, and records in each what the regression leaves unexplained there.

The patches are the leaves of a tree, which first fences off the places with large errors and then halves the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.jit import kernel, lean
from scd.models.base import Floats
from scd.models.dynamics.features import Indices
from scd.models.dynamics.regression import FOLDS

AXIS, LOWER, PATCH, DISTRICT = 0, 1, 2, 3
"""Columns of a table of nodes. LOWER is 0 for a leaf, else the first of two children. DISTRICT is an ancestor."""
VARIANCE, MISFIT = 0, 1
"""MISFIT is the share of the variance that is the model's own error, and so does not average out."""
THINNEST = 0.02
"""A patch reaches at least this far along every axis."""
BINS = 16


class Patches(NamedTuple):
    nodes: Indices
    cuts: Floats
    maps: Floats
    """By patch: its centre, then the matrix from an offset to (whitened offset, correction of each output)."""
    errors: Floats
    """By patch, VARIANCE or MISFIT, and output."""


def survey(points: Floats, residuals: Floats, folds: Indices, continues: Floats, floors: Floats) -> Patches:
    """`points` and `residuals` have a row for each step."""
    axes, outputs = points.shape[1], residuals.shape[1]
    squares = residuals**2
    usual = np.sort(squares[:: 1 + len(squares) // 256], axis=0)
    roughness = np.log1p(np.max(squares.T / (9 * usual[len(usual) // 2] + floors**2)[:, None], axis=0))
    nodes, cuts, patches = grow(points, roughness, 20 + 4 * axes)
    count = int(patches.max()) + 1

    # A linear correction for each patch, from all of its steps and from those outside each fold.
    values = np.column_stack([np.ones(len(points)), points, residuals])
    by_fold = moments(values, patches * FOLDS + folds, count * FOLDS, 1 + axes).reshape(count, FOLDS, 1 + axes, -1)
    sums = by_fold.sum(axis=1, keepdims=True) - np.concatenate([np.zeros_like(by_fold[:, :1]), by_fold], axis=1)
    sizes = sums[..., :1, :1] + 1e-9
    means = sums[..., :1, 1:] / sizes
    scatter = sums[..., 1:, 1:] / sizes - means[..., :axes].swapaxes(2, 3) * means
    covariance = scatter[..., :axes] + THINNEST**2 * np.eye(axes)
    slopes = np.linalg.solve(covariance, scatter[..., axes:])
    corrections = np.concatenate([means[..., axes:] - means[..., :axes] @ slopes, slopes], axis=2)
    tallies = tally(values, patches, folds, continues, corrections)

    helps = tallies[1, 0] < 0.6 * tallies[0, 0]
    total, lagged, peak = np.where(helps, tallies[1], tallies[0])
    sizes = sizes[:, 0, 0]
    mean_square = total / sizes + 1e-300
    typical = np.sort(mean_square, axis=0)[count // 2]
    # Errors that persist along a trajectory, that a correction helps with, or that dwarf the others are not noise.
    persistence = lagged / sizes / mean_square - 1.5 / np.sqrt(sizes)
    pooled = np.clip(np.maximum(persistence, helps), 0, 1).mean(axis=0)
    variance = np.maximum(np.maximum(mean_square, (mean_square + typical) / 2), peak / 9)
    misfit = np.clip(np.maximum(np.maximum(persistence, pooled), np.maximum(0.5 * helps, 1 - 9 * mean_square / (peak + 1e-300))), 0, 1)
    variance *= 1 + float(__import__("os").environ.get("INF", 2)) * misfit

    maps = np.empty((count, 1 + axes, axes + outputs))
    maps[:, :1] = means[:, 0]
    maps[:, 1:, :axes] = np.linalg.inv(np.linalg.cholesky(covariance[:, 0])).swapaxes(1, 2)
    maps[:, 1:, axes:] = slopes[:, 0]
    maps[:, :, axes:] *= helps[:, None]
    errors = np.stack([variance + floors**2, (misfit * variance + floors**2) / (variance + floors**2)], axis=1)
    return Patches(nodes, cuts, maps, errors)


@kernel
def grow(points: Floats, roughness: Floats, least: int) -> tuple[Indices, Floats, Indices]:
    """Split nodes while both sides keep `least` points. Returns the nodes, their cuts, and each point's patch."""
    most = 2 * (len(points) // least) + 1
    nodes, spans, cuts = np.empty((most, 4), np.int64), np.empty((most, 2), np.int64), np.zeros(most)
    order, patches, bins = np.empty(len(points), np.int64), np.empty(len(points), np.int64), np.empty((2, BINS))
    for at in range(len(points)):
        order[at] = at
    spans[0, 0], spans[0, 1], nodes[0, DISTRICT] = 0, len(points), 0
    node, count, leaves = 0, 1, 0
    while node < count:
        start, stop = spans[node, 0], spans[node, 1]
        axis, cuts[node] = _best_cut(points, roughness, order[start:stop], least, bins)
        nodes[node, AXIS], nodes[node, LOWER], nodes[node, PATCH] = axis, 0 if axis < 0 else count, leaves
        if axis < 0:
            for at in order[start:stop]:
                patches[at] = leaves
            leaves += 1
        else:
            middle = start
            for k in range(start, stop):
                at = order[k]
                order[k], order[middle] = order[middle], at
                middle += points[at, axis] < cuts[node]
            spans[count, 0], spans[count, 1], spans[count + 1, 0], spans[count + 1, 1] = start, middle, middle, stop
            for child in (count, count + 1):
                nodes[child, DISTRICT] = child if stop - start > 10 * least else nodes[node, DISTRICT]
            count += 2
        node += 1
    return nodes[:count], cuts[:count], patches


@lean
def _best_cut(points: Floats, roughness: Floats, members: Indices, least: int, bins: Floats) -> tuple[int, float]:
    """The cut that clearly separates rough from smooth, else the most even one across a wide axis. Axis -1 if none."""
    size, best_axis, best_cut, best = len(members), -1, 0.0, 0.0
    if size < 2 * least:
        return best_axis, best_cut
    total = squares = 0.0
    for at in members:
        total += roughness[at]
        squares += roughness[at] ** 2
    spread = squares / size - (total / size) ** 2 + 0.01
    for axis in range(points.shape[1]):
        low, high = math.inf, -math.inf
        for at in members:
            low, high = min(low, points[at, axis]), max(high, points[at, axis])
        width = (high - low) / (BINS - 0.01) + 1e-6
        for k in range(BINS):
            bins[0, k] = bins[1, k] = 0.0
        for at in members:
            k = int((points[at, axis] - low) / width)
            bins[0, k] += 1
            bins[1, k] += roughness[at]
        below = rough = 0.0
        for k in range(BINS - 1):
            below, rough = below + bins[0, k], rough + bins[1, k]
            if least <= below <= size - least:
                balance = below * (size - below) / size
                contrast = (rough - total * below / size) ** 2 / (balance * spread)
                merit = contrast if contrast > 25 else width * balance / size
                if merit > best * 1.001:
                    best_axis, best_cut, best = axis, low + (k + 1) * width, merit
    return best_axis, best_cut


@kernel
def moments(values: Floats, groups: Indices, count: int, leading: int) -> Floats:
    """For each group of rows, the products of the `leading` columns with all."""
    products = np.zeros((count, leading, values.shape[1]))
    for at in range(len(values)):
        for i in range(leading):
            for j in range(values.shape[1]):
                products[groups[at], i, j] += values[at, i] * values[at, j]
    return products


@kernel
def tally(values: Floats, patches: Indices, folds: Indices, continues: Floats, corrections: Floats) -> Floats:
    """Without and with the other folds' correction, by patch and output: sums of squares, lagged products, peaks."""
    count, _, leading, outputs = corrections.shape
    tallies, last = np.zeros((2, 3, count, outputs)), np.zeros((2, outputs))
    for at in range(len(values)):
        patch = patches[at]
        for j in range(outputs):
            error = values[at, leading + j]
            for corrected in range(2):
                for i in range(leading * corrected):
                    error -= values[at, i] * corrections[patch, 1 + folds[at], i, j]
                tallies[corrected, 0, patch, j] += error * error
                tallies[corrected, 1, patch, j] += error * last[corrected, j] * continues[at]
                tallies[corrected, 2, patch, j] = max(tallies[corrected, 2, patch, j], error * error)
                last[corrected, j] = error
    return tallies

"""Cuts the exemplars into patches, in which a step's nearest neighbours tell how far the regression can be trusted.

The patches are the leaves of a balanced k-d tree. Node 1 is the root, and node n has the children 2n and 2n + 1.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.jit import inlined, kernel
from scd.models.base import Floats
from scd.models.dynamics.features import Indices, Mask

NEIGHBOURS = 4
BARRED = 1e3
"""Added to the squared distance of a member that may not be asked."""
TILT = 1e-4
"""Cuts lean this much towards the diagonal, so that they also divide steps that tie on their axis."""
MEAN, SPREAD, SQUARE = 0, 1, 2
"""What the neighbours tell of each output: their mean residual, and their mean square about it and about 0."""
AXIS, CUT = 0, 1
"""Columns of the splits."""
PLAIN, SCALE, MISFIT, HELPS, SPACING = 0, 1, 2, 3, 4
"""Rows of a patch's errors, by output.

A step's error variance is SCALE times its neighbours' or PLAIN, whichever is larger. MISFIT is the share of it that is
the model's own, and so does not average out. HELPS is 1 if the neighbours' mean error predicts a step's. All of this
was measured on steps whose nearest neighbour was SPACING away, on average.
"""


class Patches(NamedTuple):
    splits: Floats
    points: Floats
    """By patch, axis and member."""
    residuals: Floats
    """By patch, member and output."""
    errors: Floats


def survey(
    points: Floats, priorities: Floats, residuals: Floats, folds: Indices, continues: Floats, floors: Floats
) -> tuple[Patches, Floats]:
    """`points` and `residuals` have a column for each step. Axes of higher priority are cut more finely.

    Also returns each output's share of wild errors that the neighbours gave no warning of.
    """
    splits, members = _divide(points, priorities, 24 + 2 * len(points))
    placed = np.ascontiguousarray(points[:, members].swapaxes(0, 1))
    own = np.ascontiguousarray(residuals.T[members])
    found, spacings = _cross_examine(placed, own, folds[members])
    means, average = found[:, :, MEAN], np.full(members.shape[1], 1 / members.shape[1])

    helps = average @ np.abs(own - means) < 0.8 * (average @ np.abs(own))
    helps &= average @ (own - means) ** 2 < 0.9 * (average @ own**2)
    errors = own - means * helps[:, None]
    spreads = np.where(helps[:, None], found[:, :, SPREAD], found[:, :, SQUARE])
    plain = _plain(errors.reshape(members.size, -1), spreads.reshape(members.size, -1), floors)
    z = errors / np.sqrt(np.maximum(spreads, plain))
    wildness = (np.count_nonzero(z * z > 8, axis=(0, 1)) + 1) / members.size
    z = np.clip(z, -2.5, 2.5)
    scale = average @ z**2 + 1e-12
    misfit = _misfit(z / np.sqrt(scale)[:, None], helps, members, continues)

    table = np.empty((len(members), 5, len(floors)))
    table[:, PLAIN], table[:, MISFIT], table[:, HELPS] = plain, misfit, helps
    # A patch may look calm by chance, and misfit has heavier tails than noise.
    table[:, SCALE] = np.maximum(scale, (scale + scale.mean(axis=0)) / 2) * (1 + 2 * misfit)
    table[:, SPACING] = (spacings @ average)[:, None]
    return Patches(splits, placed, own, table), wildness


def _plain(errors: Floats, spreads: Floats, floors: Floats) -> Floats:
    """For each output, the neighbours' mean square up to which nothing is read into it."""
    sample = np.sort(errors[:: 1 + len(errors) // 256] ** 2, axis=0)
    plain = 2.5 * sample[len(sample) // 2] / 0.455 + floors**2  # 0.455 is the median of a squared standard normal
    # Where large errors of neighbours foretell nothing, they are the tail of the noise.
    sizes, warned = np.abs(errors), spreads > plain
    by_chance = np.einsum("ij->j", sizes) * np.count_nonzero(warned, axis=0) / len(sizes)
    foretold = np.einsum("ij,ij->j", sizes, warned) > 1.3 * by_chance
    with_tail = np.minimum(sample, 16 * sample[len(sample) * 19 // 20]).mean(axis=0)
    return np.asarray(np.where(foretold, plain, np.maximum(plain, 3.5 * with_tail)))


def _misfit(z: Floats, helps: Mask, members: Indices, continues: Floats) -> Floats:
    """By patch and output. Errors that persist along a trajectory, or that neighbours share, are not noise."""
    size, in_order = members.shape[1], np.zeros((len(continues), z.shape[2]))
    in_order[members] = z
    persistence = ((in_order[members - 1] * z).swapaxes(1, 2) @ continues[members][..., None])[..., 0] / size
    pooled = np.maximum(persistence.mean(axis=0) - 2 / math.sqrt(members.size), helps.mean(axis=0))
    return np.asarray(np.clip(np.maximum(persistence - 2 / math.sqrt(size), np.maximum(pooled, 0.3 * helps)), 0, 1))


def _divide(points: Floats, priorities: Floats, least: int) -> tuple[Floats, Indices]:
    """Halve every node across its widest axis while patches keep `least` members. A few steps are left over."""
    steps = points.shape[1]
    depth = max(0, int(math.log2(steps / least)))
    count = steps >> depth << depth
    members = (np.arange(count) * steps // count)[None]
    keys = points + TILT * points.sum(axis=0)
    splits = np.zeros((1 << depth, 2))
    for level in range(depth):
        nodes, half = np.arange(1 << level)[:, None], members.shape[1] // 2
        sample = points[:, members[:, :: 1 + half // 32]]
        axes = np.argmax((sample.var(axis=2).T * priorities).round(6), axis=1)
        values = keys[axes[:, None], members].round(7)
        order = np.argsort(values, axis=1)
        splits[1 << level : 2 << level, AXIS] = axes
        splits[1 << level : 2 << level, CUT] = values[nodes, order[:, half - 1 : half + 1]].sum(axis=1) / 2 - 1e-7
        members = members[nodes, order].reshape(-1, half)
    return splits, members


@inlined
def locate(splits: Floats, point: Floats) -> int:
    """The patch that holds a point."""
    tilt, node = 0.0, 1
    for value in point:
        tilt += TILT * value
    while node < len(splits):
        node = 2 * node + (point[int(splits[node, AXIS])] + tilt >= splits[node, CUT])
    return node - len(splits)


@inlined
def consult(points: Floats, residuals: Floats, patch: int, point: Floats, distances: Floats, found: Floats) -> float:
    """Put what the members nearest to `point` tell into `found`, and return the least distance.

    `distances` comes in as 0 for each member, or as BARRED for one that may not be asked.
    """
    for axis in range(len(point)):
        for member in range(len(distances)):
            distances[member] += (points[patch, axis, member] - point[axis]) ** 2
    # Members are ranked by a key that holds the distance above the index, which needs no branches.
    first = second = third = fourth = 1 << 62
    for member in range(len(distances)):
        key = int(min(distances[member], 1e6) * 1e7) << 8 | member
        first, key = min(first, key), max(first, key)
        second, key = min(second, key), max(second, key)
        third, key = min(third, key), max(third, key)
        fourth = min(fourth, key)
    a, b, c, d = first & 255, second & 255, third & 255, fourth & 255
    wa, wb, wc, wd = (
        1 / ((first >> 8) + 100),
        1 / ((second >> 8) + 100),
        1 / ((third >> 8) + 100),
        1 / ((fourth >> 8) + 100),
    )
    share = 1 / (wa + wb + wc + wd)
    for j in range(residuals.shape[2]):
        ra, rb, rc, rd = residuals[patch, a, j], residuals[patch, b, j], residuals[patch, c, j], residuals[patch, d, j]
        mean = (wa * ra + wb * rb + wc * rc + wd * rd) * share
        found[MEAN, j] = mean
        found[SPREAD, j] = ((ra - mean) ** 2 + (rb - mean) ** 2 + (rc - mean) ** 2 + (rd - mean) ** 2) / NEIGHBOURS
        found[SQUARE, j] = (ra * ra + rb * rb + rc * rc + rd * rd) / NEIGHBOURS
    return math.sqrt(distances[a])


@kernel
def _cross_examine(points: Floats, residuals: Floats, folds: Indices) -> tuple[Floats, Floats]:
    """Consult each member's neighbours from other folds. One that has too few learns nothing, at distance 0."""
    count, size, outputs = residuals.shape
    found, spacings = np.zeros((count, size, 3, outputs)), np.zeros((count, size))
    point, distances = np.empty(points.shape[1]), np.empty(size)
    for patch in range(count):
        for member in range(size):
            others = 0
            for other in range(size):
                apart = folds[patch, other] != folds[patch, member]
                distances[other] = 0.0 if apart else BARRED
                others += apart
            for axis in range(len(point)):
                point[axis] = points[patch, axis, member]
            if others >= NEIGHBOURS:
                across = consult(points, residuals, patch, point, distances, found[patch, member])
                along = BARRED
                for other in range(size):
                    if other != member and distances[other] >= BARRED:
                        along = min(along, distances[other] - BARRED)
                # A lone pass vouches for little more than its own track, however far the next one is.
                spacings[patch, member] = min(across, 2.5 * math.sqrt(along))
    return found, spacings

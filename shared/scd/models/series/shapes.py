"""Tests one channel for a change in the shapes that it repeats.

Every NODE steps make a node, which is joined to the nodes whose latest 16, 32 and 64 steps look most like its own.
Where the shapes change, few arcs cross.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Singles, clipped, unsigned
from scd.jit import inlined, lean
from scd.saving.snapshot import kept

NODE = 16
WINDOWS = (1, 2, 4)  # in nodes
NEIGHBOURS = 3

_LEVELS = len(WINDOWS)
_LONGEST = WINDOWS[-1]
_PAD = _LONGEST * NODE
_RESOLUTION = np.float32(2**22)
_JITTER = 63
_SMOOTH = 4e-3  # of a sine with a period of 100 steps
_NATS = 7.0  # a unit of mean deviance; arcs are far from independent, so this is calibrated on unchanging series


@kept
class Graph(NamedTuple):
    """Each array has one entry a channel. Steps are shifted by _PAD in `rises`, `scales` and `dots`."""

    unit: Floats
    """What makes the rises fit single precision."""
    rises: Singles
    scales: Singles
    """By window and last step: one over the window's norm."""
    dots: Singles
    """For each of the latest nodes, by last step: its dot product with the NODE steps that end there."""
    likeness: NDArray[np.int32]
    """By window, rank and node."""
    neighbours: NDArray[np.int16]
    """Likewise; negative where there is none."""


def empty_graph(channels: int, steps: int) -> Graph:
    arcs = (channels, _LEVELS, NEIGHBOURS, steps // NODE)
    return Graph(
        np.zeros(channels),
        np.zeros((channels, _PAD + steps), np.float32),
        np.zeros((channels, _LEVELS, _PAD + steps), np.float32),
        np.zeros((channels, _LONGEST, _PAD + steps), np.float32),
        np.zeros(arcs, np.int32),
        np.zeros(arcs, np.int16),
    )


def scratch_for(steps: int) -> Floats:
    return np.empty((4, steps + 2 * _PAD))


@lean
def link(graph: Graph, channel: int, values: Floats, node: int, scratch: Floats) -> None:
    """Add a node, and update every node's neighbours."""
    smooth = _measure(graph, channel, values, node, scratch[0])
    rises, dots = graph.rises[channel], graph.dots[channel]
    _correlate(rises, dots[node % _LONGEST], node)
    last = _PAD + (node + 1) * NODE - 1
    totals = scratch[1].view(np.float32)
    matches = scratch[2].view(np.int32)
    for t in range(node * NODE):
        totals[t] = 0.0
    summed = 0
    for level in range(_LEVELS):
        likeness, neighbours = graph.likeness[channel, level], graph.neighbours[channel, level]
        for rank in range(NEIGHBOURS):
            likeness[rank, node], neighbours[rank, node] = -(2**30), -1
        # A node stands for the windows that end within half a node of its end, and none may overlap the new one.
        others = max(node - WINDOWS[level], 0)
        first = _PAD + NODE // 2
        while summed < WINDOWS[level]:
            part = dots[(node - summed) % _LONGEST, first - summed * NODE :]
            for t in range(others * NODE):
                totals[t] += part[t]
            summed += 1
        scales = graph.scales[channel, level, first:]
        weight = np.float32(0.0) if smooth else graph.scales[channel, level, last] * _RESOLUTION
        for t in range(others * NODE):
            matches[t] = np.int32(totals[t] * scales[t] * weight)
        for other in range(others):
            best = matches[unsigned(other * NODE)]
            for t in range(NODE):
                best = max(best, matches[unsigned(other * NODE + t)])
            match = best + _jitter(node, other)
            if match > likeness[NEIGHBOURS - 1, node]:
                _offer(likeness, neighbours, node, other, match)
            if match > likeness[NEIGHBOURS - 1, other]:
                _offer(likeness, neighbours, other, node, match)


@lean
def _measure(graph: Graph, channel: int, values: Floats, node: int, energy: Floats) -> bool:
    """Fill in a node's rises and scales. Returns whether they are too smooth for any window to hold a shape."""
    rises, start = graph.rises[channel], node * NODE
    if node == 0:
        graph.unit[channel] = 0.0
        for t in range(_PAD):
            rises[t] = 0.0
            for row in range(_LONGEST):
                graph.dots[channel, row, t] = 0.0
    if graph.unit[channel] == 0.0:
        for t in range(start, start + NODE):
            graph.unit[channel] = max(graph.unit[channel], abs(_rise(values, t)))
    for t in range(start, start + NODE):
        rise = _rise(values, t)
        rises[_PAD + t] = clipped(rise / graph.unit[channel], 1e15) if rise else 0.0
    recent = rises[start : start + _PAD + NODE]
    roughness = 0.0
    energy[0] = 0.0
    for t in range(_PAD + NODE):
        energy[t + 1] = energy[t] + float(recent[t]) ** 2
        roughness += float(recent[t] - recent[t - 1]) ** 2 if t >= NODE else 0.0
    for level in range(_LEVELS):
        scales, ends, starts = (
            graph.scales[channel, level, _PAD + start :],
            energy[_PAD + 1 :],
            energy[_PAD + 1 - WINDOWS[level] * NODE :],
        )
        for t in range(NODE):
            scales[t] = 1.0 / math.sqrt(ends[t] - starts[t] + 1e-12 * ends[t] + 1e-30)
    return bool(roughness < _SMOOTH * (energy[_PAD + NODE] - energy[NODE]))


@inlined
def _rise(values: Floats, t: int) -> float:
    """What shapes are made of: the slope a node ago, less the slope over the two nodes around it.

    That drops level and trend, and damps the noise. Taken over both four and five steps, it loses no short period.
    """
    if t < 2 * NODE:
        return 0.0
    middle = values[t - NODE + 2]
    near = (middle - values[t - NODE - 2]) + (middle - values[t - NODE - 3])
    return float(near / 9 - (values[t] - values[t - 2 * NODE]) / (2 * NODE))


@lean
def _correlate(rises: Singles, dots: Singles, node: int) -> None:
    query, series, out = rises[_PAD + node * NODE :], rises[_PAD - NODE + 1 :], dots[_PAD:]
    for t in range(node * NODE):
        dot = np.float32(0.0)
        for tap in range(NODE):
            dot += query[tap] * series[t + tap]
        out[t] = dot


@inlined
def _jitter(node: int, other: int) -> int:
    """Breaks ties at random: by age, the arcs of an exactly repeating series would all meet at one end."""
    mixed = (node * 40503 + other * 9973 + 1) * 2654435761 & 0xFFFFFFFF
    return (mixed ^ mixed >> 15) * 1103515245 >> 20 & _JITTER


@inlined
def _offer(likeness: NDArray[np.int32], neighbours: NDArray[np.int16], node: int, other: int, match: int) -> None:
    rank = NEIGHBOURS - 1
    while rank and match > likeness[rank - 1, node]:
        likeness[rank, node], neighbours[rank, node] = likeness[rank - 1, node], neighbours[rank - 1, node]
        rank -= 1
    likeness[rank, node], neighbours[rank, node] = match, other


@lean
def forget(graph: Graph, channel: int, nodes: int) -> None:
    """Drop the oldest nodes: a multiple of the longest window."""
    shift(graph.rises[channel], nodes * NODE)
    for row in range(_LONGEST):
        shift(graph.dots[channel, row], nodes * NODE)
    for level in range(_LEVELS):
        shift(graph.scales[channel, level], nodes * NODE)
        for rank in range(NEIGHBOURS):
            likeness, neighbours = graph.likeness[channel, level, rank], graph.neighbours[channel, level, rank]
            for node in range(len(likeness) - nodes):
                likeness[node], neighbours[node] = likeness[node + nodes], max(neighbours[node + nodes] - nodes, -1)


@inlined
def shift(array: NDArray[Any], by: int) -> None:
    later = array[by:]
    for t in range(len(later)):
        array[t] = later[t]


@lean
def thinnest_cut(graph: Graph, channel: int, nodes: int, first: int, last: int, scratch: Floats) -> tuple[float, int]:
    """Of the cuts before nodes `first` to `last`, the one with the most evidence of a change: its nats and node.

    The arcs that cross a cut are compared, by Poisson deviance, with those expected if each arc kept its length and
    lay anywhere. So a series that always resembles its recent past most, as under drift, shows no change.
    """
    opened, lengths, expected, ends, arcs = scratch[0], scratch[1], scratch[2], scratch[3], 0
    for node in range(nodes + 1):
        opened[node] = lengths[node] = expected[node] = ends[node] = 0.0
    for level in range(_LEVELS):
        back = 1 + WINDOWS[level] // 4  # to the window's middle
        neighbours = graph.neighbours[channel, level]
        for node in range(back, nodes):
            for rank in range(NEIGHBOURS):
                other = neighbours[rank, node]
                if other >= back:
                    opened[unsigned(min(node, other) - back + 1)] += 1.0
                    opened[unsigned(max(node, other) - back + 1)] -= 1.0
                    lengths[unsigned(abs(node - other))] += 1.0
                    ends[unsigned(node - back)] += 1.0
                    ends[unsigned(other - back)] += 1.0
                    arcs += 1
    # An arc of length d has nodes - d places, of which min(d, nodes - d, c, nodes - c) cross cut c.
    slope = 0.0
    for length in range(1, nodes):
        lengths[length] /= nodes - length
        slope += lengths[length]
    for cut in range(1, nodes // 2 + 1):
        expected[cut] = expected[nodes - cut] = expected[cut - 1] + slope
        slope -= lengths[cut] + lengths[nodes - cut]
    best, place, crossing, share = 0.0, first, 0.0, 0.0
    for cut in range(1, last + 1):
        crossing += opened[cut]
        share += ends[cut - 1] / (2 * arcs)
        # A side that few arcs touch at all is not cut off: old nodes lose theirs as the tape moves on.
        expected[cut] *= math.sqrt(min(max(share * (1.0 - share), 0.0) * nodes * nodes / (cut * (nodes - cut)), 1.0))
        deficit = expected[cut] - crossing
        if cut >= first and deficit > 0.0 and deficit * deficit > best * expected[cut]:
            deviance = deficit + crossing * math.log(max(crossing, 1e-9) / expected[cut])
            if deviance > best:
                best, place = deviance, cut
    return best * _NATS / (_LEVELS * NEIGHBOURS), place

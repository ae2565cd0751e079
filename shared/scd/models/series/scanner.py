"""Runs the test of shapes over a context's latest readings, for each channel that has any."""

import math

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Integers
from scd.jit import direct, lean
from scd.models.series import shapes
from scd.models.series.shapes import NODE, Graph, link, shift, thinnest_cut
from scd.saving.snapshot import kept

LENGTH = 2048
EVERY = 2 * NODE
"""Steps between scans."""
LEAST_NODES = 4
"""On either side of a cut."""

_SLIDE = 512  # readings dropped when the tape is full
_LOOK_EVERY = 4 * EVERY  # whether a young channel has shapes
_YOUTH = 200.0  # so few readings may be only one phase of a cycle
_DEPENDENCE = 16.0  # chi-squared, on 4 degrees of freedom
_NO_PULSES = 0.75  # mean size over standard deviation, which is 0.80 for Gaussian noise


@kept
class Scanner:
    def __init__(self, channels: int, length: int = LENGTH) -> None:
        self._tape, self._graph = np.zeros((channels, length)), shapes.empty_graph(channels, length)
        self._linked = np.zeros(channels, np.int64)
        """Nodes in each channel's graph. Plain noise has no shapes, and is not linked."""
        self._cursor = np.zeros(2, np.int64)
        """The readings on the tape, and the first at which a change may be placed."""

    @property
    def nbytes(self) -> int:
        return self._tape.nbytes + sum(array.nbytes for array in self._graph)

    def start(self, readings: Floats, open_steps: int) -> None:
        """Begin again from a context's readings. A change may be placed among the last `open_steps`, or later."""
        size = min(len(readings), LENGTH - EVERY)
        self._linked[:], self._cursor[:] = 0, (0, max(size - open_steps, 0) + NODE)
        direct(_append)(self._tape, self._cursor, np.ascontiguousarray(readings[len(readings) - size :]))

    def take(self, readings: Floats) -> tuple[Integers, Floats, Integers]:
        """For each scan that falls due: after how many readings, each channel's nats, and the ages of their cuts."""
        after = np.arange(-int(self._cursor[0]) % EVERY or EVERY, len(readings) + 1, EVERY)
        nats, ages = np.zeros((len(after), len(self._tape))), np.zeros((len(after), len(self._tape)), np.int64)
        readings, work = np.ascontiguousarray(readings), shapes.scratch_for(LENGTH)
        direct(_take)(self._tape, self._graph, self._linked, self._cursor, readings, nats, ages, work)
        return after, nats, ages


def shape_difference(earlier: Floats, later: Floats, channels: NDArray[np.intp]) -> Floats:
    """The nats by which two runs of readings differ in the shapes of these channels."""
    earlier = earlier[len(earlier) % NODE :]
    nats, cut, nodes = np.zeros(len(channels)), len(earlier) // NODE, (len(earlier) + len(later)) // NODE
    if len(channels) and min(cut, nodes - cut) >= LEAST_NODES:
        tape = np.zeros((len(channels), len(earlier) + len(later)))
        direct(_append)(tape, np.zeros(2, np.int64), np.concatenate([earlier, later])[:, channels].copy())
        direct(_cut_each)(tape, shapes.empty_graph(1, tape.shape[1]), cut, nats, shapes.scratch_for(tape.shape[1]))
    return nats


@lean
def _append(tape: Floats, cursor: Integers, readings: Floats) -> None:
    """A missing reading is taken to be the last one again."""
    for step in range(len(readings)):
        at = cursor[0] + step
        for channel in range(len(tape)):
            reading = readings[step, channel]
            tape[channel, at] = reading if reading == reading else tape[channel, at - 1] if at else 0.0
    cursor[0] += len(readings)


@lean
def _has_shapes(values: Floats) -> bool:
    """Whether readings depend on each other, or come in pulses."""
    mean = size = power = dependence = 0.0
    for value in values:
        mean += value / len(values)
    for value in values:
        size, power = size + abs(value - mean), power + (value - mean) ** 2
    for lag in range(1, 5):
        product = 0.0
        for step in range(lag, len(values)):
            product += (values[np.uint64(step)] - mean) * (values[np.uint64(step - lag)] - mean)
        dependence += len(values) * (product / power) ** 2
    return dependence > _DEPENDENCE or size < _NO_PULSES * math.sqrt(power * len(values))


@lean
def _cut_each(tape: Floats, graph: Graph, cut: int, nats: Floats, work: Floats) -> None:
    nodes = tape.shape[1] // NODE
    for channel in range(len(tape)):
        if _has_shapes(tape[channel]):
            for node in range(nodes):
                link(graph, 0, tape[channel], node, work)
            nats[channel] = thinnest_cut(graph, 0, nodes, cut - 1, cut + 1, work)[0]


@lean
def _take(
    tape: Floats,
    graph: Graph,
    linked: Integers,
    cursor: Integers,
    readings: Floats,
    nats: Floats,
    ages: Integers,
    work: Floats,
) -> None:
    taken = 0
    for scan in range(len(nats)):
        count = EVERY - cursor[0] % EVERY
        _append(tape, cursor, readings[taken : taken + count])
        taken, size, nodes = taken + count, cursor[0], cursor[0] // NODE
        looks = size % (_LOOK_EVERY if size < _SLIDE else _SLIDE) == 0 or size - cursor[1] < _LOOK_EVERY
        for channel in range(len(tape)):
            values = tape[channel]
            if _has_shapes(values[max(0, size - _SLIDE) : size]) if looks and not linked[channel] else linked[channel]:
                for node in range(linked[channel], nodes):
                    link(graph, channel, values, node, work)
                first = max(-(-cursor[1] // NODE), LEAST_NODES)
                found, cut = thinnest_cut(graph, channel, nodes, first, nodes - LEAST_NODES, work)
                nats[scan, channel], ages[scan, channel] = found / (1 + (_YOUTH / size) ** 2), size - cut * NODE
                linked[channel] = nodes
            if size == LENGTH:
                shift(values, _SLIDE)
                if linked[channel] and _has_shapes(values[: LENGTH - _SLIDE]):
                    shapes.forget(graph, channel, _SLIDE // NODE)
                    linked[channel] -= _SLIDE // NODE
                else:
                    linked[channel] = 0
        if size == LENGTH:
            cursor[0], cursor[1] = LENGTH - _SLIDE, max(cursor[1] - _SLIDE, _SLIDE // 2)
    _append(tape, cursor, readings[taken:])

"""Runs the test of shapes over a context's latest readings, for each channel that has any. Gaps are closed up."""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Singles, unsigned
from scd.evidence.log import DATA, STEP
from scd.jit import direct, lean
from scd.models.series import shapes
from scd.models.series.shapes import NODE, Graph, link, shift, thinnest_cut
from scd.saving.snapshot import kept

LENGTH = 2048
EVERY = 2 * NODE
"""Readings between scans."""
LEAST_NODES = 4
"""On either side of a cut."""
SHORTEST = LEAST_NODES * NODE
"""Fewer readings have no shapes to compare."""

_HISTORY = 3 * 1024  # steps: those that can be judged, and those predicted ahead
_SLIDE = 512  # readings dropped when the tape is full
_LOOK_EVERY = 4 * EVERY  # whether a young channel has shapes
_YOUTH = 200.0  # so few readings may be only one phase of a cycle
_DEPENDENCE = 16.0  # chi-squared, on 4 degrees of freedom
_NO_PULSES = 0.75  # mean size over standard deviation, which is 0.80 for Gaussian noise


@kept
class Tapes(NamedTuple):
    """Each array has one entry a channel."""

    is_text: Integers
    readings: Floats
    steps: Integers
    sizes: Integers
    opens: Integers
    """The first reading at which a change may be placed."""
    linked: Integers
    """Nodes in its graph. Plain noise has no shapes, and is not linked."""
    nats: Singles
    cuts: Integers
    """These two are of the scan that held at each step, modulo _HISTORY."""


@kept
class Scanner:
    def __init__(self, channels: int) -> None:
        self._graph = shapes.empty_graph(channels, LENGTH)
        self._tapes = Tapes(
            is_text=np.zeros(channels, np.int64),
            readings=np.zeros((channels, LENGTH)),
            steps=np.zeros((channels, LENGTH), np.int64),
            sizes=np.zeros(channels, np.int64),
            opens=np.zeros(channels, np.int64),
            linked=np.zeros(channels, np.int64),
            nats=np.zeros((channels, _HISTORY), np.float32),
            cuts=np.zeros((channels, _HISTORY), np.int64),
        )
        self._scanned = 0
        """The first step that it has not had. That may be ahead of the record, after an alarm."""

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self._tapes, *self._graph))

    def start(self, readings: Floats, steps: Floats, since: int) -> None:
        """Begin again from a context's readings. A change may be placed after the step `since`."""
        tapes, self._scanned = self._tapes, int(steps[-1]) + 1 if len(steps) else 0
        tapes.linked[:] = tapes.nats[:] = 0
        for channel, column in enumerate(readings.T):
            read = np.flatnonzero(column == column)[EVERY - LENGTH :]
            tapes.readings[channel, : len(read)], tapes.steps[channel, : len(read)] = column[read], steps[read]
            tapes.sizes[channel], tapes.opens[channel] = len(read), np.count_nonzero(steps[read] < since) + NODE

    def scan(self, rows: Floats, texts: list[int], signals: Singles, column: int) -> None:
        """Take the rows that it has not had, and write each channel's nats for all into `signals`, from `column` on."""
        for channel in texts:  # a column shows its sort with its first value, however late
            self._tapes.is_text[channel] = True
        work = shapes.scratch_for(LENGTH)
        self._scanned = direct(_take)(self._tapes, self._graph, rows, self._scanned, signals, column, work)

    def cut(self, channel: int, step: int) -> int:
        """Where the scan that held at a step placed the change."""
        return int(self._tapes.cuts[channel, step % _HISTORY])


def shape_difference(earlier: Floats, later: Floats) -> float:
    """The nats by which two runs of one channel's readings differ in their shapes."""
    earlier, later = earlier[earlier == earlier], later[later == later]
    if min(cut := len(earlier) // NODE, len(later) // NODE) < LEAST_NODES:
        return 0.0
    tape = np.concatenate([earlier[len(earlier) % NODE :], later])
    return direct(_cut_at)(tape, shapes.empty_graph(1, len(tape)), cut, shapes.scratch_for(len(tape)))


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
            product += (values[unsigned(step)] - mean) * (values[unsigned(step - lag)] - mean)
        dependence += len(values) * (product / power) ** 2
    return dependence > _DEPENDENCE or size < _NO_PULSES * math.sqrt(power * len(values))


@lean
def _cut_at(tape: Floats, graph: Graph, cut: int, work: Floats) -> float:
    if not _has_shapes(tape):
        return 0.0
    for node in range(len(tape) // NODE):
        link(graph, 0, tape, node, work)
    return thinnest_cut(graph, 0, len(tape) // NODE, cut - 1, cut + 1, work)[0]


@lean
def _take(tapes: Tapes, graph: Graph, rows: Floats, scanned: int, signals: Singles, column: int, work: Floats) -> int:
    step = int(rows[0, STEP])
    ahead = max(scanned - step, 0)
    for channel in range(len(tapes.sizes)):
        place = unsigned((step + ahead - 1) % _HISTORY)
        nats, cut = tapes.nats[channel, place], tapes.cuts[channel, place]
        for offset in range(ahead, len(rows)):
            reading, size = rows[unsigned(offset), DATA + channel], tapes.sizes[channel]
            if math.isfinite(reading) and not tapes.is_text[channel]:
                tapes.readings[channel, size], tapes.steps[channel, size] = reading, step + offset
                tapes.sizes[channel] = size + 1
                if (size + 1) % EVERY == 0:
                    nats, cut = _scan(tapes, graph, channel, work)
                    if size + 1 == LENGTH:
                        _slide(tapes, graph, channel)
            place = unsigned(step + offset) % unsigned(_HISTORY)
            tapes.nats[channel, place], tapes.cuts[channel, place] = nats, cut
        for offset in range(len(rows)):
            signals[offset, column + channel] = tapes.nats[channel, unsigned(step + offset) % unsigned(_HISTORY)]
    return max(scanned, step + len(rows))


@lean
def _scan(tapes: Tapes, graph: Graph, channel: int, work: Floats) -> tuple[float, int]:
    """The nats for a change, and its step."""
    values, size, opens = tapes.readings[channel], tapes.sizes[channel], tapes.opens[channel]
    looks = size % (_LOOK_EVERY if size < _SLIDE else _SLIDE) == 0 or size - opens < _LOOK_EVERY
    if not (tapes.linked[channel] or (looks and _has_shapes(values[max(0, size - _SLIDE) : size]))):
        return 0.0, 0
    nodes = size // NODE
    for node in range(tapes.linked[channel], nodes):
        link(graph, channel, values, node, work)
    tapes.linked[channel] = nodes
    found, cut = thinnest_cut(graph, channel, nodes, max(-(-opens // NODE), LEAST_NODES), nodes - LEAST_NODES, work)
    return found / (1 + (_YOUTH / size) ** 2), tapes.steps[channel, min(cut * NODE, size - 1)]


@lean
def _slide(tapes: Tapes, graph: Graph, channel: int) -> None:
    shift(tapes.readings[channel], _SLIDE)
    shift(tapes.steps[channel], _SLIDE)
    tapes.sizes[channel], tapes.opens[channel] = LENGTH - _SLIDE, max(tapes.opens[channel] - _SLIDE, _SLIDE // 2)
    if tapes.linked[channel] and _has_shapes(tapes.readings[channel, : LENGTH - _SLIDE]):
        shapes.forget(graph, channel, _SLIDE // NODE)
        tapes.linked[channel] -= _SLIDE // NODE
    else:
        tapes.linked[channel] = 0

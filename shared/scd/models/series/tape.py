"""The latest steps of a context, with all that the two tests keep about them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.jit import lean
from scd.models.series import moments, shapes
from scd.models.series.moments import JUMP_STEPS, STUCK, contrast, is_gradual, jump, tally
from scd.models.series.shapes import NODE, Graph, crowding, link, shift, thinnest_cut
from scd.models.series.whitening import DEPENDENT, FIT_SIZE, PLAIN, Floats, fit_filter, whiten

BLOCK = 8
"""Steps between tests."""
LENGTH = 2048
SLIDE = 512
"""Steps dropped when the tape is full."""
LEAST = 32
"""Steps that must come before a split."""

SIZE, NEXT_FIT, EARLIEST, MUTED, SHOWN, CHANNEL, SPLIT, TEST = range(8)
"""The cursor: steps on the tape, the size at which filters are fitted again, the first step that may start a change,
blocks left without a test, and the score in thousandths at the latest scan of shapes; then the channel, split and
test of the strongest evidence at the latest block."""
SHAPE, JUMP = -1, -2
"""Tests, beside the features of `moments`."""

_SPANS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192)  # in blocks
_SCAN_EVERY = 2 * NODE
LEAST_NODES = 4
_YOUTH, _DEPENDENT_YOUTH = 48.0, 200.0
"""With so few steps before a split, evidence counts half: they may be only one phase of a cycle."""
_UNFITTED = 32  # the latest steps may belong to a change that is about to be found


class Tape(NamedTuple):
    """Apart from `cursor` and `scratch`, each array has one entry a channel."""

    cursor: NDArray[np.int64]
    values: Floats
    residuals: Floats
    fits: Floats
    sums: Floats
    squares: Floats
    youth: Floats
    nodes: NDArray[np.int64]
    """How many are in the graph. Plain noise has no shapes, so its graph is left until the fit says otherwise."""
    scratch: Floats


def empty_tape(channels: int, steps: int, block: int) -> tuple[Tape, Graph]:
    tape = Tape(
        np.zeros(TEST + 1, np.int64),
        np.zeros((channels, steps)),
        np.zeros((channels, steps)),
        np.zeros((channels, FIT_SIZE)),
        np.zeros((channels, steps // block + 1, moments.COLUMNS)),
        np.zeros((channels, moments.FEATURES)),
        np.full(channels, _YOUTH),
        np.zeros(channels, np.int64),
        np.zeros((4, steps + 128)),
    )
    return tape, shapes.empty_graph(channels, steps)


@lean
def advance(tape: Tape, graph: Graph, rows: Floats, scores: Floats, alarm: float) -> int:
    """Take whole blocks of rows, until one's evidence reaches `alarm`. Returns the number of blocks taken."""
    cursor = tape.cursor
    for index in range(len(rows) // BLOCK):
        full = cursor[SIZE] == LENGTH
        if full:
            cursor[SIZE] -= SLIDE
            cursor[EARLIEST] = max(cursor[EARLIEST] - SLIDE, SLIDE // 2)
        size = cursor[SIZE] = cursor[SIZE] + BLOCK
        refit = full or size >= max(cursor[NEXT_FIT], LEAST)
        if refit:
            cursor[NEXT_FIT] = size + size // 3
        cursor[MUTED] = max(cursor[MUTED] - 1, 0)
        best = 0.0
        for channel in range(len(tape.values)):
            values = tape.values[channel]
            if full:
                shift(values, SLIDE)
                if tape.nodes[channel]:
                    shapes.forget(graph, channel, SLIDE // NODE)
                    tape.nodes[channel] -= SLIDE // NODE
            for t in range(BLOCK):
                values[size - BLOCK + t] = rows[index * BLOCK + t, channel]
            if size < LEAST:
                continue
            if refit:
                fit_filter(values[: max(size - _UNFITTED, LEAST)], tape.fits[channel], tape.scratch)
                if tape.fits[channel, DEPENDENT]:
                    tape.youth[channel] = _DEPENDENT_YOUTH
                elif size > _DEPENDENT_YOUTH:
                    tape.youth[channel] = _YOUTH
            nodes = 0 if tape.fits[channel, PLAIN] else size // NODE
            for node in range(tape.nodes[channel], nodes):
                link(graph, channel, values, node, tape.scratch)
            tape.nodes[channel] = nodes
            summarise(tape, channel, 0 if refit else size - BLOCK, size, BLOCK)
            if not cursor[MUTED]:
                best = _test(tape, graph, channel, best, alarm)
        if size % _SCAN_EVERY == 0:
            cursor[SHOWN] = min(int(1000 * best / alarm), 999)
        scores[index] = max(best / alarm, cursor[SHOWN] / 1000)
        if scores[index] >= 1.0:
            return index + 1
    return len(rows) // BLOCK


@lean
def summarise(tape: Tape, channel: int, start: int, stop: int, block: int) -> None:
    values, residuals, fit = tape.values[channel], tape.residuals[channel], tape.fits[channel]
    whiten(values, fit, residuals, start, stop)
    tally(values, residuals, fit, tape.sums[channel], tape.squares[channel], start // block, stop // block, block)


@lean
def _test(tape: Tape, graph: Graph, channel: int, best: float, alarm: float) -> float:
    """Run the tests that are due. Evidence above `best` is returned in its place, and noted in the cursor."""
    cursor, sums, fit = tape.cursor, tape.sums[channel], tape.fits[channel]
    size = cursor[SIZE]
    blocks, earliest = size // BLOCK, max(cursor[EARLIEST], LEAST)
    for span in _SPANS:
        split = blocks - span
        if split * BLOCK < earliest:
            break
        if span >= 8 and blocks % (span // 4):  # evidence over a long span builds up slowly
            continue
        at_least = max(best, alarm / 2)
        caution = 2.0 + 8.0 * span / split  # the longer the span, the further a wandering feature may get
        evidence, test = contrast(sums, tape.squares[channel], fit, split, blocks, BLOCK, at_least, caution)
        evidence /= 1.0 + (tape.youth[channel] / (split * BLOCK)) ** 2
        if evidence and test < STUCK and size < LENGTH - SLIDE and is_gradual(sums, test, split, blocks):
            evidence = 0.0  # or a drift would end each context before its wandering is known
        leap = jump(tape.values[channel], sums, fit, split, BLOCK) if span * BLOCK == JUMP_STEPS else 0.0
        if leap > evidence:
            evidence, test = leap, JUMP
        if evidence > best:
            best, cursor[CHANNEL], cursor[SPLIT], cursor[TEST] = evidence, channel, split * BLOCK, test
    nodes = tape.nodes[channel]
    if nodes and size % _SCAN_EVERY == 0:
        first = max(-(-earliest // NODE), LEAST_NODES)
        evidence, cut = thinnest_cut(graph, channel, nodes, first, nodes - LEAST_NODES, tape.scratch)
        evidence = evidence / (1.0 + (_DEPENDENT_YOUTH / size) ** 2) - crowding(len(tape.values))
        if evidence > best:
            best, cursor[CHANNEL], cursor[SPLIT], cursor[TEST] = evidence, channel, cut * NODE, SHAPE
    return best

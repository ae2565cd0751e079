"""The tests that the watcher runs block by block, run step by step on a given split."""

from collections.abc import Sequence

import numpy as np

from scd.jit import lean
from scd.models.series.moments import JUMP_STEPS, LEAST_VARIANCE, contrast, jump, surprise, tally
from scd.models.series.shapes import NODE, Graph, crowding, link, shift, thinnest_cut
from scd.models.series.tape import LEAST_NODES, LENGTH, Tape, empty_tape, summarise
from scd.models.series.whitening import PLAIN, TAPS, Floats, fit_filter, whiten

_DECISIVE = 30.0  # nats beyond which the costly test of shapes can change no verdict


def differences(contexts: Sequence[Floats], run: Floats) -> Floats:
    """By context and channel, the nats by which `run` differs. It followed straight on from the first context."""
    evidence = np.zeros((len(contexts), run.shape[1]))
    tape, graph = empty_tape(1, LENGTH + len(run), 1)
    for index, rows in enumerate(contexts):
        size = min(len(rows), LENGTH // 2 if index else LENGTH)
        size -= size % NODE
        if size:
            _compare(tape, graph, np.concatenate((rows[-size:], run)), size, index == 0, evidence[index])
        else:
            evidence[index] = _DECISIVE
    return evidence


@lean
def _compare(tape: Tape, graph: Graph, rows: Floats, split: int, adjacent: bool, evidence: Floats) -> None:
    """For each channel, the nats by which the rows from `split` differ from those before.

    The tape is scratch space for one channel, in blocks of one step. Unless the two sides were `adjacent` in time,
    the first rows after the split, which the filter would predict from the wrong past, are left out of the moments.
    """
    size, values, residuals, sums, fit = len(rows), tape.values[0], tape.residuals[0], tape.sums[0], tape.fits[0]
    nodes, cut = size // NODE, split // NODE
    for channel in range(len(evidence)):
        for t in range(size):
            values[t] = rows[t, channel]
        fit_filter(values[:split], fit, tape.scratch)
        whiten(values, fit, residuals, 0, size)
        skipped = 0 if adjacent or size - split < 2 * TAPS else TAPS
        shift(residuals[split:size], skipped)
        tally(values, residuals, fit, sums, tape.squares[0], 0, size - skipped, 1)
        best = contrast(sums, tape.squares[0], fit, split, size - skipped, 1, 0.0, 1.5)[0]
        if size - split >= JUMP_STEPS:
            best = max(best, jump(values, sums, fit, split, 1))
        if best < _DECISIVE and min(cut, nodes - cut) >= LEAST_NODES:
            if fit[PLAIN]:
                fit_filter(values[:size], fit, tape.scratch)
            if not fit[PLAIN]:
                for node in range(nodes):
                    link(graph, 0, values, node, tape.scratch)
                by_shape = thinnest_cut(graph, 0, nodes, cut - 1, cut + 1, tape.scratch)[0]
                best = max(best, by_shape - crowding(len(evidence)))
        evidence[channel] = best


def likeliest_split(values: Floats, fit: Floats, feature: int, first: int, last: int) -> int:
    """The step from `first` to `last` at which a feature of one channel changes most."""
    tape, _ = empty_tape(1, len(values), 1)
    tape.values[0], tape.fits[0] = values, fit
    return _scan(tape, feature, first, last)


@lean
def _scan(tape: Tape, feature: int, first: int, last: int) -> int:
    size, sums = tape.values.shape[1], tape.sums[0]
    summarise(tape, 0, 0, size, 1)
    mean = sums[size, feature] / size
    variance = tape.squares[0, feature] / size - mean * mean + LEAST_VARIANCE
    best, place = 0.0, last
    for split in range(first, last + 1):
        evidence = surprise(split * mean - sums[split, feature], split, size - split, mean, variance, feature)
        if evidence > best:
            best, place = evidence, split
    return place

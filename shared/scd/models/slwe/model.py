"""Alarms come from the change score. Verdicts come from comparing Markov dependencies, row by row."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput
from scd.jit import direct
from scd.layout import Layout
from scd.models.base import Floats, Rules, State, Weighing
from scd.models.slwe.score import POWERS, converged, follow
from scd.models.tapes import FLAG_BITS, KEPT, Rows, TapeModel
from scd.settings import Settings
from scd.steps import PROBING
from scd.verdicts import Region

Integers = NDArray[np.int64]

WARM_UP = 500
_PAUSE = 20  # steps after an alarm, at least
_CODE_BITS = 21
_REDRAWN = 3.0  # nats to say that a row has changed


class SlweModel(TapeModel):
    rules = Rules(memory=KEPT, gate=1.0, settle=2 * WARM_UP)

    def __init__(self, layout: Layout, settings: Settings) -> None:
        if layout.kind != "discrete" or layout.is_transitions:
            form = "transitions" if layout.is_transitions else "a continuous series"
            raise InvalidInput(
                f'"slwe" takes one symbol a step, not {form}; send actions alone, or use "evidence"', "method"
            )
        super().__init__()
        # A Gaussian tail for a distance that renews itself every few steps.
        self._deviations = math.sqrt(2 * math.log(settings.false_alarm_every / 5))
        self._tracks, self._cells = converged(np.zeros(0, np.int64))
        self._armed_at = WARM_UP
        self._order = 1
        self._changed: dict[int, Integers | None] = {}

    @property
    def armed(self) -> bool:
        return self.now >= self._armed_at

    def watch(self, rows: Rows, start: int, stop: int, scores: Floats) -> int:
        if start < (armed := start + self._armed_at - self.now) < stop:
            start = super().watch(rows, start, armed, scores)
        return super().watch(rows, start, stop, scores)

    def score(self, rows: Rows, scores: Floats) -> int:
        if self.now < self._armed_at:
            scores[:] = 0
            return len(rows)
        if self.now == self._armed_at:
            self._converge()
        return direct(follow)(rows, scores, self._tracks, self._cells, POWERS, self._deviations)

    def _converge(self) -> None:
        """Start the estimators at the context's frequencies, and measure their distance over its steps."""
        rows = self.tape(self.active)[-4 * WARM_UP :]
        self._tracks, self._cells = converged(_codes(rows))
        follow(rows, np.empty(len(rows)), self._tracks, self._cells, POWERS, math.inf)

    def place(self, earliest: int) -> int:
        """The split of the distances' latest rise at which the dependencies differ most."""
        self._armed_at = self.now + _PAUSE
        first = max(earliest, self.now - int(self._tracks["above"].max()) - 16)
        before, rise = _codes(self.tape(self.active)[: first - self.now]), self.run(first, self.now)
        order = max(_order_of(before), _order_of(_codes(rise)))
        stored = _grams(before, order)
        splits = range(0, len(rise), max(1, len(rise) // 16))
        return first + min(splits, key=lambda split: _sameness(stored, _grams(_codes(rise[split:]), order))[1].sum())

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        run, tapes = _codes(self.run(start, stop)), [_codes(self.tape(context)) for context in contexts]
        self._order = max(_order_of(run), _order_of(tapes[0]))
        grams, known, partial = _grams(run, self._order), [], []
        for context, tape in zip(contexts, tapes, strict=True):
            pasts, gains = _sameness(_grams(tape, self._order), grams)
            changed = gains < -_REDRAWN
            is_part = 0 < changed.sum() <= len(pasts) / 3
            self._changed[context] = pasts[changed] if is_part else None
            known.append(gains.sum())
            partial.append(np.maximum(gains, -_REDRAWN).sum() if is_part else -math.inf)
        return Weighing(np.array(known), np.array(partial), 0.0)

    def region(self, start: int, stop: int, base: int) -> Region | None:
        if (pasts := self._changed[base]) is None:
            return None
        ages = range(self._order - 1, -1, -1)
        codes = [[past >> _CODE_BITS * age & (1 << _CODE_BITS) - 1 for age in ages] for past in pasts.tolist()]
        return [{"after": list(map(self.vocabulary.plain, past))} for past in codes]

    def activate(self, context: int, *, afresh: bool) -> None:
        self.active = context
        if afresh:
            self._armed_at = self.now + max(WARM_UP - len(self.tape(context)), _PAUSE)

    def state(self) -> State:
        estimates = {"tracks": self._tracks.view(np.int64).copy(), "cells": self._cells.view(np.int64).copy()}
        return super().state() | estimates | {"armed_at": self._armed_at}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._tracks.view(np.int64)[:], self._cells.view(np.int64)[:] = state["tracks"], state["cells"]
        self._armed_at = state["armed_at"]


def _codes(rows: Rows) -> Integers:
    return np.asarray(rows[rows & PROBING == 0] >> FLAG_BITS, np.int64)


class Grams(NamedTuple):
    """How often each symbol followed each past. A past and its symbol are packed into one number, in rising order."""

    packed: Integers
    counts: NDArray[Any]


def _grams(codes: Integers, order: int) -> Grams:
    packed = np.zeros(max(len(codes) - order, 0), np.int64)
    for offset in range(order + 1):
        packed = packed << _CODE_BITS | codes[offset : offset + len(packed)]
    return Grams(*np.unique(packed, return_counts=True))


def _rows(grams: Grams, pasts: Integers) -> tuple[NDArray[Any], ...]:
    """For each of the sorted `pasts`: its steps, its distinct next symbols, and their greatest log-likelihood."""
    row, counts = np.searchsorted(pasts, grams.packed >> _CODE_BITS), grams.counts
    steps, symbols, fit = (np.bincount(row, weights, len(pasts)) for weights in (counts, None, counts * np.log(counts)))
    return steps, symbols, fit - steps * np.log(np.maximum(steps, 1))


def _sameness(stored: Grams, run: Grams) -> tuple[Integers, Floats]:
    """The pasts that occur in both, and for each the log Bayes factor, by BIC, of one distribution against two."""
    packed, inverse = np.unique(np.append(stored.packed, run.packed), return_inverse=True)
    both = Grams(packed, np.bincount(inverse, np.append(stored.counts, run.counts)))
    pasts = np.unique(packed >> _CODE_BITS)
    (old, _, old_fit), (new, _, new_fit), (_, symbols, fit) = (_rows(grams, pasts) for grams in (stored, run, both))
    gains = fit - old_fit - new_fit + np.maximum(symbols - 1, 1) / 2 * np.log1p(old * new / (old + new))
    return pasts[old * new > 0], gains[old * new > 0]


def _order_of(codes: Integers) -> int:
    """1 or 2, by BIC."""

    def fit(order: int) -> float:
        grams = _grams(codes[2 - order :], order)
        _, symbols, fits = _rows(grams, np.unique(grams.packed >> _CODE_BITS))
        return float((fits - symbols / 2 * np.log1p(len(codes))).sum())

    return 2 if fit(2) > fit(1) else 1

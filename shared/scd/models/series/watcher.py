"""Watches the active context's tape for a split, and places it."""

import math

import numpy as np

from scd.models.base import Floats, State
from scd.models.series.comparison import likeliest_split
from scd.models.series.moments import JUMP_STEPS
from scd.models.series.shapes import NODE
from scd.models.series.tape import (
    BLOCK,
    CHANNEL,
    EARLIEST,
    JUMP,
    LEAST,
    LENGTH,
    MUTED,
    SHAPE,
    SHOWN,
    SIZE,
    SPLIT,
    TEST,
    advance,
    empty_tape,
)

_PAUSE = 4  # blocks
_FIRST_SPLIT = 80  # the first steps of a stream show what is usual


class Watcher:
    def __init__(self, width: int, alarm: float) -> None:
        """`alarm` is the evidence, in nats, that scores 1."""
        self._width, self._alarm = width, alarm
        self._tape, self._graph = empty_tape(width, LENGTH, BLOCK)
        self.nbytes = sum(array.nbytes for array in (*self._tape, *self._graph))
        self._tape.cursor[EARLIEST] = _FIRST_SPLIT
        self.armed = False

    def take(self, rows: Floats) -> Floats:
        """The score of each whole block of rows, up to the first alarm."""
        scores = np.empty(len(rows) // BLOCK)
        taken = advance(self._tape, self._graph, rows, scores, self._alarm)
        self.armed = self.armed or bool(self._tape.cursor[SIZE] > _FIRST_SPLIT)
        return scores[:taken]

    def start(self, rows: Floats, open_steps: int) -> None:
        """Begin again from a context's rows. A change may be placed among the last `open_steps`, or later."""
        youth = self._tape.youth
        self._tape, self._graph = empty_tape(self._width, LENGTH, BLOCK)
        self._tape.youth[:] = youth
        size, cursor = min(len(rows), LENGTH) // BLOCK * BLOCK, self._tape.cursor
        cursor[MUTED] = size // BLOCK + 1
        advance(self._tape, self._graph, rows[len(rows) - size :].copy(), np.empty(size // BLOCK), math.inf)
        cursor[EARLIEST] = min(size - open_steps + NODE, size)

    def pause(self) -> None:
        """After an alarm that did not stand, wait for new steps before raising it again."""
        self._tape.cursor[[MUTED, SHOWN]] = _PAUSE, 0

    def steps_since_change(self) -> int:
        """For the alarm just raised."""
        size, channel, split, test, earliest = self._tape.cursor[[SIZE, CHANNEL, SPLIT, TEST, EARLIEST]].tolist()
        if test == SHAPE:
            return int(size - split)
        values = self._tape.values[channel, :size]
        if test == JUMP:
            around = values[split - 2 * JUMP_STEPS :]
            before, after = np.median(around[:JUMP_STEPS]), np.median(around[-JUMP_STEPS:])
            on_new_side = np.sign(around - (before + after) / 2) * np.sign(after - before)
            return 1 + int(on_new_side[::-1].cumsum().argmax())
        first = max(2 * split - size - 2 * BLOCK, earliest, LEAST)
        return int(size - likeliest_split(values, self._tape.fits[channel], test, first, size - (size - split) // 4))

    def state(self) -> State:
        return {"armed": self.armed} | {name: array.copy() for name, array in self._lasting().items()}

    def restore(self, state: State) -> None:
        self.armed = state["armed"]
        for name, array in self._lasting().items():
            array[...] = state[name]

    def _lasting(self) -> State:
        return {
            name: array for name, array in (self._tape._asdict() | self._graph._asdict()).items() if name != "scratch"
        }

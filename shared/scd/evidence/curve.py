"""Keeps the change score of a stream of any length in bounded memory."""

from typing import Any

import numpy as np

from scd.arrays import Floats
from scd.saving.snapshot import kept
from scd.verdicts import ScoreCurve

_POINTS = 2048


@kept
class Curve:
    """The peak score of every `stride` steps. The stride doubles whenever the points run out."""

    def __init__(self) -> None:
        self.peaks = np.zeros(_POINTS, np.float32)
        self.stride, self.steps = 1, 0

    def extend(self, scores: Floats) -> None:
        if not len(scores):
            return
        first_step = self.steps
        self.skip_to(first_step + len(scores))
        first, into = divmod(first_step, self.stride)
        peaks = np.maximum.reduceat(scores, np.arange(-into, len(scores), self.stride).clip(0))
        covered = self.peaks[first : first + len(peaks)]
        np.maximum(covered, peaks, out=covered, casting="same_kind")

    def skip_to(self, step: int) -> None:
        """Leave the steps before `step` at a score of 0."""
        self.steps = step
        while step > _POINTS * self.stride:
            self.peaks = np.append(np.maximum(self.peaks[::2], self.peaks[1::2]), np.zeros(_POINTS // 2, np.float32))
            self.stride *= 2

    def thinned(self) -> ScoreCurve:
        steps = range(0, self.steps, self.stride)
        return ScoreCurve(list(steps), self.peaks[: len(steps)].astype(float).round(4).tolist())

    def __getstate__(self) -> dict[str, Any]:
        return {"peaks": self.peaks[: -(-self.steps // self.stride)], "stride": self.stride, "steps": self.steps}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.peaks = np.zeros(_POINTS, np.float32)
        self.peaks[: len(state["peaks"])] = state["peaks"]
        self.stride, self.steps = state["stride"], state["steps"]

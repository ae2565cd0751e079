"""Keeps the change score of a stream of any length in bounded memory."""

import numpy as np

from scd.models.base import Floats, State
from scd.verdicts import ScoreCurve

_POINTS = 2048
_WORTH_AN_ARRAY = 256


class Curve:
    """The peak score of every `stride` steps. The stride doubles whenever the points run out."""

    def __init__(self) -> None:
        self.peaks = np.zeros(_POINTS, np.float32)
        self.stride, self.steps = 1, 0
        self.waiting: list[float] = []
        """Scores that follow `steps`, gathered so that single steps need no array work."""

    def extend(self, scores: Floats) -> None:
        if len(self.waiting) + len(scores) < _WORTH_AN_ARRAY:
            self.waiting += scores.tolist()
        else:
            self.flush()
            self._fold(scores)

    def skip_to(self, step: int) -> None:
        """Leave the steps before `step` at a score of 0."""
        self.flush()
        self._make_room(step)
        self.steps = step

    def flush(self) -> None:
        if self.waiting:
            self._fold(np.array(self.waiting))
            self.waiting.clear()

    def thinned(self) -> ScoreCurve:
        self.flush()
        steps = range(0, self.steps, self.stride)
        return ScoreCurve(list(steps), self.peaks[: len(steps)].astype(float).round(4).tolist())

    def _fold(self, scores: Floats) -> None:
        self._make_room(self.steps + len(scores))
        first, into = divmod(self.steps, self.stride)
        peaks = np.maximum.reduceat(scores, np.arange(-into, len(scores), self.stride).clip(0))
        covered = self.peaks[first : first + len(peaks)]
        np.maximum(covered, peaks, out=covered, casting="same_kind")
        self.steps += len(scores)

    def _make_room(self, steps: int) -> None:
        while steps > _POINTS * self.stride:
            self.peaks = np.append(np.maximum(self.peaks[::2], self.peaks[1::2]), np.zeros(_POINTS // 2, np.float32))
            self.stride *= 2

    def state(self) -> State:
        self.flush()
        return {"peaks": self.peaks[: -(-self.steps // self.stride)], "stride": self.stride, "steps": self.steps}

    def restore(self, state: State) -> None:
        self.peaks[: len(state["peaks"])] = state["peaks"]
        self.stride, self.steps = state["stride"], state["steps"]

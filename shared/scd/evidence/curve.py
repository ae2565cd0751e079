"""Keeps the change score of a stream of any length in bounded memory, and in most detail where it matters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats
from scd.saving.snapshot import kept
from scd.verdicts import ScoreCurve

_POINTS = 2048
_REACH = 32
"""Cells of each width that are split on either side of a focus. More draw a finer picture, and take more room."""
_REACH_IN_ALL = 512  # shared out among the alarms
_MOST_ALARMS = 256  # older ones lose their detail
_MOST_UNSORTED = 1 << 16  # scores wait until there are this many, as sorting them into cells has a fixed cost


@kept
class Curve:
    """The peak score in each of a row of cells. A cell's width is a power of two, and its start a multiple of that.

    Cells are one step wide at an alarm and at the latest step, and widen with the distance from the nearest of these.
    So they only ever merge, and what is kept does not depend on when it was sorted.
    """

    steps: int
    _peaks: NDArray[np.float32]
    _starts: NDArray[np.int64]
    _alarms: NDArray[np.int64]

    def __init__(self) -> None:
        self.__setstate__({"peaks": np.zeros(0, np.float32), "stride": 1, "steps": 0})

    def extend(self, scores: Floats) -> None:
        self._unsorted.append(scores.astype(np.float32))
        self.steps += len(scores)
        if self.steps - self._sorted_steps >= _MOST_UNSORTED:
            self._sort()

    def skip_to(self, step: int) -> None:
        """Leave the steps before `step` at a score of 0."""
        if step > self.steps:
            self.extend(np.zeros(1))
            self._sort()
            self.steps = self._sorted_steps = step
            self._merge_cells()

    def thinned(self, start: int = 0, stop: int | None = None) -> ScoreCurve:
        """The cells that hold a range of steps, merged until there are few enough."""
        self._sort()
        start, stop = max(0, start), self.steps if stop is None else min(stop, self.steps)
        if start >= stop:
            return ScoreCurve([], [])
        stride = _stride(start, stop)
        firsts = np.unique(self._cells_of(np.arange(start - start % stride, stop, stride)))
        peaks = np.maximum.reduceat(self._peaks[: np.searchsorted(self._starts, stop)], firsts)
        return ScoreCurve(self._starts[firsts].tolist(), peaks.astype(float).round(4).tolist())

    def _sort(self) -> None:
        if self._sorted_steps < self.steps:
            scores = np.concatenate([self._peaks, *self._unsorted])
            is_high = np.append(False, scores >= 1)[len(self._peaks) :]
            alarms = self._sorted_steps + np.flatnonzero(is_high[1:] & ~is_high[:-1])
            self._alarms = np.append(self._alarms, alarms)[-_MOST_ALARMS:]
            self._peaks = scores
            self._merge_cells()
        self._unsorted.clear()

    def _merge_cells(self) -> None:
        """Peaks beyond the last start are those of single steps."""
        starts = _cell_starts(self.steps, self._alarms)
        cells = starts + (len(self._starts) - self._sorted_steps)
        earlier = starts.searchsorted(self._sorted_steps)
        cells[:earlier] = self._cells_of(starts[:earlier])
        self._starts, self._peaks, self._sorted_steps = starts, np.maximum.reduceat(self._peaks, cells), self.steps

    def _cells_of(self, steps: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.searchsorted(self._starts, steps, "right") - 1

    def __getstate__(self) -> dict[str, Any]:
        self._sort()
        return {"peaks": self._peaks, "widths": np.diff(self._starts, append=self.steps), "alarms": self._alarms}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases kept cells of one width, `stride`."""
        self._peaks = np.array(state["peaks"], np.float32)
        widths = state["widths"] if "widths" in state else np.full(len(self._peaks), state["stride"])
        self._starts = np.cumsum(widths, dtype=np.int64) - widths
        self._alarms = np.array(state.get("alarms", []), np.int64)
        self.steps = self._sorted_steps = int(state.get("steps", widths.sum()))
        self._unsorted: list[NDArray[np.float32]] = []


def _stride(start: int, stop: int) -> int:
    """The narrowest cells of which a range touches no more than a curve has points."""
    stride = 1
    while (stop - 1) // stride - start // stride >= _POINTS:
        stride *= 2
    return stride


def _cell_starts(steps: int, alarms: NDArray[np.int64]) -> NDArray[np.int64]:
    stride, reach = _stride(0, steps), min(_REACH, _REACH_IN_ALL // max(1, len(alarms)))
    widths = 2 << np.arange(stride.bit_length() - 1)[:, None, None]
    cells = np.append(alarms, steps - 1)[:, None] // widths + np.arange(-reach, reach + 1)
    middles = (cells * widths + widths // 2).ravel()
    starts = np.sort(np.append(np.arange(0, steps, stride), middles[(middles > 0) & (middles < steps)]), kind="stable")
    return np.asarray(starts[np.diff(starts, prepend=-1) > 0])

"""The steps that a context keeps: its latest ones, and snippets drawn evenly from all its earlier life."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats
from scd.evidence.log import STEP
from scd.saving.snapshot import kept

_SNIPPET = 16  # steps. Longer ones show more of how a step depends on the last, and cover less of a life
_MOST_PIECES = 32


@kept
class Keeping(NamedTuple):
    """About how many steps of each sort a sample holds."""

    latest: int
    earlier: int = 0
    youth: float = 0.0
    """The chance of an earlier step falls as this power of the context's age: an agent explores most at first."""


@kept
class Sample:
    def __init__(self, keeping: Keeping, width: int) -> None:
        self._keeping = keeping
        self._earlier = np.zeros((0, width))
        self._share = np.inf
        """The lot below which an earlier step is kept."""
        self._born: float | None = None
        self._latest: list[Floats] = []
        self._held = 0

    def __len__(self) -> int:
        return len(self._earlier) + self._held

    @property
    def nbytes(self) -> int:
        return 8 * self._earlier.shape[1] * len(self)

    def rows(self) -> Floats:
        return np.concatenate(self.pieces())

    def last(self) -> Floats | None:
        return self._latest[-1][-1] if self._latest else None

    def pieces(self) -> list[Floats]:
        return [self._earlier, *self._latest]

    def count_from(self, step: int) -> int:
        pieces = (piece for piece in self.pieces() if len(piece) and piece[-1, STEP] >= step)
        return sum(len(piece) - int(piece[:, STEP].searchsorted(step)) for piece in pieces)

    def extend(self, rows: Floats) -> None:
        """Add later steps."""
        self._latest.append(rows.copy())
        self._held += len(rows)
        if len(self._latest) > _MOST_PIECES:
            self._latest = [np.concatenate(self._latest)]
        # In whole portions, so that what is held does not depend on how the steps were handed over.
        portion = self._keeping.latest // 2
        if (excess := self._held - self._keeping.latest) > portion:
            self._age((excess - 1) // portion * portion)

    def cut(self, step: int) -> None:
        """Drop the steps from `step` on."""
        while self._latest and self._latest[-1][0, STEP] >= step:
            self._held -= len(self._latest.pop())
        if not self._latest:
            self._earlier = self._earlier[self._earlier[:, STEP] < step]
        elif self._latest[-1][-1, STEP] >= step:
            size = int(self._latest[-1][:, STEP].searchsorted(step))
            self._held -= len(self._latest[-1]) - size
            self._latest[-1] = self._latest[-1][:size]

    def merge(self, other: "Sample") -> None:
        rows = np.concatenate([self.rows(), other.rows()])
        self._earlier, self._latest, self._held = rows[:0], [], 0
        if len(rows):
            self.extend(rows[rows[:, STEP].argsort()])

    def _age(self, count: int) -> None:
        aged = []
        self._held -= count
        while count:
            piece = self._latest.pop(0)
            aged.append(piece[:count])
            if len(piece) > count:
                self._latest.insert(0, piece[count:])
            count -= len(aged[-1])
        if wanted := self._keeping.earlier:
            rows = np.concatenate([self._earlier, *aged])
            lots = rows[:, STEP] // _SNIPPET * 0.6180339887498949 % 1  # by the golden ratio, so any share is even
            self._born = rows[0, STEP] if self._born is None else self._born
            lots *= (1 + np.abs(rows[:, STEP] - self._born) / wanted) ** self._keeping.youth
            if len(lots) > wanted:
                self._share = min(self._share, float(np.partition(lots, wanted)[wanted]))
            self._earlier = rows[lots < self._share]

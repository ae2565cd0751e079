"""The times of the steps that the log holds. A stream that is sent none pays nothing for them."""

import numpy as np

from scd.arrays import Floats
from scd.evidence.log import Log
from scd.saving.snapshot import kept
from scd.steps.times import iso_text


@kept
class Clock:
    def __init__(self) -> None:
        self._first = 0
        self._moments = np.zeros((0, 2))

    @property
    def nbytes(self) -> int:
        return self._moments.nbytes

    def ahead(self, log: Log) -> Floats:
        """Room for the seconds and zones of the steps that the log takes next."""
        if self._first + len(self._moments) != log.end:
            held = self._moments[log.first - self._first :]
            self._first, self._moments = log.first, np.full((log.end - log.first, 2), np.nan)
            self._moments[: len(held)] = held[: len(self._moments)]
        return self._moments[log.now - self._first :]

    def text_at(self, step: int) -> str | None:
        is_held = 0 <= step - self._first < len(self._moments)
        return iso_text(*self._moments[step - self._first].tolist()) if is_held else None

"""Alarms come from the SLWE change score alone. The verdicts are those of the table model."""

from collections.abc import Mapping, Sequence

import numpy as np

from scd.arrays import Floats
from scd.errors import InvalidInput
from scd.evidence.log import SCORE
from scd.evidence.record import Record
from scd.jit import direct
from scd.models.base import Past
from scd.models.slwe.score import POWERS, codes_of, converged, follow
from scd.models.tables import SequenceModel
from scd.models.tables.challengers import ONE_CELL
from scd.settings import Settings
from scd.steps.encoding import Encoder

WARM_UP = 500
_UNREACHABLE = 10**300


class SlweModel(SequenceModel):
    signals = SequenceModel.signals._replace(rivals=(ONE_CELL,))
    """The score takes the place of the scan. Like a rival's, its alarm stands only if the table bears it out."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        if (layout := encoder.layout).kind != "discrete" or layout.is_transitions:
            form = "transitions" if layout.is_transitions else "a continuous series"
            cause = f'"slwe" takes one symbol a step, not {form}; send actions alone, or use "evidence"'
            raise InvalidInput(cause, "method")
        super().__init__(encoder, settings)
        self._unheard = Record(self.signals, _UNREACHABLE)
        """Takes the table's own signals."""
        self._tracks, self._cells = converged(np.zeros(0, np.int64))
        self._is_warm = False

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        super().activate(context, others, past)
        self._is_warm = False

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        wanted, past = super().study(context, pasts, until), pasts[self.active]
        if context == self.active and not self._is_warm and past.steps >= WARM_UP:
            # The estimators start at the context's frequencies, and measure their distance over its steps.
            rows = past.sample.rows()[-4 * WARM_UP :]
            self._tracks, self._cells = converged(codes_of(rows))
            self._follow(rows, 0, len(rows), self._unheard)
            self._is_warm = True
        self.armed = self._is_warm
        return wanted if self._is_warm else min(wanted, max(1, WARM_UP - past.steps))

    def _follow(self, rows: Floats, start: int, stop: int, record: Record) -> int:
        gains = np.zeros(self.signals.width, np.float32)
        return direct(follow)(self._tracks, self._cells, POWERS, record.banks, gains, ONE_CELL, rows, start, stop)

    def watch(self, rows: Floats, start: int, stop: int, record: Record) -> int:
        stop = self._follow(rows, start, stop, record) if self._is_warm else stop
        scores, taken = rows[start:stop, SCORE].copy(), start
        while taken < stop:
            taken = super().watch(rows, taken, stop, self._unheard)
        rows[start:stop, SCORE] = scores
        return stop

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int:
        """Within the distances' latest rise, the step from which some challenger of the table gains most."""
        start = max(earliest, stop - int(self._tracks["above"].max()) - 16)
        gains = self.predict(rows, start, stop)[::-1, :ONE_CELL].cumsum(axis=0).max(axis=1)
        return stop - 1 - int(gains.argmax())

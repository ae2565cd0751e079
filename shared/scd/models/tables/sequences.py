"""The table model of a sequence of symbols. Its view says what a cell is, and changes as the stream shows more."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from scd.evidence.log import DATA
from scd.models.base import NEVER, Difference, Past, State
from scd.models.tables.arrays import CODE_BITS, CODE_MASK, enlarged
from scd.models.tables.keys import BY_PLACE
from scd.models.tables.model import TableModel
from scd.models.tables.views import best_view
from scd.models.tables.watch import WARM_UP
from scd.settings import Settings
from scd.steps.encoding import Encoder

_TELLING_STEPS = 3  # after the seam
_SURE_STEPS, _SURE_VISITS = 1024, 64  # a view stands once it rests on so many steps, and so many for each symbol


class SequenceModel(TableModel):
    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings, view=1)
        self._look_at = {0: WARM_UP}
        """For each young context, the number of its steps at which the view is next looked at."""

    @property
    def view(self) -> int:
        return int(self.table.head["cell_view"].item())

    @property
    def shortest(self) -> int:  # type: ignore[override]
        return self.view % BY_PLACE + _TELLING_STEPS

    def describe(self, key: int) -> dict[str, Any]:
        if self.view == BY_PLACE:
            return {"step": key}
        codes = (key >> CODE_BITS * age & CODE_MASK for age in (2, 1, 0))
        return {"after": [self.encoder.vocabulary.plain(code - 1) for code in codes if code]}

    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        super().create(context, like, inherited)
        self._look_at[context] = 4 * WARM_UP

    def drop(self, context: int, heir: int | None) -> None:
        super().drop(context, heir)
        self._look_at.pop(context, None)

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        if context not in self._look_at:
            return NEVER
        sample = pasts[context].sample
        if len(sample) < self._look_at[context]:
            return self._look_at[context] - len(sample)
        self.armed, rows = True, sample.rows()
        alphabet = int(rows[:, DATA].max()) + 1
        view = best_view([rows], self.view, alphabet, deeper_only=len(self.slot_of) > 1)
        if view != self.view and len(self.slot_of) > 1:
            # All contexts share the view, and one that holds a missed change favours a deeper one by that alone.
            samples = (past.sample.rows() for past in pasts.values())
            view = best_view(samples, self.view, len(self.encoder.vocabulary), deeper_only=True)
        if view != self.view:
            self._refill(view, pasts)
        if len(rows) >= min(self.keeping.latest, max(_SURE_STEPS, _SURE_VISITS * alphabet)):
            del self._look_at[context]
            return NEVER
        self._look_at[context] = 2 * len(rows)
        return len(rows)

    def take_over(self, pasts: Mapping[int, Past]) -> None:
        """Learn contexts that another model has served so far."""
        rows = pasts[self.active].sample.rows()
        self._refill(best_view([rows], self.view, int(rows[:, DATA].max()) + 1, deeper_only=False), pasts)
        self.armed = True

    @contextmanager
    def adopting(self, counts: State, pasts: Mapping[int, Past]) -> Iterator[None]:
        if "view" in counts:  # which the counts depend on
            self._look_at.clear()
            self.armed = True
        with super().adopting(counts, pasts):
            yield

    def _refill(self, view: int, pasts: Mapping[int, Past]) -> None:
        """Start a table under another view, and teach each context its sample."""
        self._start_table(view, len(self.table.slots))
        for context, past in pasts.items():
            past.record.begin_again(self.signals)
            if len(rows := past.sample.rows()):
                room = 1 << int(self.table.head["pairs"].item() + len(rows)).bit_length()
                if room > len(self.table.cells):
                    self.table = enlarged(self.table, room, max(room, len(self.table.pairs)), len(self.table.slots))
                self.learn(context, rows, 0, len(rows))
        self._point_at_active()

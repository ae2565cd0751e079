"""What the models for symbols and for discrete transitions have in common: everything but what a cell is."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from scd.arrays import Floats, Singles
from scd.evidence.log import STEP
from scd.evidence.record import Record, Signals
from scd.evidence.samples import Keeping
from scd.jit import direct
from scd.jit.lanes import LANES
from scd.limits import MAX_CONTEXTS
from scd.models.base import NEVER, Difference, Evidence, Model, Parts, Past, Replay, State
from scd.models.tables import contexts, keys, watch
from scd.models.tables.arrays import CELL, PAIR, REPEATS, RIVALS, Table, empty_table, enlarged, raw
from scd.models.tables.challengers import ONE_CELL, RIVAL, SLOW, WEIGHTS
from scd.models.tables.counts import exported, set_counts, with_pairs, without_least_seen
from scd.settings import Settings
from scd.steps.encoding import Encoder
from scd.verdicts import Region

MOST_PAIRS = 1 << 22
_MOST_TALLIES = 4 * MOST_PAIRS  # pairs times slots: three contexts at least, beside the replays' scratch
_VISITS_TO_SETTLE = 30
_VISITS_TO_STALE = 10
_CHANGED_MARGIN = 2.0  # nats beyond log(cells), from which a cell is in the region
_DOUBTED = 1.0  # nats, from which a cell is not inherited
_VISITS_DISCOUNT = 1.2  # changed cells must have had well over half the visits to make a change more than partial
_WHOLLY_CHANGED = 0.75  # the share beyond which a region says nothing
_INHERITED_INFORMATION = 300.0  # on each share of copies: about a hundred steps' worth
_SHARES = np.array([[0.05], [0.2], [0.4], [0.8], [0.999]])


class TableModel(Model):
    signals = Signals(bets=WEIGHTS, scans=1, typical=SLOW)
    notes = keys.NOTES
    memory = 1 << 14
    keeping = Keeping(latest=8192)
    inherits = relearns = True
    most_changed_cells: float = math.inf
    """So many cells are half of any context."""

    def __init__(self, encoder: Encoder, settings: Settings, view: int) -> None:
        super().__init__(encoder, settings)
        self.slot_of = {0: 1}
        self._rivals: dict[int, list[int | None]] = {0: [None] * RIVALS}
        """For each context, those that its record has been betting on."""
        self._start_table(view, slots=2)

    def _start_table(self, view: int, slots: int) -> None:
        self.table: Table = empty_table(64, 256, slots, rewards="rewards" in self.encoder.places)
        self.table.head["cell_view"], self.table.head["rivals"] = view, -1
        self.table.head["tolls"] = 1
        for slot in range(slots):
            direct(contexts.refresh_all)(self.table, slot)

    @abstractmethod
    def describe(self, key: int) -> dict[str, Any]:
        """A cell as an entry of a region."""

    @property
    def most_contexts(self) -> int:  # type: ignore[override]
        return min(MAX_CONTEXTS, _MOST_TALLIES // len(self.table.pairs) - 1)

    @property
    def settle(self) -> int:  # type: ignore[override]
        return _VISITS_TO_SETTLE * max(4, self.table.head["cells"].item())

    def watch(self, rows: Floats, start: int, stop: int, record: Record) -> int:
        while (taken := direct(watch.watch)(self.table, record.banks, rows, start, stop)) == start:
            self._make_room()
        return taken

    def _make_room(self) -> None:
        table = self.table
        used_cells, used_pairs = table.head[["cells", "pairs"]].item()
        cells = len(table.cells) * (1 + (used_cells + 2 > len(table.cells)))
        pairs = max(cells, len(table.pairs) * (1 + (used_pairs + 2 > len(table.pairs))))
        if pairs <= min(MOST_PAIRS, _MOST_TALLIES // len(table.slots)):
            self.table = enlarged(table, cells, pairs, len(table.slots))
        else:
            self.table = without_least_seen(table)

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        direct(contexts.unlearn)(self.table, self.slot_of[self.active], rows, start, stop, False)
        return self._replay(self.active, rows, start, stop, is_own=True).signals

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int | None:
        if signal != ONE_CELL:
            return None
        cell = self.table.cells[self.table.head["loudest_cell"].item()]
        return int(cell["low_at"][cell["evidence"].argmax()] - rows[0, STEP])

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        return self._replay(context, rows, start, stop, is_own=False)

    def _replay(self, context: int, rows: Floats, start: int, stop: int, *, is_own: bool) -> Replay:
        steps, most_cells = stop - start, min(stop - start, len(self.table.cells))
        signals, fits = np.zeros((steps, LANES), np.float32), np.empty(steps)
        cells, mixtures = np.empty(most_cells, np.int64), np.zeros((most_cells, watch.NATS + 1))
        slot = self.slot_of[context]
        most_pairs = min(steps, len(self.table.pairs))
        aside = watch.Aside(np.empty(most_cells, CELL), np.empty(most_pairs, PAIR), np.empty(most_pairs, np.int64))
        found = direct(watch.replay)(self.table, slot, rows, start, is_own, signals, fits, cells, mixtures, aside)
        return Replay(
            signals, fits, Parts(cells[:found], mixtures[:found, watch.NATS]), mixtures[:found, : watch.LEARNERS]
        )

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        assert evidence.replay.parts
        cells, nats = evidence.replay.parts.numbers, evidence.by_part
        bar = min(max(nats.max(initial=0), _DOUBTED), math.log(len(cells) + 1) + _CHANGED_MARGIN)
        changed, visits = np.sort(cells[nats >= bar]), self.table.rows["total"][self.slot_of[context]]
        tempered = np.abs(nats).sum() / (np.abs(evidence.replay.parts.nats).sum() + 1e-9)
        share = max(
            _likeliest_share(nats[:, None] + np.log(watch.LEARNERS * evidence.replay.details) * tempered),
            0.5 * len(changed) / self.most_changed_cells,
            visits[changed].sum() / (_VISITS_DISCOUNT * visits.sum() + 1),
        )
        changed_keys = self.table.cells["key"][changed].tolist() if share <= _WHOLLY_CHANGED else []
        doubted = self.table.cells["key"][cells[nats > _DOUBTED]].tolist()
        return Difference(share, list(map(self.describe, changed_keys)), tuple(changed_keys), tuple(doubted))

    def stale(self, region: Region, latest: Floats) -> Region:
        cells, view = self.table.head[["cells", "cell_view"]].item()
        direct(keys.cell_keys)(view, latest, visited := np.empty(len(latest), np.int64))
        lately = [self.describe(key) for key in np.unique(visited[-_VISITS_TO_STALE * cells :]).tolist() if key >= 0]
        return [entry for entry in region if entry not in lately]

    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        table, slot = self.table, min(set(range(1, len(self.slot_of) + 2)) - set(self.slot_of.values()))
        if slot == len(table.slots):
            table = enlarged(table, len(table.cells), len(table.pairs), min(2 * slot, self.most_contexts + 1))
        self.table, self.slot_of[context] = table, slot
        # One that starts again keeps its record, and so its rivals.
        self._rivals = {stored: self._rivals.get(stored, [None] * RIVALS) for stored in self.slot_of}
        for array in (table.slots, table.rows, table.tallies):
            raw(array)[slot] = raw(array)[self.slot_of[like] if inherited else 0]
        if inherited:
            redrawn = np.isin(table.pairs["key"], inherited.doubted)
            direct(contexts.add_counts)(table, slot, -table.tallies["count"][slot] * redrawn)
            table.tallies["born"][slot] = -1.0 * (table.tallies["count"][self.slot_of[like]] > 0)
        made, table.rows["inherited"][slot] = table.slots[slot], table.rows["total"][slot]
        made["next_step"], made["inherited"] = -1, made["age"]
        made["symbols"] = 0  # a few changed cells can shift every symbol's share
        _pass_on_habits(table.slots[self.slot_of[like]], made, _INHERITED_INFORMATION)

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        direct(contexts.learn)(self.table, self.slot_of[context], rows, start, stop)

    def unlearn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        direct(contexts.unlearn)(self.table, self.slot_of[context], rows, start, stop, True)

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        self.armed = self.armed or until >= 0.75 * watch.WARM_UP
        return NEVER if self.armed else watch.WARM_UP - until

    def drop(self, context: int, heir: int | None) -> None:
        table, slot = self.table, self.slot_of.pop(context)
        if heir is not None:
            dropped, merged = table.slots[slot], table.slots[self.slot_of[heir]]
            self._rivals[heir] = [None] * RIVALS
            if dropped["age"] > merged["age"]:
                _pass_on_habits(dropped, merged, math.inf)
            for name in ("novel", "exposure", "symbols"):
                merged[name] += dropped[name]
            direct(contexts.refresh_all)(table, self.slot_of[heir])
            direct(contexts.add_counts)(table, self.slot_of[heir], table.tallies["count"][slot].copy())

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        """Each rival keeps its lane, and so its record."""
        super().activate(context, others, past)
        wanted, rivals = others[:RIVALS], self._rivals.get(context, [None] * RIVALS)
        self._rivals[context] = rivals = [rival if rival in wanted else None for rival in rivals]
        for rival in wanted:
            if rival not in rivals:
                rivals[lane := rivals.index(None)] = rival
                past.record.forget(RIVAL + lane)
        self._point_at_active()

    def shelve(self, context: int) -> None:
        """What a context only took over from its base is a guess. On a return, it must not count against it."""
        table, slot = self.table, self.slot_of[context]
        if (rows := table.rows[slot])["inherited"].any():
            guessed = table.tallies["count"][slot] * (rows["total"] <= rows["inherited"])[table.pairs["cell"]]
            direct(contexts.add_counts)(table, slot, -guessed)
            table.slots[slot]["inherited"] -= guessed.sum()
            rows["inherited"] = 0

    def _point_at_active(self) -> None:
        head = self.table.head[0]
        head["active"], head["epoch"], head["loudest"] = self.slot_of[self.active], head["epochs"] + 1, 0
        head["recent"], head["epochs"] = 0, head["epoch"]
        head["rivals"] = [self.slot_of.get(rival, -1) for rival in self._rivals[self.active]]  # type: ignore[arg-type]

    def counts(self) -> State:
        return exported(self.table, self.slot_of)

    @contextmanager
    def adopting(self, counts: State, pasts: Mapping[int, Past]) -> Iterator[None]:
        self._point_at_active()
        if "view" not in counts:
            yield
            return
        self.table = with_pairs(self.table, counts)
        yield
        for context in pasts.keys() & counts["contexts"]:
            set_counts(self.table, self.slot_of[context], counts["counts"][counts["contexts"].index(context)])

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.table)


def _pass_on_habits(elder: Any, heir: Any, most_information: float) -> None:
    """A stream that copied itself, or got stuck, will do so again."""
    worth = 1 / np.maximum(elder["information"] / most_information, 1)
    heir["information"], heir["copied"] = worth * elder["information"], worth * elder["copied"]
    heir["habits"][REPEATS:] = elder["habits"][REPEATS:]
    heir["stuck_runs"], heir["stuck_steps"] = elder["stuck_runs"], elder["stuck_steps"]


def _likeliest_share(nats: Floats) -> float:
    """The mean of the posterior share of changed cells, given each cell's evidence, and that one at least changed."""
    fits = np.logaddexp(np.log1p(-_SHARES), np.log(_SHARES) + nats.T[:, None]).sum(axis=2)
    fits -= np.log1p(-((1 - _SHARES[:, 0]) ** max(1, len(nats))))
    posterior = np.exp(fits - fits.max()).sum(axis=0)
    return float(posterior @ _SHARES[:, 0] / posterior.sum())

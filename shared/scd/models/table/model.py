"""What the models for symbols and for discrete transitions have in common: everything but what a cell is."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.jit import direct
from scd.layout import Layout
from scd.limits import MAX_CONTEXTS
from scd.models.base import NEVER, Floats, Model, Rules, State, Weighing
from scd.models.table import challengers, contexts, echoes, watch, weigh
from scd.models.table.arrays import MEMORY, SCRATCH, Records, Table, empty_table, filled_parts, table_of
from scd.settings import Settings
from scd.verdicts import Region
from scd.vocabulary import Codes, Vocabulary

_MOST_PAIRS = 1 << 22
_MOST_COUNTS = 5 * _MOST_PAIRS  # pairs times slots: three contexts at least, beside the scratch and provisional ones
_DISMISSED = 0.02  # the share of the alarm level that an alarm which did not stand keeps
_PROVISIONAL = -1  # a context that lasts for one call
_BURSTY = 1.3
_VISITS_TO_SETTLE = 30
_VISITS_TO_STALE = 10


class Rows(NamedTuple):
    codes: Codes
    rewards: Floats
    flags: NDArray[np.uint8]


class Gains(NamedTuple):
    """From the latest weighing: what each of its cells gains by being redrawn, for each context."""

    cells: weigh.Integers
    by_context: Floats
    contexts: list[int]


class TableModel(Model):
    armed = False  # not a property, which would be a tenth of a single step's time
    most_changed_cells: float = math.inf
    """A change of more cells than this is a new context."""

    def __init__(self, layout: Layout, settings: Settings, view: int) -> None:
        self.vocabulary = Vocabulary()
        self.slot_of = {0: 1}
        self.rewards = "rewards" in layout.columns
        self.log_patience = math.log(settings.false_alarm_every)
        self._gains = Gains(np.zeros(0, np.int64), np.zeros((0, 0)), [])
        self._start_table(view, slots=4)

    def _start_table(self, view: int, slots: int) -> None:
        self._use(empty_table(64, 256, slots, rewards=self.rewards))
        self.head["cell_view"], self.head["log_patience"] = view, self.log_patience
        direct(echoes.measure)(self.table)
        self.head["review_at"], self.head["growing"], self.head["echo_level"] = NEVER, True, math.inf
        direct(contexts.reset_scratch)(self.table)
        for slot in self.slot_of.values():
            direct(contexts.inherit)(self.table, slot, SCRATCH)
        self.activate(next(iter(self.slot_of)), afresh=True)

    def _use(self, table: Table) -> None:
        self.table, self.head = table, table.head[0]
        self._table_bytes = sum(array.nbytes for array in table)
        self._steps = table.head["steps"].data
        self._set_rules()

    def _set_rules(self) -> None:
        self._ruled_cells = int(self.head["cells"])
        self.rules = Rules(
            memory=MEMORY - 1,
            settle=_VISITS_TO_SETTLE * max(4, self._ruled_cells),
            contexts=min(MAX_CONTEXTS, _MOST_COUNTS // len(self.table.pairs) - 2),
            additive=True,
            patience=3,
            certain=9.0,
            review_growth=2.0,
            return_growth=3.0,
        )

    @property
    def steps(self) -> int:
        return int(self._steps[0])

    @abstractmethod
    def describe(self, key: int) -> dict[str, Any]:
        """A cell as an entry of a region."""

    def watch(self, rows: Rows, start: int, stop: int, scores: Floats) -> int:
        while True:
            taken = direct(watch.watch)(self.table, *rows, start, stop, scores)
            self._arm_if_warm()
            if taken > start and (taken == stop or scores[taken - 1] >= 1):
                return taken
            self._care()
            start = taken

    def _arm_if_warm(self) -> None:
        self.armed = self.steps >= watch.WARM_UP

    def _watch_step(self, *arguments: Any) -> float:
        """Compiles the kernel, and puts its entry point in this method's place."""
        score = watch.watch_step(*arguments)
        self._watch_step = direct(watch.watch_step)  # type: ignore[method-assign]
        return score

    def _care(self) -> None:
        """Make room in a full table, if its limits allow. Past them, steps with new outcomes are passed over."""
        table = self.table
        cells, pairs, slots = len(table.cells), len(table.pairs), len(table.slots)
        cells *= 1 + (self.head["cells"] == cells)
        pairs = max(cells, pairs * (1 + (self.head["pairs"] == pairs)))
        if pairs > min(_MOST_PAIRS, _MOST_COUNTS // slots):
            cells = pairs = len(table.pairs)
        if (cells, pairs) == (len(table.cells), len(table.pairs)):
            self.head["growing"] = False
        else:
            self._resize(int(cells), int(pairs), slots)

    def _resize(self, cells: int, pairs: int, slots: int) -> None:
        self._use(table_of(filled_parts(self.table), cells, pairs, slots, rewards=self.rewards))

    def place(self, earliest: int) -> int:
        steps = self.steps
        start = max(earliest, steps - 4 * (steps - int(self.head["suspect_from"])) - 32)
        cells, work = np.empty(steps - start, np.int64), np.zeros((3, steps - start + len(self.table.slots)))
        return direct(weigh.place)(self.table, start, cells, work)

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        if self.head["cells"] != self._ruled_cells:
            self._set_rules()
        count, most_cells = len(contexts), min(stop - start, len(self.table.cells))
        owners = np.array([self.slot_of[context] for context in contexts])
        cells, work = np.empty(most_cells, np.int64), np.zeros((weigh.PRIORS + 1 + count, most_cells))
        totals = np.zeros((4, count + weigh.PRIORS))
        found, new = direct(weigh.weigh)(self.table, start, stop, owners, cells, work, totals)
        self._gains = Gains(cells[:found], work[-count:, :found], list(contexts))
        return Weighing(totals[0, :count], totals[1, :count], new)

    def region(self, start: int, stop: int, base: int) -> Region | None:
        gains = self._gains_over(base)
        tested = np.count_nonzero(gains > -np.inf)
        changed = self._gains.cells[gains >= min(gains.max(), math.log(tested) + 2)]
        experience = self.table.rows["total"][: self.head["cells"], self.slot_of[base]]
        if (
            len(changed) > min(self.most_changed_cells, max(2, tested / 2))
            or experience[changed].sum() > 0.6 * experience.sum()
        ):
            return None
        return [self.describe(key) for key in self.table.cells["key"][np.sort(changed)].tolist()]

    def disagreement(self, start: int, split: int, stop: int) -> float:
        stored = list(self.slot_of)
        self.create(_PROVISIONAL, start, split, None)
        known, partial, new = self.weigh(split, stop, [_PROVISIONAL, *stored])
        self.drop(_PROVISIONAL)
        return float(max(*known[1:], partial[0], new) - known[0])

    def stale(self, region: Region) -> Region:
        cells = self.table.cells[: self.head["cells"]]
        lately = cells["last_step"] >= self.steps - _VISITS_TO_STALE * len(cells)
        keys = [self.key_of(entry) for entry in region]
        visited = set(cells["key"][lately & np.isin(cells["key"], keys)].tolist())
        return [entry for entry, key in zip(region, keys, strict=True) if key not in visited]

    @abstractmethod
    def key_of(self, entry: dict[str, Any]) -> int:
        """The inverse of `describe`; -1 if there is no such cell."""

    def _gains_over(self, base: int) -> Floats:
        gains: Floats = self._gains.by_context[self._gains.contexts.index(base)]
        return gains

    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        slot = min(set(range(1, len(self.slot_of) + 2)) - set(self.slot_of.values()))
        if slot == len(self.table.slots):
            self._resize(len(self.table.cells), len(self.table.pairs), min(2 * slot, self.rules.contexts + 2))
        self.slot_of[context] = slot
        if self.head["temper"] > _BURSTY:
            base = None  # its other cells may differ too, by less than bursts hide
        if base is not None:
            self.table.cells["mark"][self._gains.cells[self._gains_over(base) > 1]] = 1
        direct(contexts.inherit)(self.table, slot, SCRATCH if base is None else self.slot_of[base])
        self.learn(context, start, stop)

    def learn(self, context: int, start: int, stop: int) -> None:
        direct(contexts.learn)(self.table, self.slot_of[context], start, stop)

    def unlearn(self, context: int, start: int, stop: int) -> None:
        direct(contexts.unlearn)(self.table, self.slot_of[context], start, stop)

    def drop(self, context: int) -> None:
        self.table.slots["stored"][self.slot_of.pop(context)] = False

    def activate(self, context: int, *, afresh: bool) -> None:
        direct(challengers.activate)(self.table, self.slot_of[context], afresh, _DISMISSED)

    @property
    def nbytes(self) -> int:
        return self._table_bytes + 150 * len(self.vocabulary)

    def state(self) -> State:
        parts = {name: _as_bytes(part) for name, part in filled_parts(self.table).items()}
        room = [len(self.table.cells), len(self.table.pairs), len(self.table.slots)]
        return {"table": parts, "room": room, "symbols": self.vocabulary.symbols, "slots": list(self.slot_of.items())}

    def restore(self, state: State) -> None:
        self.vocabulary, self.slot_of = Vocabulary(state["symbols"]), dict(state["slots"])
        parts = {name: part.view(getattr(self.table, name).dtype) for name, part in state["table"].items()}
        self._use(table_of(parts, *state["room"], rewards=self.rewards))
        self._arm_if_warm()


def _as_bytes(records: Records) -> NDArray[np.uint8]:
    return records.view(np.uint8)

"""The table model of a sequence of symbols. Its view says what a cell is, and changes as the stream shows more."""

from typing import Any

import numpy as np

from scd.jit import direct
from scd.layout import Layout
from scd.models.base import NEVER, State
from scd.models.table import challengers, watch
from scd.models.table.arrays import CODE_BITS, CODE_MASK, MEMORY, NOBODY, PLACE, STEP, Records
from scd.models.table.model import Rows, TableModel
from scd.models.table.views import best_view
from scd.settings import Settings
from scd.steps import PROBING, Batch, flags_of

_NO_REWARDS = np.zeros(0)
_FIRST_ECHO_LEVEL = 1e5
_SAMPLE = 4096


class SequenceModel(TableModel):
    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__(layout, settings, view=1)
        self.head["review_at"], self.head["echo_level"] = watch.WARM_UP, _FIRST_ECHO_LEVEL
        self._of_states = layout.columns == ("states",)
        self._run_start = 0
        self._samples: dict[int, tuple[int, Records]] = {}
        """For each context that was left: a first step and the steps from it, to fill a table under another view."""

    def encode(self, batch: Batch) -> Rows:
        return Rows(self.vocabulary.encode(batch.data())[0][None], _NO_REWARDS, batch.flags.copy())

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        try:
            code = self.vocabulary.codes[state if self._of_states else action]
        except (KeyError, TypeError):
            return None
        flags = flags_of(terminated, truncated, probing) if terminated or truncated or probing else 0
        score = self._watch_step(self.table, 0, code, 0, 0.0, flags)
        if not self.armed:
            self._arm_if_warm()
        return score if score >= 0.0 else None

    def describe(self, key: int) -> dict[str, Any]:
        if self.head["cell_view"] == PLACE:
            return {"step": key}
        codes = (key >> CODE_BITS * age & CODE_MASK for age in (2, 1, 0))
        return {"after": [self.vocabulary.plain(code - 1) for code in codes if code]}

    def key_of(self, entry: dict[str, Any]) -> int:
        if ("step" in entry) != (self.head["cell_view"] == PLACE):
            return -1
        codes = enumerate(self.vocabulary.code_of(symbol) + 1 for symbol in reversed(entry.get("after", [])))
        return int(entry.get("step", sum(code << CODE_BITS * age for age, code in codes)))

    def _care(self) -> None:
        head, steps = self.head, self.steps
        echoing = head["echo"] > head["echo_level"]
        if not echoing and steps < head["review_at"]:
            super()._care()
            return
        start = max(self._run_start, steps - MEMORY)
        alphabet = int(self.table.ring["symbol"][:steps].max()) + 1
        review_at, echo_level = int(head["review_at"]), float(head["echo_level"])
        if echoing:
            # Its evidence took about this long to gather. Earlier steps would hide a dependency that is new.
            starts = [start, max(start, steps - 512)]
            echo_level = min(echo_level**2, 1e99)
        else:
            starts = [start]
            review_at = 2 * steps if steps < min(MEMORY, max(1024, 64 * alphabet)) else NEVER
        for start in starts:
            view = best_view(self.table, start, alphabet, deeper_only=len(self.slot_of) > 1 or echoing)
            if view != head["cell_view"]:
                self._refill(view)
                echo_level = _FIRST_ECHO_LEVEL
                break
        self.head["review_at"], self.head["echo_level"], self.head["echo"] = review_at, echo_level, 0

    def _refill(self, view: int) -> None:
        """Start a table under another view, and give each context the steps of it that are still at hand."""
        steps, active = self.steps, int(self.head["active"])
        oldest = max(0, steps - MEMORY)
        recent = self._recall(oldest, steps)
        self._start_table(view, len(self.table.slots))
        for context, (first, sample) in self._samples.items():
            if first < oldest:
                self._replay(sample[: oldest - first], self.slot_of[context])
        self.head["steps"] = oldest
        for run in np.split(recent, np.flatnonzero(np.diff(recent["owner"])) + 1):
            self._replay(run, int(run["owner"][0]))
        direct(challengers.activate)(self.table, active, False, 1.0)

    def _replay(self, run: Records, slot: int) -> None:
        """An alarm on the way is held back, to sound at the next step."""
        stored = slot in self.slot_of.values()
        active = slot if stored else int(self.head["active"])
        direct(challengers.activate)(self.table, active, True, 1.0)
        rows = Rows(run["symbol"].copy()[None], _NO_REWARDS, run["flags"] | np.uint8(0 if stored else PROBING))
        scores, taken, held_from = np.empty(len(run)), 0, 0
        while taken < len(run):
            taken = super().watch(rows, taken, len(run), scores)
            if scores[taken - 1] >= 1:
                held_from = held_from or self.head["suspect_from"] + 1
                direct(challengers.activate)(self.table, active, False, 1e-3)
        self.head["held_from"] = held_from

    def _recall(self, start: int, stop: int) -> Records:
        return self.table.ring.view(f"V{STEP.itemsize}").take(np.arange(start, stop), mode="wrap").view(STEP)

    def learn(self, context: int, start: int, stop: int) -> None:
        super().learn(context, start, stop)
        left = self._active_context()
        if left != context and start > self._run_start:
            first = max(self._run_start, start - _SAMPLE, self.steps - MEMORY)
            if left is not None and start - first > len(self._samples.get(left, (0, ()))[1]):
                self._samples[left] = first, self._recall(first, start)
            self._run_start = start

    def _active_context(self) -> int | None:
        active = self.head["active"]
        return next((context for context, slot in self.slot_of.items() if slot == active), None)

    def drop(self, context: int) -> None:
        owners = self.table.ring["owner"]
        owners[owners == self.slot_of[context]] = NOBODY
        self._samples.pop(context, None)
        super().drop(context)

    def state(self) -> State:
        samples = {
            str(context): {"first": first, "steps": run.view(np.uint8)}
            for context, (first, run) in self._samples.items()
        }
        return super().state() | {"run_start": self._run_start, "samples": samples}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._run_start = state["run_start"]
        self._samples = {
            int(context): (run["first"], run["steps"].view(STEP)) for context, run in state["samples"].items()
        }

"""The table model of a world's response: the cell is (state, action), the outcome (next state, reward, terminated)."""

from typing import Any

import numpy as np

from scd.layout import Layout
from scd.limits import MAX_MAGNITUDE
from scd.models.table.arrays import CODE_BITS, CODE_MASK, TRANSITIONS
from scd.models.table.model import Rows, TableModel
from scd.settings import Settings
from scd.steps import Batch, flags_of

_REWARD_TYPES = {float, int, np.float64, np.float32, np.int64}


class TransitionModel(TableModel):
    # Unrelated maps agree in most cells, so a small share of changed cells is not enough to make a change partial.
    most_changed_cells = 12

    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__(layout, settings, TRANSITIONS)

    def encode(self, batch: Batch) -> Rows:
        data = batch.data()
        codes = self.vocabulary.encode({name: data[name] for name in ("actions", "states", "next_states")})
        return Rows(np.stack(codes), np.array(data.get("rewards", ()), np.float64), batch.flags.copy())

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        if reward is not None and not (type(reward) in _REWARD_TYPES and abs(float(reward)) <= MAX_MAGNITUDE):
            return None
        codes = self.vocabulary.codes
        try:
            step = codes[state], codes[action], codes[next_state]
        except (KeyError, TypeError):
            return None
        flags = flags_of(terminated, truncated, probing) if terminated or truncated or probing else 0
        score = self._watch_step(self.table, *step, reward or 0.0, flags)
        if not self.armed:
            self._arm_if_warm()
        return score if score >= 0.0 else None

    def describe(self, key: int) -> dict[str, Any]:
        return {"state": self.vocabulary.plain(key >> CODE_BITS), "action": self.vocabulary.plain(key & CODE_MASK)}

    def key_of(self, entry: dict[str, Any]) -> int:
        return self.vocabulary.code_of(entry["state"]) << CODE_BITS | self.vocabulary.code_of(entry["action"])

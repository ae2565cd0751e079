"""The table model of a world's response: the cell is (state, action), the outcome (next state, reward, terminated)."""

from typing import Any

from scd.models.tables.arrays import CODE_BITS, CODE_MASK
from scd.models.tables.keys import TRANSITIONS
from scd.models.tables.model import TableModel
from scd.settings import Settings
from scd.steps.encoding import Encoder


class TransitionModel(TableModel):
    # Unrelated maps agree in most cells, so a small share of changed cells is not enough to make a change partial.
    most_changed_cells = 12

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings, TRANSITIONS)

    def describe(self, key: int) -> dict[str, Any]:
        plain = self.encoder.vocabulary.plain
        return {"state": plain(key >> CODE_BITS), "action": plain(key & CODE_MASK)}

"""Contexts as tables of p(outcome | cell), for symbols and for discrete transitions. See docs/method.md."""

from scd.models.table.sequences import SequenceModel
from scd.models.table.transitions import TransitionModel

__all__ = ["SequenceModel", "TransitionModel"]

"""Contexts as tables of p(outcome | cell), for symbols and for discrete transitions. See docs/method.md."""

from scd.models.tables.sequences import SequenceModel
from scd.models.tables.transitions import TransitionModel

__all__ = ["SequenceModel", "TransitionModel"]

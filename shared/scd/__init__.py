"""Change detection that says whether a change was seen before, and what part changed."""

from typing import TYPE_CHECKING

from scd.errors import InvalidInput, LimitExceeded, ScdError
from scd.settings import Settings
from scd.verdicts import ContextInfo, Event, Report, ScoreCurve, Verdict

if TYPE_CHECKING:
    from scd.detector import Detector

__all__ = [
    "ContextInfo",
    "Detector",
    "Event",
    "InvalidInput",
    "LimitExceeded",
    "Report",
    "ScdError",
    "ScoreCurve",
    "Settings",
    "Verdict",
]


def __getattr__(name: str) -> object:
    # The detector loads NumPy, which the command line's help does without.
    if name == "Detector":
        from scd.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Reports in the forms that Gymnasium's checker and wrappers take as entries of `info`."""

from typing import Any

import numpy as np
from gymnasium.wrappers.array_conversion import array_conversion

from scd import Event, Report, Verdict


class StepReport(Report):
    """Equal to any report with the same context and events.

    `check_env` takes one step twice and wants equal `info`s, while the stream's length and score move on.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and (self.context, self.events) == (other.context, other.events)


def step_report(report: Report, events: list[Event]) -> StepReport:
    verdict = events[-1].verdict if events else Verdict.NO_CHANGE
    return StepReport(verdict, report.context, report.steps, report.score, report.armed, report.candidates, events)


class SharedReport(np.ndarray[Any, Any]):
    """One report, as an array that holds it for each copy of the environment, as a vector's `info` must."""

    def __getattr__(self, name: str) -> Any:
        if not hasattr(Report, name):
            raise AttributeError(f"a report has no attribute {name!r}")
        return getattr(self[0], name)

    def __bool__(self) -> bool:
        return bool(self[0])


def vector_info(report: Report, copies: int) -> dict[str, Any]:
    """The report's entries in a vector's `info`: the array, and the mask of the copies that have a value in it."""
    return {"scd": np.full(copies, report, object).view(SharedReport), "_scd": np.ones(copies, bool)}


@array_conversion.register(Report)
@array_conversion.register(SharedReport)
def _unconverted(report: Any, *_: Any, **__: Any) -> Any:
    """`NumpyToTorch` and its kin refuse any entry of `info` whose type they have not been told of."""
    return report

"""A stream's settings."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from scd.errors import InvalidInput
from scd.saving.snapshot import kept

Kind = Literal["discrete", "continuous"]
Method = Literal["evidence", "slwe"]

FALSE_ALARM_RANGE = (10, 10**12)


@kept
@dataclass(frozen=True, kw_only=True)
class Settings:
    """A stream's settings, which `Detector` and `Client.stream` take as keyword arguments.

    Examples:
        >>> from scd import Detector
        >>> Detector(false_alarm_every=10**6).settings
        Settings(kind=None, false_alarm_every=1000000, method='evidence', learner=None)
    """

    kind: Kind | None = None
    """Left out, the first step decides."""
    false_alarm_every: int = 100_000
    """The least mean number of steps between false alarms."""
    method: Method = "evidence"
    learner: bool | None = None
    """Whether actions that come alone are those of a learning agent. Left out, its episodes decide."""

    def __post_init__(self) -> None:
        if self.kind is not None:
            _require_choice("kind", self.kind, get_args(Kind))
        _require_choice("method", self.method, get_args(Method))
        if getattr(self.learner, "shape", None) == ():  # a NumPy scalar
            object.__setattr__(self, "learner", self.learner.item())  # type: ignore[union-attr]
        if not isinstance(self.learner, bool | None):
            raise InvalidInput(f"must be true or false, not {self.learner!r}", "learner")
        low, high = FALSE_ALARM_RANGE
        steps: object = self.false_alarm_every
        if not (isinstance(steps, Real) and low <= self.false_alarm_every <= high and steps % 1 == 0):
            raise InvalidInput(f"must be a whole number from {low} to {high:,}, not {steps!r}", "false_alarm_every")
        object.__setattr__(self, "false_alarm_every", int(self.false_alarm_every))


def _require_choice(field: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InvalidInput(f"must be {' or '.join(map(repr, choices))}, not {value!r}", field)

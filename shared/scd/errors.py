"""Errors that users can act on. The server sends the same messages that Python raises."""


class ScdError(Exception):
    """A failure whose message is all that a user needs."""


class InvalidInput(ScdError, ValueError):
    """Input that was refused whole. `field` and `index` say where the `cause` lies.

    Examples:
        >>> from scd import Detector
        >>> try:
        ...     Detector().update_many([0, 1], states=[0, 1], next_states=[1, 0], rewards=[0, float("nan")])
        ... except InvalidInput as error:
        ...     print(error.field, error.index, error.cause)
        rewards 1 must be finite, not nan
    """

    def __init__(self, cause: str, field: str | None = None, index: int | None = None) -> None:
        super().__init__(cause, field, index)
        self.cause, self.field, self.index = cause, field, index

    def __str__(self) -> str:
        if self.field is None:
            return self.cause
        return f"{self.field}: {self.cause}" if self.index is None else f"{self.field}[{self.index}]: {self.cause}"


class LimitExceeded(InvalidInput):
    """Input past one of the limits in `scd.limits`."""

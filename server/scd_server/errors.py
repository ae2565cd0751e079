"""Why the service refused a request that was sound in itself."""

from scd.errors import InvalidInput, ScdError


class UnknownStream(InvalidInput):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no stream {name!r}", "name")


class SettingsConflict(InvalidInput):
    """The stream exists, with other settings."""


class OffsetConflict(InvalidInput):
    """A batch that neither continues the stream nor repeats one that it took."""

    def __init__(self, cause: str, expected: int) -> None:
        super().__init__(f"{cause}; the expected offset is {expected}", "offset")
        self.expected = expected


class Unavailable(ScdError):
    """The database failed. A write may or may not have reached it."""

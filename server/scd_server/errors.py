"""Why the service did not carry out a request that was sound in itself."""

from scd.errors import InvalidInput, ScdError


class UnknownStream(InvalidInput):
    def __init__(self, name: str, stream_id: int | None = None) -> None:
        if stream_id is None:
            super().__init__(f"there is no stream {name!r}", "name")
        else:
            super().__init__(f"stream {name!r} with id {stream_id} was deleted, or is in another database", "stream_id")


class SettingsConflict(InvalidInput):
    """The stream exists, with other settings."""


class OffsetConflict(InvalidInput):
    """A batch that neither continues the stream nor repeats one that it took."""

    def __init__(self, cause: str, expected: int) -> None:
        super().__init__(f"{cause}; the expected offset is {expected}", "offset")
        self.expected = expected


class Unavailable(ScdError):
    """The database failed. A write may or may not have reached it."""


class Busy(ScdError):
    """Other requests hold the memory that this one needs."""


class Abandoned(ScdError):
    """The sender has hung up."""

"""The tables as they stand after the last migration."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text

REVISIONS = ("0001", "0002", "0003")
"""Every migration, oldest first. Listed here so that a start with nothing to migrate need not load Alembic."""
VERSION_TABLE = "scd_version"

metadata = MetaData()


def _stream_id() -> Column[int]:
    return Column("stream_id", BigInteger, ForeignKey("streams.id", ondelete="CASCADE"), primary_key=True)


streams = Table(
    "streams",
    metadata,
    # Random, so that it also tells a stream from its namesake in another database.
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    # Null once the stream is deleted, while its batches are being cleared away.
    Column("name", Text().with_variant(Text(collation="C"), "postgresql"), unique=True),
    Column("steps", BigInteger, nullable=False),
    Column("events", BigInteger, nullable=False),
    Column("trimmed", BigInteger, nullable=False),
    # JSON: the settings, the layout and the latest report, so that describing a stream needs no detector.
    Column("summary", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    # Until this time, only the server that wrote it may append.
    Column("reserved_until", Double, nullable=False, server_default="0"),
    # When the latest event that tells of a change was stored, or 0.
    Column("last_change_at", Double, nullable=False, server_default="0"),
    sqlite_autoincrement=True,
)

batches = Table(
    "batches",
    metadata,
    _stream_id(),
    Column("start", BigInteger, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("reply", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    _stream_id(),
    Column("id", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    # Among the events of all streams.
    Column("position", BigInteger, nullable=False),
    Index("events_by_position", "position", unique=True),
)

feed = Table("feed", metadata, Column("last", BigInteger, nullable=False))
"""One row, with the last position given to an event."""


def _detector_table(name: str) -> Table:
    steps = Column("steps", BigInteger, nullable=False)
    return Table(name, metadata, _stream_id(), steps, Column("data", LargeBinary, nullable=False))


snapshots = _detector_table("snapshots")
"""A cache that shortens replays. Any row may be deleted."""
bases = _detector_table("bases")
"""The detector at the step where a stream was trimmed. It stands in for the trimmed batches."""

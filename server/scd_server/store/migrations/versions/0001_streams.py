"""Streams, with their batches, events, snapshots and bases."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "streams",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("name", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), unique=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("steps", "events", "trimmed")),
        sa.Column("summary", sa.LargeBinary, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "updated_at")),
        sqlite_autoincrement=True,
    )
    _create_child("batches", sa.Column("start", sa.BigInteger, primary_key=True), "digest", "reply", "data")
    _create_child("events", sa.Column("id", sa.BigInteger, primary_key=True), "data")
    for table in ("snapshots", "bases"):
        _create_child(table, sa.Column("steps", sa.BigInteger, nullable=False), "data")


def _create_child(table: str, position: sa.Column[int], *blobs: str) -> None:
    op.create_table(
        table,
        sa.Column("stream_id", sa.BigInteger, sa.ForeignKey("streams.id", ondelete="CASCADE"), primary_key=True),
        position,
        *(sa.Column(name, sa.LargeBinary, nullable=False) for name in blobs),
    )

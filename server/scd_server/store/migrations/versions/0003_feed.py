"""Puts the events of all streams in one order, and notes when each stream last changed."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("streams", sa.Column("last_change_at", sa.Double, nullable=False, server_default="0"))
    op.add_column("events", sa.Column("position", sa.BigInteger))
    # Earlier schemas kept no order between streams, so the events go stream by stream, the quietest first.
    connection, last = op.get_bind(), 0
    number = sa.text("UPDATE events SET position = id + :last WHERE stream_id = :stream_id")
    for stream_id in connection.scalars(sa.text("SELECT id FROM streams WHERE events > 0 ORDER BY updated_at")).all():
        last += connection.execute(number, {"last": last, "stream_id": stream_id}).rowcount
    # An earlier version that is still running must fail to add an event, rather than add one that the feed lacks.
    with op.batch_alter_table("events") as events:
        events.alter_column("position", nullable=False)
    op.create_index("events_by_position", "events", ["position"], unique=True)
    op.bulk_insert(op.create_table("feed", sa.Column("last", sa.BigInteger, nullable=False)), [{"last": last}])

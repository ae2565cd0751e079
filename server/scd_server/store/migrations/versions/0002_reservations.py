"""Lets a server reserve a stream that others contest."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("streams", sa.Column("reserved_until", sa.Double, nullable=False, server_default="0"))

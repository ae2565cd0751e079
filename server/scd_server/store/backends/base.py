"""What the store asks of a kind of database."""

from abc import ABC, abstractmethod
from typing import Any

from sqlalchemy import Connection, Engine, Table
from sqlalchemy.dialects import postgresql, sqlite

LOCK_WAIT_SECONDS = 15
# Transactions are begun by hand, as each backend needs its own BEGIN.
ENGINE_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_size": 8, "max_overflow": 0}


class Backend(ABC):
    engine: Engine
    label: str
    """Names the database in messages. It holds no password."""
    begin_read: str

    @abstractmethod
    def begin_write(self, driver: Any) -> None:
        """Begin a transaction whose commit is durable, on a connection of sqlite3 or psycopg."""

    @abstractmethod
    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that takes ON CONFLICT."""

    def prepare(self, connection: Connection) -> None:  # noqa: B027
        """Make the lasting settings that a server wants, once the database is known to be ours."""

    def lock_schema(self, connection: Connection) -> None:  # noqa: B027
        """Keep other servers from migrating until this write transaction ends."""

    def check_present(self) -> None:  # noqa: B027
        """Raise if commits, though they succeed, would not be found after a restart."""

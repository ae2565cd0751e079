"""All that differs between SQLite and PostgreSQL."""

import os
import sqlite3
import time
from abc import ABC, abstractmethod
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, Table, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.pool import QueuePool

from scd.errors import ScdError
from scd_server.errors import Unavailable

LOCK_WAIT_SECONDS = 15
# Transactions are begun by hand, as each backend needs its own BEGIN.
_ENGINE_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_size": 8, "max_overflow": 0}


class Backend(ABC):
    engine: Engine
    label: str
    """Names the database in messages. It holds no password."""
    begin_write: str
    begin_read: str

    @abstractmethod
    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that takes ON CONFLICT."""

    def prepare(self, connection: Connection) -> None:  # noqa: B027
        """Make lasting settings, once the database is known to be ours."""

    def lock_schema(self, connection: Connection) -> None:  # noqa: B027
        """Keep other servers from migrating until this write transaction ends."""

    def continue_ids(self, connection: Connection) -> None:  # noqa: B027
        """Have new streams numbered after those that were copied in."""

    def check_present(self) -> None:  # noqa: B027
        """Raise if commits, though they succeed, would not be found after a restart."""


class Sqlite(Backend):
    begin_write = "BEGIN IMMEDIATE"
    begin_read = "BEGIN"

    def __init__(self, path: Path, create: bool) -> None:
        self._path = path
        self.label = str(self._path)
        try:
            if create and not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(0o600)
            self._file = self._path.stat()
        except OSError as error:
            raise ScdError(f"cannot open the database {self.label}: {error.strerror}") from None
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, paramstyle="named", **_ENGINE_OPTIONS
        )

    def _connect(self) -> sqlite3.Connection:
        self.check_present()
        connection = sqlite3.connect(self._path, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)
        for setting in ("synchronous=FULL", "fullfsync=ON", "foreign_keys=ON", f"journal_size_limit={2**26}"):
            connection.execute(f"PRAGMA {setting}")
        return connection

    def insert(self, table: Table) -> sqlite.Insert:
        return sqlite.insert(table)

    def prepare(self, connection: Connection) -> None:
        # This pragma does not wait for a lock, so two servers that start together must take turns by hand.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL").all()
                return
            except OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def check_present(self) -> None:
        try:
            present = os.path.samestat(self._file, self._path.stat())
        except OSError:
            present = False
        if not present:
            raise Unavailable(f"the database {self.label} was removed or replaced")


class Postgres(Backend):
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, address: str) -> None:
        if not find_spec("psycopg"):
            raise ScdError('PostgreSQL needs the postgres extra: pip install ".[postgres]"')
        try:
            # With a second @, the end of the password would be taken for the host, and be logged.
            if address.count("@") > 1:
                raise ValueError
            url = make_url(address).set(drivername="postgresql+psycopg")
        except (ArgumentError, ValueError):
            raise ScdError("the database URL is malformed; percent-encode any @, : or / in its password") from None
        self.label = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        patience = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "15000"}
        self.engine = create_engine(url.set(query=patience | dict(url.query)), pool_pre_ping=True, **_ENGINE_OPTIONS)
        event.listen(self.engine, "connect", self._configure)

    @staticmethod
    def _configure(connection: Any, _: object) -> None:
        connection.execute(
            f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s';"
            "SET idle_in_transaction_session_timeout = '60s';"  # frees the rows held by a server whose host died
            "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        )
        connection.commit()

    def insert(self, table: Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('scd schema'))")

    def continue_ids(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT setval(pg_get_serial_sequence('streams', 'id'), max(id)) FROM streams")


def backend_for(target: str, create: bool) -> Backend:
    path = sqlite_path(target)
    return Postgres(target) if path is None else Sqlite(path, create)


def sqlite_path(target: str) -> Path | None:
    """The file that a path or a sqlite:/// URL names. None for a postgresql:// URL."""
    if target.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        return None
    path = target.removeprefix("sqlite:///")
    if "://" in path or "password=" in path or path in ("", ":memory:"):
        raise ScdError("the database must be a file's path or a postgresql:// URL")
    return Path(path).expanduser().resolve()

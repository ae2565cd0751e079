"""A SQLite file, which several processes may write."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, Table, create_engine
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import OperationalError
from sqlalchemy.pool import QueuePool

from scd.errors import ScdError
from scd_server.errors import Unavailable
from scd_server.store.backends.base import ENGINE_OPTIONS, LOCK_WAIT_SECONDS, Backend

_OLDEST = (3, 24)  # that has ON CONFLICT
_LOG_BYTES = 4 * 2**20
_SETTINGS = (
    "synchronous=FULL",
    "fullfsync=ON",
    "foreign_keys=ON",
    "wal_autocheckpoint=0",
    f"journal_size_limit={_LOG_BYTES}",
)


class Sqlite(Backend):
    begin_read = "BEGIN"

    def __init__(self, path: Path, create: bool, read_only: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise ScdError(f"this Python has SQLite {sqlite3.sqlite_version}; use 3.24 or later, or PostgreSQL")
        self._path, self._log, self.label = path, Path(f"{path}-wal"), str(path)
        try:
            if create and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(0o600)
            self._file = path.stat()
        except OSError as error:
            raise ScdError(f"cannot open the database {self.label}: {error.strerror}") from None
        # Even to read a file in WAL mode, SQLite makes a log beside it, unless it is told that nobody writes.
        frozen = read_only and not os.access(path.parent, os.W_OK) and not self._log.exists()
        self._address = f"{path.as_uri()}?immutable={int(frozen)}"
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, paramstyle="named", **ENGINE_OPTIONS
        )

    def _connect(self) -> sqlite3.Connection:
        self.check_present()
        connection = sqlite3.connect(self._address, uri=True, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)
        for setting in _SETTINGS:
            connection.execute(f"PRAGMA {setting}")
        return connection

    def begin_write(self, driver: sqlite3.Connection) -> None:
        with suppress(FileNotFoundError):
            if self._log.stat().st_size > _LOG_BYTES:
                self._checkpoint(driver)
        driver.execute("BEGIN IMMEDIATE")

    def _checkpoint(self, driver: sqlite3.Connection) -> None:
        """Move the log into the file while holding the write lock, which SQLite's own checkpoints do not.

        Before 3.51.3, a checkpoint that overlaps another connection's commit can lose it: the "WAL-reset bug".
        """
        driver.execute("BEGIN IMMEDIATE")
        with closing(self._connect()) as other:
            other.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        driver.rollback()  # only a transaction begun after the checkpoint starts the log afresh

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

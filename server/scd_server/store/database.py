"""Connections and transactions. Every failure of the database leaves here as `Unavailable`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from sqlalchemy import Connection, inspect
from sqlalchemy.exc import SQLAlchemyError

from scd.errors import ScdError
from scd_server.errors import Unavailable
from scd_server.store.backends import backend_for
from scd_server.store.schema import REVISIONS, VERSION_TABLE, metadata


class Database:
    def __init__(self, target: str, *, migrate: bool = True) -> None:
        """Open a path or URL. With `migrate`, the database is created or brought up to date if need be."""
        self.backend = backend_for(target, create=migrate)
        self._engine = self.backend.engine
        self._failures: tuple[type[Any], ...] = (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error)
        self._writing = threading.Lock()
        self._writer: Connection | None = None
        try:
            self._open(migrate)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._writing:
            self._drop_writer()
            self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees all that was committed before it."""
        self.backend.check_present()
        try:
            with self._engine.connect() as connection:
                yield connection
        except self._failures as error:
            raise self._unavailable(error) from None

    @contextmanager
    def read_at_one_moment(self) -> Iterator[Connection]:
        """A connection that sees no later commit."""
        with self.read() as connection:
            connection.exec_driver_sql(self.backend.begin_read)
            try:
                yield connection
            finally:
                driver_of(connection).rollback()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends. A process runs one at a time."""
        with self._writing:
            try:
                connection = self._begin()
                yield connection
                self.commit(connection)
            except BaseException as error:
                self._roll_back()
                if isinstance(error, self._failures):
                    raise self._unavailable(error) from None
                raise

    def commit(self, connection: Connection) -> None:
        driver_of(connection).commit()
        self.backend.check_present()

    def _begin(self) -> Connection:
        if self._writer is None or not self._begin_on_kept(self._writer):
            self._writer = self._engine.connect()
            driver_of(self._writer).execute(self.backend.begin_write)
        return self._writer

    def _begin_on_kept(self, connection: Connection) -> bool:
        driver = driver_of(connection)
        try:
            driver.execute(self.backend.begin_write)
        except self._failures as error:
            if not self._engine.dialect.is_disconnect(error, driver, None):
                raise
            self._drop_writer()  # PostgreSQL has restarted since the last write
            return False
        return True

    def _roll_back(self) -> None:
        try:
            if self._writer is not None:
                driver_of(self._writer).rollback()
        except self._failures:
            self._drop_writer()

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with suppress(*self._failures):
                writer.invalidate()
                writer.close()

    def _unavailable(self, error: BaseException) -> Unavailable:
        # SQLAlchemy's own message would quote the statement's parameters, which are users' data.
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        return Unavailable(f"the database {self.backend.label} failed: {reason}")

    def _open(self, migrate: bool) -> None:
        with self.read_at_one_moment() as connection:
            current = self._is_current(connection)
        if not (current or migrate):
            raise ScdError(f"{self.backend.label} holds no SCD data of this version; `scd serve` would set it up")
        if migrate:
            with self.read() as connection:
                self.backend.prepare(connection)
        if not current:
            from scd_server.store.migrations import upgrade

            with self.write() as connection:
                self.backend.lock_schema(connection)
                if not self._is_current(connection):
                    upgrade(connection)

    def _is_current(self, connection: Connection) -> bool:
        """Whether the schema is up to date. Raises if the database is not ours to change."""
        tables = set(inspect(connection).get_table_names())
        if VERSION_TABLE not in tables:
            if taken := tables & set(metadata.tables):
                raise ScdError(f"{self.backend.label} has a table {min(taken)!r} that is not SCD's; it is untouched")
            return False
        revision = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
        if revision not in REVISIONS:
            raise ScdError(
                f"{self.backend.label} was written by a newer version of SCD (schema {revision}; this version knows up "
                f"to {REVISIONS[-1]}); it is untouched"
            )
        return bool(revision == REVISIONS[-1])


def driver_of(connection: Connection) -> Any:
    """The sqlite3 or psycopg connection underneath."""
    return connection.connection.dbapi_connection

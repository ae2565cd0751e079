"""Connections and transactions. Every failure of the database leaves here as `Unavailable`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from sqlalchemy import Connection, update
from sqlalchemy.exc import SQLAlchemyError

from scd.errors import InvalidInput, ScdError
from scd_server.errors import Unavailable
from scd_server.store.backends import backend_for
from scd_server.store.schema import feed

_UNTRANSLATABLE, _READ_ONLY = "22P05", "25006"  # PostgreSQL's error codes


class Database:
    def __init__(self, target: str, *, create: bool = False, read_only: bool = False) -> None:
        """Of a path or URL. Its schema is the business of `versions`."""
        self.backend = backend_for(target, create, read_only)
        self._engine = self.backend.engine
        self._failures: tuple[type[Any], ...] = (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error)
        self._writing = threading.Lock()
        self._writer: Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._writing:
            self._disconnect()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection on which each statement sees all that was committed before it."""
        self.backend.check_present()
        try:
            with self._engine.connect() as connection:
                yield connection
        except self._failures as error:
            raise self._explained(error) from None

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
        """A transaction that is on disk when the block ends. A process runs one at a time, so keep it short."""
        with self._writing:
            try:
                connection = self._begin()
                yield connection
                driver_of(connection).commit()
                self.backend.check_present()
            except BaseException as error:
                self._roll_back()
                if not isinstance(error, self._failures):
                    raise
                if _code_of(error) == _READ_ONLY:
                    self._disconnect()  # we have reached a standby, and the address may lead to the primary next time
                raise self._explained(error) from None

    def check_writable(self) -> None:
        """Only a commit that has changed a row meets a full disk."""
        with self.write() as connection:
            for change in (1, -1):
                connection.execute(update(feed).values(last=feed.c.last + change))

    def _begin(self) -> Connection:
        if self._writer is not None:
            driver = driver_of(self._writer)
            try:
                self.backend.begin_write(driver)
                return self._writer
            except self._failures as error:
                if not self._engine.dialect.is_disconnect(error, driver, None):
                    raise
                self._disconnect()  # PostgreSQL has restarted since the last write
        self._writer = self._engine.connect()
        self.backend.begin_write(driver_of(self._writer))
        return self._writer

    def _roll_back(self) -> None:
        try:
            if self._writer is not None:
                driver_of(self._writer).rollback()
        except self._failures:
            self._disconnect()

    def _disconnect(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with suppress(*self._failures):
                writer.invalidate()
                writer.close()
        self._engine.dispose()

    def _explained(self, error: BaseException) -> ScdError:
        if _code_of(error) == _UNTRANSLATABLE:
            return InvalidInput("holds a character that the database's encoding lacks", "name")
        # SQLAlchemy's own message would quote the statement's parameters, which are users' data.
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        return Unavailable(f"the database {self.backend.label} failed: {reason}")


def _code_of(error: BaseException) -> str | None:
    return getattr(getattr(error, "orig", error), "sqlstate", None)


def driver_of(connection: Connection) -> Any:
    """The sqlite3 or psycopg connection underneath."""
    return connection.connection.dbapi_connection

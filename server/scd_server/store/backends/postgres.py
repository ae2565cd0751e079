"""A PostgreSQL database. Nothing is kept in a session, so a pooler may give each transaction another one."""

from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Table, create_engine
from sqlalchemy.dialects import postgresql

from scd.errors import ScdError
from scd_server.store.backends.base import ENGINE_OPTIONS, LOCK_WAIT_SECONDS, Backend

_SHOWN = ("host", "port", "dbname")
_PATIENCE = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 15_000}
_BEGIN_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';"
    "SET LOCAL idle_in_transaction_session_timeout = '60s';"  # frees the rows held by a server whose host died
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
)


class Postgres(Backend):
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, address: str, read_only: bool) -> None:
        given = _parameters(address)
        self.label = " ".join(["postgresql", *(f"{part}={given[part]}" for part in _SHOWN if part in given)])
        primary = {} if read_only else {"target_session_attrs": "read-write"}
        parameters = _PATIENCE | primary | given | {"client_encoding": "utf8", "prepare_threshold": None}
        self.engine = create_engine(
            "postgresql+psycopg://", connect_args=parameters, pool_pre_ping=True, **ENGINE_OPTIONS
        )

    def begin_write(self, driver: Any) -> None:
        driver.execute(_BEGIN_WRITE)

    def insert(self, table: Table) -> postgresql.Insert:
        return postgresql.insert(table)

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('scd schema'))")


def _parameters(address: str) -> dict[str, Any]:
    """As libpq reads a URL."""
    try:
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict
    except ImportError:
        raise ScdError('PostgreSQL needs the postgres extra: pip install ".[postgres]"') from None
    with suppress(ProgrammingError, UnicodeError):  # their messages may quote the password
        given = conninfo_to_dict(f"postgresql://{address.partition('://')[2]}")
        # With a bare @ or /, or no host, the password spills into the parts that are logged.
        spilt = any("@" in str(given.get(part)) for part in _SHOWN) or str(given.get("port", "")).strip("0123456789,")
        if not spilt:
            return given
    raise ScdError("the database URL is malformed; percent-encode any @, / or % in its password")

"""Which schema a database has, and bringing it up to date."""

from sqlalchemy import Connection, inspect

from scd.errors import ScdError
from scd_server.store.database import Database
from scd_server.store.schema import REVISIONS, VERSION_TABLE, metadata


def set_up(database: Database) -> None:
    """Ready a database for a server: create its tables, or migrate them."""
    with database.read_at_one_moment() as connection:
        revision = revision_of(database, connection)
    with database.read() as connection:
        database.backend.prepare(connection)
    if revision != REVISIONS[-1]:
        with database.write() as connection:
            migrate(database, connection, REVISIONS[-1])


def require_current(database: Database) -> None:
    with database.read_at_one_moment() as connection:
        if revision_of(database, connection) != REVISIONS[-1]:
            raise ScdError(f"{database.backend.label} holds no SCD data of this version; `scd serve` would set it up")


def migrate(database: Database, connection: Connection, revision: str) -> None:
    """Inside the caller's write transaction."""
    from scd_server.store.migrations import upgrade

    database.backend.lock_schema(connection)
    if (found := revision_of(database, connection)) and found > revision:
        raise ScdError(f"{database.backend.label} is already set up, with schema {found} where {revision} is wanted")
    upgrade(connection, revision)


def revision_of(database: Database, connection: Connection) -> str | None:
    """None if the database has none of our tables. Raises if it is not ours to change."""
    label, tables = database.backend.label, set(inspect(connection).get_table_names())
    if VERSION_TABLE not in tables:
        if taken := tables & set(metadata.tables):
            raise ScdError(f"{label} has a table {min(taken)!r} that is not SCD's; it is untouched")
        return None
    revision = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if revision not in REVISIONS:
        raise ScdError(
            f"{label} was written by a newer version of SCD (schema {revision}; this version knows up to "
            f"{REVISIONS[-1]}); it is untouched"
        )
    return str(revision)

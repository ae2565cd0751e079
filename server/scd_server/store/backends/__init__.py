"""All that differs between SQLite and PostgreSQL."""

from pathlib import Path

from scd.errors import ScdError
from scd_server.store.backends.base import Backend
from scd_server.store.backends.postgres import Postgres
from scd_server.store.backends.sqlite import Sqlite


def backend_for(target: str, create: bool, read_only: bool) -> Backend:
    path = sqlite_path(target)
    return Postgres(target, read_only) if path is None else Sqlite(path, create, read_only)


def sqlite_path(target: str) -> Path | None:
    """The file that a path or a sqlite:/// URL names. None for a postgresql:// URL."""
    if target.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        return None
    path = target.removeprefix("sqlite:///")
    if "://" in path or "password=" in path or path in ("", ":memory:"):
        raise ScdError("the database must be a file's path or a postgresql:// URL")
    return Path(path).expanduser().resolve()

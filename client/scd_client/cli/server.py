"""The commands that run a server and look after its database."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_DB = "scd.db"
Db = Annotated[str, Option(envvar="SCD_DB", metavar="PATH_OR_URL", help="A SQLite file, or a postgresql:// URL.")]


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def serve(
    host: Annotated[str, Option(envvar="SCD_HOST", help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="SCD_PORT", min=0, max=65535, help="0 takes a free one.")] = 8000,
    db: Db = DEFAULT_DB,
    token: Annotated[str | None, Option(envvar="SCD_TOKEN", help="The token that /v1 wants.")] = None,
    token_file: Annotated[
        Path | None, Option(envvar="SCD_TOKEN_FILE", help="A file that holds the token; made if it is missing.")
    ] = None,
    memory_mb: Annotated[int, Option(envvar="SCD_MEMORY_MB", min=1, help="Memory for streams at rest.")] = 384,
    log_level: Annotated[LogLevel, Option(envvar="SCD_LOG_LEVEL", case_sensitive=False)] = LogLevel.INFO,
) -> None:
    """Run the server."""
    from scd_server.serve import serve

    serve(host, port, db, token, token_file, memory_mb, log_level)


def backup(
    destination: Annotated[str, Argument(help="A new SQLite file, or the URL of an empty PostgreSQL database.")],
    db: Db = DEFAULT_DB,
) -> None:
    """Copy the server's database, while it runs or not."""
    from scd_server.store.backup import back_up

    print(f"Streams copied: {back_up(db, destination):,}")


def trim(
    keep: Annotated[int, Option(min=0, help="How many of each stream's latest steps to keep, at least.")],
    stream: Annotated[list[str] | None, Option(help="Trim only this stream. May be repeated.")] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Drop old steps from the server's database. Events and contexts stay."""
    from scd_server.store.database import Database
    from scd_server.store.records import Store
    from scd_server.store.versions import require_current
    from scd_server.streams.trim import trim_streams

    total = 0
    with Database(db) as database:
        require_current(database)
        for name, dropped in trim_streams(Store(database), stream or [], keep):
            total += dropped
            if dropped:
                print(f"{name!r}: dropped {dropped:,} steps")
    print(f"Steps dropped: {total:,}")


def compile_kernels() -> None:
    """Compile the detector's kernels now, and not on first use."""
    from scd_server.kernels import compile_detectors

    for form in compile_detectors():
        print(f"Ready: {form}", flush=True)

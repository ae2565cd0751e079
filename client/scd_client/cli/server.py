"""The commands that run a server and look after its database."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_DB = "scd.db"
Db = Annotated[str, Option(envvar="SCD_DB", metavar="PATH_OR_URL", help="A SQLite file, or a postgresql:// URL.")]


class LogLevel(StrEnum):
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
    memory_mb: Annotated[int, Option(envvar="SCD_MEMORY_MB", min=1, help="Memory for recently used streams.")] = 512,
    log_level: Annotated[LogLevel, Option(envvar="SCD_LOG_LEVEL", case_sensitive=False)] = LogLevel.INFO,
) -> None:
    """Run the server."""
    from scd_server.serve import serve

    serve(host, port, db, token, token_file, memory_mb, log_level)

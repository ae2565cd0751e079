"""Runs the server until it is told to stop."""

import gc
import logging
import signal
import socket
import sys
from pathlib import Path

import uvicorn
from platformdirs import user_config_path

from scd.errors import ScdError
from scd_server.api.app import create_app
from scd_server.api.gate import is_loopback
from scd_server.compilers import compile_in_helpers
from scd_server.kernels import load_models
from scd_server.store.database import Database
from scd_server.store.versions import set_up
from scd_server.tokens import checked_token, token_in

log = logging.getLogger("scd")

SHUTDOWN_SECONDS = 20


def serve(
    host: str, port: int, db: str, token: str | None, token_file: Path | None, memory_mb: int, log_level: str
) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(log_level.upper())
    token = _token(host, token, token_file)
    listener = bind(host, port)
    database = Database(db, create=True)
    set_up(database)
    config = uvicorn.Config(
        create_app(database, token, memory_mb * 2**20, lambda: server.should_exit),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so that they close first
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    config.load()
    server: uvicorn.Server = uvicorn.Server(config)
    load_models()
    compile_in_helpers()
    # A light request needs the GIL a dozen times, and would wait 5 ms for each behind a heavy one.
    sys.setswitchinterval(0.001)
    gc.freeze()
    gc.set_threshold(10_000)  # a few dozen waiting requests would pass the usual 700 objects again and again
    listener.listen()
    address = f"[{host}]" if ":" in host else host
    log.info("serving http://%s:%d from %s", address, listener.getsockname()[1], database.backend.label)
    # uvicorn raises the signal again once it has shut down, and a stop on request is no failure.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, _exit)
    server.run([listener])


def _exit(*_: object) -> None:
    log.info("stopped")
    sys.exit()


def _token(host: str, token: str | None, file: Path | None) -> str | None:
    if token is not None:
        return checked_token(token, "SCD_TOKEN")
    if file is None and is_loopback(host):
        return None
    file = file or user_config_path("scd") / "token"
    token = token_in(file)
    log.info("/v1 wants the token in %s", file)
    return token


def bind(host: str, port: int) -> socket.socket:
    # asyncio sets TCP_NODELAY only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
    try:
        listener.bind((host, port))
    except OSError as error:
        raise ScdError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener

"""Runs a server in a process of its own, on a free loopback port."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from scd.errors import ScdError

_HOST = "127.0.0.1"
_START_SECONDS, _STOP_SECONDS = 120, 30


def free_port() -> int:
    with socket.create_server((_HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


class ServerProcess:
    """`with ServerProcess() as server:` serves at `server.url`. Without `db`, its data goes when the block ends.

    The caller's own SCD_* variables do not reach the server, so it never touches their database. `env` does.
    """

    def __init__(self, db: str | Path | None = None, env: Mapping[str, str] | None = None) -> None:
        self._folder = TemporaryDirectory(prefix="scd-")
        self._log = Path(self._folder.name, "server.log")
        self.db = str(db or Path(self._folder.name, "scd.db"))
        self.port = free_port()
        self.url = f"http://{_HOST}:{self.port}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SCD_")}
        self.env |= {"SCD_DB": self.db, "SCD_PORT": str(self.port), **(env or {})}

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()

    def start(self) -> Self:
        """Start, or start again on the same port and database, and wait until requests are taken."""
        with self._log.open("ab") as log:
            command = [sys.executable, "-P", "-c", "from scd_client.cli import main; main()", "serve"]
            self.process = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        try:
            while not is_listening(self.port):
                if self.process.poll() is not None or time.monotonic() > deadline:
                    last_line = self.log().strip().rpartition("\n")[2]
                    raise ScdError(f"the server did not start: {last_line}")
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Let requests in flight finish, then end."""
        self.process.terminate()
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

"""A real PostgreSQL server of our own, on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from scd_server.process import free_port
from tests.programs import find

PASSWORD = "a-password-for-no-log"


class Postgres:
    def __init__(self, password=PASSWORD, standby_of=None):
        self.port, self._password, self._primary = free_port(), password, standby_of
        self.url = f"postgresql://scd:{password}@127.0.0.1:{self.port}/postgres"
        self._programs = Path(find("initdb")).resolve().parent
        self._numbers = count()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="scd-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        if self._primary:
            self._run("pg_basebackup", "-D", "data", "-d", self._primary.url, "-R", "--checkpoint=fast", "--no-sync")
        else:
            (self._folder / "password").write_text(self._password)
            self._run("initdb", "-D", "data", "-U", "scd", "-A", "password", "--pwfile=password", "-EUTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += " -c wal_retrieve_retry_interval=50ms"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "-D", "data")

    def new_database(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        name = f"scd{next(self._numbers)}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)

"""Finds the outside programs that some tests need."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from scd_server.process import is_listening


def find(program):
    """Debian keeps nginx and PostgreSQL's server off an ordinary user's PATH."""
    folders = [*os.get_exec_path(), "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    return shutil.which(program, path=os.pathsep.join(map(str, folders)))


def require(program):
    """The program's path. Without it the test is skipped, or fails if SCD_REQUIRE_ALL=1."""
    return find(program) or missing(f"{program} is not installed")


def missing(reason):
    (pytest.fail if os.environ.get("SCD_REQUIRE_ALL") == "1" else pytest.skip)(reason)


@contextmanager
def serving(command, port, **options):
    """Runs a program until the block ends, which begins once it listens."""
    with subprocess.Popen(command, **options) as process:
        try:
            while not is_listening(port):
                assert process.poll() is None, f"{command[0]} did not start"
                time.sleep(0.01)
            yield
        finally:
            process.terminate()


def nginx_command(folder, site):
    """nginx with its default settings, save that its files are in `folder`."""
    scratch = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch} {site} }}")
    return [require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]


def bound_by_permissions(*command):
    """The command, such that read-only files are so even for root."""
    return [require("setpriv"), "--bounding-set=-dac_override", *command] if os.geteuid() == 0 else list(command)

"""Finds the outside programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def find(program):
    """Debian keeps nginx and PostgreSQL's server off an ordinary user's PATH."""
    folders = [*os.get_exec_path(), "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]
    return shutil.which(program, path=os.pathsep.join(map(str, folders)))


def require(program):
    """The program's path. Without it the test is skipped, or fails if SCD_REQUIRE_ALL=1."""
    return find(program) or missing(f"{program} is not installed")


def missing(reason):
    (pytest.fail if os.environ.get("SCD_REQUIRE_ALL") == "1" else pytest.skip)(reason)


def bound_by_permissions(*command):
    """The command, such that read-only files are so even for root."""
    return [require("setpriv"), "--bounding-set=-dac_override", *command] if os.geteuid() == 0 else list(command)

"""The cache of compiled kernels, on a toy package and in fresh processes."""

import os
import subprocess
import sys

import pytest

from tests.programs import bound_by_permissions

SOURCES = {
    "__init__.py": "",
    "numbers.py": "BASE = 2\n",
    "unrelated.py": "",
    "inner/__init__.py": "",
    "inner/scaling.py": (
        "from scd.jit import inlined\nfrom toy import (\n    numbers,\n)\nFACTOR = numbers.BASE + 1\n"
        "@inlined\ndef scaled(x): return FACTOR * x\n"
    ),
    "outer.py": (
        "from scd.jit import lean\nfrom .inner.scaling import scaled\n@lean\ndef answer(x): return scaled(x)\n"
        "def later():\n    import toy.unrelated\n"
    ),
}
CALL = "from toy.outer import answer; print(answer(10), 'loaded' if answer.stats.cache_hits else 'compiled')"


@pytest.fixture
def call(tmp_path):
    """Calls the toy's kernel, which has been compiled once."""
    for name, text in SOURCES.items():
        (tmp_path / "toy" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "toy" / name).write_text(text)

    def call(before="", cache=True):
        env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} if cache else {}
        env |= {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        command = bound_by_permissions(sys.executable, "-B", "-c", before + CALL)
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).strip()

    assert call() == "30 compiled"
    return call


def test_an_edit_recompiles_only_the_kernels_that_import_it(call, tmp_path):
    (tmp_path / "toy/unrelated.py").write_text("import scd.jit\n")
    assert call() == "30 loaded"

    (tmp_path / "toy/numbers.py").write_text("BASE = 3\n")
    assert call() == "40 compiled"


def test_damaged_files_are_replaced(call, tmp_path):
    for file in filter(lambda path: path.is_file(), (tmp_path / "cache").rglob("*")):
        file.write_bytes(file.read_bytes()[:-20])

    assert [call(), call()] == ["30 compiled", "30 loaded"]


def test_no_writable_folder_is_needed(call, tmp_path):
    for path in [tmp_path, *tmp_path.rglob("*")]:
        path.chmod(0o555)
    homeless = "import pwd; pwd.getpwuid = {}.__getitem__; "

    assert [call(homeless), call(homeless, cache=False)] == ["30 loaded", "30 compiled"]

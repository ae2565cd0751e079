"""The manual's examples run as written, and its links lead somewhere."""

import doctest
import json
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

from scd_client.cli import app
from tests.programs import require

ROOT = Path(__file__).parent.parent
NUMBER = r"\d+"  # counts of steps may differ a little between platforms, and context numbers may not
WITH_OUTPUT = ["python", "tables", "memory", "method-continuous", "method-series"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def numbers(text):
    return [int(number) for number in re.findall(NUMBER, text)]


def printed_by(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in WITH_OUTPUT)])
def test_the_python_example_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks(page, "python")[0], {})
    assert capsys.readouterr().out == blocks(page, "text")[0]


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=lambda page: page.stem)
def test_a_tutorial_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    if page.stem == "stable-baselines3":
        pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            exec(block, names)
        elif language == "sh":
            program, *arguments = shlex.split(block)
            assert program == "scd"
            print(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout, end="")
        else:
            printed = capsys.readouterr().out
            assert re.split(NUMBER, printed) == re.split(NUMBER, block)
            for number, shown in zip(numbers(printed), numbers(block), strict=True):
                assert number == pytest.approx(shown, rel=0.05, abs=2 * (shown > 2)), printed
    assert not capsys.readouterr().out


def test_the_readme_example_prints_the_same_with_its_remote_detector(server_url, tmp_path):
    code = blocks("README.md", "python")[0].replace("Detector()  # or ", "").replace("robot-7", "readme-python")
    code = "import scd_client\n" + code.replace("http://127.0.0.1:8000", server_url)
    assert printed_by(code, tmp_path) == blocks("README.md", "text")[0]


def test_the_readme_curl_call_is_answered(server_url):
    require("curl")
    (call,) = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    call = call.replace("curl http://127.0.0.1:8000", f"curl --noproxy 127.0.0.1 {server_url}")
    reply = subprocess.run(["sh", "-c", call.replace("robot-7", "readme-curl")], capture_output=True, check=True)
    assert json.loads(reply.stdout).items() >= {"verdict": "no_change", "steps": 2}.items()


@pytest.mark.parametrize("package", ["scd", "scd_client", "scd_client.gym", "scd_client.sb3"])
def test_public_classes_have_docstrings_whose_examples_hold(package, server_url):
    if package.endswith("sb3"):
        pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
    module, runner = import_module(package), doctest.DocTestRunner()
    for name in module.__all__:
        public = getattr(module, name)
        assert not public.__doc__.startswith(f"{name}("), "that is what a dataclass has in place of one"
        text, names = (
            public.__doc__.replace("http://127.0.0.1:8000", server_url),
            vars(import_module(public.__module__)),
        )
        runner.run(doctest.DocTestParser().get_doctest(text, dict(names), name, None, 0))
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, _, heading in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
    ):
        file = page.parent / (target or page.name)
        assert file.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

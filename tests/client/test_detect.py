"""`scd detect`, as a command."""

import json
import os
import signal
import subprocess
import sys
import uuid

import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from scd import ScdError
from scd_client import Client
from scd_client.cli import app
from scd_client.files import source
from tests.client.streams import cycles, embedded, level_shift, ring_walk

SCD = [sys.executable, "-c", "from scd_client.cli import main; main()"]


def detect(*arguments, stdin=None):
    return CliRunner().invoke(app, ["detect", *map(str, arguments)], stdin, catch_exceptions=False).stdout


def write_csv(path, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 5000)


def test_json_is_the_detectors_report_embedded_or_served(tmp_path, server_url):
    path, expected = write_csv(tmp_path / "walk.csv", ring_walk()), embedded(**ring_walk()).to_dict()
    assert json.loads(detect(path, "--json")) == expected
    assert json.loads(detect("-", "--json", stdin=path.read_bytes())) == expected
    with Client(server_url) as client:
        before = client.streams()
        assert json.loads(detect(path, "--json", "--server", server_url)) == expected
        assert client.streams() == before


def test_the_table_has_labels_and_regions_with_symbols_as_text(tmp_path):
    columns = ring_walk(moves=("left", "[red]\x1b[31m"))
    path = write_csv(tmp_path / "walk.csv", {"time": [f"day {step}" for step in range(2400)], **columns})
    lines, events = detect(path).splitlines(), embedded(**columns).events
    assert len(lines) == len(events) + 3
    for event, line in zip(events, lines[2:], strict=False):
        assert f"{event.changed_at} (day {event.changed_at})" in line
        assert event.verdict in line
    assert r"context 0, except action '[red]\x1b[31m' in state 5" in lines[-2]
    assert lines[-1].endswith(f"changes in 2,400 steps, ending in context {events[-1].context}.")


def test_a_sensor_that_starts_with_whole_numbers(tmp_path):
    values = [0, 1] * 1500 + level_shift().tolist()
    path, expected = write_csv(tmp_path / "level.csv", {"level": values}), embedded(states=values).to_dict()
    assert json.loads(detect(path, "--json")) == expected
    assert json.loads(detect("--json", stdin=path.read_bytes())) == expected


def test_a_named_stream_gets_the_whole_file_or_none(tmp_path, server_url):
    name, path = uuid.uuid4().hex, write_csv(tmp_path / "a.csv", {"step": range(901), "action": [*cycles(), ""]})
    with pytest.raises(ScdError, match="row 902, column action"):
        detect(path, "--server", server_url, "--stream", name)
    detect(write_csv(path, {"action": cycles()}), "--server", server_url, "--stream", name)
    with Client(server_url) as client:
        assert client.stream(name).events() == embedded(actions=cycles()).events


def test_the_plot_shows_a_band_for_each_context(tmp_path):
    detect(write_csv(tmp_path / "$\\nope$.csv", {"action": cycles()}), "--plot", tmp_path / "plot.png")
    image = imread(tmp_path / "plot.png")
    first, second, third = (tuple(image[len(image) // 2, int(image.shape[1] * x)]) for x in (0.25, 0.5, 0.8))
    assert first == third != second


def test_standard_input_is_followed_line_by_line():
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    at = embedded(actions=cycles(symbols="abcd")).events[0].at
    with subprocess.Popen([*SCD, "detect", "-"], **pipes) as process:
        print(*cycles(symbols="abcd")[: at + 1], sep="\n", file=process.stdin, flush=True)
        lines = [process.stdout.readline() for _ in range(3)]
        assert lines[2].split()[2] == str(at)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().startswith(f"1 change in {at + 1} steps")
    assert process.returncode == 0


def test_a_fault_is_one_line(tmp_path):
    path = write_csv(tmp_path / "a.csv", {"level": [0.5, 1.5, "high", 2.5, 0.5]})
    result = subprocess.run([*SCD, "detect", path], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"scd: {path}: row 4, column level: 'high' is not a number\n"

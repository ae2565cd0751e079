"""`scd detect`, as a command."""

import json
import os
import re
import signal
import subprocess
import sys
import uuid

import numpy as np
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from scd import ScdError
from scd_client import Client
from scd_client.cli import app
from scd_client.files import source, words
from tests.client.recorded import minutes, plant, write_csv
from tests.client.streams import cycles, embedded, level_shift, ring_walk

SCD = [sys.executable, "-c", "from scd_client.cli import main; main()"]


def detect(*arguments, stdin=None):
    return CliRunner().invoke(app, ["detect", *map(str, arguments)], stdin, catch_exceptions=False).stdout


def report_of(*arguments, stdin=None):
    """The JSON report, without what only a file has."""
    report = json.loads(detect(*arguments, "--json", stdin=stdin))
    return {name: value for name, value in report.items() if name not in ("watched", "left_out")}


def fleet():
    """Two hosts, of which the second changes."""
    steady, moved = level_shift(channels=2).T
    loads = np.column_stack([steady, moved + 20]).ravel().tolist()
    return {"time": np.repeat(minutes(1200), 2).tolist(), "host": ["web-1", "web-2"] * 1200, "load": loads}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 5000)


def test_json_is_the_detectors_report_embedded_or_served(tmp_path, server_url):
    path, expected = write_csv(tmp_path / "walk.csv", ring_walk()), embedded(**ring_walk()).to_dict()
    assert report_of(path) == expected
    assert report_of("-", stdin=path.read_bytes()) == expected
    with Client(server_url) as client:
        before = client.streams()
        assert report_of(path, "--server", server_url) == expected
        assert client.streams() == before


def test_the_table_has_labels_and_regions_with_symbols_as_text(tmp_path):
    columns = ring_walk(moves=("left", "[red]\x1b[31m"))
    path = write_csv(tmp_path / "walk.csv", {"time": [f"day {step}" for step in range(2400)], **columns})
    lines, events = detect(path).splitlines(), embedded(**columns).events
    assert len(lines) == len(events) + 4
    for event, line in zip(events, lines[3:], strict=False):
        assert f"{event.changed_at} (day {event.changed_at})" in line
        assert event.verdict in line
    assert r"context 0, except action '[red]\x1b[31m' in state 5" in lines[-2]
    assert lines[-1].endswith(f"changes in 2,400 steps, ending in context {events[-1].context}.")


def test_a_table_gives_the_events_of_the_same_columns_in_python(tmp_path, server_url):
    table = plant() | {"status": ["ok", "ok", None, "slow"] * 300}
    table["flow"][::7] = [None] * len(table["flow"][::7])
    times = [f"{time}+05:30" for time in table.pop("time")]
    path, expected = write_csv(tmp_path / "a.csv", {"time": times, **table}), embedded(states=table, times=times)
    assert report_of(path) == report_of(path, "--server", server_url) == expected.to_dict()


def test_it_says_what_changed_and_when_and_what_was_left_out(tmp_path):
    path = write_csv(tmp_path / "plant.csv", {"line": range(1200), **plant(), "state": ["RUNNING"] * 1200})
    watching, left_out, _, event, _ = detect(path).splitlines()
    assert watching == "Watching columns pressure, flow as a sensor series, with times from time."
    assert left_out == "Left out: line (a counter), state (constant)."
    assert "600 (2026-03-02 10:00)" in event
    assert event.endswith("pressure rose from 50 to 55 at 10:00")
    backwards = write_csv(tmp_path / "back.csv", {name: cells[::-1] for name, cells in plant().items()})
    assert detect(backwards).splitlines()[1::2] == ["The newest row comes first, so steps count from the last.", event]
    report = json.loads(detect(path, "--json"))
    assert report["watched"] == {"states": ["pressure", "flow"], "times": ["time"]}
    assert report["left_out"] == {"line": "a counter", "state": "constant"}


def test_effects_go_by_the_steps_after_the_alarm_too(tmp_path, server_url):
    path = write_csv(tmp_path / "a.csv", {"load": [5.5] * 300 + [9.5] * 6 + [8.25, 8.75] * 6, "idle": [0.5, 1.5] * 159})
    assert report_of(path)["events"][0]["effects"][0]["after"] == 9.5
    for options in (), ("--server", server_url):
        assert "(over 18 readings)" in detect(path, *options)


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        ({"kind": "level", "before": 101361.2, "after": 101368.4}, "{x} rose from 101,361 to 101,368"),
        ({"kind": "spread", "before": 0.00213, "after": 0.00101}, "the spread of {x} fell from 0.0021 to 0.001"),
        ({"kind": "shares", "before": 0.02, "after": 0.6, "value": "a"}, "the share of 'a' in {x} rose from 2% to 60%"),
        (
            {"kind": "order", "before": 0, "after": 1, "value": "a", "follows": "b", "readings": 4},
            "the share of 'a' after 'b' in {x} rose from 0% to 100% (over 4 readings)",
        ),
        (
            {"kind": "level", "before": 50, "after": 50, "shift": -15},
            "{x} fell by 15 for the time of day or week, to 50",
        ),
        ({"kind": "colour", "before": None, "after": 1}, "the colour of {x} changed"),
    ],
)
def test_effects_in_words(effect, expected):
    assert words.effect_words({"output": "{x}", **effect}, {}) == expected


def test_a_date_that_reads_two_ways_is_shown_as_written(tmp_path):
    path = write_csv(tmp_path / "a.csv", plant() | {"time": [f"02/03/2026 {time[11:]}" for time in minutes(1200)]})
    result = CliRunner().invoke(app, ["detect", str(path)])
    assert "600 (02/03/2026 10:00:00)" in result.output
    assert "give --day-first or --month-first" in result.output
    assert report_of(path)["events"][0]["changed_time"] is None
    assert report_of(path, "--day-first")["events"][0]["changed_time"] == "2026-03-02T10:00:00"


def test_by_gives_a_report_and_a_stream_for_each_value(tmp_path, server_url):
    path, name = write_csv(tmp_path / "fleet.csv", fleet()), uuid.uuid4().hex
    expected = embedded(states={"load": fleet()["load"][1::2]}, times=minutes(1200))
    groups = report_of(path, "--by", "host", "--server", server_url, "--stream", name)["groups"]
    assert [report["events"] for report in groups.values()] == [[], expected.to_dict()["events"]]
    with Client(server_url) as client:
        assert client.stream(f"{name}/web-2").events() == expected.events
    for text in detect(path, "--by", "host"), detect("--by", "host", stdin=path.read_bytes()):
        assert "web-1: No change in 1,200 steps." in text
        assert "web-2: 1 change in 1,200 steps" in text


def test_fail_on_change_has_a_status_of_its_own(tmp_path):
    def status(*options):
        return CliRunner().invoke(app, ["detect", str(write_csv(tmp_path / "a.csv", plant())), *options]).exit_code

    assert (status(), status("--fail-on-change"), status("--fail-on-change", "--states", "flow")) == (0, 3, 0)


def test_the_plot_names_times_and_the_channels_that_changed(tmp_path):
    table = {name.replace("pressure", "$\\p$"): cells for name, cells in plant().items()}
    detect(write_csv(tmp_path / "a.csv", table), "--plot", tmp_path / "plot.svg")
    texts = re.findall("<!-- (.*) -->", (tmp_path / "plot.svg").read_text())
    assert {"$\\p$", "10:00", "context 1"} <= set(texts)
    assert "flow" not in texts


def test_standard_input_watches_columns_that_come_alive_late(tmp_path):
    table = {"flow": plant()["flow"], "state": ["RUN"] * 900 + ["STOP"] * 300, "code": [None] * 1100 + ["E1"] * 100}
    assert report_of(stdin=write_csv(tmp_path / "a.csv", table).read_bytes()) == embedded(states=table).to_dict()


def test_a_sensor_that_starts_with_whole_numbers(tmp_path):
    values = [0, 1] * 1500 + level_shift().tolist()
    path, expected = write_csv(tmp_path / "level.csv", {"level": values}), embedded(states={"level": values}).to_dict()
    assert report_of(path) == expected
    assert report_of(stdin=path.read_bytes()) == expected
    assert "read again" in detect(stdin=path.read_bytes()).splitlines()[1]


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

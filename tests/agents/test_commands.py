import csv
import re
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from typer.testing import CliRunner

from scd import ScdError
from scd_client import Client
from scd_client.cli import app
from scd_server.process import free_port
from tests.programs import serving

SMALL = ["experiment", "pendulum", "--seeds", "3:5", "--scenario", "flip", "--episodes", "3", "--check-every", "500"]
TABLES = ("episodes.csv", "events.csv", "summary.csv")


def scd(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def python(*arguments):
    return subprocess.run([sys.executable, "-c", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def tables(folder, *options):
    scd(*SMALL, "--agents", "quality_trace,verdicts", "--out", folder, *options)
    return [(folder / name).read_text() for name in TABLES]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    tables(folder, "--jobs", 1)
    return folder


@pytest.fixture
def expected(folder):
    return [(folder / name).read_text() for name in TABLES]


def test_an_experiment_writes_its_tables_in_running_order_and_its_plots(folder, expected):
    episodes, events, summary = (list(csv.DictReader(text.splitlines())) for text in expected)
    assert ",".join(episodes[0]) == "scenario,agent,seed,episode,segment,context,steps,reward,success"
    assert [(row["agent"], row["seed"], row["episode"], row["segment"], row["context"]) for row in episodes] == [
        (agent, seed, str(episode), str(episode // 3), str(episode // 3 % 2))
        for agent in ("quality_trace", "verdicts")
        for seed in "34"
        for episode in range(18)
    ]
    assert {"new_context", "known_context"} <= {row["verdict"] for row in events if row["agent"] == "verdicts"}
    assert all(float(row["ci95"]) > 0 for row in summary if row["measure"] == "reward")
    assert len(list(folder.glob("flip-*.png"))) == 3


def test_processes_and_a_server_give_the_same_results(expected, tmp_path, server_url):
    assert tables(tmp_path, "--jobs", 2, "--server", server_url) == expected


def test_a_dask_cluster_gives_the_same_results(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        assert tables(tmp_path, "--cluster", cluster.scheduler_address) == expected
        assert cluster.scheduler.n_tasks == 4


def test_a_dask_scheduler_without_scd_is_one_line(tmp_path):
    pytest.importorskip("distributed")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "scd" not in entry.name:
            (tmp_path / entry.name).symlink_to(entry)
    port = free_port()
    scheduler = ["-m", "distributed.cli.dask_scheduler", "--host=127.0.0.1", f"--port={port}", "--no-dashboard"]
    with (
        serving([sys.executable, "-S", *scheduler, "--dashboard-address=127.0.0.1:0"], port, cwd=tmp_path, env={}),
        pytest.raises(ScdError, match=f"^SCD is not installed at tcp://127.0.0.1:{port};"),
    ):
        tables(tmp_path / "out", "--cluster", f"tcp://127.0.0.1:{port}")


def test_an_agent_runs_on_a_fresh_stream(server_url):
    output = scd("agent", "pendulum", "--server", server_url, "--episodes", 10, "--check-every", 500)
    assert "rightly: 5 of 5" in output
    with Client(server_url) as client:
        assert len(client.stream(re.search(r"pendulum-\w+", output)[0]).contexts()) == 2


def test_the_grid_agent_can_ask_slwe():
    assert "sending actions" in scd("agent", "grid", "--method", "slwe", "--episodes", 5)


def test_an_unreachable_server_is_one_line():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ScdError, match=url):
            scd("agent", "pendulum", "--server", url)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["experiment", "[bold]"], r"not '\[bold\]'"),
        ([*SMALL, "--seeds", "5:5"], "FIRST:STOP"),
        ([*SMALL, "--seeds", "-1:2"], "FIRST:STOP"),
        ([*SMALL, "--scenario", "flop"], "'flop' is not one of flip, weak"),
        ([*SMALL, "--agents", "oracle,seer"], "'seer' is not one of single"),
        ([*SMALL, "--learner", "hrl"], "'learner' is not one of episodes"),
        ([*SMALL, "--option", "episodes=many"], "episodes: .*integer.*'many'"),
        (["experiment", "accuracy", "--agents", "timer", "--option", "episodes=0"], "episodes: must be at least 1"),
        ([*SMALL, "--option", "episodes"], "NAME=VALUE"),
        ([*SMALL, "--out", __file__], "exists"),
        ([*SMALL, "--cluster", "tcp://127.0.0.1:port"], "Dask"),
        (["agent", "maze"], "'maze' is not one of grid"),
        (["agent", "pendulum", "--send", "actions"], "transitions only"),
        (["agent", "ball", "--method", "slwe"], "--method: .*transitions only"),
        (["agent", "grid", "--method", "slwe", "--send", "transitions"], "actions alone"),
    ],
)
def test_a_bad_request_names_its_cause(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ScdError, match=message):
        scd(*arguments)


def test_the_demo_gets_all_four_verdicts_rightly(tmp_path):
    output = python("from scd_client.cli import main; main()", "demo", "--out", tmp_path)
    grid, actions, pendulum = output.split("Saved")[:3]
    for verdict, truth in [
        ("no_change", "unchanged"),
        ("new_context", "new"),
        ("known_context", "back"),
        ("partial_change", "A in part"),
    ]:
        assert re.search(f"{verdict} .* {truth}", grid)
    assert re.search(r"rightly: [7-9] of 9", actions)
    assert "rightly: 9 of 9. False alarms: 0" in grid
    assert "rightly: 5 of 5" in pendulum
    assert sorted(path.name for path in tmp_path.iterdir()) == ["actions.png", "grid.png", "pendulum.png"]

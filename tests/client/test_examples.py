"""Every program in examples/ runs, and finds what it sets out to."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED = {
    "event_log.py": [r"step 20\d\d: (new_context|partial_change)", r"step 40\d\d: known_context, now context 0"],
    "pendulum_gravity.py": [r"step 30\d\d: (new_context|partial_change)", r"step 60\d\d: known_context, now context 0"],
    "own_learner.py": [r"(lake A: context 0, [12]?\d of 150.*\nlake B: context 1, [12]?\d of 150.*\n){2}"],
    "sb3_context_memory.py": [
        r"step 8\d{3}: (new_context|partial_change) 1",
        r"step 28\d{3}: known_context 0",
        r"context 0 balances for \d{3} steps, and for \d\d? with",
        r"context 1 balances for \d\d? steps, and for \d{3} with",
    ],
    "alerts.py": [r"ALERT boiler-\w+ since 2026-03-02T08:16:\d\d\. Pressure: level from (49|50)\S* to 5[45]"],
    "async_sensors.py": [r"pump 1: \w+ since step (9|10)\d\d", r"pump 2: \w+ since step (19|20)\d\d"],
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_example(path, server_url, monkeypatch, capsys):
    if path.name.startswith("sb3"):
        pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")
    monkeypatch.setattr(sys, "argv", [str(path), server_url])
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    for pattern in EXPECTED[path.name]:
        assert re.search(pattern, printed), printed

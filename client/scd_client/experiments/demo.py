"""Three agents against one server, each drawn beside a twin that hears no verdicts."""

import multiprocessing
import signal
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from scd_client.experiments import load, plots
from scd_client.experiments.base import Detectors
from scd_client.experiments.console import compile_notice, narrate, say
from scd_client.experiments.pendulum import reward_a_step
from scd_client.experiments.runner import plan, play

SEED = 0


class Part(NamedTuple):
    name: str
    title: str
    experiment: str
    scenario: str
    agent: str
    baseline: str
    options: dict[str, Any]
    check_every: int | None = None
    value: Callable[[dict[str, float]], float] = itemgetter("steps")
    label: str = "steps to the goal"
    scale: str = "log"


PARTS = (
    Part("grid", "A grid agent that sends its transitions", "rooms", "walls", "verdicts", "union", {"episodes": 20}),
    Part(
        "actions",
        "A hierarchical agent that sends its actions alone",
        "rooms",
        "walls",
        "verdicts_actions",
        "union",
        {"episodes": 30, "learner": "hrl"},
    ),
    Part(
        "pendulum",
        "A pendulum whose wind turns",
        "pendulum",
        "flip",
        "verdicts",
        "tracking",
        {"episodes": 30},
        check_every=100,
        value=reward_a_step,
        label="mean reward a step",
        scale="linear",
    ),
)


def show(server: str, folder: Path) -> None:
    helper = multiprocessing.get_context("spawn").Process(target=_compile_ahead)
    try:
        with compile_notice(helper.start):
            for part in PARTS:
                _show_part(part, server, folder / f"{part.name}.png")
    finally:
        if helper.is_alive():
            helper.terminate()


def _compile_ahead() -> None:
    """On a first run, fill the kernel cache for the later parts on another core, while the first part compiles."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for part in reversed(PARTS[1:]):
        experiment = load(part.experiment)
        (trial,) = plan(experiment, [SEED], [part.scenario], [part.agent], part.check_every, part.options)
        play(experiment, trial)


def _show_part(part: Part, server: str, path: Path) -> None:
    say(f"\n{part.title}", "bold underline")
    experiment = load(part.experiment)
    twin, trial = plan(experiment, [SEED], [part.scenario], [part.baseline, part.agent], part.check_every, part.options)
    with Detectors(server, part.name) as detectors:
        run = narrate(experiment.agent(trial, detectors), SEED)
    (axes,) = plots.panels()
    plots.curves(axes, {"without verdicts": [play(experiment, twin)], "with verdicts": [run]}, part.value, part.label)
    axes.set_yscale(part.scale)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.1)
    axes.set_title(part.title, loc="left", pad=18)
    plots.mark_verdicts(axes, run)
    plots.save(axes, path)
    say(f"Saved {path}")

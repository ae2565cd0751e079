"""Three agents against one server, each drawn beside a twin that hears no verdicts."""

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
    Part(
        "grid", "A grid agent that sends its transitions", "rooms", "walls", "verdicts", "repairing", {"episodes": 20}
    ),
    Part(
        "actions",
        "A hierarchical agent that sends its actions alone",
        "rooms",
        "walls",
        "verdicts_actions",
        "repairing",
        {"episodes": 30, "learner": "hrl"},
    ),
    Part(
        "pendulum",
        "A pendulum whose wind turns",
        "pendulum",
        "flip",
        "verdicts",
        "single",
        {"episodes": 40},
        check_every=200,
        value=reward_a_step,
        label="mean reward a step",
        scale="linear",
    ),
)


def show(server: str, folder: Path) -> None:
    with compile_notice():
        for part in PARTS:
            _show_part(part, server, folder / f"{part.name}.png")


def _show_part(part: Part, server: str, path: Path) -> None:
    say(f"\n{part.title}", "bold underline")
    experiment = load(part.experiment)
    twin, trial = plan(experiment, [SEED], [part.scenario], [part.baseline, part.agent], part.check_every, part.options)
    with Detectors(server, part.name) as detectors:
        run = narrate(experiment.agent(trial, detectors), SEED)
    (axes,) = plots.panels()
    plots.curves(axes, {"without verdicts": [play(experiment, twin)], "with verdicts": [run]}, part.value, part.label)
    axes.set_yscale(part.scale)
    axes.margins(y=0.1)
    axes.set_title(part.title, loc="left", pad=18)
    plots.mark_verdicts(axes, run)
    plots.save(axes, path)
    say(f"Saved {path}")

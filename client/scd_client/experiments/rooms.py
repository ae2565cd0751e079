"""Rooms whose walls, doors and goal change: what do verdicts save over learners that mend their own model?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from scd_client.agents.loop import Agent, Run
from scd_client.experiments.base import Detectors, Experiment, Results, Trial
from scd_client.experiments.scoring import detection
from scd_client.grid import scenarios
from scd_client.grid.agents import LEARNERS, tabular_agent
from scd_client.grid.maps import GridWorld
from scd_client.worlds.schedule import Scheduled

SLIP = 0.1
UNTOLD = ("single", "repairing", "union", "oracle")


def schedule(scenario: str, seed: int, options: Mapping[str, Any]) -> Scheduled:
    """The same seed gives every agent the same maps and switching points."""
    random, episodes = np.random.default_rng([seed, 0]), options["episodes"]
    size, rooms = (100, 5) if scenario == "large" else (21, 3)
    if options["map"]:
        segments = scenarios.from_files(options["map"].split(","), episodes, random)
    else:
        segments = scenarios.generated(scenario, options["size"] or size, options["rooms"] or rooms, episodes, random)
    if options["mid_episode"]:
        segments = [replace(each, delay=int(random.integers(each.setting.distance))) for each in segments]
    world = GridWorld(segments[0].setting, slip=SLIP if scenario == "slip" else 0, epsilon=options["epsilon"])
    return Scheduled(world, segments)


class Rooms(Experiment):
    scenarios = scenarios.SCENARIOS
    agents = (*UNTOLD, "rlcd", "hrlcd", "verdicts")
    check_every = 16
    options: ClassVar[Mapping[str, Any]] = {
        "learner": "sweeping",
        "episodes": 50,
        "epsilon": 0.1,
        "mid_episode": False,
        "inherit": True,
        "size": 0,
        "rooms": 0,
        "map": "",
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"learner": LEARNERS}
    relative: ClassVar[Mapping[str, str]] = {"avoidable_steps": "repairing"}

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        options = trial.options
        world = schedule(trial.scenario, trial.seed, options)
        settings = {"inherit": options["inherit"], "epsilon": options["epsilon"], "seed": trial.seed}
        return tabular_agent(trial.agent, options["learner"], world, detectors, trial.check_every, **settings)

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        measures = {"avoidable_steps": sum(row["avoidable_steps"] for row in run.episodes if row["segment"])}
        return measures if trial.agent in UNTOLD else measures | detection(run)

    def plot(self, results: Results, folder: Path) -> None:
        pass

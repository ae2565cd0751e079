"""Ball catching, RL-CD's own test: the ball's direction is the context, and a change alters every transition."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from scd_client.agents.loop import Agent, Run
from scd_client.experiments.base import Detectors, Experiment, Results, Trial, grouped
from scd_client.experiments.scoring import detection
from scd_client.grid.agents import LEARNERS, tabular_agent
from scd_client.grid.ball import BallWorld
from scd_client.worlds.schedule import Scheduled, Segment

DIRECTIONS = 4
ORDER = (0, 1, 2, 3, 0, 2, 1, 3, 2, 0, 3, 1)
UNTOLD = ("single", "union", "oracle")


class Ball(Experiment):
    scenarios = ("directions",)
    agents = (*UNTOLD, "rlcd", "hrlcd", "verdicts")
    check_every = 16
    options: ClassVar[Mapping[str, Any]] = {"learner": "sweeping", "episodes": 200, "size": 15}
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"learner": LEARNERS}
    relative: ClassVar[Mapping[str, str]] = {"steps_after_return": "oracle"}

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        options = trial.options
        world = Scheduled(BallWorld(options["size"]), [Segment(each, each, options["episodes"]) for each in ORDER])
        # No move of one direction works in another, so there is nothing to inherit.
        return tabular_agent(
            trial.agent, options["learner"], world, detectors, trial.check_every, inherit=False, seed=trial.seed
        )

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        measures = {
            "steps_at_first": fmean(row["steps"] for row in run.episodes if row["segment"] < DIRECTIONS),
            "steps_after_return": fmean(row["steps"] for row in run.episodes if row["segment"] >= DIRECTIONS),
        }
        return measures if trial.agent in UNTOLD else measures | detection(run)

    def plot(self, results: Results, folder: Path) -> None:
        from scd_client.experiments import plots

        for scenario, runs in grouped(results):
            (axes,) = plots.panels()
            plots.curves(axes, runs, itemgetter("steps"), "steps to catch the ball")
            axes.set_yscale("log")
            plots.save(axes, folder / f"{scenario}-steps.png")

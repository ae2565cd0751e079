"""Flat against hierarchical prioritized sweeping, in rooms whose goal keeps moving."""

from collections.abc import Mapping
from math import nan
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from scd.errors import InvalidInput
from scd_client.agents.loop import Agent, Run
from scd_client.agents.sources import Source
from scd_client.experiments.base import Detectors, Experiment, Results, Trial, grouped
from scd_client.grid.floor_plans import FloorPlan, moved_goals
from scd_client.grid.hierarchy import Hierarchical
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.grid.maps import GridWorld
from scd_client.worlds.schedule import Scheduled, Segment

ROOMS_BY_SIZE = {30: 3, 100: 5, 300: 10}
# With reward at the goal alone, the search for it is a random walk. A time limit must not cut that short.
STEPS_A_CELL = 200


class Options(Experiment):
    scenarios = tuple(f"{reward}_{size}" for reward in ("goal_only", "step_cost") for size in ROOMS_BY_SIZE)
    agents = ("flat", "hrl")
    check_every = 4096
    options: ClassVar[Mapping[str, Any]] = {"episodes": 10, "moves": 6}
    relative: ClassVar[Mapping[str, str]] = {"steps_a_move": "flat", "backups_a_move": "flat"}

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        if trial.options["moves"] < 1:
            raise InvalidInput(f"must be at least 1, not {trial.options['moves']}", "moves")
        plan, random = _plan(trial)
        maps = [plan.grid, *moved_goals(plan.grid, trial.options["moves"], random, far=False)]
        cells = plan.grid.walls.size
        world = GridWorld(plan.grid, goal_only="goal_only" in trial.scenario, time_limit=STEPS_A_CELL * cells)
        segments = [Segment(context, grid, trial.options["episodes"]) for context, grid in enumerate(maps)]
        learner = (Hierarchical if trial.agent == "hrl" else PrioritizedSweeping)(cells, 4, seed=trial.seed)
        return Agent(Scheduled(world, segments), learner, Source(), trial.check_every)

    def play(self, trial: Trial, detectors: Detectors) -> Run:
        agent = self.agent(trial, detectors)
        learner = agent.memory.active

        def note(run: Run) -> None:
            run.episodes[-1]["backups"] = learner.backups - run.extras.get("backups", 0)
            run.extras["backups"] = learner.backups

        run = agent.run(trial.seed, note)
        if isinstance(learner, Hierarchical):
            run.extras["subgoals"] = learner.subgoals
        return run

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        later, moves = [row for row in run.episodes if row["segment"]], trial.options["moves"]
        measures = {f"{name}_a_move": sum(row[name] for row in later) / moves for name in ("steps", "backups")}
        if "subgoals" in run.extras:
            found, doors = run.extras["subgoals"], set(_plan(trial)[0].doors) - {None}
            measures["door_precision"] = len(found & doors) / len(found) if found else nan
            measures["door_recall"] = len(found & doors) / len(doors)
        return measures

    def plot(self, results: Results, folder: Path) -> None:
        from scd_client.experiments import plots
        from scd_client.grid.drawing import draw_map, map_legend

        for scenario, runs in grouped(results):
            panels = plots.panels(2, size=(10, 6), sharex=True)
            for axes, name in zip(panels, ("steps", "backups"), strict=True):
                plots.curves(axes, runs, itemgetter(name), f"{name} an episode")
            panels[0].set(xlabel="", yscale="log")
            panels[1].set(yscale="symlog", ylim=(0, None))
            plots.save(panels[0], folder / f"{scenario}-steps.png")
        drawn = {trial.scenario: (trial, run) for trial, run in reversed(results) if "subgoals" in run.extras}
        for scenario, (trial, run) in drawn.items():
            (axes,) = plots.panels(size=(6.5, 7))
            draw_map(axes, _plan(trial)[0].grid, f"{scenario}, seed {trial.seed}", subgoals=run.extras["subgoals"])
            map_legend([axes])
            plots.save(axes, folder / f"{scenario}-subgoals.png")


def _plan(trial: Trial) -> tuple[FloorPlan, np.random.Generator]:
    size, random = int(trial.scenario.rpartition("_")[2]), np.random.default_rng([trial.seed, 0])
    return FloorPlan.generate(size, size, ROOMS_BY_SIZE[size], random), random

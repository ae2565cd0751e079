"""Flat against hierarchical learners that explore alike, in rooms whose goal or doors keep moving."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from scd_client.grid.hierarchy import Hierarchical, HierarchicalQ
from scd_client.grid.learners import PrioritizedSweeping, QLearning
from scd_client.grid.maps import GridMap, GridWorld
from scd_client.worlds.schedule import Scheduled, Segment

ROOMS_BY_SIZE = {30: 3, 100: 5, 300: 10}
KINDS = ("goal_only", "step_cost", "known_goal", "door")
KNOWN_GOALS = 3
# A time limit must not cut short a Q-learner's search for the goal.
STEPS_A_CELL = 200


class Options(Experiment):
    scenarios = tuple(f"{kind}_{size}" for kind in KINDS for size in ROOMS_BY_SIZE)
    agents = ("flat", "hrl")
    check_every = 4096
    options: ClassVar[Mapping[str, Any]] = {
        "learner": "sweeping",
        "episodes": 10,
        "moves": 6,
        "budget": 10,
        "door_width": 1,
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"learner": ("sweeping", "q")}
    relative: ClassVar[Mapping[str, str]] = {"steps_a_move": "flat", "backups_a_move": "flat"}

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        options, hierarchical = trial.options, trial.agent == "hrl"
        for name, least in (("moves", 1), ("budget", 0), ("door_width", 1)):
            if options[name] < least:
                raise InvalidInput(f"must be at least {least}, not {options[name]}", name)
        maps, _ = _maps(trial)
        cells = maps[0].walls.size
        world = GridWorld(maps[0], goal_only="goal_only" in trial.scenario, time_limit=STEPS_A_CELL * cells)
        segments = [Segment(maps.index(grid), grid, options["episodes"]) for grid in maps]
        learner = (
            (HierarchicalQ if hierarchical else QLearning)(cells, 4, starts_over=True, seed=trial.seed)
            if options["learner"] == "q"
            else (Hierarchical if hierarchical else PrioritizedSweeping)(
                cells, 4, budget=options["budget"], seed=trial.seed
            )
        )
        return Agent(Scheduled(world, segments), learner, Source(), trial.check_every)

    def play(self, trial: Trial, detectors: Detectors) -> Run:
        agent = self.agent(trial, detectors)
        learner = agent.memory.active

        def note(run: Run) -> None:
            run.episodes[-1]["backups"] = learner.backups - run.extras.get("backups", 0)
            run.extras["backups"] = learner.backups

        run = agent.run(trial.seed, note)
        if trial.agent == "hrl":
            run.extras |= {"subgoals": learner.subgoals, "plan": _maps(trial)[1]}
        return run

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        moves = trial.options["moves"]
        later = run.episodes[-moves * trial.options["episodes"] :]
        measures = {f"{name}_a_move": sum(row[name] for row in later) / moves for name in ("steps", "backups")}
        if "subgoals" in run.extras:
            found, doors = run.extras["subgoals"], run.extras["plan"].door_cells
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
            draw_map(axes, run.extras["plan"].grid, f"{scenario}, seed {trial.seed}", subgoals=run.extras["subgoals"])
            map_legend([axes])
            plots.save(axes, folder / f"{scenario}-subgoals.png")


def _maps(trial: Trial) -> tuple[list[GridMap], FloorPlan]:
    """The map of each segment, and the last floor plan. Before the moves that count, the learner meets one map, or in
    `known_goal` each of the goals."""
    kind, _, side = trial.scenario.rpartition("_")
    size, moves, random = int(side), trial.options["moves"], np.random.default_rng([trial.seed, 0])
    plan = replace(FloorPlan.generate(size, size, ROOMS_BY_SIZE[size], random), door_width=trial.options["door_width"])
    maps = [plan.grid]
    if kind == "door":
        for _ in range(moves):
            plan = plan.with_door_moved(random)
            maps.append(plan.grid)
    elif kind == "known_goal":
        maps += moved_goals(plan.grid, KNOWN_GOALS - 1, random, far=False)
        maps += [maps[move % KNOWN_GOALS] for move in range(moves)]
    else:
        maps += moved_goals(plan.grid, moves, random, far=False)
    return maps, plan

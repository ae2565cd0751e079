"""Rooms whose walls, doors and goal change: what do verdicts save over learners that mend their own model?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from scd.verdicts import Verdict
from scd_client.agents.loop import Agent, Run
from scd_client.experiments.base import Detectors, Experiment, Results, Trial, grouped
from scd_client.experiments.scoring import detection, world_name
from scd_client.grid import scenarios
from scd_client.grid.agents import LEARNERS, tabular_agent
from scd_client.grid.hierarchy import Hierarchical
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.grid.maps import GridWorld
from scd_client.worlds.schedule import Scheduled

SLIP = 0.1
BASELINES = ("single", "repairing", "union")
UNTOLD = (*BASELINES, "oracle", "oracle_late")


def schedule(scenario: str, seed: int, options: Mapping[str, Any]) -> Scheduled:
    """The same seed gives every agent the same maps and switching points."""
    random, episodes = np.random.default_rng([seed, 0]), options["episodes"]
    size, rooms = (100, 5) if scenario == "large" else (21, 3)
    if options["map"]:
        segments = scenarios.from_files(options["map"].split(","), episodes, random)
    else:
        segments = scenarios.generated(scenario, options["size"] or size, options["rooms"] or rooms, episodes, random)
    if options["uneven"]:
        shifts = [0, *random.integers(-(episodes // 4), episodes // 4 + 1, len(segments) - 1), 0]
        lengths = episodes + np.diff(shifts)
        segments = [replace(each, episodes=length) for each, length in zip(segments, lengths.tolist(), strict=True)]
    if options["mid_episode"]:
        segments = [replace(each, delay=int(random.integers(each.setting.distance))) for each in segments]
    world = GridWorld(segments[0].setting, slip=SLIP if scenario.endswith("slip") else 0, epsilon=options["epsilon"])
    return Scheduled(world, segments)


class Rooms(Experiment):
    scenarios = scenarios.SCENARIOS
    agents = (*UNTOLD, "rlcd", "hrlcd", "verdicts", "verdicts_actions", "verdicts_slwe")
    check_every = 16
    options: ClassVar[Mapping[str, Any]] = {
        "learner": "sweeping",
        "episodes": 50,
        "epsilon": 0.1,
        "mid_episode": False,
        "uneven": False,
        "inherit": True,
        "size": 0,
        "rooms": 0,
        "map": "",
    }
    choices: ClassVar[Mapping[str, Sequence[str]]] = {"learner": LEARNERS}
    relative: ClassVar[Mapping[str, str]] = {"avoidable_steps": "repairing", "on_returns": "repairing"}
    baselines = BASELINES

    def scenarios_with(self, options: Mapping[str, Any]) -> Sequence[str]:
        return ("map", "map_slip") if options["map"] else self.scenarios

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        options = trial.options
        world = schedule(trial.scenario, trial.seed, options)
        settings = {"inherit": options["inherit"], "epsilon": options["epsilon"], "seed": trial.seed}
        return tabular_agent(trial.agent, options["learner"], world, detectors, trial.check_every, **settings)

    def play(self, trial: Trial, detectors: Detectors) -> Run:
        agent = self.agent(trial, detectors)
        views: dict[int, dict[str, Any]] = {}
        ends = set(accumulate(segment.episodes for segment in agent.world.segments))

        def look(run: Run) -> None:
            """At the end of a segment, note what the agent makes of its map."""
            if len(run.episodes) in ends and agent.world.context not in views:
                views[agent.world.context] = _view(agent)

        run = agent.run(trial.seed, look)
        run.extras["views"] = views
        return run

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        returns = {switch.segment for switch in run.switches if switch.verdict == Verdict.KNOWN_CONTEXT}
        measures = {
            "avoidable_steps": sum(row["avoidable_steps"] for row in run.episodes if row["segment"]),
            "on_returns": sum(row["avoidable_steps"] for row in run.episodes if row["segment"] in returns),
        }
        return measures if trial.agent in UNTOLD else measures | detection(run)

    def plot(self, results: Results, folder: Path) -> None:
        from scd_client.experiments import plots

        for scenario, runs in grouped(results):
            above, below = plots.panels(2, size=(10, 7), sharex=True)
            plots.curves(above, runs, itemgetter("steps"), "steps to the goal")
            above.set(xlabel="", yscale="log")
            totals = {agent: list(map(_with_totals, seeds)) for agent, seeds in runs.items()}
            plots.curves(below, totals, itemgetter("total"), "avoidable steps since the first change")
            if "repairing" in totals:
                # Agents that get trapped would flatten the rest.
                most = 1.6 * np.mean([run.episodes[-1]["total"] for run in totals["repairing"]])
                below.set_ylim(0, min(max(most, 1), below.get_ylim()[1]))
            plots.save(above, folder / f"{scenario}-steps.png")
        for trial, run in {(trial.scenario, trial.agent): (trial, run) for trial, run in reversed(results)}.values():
            if trial.agent not in UNTOLD:
                _plot_maps(trial, run, folder / f"{trial.scenario}-{trial.agent}-maps.png")


def _with_totals(run: Run) -> Run:
    totals = accumulate(row["avoidable_steps"] if row["segment"] else 0 for row in run.episodes)
    return replace(run, episodes=[row | {"total": total} for row, total in zip(run.episodes, totals, strict=True)])


def _view(agent: Agent) -> dict[str, Any]:
    learner, start = agent.memory.active, agent.world.get_wrapper_attr("grid").start
    events = [event for event in agent.memory.events if not event.is_merge]
    verdict = next((event for event in reversed(events) if event.context == agent.memory.context), None)
    route = learner.copy().route(start) if isinstance(learner, PrioritizedSweeping) else []
    return {
        "route": [start, *(outcome for _, _, outcome in route)],
        "subgoals": learner.subgoals if isinstance(learner, Hierarchical) else (),
        "region": {cell["state"] for cell in verdict.region if "state" in cell} if verdict else (),
    }


def _plot_maps(trial: Trial, run: Run, path: Path) -> None:
    """Each true context, at the end of the first visit to it."""
    from scd_client.experiments import plots
    from scd_client.grid.drawing import draw_map, map_legend

    segments = {each.context: each for each in schedule(trial.scenario, trial.seed, trial.options).segments}
    views = run.extras["views"]
    panels = plots.panels(1, len(views), size=(max(9, 3.3 * len(views)), 4))
    for axes, (context, view) in zip(panels, views.items(), strict=True):
        base = segments[context].base
        title = world_name(context) + ("" if base is None else f": {world_name(base)}, changed in part")
        draw_map(axes, segments[context].setting, title, base=None if base is None else segments[base].setting, **view)
    map_legend(panels)
    plots.save(panels[0], path)

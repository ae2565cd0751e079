"""The pendulum in changing wind: the paper's comparison, and five scenarios beyond it."""

import math
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from scd.verdicts import Verdict
from scd_client.agents.loop import Agent, Run
from scd_client.agents.sources import Oracle, Source, Verdicts
from scd_client.experiments.base import Detectors, Experiment, Results, Trial, grouped
from scd_client.experiments.scoring import detection, right_context_share
from scd_client.pendulum.learner import ValueGradient
from scd_client.pendulum.physics import Floats
from scd_client.pendulum.quality import QualityTrace
from scd_client.pendulum.world import Conditions, WindyPendulum
from scd_client.worlds.schedule import Scheduled, Segment

# Each scenario's contexts, which come in turn, three times over.
CONTEXTS = {
    "flip": [Conditions(wind=-3), Conditions(wind=3)],
    "weak": [Conditions(wind=-0.25), Conditions(wind=0.25)],
    "noisy": [Conditions(wind=-3, sensor_noise=0.05), Conditions(wind=3, sensor_noise=0.05)],
    "four_winds": [Conditions(wind=wind) for wind in (-3, 3, -1, 1)],
    "reward": [Conditions(), Conditions(aim=0.3)],
    "sector": [Conditions(), Conditions(wind=3, arc=(2.0, 2.8))],
}
PARTIAL = ("reward", "sector")
UNTOLD = ("single", "tracking", "oracle")
EPISODES_AFTER = 10
STEPS_AROUND = 30


def schedule(scenario: str, episodes: int = 100, rounds: int = 3) -> Scheduled:
    segments = [
        Segment(context, conditions, episodes, base=0 if context and scenario in PARTIAL else None)
        for context, conditions in enumerate(CONTEXTS[scenario])
    ]
    return Scheduled(WindyPendulum(), segments * rounds)


def reward_a_step(row: dict[str, float]) -> float:
    return row["reward"] / row["steps"]


class CloseUps:
    """Keeps Algorithm 1's qualities and traces around the first two changes, by step from the change."""

    def __init__(self, world: Scheduled) -> None:
        self.changes: list[dict[int, Floats]] = []
        self._world = world
        self._recent: deque[tuple[int, Floats]] = deque(maxlen=2 * STEPS_AROUND)

    def __call__(self, start: int, logs: Floats) -> None:
        self._recent.append((start, logs))
        if len(self.changes) < min(2, len(self._world.switches)):
            change = self._world.switches[len(self.changes)].step
            if start + len(logs) >= change + STEPS_AROUND:
                rows = (row for first, batch in self._recent for row in enumerate(batch, first - change))
                self.changes.append({step: row for step, row in rows if -STEPS_AROUND <= step < STEPS_AROUND})


class Pendulum(Experiment):
    scenarios = tuple(CONTEXTS)
    agents = (*UNTOLD, "quality_trace", "verdicts")
    check_every = 50
    options: ClassVar[Mapping[str, Any]] = {"episodes": 100, "plasticity": 8.0}
    relative: ClassVar[Mapping[str, str]] = {"reward_after_return": "oracle"}

    def agent(self, trial: Trial, detectors: Detectors) -> Agent:
        world = schedule(trial.scenario, trial.options["episodes"])
        source = Source()
        if trial.agent == "oracle":
            source = Oracle(world, partial=True)
        elif trial.agent == "quality_trace":
            source = QualityTrace(CloseUps(world))
        elif trial.agent == "verdicts":
            source = Verdicts(detectors())
        plasticity = trial.options["plasticity"] if trial.agent == "tracking" else 0
        return Agent(world, ValueGradient(trial.seed, plasticity), source, trial.check_every)

    def play(self, trial: Trial, detectors: Detectors) -> Run:
        agent = self.agent(trial, detectors)
        run = agent.run(trial.seed)
        if isinstance(agent.source, QualityTrace) and isinstance(agent.source.observer, CloseUps):
            run.extras["close_ups"] = agent.source.observer.changes
        return run

    def measure(self, trial: Trial, run: Run) -> dict[str, float]:
        def after(switches: list[int]) -> list[dict[str, float]]:
            span = min(EPISODES_AFTER, trial.options["episodes"])
            return [row for episode in switches for row in run.episodes[episode : episode + span]]

        returns = after([switch.episode for switch in run.switches if switch.verdict == Verdict.KNOWN_CONTEXT])
        firsts = after([switch.episode for switch in run.switches if switch.verdict != Verdict.KNOWN_CONTEXT])
        measures = {
            "reward": fmean(map(reward_a_step, run.episodes)),
            "reward_after_first": fmean(map(reward_a_step, firsts)),
            "reward_after_return": fmean(map(reward_a_step, returns)),
            "success_after_return": fmean(row["success"] for row in returns),
        }
        if trial.agent in UNTOLD:
            return measures
        return measures | {"right_context": right_context_share(run)} | detection(run)

    def plot(self, results: Results, folder: Path) -> None:
        from scd_client.experiments import plots

        for scenario, runs in grouped(results):
            (axes,) = plots.panels()
            plots.curves(axes, runs, reward_a_step, "mean reward a step")
            plots.save(axes, folder / f"{scenario}-reward.png")
            if "quality_trace" in runs:
                for name, rows in zip(("first", "second"), runs["quality_trace"][0].extras["close_ups"], strict=False):
                    _plot_close_up(rows, folder / f"{scenario}-quality-{name}-change.png")


def _plot_close_up(rows: dict[int, Floats], path: Path) -> None:
    from scd_client.experiments import plots

    entries = max(row.shape[1] for row in rows.values())
    values = np.full((len(rows), 2, entries), math.nan)
    for index, row in enumerate(rows.values()):
        values[index, :, : row.shape[1]] = np.exp(row)
    values[:, 1] /= np.nansum(values[:, 1], axis=1, keepdims=True)
    panels = plots.panels(2, size=(7, 4.5), sharex=True)
    for index, (axes, label) in enumerate(zip(panels, ("instantaneous quality", "quality trace"), strict=True)):
        axes.plot(list(rows), values[:, index, 0], color="black", linestyle="--", linewidth=1, label="critical")
        for entry in range(1, entries):
            axes.plot(list(rows), values[:, index, entry], marker=".", linewidth=1, label=f"module {entry - 1}")
        axes.axvline(-0.5, color="#999999", linestyle=":")
        axes.set(ylabel=label, ylim=(-0.05, 1.05))
    plots.legend(panels[0])
    panels[1].set_xlabel("steps since the change")
    plots.save(panels[0], path)

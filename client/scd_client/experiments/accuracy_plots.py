"""The figures of the experiment `accuracy`."""

from pathlib import Path
from typing import Any

import numpy as np

from scd_client.experiments import plots
from scd_client.experiments.accuracy import SCENARIOS, SWEEPS, Accuracy, Conditions
from scd_client.experiments.base import Results, grouped
from scd_client.experiments.scoring import chains
from scd_client.experiments.summary import summarize

_COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#d55e00", "#111111", "#cc79a7", "#e69f00", "#bbbbbb", "#777777")
_STYLES: dict[str, dict[str, Any]] = {
    agent: {"color": colour, "marker": marker}
    for agent, colour, marker in zip(Accuracy.agents, _COLOURS, "os^DPv<x+", strict=True)
}
_MEASURES = {
    "sensitivity": "sensitivity",
    "predictive_value_positive": "predictive value positive",
    "delay": "delay, steps",
}
_AXES = {"hamming": "Hamming distance", "epsilon": "epsilon", "decay": "decay of epsilon 0.4, per episode"}
_ALSO: dict[str, dict[float, Conditions]] = {
    "hamming": {},
    "epsilon": {0.1: Conditions()},
    "decay": {1.0: Conditions(epsilon=0.4)},
}


def plot_criteria(experiment: Accuracy, results: Results, path: Path) -> None:
    """A column for each quantity that is varied. The other six criteria follow from the two shown."""
    found = {(SCENARIOS[each.scenario], each.agent, each.measure): each for each in summarize(experiment, results)}
    agents = list(dict.fromkeys(trial.agent for trial, _ in results))
    panels = plots.panels(len(_MEASURES), len(SWEEPS), size=(12, 8), sharex="col", sharey="row")
    for index, axes in enumerate(panels):
        measure, name = list(_MEASURES)[index // len(SWEEPS)], list(SWEEPS)[index % len(SWEEPS)]
        sweep = sorted([*SWEEPS[name].items(), *_ALSO[name].items()])
        for rank, agent in enumerate(agents):
            estimates = [found.get((conditions, agent, measure)) for _, conditions in sweep]
            means, errors = np.array([(each.mean, each.ci95) if each else (np.nan, np.nan) for each in estimates]).T
            places = np.arange(len(sweep)) + 0.04 * (rank - len(agents) / 2)  # or equal lines would hide each other
            axes.errorbar(
                places, means, errors, label=agent, linewidth=1, markersize=4, elinewidth=0.5, **_STYLES[agent]
            )
        axes.set_xticks(range(len(sweep)), [f"{value:g}" for value, _ in sweep])
        axes.set(xlabel=_AXES[name], ylabel=_MEASURES[measure])
        if measure != "delay":
            axes.set_ylim(-0.05, 1.05)
        axes.label_outer()
    plots.legend(panels[len(SWEEPS) - 1])
    plots.save(panels[0], path)


def plot_scores(results: Results, folder: Path) -> None:
    """Each detector's change score in the first seed of each scenario, with the true changes and its alarms."""
    for scenario, runs in grouped(results):
        if not (scored := {agent: seeds[0] for agent, seeds in runs.items() if "scores" in seeds[0].extras}):
            continue
        panels = plots.panels(len(scored), size=(10, 1 + 1.3 * len(scored)), sharex=True)
        for axes, (agent, run) in zip(panels, scored.items(), strict=True):
            curve, alarms = run.extras["scores"], [chain[0].at for chain in chains(run.events)]
            axes.step(curve.steps, np.minimum(curve.scores, 1.2), where="post", color=_STYLES[agent]["color"], lw=0.8)
            axes.vlines([switch.step for switch in run.switches], 0, 1.4, "#999999", ":", label="true change")
            axes.axhline(1, color="#cccccc", linewidth=0.6, label="alarm level")
            axes.plot(alarms, [1.32] * len(alarms), "v", color="#d55e00", label="alarm")
            axes.set(ylim=(0, 1.45), ylabel="score")
            axes.set_title(agent, loc="left", size="medium")
        panels[-1].set_xlabel("step")
        plots.legend(panels[0])
        plots.save(panels[0], folder / f"{scenario}-scores.png")

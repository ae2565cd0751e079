"""The parts that the experiments' figures share. They use no display and none of pyplot's global state."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scd.verdicts import Verdict
from scd_client.agents.loop import Run
from scd_client.experiments.scoring import chains, world_name
from scd_client.experiments.summary import half_width

_AGENT_COLOURS = {"single": "#8c8c8c", "oracle": "#111111", "verdicts": "#0072b2", "verdicts_actions": "#56b4e9"}
_AGENT_COLOURS |= {"without verdicts": _AGENT_COLOURS["single"], "with verdicts": _AGENT_COLOURS["verdicts"]}
_OTHER_COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#8c564b", "#6a3d9a")
_CONTEXT_COLOURS = ("#ffffff", "#fdf0d5", "#e3f1e4", "#ece4f4", "#e0eefa", "#fbe3e1")
_ABOVE: dict[str, Any] = {"ha": "center", "va": "bottom", "color": "#555555", "size": "small"}
_MARKS = {
    Verdict.NEW_CONTEXT: ("^", "#d55e00"),
    Verdict.KNOWN_CONTEXT: ("o", "#009e73"),
    Verdict.PARTIAL_CHANGE: ("D", "#cc79a7"),
    Verdict.NO_CHANGE: ("x", "#555555"),
}


def panels(rows: int = 1, columns: int = 1, size: tuple[float, float] = (10, 4), **shared: Any) -> list[Axes]:
    """The axes of a new figure, row by row. `size` is the whole figure's, in inches."""
    figure = Figure(figsize=size, layout="constrained")
    axes: list[Axes] = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def save(axes: Axes, path: Path) -> None:
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(path, dpi=130)


def curves(
    axes: Axes, runs: Mapping[str, Sequence[Run]], value: Callable[[dict[str, float]], float], label: str
) -> None:
    """A line an agent: the mean of `value` over seeds, by episode, in its 95% band, over the true contexts."""
    others = [agent for agent in runs if agent not in _AGENT_COLOURS]
    for agent, seeds in runs.items():
        colour = _AGENT_COLOURS.get(agent) or _OTHER_COLOURS[others.index(agent) % len(_OTHER_COLOURS)]
        values = np.array([[value(row) for row in run.episodes] for run in seeds])
        mean, episodes = values.mean(axis=0), np.arange(values.shape[1])
        axes.plot(episodes, mean, color=colour, linewidth=1.1, label=agent)
        if len(seeds) > 1:
            spread = half_width(values)
            band = np.clip([mean - spread, mean + spread], values.min(axis=0), values.max(axis=0))
            axes.fill_between(episodes, band[0], band[1], color=colour, alpha=0.15, linewidth=0)
    shade_contexts(axes, next(iter(runs.values()))[0])
    axes.set(xlabel="episode", ylabel=label)
    legend(axes)


def legend(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def shade_contexts(axes: Axes, run: Run) -> None:
    """A band for each segment, named after its true context."""
    starts = [0, *(switch.episode for switch in run.switches)]
    contexts = [int(run.episodes[0]["context"]), *(switch.context for switch in run.switches)]
    names = {context: world_name(context) for context in contexts}
    names |= {
        each.context: f"{names[each.context]} ({world_name(each.base)} in part)"
        for each in run.switches
        if each.base is not None
    }
    for start, stop, context in zip(starts, [*starts[1:], len(run.episodes)], contexts, strict=True):
        axes.axvspan(start - 0.5, stop - 0.5, color=_CONTEXT_COLOURS[context % len(_CONTEXT_COLOURS)], zorder=0, lw=0)
        axes.text((start + stop) / 2, 1, names[context], transform=axes.get_xaxis_transform(), **_ABOVE)
    for start in starts[1:]:
        axes.axvline(start - 0.5, color="#999999", linewidth=0.6, linestyle=":", zorder=1)
    axes.set_xlim(-0.5, len(run.episodes) - 0.5)


def mark_verdicts(axes: Axes, run: Run, height: float = 0.96) -> None:
    """A mark where each chain of events began, in the shape of its last verdict."""
    ends = np.cumsum([row["steps"] for row in run.episodes])
    for verdict, (marker, colour) in _MARKS.items():
        steps = [chain[0].at for chain in chains(run.events) if chain[-1].verdict == verdict]
        if steps:
            episodes = np.searchsorted(ends, steps, side="right")
            label = "alarm withdrawn" if verdict == Verdict.NO_CHANGE else verdict.value
            style: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "zorder": 5}
            axes.plot(episodes, [height] * len(steps), marker, color=colour, label=label, **style)
    legend(axes)

"""Draws a map, with what an agent made of it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from scd_client.grid.maps import GridMap

_CELLS = ListedColormap(["#f7f7f7", "#444444", "#f6c177", "#a8632b"])


def draw_map(
    axes: Axes,
    grid: GridMap,
    title: str,
    *,
    base: GridMap | None = None,
    route: Sequence[int] = (),
    subgoals: Collection[int] = (),
    region: Collection[int] = (),
) -> None:
    """Cells that differ from `base` are tinted. `route`, `subgoals` and `region` are states."""
    changed = np.zeros_like(grid.walls)
    if base is not None:
        changed = grid.walls != base.walls
        changed.flat[list(set(grid.goals) ^ set(base.goals))] = True
    axes.imshow(grid.walls + 2 * changed, cmap=_CELLS, vmin=0, vmax=3, interpolation="nearest")

    def mark(states: Collection[int], style: str, colour: str, label: str, **more: Any) -> None:
        rows, columns = np.divmod(np.array(list(states), int), grid.walls.shape[1])
        if len(states):
            axes.plot(columns, rows, style, color=colour, label=label, clip_on=False, **more)

    for colour, label in ((2, "changed: floor"), (3, "changed: wall")):
        if (grid.walls + 2 * changed == colour).any():
            axes.plot([], [], "s", color=_CELLS(colour), label=label)
    mark(route, "-", "#0072b2", "greedy route", linewidth=1.2)
    mark(subgoals, "o", "#009e73", "subgoal", markersize=5)
    mark(region, "x", "#d00000", "region reported", markersize=7, markeredgewidth=1.5)
    mark([grid.start], "s", "#0072b2", "start")
    mark(grid.goals, "*", "#cc79a7", "goal", markersize=12)
    axes.set_title(title, size="medium", pad=10)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#444444")


def map_legend(panels: Sequence[Axes]) -> None:
    entries = {line.get_label(): line for axes in panels for line in axes.get_lines()}
    panels[0].figure.legend(handles=list(entries.values()), loc="outside lower center", ncols=7, frameon=False)

"""Grid maps, their text form, and the Gymnasium world that plays them."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scd.errors import InvalidInput, LimitExceeded
from scd.verdicts import Region
from scd_client.grid.kernels import Floats
from scd_client.grid.world import Dynamics, TableWorld

UP, RIGHT, DOWN, LEFT = range(4)
OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))
MOST_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class GridMap:
    """A state is a cell's number, `row * width + column`. The edge of the map acts as a wall."""

    walls: NDArray[np.bool_]
    start: int
    goals: tuple[int, ...]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(4 * MOST_CELLS + 1)
        except OSError as error:
            raise InvalidInput(error.strerror or "cannot be read", str(path)) from None
        return cls.parse(text, str(path))

    @classmethod
    def parse(cls, text: str, name: str = "map") -> Self:
        """A line a row: `#` is a wall, `.` floor, `S` the start and `G` a goal. Space around the map is ignored."""

        def refuse(line: int, cause: str) -> InvalidInput:
            return InvalidInput(cause, f"{name}, line {line}")

        if len(text) > 4 * MOST_CELLS or sum(map(text.count, "#.SG")) > MOST_CELLS:
            raise LimitExceeded(f"a map has at most {MOST_CELLS:,} cells", name)
        first = text[: len(text) - len(text.lstrip())].count("\n") + 1
        rows = [row.strip() for row in text.strip().split("\n")]
        width = len(rows[0])
        if not width:
            raise refuse(1, "the map is empty")
        for line, row in enumerate(rows, first):
            if odd := re.search(r"[^#.SG]", row):
                legend = "use # for a wall, . for floor, S for the start and G for a goal, in UTF-8"
                raise refuse(line, f"cell {odd.start() + 1} is {odd[0]!r}; {legend}")
            if len(row) != width:
                raise refuse(line, f"has {len(row)} cells, but line {first} has {width}")
        cells = np.frombuffer("".join(rows).encode(), "S1")
        starts, goals = (np.flatnonzero(cells == mark).tolist() for mark in (b"S", b"G"))
        for missing, marks in (("start (S)", starts), ("goal (G)", goals)):
            if not marks:
                raise refuse(first + len(rows) - 1, f"the map ends without a {missing}")
        start_line = first + starts[0] // width
        if len(starts) > 1:
            raise refuse(first + starts[1] // width, f"has a second start; the first is on line {start_line}")
        grid = cls((cells == b"#").reshape(-1, width), starts[0], tuple(goals))
        if grid.distance == np.inf:
            raise refuse(first + goals[0] // width, f"no goal can be reached from the start on line {start_line}")
        return grid

    def __str__(self) -> str:
        cells = np.where(self.walls, "#", ".")
        cells.flat[list(self.goals)], cells.flat[self.start] = "G", "S"
        return "\n".join(map("".join, cells.tolist()))

    @cached_property
    def dynamics(self) -> Dynamics:
        """An agent whose cell has just turned into a wall can leave it in any direction."""
        height, width = self.walls.shape
        walls, states = self.walls.ravel(), np.arange(self.walls.size)
        rows, columns = np.divmod(states, width)
        successors = np.empty((len(states), len(OFFSETS)), np.int64)
        for action, (down, right) in enumerate(OFFSETS):
            ahead = (rows + down).clip(0, height - 1) * width + (columns + right).clip(0, width - 1)
            successors[:, action] = np.where(walls[ahead] & ~walls, states, ahead)
        return Dynamics(successors, np.isin(states, self.goals), np.array([self.start]))

    @property
    def distance(self) -> float:
        """The length of the shortest way from the start to a goal."""
        return float(self.dynamics.distances[self.start])

    @property
    def distances_from_start(self) -> Floats:
        return replace(self, goals=(self.start,)).dynamics.distances

    @property
    def on_a_shortest_way(self) -> NDArray[np.bool_]:
        """By cell."""
        return np.asarray((self.dynamics.distances + self.distances_from_start == self.distance) & ~self.walls.ravel())

    def differences(self, other: "GridMap") -> Region:
        """The moves, from cells that are free in both maps, that turn out otherwise in `other`."""
        here, there = self.dynamics, other.dynamics
        differs = (here.successors != there.successors) | (here.goals[here.successors] != there.goals[there.successors])
        differs[(self.walls | other.walls).ravel()] = False
        return [{"state": state, "action": action} for state, action in np.argwhere(differs).tolist()]


class GridWorld(TableWorld):
    """The actions are up, right, down and left. `settings` are those of `TableWorld`."""

    metadata = {"render_modes": ["ansi"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, grid: GridMap, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(grid.dynamics, **settings)
        self.grid, self.render_mode = grid, render_mode

    def change(self, grid: GridMap) -> None:
        if grid.walls.shape != self.grid.walls.shape:
            raise InvalidInput(f"the world has {self.grid.walls.shape} rows and columns, not {grid.walls.shape}", "map")
        self.change_dynamics(grid.dynamics)
        self.grid = grid

    def render(self) -> Any:
        """The map's text, with the agent as `@`."""
        if self.render_mode is None:
            return None
        text, position = str(self.grid), self.state + self.state // self.grid.walls.shape[1]
        return f"{text[:position]}@{text[position + 1 :]}"

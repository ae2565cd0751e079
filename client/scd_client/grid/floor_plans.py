"""Generates maps of rooms, and the ways in which they change."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import networkx as nx
import numpy as np

from scd.errors import InvalidInput, LimitExceeded
from scd_client.grid.maps import MOST_CELLS, GridMap

_LEAST_ROOM = 3


@dataclass(frozen=True)
class FloorPlan:
    """Rooms in rows and columns, from the start in the top left corner to the goal in the bottom right one."""

    shape: tuple[int, int]
    partitions: tuple[range, ...]
    """The cells of each wall between two rooms."""
    doors: tuple[int | None, ...]
    """One cell of each partition, or None where the door is closed."""
    lines: tuple[tuple[int, ...], tuple[int, ...]]
    """The rows and the columns that the walls stand on."""
    door_width: int = 1

    @classmethod
    def generate(cls, height: int, width: int, rooms: int, random: np.random.Generator) -> Self:
        """`rooms` by `rooms` rooms of uneven size, every one of which can be reached."""
        least = rooms * (_LEAST_ROOM + 1) - 1
        if rooms < 1:
            raise InvalidInput(f"must be at least 1, not {rooms}", "rooms")
        if min(height, width) < least:
            raise InvalidInput(f"{rooms} rooms a side need {least} cells, not {min(height, width)}", "size")
        if height * width > MOST_CELLS:
            raise LimitExceeded(f"a map has at most {MOST_CELLS:,} cells", "size")
        rows, columns = _wall_lines(height, rooms, random), _wall_lines(width, rooms, random)
        across, down = list(pairwise([-1, *columns, width])), list(pairwise([-1, *rows, height]))
        partitions = (
            *(range(row * width + left + 1, row * width + right) for row in rows for left, right in across),
            *(range((top + 1) * width + at, bottom * width + at, width) for at in columns for top, bottom in down),
        )
        return cls((height, width), partitions, (), (rows, columns)).with_other_doors(random)

    @property
    def rooms(self) -> int:
        """Along a side."""
        return len(self.lines[0]) + 1

    @property
    def door_cells(self) -> set[int]:
        """A wide door spreads from its cell, as far as its partition reaches."""
        return {
            cell
            for cells, door in zip(self.partitions, self.doors, strict=True)
            if door is not None
            for cell in sorted(cells, key=lambda cell: abs(cell - door))[: self.door_width]
        }

    @cached_property
    def grid(self) -> GridMap:
        walls = np.zeros(self.shape, bool)
        walls[self.lines[0], :] = walls[:, self.lines[1]] = True
        walls.flat[list(self.door_cells)] = False
        return GridMap(walls, 0, (walls.size - 1,))

    def with_other_doors(self, random: np.random.Generator) -> Self:
        """A door at random in each partition, but for up to a quarter. With a door in all, every staircase of rooms
        would be a shortest way, and no single door would matter."""
        doors: list[int | None] = [cells[random.integers(len(cells))] for cells in self.partitions]
        # The rooms that each partition parts: first those above and below one, then those beside one.
        above = [((wall, along), (wall + 1, along)) for wall, along in np.ndindex(self.rooms - 1, self.rooms)]
        parted = above + [(one[::-1], other[::-1]) for one, other in above]
        graph = nx.Graph(parted)
        for index in random.permutation(len(doors))[: len(doors) // 4]:
            graph.remove_edge(*parted[index])
            if nx.has_path(graph, *parted[index]):
                doors[index] = None
            else:
                graph.add_edge(*parted[index])
        return replace(self, doors=tuple(doors))

    def with_door_closed(self, random: np.random.Generator, *, moved: bool = False) -> Self | None:
        """Close a door that every shortest way passes, if there is one. With `moved`, open another in its wall."""
        for index in self._doors_on_the_way(random):
            closed = self._with_door(index, None)
            if self.grid.distance < closed.grid.distance and (moved or closed.grid.distance < np.inf):
                return self._with_door_elsewhere(index, random) if moved else closed
        return None

    def with_door_moved(self, random: np.random.Generator) -> Self:
        """Move a door that a shortest way passes along its wall."""
        return self._with_door_elsewhere(self._doors_on_the_way(random)[0], random)

    def _doors_on_the_way(self, random: np.random.Generator) -> list[int]:
        on_a_way = self.grid.on_a_shortest_way
        return [
            index for index in random.permutation(len(self.doors)).tolist() if on_a_way[self.partitions[index]].any()
        ]

    def _with_door_elsewhere(self, index: int, random: np.random.Generator) -> Self:
        others = [cell for cell in self.partitions[index] if cell != self.doors[index]]
        return self._with_door(index, others[random.integers(len(others))])

    def _with_door(self, index: int, cell: int | None) -> Self:
        return replace(self, doors=(*self.doors[:index], cell, *self.doors[index + 1 :]))


def _wall_lines(length: int, rooms: int, random: np.random.Generator) -> tuple[int, ...]:
    """Evenly spaced, then each shifted by up to a third of a room."""
    pitch = (length + 1) / rooms
    shift = int(min(pitch / 3, (int(pitch) - _LEAST_ROOM - 1) / 2))
    return tuple(int(room * pitch) - 1 + int(random.integers(-shift, shift + 1)) for room in range(1, rooms))


def moved_goals(grid: GridMap, count: int, random: np.random.Generator, *, far: bool = True) -> list[GridMap]:
    """Maps with one goal each, in different cells. With `far`, these lie in the half farthest from the start."""
    distances = grid.distances_from_start
    free = ~grid.walls.ravel() & (distances < np.inf) & (distances > 0) & ~grid.dynamics.goals
    if free.sum() < 2 * count:
        raise InvalidInput(f"needs {2 * count} free cells for its goal to move", "map")
    cells = np.flatnonzero(free & (distances >= (np.median(distances[free]) if far else 0)))
    return [replace(grid, goals=(goal,)) for goal in random.choice(cells, count, replace=False).tolist()]

"""Maps whose optimal action sequences lie a set Hamming distance apart, which is the paper's measure of a change."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scd_client.grid.maps import GridMap

ROUTE_STEPS = 24
_SIDE = ROUTE_STEPS // 2 + 2


def maps_apart(count: int, distance: int, random: np.random.Generator) -> list[GridMap]:
    """Each map has one shortest route, of steps right and down, which differs from the last map's in `distance` places.

    Walls stay from map to map unless the new route needs their cell. An odd distance also moves the goal, by one cell
    diagonally.
    """
    rightward = random.permutation(ROUTE_STEPS) < ROUTE_STEPS // 2
    maps, walls = [], np.zeros((_SIDE, _SIDE), bool)
    for _ in range(count):
        maps.append(_with_one_route(walls, np.cumsum([0, *np.where(rightward, 1, _SIDE)]), random))
        walls = maps[-1].walls
        turned_down = (distance + (rightward.sum() >= ROUTE_STEPS // 2)) // 2
        rights, downs = random.permutation(np.flatnonzero(rightward)), random.permutation(np.flatnonzero(~rightward))
        rightward[rights[:turned_down]], rightward[downs[: distance - turned_down]] = False, True
    return maps


def _with_one_route(walls: NDArray[np.bool_], route: NDArray[np.int64], random: np.random.Generator) -> GridMap:
    """Clear the route, and wall up cells of other shortest ways at random until there is none."""
    grid = GridMap(walls.copy(), 0, (int(route[-1]),))
    grid.walls.flat[route] = False
    while True:
        others, walls = np.setdiff1d(np.flatnonzero(grid.on_a_shortest_way), route), grid.walls.copy()
        if not len(others):
            # A change may fall within an episode, and must not shut the agent in. It can always step out of a wall.
            return replace(grid, walls=walls | np.isinf(grid.dynamics.distances).reshape(walls.shape))
        walls.flat[random.choice(others)] = True
        grid = replace(grid, walls=walls)

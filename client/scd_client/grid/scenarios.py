"""Schedules of changing maps."""

from collections.abc import Sequence

import numpy as np

from scd.errors import InvalidInput
from scd_client.grid.floor_plans import FloorPlan, moved_goals
from scd_client.grid.maps import GridMap
from scd_client.worlds.schedule import Segment

SCENARIOS = ("walls", "doors", "goal", "reopen", "slip", "large")
A, B, C, A_ALTERED = range(4)
_ORDER = (A, B, A, C, B, A_ALTERED, C, A, B, A_ALTERED)
_ATTEMPTS = 50


def generated(scenario: str, size: int, rooms: int, episodes: int, random: np.random.Generator) -> list[Segment]:
    """Ten segments: A B A C B A' C A B A', where A' is A with a door closed or moved. `reopen` alternates A and A'."""
    plan, altered = _with_a_door_altered(size, rooms, random, moved=scenario != "reopen" and random.random() < 0.5)
    if scenario == "reopen":
        return _segments([plan.grid, altered.grid], (0, 1) * 5, episodes, partial={1})
    if scenario == "goal":
        maps = [plan.grid, *moved_goals(plan.grid, 2, random), altered.grid]
        return _segments(maps, _ORDER, episodes, partial={B, C, A_ALTERED})
    others = [
        plan.with_other_doors(random) if scenario == "doors" else FloorPlan.generate(size, size, rooms, random)
        for _ in (B, C)
    ]
    return _segments([each.grid for each in (plan, *others, altered)], _ORDER, episodes, partial={A_ALTERED})


def from_files(paths: Sequence[str], episodes: int, random: np.random.Generator) -> list[Segment]:
    """Three rounds through the maps. A single map is joined by two with its goal elsewhere."""
    maps = [GridMap.read(path) for path in paths]
    for path, grid in zip(paths, maps, strict=True):
        if grid.walls.shape != maps[0].walls.shape:
            raise InvalidInput(
                f"has {grid.walls.shape} rows and columns, but {paths[0]} has {maps[0].walls.shape}", path
            )
    if len(maps) == 1:
        maps += moved_goals(maps[0], 2, random)
    altered = {context for context, grid in enumerate(maps) if context and (grid.walls != maps[0].walls).sum() <= 2}
    return _segments(maps, [*range(len(maps))] * 3, episodes, partial=altered)


def _with_a_door_altered(
    size: int, rooms: int, random: np.random.Generator, moved: bool
) -> tuple[FloorPlan, FloorPlan]:
    """Few rooms may leave no way round a closed door, and then it is moved."""
    for attempt in range(2 * _ATTEMPTS if rooms > 1 else 1):
        plan = FloorPlan.generate(size, size, rooms, random)
        if altered := plan.with_door_closed(random, moved=moved or attempt >= _ATTEMPTS):
            return plan, altered
    raise InvalidInput(f"no map of {rooms} by {rooms} rooms was found in which one door matters", "rooms")


def _segments(maps: Sequence[GridMap], order: Sequence[int], episodes: int, partial: set[int]) -> list[Segment]:
    """The contexts in `partial` are partial changes of the first."""
    regions = {context: maps[0].differences(maps[context]) for context in partial}
    return [
        Segment(
            context, maps[context], episodes, base=0 if context in partial else None, region=regions.get(context, [])
        )
        for context in order
    ]

from dataclasses import replace

import numpy as np

from scd_client.grid.floor_plans import FloorPlan
from scd_client.grid.maps import GridMap
from scd_client.learners.tape import Tape

TWO_DOORS = """
S..#...
......G
...#...
...#...
.......
"""


def two_doors(closed=False):
    return GridMap.parse(TWO_DOORS.replace("......G", "...#..G") if closed else TWO_DOORS)


def rooms(seed, size=21, count=3, door_width=1):
    return replace(FloorPlan.generate(size, size, count, np.random.default_rng(seed)), door_width=door_width)


def play(learner, world, episodes):
    """The episodes' steps."""
    batches = []
    for _ in range(episodes):
        tape = Tape(world.reset()[0], world.action_space)
        while not tape.ended:
            tape.reserve(tape.size + 500)
            learner.advance(world, tape, tape.size + 500)
        batches.append(tape.since(0))
    return batches


def seeded(world, seed=0):
    world.reset(seed=seed)
    return world

"""Ball catching (da Silva, Basso, Bazzan and Engel, 2006): a cat chases a ball on a torus."""

from functools import cache
from typing import Any

import numpy as np

from scd.errors import InvalidInput
from scd_client.grid.maps import OFFSETS, UP
from scd_client.grid.world import Dynamics, TableWorld


class BallWorld(TableWorld):
    """The ball rolls a cell a step in one of the four directions, which is the context.

    The cat's actions are up, right, down, left and wait. The state is where the ball lies as seen from the cat,
    `rows down * size + columns right`. It starts at random, and at 0 the ball is caught.
    """

    def __init__(self, size: int = 15, direction: int = UP, **settings: Any) -> None:
        if not 2 <= size <= 1000:
            raise InvalidInput(f"must be from 2 to 1000, not {size}", "size")
        super().__init__(_rolling(size, direction), **settings)
        self.size = size

    def change(self, direction: int) -> None:
        self.change_dynamics(_rolling(self.size, direction))


@cache
def _rolling(size: int, direction: int) -> Dynamics:
    if direction not in range(len(OFFSETS)):
        raise InvalidInput(f"must be 0 (up), 1 (right), 2 (down) or 3 (left), not {direction!r}", "direction")
    states = np.arange(size * size)
    rows, columns = np.divmod(states[:, None], size)
    down, right = (np.array(OFFSETS[direction]) - [*OFFSETS, (0, 0)]).T
    return Dynamics((rows + down) % size * size + (columns + right) % size, states == 0, states[1:])

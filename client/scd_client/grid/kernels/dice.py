"""Random numbers for kernels. Passing a NumPy generator costs more than a whole batch of steps."""

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined

Dice = NDArray[np.uint64]


def new_dice(generator: np.random.Generator) -> Dice:
    return generator.integers(2**63, size=1, dtype=np.uint64)


@inlined
def uniform(dice: Dice) -> float:
    """The next number of SplitMix64 (Steele, Lea and Flood, 2014), scaled to [0, 1)."""
    dice[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = dice[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@inlined
def below(dice: Dice, count: int) -> int:
    return int(uniform(dice) * count)

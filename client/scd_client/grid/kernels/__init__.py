"""The compiled parts. World and learners share this package, so that a batch of steps runs in one call.

Their state is held in record arrays: a kernel takes few arguments, and a copy is a few blocks of memory.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Records = NDArray[Any]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.uint8]


def record(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)

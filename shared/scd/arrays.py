"""Names for the arrays that the package passes around, and helpers for the kernels that read them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
Records = NDArray[Any]

# Casts for kernels. numba checks no unsigned index for being negative, and compiles a kernel once for each constant
# or integer width that it is given.
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
single: Callable[[Any], float] = np.float32  # type: ignore[assignment]

_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))


def record(*fields: tuple[Any, ...]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


@inlined
def clipped(value: float, bound: float) -> float:
    """NaN stays."""
    return min(max(value, -bound), bound)


@inlined
def quick_log(value: float) -> float:
    """log(value) to five digits, for a positive single. It is quicker than `math.log`.

    With value = 2^e m and m near 1:  log(value) = e log(2) + 2 atanh((m - 1) / (m + 1))
    """
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    mantissa = float32_of(np.int32(bits - np.int32(exponent << 23)))
    ratio = (mantissa - single(1)) / (mantissa + single(1))
    square = ratio * ratio
    return single(exponent) * single(0.69314718) + ratio * (
        single(2) + square * (single(2 / 3) + square * single(0.41))
    )


@inlined
def float32_of(bits: Any) -> float:
    return single(np.int32(bits).view(np.float32))

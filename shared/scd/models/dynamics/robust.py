"""Sizes that outliers do not move, by column. A few hundred rows are enough for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_NORMAL_QUANTILE, _QUANTILE = 1.2816, 0.8
_TAIL, _TAIL_DEVIATIONS = 0.95, 2.5


def quantile(values: NDArray[Any], share: float) -> NDArray[Any]:
    some = np.sort(values[:: len(values) // 768 + 1].T)
    return some[:, int(share * some.shape[1])]


def deviation(errors: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(quantile(np.abs(errors), _QUANTILE) / np.float32(_NORMAL_QUANTILE)).clip(1e-3)


def spread(errors: NDArray[Any]) -> NDArray[Any]:
    """As `deviation`, but what comes on one step in twenty is no outlier, as with a reward that is 0 or 1."""
    return np.asarray(np.maximum(deviation(errors), quantile(np.abs(errors), _TAIL) / np.float32(_TAIL_DEVIATIONS)))

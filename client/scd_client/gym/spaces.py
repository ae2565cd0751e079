"""Observations and actions as a detector takes them. Everything is copied, as environments may reuse their arrays."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from math import prod
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from scd.errors import InvalidInput, LimitExceeded
from scd.limits import MAX_DIMENSIONS

Summary = Callable[[Any], Any]
"""A user's function from an observation or action to a symbol or a vector."""

_ARRAYS = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


class Encoder:
    """`one` encodes a value of the space, and `many` a batch of them as an array with one entry each."""

    one: Callable[[Any], Any]

    def many(self, batch: Any, count: int) -> NDArray[Any]:
        raise NotImplementedError


def encoder(space: Space[Any], summary: Summary | None, option: str) -> Encoder:
    """`option` names the argument by which users pass `summary`."""
    return _Flattened(space, option) if summary is None else _Summarised(space, summary)


class _Flattened(Encoder):
    """Every number in the space, in the space's order: floats if any part is, or else integers."""

    def __init__(self, space: Space[Any], option: str) -> None:
        advice = f"pass {option}=, a function that picks out what matters, such as a position or an embedding"
        parts = list(_parts(space, ()))
        for _, part in parts:
            if not isinstance(part, _ARRAYS):
                raise InvalidInput(f"a {type(part).__name__} space cannot be watched; {advice}", option)
        self._paths = [path for path, _ in parts]
        size = sum(prod(part.shape or ()) for _, part in parts)
        if size > MAX_DIMENSIONS:
            raise LimitExceeded(f"the space has {size:,} numbers, over the limit of {MAX_DIMENSIONS}; {advice}", option)
        self._type = np.float64 if any(np.dtype(part.dtype).kind == "f" for _, part in parts) else np.int64
        self._is_symbol = isinstance(space, spaces.Discrete)
        if self._is_symbol:
            self.one = int
        elif self._type is np.float64 and isinstance(space, spaces.Box) and len(space.shape) == 1:
            self.one = partial(np.array, dtype=np.float64, ndmin=1)
        else:
            self.one = self._joined

    def many(self, batch: Any, count: int) -> NDArray[Any]:
        parts = [np.asarray(reduce(getitem, path, batch)).reshape(count, -1) for path in self._paths]
        rows = np.concatenate(parts, axis=1, dtype=self._type, casting="unsafe")
        return rows[:, 0] if self._is_symbol else rows

    def _joined(self, value: Any) -> tuple[Any, ...]:
        numbers = []
        for path in self._paths:
            numbers += np.asarray(reduce(getitem, path, value), self._type).ravel().tolist()
        return tuple(numbers)


class _Summarised(Encoder):
    def __init__(self, space: Space[Any], summary: Summary) -> None:
        self._space, self._summary = space, summary
        self._batched: Space[Any] | None = None
        self.one = self._copy

    def many(self, batch: Any, count: int) -> NDArray[Any]:
        if self._batched is None:
            self._batched = batch_space(self._space, count)
        return np.fromiter(map(self._copy, iterate(self._batched, batch)), object, count)

    def _copy(self, value: Any) -> Any:
        summary = self._summary(value)
        if isinstance(summary, np.ndarray):
            return summary.tolist()
        return summary.copy() if isinstance(summary, list) else summary


def _parts(space: Space[Any], path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.spaces
        for key, part in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
            yield from _parts(part, (*path, key))
    else:
        yield path, space

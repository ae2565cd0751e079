"""Observations and actions as a detector takes them. Everything is copied, as environments may reuse their arrays."""

import re
import zlib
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
Path = tuple[Any, ...]
"""The keys that lead to a part of a Dict or Tuple."""

_ARRAYS = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)
_CLOCK = re.compile(r"((relative|elapsed|current|episode)_)?(t|time|clock|tick|(time_?)?step)s?(_count)?")
_NOTICES = {"env_change", "delta_change"}  # ns-gym's word that it changed the world


class Encoder:
    """`one` encodes a value of the space, and `many` a batch of them as an array with one entry each."""

    one: Callable[[Any], Any]

    def many(self, batch: Any, count: int) -> NDArray[Any]:
        raise NotImplementedError


def encoder(space: Space[Any], summary: Summary | None, option: str) -> Encoder:
    """`option` names the argument by which users pass `summary`."""
    if summary is not None:
        return _Summarised(space, summary)
    parts = dict(_parts(space, ()))
    if all(map(_is_constant, parts.values())):
        return _Constant()
    world = {path: part for path, part in parts.items() if not _is_bookkeeping(path, part)}
    if option == "state" and 0 < len(world) < len(parts) and not any(map(_holds_floats, world.values())):
        # Beside symbols, a clock would split each state into one for every step, or make the stream continuous.
        return _Flattened(world, option, is_symbol=[type(part) for part in world.values()] == [spaces.Discrete])
    return _Flattened(parts, option, is_symbol=isinstance(space, spaces.Discrete))


class _Constant(Encoder):
    """For a space with nothing to tell, such as a bandit's observations."""

    def __init__(self) -> None:
        self.one = self._zero

    def many(self, batch: Any, count: int) -> NDArray[Any]:
        return np.zeros(count, np.int64)

    def _zero(self, value: Any) -> int:
        return 0


class _Flattened(Encoder):
    """Every number in the parts, in their order: floats if any part is, or else integers, with a text as its CRC-32."""

    def __init__(self, parts: dict[Path, Space[Any]], option: str, is_symbol: bool) -> None:
        advice = f"pass {option}=, a function that picks out what matters, such as a position or an embedding"
        self._type = np.float64 if any(map(_holds_floats, parts.values())) else np.int64
        for part in parts.values():
            if not (isinstance(part, _ARRAYS) or (_holds_text(part) and self._type is np.int64)):
                where = " beside floats" if _holds_text(part) else ""
                raise InvalidInput(f"a {type(part).__name__} space cannot be watched{where}; {advice}", option)
        size = sum(prod(part.shape or ()) for part in parts.values())
        if size > MAX_DIMENSIONS:
            raise LimitExceeded(f"the space has {size:,} numbers, over the limit of {MAX_DIMENSIONS}; {advice}", option)
        self._readers = [(path, _checksums if _holds_text(part) else np.asarray) for path, part in parts.items()]
        self._is_symbol, whole = is_symbol, parts.get(())
        if isinstance(whole, spaces.Discrete):
            self.one = int
        elif self._type is np.float64 and isinstance(whole, spaces.Box) and len(whole.shape) == 1:
            self.one = partial(np.array, dtype=np.float64, ndmin=1)
        else:
            self.one = self._joined

    def many(self, batch: Any, count: int) -> NDArray[Any]:
        parts = [read(reduce(getitem, path, batch)).reshape(count, -1) for path, read in self._readers]
        rows = np.concatenate(parts, axis=1, dtype=self._type, casting="unsafe")
        return rows[:, 0] if self._is_symbol else rows

    def _joined(self, value: Any) -> Any:
        numbers = []
        for path, read in self._readers:
            numbers += read(reduce(getitem, path, value)).astype(self._type).ravel().tolist()
        return numbers[0] if self._is_symbol else tuple(numbers)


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


def _parts(space: Space[Any] | None, path: Path) -> Iterator[tuple[Path, Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.spaces
        for key, part in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
            yield from _parts(part, (*path, key))
    elif space is not None:
        yield path, space


def _is_bookkeeping(path: Path, part: Space[Any]) -> bool:
    """Whether a part tells of the run and not of the world. A clock's space is any number's, so its name decides."""
    is_number = isinstance(part, spaces.Box) and prod(part.shape) == 1
    return bool(_NOTICES.intersection(path) or (is_number and path and _CLOCK.fullmatch(str(path[-1]))))


def _is_constant(part: Space[Any]) -> bool:
    if isinstance(part, spaces.Box):
        return np.array_equal(part.low, part.high)
    return isinstance(part, spaces.Discrete) and bool(part.n == 1)


def _holds_floats(part: Space[Any]) -> bool:
    return part.dtype is not None and part.dtype.kind == "f"


def _holds_text(part: Space[Any]) -> bool:
    return part.dtype is not None and part.dtype.kind == "U"


def _checksums(texts: Any) -> NDArray[np.int64]:
    return np.array([zlib.crc32(text.encode()) for text in np.ravel(texts)], np.int64)

"""A stream's stored steps, summed up in bins for plotting."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from time import thread_time
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from scd import InvalidInput
from scd.steps import Batch
from scd.steps.batch import TERMINATED, TRUNCATED
from scd.steps.codec import decode_batch
from scd.steps.columns import Column, describe
from scd.steps.layout import Layout
from scd.steps.times import iso_text
from scd_server.limits import MAX_TRACE_BINS, MAX_TRACE_CHANNELS
from scd_server.store.records import Moved, Store, StreamRow

_COMMONEST = 6
# A reply ends early once it has read for this long, or this many numbers. Its reader asks for the rest.
_READ_SECONDS, _READ_VALUES = 0.2, 2_000_000

Edges = NDArray[np.int64]
"""The first index of each bin."""


@dataclass
class Numbers:
    """`count` leaves out the gaps. A bin with nothing else has null for the other three."""

    name: str
    count: list[int]
    low: list[float | None]
    mean: list[float | None]
    high: list[float | None]


@dataclass
class Value:
    value: Any
    count: list[int]


@dataclass
class Symbols:
    """`count` leaves out the gaps. `values` are the commonest in this reply."""

    name: str
    count: list[int]
    values: list[Value]


@dataclass
class Episodes:
    """How many `ended` in each bin, and the steps and the part of its `reward` that came after the last of them."""

    ended: list[int]
    reward: list[float]
    open_steps: list[int]
    open_reward: list[float]


@dataclass
class Trace:
    """Bins start at `steps`, whose `times` these are, and the last ends at `stop`. `names` lists every channel."""

    names: list[str]
    stop: int
    steps: list[int] = field(default_factory=list)
    times: list[str | None] = field(default_factory=list)
    channels: list[Numbers | Symbols] = field(default_factory=list)
    episodes: Episodes | None = None


def trace(
    store: Store, row: StreamRow, start: int, stop: int | None, stride: int | None, wanted: Sequence[str]
) -> Trace:
    """Bins end at the multiples of `stride`."""
    stop = row.steps if stop is None else min(stop, row.steps)
    if not (described := msgspec.json.decode(row.summary)["layout"]):
        return Trace([], stop)
    layout, start = replace(Layout(**described), unread=()), max(start, row.trimmed)
    names = _names(layout)
    for name in wanted:
        if name not in names:
            raise InvalidInput(f"this stream has no channel {describe(name)}", "channel")
    if start >= stop:
        return Trace(names, stop)
    stride = stride or -(-(stop - start) // (MAX_TRACE_BINS // 2))
    stop = min(stop, (start // stride + MAX_TRACE_BINS) * stride)
    batches = list(_read(store, row.id, layout, start, stop))
    length = sum(map(len, batches))
    edges = np.arange(-(start % stride), length, stride).clip(0)
    chosen = wanted or names[:MAX_TRACE_CHANNELS]
    channels = [_channel(name, [_column(batch, layout, name) for batch in batches], edges) for name in chosen]
    return Trace(
        names, start + length, (start + edges).tolist(), _times(batches, edges), channels, _episodes(batches, edges)
    )


def _read(store: Store, stream_id: int, layout: Layout, start: int, stop: int) -> Iterator[Batch]:
    step, deadline = start, thread_time() + _READ_SECONDS
    stop = min(stop, start + _READ_VALUES // (1 + layout.state_width))
    for first, data in store.batches(stream_id, store.boundary(stream_id, start), stop):
        if first > step:
            break
        yield (batch := layout.conform(decode_batch(data)[step - first : stop - first]))
        step += len(batch)
        if step == stop or thread_time() > deadline:
            return
    raise Moved


def _names(layout: Layout) -> list[str]:
    if layout.is_series:
        return list(layout.outputs)
    if not layout.is_transitions:
        return [layout.columns[0].removesuffix("s")]
    actions = [f"action[{place}]" for place in range(layout.action_width)] or ["action"]
    states = [f"state[{place}]" for place in range(layout.state_width)] or ["state"]
    return ["reward"] * ("rewards" in layout.columns) + states + actions


def _column(batch: Batch, layout: Layout, name: str) -> Column | list[Any]:
    """An array of numbers, or a list of symbols."""
    if name in layout.texts:
        return batch.texts[name].tolist() if name in batch.texts else [None] * len(batch)
    if layout.is_series and name in layout.names:
        return batch.data()["states"][:, layout.names.index(name)]
    singular, _, place = name.removesuffix("]").partition("[")
    column = batch.data()[f"{singular}s"]
    if place or name == "reward":
        return column[:, int(place)] if place else column
    return list(map(tuple, column.tolist())) if column.ndim > 1 else column.tolist()


def _channel(name: str, parts: list[Any], edges: Edges) -> Numbers | Symbols:
    if isinstance(parts[0], list):
        return _symbols(name, list(chain.from_iterable(parts)), edges)
    numbers = np.concatenate(parts)
    count = np.add.reduceat(numbers == numbers, edges)
    mean = np.add.reduceat(np.nan_to_num(numbers), edges) / np.where(count, count, np.nan)
    low, high = np.fmin.reduceat(numbers, edges), np.fmax.reduceat(numbers, edges)
    return Numbers(name, count.tolist(), low.tolist(), mean.tolist(), high.tolist())  # NaN is written as null


def _symbols(name: str, symbols: list[Any], edges: Edges) -> Symbols:
    (counts := Counter(symbols)).pop(None, None)
    code_of = {symbol: code for code, (symbol, _) in enumerate(counts.most_common(_COMMONEST))}
    codes = np.fromiter(map((code_of | {None: -1}).get, symbols, repeat(_COMMONEST)), np.int8, len(symbols))
    values = [Value(symbol, np.add.reduceat(codes == code, edges).tolist()) for symbol, code in code_of.items()]
    return Symbols(name, np.add.reduceat(codes >= 0, edges).tolist(), values)


def _times(batches: list[Batch], edges: Edges) -> list[str | None]:
    if all(batch.times is None for batch in batches):
        return [None] * len(edges)
    seconds, zones = (_joined(batches, part, np.nan)[edges].tolist() for part in ("times", "zones"))
    return list(map(iso_text, seconds, zones))


def _episodes(batches: list[Batch], edges: Edges) -> Episodes:
    is_end = _joined(batches, "flags", 0) & (TERMINATED | TRUNCATED) > 0
    earned = np.append(0, np.cumsum(_joined(batches, "rewards", 0)))
    stops = np.append(edges[1:], len(is_end))
    opened = np.maximum(edges, np.maximum.reduceat(is_end * np.arange(1, len(is_end) + 1), edges))
    return Episodes(
        ended=np.add.reduceat(is_end, edges).tolist(),
        reward=(earned[stops] - earned[edges]).tolist(),
        open_steps=(stops - opened).tolist(),
        open_reward=(earned[stops] - earned[opened]).tolist(),
    )


def _joined(batches: list[Batch], name: str, absent: float) -> Column:
    columns = (getattr(batch, name) for batch in batches)
    return np.concatenate(
        [np.full(len(batch), absent) if part is None else part for batch, part in zip(batches, columns, strict=True)]
    )

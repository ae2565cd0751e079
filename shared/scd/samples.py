"""Keeps a bounded run of raw steps for each context, from which any version of the detector can rebuild it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from scd.codec import decode_batch, encode_batch
from scd.layout import Layout
from scd.steps import DATA, FLAGS, Batch

_MOST_STEPS = 8192
_MOST_NUMBERS = 1 << 17
_WORTH_ENCODING = 64


class Run(NamedTuple):
    start: int
    context: int
    """The context that was active as the steps came. The events have the last word on whose they are."""
    length: int
    data: bytes


class Samples:
    def __init__(self, layout: Layout, runs: Iterable[Run] = ()) -> None:
        self._columns = layout.columns
        numbers = 2 * layout.state_width + layout.action_width + 1
        self._allowance, self._step_bytes = min(_MOST_STEPS, _MOST_NUMBERS // numbers), 8 * numbers
        self._runs = list(runs)
        self._taken: Counter[int] = Counter()
        for run in self._runs:
            self._taken[run.context] += run.length
        self._context = self._start = 0
        self.waiting: list[tuple[Any, ...]] = []
        """Single steps from `_start` on, each with an entry for all of DATA and FLAGS."""

    @property
    def nbytes(self) -> int:
        return self._taken.total() * self._step_bytes + 200 * len(self.waiting)

    def room(self) -> int:
        """How many more steps the active context's sample takes."""
        return self._allowance - self._taken[self._context] - len(self.waiting)

    def switch(self, step: int, context: int, retired: Iterable[int] = ()) -> None:
        """From `step` on, `context` is active."""
        self.flush()
        self._start, self._context = step, context
        for gone in retired:
            self._runs = [run for run in self._runs if run.context != gone]
            del self._taken[gone]

    def extend(self, batch: Batch, start: int, stop: int) -> None:
        if (stop := min(stop, start + self.room())) <= start:
            return
        kept = batch[start:stop]
        if len(kept) >= _WORTH_ENCODING:
            self.flush()
            self._keep(kept)
            return
        data = kept.data()
        columns = [data[name].tolist() if name in data else [None] * len(kept) for name in DATA]
        flags = [[flags & bit > 0 for flags in kept.flags.tolist()] for bit in FLAGS.values()]
        self.waiting += zip(*columns, *flags, strict=True)
        if len(self.waiting) >= 16 * _WORTH_ENCODING:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            columns = dict(zip((*DATA, *FLAGS), zip(*self.waiting, strict=True), strict=True))
            flags = {name: np.array(columns[name], bool) for name in FLAGS if any(columns[name])}
            self.waiting.clear()
            self._keep(Batch.parse({name: columns[name] for name in self._columns} | flags))

    def runs(self) -> list[Run]:
        self.flush()
        return self._runs

    def _keep(self, batch: Batch) -> None:
        self._runs.append(Run(self._start, self._context, len(batch), encode_batch(batch)))
        self._taken[self._context] += len(batch)
        self._start += len(batch)


def decoded(runs: Iterable[Run]) -> Iterator[tuple[int, Batch]]:
    return ((run.start, decode_batch(run.data)) for run in runs)

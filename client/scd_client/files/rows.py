"""Reads what holds for a whole source: its columns, its decimal mark, its times and its groups."""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats
from scd_client.files import names, spelling
from scd_client.files.column import Column, joined
from scd_client.files.formats import read_chunks
from scd_client.files.options import Reading
from scd_client.files.source import Source
from scd_client.files.times import Clock


class Rows(NamedTuple):
    columns: list[Column]
    moments: Floats | None
    """Seconds and zone, if there are times."""

    def take(self, places: NDArray[Any]) -> "Rows":
        moments = None if self.moments is None else self.moments[places]
        return Rows([column.take(places) for column in self.columns], moments)


class Reader:
    def __init__(self, source: Source, reading: Reading) -> None:
        self.source, self.reading = source, reading
        self.picked: dict[str, list[int]] = {}
        self.clock = Clock(reading.day_first)

    def __iter__(self) -> Iterator[tuple[str | None, Rows]]:
        """Rows by their value for --by."""
        mark = self.reading.decimal
        for number, chunk in enumerate(read_chunks(self.source, self.reading)):
            columns, titles = list[Column](), set[str]()
            for place, name, cells in zip(count(1), chunk.names or [""] * len(chunk.columns), chunk.columns):
                titles.add(title := f"{name} ({place})" if name in titles else name or str(place))
                columns.append(Column(name, title, cells, chunk.rows, None))
            mark = mark or spelling.decimal_mark([column.sample for column in columns if not column.mark])
            for column in columns:
                column.mark = column.mark or mark
            if not number:
                self._choose(columns)
            yield from self._split(Rows(columns, self.clock.read(columns) if self.clock.columns else None))

    def _choose(self, columns: list[Column]) -> None:
        header = [column.name for column in columns]
        self.picked = {role: names.pick(header, role, words) for role, words in self.reading.columns.items()}
        taken = {place for role, places in self.picked.items() if role != "label" for place in places}
        free = {p: columns[p] for p, name in enumerate(header) if p not in taken and not names.role_of(name)}
        self.clock.find(free if len(columns) > 1 else {}, self.picked.get("label", []))

    def _split(self, rows: Rows) -> Iterator[tuple[str | None, Rows]]:
        if not (keys := [rows.columns[place] for place in self.picked.get("by", [])]):
            yield None, rows
            return
        groups, codes = joined(keys, "/").distinct
        known: dict[str, int] = {}
        codes = np.array([known.setdefault(group, len(known)) for group in groups])[codes]  # "a " is "a"
        places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
        yield from zip(known, map(rows.take, places), strict=False)

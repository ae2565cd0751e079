"""What one stream's rows have shown so far."""

from itertools import combinations

from scd_client.files.column import joined
from scd_client.files.order import Order, check_one_stream
from scd_client.files.plan import Plan, make_plan
from scd_client.files.profile import Profile
from scd_client.files.rows import Reader, Rows

_MOST_PAIRED = 8
"""Streams may be named by two columns, such as a host and a metric."""


class Survey:
    def __init__(self, reader: Reader, goes_on: bool) -> None:
        self.reader, self.rows, self._is_whole = reader, 0, False
        self._goes_on, self._order, self._profiles = goes_on, Order(), list[Profile]()

    def add(self, rows: Rows) -> None:
        if self._is_whole:
            return
        is_first, self.rows = not self.rows, self.rows + len(rows.columns[0].rows)
        self._profiles += [Profile(column.name, column.title) for column in rows.columns[len(self._profiles) :]]
        for profile, column in zip(self._profiles, rows.columns, strict=True):
            profile.rows = self.rows
            profile.add(column)
        if rows.moments is None or self.reader.reading.keep_order:
            return
        self._order.add(rows.moments[:, 0], rows.columns[0].rows)
        found = self.reader.clock.found
        if is_first and "by" not in self.reader.picked:
            keys = [
                rows.columns[p] for p, each in enumerate(self._profiles) if each.may_name_streams and p not in found
            ]
            for columns in *combinations(keys, 1), *combinations(keys[:_MOST_PAIRED], 2):
                check_one_stream(rows.moments[:, 0], joined(columns, "/"))

    def close(self) -> None:
        self._is_whole = True
        self._order.check(" and ".join(repr(self._profiles[place].title) for place in self.reader.clock.columns))

    def plan(self) -> Plan:
        clock, reading = self.reader.clock, self.reader.reading
        picked = ({"label" if clock.doubtful else "times": clock.columns} if clock.columns else {}) | self.reader.picked
        counts_down = not (clock.columns or reading.keep_order) and any(each.is_countdown for each in self._profiles)
        is_reversed = self._order.is_reversed or counts_down
        return make_plan(self._profiles, picked, clock.found, reading.kind, is_reversed, self._goes_on)

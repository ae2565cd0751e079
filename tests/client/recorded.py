"""Files for `scd detect`, and the steps that it reads from them."""

import csv
from datetime import datetime, timedelta

import numpy as np

from scd import Report
from scd.steps import FLAGS
from scd.steps.layout import Layout
from scd.steps.times import iso_text
from scd_client.files.options import Reading
from scd_client.files.scan import Scan
from scd_client.files.source import Source


class Recorder:
    """Stands in for a detector, and keeps the steps as a stream would take them."""

    def __init__(self, kind):
        self.kind, self.times, self.steps, self._columns = kind, [], 0, {}

    def feed(self, batch):
        batch = Layout.of(batch, self.kind).conform(batch)
        columns = batch.data() | {name: batch.flag(bit) for name, bit in FLAGS.items()}
        if batch.names:
            columns["states"] = np.array(list(batch.to_columns()["states"].values()), object).T
        for name, column in columns.items():
            self._columns.setdefault(name, []).extend(column.tolist())
        if batch.times is not None:
            self.times += map(iso_text, batch.times.tolist(), batch.zones.tolist())
        self.steps += len(batch)
        return Report("no_change", 0, self.steps, 0, False, [], [])

    def columns(self):
        return {name: column for name, column in self._columns.items() if name not in FLAGS or any(column)}


def scan(path, encoding="utf-8", **options):
    """The watches by group, each with a recorder."""
    scan = Scan(Source(path, encoding), Reading(**options))
    list(scan.run(lambda watch: setattr(watch, "detector", Recorder(watch.plan.kind))))
    return scan.watches


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def minutes(count, start=datetime(2026, 3, 2)):
    return [(start + timedelta(minutes=step)).isoformat() for step in range(count)]


def plant(rows=1200):
    """Pressure rises from 50 to 55 half-way."""
    pressure, flow = np.random.default_rng(0).normal(size=(2, rows))
    pressure += np.repeat([50, 55], rows // 2)
    return {"time": minutes(rows), "pressure": pressure.round(2).tolist(), "flow": flow.round(2).tolist()}

"""Tables as engineers keep them: which columns are watched, their times, and the order of their rows."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from scd import ScdError
from scd_client.files import source
from tests.client.recorded import minutes, plant, scan, write_csv

ROWS = 400
STEPS = np.arange(ROWS)
PLANT = plant(ROWS)
MOMENTS = list(map(datetime.fromisoformat, minutes(ROWS, datetime(2026, 3, 12, 20))))
"""Through a midnight, after which the day is over 12."""


@pytest.fixture(params=[3000, 2**20], ids=["blocks", "whole"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", request.param)

    def read(table, **options):
        watches = scan(write_csv(tmp_path / "a.csv", table), **options)
        return watches.get(None, watches)

    return read


def rows_of(table, places):
    return {name: [cells[place] for place in places] for name, cells in table.items()}


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("state", ["RUNNING"] * ROWS, "constant"),
        ("note", [""] * ROWS, "empty"),
        ("LineId", STEPS, "a counter"),
        ("energy", np.sqrt(STEPS), "a counter"),
        ("uptime", STEPS % 150, "a counter"),
        ("Pid", STEPS * 7919 % 13, "an id"),
        ("trace", [f"{step * 7919:x}z" for step in STEPS], "too many values"),
        ("order", 10**17 + STEPS * 7919 % ROWS, "too many values"),
        ("message", [f"user {step % 30} has logged in" for step in STEPS], "free text"),
        ("received", [f"2026-03-0{1 + step // 100}" for step in STEPS], "a step or time"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_left_out_is_named(read, name, cells, why):
    plan = read({name: cells} | PLANT).plan
    assert plan.watched == {"states": ["pressure", "flow"], "times": ["time"]}
    assert plan.left_out == {name: why}


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("state", ["RUNNING"] * (ROWS - 1) + ["FAULT"]),
        ("alarm", [None] * (ROWS - 1) + ["E42"]),
        ("fault", ["-"] * (ROWS - 1) + ["E42"]),
        ("action", ["open", "shut"] * (ROWS // 2)),
        ("terminal", ["T1", "T2"] * (ROWS // 2)),
        ("status", ["200", "404"] * (ROWS // 2)),
        ("EventId", [str(step % 50) for step in STEPS]),
        ("setpoint", [50] * 200 + [55] * 200),
        ("t", np.random.default_rng(0).exponential(size=ROWS).tolist()),
        ("loss", (1 / (1 + STEPS)).tolist()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rest_is_watched(read, name, cells):
    expected = [list(row) for row in zip(PLANT["pressure"], PLANT["flow"], cells, strict=True)]
    assert read(PLANT | {name: cells}).detector.columns() == {"states": expected}


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("status", ["200", "200.0", "404.0", "404"], ["200", "200", "404", "404"]),
        ("sales", ["$1,200.50", "($155.25)"], [1200.5, -155.25]),
    ],
)
def test_cells_are_read_as_their_writers_meant_them(read, name, cells, values):
    rows = read(PLANT | {name: cells * (ROWS // len(cells))}).detector.columns()["states"]
    assert [row[-1] for row in rows[: len(cells)]] == values


def test_a_few_whole_numbers_with_times_are_measurements(read):
    degrees = (20 + STEPS * 7 % 3).tolist()
    assert read({"time": PLANT["time"], "degrees": degrees}).plan.is_table
    assert not read({"time": PLANT["time"], "mode": degrees}).plan.is_table


def test_a_key_first_written_late_is_watched(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    records = [{"x": x} for x in PLANT["flow"]] + [{"x": 0, "y": 2.5}]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert scan(path)[None].detector.columns()["states"] == [[record["x"], record.get("y")] for record in records]


@pytest.mark.parametrize(
    "forms",
    [
        ["%Y-%m-%d %H:%M:%S"],
        ["%Y-%m-%d %H:%M:%S,000"],
        ["%Y/%m/%d %H:%M"],
        ["%d.%m.%Y %H:%M"],
        ["%d/%m/%Y %H:%M"],
        ["%m/%d/%y %I:%M:%S %p"],
        ["%d-%b-%Y %H:%M"],
        ["%a %b %d %H:%M:%S %Y"],
        ["%d/%m/%Y", "%H:%M:%S"],
    ],
    ids=str,
)
def test_dates_become_times(read, forms):
    times = {f"when {place}": [moment.strftime(form) for moment in MOMENTS] for place, form in enumerate(forms)}
    assert read(times | {"x": PLANT["flow"]}).detector.times == [moment.isoformat() for moment in MOMENTS]


@pytest.mark.parametrize(
    ("write", "last"),
    [
        (lambda moment: f"{moment:%H:%M:%S}.25", "1970-01-02T02:39:00.250000"),
        (lambda moment: f"[{moment:%d/%b/%Y:%H:%M:%S} -0700]", "2026-03-13T02:39:00-07:00"),
        (lambda moment: f"{moment.isoformat()}Z", "2026-03-13T02:39:00+00:00"),
        (lambda moment: moment.replace(tzinfo=UTC).timestamp(), "2026-03-13T02:39:00+00:00"),
        (lambda moment: int(moment.replace(tzinfo=UTC).timestamp()) * 10**9, "2026-03-13T02:39:00+00:00"),
    ],
    ids=["clock", "web server", "UTC", "Unix seconds", "nanoseconds"],
)
def test_other_forms_of_time(read, write, last):
    times = ["", *map(write, MOMENTS[1:])]
    assert read(PLANT | {"time": times}).detector.times[:: ROWS - 1] == [None, last]


def test_typed_times_keep_their_zone(tmp_path):
    times = pa.array(MOMENTS, pa.timestamp("ns", "+02:00"))
    parquet.write_table(pa.table(PLANT | {"time": times}), tmp_path / "a.parquet")
    assert scan(tmp_path / "a.parquet")[None].detector.times[1] == "2026-03-12T22:01:00+02:00"


def test_a_workbook_as_a_spreadsheet_saves_it():
    path = Path(__file__).with_name("plant.xlsx")
    recorder = scan(path)[None].detector
    assert recorder.columns() == {"states": [[50.25, "ok"], [None, "slow"], [1234, "ok"], [49.5, "ok"]]}
    assert recorder.times == minutes(4)
    assert scan(path, sheet="Notes")[None].detector.columns() == {"actions": ["checked"]}


@pytest.mark.parametrize("times", [PLANT["time"], (STEPS / 10).tolist()], ids=["dates", "seconds"])
def test_falling_times_are_read_from_the_end(read, times):
    table = PLANT | {"time": times, "line": STEPS}
    backwards = rows_of(table, STEPS[::-1])
    assert read(backwards).detector.columns() == read(table).detector.columns()
    assert read(backwards, keep_order=True).detector.columns()["states"][0][0] == PLANT["pressure"][-1]


@pytest.mark.parametrize(
    "places",
    [np.where(STEPS < 200, STEPS, STEPS - 60), STEPS ^ 1, STEPS // 10],
    ids=["clock change", "late rows", "repeats"],
)
def test_small_steps_back_are_ordinary(read, places):
    times = rows_of(PLANT, places)["time"]
    events = np.random.default_rng(0).choice(["a", "b", "c"], ROWS)
    assert read(PLANT | {"time": times, "event": events}).detector.times == times


@pytest.mark.parametrize(
    ("places", "message"),
    [
        (np.random.default_rng(0).permutation(ROWS), "the times in 'time' are in no order"),
        (np.roll(STEPS, 100), "row 102: the times in 'time' jump against their order"),
    ],
    ids=["shuffled", "two halves"],
)
def test_rows_out_of_order_are_refused(read, places, message):
    with pytest.raises(ScdError, match=message):
        read(rows_of(PLANT, places))
    assert read(rows_of(PLANT, places), keep_order=True).detector.steps == ROWS


@pytest.mark.parametrize("order", [STEPS, STEPS[::-1], STEPS.reshape(-1, 4).T.ravel()], ids=["mixed", "back", "apart"])
def test_several_hosts_need_by(read, order):
    hosts = {"time": rows_of(PLANT, STEPS // 4)["time"], "box": [f"web-{step % 4}" for step in STEPS]}
    table = rows_of(PLANT | hosts | {"sent": STEPS * (1 + STEPS % 4)}, order)
    with pytest.raises(ScdError, match="give --by"):
        read(table)
    watch = read(table, columns={"by": "box"})["web-2"]
    assert [flow for _, flow in watch.detector.columns()["states"]] == PLANT["flow"][2::4]
    assert watch.plan.left_out == {"sent": "a counter"}


def test_two_columns_may_name_a_stream(read):
    keys = {"host": ["a", "a", "b", "b"] * (ROWS // 4), "metric": ["cpu", "disk"] * (ROWS // 2)}
    table = keys | {"time": rows_of(PLANT, STEPS // 4)["time"], "value": PLANT["flow"]}
    with pytest.raises(ScdError, match="give --by 'host,metric'"):
        read(table)
    assert list(read(table, columns={"by": "host,metric"})) == ["a/cpu", "a/disk", "b/cpu", "b/disk"]

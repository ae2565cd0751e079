"""States by name, gaps and times: what is taken, what is refused, and what is stored."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import pytest

from scd import Detector, Event, InvalidInput
from scd.steps import Batch
from scd.steps.codec import decode_batch, encode_batch

TABLE = {"temp": [20.5, None, 21.0], "status": ["ok", "error", None], "idle": [None] * 3}
STEP = np.random.default_rng(0).normal(size=400) + np.repeat([0, 8], 200)


@pytest.mark.parametrize(
    "columns",
    [
        {"states": TABLE, "times": [1.5, None, 1e9]},
        {"states": TABLE, "times": ["2026-03-02T10:00:00", "2026-03-02T10:00:00.250000+05:30", None]},
        {"states": [[1.0, None], [None, None]], "truncated": [False, True]},
        {"actions": ["a", 1], "trials": [None, 2], "probing": [False, True], "times": [0, 1]},
    ],
)
def test_a_batch_comes_back_as_it_was_sent_whole_stored_or_sliced(columns):
    batch = Batch.parse(columns)
    assert batch.to_columns() == decode_batch(encode_batch(batch)).to_columns() == columns
    states = {"states": {name: cells[1:] for name, cells in TABLE.items()}} if columns.get("states") is TABLE else {}
    rest = {name: column[1:] for name, column in columns.items() if name not in states} | states
    assert decode_batch(encode_batch(batch[1:])).to_columns() == rest


@pytest.mark.parametrize(
    ("states", "plain"),
    [
        ([{"a": 1}, {"b": "x", "a": np.nan}], {"a": [1, None], "b": [None, "x"]}),
        ({"a": [Decimal("1.5"), None], "b": np.array([True, False])}, {"a": [1.5, None], "b": ["true", "false"]}),
        ({"a": np.ma.masked_equal([1, -999], -999), "b": ["x", np.nan]}, {"a": [1, None], "b": ["x", None]}),
        ([None, (1, 2)], [[None, None], [1, 2]]),
    ],
)
def test_other_forms_of_a_table_and_of_a_gap(states, plain):
    assert Batch.parse({"states": states}).to_columns() == {"states": plain}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"states": {"tmep": [1]}}, "states.tmep: is not a column of this stream, which has temp, status, idle"),
        ({"states": {"temp": [None, "n/a"]}}, r"states.temp\[1\]: this column holds numbers, not 'n/a'"),
        ({"states": {"status": [None, 3]}}, r"states.status\[1\]: this column holds text, not 3"),
        ({"states": {"idle": [1, "x"]}}, r"states.idle\[1\]: this column holds numbers, not 'x'"),
        ({"states": {"temp": [1, np.inf], "status": ["new"] * 2}}, r"states.temp\[1\]: must be finite"),
        ({"states": {"temp": [1], "status": []}}, "states.status: has 0 entries, but temp has 1"),
        ({"states": {"temp": 1}}, "states.temp: must be a list"),
        ({"states": {"temp": np.array(["2026"], "M8[ns]")}}, "send it as times"),
        ({"states": {"status": ["x" * 1001]}}, r"states.status\[0\]: is over the symbol length limit"),
        ({"states": {0: [1]}}, "name must be text"),
        ({"states": {}}, "at least one column"),
        ({"states": [[1, 2, 3]]}, "this stream takes a table"),
        ({"states": TABLE, "actions": [0] * 3, "next_states": TABLE}, "a table of states comes alone"),
        ({"states": TABLE, "times": [0]}, "times: has 1 entries, but states has 3"),
        ({"states": TABLE, "times": [0, "noon", 2]}, r"times\[1\]: must be Unix seconds, ISO 8601 text or a datetime"),
        ({"states": TABLE, "times": [0, 1, 1.8e12]}, r"times\[2\]: .* not milliseconds"),
    ],
)
def test_a_bad_table_is_named_and_nothing_is_taken(columns, message):
    detector = Detector()
    detector.update_many(states=TABLE)
    before = detector._stream.encoder.layout, list(detector._stream.encoder.vocabulary.symbols), detector.steps
    with pytest.raises(InvalidInput, match=message):
        detector.update_many(**columns)
    assert (detector.layout, detector._stream.encoder.vocabulary.symbols, detector.steps) == before


def test_a_columns_first_value_says_what_it_holds():
    detector = Detector()
    detector.update(state={"a": None, "b": None})
    detector.update(state={"b": "x"})
    assert (detector.layout.names, detector.layout.texts, detector.layout.unread) == (("a", "b"), ("b",), ("a",))
    detector.update(state={"b": "x", "a": 1})
    with pytest.raises(InvalidInput, match="holds numbers"):
        detector.update(state={"a": "x", "b": "x"})


def test_a_table_names_a_stream_that_began_with_arrays():
    detector = Detector()
    detector.update_many(states=STEP[:100])
    detector.update_many(states={"load": STEP[100:]})
    assert (detector.layout.outputs, detector.events()[0].changed_at) == (("load",), 200)


@pytest.mark.parametrize(
    "columns", [{"states": [1, None], "actions": [0, 0], "next_states": [1, 1]}, {"states": ["a", None]}]
)
def test_only_a_series_has_gaps(columns):
    with pytest.raises(InvalidInput, match=r"states\[1\]"):
        Detector().update_many(**columns)


@pytest.mark.parametrize(
    ("start", "minute", "told"),
    [
        (0, 60, "1970-01-01T03:20:00+00:00"),
        (datetime(2026, 3, 2), timedelta(minutes=1), "2026-03-02T03:20:00"),
        (datetime(2026, 3, 2, tzinfo=timezone(timedelta(hours=-5))), timedelta(minutes=1), "2026-03-02T03:20:00-05:00"),
        (np.datetime64("2026-03-02", "ns"), np.timedelta64(1, "m"), "2026-03-02T03:20:00"),
        (date(2026, 1, 1), timedelta(days=1), "2026-07-20T00:00:00"),
    ],
)
@pytest.mark.parametrize("column", ["state", "action"])
def test_events_tell_the_time_as_it_was_sent_though_it_began_late(start, minute, told, column):
    values = STEP if column == "state" else [0, 1] * 100 + [2, 3] * 100
    whole, singly = Detector(), Detector()
    whole.update_many(**{f"{column}s": values[:50]})
    whole.update_many(**{f"{column}s": values[50:]}, times=[start + minute * step for step in range(50, 400)])
    for step, value in enumerate(values):
        singly.update(**{column: value}, time=start + minute * step if step >= 50 else None)
    event = whole.events()[0]
    assert whole.events() == singly.events()
    assert event.changed_time == told < event.time
    assert Event.from_dict(msgspec.json.decode(msgspec.json.encode(event.to_dict()))) == event


def test_an_event_of_an_earlier_release_still_reads():
    event = Event.from_dict({"id": 1, "verdict": "new_context", "at": 9, "changed_at": 5, "context": 1, "previous": 0})
    assert (event.time, event.changed_time, event.effects) == (None, None, [])


@pytest.mark.parametrize(("names", "output"), [([0, 1], "state[1]"), ([101, 7], "7"), (["mode", 7], "7")])
def test_a_frame_with_text_may_have_numbers_for_names(names, output):
    levels = np.random.default_rng(0).normal(np.repeat([0, 9], 300))
    frame = pd.DataFrame(dict(zip(names, [["on"] * 600, levels], strict=True)))
    assert [effect["output"] for effect in Detector().update_many(states=frame).events[-1].effects] == [output]


@pytest.mark.parametrize(("zone", "offset"), [(None, ""), ("Asia/Kolkata", "+05:30")])
def test_an_index_of_times_is_the_times_unless_others_are_given(zone, offset):
    index = pd.date_range("2026-03-02", periods=600, freq="min", tz=zone)
    series = pd.Series(np.random.default_rng(0).normal(np.repeat([0, 9], 300)), index)
    for states in series, series.to_frame("level"):
        assert Detector().update_many(states=states).events[-1].changed_time == f"2026-03-02T05:00:00{offset}"
    assert Detector().update_many(states=series, times=range(600)).events[-1].changed_time.startswith("1970")


def test_numbered_categories_are_text():
    frame = pd.DataFrame({"status": [200] * 300 + [503, None] * 9 + [503] * 50}, dtype="category")
    (detector := Detector()).update_many(states=frame)
    assert detector.layout.texts == ("status",)

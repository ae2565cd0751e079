"""Stored steps, summed up for plotting."""

import numpy as np
import pytest

from scd_server.streams import trace
from scd_server.streams.trim import trim_streams
from tests.server.support import ACTIONS, Replica, error_of


def test_a_table_is_summed_up_across_batches(http, path):
    first = {"states": {"p": [1, 3, None], "valve": [None] * 3}, "times": ["2026-03-02T08:00+01:00"] * 3}
    http.post(f"{path}/steps", json=first)
    http.post(f"{path}/steps", json={"states": {"valve": ["a", "b", "b"], "p": [None, 5, 8]}})

    found = http.get(f"{path}/trace?stride=2").json()

    assert (found["names"], found["steps"], found["stop"]) == (["p", "valve"], [0, 2, 4], 6)
    assert found["times"] == ["2026-03-02T08:00:00+01:00"] * 2 + [None]
    assert found["channels"] == [
        {"name": "p", "count": [2, 0, 2], "low": [1, None, 5], "mean": [2, None, 6.5], "high": [3, None, 8]},
        {
            "name": "valve",
            "count": [0, 1, 2],
            "values": [{"value": "b", "count": [0, 0, 2]}, {"value": "a", "count": [0, 1, 0]}],
        },
    ]
    part = http.get(f"{path}/trace?stride=2&start=1&stop=5&channel=p").json()
    assert (part["steps"], [channel["mean"] for channel in part["channels"]]) == ([1, 2, 4], [[3, None, 5]])
    assert error_of(http.get(f"{path}/trace?channel=q"), 422, "invalid_input")["field"] == "channel"


def test_episodes_are_told_so_that_bins_can_be_joined(http, path):
    moves = {"states": [[0, 1]] * 9, "actions": ["go"] * 9, "next_states": [[0, 2]] * 9, "rewards": list(range(9))}
    http.post(f"{path}/steps", json=moves | {"terminated": [0, 1] + [0] * 7, "truncated": [0] * 6 + [1, 0, 1]})

    found = http.get(f"{path}/trace?stride=3").json()

    assert found["names"] == ["reward", "state", "action"]
    assert found["channels"][1]["values"] == [{"value": [0, 1], "count": [3, 3, 3]}]
    assert found["episodes"] == {
        "ended": [1, 0, 2],
        "reward": [3, 12, 21],
        "open_steps": [1, 3, 0],
        "open_reward": [2, 12, 0],
    }


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"states": [0.5, None]}, ["state[0]"]),
        ({"actions": [[0.5, 1], [2, 3]]}, ["action[0]", "action[1]"]),
        ({"states": ["a", "b"]}, ["state"]),
        ({"states": {"state[7]": [1, 2], "reward": ["a", "b"]}}, ["state[7]", "reward"]),
        ({"states": [0.5, 1], "actions": ["a", "b"], "next_states": [1, 2]}, ["state[0]", "action"]),
        ({"states": [0.5, 1], "actions": [0, 1], "next_states": [1, 2]}, ["state[0]", "action[0]"]),
    ],
)
def test_every_form_of_stream_has_channels(http, path, columns, names):
    http.put(path)
    assert http.get(f"{path}/trace").json()["names"] == []
    http.post(f"{path}/steps", json=columns).raise_for_status()

    assert [(one["name"], one["count"][0]) for one in http.get(f"{path}/trace").json()["channels"]] == [
        (name, 1) for name in names
    ]


def test_a_long_read_goes_in_pieces_from_where_the_stream_was_trimmed(db, monkeypatch):
    monkeypatch.setattr(trace, "_READ_SECONDS", 0)
    with Replica(db) as replica:
        replica.send_actions("s")
        list(trim_streams(replica.store, ["s"], keep=900))
        pieces = [replica.call(replica.service.trace, "s", 0, None, 1000, [], None)]
        while pieces[-1].stop < len(ACTIONS):
            pieces.append(replica.call(replica.service.trace, "s", pieces[-1].stop, None, 1000, [], None))

    assert [piece.steps for piece in pieces] == [[2700], [3000], [3300]]
    assert np.sum([piece.channels[0].count for piece in pieces]) == 900

"""Sorting and searching streams."""

import pytest

from tests.server.support import ACTIONS, Replica, error_of, post


def names(replica, order="name", search=""):
    found, after = [], ""
    while after is not None:
        rows, after = replica.service.page(after, 2, order, search)
        found += [row.name for row in rows]
    return found


def test_streams_page_in_each_order(db):
    with Replica(db) as replica:
        for name in ("b changed first", "d changed last"):
            replica.send(name, actions=ACTIONS[:900])
        for name in ("e", "a", "c", "b changed first"):
            replica.send(name, actions=ACTIONS[900:904])

        assert names(replica) == ["a", "b changed first", "c", "d changed last", "e"]
        assert names(replica, "latest_change") == ["d changed last", "b changed first", "a", "c", "e"]
        assert names(replica, "latest_step") == ["b changed first", "c", "a", "e", "d changed last"]


def test_a_search_takes_its_text_as_it_is_in_either_case(db):
    with Replica(db) as replica:
        for name in ("Kühler 1", "KÜHLER 2", "a.c", "abc", "50% (x\\y)"):
            replica.service.create(name, {})

        assert names(replica, search="kühler ") == ["KÜHLER 2", "Kühler 1"]
        assert names(replica, search="a.") == ["a.c"]
        assert names(replica, search="% (X\\") == ["50% (x\\y)"]


def test_a_stream_says_when_it_last_changed(http, path):
    post(http, path, 0, 500)
    assert http.get(path).json()["last_change_at"] is None

    post(http, path, 500, 900)
    changed = http.get(path).json()
    post(http, path, 900, 904)

    assert http.get(path).json()["last_change_at"] == changed["updated_at"] != http.get(path).json()["updated_at"]


@pytest.mark.parametrize("query", ["order=age", "after=name&order=latest_step", "search=%00", "after=%00"])
def test_a_bad_parameter_is_named(http, query):
    assert error_of(http.get(f"/v1/streams?{query}"), 422, "invalid_input")["field"] == query.partition("=")[0]

"""The events of all streams, in one order."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice

import pytest

from benchmarks import feed as benchmark
from benchmarks.forked import ForkedServer
from scd_client import AsyncClient, Client
from scd_server.store.appends import Appender
from scd_server.store.backup import back_up
from tests.server.support import ACTIONS, Replica, embedded_events, error_of, post, wait_until


def test_a_reader_gets_each_event_once_under_eight_writers_on_two_replicas(postgres):
    with ForkedServer(db := postgres.new_database()) as one, ForkedServer(db) as other:
        told, heard = benchmark.run([one.url, other.url], "writer", batches=24, pause=0)

    assert len(told) > 50
    assert sorted((key for key, _ in heard), key=lambda key: key[0]) == sorted(told)


def test_a_slow_commit_is_not_overtaken(postgres, monkeypatch):
    """With positions from a sequence, the reader would pass the first event before it was there."""
    with Replica(db := postgres.new_database()) as slow, Replica(db) as quick, ThreadPoolExecutor() as pool:
        seen, overtaking = [], []

        def write_and_linger(cursor, appends):
            Appender._write_events(slow.service._appender, cursor, appends)
            overtaking.append(pool.submit(quick.send, "quick", actions=ACTIONS[:1000]))
            wait_until(lambda: overtaking[0].done() or is_blocked(quick))
            seen.append(quick.feed())

        monkeypatch.setattr(slow.service._appender, "_write_events", write_and_linger)
        slow.send("slow", actions=ACTIONS[:1000])
        wait(overtaking)
        rows, position = seen[0]

        assert [row.stream for row in rows + quick.feed(position)[0]] == ["slow", "quick"]


def is_blocked(replica):
    with replica.database.read() as connection:
        return connection.exec_driver_sql("SELECT count(*) FROM pg_locks WHERE NOT granted").scalar()


def test_positions_outlive_a_deleted_stream_and_a_backup(db, tmp_path):
    with Replica(db) as replica:
        replica.send_actions("kept")
        replica.send_actions("deleted")
        before, position = replica.feed()
        replica.delete("deleted")
    back_up(db, copy := str(tmp_path / "copy.db"))

    with Replica(copy) as replica:
        assert replica.feed() == ([row for row in before if row.stream == "kept"], position)
        replica.send_actions("later")
        assert [row.stream for row in replica.feed(position)[0]] == ["later"] * len(embedded_events())


def test_pages_hold_the_events_as_their_stream_gives_them(http, path):
    after, events = http.get("/v1/events?after=now").json()["next"], []
    post(http, path, 0, len(ACTIONS))
    stream = http.get(path).json()

    while (page := http.get("/v1/events", params={"after": after, "limit": 2}).json())["events"]:
        assert len(page["events"]) <= 2
        events, after = events + page["events"], page["next"]

    assert page["next"] == after == events[-1]["position"]
    assert {(event.pop("stream"), event.pop("stream_id")) for event in events} == {(stream["name"], stream["id"])}
    assert len({event.pop("position") for event in events}) == len(events)
    assert events == embedded_events()


@pytest.mark.parametrize("query", ["after=-1", "after=x", "after=999999999", "wait=-1", "wait=nan", "limit=0", "x=1"])
def test_a_bad_parameter_is_named(http, query):
    assert error_of(http.get(f"/v1/events?{query}"), 422, "invalid_input")["field"] == query.partition("=")[0]


def test_a_wait_may_be_longer_than_the_clients_timeout(server_url):
    with Client(server_url, timeout=0.5, retry_for=0) as client:
        assert client.events("now", wait=0.8).events == []


def test_both_clients_follow_a_server_across_a_restart(own_server):
    async def first_of_all(count):
        async with AsyncClient(own_server.url) as client:
            events = client.follow()
            return [await anext(events) for _ in range(count)]

    expected = embedded_events()
    with Client(own_server.url, retry_for=120) as client, ThreadPoolExecutor() as pool:
        following = pool.submit(list, islice(client.follow(), len(expected)))
        stream = client.stream("s")
        with socket.create_connection(("127.0.0.1", own_server.port)) as waiting:
            waiting.sendall(b"GET /v1/events?after=now&wait=50 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            client.streams()
            own_server.stop()
            assert waiting.recv(100).startswith(b"HTTP/1.1 200"), "a stop should end a wait, not cut it off"
        own_server.start()
        stream.update_many(ACTIONS)

        assert [(event.stream, event.at) for event in following.result()] == [("s", one["at"]) for one in expected]
        assert asyncio.run(first_of_all(len(expected))) == following.result()

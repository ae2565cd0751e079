"""Several servers on one database, SQLite and PostgreSQL alike."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import REGISTRY

from scd import Detector
from scd_server.errors import OffsetConflict, Unavailable, UnknownStream
from scd_server.streams import live
from tests.server.support import ACTIONS, Replica, embedded_events


@pytest.fixture
def pair(db):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(Replica, [db, db])  # both find the database empty, and race to set it up
    with first, second:
        yield first, second


@pytest.mark.parametrize("with_offsets", [True, False])
def test_replicas_that_take_turns_judge_as_one(pair, with_offsets):
    detector = Detector()
    for turn, start in enumerate(range(0, len(ACTIONS), 100)):
        actions = ACTIONS[start : start + 100]
        reply = pair[turn % 2].send("s", start if with_offsets else None, actions=actions)
        assert reply == detector.update_many(actions=actions).to_dict()

    for replica in pair:
        assert replica.all_events("s") == embedded_events()
        assert replica.inspect("s", Detector.contexts) == detector.contexts()


def test_a_resend_to_a_replica_that_is_behind_gets_the_first_reply(pair):
    pair[1].send("s", 0, actions=ACTIONS[:500])
    first = pair[0].send("s", 500, actions=ACTIONS[500:900])

    assert pair[1].send("s", 500, actions=ACTIONS[500:900]) == first
    with pytest.raises(OffsetConflict, match="expected offset is 900"):
        pair[1].send("s", 500, actions=[7])
    assert pair[1].send("s", 900, actions=ACTIONS[900:])["steps"] == len(ACTIONS)
    assert pair[0].all_events("s") == embedded_events()


def test_replicas_that_race_for_one_stream_count_each_batch_once(pair):
    with ThreadPoolExecutor(2) as pool:
        counts = pool.map(lambda replica: [replica.send("s", actions=[1])["steps"] for _ in range(40)], pair)

    assert sorted(steps for replica in counts for steps in replica) == list(range(1, 81))


@pytest.mark.parametrize(
    "columns", [{"actions": ["a"] * 300}, dict.fromkeys(["states", "actions", "next_states"], [1] * 300)]
)
def test_a_stream_made_again_elsewhere_is_not_taken_for_the_old_one(pair, columns):
    pair[0].send_actions("s", stop=300)
    pair[1].delete("s")
    pair[1].send("s", 0, **columns)
    detector = Detector()
    detector.update_many(**columns)

    assert pair[0].send("s", 300, **columns) == detector.update_many(**columns).to_dict()


def test_a_stream_deleted_elsewhere_is_gone(pair):
    pair[0].send_actions("s", stop=900)
    pair[1].delete("s")

    with pytest.raises(OffsetConflict, match="expected offset is 0"):
        pair[0].send("s", 900, actions=[1])
    with pytest.raises(UnknownStream):
        pair[0].inspect("s", Detector.contexts)
    assert [pair[0].sql(f"SELECT * FROM {table}") for table in ("streams", "batches", "events")] == [[], [], []]


def test_batches_that_come_during_a_commit_share_the_next(db):
    with Replica(db) as replica, ThreadPoolExecutor(8) as pool:
        appender, commits = replica.store.appender, REGISTRY.get_sample_value("scd_commits_total")

        def send_and_await_queue(name, length):
            reply = pool.submit(replica.send, name, actions=[1])
            while not (reply.done() or (appender._leading and len(appender._waiting) == length)):
                time.sleep(0.005)
            return reply

        with replica.database.write():  # holds the first commit up, as a slow disk would
            replies = [send_and_await_queue(f"s{number}", number) for number in range(8)]

        assert [reply.result()["steps"] for reply in replies] == [1] * 8
        assert REGISTRY.get_sample_value("scd_commits_total") == commits + 2


def test_a_commit_whose_answer_was_lost_is_not_made_twice(db, monkeypatch):
    def lose_the_answer():
        raise Unavailable("the connection broke")

    with Replica(db) as replica:
        replica.send_actions("s", stop=300)
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(replica.database.backend, "check_present", lose_the_answer)
            replica.send_actions("s", 300, 600)
        assert replica.find("s").steps == 600

        replica.send_actions("s", 300)
        assert replica.all_events("s") == embedded_events()


@pytest.mark.parametrize("snapshots", ["kept", "none", "damaged"])
def test_streams_that_do_not_fit_in_memory_carry_on_rightly(db, snapshots, monkeypatch):
    monkeypatch.setattr(live, "REPLAY_SECONDS", float("inf") if snapshots == "none" else 0)
    with Replica(db, memory_bytes=1000) as replica:
        for start in range(0, len(ACTIONS), 600):
            for name in "ab":
                replica.send_actions(name, start, start + 600)
            assert REGISTRY.get_sample_value("scd_cached_streams") == 1
            if snapshots == "damaged":
                replica.sql("UPDATE snapshots SET data = substr(data, 1, 100)")

        assert len(replica.sql("SELECT steps FROM snapshots")) == (0 if snapshots == "none" else 2)
        assert replica.all_events("a") == replica.all_events("b") == embedded_events()

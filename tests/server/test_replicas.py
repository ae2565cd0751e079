"""Several servers on one database, SQLite and PostgreSQL alike."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore

import pytest

from scd import Detector, InvalidInput
from scd_server.errors import OffsetConflict, Unavailable, UnknownStream
from scd_server.streams import appending, feeding, live
from tests.server.support import ACTIONS, Replica, counted, embedded_events, wait_until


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
        assert replica.contexts("s") == detector.contexts()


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
        pair[0].contexts("s")
    assert [pair[0].sql(f"SELECT * FROM {table}") for table in ("streams", "batches", "events")] == [[], [], []]


@pytest.fixture
def held(monkeypatch):
    """Batches of the one symbol "slow" wait in the detector. Gives semaphores: of their arrivals, and to let one go."""
    arrived, go = Semaphore(0), Semaphore(0)

    def feed(detector, batch, share):
        if "slow" in list(batch.data().get("actions", [])):
            arrived.release()
            assert go.acquire(timeout=60)
        return feeding.feed(detector, batch, share)

    monkeypatch.setattr(live, "feed", feed)
    return arrived, go


def test_a_contested_stream_holds_up_no_other_and_its_loser_goes_next(pair, held, monkeypatch):
    monkeypatch.setattr(appending, "_SPARE_SECONDS", 60)
    (first, second), (arrived, go) = pair, held
    first.send("s", actions=["a"])
    with ThreadPoolExecutor(2) as pool:
        loser = pool.submit(first.send, "s", actions=["slow"])
        assert arrived.acquire(timeout=60)
        second.send("s", actions=["a"])
        go.release()
        assert arrived.acquire(timeout=60), "it should be judged again"

        latecomer = pool.submit(second.send, "s", actions=["a"])
        assert [replica.send("other", actions=[1])["steps"] for replica in pair * 2] == [1, 2, 3, 4]
        go.release()

        assert (loser.result()["steps"], latecomer.result()["steps"]) == (3, 4)


def test_a_refused_batch_gives_up_its_reservation(pair, held):
    (first, second), (arrived, go) = pair, held
    with ThreadPoolExecutor(1) as pool:
        loser = pool.submit(first.send, "s", actions=["slow"])
        assert arrived.acquire(timeout=60)
        second.send("s", states=[0.5])
        go.release(2)

        with pytest.raises(InvalidInput, match="takes states"):
            loser.result()
    assert first.sql("SELECT reserved_until FROM streams") == [(0,)]


def test_a_reservation_runs_out(pair):
    for replica in pair:
        replica.send("s", actions=[1])
    pair[1].sql(f"UPDATE streams SET reserved_until = {(until := time.time() + 0.2)}")  # by a server that has died

    assert pair[0].send("s", actions=[1])["steps"] == 3
    assert time.time() > until
    assert pair[0].sql("SELECT reserved_until FROM streams") == [(0,)]


def test_a_small_batch_that_proves_slow_holds_up_none_that_came_with_it(tmp_path, held):
    with Replica(str(tmp_path / "scd.db")) as replica, ThreadPoolExecutor(3) as pool:
        for name in "abc":
            replica.send(name, actions=["a"])

        before, slow, after = (
            pool.submit(replica.send, name, actions=[symbol])
            for name, symbol in zip("abc", ["a", "slow", "a"], strict=True)
        )

        assert [before.result()["steps"], after.result()["steps"], slow.done()] == [2, 2, False]
        held[1].release()
        assert slow.result()["steps"] == 2


def test_batches_that_come_during_a_commit_share_the_next(db):
    with Replica(db) as replica, ThreadPoolExecutor(8) as pool:
        group, commits = replica.service._group, counted("scd_commits_total")
        with replica.database.write():  # holds the first commit up, as a slow disk would
            replies = [pool.submit(replica.send, "first", actions=[1])]
            wait_until(lambda: group._committing.locked() and not group._judged)
            replies += [pool.submit(replica.send, f"s{number}", actions=[1]) for number in range(7)]
            wait_until(lambda: len(group._judged) == 7)

        assert [reply.result()["steps"] for reply in replies] == [1] * 8
        assert counted("scd_commits_total") == commits + 2


def test_a_commit_whose_answer_was_lost_is_not_made_twice(db, monkeypatch):
    def lose_the_answer():
        raise Unavailable("the connection broke")

    with Replica(db) as replica:
        replica.send_actions("s", stop=300)
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(replica.database.backend, "check_present", lose_the_answer)
            replica.send_actions("s", 300, 600)
        assert replica.service.find("s").steps == 600

        replica.send_actions("s", 300)
        assert replica.all_events("s") == embedded_events()


@pytest.mark.parametrize("snapshots", ["kept", "none", "damaged"])
def test_streams_that_do_not_fit_in_memory_carry_on_rightly(db, snapshots, monkeypatch):
    monkeypatch.setattr(live, "REPLAY_SECONDS", float("inf") if snapshots == "none" else 0)
    with Replica(db, memory_bytes=1000) as replica:
        for start in range(0, len(ACTIONS), 600):
            for name in "ab":
                replica.send_actions(name, start, start + 600)
            assert counted("scd_cached_streams") == 1
            if snapshots == "damaged":
                replica.sql("UPDATE snapshots SET data = substr(data, 1, 100)")

        assert len(replica.sql("SELECT steps FROM snapshots")) == (0 if snapshots == "none" else 2)
        assert replica.all_events("a") == replica.all_events("b") == embedded_events()

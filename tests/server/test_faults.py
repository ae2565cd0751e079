import json
import socket
import sys
import time
from pathlib import Path

import pytest

from scd_server.process import ServerProcess, is_listening
from scd_server.streams import replay
from tests.postgres import PASSWORD
from tests.server.support import ACTIONS, Replica, client_of, embedded_events, error_of, post

PATH = "/v1/streams/s"


def assert_carries_on(http, start):
    assert post(http, PATH, start, len(ACTIONS)).json()["steps"] == len(ACTIONS)
    assert http.get(f"{PATH}/events").json()["events"] == embedded_events()


def test_kills_under_load_lose_and_repeat_nothing(db):
    from benchmarks.faults import survive  # loads kernels, which collecting tests should not

    _, events, _ = survive(db, replicas=2 if "://" in db else 1, kills=4, least_batches=5)

    assert events


def test_a_stop_finishes_the_request_in_flight_and_a_restart_knows_it(own_server):
    body = json.dumps({"offset": 0, "actions": ACTIONS[:610]}).encode()
    head = (
        f"POST {PATH}/steps HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nExpect: 100-continue\r\n"
    )
    with socket.create_connection(("127.0.0.1", own_server.port), timeout=120) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        own_server.process.terminate()
        while is_listening(own_server.port):
            time.sleep(0.01)
        connection.sendall(body)
        reply = b"".join(iter(lambda: connection.recv(65536), b""))

    assert own_server.process.wait() == 0
    assert reply.startswith(b"HTTP/1.1 200")
    assert not Path(f"{own_server.db}-wal").exists(), "a clean stop leaves one file"
    with client_of(own_server.start()) as http:
        assert post(http, PATH, 0, 610).content == reply.partition(b"\r\n\r\n")[2]
        assert_carries_on(http, 610)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process's files")
def test_a_full_disk_or_a_lost_file_is_a_503_and_the_stream_carries_on(own_server):
    import resource

    file, pid = Path(own_server.db), own_server.process.pid
    with client_of(own_server) as http:
        post(http, PATH, 0, 500)
        room = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (Path(f"{file}-wal").stat().st_size, room[1]))
        error_of(http.post(f"{PATH}/steps", json={"actions": [9] * 200}), 503, "unavailable")
        error_of(post(http, "/v1/streams/new", 0, 10), 503, "unavailable")
        assert [stream["steps"] for stream in http.get("/v1/streams").json()["streams"]] == [500]
        error_of(http.get("/readyz"), 503, "unavailable")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, room)
        http.get("/readyz").raise_for_status()

        post(http, PATH, 500, 700).raise_for_status()
        moved = file.rename(file.with_suffix(".moved"))
        for _ in range(2):  # the first reached the open file, which must not make the second look like a resend
            error_of(post(http, PATH, 700, 900), 503, "unavailable")
        moved.rename(file)

        post(http, PATH, 700, 900).raise_for_status()
        assert_carries_on(http, 900)


def test_a_lost_postgres_is_a_503_and_the_stream_carries_on(postgres):
    with ServerProcess(postgres.new_database()) as server, client_of(server) as http:
        post(http, PATH, 0, 500)
        postgres.crash()
        try:
            error_of(http.post(f"{PATH}/steps", json={"actions": [9] * 200}), 503, "unavailable")
            error_of(http.get(PATH), 503, "unavailable")
            assert [http.get(check).status_code for check in ("/healthz", "/readyz")] == [200, 503]
        finally:
            postgres.start()
        post(http, PATH, 500, 700).raise_for_status()
        postgres.crash()
        postgres.start()

        assert_carries_on(http, 700)
        assert "failed" in server.log()
        assert PASSWORD not in server.log()


def test_a_long_replay_is_logged_and_a_read_saves_it(tmp_path, monkeypatch, caplog):
    with Replica(db := str(tmp_path / "scd.db")) as replica:
        replica.send_actions("s")
        replica.sql("DELETE FROM snapshots")  # as good as those of another version
    monkeypatch.setattr(replay, "LONG_SECONDS", 0)
    caplog.set_level("INFO", "scd")

    for _ in range(2):
        with Replica(db) as restarted:
            assert len(restarted.contexts("s")) == 2

    assert caplog.messages == ["stream 's': replaying steps 0 to 3600"]

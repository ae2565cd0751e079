"""The clients, against a real server."""

import asyncio
import multiprocessing
import pickle
import subprocess
import sys
import threading
import time
import uuid
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from scd import Detector, InvalidInput, ScdError
from scd.steps import Batch
from scd_client import AsyncClient, Client, ServerError, Unavailable
from scd_client.remote import blocking, bodies, protocol
from scd_server.process import ServerProcess, free_port
from tests.client.streams import cycles, embedded, level_shift, part, ring_walk

STREAMS = {
    "integers": {"actions": np.array(cycles(), np.uint8)},
    "mixed symbols": {"actions": cycles(symbols=(1, "1", (1, 2), 2**63 + 1))},
    "transitions": ring_walk() | {"terminated": [step % 50 == 49 for step in range(2400)]},
    "one sensor": {"states": level_shift().astype(np.float32)},
    "channels": {"states": np.asfortranarray(level_shift(channels=3))},
}


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(protocol, "_PIECE_STEPS", 250)


def lose_replies(client, monkeypatch, numbers):
    """The server handles these requests, counted from 0, but the client never hears."""
    send, count = client._http.get().send, iter(range(10**6))

    def lossy(request):
        reply = send(request)
        if next(count) in numbers:
            raise httpx.ReadError("lost")
        return reply

    monkeypatch.setattr(client._http.get(), "send", lossy)


@pytest.mark.parametrize("columns", STREAMS.values(), ids=STREAMS)
def test_remote_answers_as_embedded(client, name, columns):
    local, remote = Detector(), client.stream(name)
    for start in range(0, 2400, 500):
        assert remote.update_many(**part(columns, start, start + 500)) == local.update_many(
            **part(columns, start, start + 500)
        )
    assert remote.events() == local.events() != []
    for method in ("report", "contexts", "scores"):
        assert getattr(remote, method)() == getattr(local, method)()
    for field in ("steps", "context", "settings", "layout"):
        assert getattr(remote, field) == getattr(local, field)
    assert client.detect(**columns) == embedded(**columns)


def test_single_steps_take_numpy_values(client, name):
    local, remote = Detector(), client.stream(name)
    step = {"state": (np.int64(1), 2), "action": np.int8(0), "next_state": np.array([1, 3]), "reward": np.float32(0.1)}
    assert remote.update(**step, terminated=np.True_) == local.update(**step, terminated=np.True_)
    assert remote.steps == 1


def test_async_client_answers_as_embedded(server_url, name):
    columns = ring_walk()

    async def run():
        async with AsyncClient(server_url) as client:
            remote = client.stream(name, false_alarm_every=100_000)
            with pytest.raises(ScdError, match="await"):
                _ = remote.steps
            await asyncio.gather(*(remote.update_many(**part(columns, at, at + 400)) for at in range(0, 2400, 400)))
            assert await remote.events() == (await client.detect(**columns)).events == embedded(**columns).events
            resumed = await client.stream(name)
            assert (await resumed.update(state=0, action="left", next_state=11, reward=-0.5)).steps == 2401
            assert (await resumed.report()).steps == 2401
            assert [context.id for context in await resumed.contexts() if context.active] == [resumed.context]
            assert (await resumed.scores()).steps[0] == 0
            await client.delete(name)
            assert name not in [stream.name for stream in await client.streams()]

    asyncio.run(run())


@pytest.mark.parametrize(
    ("before", "bad"),
    [
        (None, {"actions": [0, 0.5]}),
        (None, {"actions": [0] * 900 + [None]}),
        (None, {"states": [1], "actions": [1]}),
        ({"actions": [1]}, {"actions": [0.0] * 900 + [0.5]}),
        ({"actions": [1]}, {"states": [1]}),
        ({"actions": [1]}, {"actions": ["x" * 1001]}),
        ({"states": [[0.5, 1.5]]}, {"states": [[0.5, 1.5]] * 900 + [[0.5]]}),
        ({"states": [[0.5, 1.5]]}, {"states": [[0.5]] * 900 + [[0.5, 1.5]]}),
        ({"states": [0.5]}, {"states": [0.5] * 900 + [float("inf")]}),
    ],
)
def test_bad_input_raises_as_embedded_and_takes_nothing(client, name, small_pieces, before, bad):
    local = Detector()
    if before:
        local.update_many(**before)
        client.stream(name).update_many(**before)
    with pytest.raises(InvalidInput) as expected:
        local.update_many(**bad)
    with pytest.raises(InvalidInput) as raised:
        client.stream(name).update_many(**bad)
    assert (raised.type, str(raised.value)) == (expected.type, str(expected.value))
    assert client.stream(name).steps == local.steps


def test_pieces_stay_within_both_limits():
    symbols = ["a"] * 3000 + ["b" * 900] * 100 + ["c"] * 3000
    pieces = list(bodies.split(Batch.parse({"actions": symbols}), 7, {}, max_steps=1000, max_bytes=10_000))
    sent = [httpx.Response(200, content=body).json() for _, body in pieces]
    assert [symbol for body in sent for symbol in body["actions"]] == symbols
    assert [body["offset"] for body in sent] == [7 + start for start, _ in pieces]
    assert max(len(body) for _, body in pieces) <= 10_000
    assert max(len(body["actions"]) for body in sent) == 1000


def test_a_batch_past_the_servers_limit_is_split(client, name):
    actions = np.array(cycles(400_000))
    before = client.streams()
    assert client.detect(actions=actions) == embedded(actions=actions)
    assert client.streams() == before


def test_lost_replies_count_no_step_twice(client, name, small_pieces, monkeypatch):
    remote = client.stream(name)
    lose_replies(client, monkeypatch, {0, 2})
    assert remote.update_many(cycles()) == embedded(actions=cycles())


def test_a_failed_call_can_be_repeated_or_passed_over(server_url, name, small_pieces, monkeypatch):
    with Client(server_url, retry_for=0) as client:
        remote = client.stream(name)
        lose_replies(client, monkeypatch, {1, 6})
        with pytest.raises(Unavailable):
            remote.update_many(cycles())
        assert remote.update_many(cycles()) == embedded(actions=cycles())
        with pytest.raises(Unavailable):
            remote.update(action=0)
        assert remote.update(action=1).steps == 902


def test_rides_out_a_kill_and_a_new_client_resumes(own_server):
    columns = ring_walk()
    with Client(own_server.url) as client:
        remote = client.stream("robot")
        events = remote.update_many(**part(columns, 0, 605)).events
        own_server.kill()
        restart = threading.Thread(target=own_server.start)
        restart.start()
        events += remote.update_many(**part(columns, 605, 1500)).events
        restart.join()
    with Client(own_server.url, retry_for=0.1) as client:
        remote = client.stream("robot")
        events += remote.update_many(**part(columns, remote.steps, None)).events
        assert events == embedded(**columns).events
        own_server.kill()
        with pytest.raises(Unavailable, match="gave up"):
            remote.report()


def test_writers_of_transitions_share_a_stream_and_each_hears_every_event(client, name):
    columns = ring_walk()
    first, second = client.stream(name), client.stream(name)
    first.update_many(**part(columns, 0, 1))
    assert second.update_many(**part(columns, 0, 1)).steps == 2
    heard = first.update_many(**part(columns, 1, 1500)).events
    assert second.update_many(**part(columns, 1500, None)).events == first.events()
    heard += first.update_many(**part(columns, 2399, None)).events
    assert heard == first.events() != []


def test_a_repeated_call_counts_once_on_a_shared_stream(server_url, name, small_pieces, monkeypatch):
    columns = ring_walk()
    with Client(server_url, retry_for=0) as client:
        first, second = client.stream(name), client.stream(name)
        first.update_many(**part(columns, 0, 900))
        lose_replies(client, monkeypatch, {3})  # after the conflict, the missed events and one piece
        with pytest.raises(Unavailable):
            second.update_many(**part(columns, 900, None))
        assert second.update_many(**part(columns, 900, None)) == embedded(**columns)


def test_a_sequence_refuses_a_second_writer_and_notices_deletion(client, name):
    first, second = client.stream(name), client.stream(name)
    first.update(action=0)
    with pytest.raises(ServerError, match="another client"):
        second.update(action=0)
    client.delete(name)
    with pytest.raises(ServerError, match="deleted"):
        first.update(action=0)
    with pytest.raises(ServerError, match=name):
        client.delete(name)


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("made_again", [False, True])
def test_a_deleted_stream_is_neither_made_again_nor_mistaken_for_its_successor(client, name, steps, made_again):
    columns = part(ring_walk(), 0, steps)
    old = client.stream(name, false_alarm_every=1000)
    old.update_many(**columns)
    client.delete(name)
    if made_again:
        client.stream(name).update_many(**columns)

    for call in (lambda: old.update_many(**ring_walk()), old.report, old.events, old.contexts, old.scores):
        with pytest.raises(ServerError, match="deleted") as raised:
            call()
        assert raised.value.code == "unknown_stream"
    assert [stream.steps for stream in client.streams() if stream.name == name] == [steps] * made_again


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_get_their_own_replies_and_each_ones_steps_count(client, name):
    shared, step = client.stream(name), {"state": 0, "action": 0, "next_state": 1}

    def work(size):
        own = client.stream(f"{name}-{size}")
        assert [own.update_many([0] * size).steps for _ in range(20)] == [size * n for n in range(1, 21)]
        shared.update(**step)
        client.close()

    forks = multiprocessing.get_context("fork")
    children = [forks.Process(target=work, args=[size], daemon=True) for size in (1, 21, 421)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)

    assert [child.exitcode for child in children] == [0] * 3
    assert shared.update(**step).steps == 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_call_does_not_wait_for_it(client, name, monkeypatch):
    shared, step, send = client.stream(name), {"state": 0, "action": 0, "next_state": 1}, client._http.get().send
    child = multiprocessing.get_context("fork").Process(target=shared.update, kwargs=step, daemon=True)

    def fork_and_send(request):
        monkeypatch.undo()
        child.start()
        child.join(20)
        return send(request)

    monkeypatch.setattr(client._http.get(), "send", fork_and_send)

    assert shared.update(**step).steps == 2


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_an_interrupted_detect_leaves_no_stream(client, name, small_pieces, monkeypatch, kind):
    interruption, perform = KeyboardInterrupt if kind is Client else asyncio.CancelledError, kind._perform

    def interrupted(self, task):
        if task.method == "POST":
            raise interruption
        return perform(self, task)

    async def detect():
        async with AsyncClient(client.url) as other:
            await other.detect(actions=cycles())

    monkeypatch.setattr(protocol, "scratch_name", lambda: name)
    monkeypatch.setattr(kind, "_perform", interrupted)
    with pytest.raises(interruption):
        client.detect(actions=cycles()) if kind is Client else asyncio.run(detect())

    assert name not in [stream.name for stream in client.streams()]


def test_followers_hear_nothing_of_a_long_detect(own_server, small_pieces, monkeypatch):
    heard, delete = [], protocol.delete_stream

    def listen_and_delete(connection, name):
        heard.append(client.events().events)
        return delete(connection, name)

    monkeypatch.setattr(protocol, "delete_stream", listen_and_delete)
    with Client(own_server.url) as client:
        assert client.detect(actions=cycles()).events

    assert heard == [[]]


def test_a_stream_can_be_pickled_for_a_process_that_is_spawned(client, name):
    original, step = client.stream(name), {"state": 0, "action": 0, "next_state": 1}
    copy = pickle.loads(pickle.dumps(original))

    assert [original.update(**step).steps, copy.update(**step).steps] == [1, 2]


@pytest.mark.parametrize(
    ("header", "least"), [(lambda: "7", 7), (lambda: formatdate(time.time() + 9, usegmt=True), 5), (lambda: "soon", 0)]
)
def test_retry_after_is_obeyed(header, least, monkeypatch):
    class Limiter(BaseHTTPRequestHandler):
        def do_DELETE(self):
            self.send_response(next(statuses))
            self.send_header("Retry-After", next(waits))
            self.end_headers()

    statuses, waits, pauses = iter([429, 204, 503]), iter([header(), "0", "3600"]), []
    monkeypatch.setattr(blocking, "time", SimpleNamespace(sleep=pauses.append))
    with HTTPServer(("127.0.0.1", 0), Limiter) as proxy, Client(f"http://127.0.0.1:{proxy.server_port}") as client:
        threading.Thread(target=lambda: [proxy.handle_request() for _ in range(3)], daemon=True).start()
        client.delete("s")
        (pause,) = pauses
        assert least <= pause < 10

        with pytest.raises(Unavailable, match="3600 s"):
            client.delete("s")


def test_settings_are_kept_and_must_match(client, name):
    client.stream(name, false_alarm_every=1000)
    assert client.stream(name).settings.false_alarm_every == 1000
    with pytest.raises(ServerError, match="false_alarm_every"):
        client.stream(name, false_alarm_every=2000)


@pytest.mark.parametrize("odd", ["a/b/steps", "x?limit=1#y", "../..", "50% ünï 空"])
def test_names_stay_names(client, odd):
    client.stream(odd).update(action=0)
    assert {stream.name: stream.steps for stream in client.streams()}[odd] == 1
    client.delete(odd)


def test_the_token_comes_from_an_argument_a_variable_or_a_file(monkeypatch, tmp_path):
    token = "a-token-of-some-length"
    with ServerProcess(env={"SCD_TOKEN": token}) as server:

        def streams(**options):
            with Client(server.url, **options) as client:
                return client.streams()

        monkeypatch.delenv("SCD_TOKEN", raising=False)
        monkeypatch.setenv("SCD_TOKEN_FILE", str(tmp_path / "token"))
        with pytest.raises(ServerError, match="wants a token"):
            streams()
        (tmp_path / "token").write_text(f"{token}\n")
        assert streams() == []
        monkeypatch.setenv("SCD_TOKEN", "wrong")
        with pytest.raises(ServerError, match="refused the token"):
            streams()
        assert streams(token=token) == []


def test_an_absent_server_is_one_line():
    url = f"http://127.0.0.1:{free_port()}"
    with Client(url, retry_for=0.1) as client, pytest.raises(Unavailable, match=f"^cannot reach {url} .*$"):
        client.stream("robot")


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8000", "", "http://", "http://127.0.0.1:port", "http://me:secret@127.0.0.1"]
)
def test_a_malformed_address_is_refused(url):
    with pytest.raises(ScdError, match="address") as raised:
        Client(url)
    assert "secret" not in str(raised.value)


def test_importing_the_package_or_the_command_loads_nothing_heavy():
    program = "import sys, scd_client.cli; print({'numpy', 'httpx', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"

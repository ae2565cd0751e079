"""No request, stream or compilation takes the server from the others."""

import asyncio
import os
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import httpx
import numpy as np
import psutil
import pytest

from scd import Detector, InvalidInput, LimitExceeded
from scd.jit.cache import cache_folder
from scd.steps import Batch
from scd_server import compilers
from scd_server.api.app import create_app
from scd_server.errors import Abandoned, Busy
from scd_server.limits import MAX_BODY_BYTES
from scd_server.process import ServerProcess
from scd_server.streams import cache, shares
from scd_server.streams.feeding import feed
from scd_server.streams.shares import Capacity, Share
from tests.server.support import (
    ACTIONS,
    JSON,
    Replica,
    begin_post,
    client_of,
    counted,
    embedded_events,
    post,
    wait_until,
)

SPARSE_ROWS = [{str(name): 0.5 for name in range(256)}, *[{}] * 7_000]


def one_off_states(start, stop):
    states = np.arange(start, stop)
    return {"states": states, "actions": states % 4, "next_states": states + 1}


def share_of(capacity, body_bytes=2**22):
    share = Share(capacity)
    share.body_bytes = body_bytes
    return share


def compilers_of(server):
    """Libraries start brief children of their own, such as ldconfig."""
    return [
        process
        for process in psutil.process_iter(["ppid", "cmdline"])
        if process.info["ppid"] == server.process.pid and compilers.__name__ in (process.info["cmdline"] or [])
    ]


def test_slow_requests_let_a_large_one_pass_and_stop_when_their_senders_hang_up(own_server):
    rng = np.random.default_rng(0)
    states, next_states = rng.integers(9, size=(2, 10_000, 128)).tolist()
    slow = {"kind": "continuous", "states": states, "actions": [0] * len(states), "next_states": next_states}
    with client_of(own_server) as http:
        post(http, "/v1/streams/s", 0, 10)
        with ExitStack() as senders:
            sockets = [senders.enter_context(begin_post(own_server, "/v1/detect", **slow)) for _ in range(4)]

            large = http.post("/v1/streams/s/steps", json={"actions": ["a" * 1000] * 1100})

            assert large.json()["steps"] == 1110
            assert select.select(sockets, [], [], 0)[0] == [], "the slow ones should still be at work"
        wait_until(lambda: 'count{route="detect",status="499"} 4' in http.get("/metrics").text)


def test_once_bodies_fill_their_memory_a_large_one_waits_and_a_smaller_one_passes(own_server):
    head = "POST /v1/detect HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: "
    body = b'{"actions": [1]}'.ljust(MAX_BODY_BYTES)
    with client_of(own_server, headers=JSON) as http, ThreadPoolExecutor(1) as pool:
        with ExitStack() as senders:
            for _ in range(4):
                sender = senders.enter_context(socket.create_connection(("127.0.0.1", own_server.port), timeout=120))
                sender.sendall(f"{head}{len(body)}\r\n\r\n".encode() + body[:-1])
            large = pool.submit(http.post, "/v1/detect", content=body)

            assert http.post("/v1/detect", content=body[: 2**21]).is_success
            assert not wait([large], timeout=2).done
        assert large.result().is_success


def test_a_small_body_of_many_gaps_stops_when_its_sender_hangs_up(own_server):
    with client_of(own_server) as http:
        begin_post(own_server, "/v1/detect", states=SPARSE_ROWS).close()

        wait_until(lambda: 'count{route="detect",status="499"} 1' in http.get("/metrics").text)


def test_gaps_take_their_share_of_the_memory_for_bodies():
    capacity = Capacity(2**28)
    capacity.bodies.nbytes = 2**24
    with share_of(capacity, 2**15) as first, share_of(capacity, 2**15) as second:
        first.fill_table(len(SPARSE_ROWS), 256)

        with pytest.raises(Busy):
            feed(Detector(), Batch.parse({"states": SPARSE_ROWS}), second)


@pytest.mark.parametrize("route", ["/v1/detect", "/v1/streams/s/steps"])
def test_not_even_a_small_body_is_parsed_on_the_event_loop(tmp_path, monkeypatch, route):
    threads, parse = [], Batch.parse
    monkeypatch.setattr(Batch, "parse", lambda columns: threads.append(threading.current_thread()) or parse(columns))

    async def send(app):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            return await http.post(route, json={"actions": [1]})

    with Replica(str(tmp_path / "scd.db")) as replica:
        assert asyncio.run(send(create_app(replica.database, None, 2**28, lambda: False))).is_success

    assert threads
    assert threading.current_thread() not in threads


def test_a_batch_in_slices_gives_the_report_of_the_whole():
    report = feed(Detector(), Batch.parse({"actions": ACTIONS}), share_of(Capacity(2**28)))

    assert report.events
    assert report == Detector().update_many(ACTIONS)


def test_work_stops_soon_after_its_sender_hangs_up():
    detector, share = Detector(), share_of(Capacity(2**28))
    share.has_hung_up = lambda: detector.steps > 0

    with pytest.raises(Abandoned):
        feed(detector, Batch.parse({"actions": ACTIONS}), share)
    assert detector.steps < len(ACTIONS) / 100


def test_a_fault_in_a_late_slice_is_found_before_any_work():
    detector = Detector(kind="discrete")

    with pytest.raises(InvalidInput, match=r"actions\[3600\]"):
        feed(detector, Batch.parse({"actions": [*ACTIONS, 0.5]}), share_of(Capacity(2**28)))
    assert detector.steps == 0


def test_a_batch_that_outgrows_the_memory_is_refused_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(shares, "_LEAST_GROWTH_BYTES", 0)
    with Replica(str(tmp_path / "scd.db"), memory_bytes=2**22) as replica:
        replica.send("s", 0, **one_off_states(0, 10))

        with pytest.raises(LimitExceeded, match="memory limit of 4 MB"):
            replica.send("s", 10, body_bytes=2**24, **one_off_states(10, 1_000_000))

        assert replica.send("s", 10, **one_off_states(10, 20))["steps"] == 20


def test_when_memory_is_spent_only_a_request_over_its_even_share_is_turned_away():
    capacity = Capacity(total := 2**30)
    with share_of(capacity) as modest:
        with share_of(capacity) as greedy:
            greedy.grow(total)
            modest.grow(total // 2)
            with pytest.raises(Busy):
                greedy.grow(total)
        modest.grow(total)


def test_large_streams_in_steady_use_stay_in_memory_up_to_twice_the_bound(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cache, "_LARGE_BYTES", 0)
    monkeypatch.setattr(cache, "_SPARED_SECONDS_PER_BYTE", 1)
    (like_them := Detector()).update_many(**one_off_states(0, 5_000))
    with Replica(str(tmp_path / "scd.db"), memory_bytes=like_them.nbytes) as replica:
        loads = counted("scd_load_seconds_count")
        for start, stop in [(0, 5_000), (5_000, 5_001), (5_001, 5_002)]:
            for name in "ab":
                replica.send(name, start, **one_off_states(start, stop))
        assert counted("scd_load_seconds_count") == loads

        replica.send("c", 0, **one_off_states(0, 5_000))
        assert counted("scd_cached_streams") == 2
        assert "raise --memory-mb" in caplog.text


def test_a_form_that_is_compiling_holds_up_no_change_in_another(tmp_path):
    events = embedded_events()
    places = [step % 7 + 0.5 for step in range(500)]  # the first steps alone need no kernel
    for folder in cache_folder().iterdir():
        if "dynamics" not in folder.name:
            (tmp_path / folder.name).symlink_to(folder)
    with (
        ServerProcess(env={"NUMBA_CACHE_DIR": str(tmp_path)}) as server,
        client_of(server) as http,
        begin_post(server, "/v1/streams/cold/steps", states=places, actions=[0] * 500, next_states=places[::-1]),
    ):
        wait_until(lambda: compilers_of(server))
        (compiler,) = compilers_of(server)
        compiler.suspend()
        try:
            assert post(http, "/v1/streams/s", 0, len(ACTIONS)).json()["events"] == events
            assert http.get("/v1/streams/cold").status_code == 404
        finally:
            server.kill()
            compiler.kill()


def test_a_helper_hands_over_its_kernel_without_a_cache_folder():
    program = (
        "from scd_server.compilers import compile_in_helpers; from scd_server.kernels import _start_numba as kernel;"
        "compile_in_helpers(); kernel(); print(len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": os.devnull}

    assert subprocess.check_output([sys.executable, "-c", program], env=env).split() == [b"1", b"0"]

"""A server under many streams, long and large ones, and heavy requests. Reads /proc, so Linux only.

python -m benchmarks.scale
"""

import argparse
import http.client
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.http import recurring_actions
from scd_server.process import ServerProcess


def post(server, path, body):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()


def send(server, name, body):
    status, reply = post(server, f"/v1/streams/{name}/steps", body)
    assert status == 200, reply
    return msgspec.json.decode(reply)


def encoded(**columns):
    return msgspec.json.encode(columns, enc_hook=np.ndarray.tolist)


def megabytes(server, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def processor_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def each_form(steps):
    rng = np.random.default_rng(0)
    cells, moves, vectors = rng.integers(100, size=steps), rng.integers(4, size=steps), rng.normal(size=(steps, 3))
    response = vectors + rng.normal(0, 0.1, vectors.shape)
    return [
        encoded(actions=moves),
        encoded(states=cells, actions=moves, next_states=cells + moves),
        encoded(states=vectors, actions=moves, next_states=response, rewards=response.sum(axis=1)),
        encoded(states=vectors),
    ]


def many_streams(streams):
    bodies = each_form(250)
    with ServerProcess(env={"SCD_LOG_LEVEL": "warning"}) as server, ThreadPoolExecutor(8) as pool:
        for visit in (1, 2):
            replies = pool.map(lambda number: send(server, number, bodies[number % len(bodies)]), range(streams))
            assert {reply["steps"] for reply in replies} == {250 * visit}
        print(
            f"{streams:,} streams of four forms, visited twice: peak {megabytes(server, 'VmHWM'):.0f} MB (target 1,000)"
        )


def long_stream(steps, batch=10_000):
    actions = recurring_actions(steps).reshape(5, -1, batch)
    with ServerProcess(env={"SCD_LOG_LEVEL": "warning"}) as server:
        send(server, "warm-up", encoded(actions=recurring_actions(150_000)))
        for fifth in actions:
            began = processor_seconds(server)
            for row in fifth:
                reply = send(server, "long", encoded(actions=row))
            cost = (processor_seconds(server) - began) / fifth.size
            print(
                f"  up to step {reply['steps']:>10,}: {cost * 1e9:4.0f} ns a step, {megabytes(server, 'VmRSS'):.0f} MB"
            )
        server.kill()
        server.start()
        began = time.perf_counter()
        assert send(server, "long", encoded(offset=steps, actions=[0]))["steps"] == steps + 1
        print(
            f"After a SIGKILL, that stream answers {time.perf_counter() - began:.2f} s after the port opens (target 1)"
        )


def heavy_request():
    light, heavy = encoded(actions=[0]), each_form(200_000)[2]
    with ServerProcess(env={"SCD_LOG_LEVEL": "warning"}) as server, ThreadPoolExecutor(1) as pool:
        send(server, "light", light)
        send(server, "warm-up", each_form(5_000)[2])
        began, waits = time.perf_counter(), []
        running = pool.submit(send, server, "heavy", heavy)
        while not running.done():
            sent = time.perf_counter()
            send(server, "light", light)
            waits.append(1000 * (time.perf_counter() - sent))
        print(
            f"Beside a {len(heavy) / 2**20:.0f} MiB batch of {running.result()['steps']:,} steps that took "
            f"{time.perf_counter() - began:.1f} s, {len(waits)} small ones took {np.median(waits):.1f} ms "
            f"in the median and {max(waits):.0f} ms at worst"
        )


def one_off_states(start, stop):
    states = np.arange(start, stop)
    return encoded(states=states, actions=states % 4, next_states=states + 1)


def two_large_streams(states=300_000, batch=50_000):
    with ServerProcess(env={"SCD_LOG_LEVEL": "warning"}) as server:
        for name, start in product("ab", range(0, states, batch)):
            send(server, name, one_off_states(start, start + batch))
        waits = []
        for step, name in product(range(states, states + 10), "ab"):
            sent = time.perf_counter()
            send(server, name, one_off_states(step, step + 1))
            waits.append(1000 * (time.perf_counter() - sent))
        print(
            f"Two streams of {states:,} one-off states, in turns: {np.median(waits):.1f} ms a step in the median, "
            f"peak {megabytes(server, 'VmHWM'):.0f} MB"
        )


def greedy_request():
    body = one_off_states(0, 1_000_000)
    with ServerProcess(env={"SCD_LOG_LEVEL": "warning"}) as server:
        status, _ = post(server, "/v1/detect", body)
        print(
            f"/v1/detect on {len(body) / 2**20:.0f} MiB of one-off states: status {status}, "
            f"peak {megabytes(server, 'VmHWM'):.0f} MB, then {megabytes(server, 'VmRSS'):.0f} MB"
        )


def main(streams=10_000, steps=10_000_000):
    long_stream(steps)
    heavy_request()
    two_large_streams()
    greedy_request()
    many_streams(streams)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=10_000_000, help="a multiple of 50,000")
    main(**vars(parser.parse_args()))

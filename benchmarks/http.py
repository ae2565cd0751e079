"""Durable HTTP, beside a bare FastAPI route that only parses the same body and commits it to SQLite.

python -m benchmarks.http
"""

import argparse
import os
import re
import selectors
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from scd_server.process import ServerProcess, free_port, is_listening

CASES = [(1, 1, 0.5), (1, 10_000, 0.5), (32, 1, 1.5), (32, 100, 1.5)]
"""Writers, steps a batch, and the least ratio wanted to the bare route."""


class Steps(BaseModel):
    offset: int
    actions: list[int]


def bare_app():
    database = sqlite3.connect(os.environ["BARE_DB"], isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON")
    database.execute("CREATE TABLE batches (name, start, body)")
    app = FastAPI()

    @app.post("/bare/{name}/steps")
    async def bare(name: str, steps: Steps, request: Request) -> dict[str, int]:
        """As FastAPI's manual would have it, and async, which is quicker than a thread."""
        database.execute("INSERT INTO batches VALUES (?, ?, ?)", (name, steps.offset, await request.body()))
        return {"steps": steps.offset + len(steps.actions)}

    @app.post("/tuned/{name}/steps")
    async def tuned(name: str, request: Request) -> Response:
        """With the fastest parser, and no look at the steps."""
        steps = msgspec.json.decode(body := await request.body())
        database.execute("INSERT INTO batches VALUES (?, ?, ?)", (name, steps["offset"], body))
        return Response(b'{"steps":%d}' % (steps["offset"] + len(steps["actions"])), media_type="application/json")

    return app


@contextmanager
def bare_server():
    port = free_port()
    command = ["-m", "uvicorn", "--factory", "benchmarks.http:bare_app", f"--port={port}", "--log-level=error"]
    with TemporaryDirectory() as folder:
        env = os.environ | {"BARE_DB": str(Path(folder, "bare.db"))}
        with subprocess.Popen([sys.executable, *command, "--no-access-log", "--no-proxy-headers"], env=env) as process:
            try:
                while not is_listening(port) and process.poll() is None:
                    time.sleep(0.05)
                yield port
            finally:
                process.terminate()


def recurring_actions(steps, segment=50_000, seed=0):
    """Four symbols from three Markov chains in turn."""
    rng = np.random.default_rng(seed)
    strides = rng.dirichlet(np.ones(4), 3)
    parts = [rng.choice(4, segment, p=strides[index % 3]) for index in range(-(-steps // segment))]
    return np.concatenate(parts).cumsum()[:steps] % 4


class Writer:
    """Sends one stream over a plain socket, as an HTTP library would cost more than either server."""

    _numbers = count()

    def __init__(self, port, prefix, batches, steps):
        self._head = (
            f"POST {prefix}/s{next(self._numbers)}/steps HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
        ).encode()
        self._port, self._batches, self._steps, self._sent = port, batches, steps, 0

    def connect(self):
        self.socket = socket.create_connection(("127.0.0.1", self._port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.socket

    def send(self):
        actions = self._batches[self._sent % len(self._batches)]
        body = b'{"offset":%d,"actions":%b}' % (self._sent * self._steps, actions)
        self.socket.sendall(self._head % (len(body), body))
        self._sent += 1
        self._received = b""

    def receive(self):
        """Whether the reply is now whole."""
        chunk = self.socket.recv(65536)
        assert chunk, "the server hung up"
        self._received += chunk
        head, _, body = self._received.partition(b"\r\n\r\n")
        if not body or len(body) < int(re.search(rb"content-length: (\d+)", head)[1]):
            return False
        assert b'"steps":%d' % (self._sent * self._steps) in body, self._received
        return True


def batches_a_second(writers, seconds):
    with selectors.DefaultSelector() as selector, ExitStack() as sockets:
        for writer in writers:
            selector.register(sockets.enter_context(writer.connect()), selectors.EVENT_READ, writer)
        began, answered = time.perf_counter(), 0
        for writer in writers:
            writer.send()
        while selector.get_map():
            for key, _ in selector.select():
                if key.data.receive():
                    answered += 1
                    key.data.send() if time.perf_counter() - began < seconds else selector.unregister(key.fileobj)
        return answered / (time.perf_counter() - began)


def encoded_batches(steps):
    actions = recurring_actions(150_000).reshape(-1, steps)
    return [msgspec.json.encode(batch) for batch in actions.tolist()]


def main(rounds=9):
    print("Batches a second, each on disk before its reply. Medians of alternating rounds.")
    print(f"{'writers':>7} {'steps':>7} {'SCD':>7} {'bare':>7} {'ratio':>6} {'target':>6} {'tuned':>7} {'ratio':>6}")
    with ServerProcess() as server, bare_server() as bare_port:
        routes = [(server.port, "/v1/streams"), (bare_port, "/bare"), (bare_port, "/tuned")]
        batches_a_second([Writer(*routes[0], encoded_batches(150_000), 150_000)], 0)  # compiles the kernels
        for writers, steps, target in CASES:
            batches = encoded_batches(steps)
            teams = [[Writer(*route, batches, steps) for _ in range(writers)] for route in routes]
            rates = np.array([[batches_a_second(team, 0.4) for team in teams] for _ in range(rounds + 1)])[1:]
            ours, bare, tuned = np.median(rates, axis=0)
            to_bare, to_tuned = (median(rates[:, 0] / rates[:, peer]) for peer in (1, 2))
            print(
                f"{writers:7} {steps:7} {ours:7.0f} {bare:7.0f} {to_bare:6.2f} {target:6} {tuned:7.0f} {to_tuned:6.2f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    main(parser.parse_args().rounds)

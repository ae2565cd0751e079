"""Steps to send, and short ways to send them."""

import json
import socket
import time
from contextlib import ExitStack

import httpx
import msgspec
from anyio.from_thread import start_blocking_portal
from prometheus_client import REGISTRY

from scd import Detector
from scd.steps import Batch
from scd_server.store.database import Database
from scd_server.store.records import Store
from scd_server.store.versions import set_up
from scd_server.streams.live import Submission
from scd_server.streams.service import StreamService

JSON = {"Content-Type": "application/json"}
ACTIONS = ([0, 1, 2, 3] * 150 + [3, 2, 1, 0] * 150) * 3
"""A cycle that reverses every 600 steps."""


def embedded_events(actions=ACTIONS):
    events = [event.to_dict() for event in Detector().update_many(actions=actions).events]
    assert events, "the steps should hold a change"
    return events


def client_of(server, **options):
    return httpx.Client(base_url=server.url, timeout=120, trust_env=False, verify=False, **options)


def post(http, path, start, stop):
    return http.post(f"{path}/steps", json={"offset": start, "actions": ACTIONS[start:stop]})


def begin_post(server, path, **body):
    """Send a request, and give its socket without waiting for the reply."""
    text = json.dumps(body, separators=",:")
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    connection.sendall(f"{head}\r\n\r\n{text}".encode())
    return connection


def error_of(response, status, code):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert set(error) == {"code", "message", "cause", "field", "index", "expected_offset"}
    assert error["code"] == code
    return error


class Replica(ExitStack):
    """A server without its HTTP: its own connections, event loop and detectors in memory."""

    def __init__(self, db, memory_bytes=2**28):
        super().__init__()
        with ExitStack() as stack:
            self.database = stack.enter_context(Database(db, create=True))
            set_up(self.database)
            self.store, self.service = Store(self.database), StreamService(self.database, memory_bytes)
            self.call = stack.enter_context(start_blocking_portal()).call
            self.enter_context(stack.pop_all())

    def send(self, name, offset=None, body_bytes=0, **columns):
        with self.service.share() as share:
            share.body_bytes = body_bytes
            submission = Submission.of(Batch.parse(columns), offset)
            return msgspec.json.decode(self.call(self.service.append, name, lambda: submission, share))

    def send_actions(self, name, start=0, stop=3600, size=300):
        return [self.send(name, at, actions=ACTIONS[at : at + size]) for at in range(start, stop, size)]

    def all_events(self, name):
        return [msgspec.json.decode(event) for event in self.service.events(name, 0, 1000)[0]]

    def feed(self, after=0):
        return self.call(self.service.feed.read, after, 1000, 0, None)

    def contexts(self, name):
        return self.call(self.service.inspect, name, Detector.contexts)

    def delete(self, name):
        self.call(self.service.delete, name)

    def sql(self, statement):
        with self.database.write() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None


def counted(metric):
    """In this process."""
    return REGISTRY.get_sample_value(metric)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)

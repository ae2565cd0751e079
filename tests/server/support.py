"""Steps to send, and short ways to send them."""

import httpx
import msgspec

from scd import Detector
from scd.steps import Batch
from scd_server.store.database import Database
from scd_server.store.records import Store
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


def error_of(response, status, code):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert set(error) == {"code", "message", "cause", "field", "index", "expected_offset"}
    assert error["code"] == code
    return error


class Replica(StreamService):
    """A server without its HTTP: its own connections, and its own detectors in memory."""

    def __init__(self, db, memory_bytes=2**28):
        self.database = Database(db)
        self.store = Store(self.database)
        super().__init__(self.store, memory_bytes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.database.close()

    def send(self, name, offset=None, **columns):
        return msgspec.json.decode(self.append(name, Submission.of(Batch.parse(columns), offset)))

    def send_actions(self, name, start=0, stop=3600, size=300):
        return [self.send(name, at, actions=ACTIONS[at : at + size]) for at in range(start, stop, size)]

    def all_events(self, name):
        return [msgspec.json.decode(event) for event in self.events(name, 0, 1000)[0]]

    def sql(self, statement):
        with self.database.write() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

"""Kills servers under load, then checks that nothing acknowledged was lost, counted twice or judged otherwise.

python -m benchmarks.faults --kills 200
"""

import argparse
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import msgspec
import numpy as np

from benchmarks.fault_streams import endless_batches
from benchmarks.forked import ForkedServer
from scd import Detector
from scd.steps import Batch
from scd_server.store.database import Database
from scd_server.store.records import Store
from scd_server.streams.replay import stored_batches
from tests.postgres import Postgres
from tests.programs import find

WRITERS = 8


class Writer:
    """Sends each batch to the servers in turn until one acknowledges it, and keeps every reply."""

    def __init__(self, seed):
        self.name, self.seed = f"writer-{seed}", seed
        self.replies, self.resends = [], 0

    def run(self, urls, stop):
        turns, offset = count(self.seed), 0
        with httpx.Client(timeout=300, trust_env=False, verify=False) as client:
            for columns in endless_batches(self.seed):
                while (reply := self._post(client, urls[next(turns) % len(urls)], offset, columns)) is None:
                    if stop.given_up:
                        return
                    time.sleep(0.1 / len(urls))
                self.replies.append(reply)
                offset += len(columns["actions"])
                if stop.wait(0.1 if stop.restarting else 0):  # leaves a starting server some processor
                    return

    def _post(self, client, url, offset, columns):
        try:
            response = client.post(f"{url}/v1/streams/{self.name}/steps", json={"offset": offset, **columns})
        except httpx.ConnectError:
            return None
        except httpx.TransportError:
            self.resends += 1
            return None
        assert response.status_code == 200, response.text
        return response.json()

    def check(self, store):
        """Compare the replies and the store with a detector that met no fault. Gives the steps and the events."""
        detector, row = Detector(), store.find(self.name)
        stored = stored_batches(store, row.id, 0, row.steps)
        for reply, columns in zip(self.replies, endless_batches(self.seed), strict=False):
            batch = Batch.parse(columns)
            assert reply == detector.feed(batch).to_dict(), f"{self.name} got another reply at step {detector.steps}"
            assert all(map(np.array_equal, next(stored).data().values(), batch.data().values())), "other steps stored"
        assert row.steps == detector.steps, f"{self.name} sent {detector.steps} steps, and {row.steps} are stored"
        events = [msgspec.json.decode(event) for event in store.events(row.id, 0, row.events)]
        assert events == [event.to_dict() for event in detector.events()], f"{self.name} has other events"
        return row.steps, row.events


class Signals(threading.Event):
    restarting = given_up = False


def survive(db, replicas, kills, least_batches=2):
    """Raises AssertionError at any loss. Gives counts of the steps, the events and the requests cut off."""
    writers, stop, rng = [Writer(seed) for seed in range(WRITERS)], Signals(), random.Random(0)

    def await_progress():
        wanted = [len(writer.replies) + least_batches for writer in writers]
        while any(len(writer.replies) < least for writer, least in zip(writers, wanted, strict=True)):
            for run in runs:
                assert not run.done(), run.exception()
            time.sleep(0.01)

    with ExitStack() as stack:
        servers = [stack.enter_context(ForkedServer(db)) for _ in range(replicas)]
        pool = stack.enter_context(ThreadPoolExecutor(WRITERS))
        stack.callback(setattr, stop, "given_up", True)
        stack.callback(stop.set)
        runs = [pool.submit(writer.run, [server.url for server in servers], stop) for writer in writers]
        for kill in range(kills):
            await_progress()
            time.sleep(rng.uniform(0, 0.2))
            servers[kill % replicas].kill()
            stop.restarting = True
            servers[kill % replicas].start()
            stop.restarting = False
        await_progress()
        stop.set()
        for run in runs:
            run.result()
    with Database(str(db)) as database:
        steps, events = np.sum([writer.check(Store(database)) for writer in writers], axis=0)
    return steps, events, sum(writer.resends for writer in writers)


def main(kills=50, only=None):
    def report(label, db, replicas):
        steps, events, resends = survive(db, replicas, kills)
        print(
            f"{label}: {kills} SIGKILLs under {WRITERS} writers cut off {resends:,} requests; "
            f"all {steps:,} steps stored once; all replies and {events:,} events as without faults",
            flush=True,
        )

    if only != "postgresql":
        with TemporaryDirectory() as folder:
            report("SQLite", Path(folder, "scd.db"), 1)
    if not find("initdb"):
        print("PostgreSQL is not installed, so it was not run")
    elif only != "sqlite":
        with Postgres() as postgres:
            report("PostgreSQL, 2 replicas", postgres.new_database(), 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    main(**vars(parser.parse_args()))

"""How soon a reader of /v1/events hears of an event, under 8 writers on two PostgreSQL replicas.

python -m benchmarks.feed
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np

from benchmarks.forked import ForkedServer
from scd_client import Client
from tests.postgres import Postgres
from tests.programs import find

WRITERS = 8
CYCLES = [0, 1, 2, 3] * 75, [3, 2, 1, 0] * 75


def write(url, name, batches, pause):
    """When the batch that gave each event was sent, and when it was answered."""
    moments = {}
    with Client(url) as client:
        stream = client.stream(name)
        for index in range(batches):
            sent = time.perf_counter()
            events = stream.update_many(CYCLES[index // 2 % 2]).events
            moments |= {(name, event.id): (sent, time.perf_counter()) for event in events}
            time.sleep(pause)
    return moments


def read(urls, after, is_done):
    """When each event was heard, asking the replicas in turn."""
    heard = []
    with Client(urls[0]) as first, Client(urls[1]) as second:
        for client in cycle([first, second]):
            was_done = is_done()
            page = client.events(after, wait=0 if was_done else 1)
            heard += [((event.stream, event.id), time.perf_counter()) for event in page.events]
            after = page.next
            if was_done and not page.events:
                break
    return heard


def run(urls, prefix, batches, pause):
    """The events that the writers were told of, and those that the reader heard."""
    with Client(urls[0]) as client, ThreadPoolExecutor(WRITERS) as pool:
        after = client.events("now").next
        writers = [pool.submit(write, urls[n % 2], f"{prefix}-{n}", batches, pause) for n in range(WRITERS)]
        heard = read(urls, after, lambda: all(writer.done() for writer in writers))
    return {key: moments for writer in writers for key, moments in writer.result().items()}, heard


def main():
    if not find("initdb"):
        print("PostgreSQL is not installed")
        return
    with Postgres() as postgres, ForkedServer(postgres.url) as one, ForkedServer(postgres.url) as other:
        urls = [one.url, other.url]
        run(urls, "warm", 8, 0)
        print("Milliseconds from sending a batch until its writer has the reply, and until the reader has its event.")
        print(f"{'writers':16} {'events':>6} {'missed':>6} {'twice':>5} {'reply':>6} {'reader':>6} {'95%':>6} ratio")
        for load, batches, pause in [("10 batches/s", 80, 0.1), ("without pause", 200, 0)]:
            told, heard = run(urls, load, batches, pause)
            missed, twice = len(told.keys() - dict(heard).keys()), len(heard) - len(dict(heard))
            reply = 1000 * np.median([answered - sent for sent, answered in told.values()])
            reader, late = 1000 * np.quantile([at - told[key][0] for key, at in heard], [0.5, 0.95])
            counts = f"{len(told):6} {missed:6} {twice:5}"
            print(f"{load:16} {counts} {reply:6.1f} {reader:6.1f} {late:6.1f} {reader / reply:5.1f}")
            assert not missed and not twice


if __name__ == "__main__":
    main()

"""Raise an alert for each change in any of a server's streams: python examples/alerts.py [SERVER_URL]"""

import sys
import threading
import uuid

import numpy as np

from scd_client import Client


def words(effect):
    values = ["?" if effect[side] is None else f"{effect[side]:.4g}" for side in ("before", "after")]
    return f"{effect['output']}: {effect['kind']} from {' to '.join(values)}"


def alert(event):
    """Post this to a chat or a pager."""
    if event.revises is None and not event.is_merge:
        since = event.changed_time or f"step {event.changed_at}"
        print(f"ALERT {event.stream} since {since}. {'; '.join(map(words, event.effects)) or event.verdict}")
    elif event.verdict == "no_change" and not event.is_merge:
        print(f"CLEARED {event.stream}: that was a false alarm")


def run_boiler(detector):
    rng = np.random.default_rng(0)
    for start in range(0, 1200, 100):
        readings = {"Pressure": rng.normal(50 if start < 1000 else 55, 0.5, 100), "Flow": rng.normal(9, 1, 100)}
        detector.update_many(
            states=readings, times=np.datetime64("2026-03-02T08:00:00") + np.arange(start, start + 100)
        )


with Client(*sys.argv[1:]) as client:
    # A service would keep each event's `position` in a file, and start from that after a restart.
    position = client.events("now").next
    boiler = client.stream(f"boiler-{uuid.uuid4().hex[:4]}")
    (sender := threading.Thread(target=run_boiler, args=[boiler])).start()
    for event in client.follow(position):
        alert(event)
        if event.stream == boiler.name:
            break  # and would never stop
    sender.join()

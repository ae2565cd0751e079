"""Writes a small database, and what was sent to it and answered, for every later version to open.

python -m tests.server.stored.make NAME

Run it once for each new schema or saved form, under a new name. Never write an old one again.
"""

import lzma
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from scd_server.store.backup import back_up
from scd_server.streams import live
from scd_server.streams.trim import trim_streams
from tests.server.support import Replica

FOLDER = Path(__file__).parent
SEGMENT, BATCH = 400, 200
CONTEXTS = [0, 1, 0, 2, 0, 1]
"""A segment each. The last is left for the test to send."""


def worlds():
    rng = np.random.default_rng(0)
    context = np.repeat(CONTEXTS, SEGMENT)
    steps = np.arange(len(context))
    cells, moves = rng.integers(4, size=len(steps)), rng.integers(2, size=len(steps))
    changed = (context == 1) | ((context == 2) & (cells == 0))
    places, noise = rng.uniform(-1, 1, len(steps)).round(2), rng.normal(0, 0.05, len(steps)).round(2)
    transitions = {
        "states": np.column_stack([cells, cells % 2]),
        "actions": np.array(["left", "right"])[moves],
        "next_states": np.column_stack([cells + moves + 5 * changed, moves]),
        "rewards": -1.0 - moves,
        "truncated": steps % 50 == 49,
    }
    continuous = {"states": places, "actions": moves, "next_states": (places + context + noise).round(2)}
    pressures = np.where(steps % 17 == 5, None, (noise + context).round(2))
    rows = [{"Pressure": one, "Valve": ["open", "shut"][move]} for one, move in zip(pressures, moves, strict=True)]
    table = {"states": np.array(rows), "times": 1_772_435_760 + 60 * steps}
    return {
        "symbols/ü": {"actions": np.array(list("abcde"))[steps % (3 + context)]},
        "transitions": transitions,
        "continuous": continuous,
        "series": {"states": (noise + context).round(2)},
        "table": table,
        "trimmed table": table,
        "trimmed transitions": transitions,
        "trimmed continuous": continuous,
    }


def main(name):
    live.REPLAY_SECONDS = live.REPLAY_PER_SNAPSHOT = 0  # a snapshot with every batch
    stored_steps, streams = SEGMENT * (len(CONTEXTS) - 1), {}
    with TemporaryDirectory() as folder, Replica(db := f"{folder}/scd.db") as replica:
        for stream, columns in worlds().items():
            starts = range(0, SEGMENT * len(CONTEXTS), BATCH)
            batches = [{key: column[at : at + BATCH].tolist() for key, column in columns.items()} for at in starts]
            sent = stored_steps // BATCH
            replies = [replica.send(stream, at, **batch) for at, batch in zip(starts[:sent], batches, strict=False)]
            streams[stream] = {
                "steps": stored_steps,
                "last_batch": batches[sent - 1] | {"offset": stored_steps - BATCH},
                "last_reply": replies[-1],
                "events": replica.all_events(stream),
                "positions": [row.position for row in replica.feed()[0] if row.stream == stream],
                "contexts": [asdict(info) for info in replica.contexts(stream)],
                "next_batches": batches[sent:],
            }
        list(trim_streams(replica.store, [stream for stream in streams if "trimmed" in stream], keep=BATCH))
        # These are most of the size, and no later version reads what is in them.
        replica.sql("DELETE FROM snapshots WHERE length(data) > (SELECT min(length(data)) FROM snapshots)")
        replica.service.create("empty", {"false_alarm_every": 1000})
        back_up(db, f"{folder}/compact.db")
        with (FOLDER / f"{name}.sqlite.xz").open("xb") as file:
            file.write(lzma.compress(Path(folder, "compact.db").read_bytes()))
    (FOLDER / f"{name}.json.xz").write_bytes(lzma.compress(msgspec.json.encode(streams)))


if __name__ == "__main__":
    main(sys.argv[1])
